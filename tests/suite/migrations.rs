//! Creating the tables.

use taskrow::{Client, Status};

use crate::support::{Db, Output, assert_contains, wait};

fn eight_first_starts_at_once_all_succeed(db: &Db) {
    let mut runners: Vec<_> = (0..8).map(|_| db.spawn("", &["run", "--once"])).collect();
    for runner in &mut runners {
        assert_eq!(runner.exit().code(), Some(0), "{}", runner.log());
    }
    assert_eq!(db.connect().number("COUNT(*)", "FROM taskrow_migration"), 3);
}

fn the_printed_sql_gives_tables_that_a_runner_accepts(db: &Db) {
    let sql = Output::of(db.stock().args(["migrate", "--print", "--database", &db.url]), "").ok();
    db.connect().run(&sql);
    db.connect().run("INSERT INTO taskrow (exec_handler) VALUES ('echo')");
    db.run_once("runner.migrate = false");
    assert_eq!(db.task(1).status, Status::Succeeded);
}

fn an_applications_own_diesel_migrations_are_left_alone(db: &Db) {
    db.connect().run(
        "CREATE TABLE __diesel_schema_migrations (version VARCHAR(50) PRIMARY KEY); \
         INSERT INTO __diesel_schema_migrations VALUES ('20270102000000')",
    );
    assert_eq!(db.count("1 = 1"), 0);
    assert_eq!(db.sql().select("version", "FROM __diesel_schema_migrations"), ["20270102000000"]);
}

fn down_undoes_up(db: &Db) {
    let folder = format!("{}/migrations/{}", env!("CARGO_MANIFEST_DIR"), db.kind.name());
    let mut migrations: Vec<_> =
        std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    migrations.sort();
    for migration in migrations.iter().rev() {
        db.sql().run(&std::fs::read_to_string(migration.join("down.sql")).unwrap());
    }
    assert_contains(
        &wait(Client::connect(&db.url)).unwrap_err().to_string(),
        "run `taskrow migrate`",
    );
    wait(Client::migrate(&db.url)).unwrap();
}

fn an_interrupted_migration_can_be_repeated(db: &Db) {
    db.sql().run("DROP TABLE taskrow_migration, taskrow_runner");
    db.run_once("");
    assert_eq!(db.sql().number("COUNT(*)", "FROM taskrow_migration"), 3);
}

fn tables_from_a_newer_release_are_refused(db: &Db) {
    db.sql().run("INSERT INTO taskrow_migration (version) VALUES ('29990101000000')");
    assert_contains(
        &db.cli(&["run", "--once"]).failed(1),
        "newer taskrow (migration 29990101000000)",
    );
}

fn a_start_on_current_tables_waits_for_no_lock(db: &Db) {
    db.client();
    let mut backup = db.connect();
    backup.run("BEGIN; SELECT COUNT(*) FROM taskrow; SELECT COUNT(*) FROM taskrow_migration");
    assert_contains(&db.run_once(""), "runner stopped");
}

cases!(on [Mysql]: an_interrupted_migration_can_be_repeated);

cases!(
    eight_first_starts_at_once_all_succeed,
    the_printed_sql_gives_tables_that_a_runner_accepts,
    an_applications_own_diesel_migrations_are_left_alone,
    down_undoes_up,
    tables_from_a_newer_release_are_refused,
    a_start_on_current_tables_waits_for_no_lock,
);
