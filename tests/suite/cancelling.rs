//! Cancelling from SQL, Rust and the command line.

use serde_json::json;
use taskrow::{NewTask, Outcome, Status};

use crate::support::{Db, wait, wait_until};

fn a_cancel_stops_a_running_handler_from_every_interface(db: &Db) {
    let endless = |handler, key| {
        db.enqueue(NewTask::named(handler, &json!({"until_file": "never"})).key(key))
    };
    let ids = [
        endless("test.async", "sql"),
        endless("test.blocking", "rust"),
        endless("test.async", "cli"),
    ];
    let deleted = endless("test.async", "deleted");
    let _runner = db.runner("");
    wait_until("all have started", || db.noted("start").len() == 4);

    db.sql().run("UPDATE taskrow SET status='cancelled' WHERE task_key='sql' AND status IN ('pending','running')");
    assert_eq!(wait(db.client().cancel_key("rust")).unwrap(), Some(ids[1]));
    assert_eq!(db.cli(&["cancel", "--key", "cli"]).ok(), "1");
    db.sql().run(&format!("DELETE FROM taskrow WHERE id = {deleted}"));

    db.await_note("end", deleted);
    for id in ids {
        assert_eq!(db.await_attempts(id, 1), [Outcome::Cancelled]);
        let task = db.task(id);
        assert_eq!(
            (task.status, task.retry_times, task.finished_at.is_some()),
            (Status::Cancelled, 0, true)
        );
    }
    assert_eq!(db.attempts(ids[0])[0].log.as_deref(), Some("noticed the stop"));
}

fn a_runner_fills_in_when_a_pending_task_was_cancelled(db: &Db) {
    let id = db.insert("exec_handler, delay_ms", "'echo', 3600000");
    let _runner = db.runner("");
    db.update(id, "status = 'cancelled'");
    wait_until("it has finished_at", || db.task(id).finished_at.is_some());
    db.update(id, "status = 'pending'");
    wait_until("it has none again", || db.task(id).finished_at.is_none());
    assert_eq!(db.outcomes(id), []);
}

fn a_revived_task_waits_for_its_cancelled_attempt_to_end(db: &Db) {
    let id = db.add("test.blocking", json!({"until_file": "go", "stubborn": true}));
    let _runners = [db.runner(""), db.runner("")];
    db.await_note("start", id);
    wait(db.client().cancel(id)).unwrap();
    db.update(id, "status = 'pending'");
    db.await_status(db.add("test.blocking", json!({"ms": 700})), Status::Succeeded);
    assert_eq!(db.task(id).status, Status::Pending);

    db.release("go");
    assert_eq!(db.await_attempts(id, 2), [Outcome::Succeeded; 2]);
    let events: Vec<_> =
        db.ledger().into_iter().filter(|note| note.task == id).map(|note| note.event).collect();
    assert_eq!(events, ["start", "end", "start", "end"]);
}

fn an_open_transaction_delays_only_the_rows_that_it_holds(db: &Db) {
    let task =
        |n: usize| NewTask::named("test.async", &json!({"until_file": "go"})).key(n.to_string());
    let ids: Vec<_> = (0..10).map(|n| db.enqueue(task(n))).collect();
    let held_pending = db.insert("exec_handler", "'echo'");
    let mut producer = db.connect();
    producer.run(&format!("BEGIN; UPDATE taskrow SET priority = 1 WHERE id = {held_pending}"));
    let runner = db.runner("runner.concurrency = 10");
    wait_until("all have started", || db.noted("start").len() == 10);

    let cancel = |id| format!("UPDATE taskrow SET status = 'cancelled' WHERE id = {id}");
    producer.run(&cancel(ids[7]));
    db.release("go");
    wait_until("the others have succeeded", || db.count("status = 'succeeded'") == 9);
    db.await_status(db.add("echo", json!({})), Status::Succeeded);
    producer.run("COMMIT");

    assert_eq!(db.await_attempts(ids[7], 1), [Outcome::Succeeded]);
    assert_eq!(db.task(ids[7]).status, Status::Cancelled);
    db.await_status(held_pending, Status::Succeeded);
    assert!(!runner.log().contains("WARN"), "{}", runner.log());
}

cases!(on [Postgres, Mysql]: an_open_transaction_delays_only_the_rows_that_it_holds);

cases!(
    a_cancel_stops_a_running_handler_from_every_interface,
    a_runner_fills_in_when_a_pending_task_was_cancelled,
    a_revived_task_waits_for_its_cancelled_attempt_to_end,
);
