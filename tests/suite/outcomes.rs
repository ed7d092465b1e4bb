//! Failures, retries, timeouts, and results that are hard to store.

use serde_json::{Value, json};
use taskrow::{NewTask, Outcome, Status};

use crate::support::{Db, Kind, assert_contains, wait_until};

/// The seconds from the end of the last attempt until the next is due.
fn wait_s(db: &Db, id: i64) -> i64 {
    let ended = db.attempts(id).pop().unwrap().finished_at.unwrap();
    (db.task(id).run_at.unwrap() - ended).as_seconds_f64().round() as i64
}

fn a_failure_is_retried_after_five_and_thirty_minutes_and_then_final(db: &Db) {
    let id = db.add("fail", json!({"message": "no route to the bank"}));
    for (retry_times, minutes) in [(1, 5), (2, 30)] {
        db.run_once("");
        let task = db.task(id);
        assert_eq!(
            (task.status, task.retry_times, task.finished_at),
            (Status::Pending, retry_times, None)
        );
        assert_eq!(wait_s(db, id), 60 * minutes);
        db.hurry(id);
    }
    db.run_once("");
    let task = db.task(id);
    assert_eq!((task.status, task.retry_times), (Status::Failed, 3));
    assert_eq!(
        (task.last_error.as_deref(), task.finished_at.is_some()),
        (Some("no route to the bank"), true)
    );
    assert_eq!(db.outcomes(id), [Outcome::Failed; 3]);
}

fn the_last_backoff_step_repeats_up_to_the_rows_own_limit(db: &Db) {
    let limited = db.enqueue(NewTask::named("fail", &json!({})).max_attempts(5));
    let (usual, recovers) = (db.add("fail", json!({})), db.add("fail", json!({"times": 1})));
    db.run_once("defaults.backoff = ['0s']");
    let ends = [limited, usual, recovers]
        .map(|id| db.task(id))
        .map(|task| (task.status, task.retry_times));
    assert_eq!(ends, [(Status::Failed, 5), (Status::Failed, 2), (Status::Succeeded, 1)]);
    assert_eq!(db.outcomes(recovers), [Outcome::Failed, Outcome::Succeeded]);
}

fn a_handler_can_give_up_name_its_delay_or_snooze(db: &Db) {
    let [permanent, later, snoozed, never] = ["permanent", "retry_in", "snooze", "retry_never"]
        .map(|then| db.add("test.async", json!({"then": then})));
    db.run_once("");
    let standing = |id| (db.task(id).status, db.task(id).retry_times, db.outcomes(id)[0]);
    assert_eq!(standing(permanent), (Status::Failed, 1, Outcome::Failed));
    assert_eq!((standing(later), wait_s(db, later)), ((Status::Pending, 1, Outcome::Failed), 3600));
    assert_eq!(
        (standing(snoozed), wait_s(db, snoozed)),
        ((Status::Pending, 0, Outcome::Snoozed), 3600)
    );
    assert_eq!(db.task(snoozed).last_error, None);
    assert!(wait_s(db, never) > 10 * 365 * 86_400, "an endless delay must saturate");
}

fn a_panic_is_a_failure_and_an_error_keeps_its_causes(db: &Db) {
    let panics = ["test.async", "test.blocking"]
        .map(|name| db.add(name, json!({"then": "panic", "text": "oops"})));
    let caused = db.add("test.async", json!({"then": "fail", "text": "no route"}));
    db.run_once("");
    for task in panics.map(|id| db.task(id)) {
        assert_eq!((task.retry_times, task.last_error.as_deref()), (1, Some("panicked: oops")));
    }
    assert_eq!(db.task(caused).last_error.unwrap(), "the call failed: no route");
}

fn a_timeout_is_a_failure(db: &Db) {
    let ids = ["sleep", "test.blocking"].map(|name| db.add(name, json!({"ms": 600_000})));
    db.run_once("defaults.timeout = '100ms'");
    for id in ids {
        assert_eq!((db.outcomes(id), wait_s(db, id)), (vec![Outcome::TimedOut], 300));
        assert_eq!(db.task(id).last_error.unwrap(), "timed out after 100ms");
    }
}

fn a_blocking_handler_keeps_its_claim_past_its_timeout_until_it_returns(db: &Db) {
    let id = db.add("test.blocking", json!({"until_file": "go", "stubborn": true}));
    let _runner = db.runner("[defaults]\ntimeout = '50ms'\nbackoff = ['0s']");
    db.await_note("start", id);
    let later = db.add("sleep", json!({"ms": 600_000}));
    db.await_status(later, Status::Failed);
    assert_eq!((db.task(id).status, db.noted("start")), (Status::Running, vec![id]));
    db.release("go");
    assert_eq!(db.await_attempts(id, 2)[0], Outcome::TimedOut);
}

fn an_attempt_keeps_its_log(db: &Db) {
    let id = db.add("test.async", json!({"log": "called the bank", "text": "7"}));
    db.run_once("");
    let attempts = db.attempts(id);
    assert_eq!((attempts.len(), attempts[0].log.as_deref()), (1, Some("called the bank")));
    assert_eq!((attempts[0].result.as_ref().unwrap().as_str(), db.result(id)), ("7", json!(7)));
}

fn whatever_a_handler_returns_is_stored_as_json_that_can_be_queried(db: &Db) {
    let deep = "[".repeat(40) + &"]".repeat(40);
    let odd = [r#""\u0000""#, r#"["\ud800"]"#, "1e999999", &deep];
    let odd_ids = odd.map(|text| db.add("test.async", json!({"text": text})));
    let too_big = db.add("test.async", json!({"then": "huge", "text": "123456789"}));
    let escapes = db.add("test.async", json!({"then": "huge", "text": r#"\"\\\"a"#, "log": "x"}));
    let long_error = db.add("test.async", json!({"then": "fail", "text": "語".repeat(30_000)}));
    db.run_once("");

    let is_valid = db.kind.pick(
        "json_valid(exec_result)",
        "exec_result::jsonb IS NOT NULL",
        "JSON_VALID(exec_result)",
    );
    assert_eq!(db.count(&format!("status = 'succeeded' AND {is_valid}")), 6);
    assert_eq!(db.result(odd_ids[3]), Value::from(deep));
    let stub = db.result(too_big);
    assert_eq!((&stub["truncated"], &stub["bytes"]), (&json!(true), &json!(9 * (1 << 20) + 2)));
    assert!(stub["head"].as_str().unwrap().starts_with("\"123456789"));
    assert_eq!(db.result(escapes).as_str().unwrap().len(), 4 << 20);
    let error = db.task(long_error).last_error.unwrap();
    assert!(error.len() <= 64 << 10 && error.ends_with("語… [cut at 64 KiB]"));
}

fn the_largest_parameter_comes_back_whole(db: &Db) {
    let json = format!("\"{}\"", r#"\"é"#.repeat((2 << 20) - 1) + "ab");
    assert_eq!(json.len(), 8 << 20);
    let id = db.enqueue(NewTask::from_json("echo", &json));
    db.run_once("");
    assert!(db.task(id).exec_result.unwrap().as_str() == json);
}

fn an_outcome_that_the_database_refuses_ends_its_task_and_spares_its_batch(db: &Db) {
    db.sql().run("ALTER TABLE taskrow ADD CONSTRAINT taskrow_test_limit CHECK (octet_length(exec_result) < 5000)");
    let mut ids = db.add_many(20, "echo", &json!(1));
    ids.push(db.add("echo", json!("x".repeat(6000))));
    let _runner = db.runner("");
    wait_until("all have succeeded", || db.count("status = 'succeeded'") == 21);
    assert_eq!(db.count("exec_result = '1'"), 20);
    assert_eq!(db.result(ids[20])["bytes"], 6002);
    assert_contains(db.attempts(ids[20])[0].log.as_ref().unwrap(), "taskrow_test_limit");
}

fn text_that_is_not_utf8_fails_only_its_own_task(db: &Db) {
    assert_eq!(db.kind, Kind::Sqlite);
    let bad = db.insert("exec_handler, exec_param", "'echo', CAST(x'22ff22' AS TEXT)");
    let good = db.add("echo", json!(1));
    db.run_once("");
    assert_eq!((db.task(bad).status, db.task(good).status), (Status::Failed, Status::Succeeded));
    assert_contains(&db.task(bad).last_error.unwrap(), "not UTF-8");
}

cases!(on [Postgres, Mysql]:
    an_outcome_that_the_database_refuses_ends_its_task_and_spares_its_batch,
);
cases!(on [Sqlite]: text_that_is_not_utf8_fails_only_its_own_task);

cases!(
    a_failure_is_retried_after_five_and_thirty_minutes_and_then_final,
    the_last_backoff_step_repeats_up_to_the_rows_own_limit,
    a_handler_can_give_up_name_its_delay_or_snooze,
    a_panic_is_a_failure_and_an_error_keeps_its_causes,
    a_timeout_is_a_failure,
    a_blocking_handler_keeps_its_claim_past_its_timeout_until_it_returns,
    an_attempt_keeps_its_log,
    whatever_a_handler_returns_is_stored_as_json_that_can_be_queried,
    the_largest_parameter_comes_back_whole,
);
