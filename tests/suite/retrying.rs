//! What `retry` and `cancel` change, through every interface.

use std::collections::HashSet;
use std::sync::{Arc, Barrier};
use std::time::Duration;

use serde_json::json;
use taskrow::{Change, Error, Filter, NewTask, Outcome, Selection, Status};

use crate::support::service::Service;
use crate::support::{Db, assert_contains, wait, wait_until};

cases!(
    a_success_is_repeated_only_by_a_rerun,
    a_retry_never_fires_a_cancelled_timeout_early,
    a_success_that_a_cancel_overruled_is_recorded_and_needs_a_rerun,
    a_retry_of_a_cancelled_task_that_still_runs_does_not_repeat_its_success,
    a_bulk_cancel_of_pending_tasks_stops_no_attempt,
    a_bulk_cancel_starts_no_selected_successor,
);
cases!(on [Postgres, Mysql]: a_bulk_change_checks_its_whole_filter_under_the_lock);

fn a_success_is_repeated_only_by_a_rerun(db: &Db) {
    let service = Service::start(|_, _| "{}");
    let settings = format!("handlers.charge.http = '{}'", service.url);
    let (id, site) = (db.add("charge", json!({})), db.site("serve", ""));
    let (id_text, path) = (&*id.to_string(), format!("/api/tasks/{id}/retry"));
    db.run_once(&settings);

    assert_contains(&db.cli(&["retry", id_text]).failed(1), "--rerun");
    assert_contains(&db.cli(&["retry", id_text, "--dry-run"]).failed(1), "--rerun");
    assert_eq!(db.cli(&["retry", "--handler", "charge"]).ok(), "0");
    assert_contains(&site.post(&path, "").error(409), "?rerun=true");
    assert_contains(&site.post(&format!("{path}?rerun=yes"), "").error(400), "true or false");
    assert_eq!(site.post("/api/tasks/retry?handler=charge", "").json(200)["count"], 0);
    std::assert_matches!(wait(db.client().retry(id)), Err(Error::Conflict(_)));
    assert_eq!(db.cli(&["retry", id_text, "--rerun", "--dry-run"]).ok(), "1");
    site.post(&format!("{path}?rerun=true&dry_run=true"), "").json(200);
    assert_eq!(db.task(id).status, Status::Succeeded);

    let reruns: [&dyn Fn(); 7] = [
        &|| drop(db.cli(&["retry", id_text, "--rerun"]).ok()),
        &|| drop(db.cli(&["retry", id_text, "--status", "succeeded"]).ok()),
        &|| drop(db.cli(&["retry", "--status", "succeeded"]).ok()),
        &|| drop(db.cli(&["retry", "--handler", "charge", "--rerun"]).ok()),
        &|| drop(site.post(&format!("{path}?rerun=true"), "").json(200)),
        &|| drop(site.post("/api/tasks/retry?handler=charge&rerun=true", "").json(200)),
        &|| wait(db.client().rerun(id)).unwrap(),
    ];
    for rerun in reruns {
        rerun();
        db.run_once(&settings);
    }
    let requests = service.requests();
    let keys = requests.iter().map(|request| request.header("idempotency-key"));
    assert_eq!((requests.len(), HashSet::<_>::from_iter(keys).len()), (8, 8));
}

fn a_retry_never_fires_a_cancelled_timeout_early(db: &Db) {
    let timeout = db.enqueue(NewTask::named("echo", &1).delay(Duration::from_mins(30)));
    let failed = db.add("echo", json!(2));
    let (run_at, site) = (db.task(timeout).run_at, db.site("serve", ""));
    wait(db.client().cancel(timeout)).unwrap();
    let filter = Filter { handler: Some("echo".into()), ..Filter::default() };
    let retries: [&dyn Fn(); 4] = [
        &|| drop(db.cli(&["retry", "--handler", "echo"]).ok()),
        &|| drop(site.post("/api/tasks/retry?handler=echo", "").json(200)),
        &|| drop(site.post("/tasks/bulk?change=retry-all&handler=echo", "").text(303)),
        &|| drop(wait(db.client().retry_all(&filter)).unwrap()),
    ];
    for retry in retries {
        db.update(failed, "status = 'failed'");
        retry();
        assert_eq!(
            [timeout, failed].map(|id| db.task(id).status),
            [Status::Cancelled, Status::Pending]
        );
    }
    for selection in [&[&*timeout.to_string()][..], &["--status", "cancelled"]] {
        assert_eq!(db.cli(&[&["retry"], selection].concat()).ok(), "1");
        db.run_once("");
        assert_eq!((db.task(timeout).status, db.task(timeout).run_at), (Status::Pending, run_at));
        assert_contains(&db.cli(&["retry", &timeout.to_string()]).failed(1), "is pending");
        wait(db.client().cancel(timeout)).unwrap();
    }
}

fn a_success_that_a_cancel_overruled_is_recorded_and_needs_a_rerun(db: &Db) {
    let (id, witness) =
        (db.add("charge", json!({})), db.add("test.async", json!({"until_file": "never"})));
    let barrier = Arc::new(Barrier::new(2));
    let service_barrier = barrier.clone();
    let service = Service::start(move |_, index| {
        if index == 0 {
            tokio::task::block_in_place(|| [service_barrier.wait(), service_barrier.wait()]);
        }
        r#"{"charged": true}"#
    });
    let _runner = db.runner(&format!("handlers.charge.http = '{}'", service.url));
    db.await_note("start", witness);
    barrier.wait();
    db.sql().run("UPDATE taskrow SET status = 'cancelled'");
    // The service responds only after the runner has seen the cancel.
    db.await_note("end", witness);
    barrier.wait();
    db.await_attempts(id, 1);
    assert_eq!(
        (db.task(id).status, db.outcomes(id)),
        (Status::Cancelled, vec![Outcome::Succeeded])
    );
    assert_eq!(db.attempts(id)[0].result.as_ref().unwrap().as_str(), r#"{"charged": true}"#);

    assert_eq!(db.result(id), json!({"charged": true}));
    assert_contains(&db.cli(&["retry", &id.to_string()]).failed(1), "last attempt succeeded");
    let bulk = db.cli(&["retry", "--status", "cancelled", "--handler", "charge"]);
    assert_contains(&bulk.err, "last attempt succeeded");
    assert_eq!(bulk.ok(), "0");
    wait(db.client().rerun(id)).unwrap();
    db.await_status(id, Status::Succeeded);
    let requests = service.requests();
    assert_ne!(requests[0].header("idempotency-key"), requests[1].header("idempotency-key"));
}

fn a_retry_of_a_cancelled_task_that_still_runs_does_not_repeat_its_success(db: &Db) {
    let add = |is_stubborn| {
        let script = json!({"until_file": "go", "stubborn": is_stubborn, "slow_attempts": 1});
        db.enqueue(NewTask::named("test.blocking", &script).max_attempts(1))
    };
    let (stubborn, cooperative) = (add(true), add(false));
    let _runner = db.runner("");
    for id in [stubborn, cooperative] {
        db.await_note("start", id);
        wait(db.client().cancel(id)).unwrap();
    }
    db.await_note("end", cooperative);
    wait(db.client().apply(Change::Retry, Selection::ids([stubborn, cooperative]))).unwrap();
    db.release("go");
    db.await_all_finished();
    assert_eq!(db.count("status = 'succeeded'"), 2);
    assert_eq!(db.outcomes(stubborn), [Outcome::Succeeded]);
    assert_eq!(db.outcomes(cooperative), [Outcome::Cancelled, Outcome::Succeeded]);
}

fn a_bulk_cancel_of_pending_tasks_stops_no_attempt(db: &Db) {
    let first = db.add_many(4000, "sleep", &json!({"ms": 100}))[0];
    let _runner = db.runner("");
    db.await_status(first, Status::Succeeded);
    let cancelled_count: i64 = db.cli(&["cancel", "--status", "pending"]).ok().parse().unwrap();
    db.await_all_finished();
    assert!(cancelled_count > 0);
    assert_eq!(db.count("status = 'cancelled'"), cancelled_count);
    assert_eq!(db.count("status = 'cancelled' AND started_at IS NOT NULL"), 0);
}

fn a_bulk_cancel_starts_no_selected_successor(db: &Db) {
    let task = NewTask::named("echo", &1).serial_key("k");
    let head = db.enqueue(task.clone().delay(Duration::from_hours(1)));
    wait(db.client().enqueue_all(std::iter::repeat_n(task, 2000))).unwrap();
    let _runner = db.runner("");
    wait_until("the head is admitted", || db.count(&format!("id = {head} AND gate = 2")) == 1);
    assert_eq!(db.cli(&["cancel", "--handler", "echo"]).ok(), "2001");
    assert_eq!(db.count("started_at IS NOT NULL"), 0);
}

fn a_bulk_change_checks_its_whole_filter_under_the_lock(db: &Db) {
    let ids = db.add_many(4, "echo", &json!({"shop": 1}));
    let mut producer = db.connect();
    producer.run(&format!(
        "BEGIN; UPDATE taskrow SET exec_param = '{{\"shop\": 11}}' WHERE id = {}; \
         UPDATE taskrow SET task_type = 'other' WHERE id = {}",
        ids[1], ids[2]
    ));
    let filter = Filter::from_pairs([("param", "shop=1"), ("type", "default")]).unwrap();
    let lock_waits = db.kind.pick(
        "",
        "FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'",
        "FROM information_schema.processlist WHERE db = DATABASE() AND id <> CONNECTION_ID() \
         AND info LIKE '%FOR UPDATE'",
    );
    std::thread::scope(|scope| {
        let cancel = scope.spawn(|| wait(db.client().cancel_all(&filter)).unwrap());
        wait_until("the cancel waits for the lock", || {
            db.sql().number("COUNT(*)", lock_waits) == 1
        });
        producer.run("COMMIT");
        assert_eq!(cancel.join().unwrap().count, 2);
    });
    let statuses: Vec<_> = ids.iter().map(|&id| db.task(id).status).collect();
    assert_eq!(statuses, [Status::Cancelled, Status::Pending, Status::Pending, Status::Cancelled]);
}
