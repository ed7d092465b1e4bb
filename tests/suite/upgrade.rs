//! A database of each released format must migrate whole. `tests/fixtures` has them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use taskrow::{Outcome, Status};

use crate::recovery::SHORT_LEASE;
use crate::support::service::Service;
use crate::support::{Db, Kind, Sql, wait};

cases!(
    the_released_migrations_are_unchanged,
    format_1_migrates_with_everything_intact,
    the_tasks_of_format_1_complete_with_their_idempotency_keys,
    a_key_has_no_salt_while_a_runner_of_format_1_may_retry_its_task,
    a_dependent_that_was_cancelled_directly_stays_cancelled,
);
cases!(on [Postgres]: a_runner_keeps_its_grants_through_the_migration);

const RELEASED_MIGRATIONS: [&str; 2] =
    ["2027-01-02-000000_create_taskrow", "2027-01-02-000100_alerts_and_schedules"];

/// Each table or view, its order, and the columns that users can see in some interface.
const STORED_COLUMNS: [(&str, &str, &str); 4] = [
    (
        "taskrow",
        "id",
        "id task_type exec_handler exec_param status retry_times delay_ms run_at priority max_attempts \
         task_key request_id serial_key after_ids exec_result last_error created_at started_at finished_at",
    ),
    (
        "taskrow_attempt",
        "task_id, attempt",
        "task_id attempt runner started_at finished_at outcome error log result",
    ),
    ("taskrow_handler", "name", "name paused"),
    ("taskrow_schedule", "name", "name cron timezone handler last_tick next_tick"),
];

fn fixture_path(kind: Kind, extension: &str) -> PathBuf {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1");
    directory.join(format!("{}.{extension}", kind.name()))
}

fn read_fixture(kind: Kind, extension: &str) -> String {
    std::fs::read_to_string(fixture_path(kind, extension)).unwrap()
}

fn read_released_migrations(kind: Kind) -> String {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("migrations").join(kind.name());
    let read = |name| std::fs::read_to_string(directory.join(name).join("up.sql")).unwrap();
    RELEASED_MIGRATIONS.map(read).concat()
}

fn load_format_1(db: &Db) {
    if db.kind == Kind::Sqlite {
        std::fs::write(db.file("tasks.db"), std::fs::read(fixture_path(db.kind, "db")).unwrap())
            .unwrap();
    } else {
        db.connect().run(&(read_released_migrations(db.kind) + &read_fixture(db.kind, "sql")));
    }
}

fn read_stored_columns(sql: &mut Sql) -> BTreeMap<String, Vec<String>> {
    let mut columns = BTreeMap::new();
    for (table, order, names) in STORED_COLUMNS {
        for name in names.split_whitespace() {
            let values = sql.select(name, &format!("FROM {table} ORDER BY {order}"));
            assert!(!values.is_empty(), "the fixture has no row in {table}");
            columns.insert(format!("{table}.{name}"), values);
        }
    }
    columns
}

/// `actual` may have further fields, which later releases add.
#[track_caller]
fn assert_has_fields(actual: &Value, expected: &Value) {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) => {
            expected.iter().for_each(|(name, value)| assert_has_fields(&actual[name], value));
        }
        (Value::Array(actual), Value::Array(expected)) if actual.len() == expected.len() => {
            actual
                .iter()
                .zip(expected)
                .for_each(|(actual, expected)| assert_has_fields(actual, expected));
        }
        _ => assert_eq!(actual, expected),
    }
}

fn the_released_migrations_are_unchanged(db: &Db) {
    let hash = Sha256::digest(read_released_migrations(db.kind));
    let prefix = u64::from_be_bytes(*hash.first_chunk().unwrap());
    assert_eq!(
        prefix,
        db.kind.pick(0x2a38_3ed1_0a43_7cc4, 0x04cc_ca33_8aa7_2d62, 0x5c39_92a4_3961_7c74)
    );
}

fn format_1_migrates_with_everything_intact(db: &Db) {
    load_format_1(db);
    let before = read_stored_columns(&mut db.connect());
    db.client();
    assert_eq!(read_stored_columns(&mut db.connect()), before);
    for line in read_fixture(db.kind, "tasks.jsonl").lines() {
        let mut expected: Value = serde_json::from_str(line).unwrap();
        // It was recorded while the killed runner's lease had yet to expire.
        if expected["waiting"]["for"] == "slot" {
            expected["waiting"] = json!({"for": "runner"});
        }
        let shown = db.cli(&["show", &expected["id"].to_string(), "--format", "json"]).ok();
        expected["waiting"].as_object_mut().map(|waiting| waiting.remove("message"));
        assert_has_fields(&serde_json::from_str(&shown).unwrap(), &expected);
    }
    let schedule = &wait(db.client().schedules()).unwrap()[0];
    assert_eq!((&*schedule.name, &*schedule.timezone), ("heartbeat", "Asia/Shanghai"));
    assert_eq!(db.cli(&["add", "echo", "--key", "order-4"]).ok(), "4");
    assert_eq!(db.cli(&["add", "echo", "--request-id", "r-1"]).ok(), "1");
    assert!(db.add("echo", json!({})) > 16);
}

fn the_tasks_of_format_1_complete_with_their_idempotency_keys(db: &Db) {
    load_format_1(db);
    let service = Service::start(|_, _| "{}");
    let _runner = db.runner(&format!(
        "{SHORT_LEASE}handlers.notify.alias = 'echo'\n\
         handlers.charge = {{ http = '{}', concurrency = 5 }}",
        service.url
    ));
    db.await_status(11, Status::Succeeded);
    assert_eq!(db.await_attempts(14, 2), [Outcome::Lost, Outcome::Succeeded]);
    assert_eq!(db.count("id IN (4, 5, 7, 8, 9, 12, 16) AND status = 'pending'"), 7);

    // Task 10 was cancelled because task 3 failed.
    assert_eq!(db.cli(&["retry", "3", "6", "13"]).ok(), "3");
    db.cli(&["resume", "notify"]).ok();
    [4, 5, 6, 7, 13].into_iter().for_each(|id| db.hurry(id));
    db.await_all_finished();
    assert_eq!(db.count("status = 'succeeded'"), 16);
    assert_eq!(db.outcomes(4), [Outcome::Failed, Outcome::Succeeded]);
    assert_eq!(db.outcomes(11), [Outcome::Succeeded; 2]);
    assert!([7, 8, 16].map(|id| db.task(id).started_at).is_sorted());

    let requests = service.requests();
    let keys = requests.iter().map(|it| (it.header("taskrow-id"), it.header("idempotency-key")));
    let expected: Value = serde_json::from_str(&read_fixture(db.kind, "keys.json")).unwrap();
    assert_eq!((json!(BTreeMap::from_iter(keys)), requests.len()), (expected, 12));
}

fn a_runner_keeps_its_grants_through_the_migration(db: &Db) {
    load_format_1(db);
    db.connect()
        .run("GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO PUBLIC");
    let without_grant = "FROM pg_tables, unnest('{SELECT,INSERT,UPDATE,DELETE}'::text[]) privilege \
        WHERE schemaname = 'public' AND NOT has_table_privilege('public', tablename, privilege)";
    assert_eq!(db.sql().select("tablename", without_grant), [""; 0]);
    assert_eq!(
        db.sql().select("has_sequence_privilege('public', 'taskrow_id_seq', 'SELECT')", ""),
        ["true"]
    );
}

fn a_key_has_no_salt_while_a_runner_of_format_1_may_retry_its_task(db: &Db) {
    load_format_1(db);
    let settings = "handlers.print.command = ['printenv', 'TASKROW_IDEMPOTENCY_KEY']";
    for (expires_at, has_format_1_key) in [("2037-01-01", true), ("2020-01-01", false)] {
        db.sql().run(&format!("UPDATE taskrow_runner SET expires_at = '{expires_at} 00:00:00'"));
        let id = db.add("print", json!(7));
        db.run_once(settings);
        let installation =
            db.sql().number("value", "FROM taskrow_state WHERE name = 'installation'");
        let hash = Sha256::digest(
            [[installation, id, 0].map(i64::to_be_bytes).as_flattened(), b"7"].concat(),
        );
        let format_1_key = format!("{:032x}\n", u128::from_be_bytes(*hash.first_chunk().unwrap()));
        assert_eq!(db.result(id) == format_1_key, has_format_1_key);
    }
}

fn a_dependent_that_was_cancelled_directly_stays_cancelled(db: &Db) {
    load_format_1(db);
    // As if both were retried, task 10 was cancelled with its old `last_error`, and task 3 failed again.
    db.connect().run("UPDATE taskrow SET finished_at = '2027-01-09 00:00:00' WHERE id = 3");
    wait(db.client().retry(3)).unwrap();
    assert_eq!(db.task(10).status, Status::Cancelled);
}
