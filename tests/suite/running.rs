//! The main job: a row goes in, and its result comes out.

use std::process::Command;

use serde_json::json;
use taskrow::{NewTask, Outcome, Status};

use crate::support::{Db, Kind, Output, assert_contains, has_tools, wait, wait_until};

fn own_client(db: &Db, sql: &str) -> String {
    let mut command = Command::new(db.kind.pick("sqlite3", "psql", "mariadb"));
    let url = url::Url::parse(&db.url).unwrap();
    match db.kind {
        Kind::Sqlite => command.args(["-cmd", ".timeout 60000", url.path()]),
        Kind::Postgres => command.args(["-qAtX", "-v", "ON_ERROR_STOP=1", &db.url]),
        Kind::Mysql => command
            .args(["--no-defaults", "-N", "-h", url.host_str().unwrap(), "-u", url.username()])
            .args(["-P", &url.port().unwrap_or(3306).to_string(), &db.name])
            .env("MYSQL_PWD", url.password().unwrap_or_default()),
    };
    Output::of(&mut command, sql).ok().replace('\t', "|")
}

fn a_row_from_the_databases_own_client_runs(db: &Db) {
    let _runner = db.runner("");
    own_client(
        db,
        r#"INSERT INTO taskrow (task_type, exec_handler, exec_param, status, retry_times)
           VALUES ('order', 'echo', '{"order_id": 7}', 'pending', 0);"#,
    );
    db.await_status(1, Status::Succeeded);
    let audit = "SELECT status, exec_result, attempt, outcome, result \
                 FROM taskrow JOIN taskrow_attempt ON task_id = id;";
    assert_eq!(own_client(db, audit), r#"succeeded|{"order_id": 7}|1|succeeded|{"order_id": 7}"#);
}

fn only_the_handler_is_required(db: &Db) {
    let id = db.insert("exec_handler", "'echo'");
    let log = db.run_once("");
    let task = db.task(id);
    assert_eq!(
        (&*task.task_type, task.status, db.result(id)),
        ("default", Status::Succeeded, json!({}))
    );
    assert!(task.created_at <= task.started_at && task.started_at <= task.finished_at, "{task:?}");
    assert!(task.created_at.is_some() && db.attempts(id)[0].runner.is_some());
    assert!(!log.contains("task="), "a success was logged: {log}");
}

fn no_digit_or_letter_is_lost(db: &Db) {
    let json =
        r#"{"n": 9007199254740993, "big": 123456789012345678901234567890.10, "s": "é😀\\ \" ?"}"#;
    db.insert("id, exec_handler", "9007199254740992, 'echo'");
    let id = db.enqueue(NewTask::from_json("echo", json).task_type("订单😀"));
    let id = if db.kind == Kind::Postgres { id } else { 9_007_199_254_740_993 };
    db.run_once("");
    let task = db.task(id);
    assert_eq!((task.exec_result.unwrap().as_str(), &*task.task_type), (json, "订单😀"));
    let shown = db.cli(&["show", &id.to_string(), "--format", "json"]).ok();
    assert_contains(&shown, &format!(r#"{{"id":{id},"#));
    assert_contains(&shown, &format!(r#""exec_result":{json}"#));
}

fn three_runners_run_twenty_thousand_tasks_once_each(db: &Db) {
    let runners = [db.runner(""), db.runner(""), db.runner("")];
    let ids = db.add_many(20_000, "test.async", &json!({"ms": 5}));
    db.await_all_finished();
    let mut started = db.noted("start");
    started.sort_unstable();
    assert!(started == ids, "{} starts", started.len());
    assert_eq!(
        db.sql().number("COUNT(*)", "FROM taskrow_attempt WHERE outcome = 'succeeded'"),
        20_000
    );
    assert_eq!(db.sql().number("COUNT(*)", "FROM taskrow_attempt"), 20_000);
    assert!(db.sql().number("COUNT(DISTINCT runner)", "FROM taskrow_attempt") > 1);
    for runner in runners {
        assert!(!runner.log().contains("WARN"), "{}", runner.log());
    }
}

fn no_more_tasks_run_at_once_than_there_are_slots(db: &Db) {
    db.add_many(10, "test.async", &json!({"until_file": "go"}));
    let _runner = db.runner("runner.concurrency = 3");
    wait_until("three have started", || db.noted("start").len() == 3);
    assert_eq!(db.count("status = 'running'"), 3);
    db.release("go");
    db.await_all_finished();
    assert_eq!(crate::limits::most_at_once(&db.ledger()), 3);
}

fn unknown_handlers_wait_and_block_nothing(db: &Db) {
    db.add_many(2000, "ecko", &json!({}));
    let lookalikes = [db.add("ECHO", json!({})), db.add("echo ", json!({}))];
    let known = db.add("echo", json!(1));
    let log = db.run_once("");
    assert_eq!(db.task(known).status, Status::Succeeded);
    assert_eq!(
        db.count("status = 'pending' AND started_at IS NULL"),
        2000 + lookalikes.len() as i64
    );
    assert_contains(&log, r#"no handler named "ecko"; the nearest is "echo""#);
}

fn a_parameter_that_does_not_fit_fails_at_once_and_names_its_field(db: &Db) {
    let (misfit, fine) =
        (db.add("sleep", json!({"ms": "soon"})), db.add("sleep", json!({"ms": 1})));
    db.run_once("");
    let task = db.task(misfit);
    assert_eq!((task.status, task.retry_times), (Status::Failed, 1));
    assert_contains(&task.last_error.unwrap(), r#"ms: invalid type: string "soon""#);
    assert_eq!(db.task(fine).status, Status::Succeeded);
}

fn without_wake_tasks_start_only_on_ticks(db: &Db) {
    let _runner = db.runner("[runner]\nwake = false\nconcurrency = 2\nscan = '*/4 * * * * *'");
    let first = db.add("echo", json!({}));
    let tick = db.await_status(first, Status::Succeeded).started_at.unwrap().timestamp() / 4;
    // Added just after a tick, and more than one claim's worth.
    let ids = db.add_many(20, "echo", &json!({}));
    db.await_all_finished();
    let ticks: Vec<_> =
        ids.iter().map(|&id| db.task(id).started_at.unwrap().timestamp() / 4).collect();
    assert!(ticks[0] > tick && ticks.iter().all(|&each| each == ticks[0]), "{tick} {ticks:?}");
}

fn with_the_scanner_off_tasks_start_only_on_request(db: &Db) {
    let id = db.add("echo", json!({}));
    let cancelled = db.insert("exec_handler, status", "'echo', 'cancelled'");
    let _runner = db.runner("[runner]\nwake = false\nscan = 'off'");
    wait_until("the runner has swept", || db.task(cancelled).finished_at.is_some());
    assert_eq!(db.task(id).status, Status::Pending);
    wait(db.client().request_scan()).unwrap();
    db.await_status(id, Status::Succeeded);
}

fn an_alias_leads_to_its_handler_with_its_own_name_and_policy(db: &Db) {
    let settings = "[handlers]\nfirst.alias = 'second'\nsecond.alias = 'test.async'\n\
                    once = { alias = 'fail', max_attempts = 1 }";
    let (aliased, once, plain) =
        (db.add("first", json!({})), db.add("once", json!({})), db.add("fail", json!({})));
    db.run_once(settings);
    assert_eq!(db.result(aliased)["as"], "first");
    assert_eq!((db.task(once).status, db.task(plain).status), (Status::Failed, Status::Pending));
}

fn a_rerun_keeps_the_earlier_result(db: &Db) {
    let ids = db.add_many(2, "test.async", &json!({}));
    db.run_once("");
    db.sql().run("UPDATE taskrow SET status = 'pending' WHERE status IN ('succeeded', 'failed', 'cancelled')");
    assert_eq!(db.outcomes(ids[0]), [Outcome::Succeeded]);
    db.run_once("");
    for id in ids {
        let results =
            db.attempts(id).into_iter().map(|attempt| attempt.result.unwrap().parse().unwrap());
        let numbers: Vec<_> =
            results.map(|result: serde_json::Value| result["attempt"].clone()).collect();
        assert_eq!(
            (numbers, db.result(id)["attempt"].clone()),
            (vec![json!(1), json!(2)], json!(2))
        );
    }
}

fn a_deleted_task_takes_its_attempts_with_it(db: &Db) {
    let (deleted, kept) = (db.add("fail", json!({})), db.add("fail", json!({})));
    db.run_once("");
    db.sql().run(&format!("DELETE FROM taskrow WHERE id = {deleted}"));
    assert_eq!(db.outcomes(deleted), []);
    db.run_once("");
    assert_eq!(db.sql().select("task_id", "FROM taskrow_history"), [kept.to_string()]);
}

cases!(if has_tools: a_row_from_the_databases_own_client_runs);

cases!(
    only_the_handler_is_required,
    no_digit_or_letter_is_lost,
    three_runners_run_twenty_thousand_tasks_once_each,
    no_more_tasks_run_at_once_than_there_are_slots,
    unknown_handlers_wait_and_block_nothing,
    a_parameter_that_does_not_fit_fails_at_once_and_names_its_field,
    without_wake_tasks_start_only_on_ticks,
    with_the_scanner_off_tasks_start_only_on_request,
    an_alias_leads_to_its_handler_with_its_own_name_and_policy,
    a_rerun_keeps_the_earlier_result,
    a_deleted_task_takes_its_attempts_with_it,
);
