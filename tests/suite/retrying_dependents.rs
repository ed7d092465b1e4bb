//! How a retry and a cancel affect dependents and serial keys.

use std::time::Duration;

use serde_json::json;
use taskrow::{Change, Filter, Graph, NewTask, Selection, Status};

use crate::support::{Db, assert_contains, wait, wait_until};

cases!(
    a_retry_requeues_the_dependents_that_only_its_task_cancelled,
    a_retry_with_sql_requeues_dependents_too,
    a_cancel_reports_its_dependents_with_or_without_a_runner,
    a_dependent_whose_key_is_taken_stays_cancelled_and_is_reported,
    a_dependent_that_is_cancelled_after_its_parent_failed_stays_cancelled,
    a_retry_by_id_follows_a_chain_through_its_dependents,
    a_bulk_retry_runs_every_parent_and_dependent,
    a_bulk_retry_keeps_a_serial_key_in_order,
    a_retry_of_ticked_tasks_keeps_a_serial_key_in_order,
);

cases!(on [Postgres, Mysql]: a_producers_open_transaction_loses_no_dependent_and_stalls_no_other_task);

/// Fails permanently on its first attempt, and succeeds on its second.
fn failing_once() -> NewTask {
    NewTask::named("fail", &json!({"times": 1})).max_attempts(1)
}

fn add_after(db: &Db, parents: &[i64]) -> i64 {
    db.enqueue(NewTask::named("echo", &1).after(parents.iter().copied()))
}

fn a_retry_requeues_the_dependents_that_only_its_task_cancelled(db: &Db) {
    let [parent, other_parent] = [(); 2].map(|()| db.enqueue(failing_once()));
    let child = add_after(db, &[parent]);
    let grandchild = add_after(db, &[parent, child]);
    let delayed =
        db.enqueue(NewTask::named("echo", &1).after([child]).delay(Duration::from_hours(1)));
    let (of_both, by_hand) = (add_after(db, &[parent, other_parent]), add_after(db, &[parent]));
    let below_by_hand = add_after(db, &[by_hand]);
    wait(db.client().cancel(by_hand)).unwrap();
    db.run_once("");
    let run_at = db.task(delayed).run_at;
    let rejected = db.cli(&["retry", &child.to_string()]).failed(1);
    assert_contains(&rejected, &format!("task {parent} in its after_ids is failed"));

    let dry_run = db.cli(&["retry", &parent.to_string(), "--dry-run"]);
    assert_contains(&dry_run.err, "would retry 1 task and 3 dependents");
    assert_eq!(db.count("status = 'pending'"), 0);
    let retried = db.cli(&["retry", &parent.to_string()]);
    assert_contains(&retried.err, "retried 1 task and 3 dependents");
    assert_eq!(retried.ok(), "1");
    assert_eq!(db.count("status = 'pending' AND finished_at IS NULL AND last_error IS NULL"), 3);
    db.run_once("");
    assert_eq!([child, grandchild].map(|id| db.task(id).status), [Status::Succeeded; 2]);
    assert_eq!((db.task(delayed).status, db.task(delayed).run_at), (Status::Pending, run_at));
    assert_eq!(
        [of_both, by_hand, below_by_hand].map(|id| db.task(id).status),
        [Status::Cancelled; 3]
    );

    let site = db.site("serve", "");
    let response = site.post(&format!("/api/tasks/{other_parent}/retry"), "").json(200);
    assert_eq!(
        (&response["dependent_count"], db.task(of_both).status),
        (&json!(1), Status::Pending)
    );

    // Once it has been cancelled by hand, its parent no longer brings it back.
    wait(db.client().cancel(of_both)).unwrap();
    wait(db.client().cancel(other_parent)).unwrap();
    db.run_once("");
    wait(db.client().retry(other_parent)).unwrap();
    assert_eq!(db.task(of_both).status, Status::Cancelled);
}

fn a_retry_with_sql_requeues_dependents_too(db: &Db) {
    let _runner = db.runner("");
    // A runner claims the first immediately, and sees the second in admission.
    for task in [failing_once(), failing_once().serial_key("k")] {
        let parent = db.enqueue(task);
        let grandchild = add_after(db, &[add_after(db, &[parent])]);
        db.await_status(grandchild, Status::Cancelled);
        db.update(parent, "status = 'pending'");
        db.await_status(grandchild, Status::Succeeded);
    }
}

fn a_cancel_reports_its_dependents_with_or_without_a_runner(db: &Db) {
    let parent = db.enqueue(NewTask::named("echo", &1).delay(Duration::from_hours(1)));
    let child = add_after(db, &[parent]);
    add_after(db, &[parent, child]);
    wait(db.client().cancel(add_after(db, &[parent]))).unwrap();
    let preview = |ids: &[i64]| {
        let changed =
            wait(db.client().preview(Change::Cancel, Selection::ids(ids.to_vec()))).unwrap();
        (changed.count, changed.dependent_count)
    };
    assert_eq!([preview(&[parent]), preview(&[parent, child])], [(1, 2), (2, 1)]);
    db.run_once("");
    assert_eq!([preview(&[parent]), preview(&[parent, child])], [(1, 2), (2, 1)]);
    let site = db.site("serve", "");
    let question = site.get(&format!("/tasks/bulk?change=cancel&id={parent}")).text(200);
    assert_contains(&question, "This also cancels 2 dependents");
    let cancelled = db.cli(&["cancel", &parent.to_string()]);
    assert_contains(&cancelled.err, "cancelled 1 task and 2 dependents");
    db.run_once("");
    assert_eq!(db.count("status = 'cancelled'"), 4);
}

fn a_dependent_whose_key_is_taken_stays_cancelled_and_is_reported(db: &Db) {
    let parent = db.enqueue(failing_once());
    let child = db.enqueue(NewTask::named("echo", &1).after([parent]).key("k"));
    let grandchild = add_after(db, &[child]);
    db.run_once("");
    db.enqueue(NewTask::named("elsewhere", &1).key("k"));
    let expected = wait(db.client().preview(Change::Retry, Filter::default())).unwrap();
    assert_eq!(
        (expected.count, expected.dependent_count, &*expected.key_taken),
        (1, 0, &[child][..])
    );
    assert_eq!(wait(db.client().retry_all(&Filter::default())).unwrap(), expected);
    assert_eq!([child, grandchild].map(|id| db.task(id).status), [Status::Cancelled; 2]);
}

fn a_bulk_retry_runs_every_parent_and_dependent(db: &Db) {
    let _runner = db.runner("");
    for (statuses, expected) in
        [("failed", "600 tasks and 601 dependents"), ("failed,cancelled", "1201 tasks\n")]
    {
        let mut graph = Graph::new();
        let parents: Vec<_> = (0..600).map(|_| graph.add(failing_once())).collect();
        graph.add_after(parents.clone(), NewTask::named("echo", &"fan-in"));
        parents
            .into_iter()
            .for_each(|parent| _ = graph.add_after([parent], NewTask::named("echo", &1)));
        wait(db.client().enqueue_all(graph)).unwrap();
        db.await_all_finished();
        assert_contains(
            &db.cli(&["retry", "--status", statuses]).err,
            &format!("retrying {expected}"),
        );
        db.await_all_finished();
        assert_eq!(db.count("status <> 'succeeded'"), 0);
    }
}

fn a_bulk_retry_keeps_a_serial_key_in_order(db: &Db) {
    let task = NewTask::named("test.async", &json!({})).serial_key("k");
    let parent = db.enqueue(failing_once());
    wait(db.client().enqueue_all(std::iter::repeat_n(task.clone(), 600))).unwrap();
    db.sql().run("UPDATE taskrow SET status = 'failed' WHERE serial_key = 'k'");
    // It is requeued with the first batch's parent, but belongs behind the second batch.
    let dependent = db.enqueue(task.after([parent]));
    let _runner = db.runner("");
    db.await_status(dependent, Status::Cancelled);
    let changed = wait(db.client().retry_all(&Filter::default())).unwrap();
    assert_eq!((changed.count, changed.dependent_count), (601, 1));
    db.await_all_finished();
    let started = db.noted("start");
    assert!(started.len() == 601 && started.is_sorted(), "{started:?}");
}

fn a_retry_of_ticked_tasks_keeps_a_serial_key_in_order(db: &Db) {
    let task = NewTask::named("test.async", &json!({})).serial_key("k");
    let enqueued = wait(db.client().enqueue_all(std::iter::repeat_n(task, 50))).unwrap();
    db.sql().run("UPDATE taskrow SET status = 'failed'");
    let site = db.site("run", "");
    // The list has the newest task first.
    let ticked: String = enqueued.iter().rev().map(|task| format!("&id={}", task.id)).collect();
    site.post(&format!("/tasks/bulk?change=retry{ticked}"), "").text(303);
    db.await_all_finished();
    assert_eq!(db.noted("start"), Vec::from_iter(enqueued.iter().map(|task| task.id)));
}

fn a_dependent_that_is_cancelled_after_its_parent_failed_stays_cancelled(db: &Db) {
    let parent = db.enqueue(failing_once());
    let [by_id, by_key, ..] = ["id", "key", "command", "order-7", "untouched"]
        .map(|key| db.enqueue(NewTask::named("echo", &1).after([parent]).key(key)));
    db.run_once("");
    wait(db.client().cancel(by_id)).unwrap();
    assert_contains(&db.cli(&["cancel", &by_id.to_string()]).failed(1), "only unfinished tasks");
    assert_eq!(
        [(); 2].map(|()| wait(db.client().cancel_key("key")).unwrap()),
        [Some(by_key), None]
    );
    assert_eq!([(); 2].map(|()| db.cli(&["cancel", "--key", "command"]).ok()), ["1", "0"]);
    let manual = include_str!("../../docs/retry-and-cancel.md");
    db.sql().run(manual.split("```sql").nth(1).unwrap().split("```").next().unwrap().trim());

    wait(db.client().retry(parent)).unwrap();
    db.run_once("");
    let succeeded =
        db.sql().select("task_key", "FROM taskrow WHERE status = 'succeeded' ORDER BY id");
    assert_eq!(succeeded, ["NULL", "untouched"]);
    assert_eq!(db.count("status = 'cancelled' AND finished_at IS NOT NULL"), 4);
}

fn a_retry_by_id_follows_a_chain_through_its_dependents(db: &Db) {
    let (deleted, first) = (db.add("echo", json!({})), db.enqueue(failing_once()));
    let third = add_after(db, &[add_after(db, &[first])]);
    let (fourth, stranded) = (add_after(db, &[third]), add_after(db, &[deleted, first]));
    wait(db.client().cancel(third)).unwrap();
    db.run_once("");
    db.sql().run(&format!("DELETE FROM taskrow WHERE id = {deleted}"));
    let selection = Selection::ids([third, first]);
    let expected = wait(db.client().preview(Change::Retry, selection.clone())).unwrap();
    assert_eq!((expected.count, expected.dependent_count, expected.skipped.len()), (2, 2, 1));
    assert_eq!(expected.skipped[0].id, stranded);
    assert_contains(&expected.skipped[0].reason, "does not exist");
    assert_eq!(wait(db.client().apply(Change::Retry, selection)).unwrap(), expected);
    db.run_once("");
    assert_eq!(db.task(fourth).status, Status::Succeeded);
}

fn a_producers_open_transaction_loses_no_dependent_and_stalls_no_other_task(db: &Db) {
    let _runner = db.runner("");
    let assert_admission_works = || {
        db.await_status(
            db.enqueue(NewTask::named("echo", &1).serial_key("other")),
            Status::Succeeded,
        )
    };
    for (is_by_sql, holds_key) in [(false, false), (false, true), (true, false), (true, true)] {
        let (parent, key) = (db.enqueue(failing_once()), format!("{is_by_sql}-{holds_key}"));
        let child = db.enqueue(NewTask::named("echo", &1).after([parent]).key(&key));
        db.await_status(child, Status::Cancelled);
        let mut producer = db.connect();
        producer.run(&match holds_key {
            true => format!(
                "BEGIN; INSERT INTO taskrow (exec_handler, task_key) VALUES ('elsewhere', '{key}')"
            ),
            false => format!("BEGIN; UPDATE taskrow SET priority = 1 WHERE id = {child}"),
        });
        std::thread::scope(|scope| {
            if is_by_sql {
                db.update(parent, "status = 'pending'");
                db.await_status(parent, Status::Succeeded);
            } else {
                scope.spawn(|| wait(db.client().retry(parent)).unwrap());
                let mut observer = db.connect();
                wait_until("the retry has locked the parent", || {
                    observer
                        .select(
                            "id",
                            &format!("FROM taskrow WHERE id = {parent} FOR UPDATE SKIP LOCKED"),
                        )
                        .is_empty()
                });
            }
            assert_admission_works();
            assert_admission_works();
            producer.run("COMMIT");
        });
        db.await_status(parent, Status::Succeeded);
        assert_admission_works();
        db.await_status(child, if holds_key { Status::Cancelled } else { Status::Succeeded });
    }
}
