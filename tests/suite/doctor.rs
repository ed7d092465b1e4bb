//! `doctor`.

use serde_json::{Value, json};

use crate::support::{Db, Output, assert_contains, wait, wait_until};

/// What one check found that is not well: its level, the finding and the remedy.
#[track_caller]
fn findings(db: &Db, check: &str, allow: &str) -> String {
    let out = db.cli(&["doctor", "--format", "json", "--allow", allow]).out;
    let all = out.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let of_check: Vec<_> = all.filter(|finding| finding["check"] == check).collect();
    assert!(!of_check.is_empty(), "{out}");
    let unwell = of_check.iter().filter(|finding| finding["level"] != "ok");
    let texts = unwell.flat_map(|finding| {
        ["level", "what", "remedy"].map(|part| finding[part].as_str().unwrap())
    });
    texts.collect::<Vec<_>>().join(": ")
}

fn doctor_goes_from_no_tables_to_no_runner_to_health(db: &Db) {
    let bare = Output::of(db.stock().args(["doctor", "--database", &db.url]), "");
    assert_contains(&bare.out, "taskrow migrate");
    bare.failed(1);
    assert_contains(&findings(db, "runners", "1h"), "trouble: there is no live runner");
    let _runner = db.runner("");
    db.cli(&["add", "echo", "--in", "2h"]).ok();
    db.insert("exec_handler, delay_ms", "'echo', 3600000");
    let report = db.cli(&["doctor", "--allow", "1h"]).ok();
    assert!(
        report.lines().count() == 8 && report.lines().all(|line| line.starts_with("ok")),
        "{report}"
    );
}

fn doctor_names_unknown_handlers_and_overdue_tasks(db: &Db) {
    db.hurry(db.add("echo", json!({})));
    assert_contains(&findings(db, "backlog", "1m"), "trouble: \"echo\" is overdue by");
    wait(db.client().pause("echo")).unwrap();
    assert_contains(&findings(db, "backlog", "1m"), "note: \"echo\" is paused (due tasks: 1)");
    let _runner = db.runner("");
    db.add("ecko\u{1b}", json!({}));
    let found = findings(db, "handlers", "1m");
    assert_contains(
        &found,
        r#"trouble: no live runner has the handler "ecko\u{1b}" (pending tasks: 1)"#,
    );
    assert_contains(&found, "the nearest is \"echo\"");
}

fn doctor_notices_times_that_a_zone_has_shifted(db: &Db) {
    let insert = |handler: &str, ago: &str| {
        db.insert("exec_handler, run_at", &format!("'{handler}', {}", db.kind.ago(ago)))
    };
    insert("free", "4321");
    insert("free", "-4321");
    assert_eq!(findings(db, "times", "1m"), "");
    insert("late", "-8 * 3600 + 0.02");
    assert_contains(&findings(db, "times", "1m"), "a run_at 8h after they were inserted");
    insert("early", "8 * 3600 - 1800");
    let found = findings(db, "times", "1m");
    assert_contains(&found, "trouble: tasks of \"early\"");
    assert_contains(&found, "a run_at 7h 30m before they were inserted");
}

fn doctor_names_an_old_open_transaction(db: &Db) {
    db.client();
    let mut producer = db.connect();
    producer.run("BEGIN; INSERT INTO taskrow (exec_handler) VALUES ('echo')");
    let session = producer.number(db.kind.pick("0", "pg_backend_pid()", "CONNECTION_ID()"), "");
    let remedy = db.kind.pick(
        "the write lock".into(),
        format!("pg_terminate_backend({session})"),
        format!("KILL {session}"),
    );
    wait_until("doctor names it", || findings(db, "transactions", "1s").contains(&remedy));
    producer.run("COMMIT");
    wait_until("doctor no longer does", || !findings(db, "transactions", "1s").contains(&remedy));
}

cases!(
    doctor_goes_from_no_tables_to_no_runner_to_health,
    doctor_names_unknown_handlers_and_overdue_tasks,
    doctor_notices_times_that_a_zone_has_shifted,
    doctor_names_an_old_open_transaction,
);
