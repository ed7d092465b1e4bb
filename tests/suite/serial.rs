//! `serial_key`: one at a time, in order.

use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use taskrow::{Graph, NewTask, Status, Waiting};

use crate::limits::most_at_once;
use crate::recovery::SHORT_LEASE;
use crate::support::{Db, wait, wait_until};

fn serial(key: &str, param: Value) -> NewTask {
    NewTask::named("test.async", &param).serial_key(key)
}

fn a_keys_tasks_run_one_by_one_in_order_while_keys_run_side_by_side(db: &Db) {
    let _runners = [db.runner(""), db.runner("")];
    let keys = ["a", "A", "a ", "😀"];
    let task = |n: usize| serial(keys[n % 4], json!({"until_file": "go"})).priority(n as i32 % 3);
    let ids: Vec<_> = wait(db.client().enqueue_all((0..80).map(task)))
        .unwrap()
        .iter()
        .map(|task| task.id)
        .collect();
    wait_until("each key has started one", || db.noted("start").len() == 4);
    assert_eq!(
        wait(db.client().why_waiting(ids[9])).unwrap(),
        Some(Waiting::SerialKey { behind: ids[1] })
    );
    db.release("go");
    db.await_all_finished();
    for key in 0..4 {
        let own: Vec<_> = ids.iter().copied().skip(key).step_by(4).collect();
        let ledger: Vec<_> =
            db.ledger().into_iter().filter(|note| own.contains(&note.task)).collect();
        assert_eq!(
            (most_at_once(&ledger), ledger.iter().step_by(2).map(|note| note.task).collect()),
            (1, own)
        );
    }
}

fn a_key_holds_across_retries_and_moves_on_however_its_head_ends(db: &Db) {
    let later = || db.enqueue(serial("k", json!({})).delay(Duration::from_hours(1)));
    let retried = db.enqueue(serial("k", json!({"then": "fail", "text": "no"})).max_attempts(2));
    let (by_sql, with_time, by_client, deleted) = (later(), later(), later(), later());
    let last = db.enqueue(serial("k", json!({})));
    let ends: [&dyn Fn(); 5] = [
        &|| db.hurry(retried),
        &|| db.update(by_sql, "status = 'cancelled'"),
        &|| db.update(with_time, "status = 'cancelled', finished_at = created_at"),
        &|| wait(db.client().cancel(by_client)).unwrap(),
        &|| db.sql().run(&format!("DELETE FROM taskrow WHERE id = {deleted}")),
    ];
    for end in ends {
        db.run_once("");
        assert_eq!(db.task(last).status, Status::Pending);
        end();
    }
    db.run_once("");
    assert_eq!(db.noted("start"), [retried, retried, last]);
}

fn a_cancelled_or_deleted_head_keeps_its_key_until_its_handler_ends(db: &Db) {
    let stubborn =
        |file| NewTask::named("test.blocking", &json!({"until_file": file, "stubborn": true}));
    let ids = ["first", "second", "second"].map(|file| db.enqueue(stubborn(file).serial_key("k")));
    let _runners = [db.runner(""), db.runner("")];
    let ends = ["UPDATE taskrow SET status = 'cancelled'", "DELETE FROM taskrow"];
    for (place, (end, file)) in ends.into_iter().zip(["first", "second"]).enumerate() {
        db.await_note("start", ids[place]);
        db.sql().run(&format!("{end} WHERE id = {}", ids[place]));
        db.await_status(db.add("sleep", json!({"ms": 1500})), Status::Succeeded);
        assert_eq!(db.noted("start"), ids[..=place]);
        db.release(file);
    }
    db.await_status(ids[2], Status::Succeeded);
}

fn a_lower_id_that_turns_up_late_goes_before_one_that_has_not_begun(db: &Db) {
    let lower = db.enqueue(serial("k", json!({})));
    wait(db.client().cancel(lower)).unwrap();
    let higher = db.enqueue(
        NewTask::named("test.blocking", &json!({})).serial_key("k").delay(Duration::from_hours(1)),
    );
    db.run_once("");
    db.update(lower, "status = 'pending'");
    db.run_once("");
    db.hurry(higher);
    db.run_once("");
    assert_eq!(db.noted("start"), [lower, higher]);

    db.update(higher, "status = 'pending', run_at = '2035-01-01 00:00:00'");
    db.run_once("");
    db.update(lower, "status = 'pending'");
    db.run_once("");
    assert_eq!(db.noted("start"), [lower, higher, lower]);
}

fn one_scan_drains_a_whole_key(db: &Db) {
    let ids = [1, 2, 3].map(|_| db.enqueue(serial("k", json!({}))));
    let _runner = db.runner("[runner]\nwake = false\nscan = 'off'");
    wait_until("the first is admitted", || db.count("lane IS NOT NULL") == 1);
    assert_eq!(db.noted("start"), [0; 0]);
    wait(db.client().request_scan()).unwrap();
    db.await_all_finished();
    assert_eq!(db.noted("start"), ids);
}

fn a_key_moves_on_past_heads_that_were_gone_before_any_runner_saw_them(db: &Db) {
    let [deleted, cancelled, last] = [1, 2, 3].map(|_| db.enqueue(serial("k", json!({}))));
    db.sql().run(&format!("DELETE FROM taskrow WHERE id = {deleted}"));
    db.update(cancelled, "status = 'cancelled', finished_at = created_at");
    db.run_once("");
    assert_eq!(db.noted("start"), [last]);
}

fn a_successor_is_claimed_in_the_commit_that_ends_the_task_ahead(db: &Db) {
    let held = || NewTask::named("test.async", &json!({"until_file": "go"}));
    let lost = db.enqueue(held().serial_key("k").max_attempts(1));
    let mut graph = Graph::new();
    let root = graph.add(held().serial_key("k"));
    let line = (0..100).map(|_| graph.add(NewTask::named("echo", &1).serial_key("k")));
    let end_of_line = line.last().unwrap_or(root);
    (0..100).fold(end_of_line, |parent, _| graph.add_after([parent], NewTask::named("echo", &1)));
    wait(db.client().enqueue_all(graph)).unwrap();

    let runner = db.runner(SHORT_LEASE);
    db.await_note("start", lost);
    runner.signal(Signal::SIGKILL);
    db.release("go");
    let _heir = db.runner(SHORT_LEASE);
    let (mut sql, began) = (db.connect(), Instant::now());
    // 2 while one task is running and others wait, and 0 once all have finished.
    let standing = "(SELECT COUNT(*) FROM taskrow WHERE status = 'running') \
                    + EXISTS (SELECT 1 FROM taskrow WHERE finished_at IS NULL)";
    while let unfinished @ 1.. = sql.number(standing, "") {
        assert_eq!(unfinished, 2, "nothing was running");
        assert!(began.elapsed() < Duration::from_mins(1));
        std::thread::sleep(Duration::from_micros(200));
    }
    assert_eq!((db.task(lost).status, db.count("status = 'succeeded'")), (Status::Failed, 201));
}

// On a server, a turn that has another beside it leaves successors to the next pass.
cases!(on [Sqlite]: a_successor_is_claimed_in_the_commit_that_ends_the_task_ahead);

cases!(
    a_key_moves_on_past_heads_that_were_gone_before_any_runner_saw_them,
    a_keys_tasks_run_one_by_one_in_order_while_keys_run_side_by_side,
    a_key_holds_across_retries_and_moves_on_however_its_head_ends,
    a_cancelled_or_deleted_head_keeps_its_key_until_its_handler_ends,
    a_lower_id_that_turns_up_late_goes_before_one_that_has_not_begun,
    one_scan_drains_a_whole_key,
);
