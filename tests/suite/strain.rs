//! Wrong clocks, stale statistics, old snapshots, contention and large parameters.

use std::time::Duration;

use serde_json::json;
use taskrow::{NewTask, Outcome, Status};

use crate::recovery::SHORT_LEASE;
use crate::support::{Db, Output, Process, has_tools, wait, wait_until};

/// `faketime` itself would stay behind as the runner's parent, so only its library is used.
fn runner_with_clock(db: &Db, offset: &str) -> Process {
    let library = Output::of(
        std::process::Command::new("faketime").args(["-m", "now", "printenv", "LD_PRELOAD"]),
        "",
    )
    .ok();
    let env =
        [&format!("LD_PRELOAD={library}"), &format!("FAKETIME={offset}"), "DONT_FAKE_MONOTONIC=1"];
    db.runner_under(&[&["env"], &env[..]].concat(), SHORT_LEASE)
}

fn runners_with_wrong_clocks_start_nothing_early_and_steal_nothing(db: &Db) {
    let long = db.add("test.async", json!({"ms": 5000}));
    let _slow = runner_with_clock(db, "-10m");
    db.await_note("start", long);
    let _fast = runner_with_clock(db, "+10m");
    let delayed =
        |seconds| db.enqueue(NewTask::named("echo", &1).delay(Duration::from_secs(seconds)));
    let (soon, later) = (delayed(1), delayed(300));
    let soon = db.await_status(soon, Status::Succeeded);
    db.await_status(long, Status::Succeeded);
    assert!(soon.started_at >= soon.run_at);
    assert_eq!(
        (db.outcomes(long), db.task(later).status),
        (vec![Outcome::Succeeded], Status::Pending)
    );
    let skew_s =
        (db.ledger()[0].at_us - db.task(long).started_at.unwrap().timestamp_micros()) / 1_000_000;
    assert!((-610..-590).contains(&skew_s), "the runner's clock was {skew_s} s off");
}

fn plans_made_on_an_empty_table_read_no_more_than_they_need(db: &Db) {
    db.sql().run("ALTER TABLE taskrow SET (autovacuum_enabled = off)");
    db.sql().run("VACUUM ANALYZE");
    let runner = db.runner("defaults.max_attempts = 1");
    let run = |count, serial_key: &str| {
        let handler = "CASE WHEN n % 2 = 0 THEN 'echo' ELSE 'fail' END";
        let rows = format!("SELECT {handler}, {serial_key} FROM generate_series(1, {count}) n");
        db.sql().run(&format!("INSERT INTO taskrow (exec_handler, serial_key) {rows}"));
        let last = db.sql().number("currval('taskrow_id_seq')", "");
        wait(db.client().wait(last)).unwrap();
    };
    // Enough for every statement to be prepared and planned while there is nothing to read.
    run(6, "NULL");
    (0..8).for_each(|_| run(1, "'k'"));
    db.sql().run("INSERT INTO taskrow (exec_handler, delay_ms) SELECT 'echo', 1e9 FROM generate_series(1, 100000)");
    run(2000, "NULL");
    run(200, "(n % 10)::text");
    drop(runner);
    assert_reads_at_most(db, 4000, 100_000);
}

fn the_gatekeeper_reads_in_proportion_to_its_work(db: &Db) {
    db.sql().run(
        "INSERT INTO taskrow (exec_handler, serial_key, delay_ms) SELECT 'echo', 'hot', 1e9 FROM generate_series(1, 30000); \
         INSERT INTO taskrow (exec_handler, serial_key) SELECT 'echo', n % 1000 FROM generate_series(1, 2000) n; \
         ANALYZE taskrow",
    );
    db.run_once("");
    assert_eq!(db.count("status = 'succeeded'"), 2000);
    assert_reads_at_most(db, 36_000, 400_000);
}

fn assert_reads_at_most(db: &Db, updates: i64, rows: i64) {
    let count =
        |what| db.connect().number(what, "FROM pg_stat_user_tables WHERE relname = 'taskrow'");
    wait_until("the statistics are in", || count("n_tup_upd") >= updates);
    let read = count("seq_tup_read + idx_tup_fetch");
    assert!(read <= rows, "{read} rows were read");
}

fn an_old_snapshot_loses_nothing(db: &Db) {
    db.client();
    let mut report = db.connect();
    report.run(db.kind.pick("BEGIN", "BEGIN ISOLATION LEVEL REPEATABLE READ", "BEGIN"));
    assert_eq!(report.number("COUNT(*)", "FROM taskrow"), 0);
    db.add_many(20_000, "echo", &json!({}));
    db.run_once("");
    assert_eq!(
        (db.count("status = 'succeeded'"), report.number("COUNT(*)", "FROM taskrow")),
        (20_000, 0)
    );
}

fn no_producer_gets_an_error_because_of_a_runner(db: &Db) {
    let _runners: Vec<_> = (0..8).map(|_| db.runner("runner.pool = 6")).collect();
    let or_skip = db.kind.pick(
        "ON CONFLICT DO NOTHING",
        "ON CONFLICT DO NOTHING",
        "ON DUPLICATE KEY UPDATE id = id",
    );
    let one_with_keys = std::sync::Mutex::new(());
    let produce = |producer: u64| {
        let (mut sql, mut random) = (db.connect(), fastrand::Rng::with_seed(producer));
        for _ in 0..50 {
            sql.run("INSERT INTO taskrow (exec_handler) VALUES ('echo')");
            // InnoDB's unique checks can deadlock two producers, which is no runner's doing.
            let _turn = one_with_keys.lock().unwrap();
            let key = format!("'k{}'", random.u8(..8));
            sql.run(db.kind.pick("BEGIN IMMEDIATE", "BEGIN", "BEGIN"));
            if random.u8(..3) == 0 {
                for id in sql.select(
                    "id",
                    &format!(
                        "FROM taskrow WHERE task_key = {key} AND status IN ('pending', 'running')"
                    ),
                ) {
                    sql.run(&format!("UPDATE taskrow SET status = 'cancelled' WHERE id = {id} AND status IN ('pending', 'running')"));
                }
            } else {
                sql.run(&format!(
                    "INSERT INTO taskrow (exec_handler, task_key) VALUES ('echo', {key}) {or_skip}"
                ));
            }
            sql.run("INSERT INTO taskrow (exec_handler) VALUES ('echo'); COMMIT");
        }
    };
    db.client();
    std::thread::scope(|scope| {
        (0..16).for_each(|producer| _ = scope.spawn(move || produce(producer)))
    });
    db.await_all_finished();
    assert_eq!(db.count("task_key IS NULL AND status = 'succeeded'"), 1600);
}

fn a_lock_taken_in_mid_finish_holds_up_no_other_task(db: &Db) {
    // Widens the moment between the look at a row's lock and the write.
    let dawdle =
        "CASE WHEN status = 'succeeded' AND task_type = 'slow' THEN pg_sleep(1)::text = '' END";
    db.sql().run(&format!("ALTER TABLE taskrow ADD CHECK ({dawdle})"));
    let mut producer = db.connect();
    let runner = db.runner("runner.pool = 4");
    let slow = db.insert("exec_handler, task_type", "'echo', 'slow'");
    let waiting =
        "FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
    wait_until("the finish is under way", || producer.number("COUNT(*)", waiting) == 1);
    producer.run(&format!("BEGIN; UPDATE taskrow SET status = 'cancelled' WHERE id = {slow}"));
    db.await_status(db.add("echo", json!(1)), Status::Succeeded);
    producer.run("ROLLBACK");
    db.await_status(slow, Status::Succeeded);
    assert!(!runner.log().contains("WARN"), "{}", runner.log());
}

fn memory_is_bounded_by_bytes_whatever_the_parameters(db: &Db) {
    const TASKS: u64 = 60;
    // The handler keeps this text for as long as it runs.
    let param = json!({"until_file": "go", "then": "x".repeat((8 << 20) - 40)});
    let large = db.add("test.async", param);
    for _ in 1..TASKS {
        let copy = format!("SELECT exec_handler, exec_param FROM taskrow WHERE id = {large}");
        db.sql().run(&format!("INSERT INTO taskrow (exec_handler, exec_param) {copy}"));
    }
    // MySQL's driver and glibc each keep a bounded store of spare buffers, which would hide how
    // much taskrow holds.
    let no_spares = ["env", "MYSQL_ASYNC_BUFFER_SIZE_CAP=65536", "MALLOC_MMAP_THRESHOLD_=131072"];
    // Each connection also keeps buffers as large as its largest row.
    let runner = db.runner_under(&no_spares, "runner.pool = 4");
    wait_until("64 MiB are in use", || db.noted("start").len() >= 8);
    db.await_status(db.add("sleep", json!({"ms": 1000})), Status::Succeeded);
    assert_eq!(db.noted("start").len(), 8);
    db.release("go");
    db.await_all_finished();
    let peak_mib = runner.status("VmHWM") / 1024;
    // SQLite runs in the same process, and copies the rows of a finish a few times over.
    let most_mib = TASKS * 8 * db.kind.pick(3, 2, 2) / 3;
    assert!(peak_mib < most_mib, "the runner grew to {peak_mib} MiB");
    assert_eq!(db.count("status = 'succeeded'"), TASKS as i64 + 1);
}

// On SQLite the runner's clock is the database's.
cases!(on [Postgres, Mysql] if has_tools:
    runners_with_wrong_clocks_start_nothing_early_and_steal_nothing,
);
cases!(on [Postgres]:
    a_lock_taken_in_mid_finish_holds_up_no_other_task,
    plans_made_on_an_empty_table_read_no_more_than_they_need,
    the_gatekeeper_reads_in_proportion_to_its_work,
);

cases!(an_old_snapshot_loses_nothing);

cases!(alone:
    no_producer_gets_an_error_because_of_a_runner,
    memory_is_bounded_by_bytes_whatever_the_parameters,
);
