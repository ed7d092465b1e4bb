//! `task_key` and `request_id`.

use std::time::Duration;

use serde_json::json;
use taskrow::{Error, Filter, NewTask, Status};

use crate::support::{Db, assert_contains, wait};

fn keyed(key: &str) -> NewTask {
    NewTask::named("test.async", &json!({"until_file": "go"})).key(key)
}

fn a_key_is_taken_while_its_task_is_unfinished_and_free_afterwards(db: &Db) {
    let unless_present = db.kind.pick(
        "ON CONFLICT DO NOTHING",
        "ON CONFLICT DO NOTHING",
        "ON DUPLICATE KEY UPDATE id = id",
    );
    let insert = "INSERT INTO taskrow (exec_handler, task_key) VALUES ('echo', 'k')";
    let id = db.enqueue(keyed("k"));
    let _runner = db.runner("");
    db.await_note("start", id);
    db.sql().run(&format!("{insert} {unless_present}"));
    assert!(db.sql().try_run(insert).is_err());
    let again = wait(db.client().enqueue(keyed("k"))).unwrap();
    assert_eq!((again.id, again.added, db.count("1 = 1")), (id, false, 1));

    db.release("go");
    db.await_status(id, Status::Succeeded);
    assert!(wait(db.client().enqueue(keyed("k"))).unwrap().added);
}

fn a_producer_that_holds_one_key_stalls_no_other_task(db: &Db) {
    db.add("elsewhere", json!({}));
    db.insert("exec_handler, task_key, request_id", "'elsewhere', 'a', 'a'");
    let other = db.enqueue(NewTask::named("echo", &1).key("z"));
    let mut producer = db.connect();
    // At REPEATABLE READ, MySQL (not MariaDB) locks the end of the table after any duplicate.
    producer.run("SET autocommit = 1 /*!80017 , transaction_isolation = 'READ-COMMITTED' */");
    let repeat = |column| {
        format!(
            "INSERT INTO taskrow (exec_handler, {column}) VALUES ('echo', 'a') ON DUPLICATE KEY UPDATE id = id"
        )
    };
    producer.run(&format!("BEGIN; {}; {}", repeat("task_key"), repeat("request_id")));
    let _runner = db.runner("");
    db.await_status(other, Status::Succeeded);
    db.await_status(db.add("echo", json!({})), Status::Succeeded);
}

fn a_key_stays_taken_while_its_task_backs_off_and_is_recovered(db: &Db) {
    let script = json!({"until_file": "never", "slow_attempts": 1, "then": "fail", "text": "no"});
    let again =
        || wait(db.client().enqueue(NewTask::named("test.async", &script).key("k"))).unwrap();
    let id = again().id;
    let runner = db.runner(crate::recovery::SHORT_LEASE);
    db.await_note("start", id);
    drop(runner);
    let _heir = db.runner("");
    crate::support::wait_until("it backs off", || !again().added && db.task(id).retry_times == 1);
    assert_eq!((again().id, db.count("1 = 1")), (id, 1));
}

fn keys_that_differ_only_slightly_are_distinct(db: &Db) {
    let tasks =
        ["order", "Order", "order ", "ordér", "😀", "😁"].map(|key| keyed(key).request_id(key));
    assert!(wait(db.client().enqueue_all(tasks)).unwrap().iter().all(|task| task.added));
    assert_eq!(db.count("task_key = 'order'"), 1);
}

fn a_request_id_holds_for_as_long_as_its_row(db: &Db) {
    let request = || NewTask::named("echo", &1).request_id("r").key("k").replace();
    let id = db.enqueue(request());
    db.run_once("");
    assert_eq!((db.enqueue(request()), db.task(id).status), (id, Status::Succeeded));
    db.sql().run("DELETE FROM taskrow");
    assert!(db.enqueue(request()) > id, "an id was used twice");
}

fn a_batch_keeps_its_order_and_reports_each_repeat(db: &Db) {
    let existing = db.enqueue(keyed("300"));
    let task = |n: usize| match n % 3 {
        0 => NewTask::named("echo", &n).key((n % 600).to_string()),
        1 => NewTask::named("echo", &n).request_id((n - n % 6).to_string()),
        _ => NewTask::named("echo", &n),
    };
    let enqueued = wait(db.client().enqueue_all((0..900).map(task))).unwrap();
    for (n, each) in enqueued.iter().enumerate() {
        let repeats = match n {
            300 => Some(existing),
            600.. if n % 3 == 0 => Some(enqueued[n - 600].id),
            _ if n % 6 == 4 => Some(enqueued[n - 3].id),
            _ => None,
        };
        match repeats {
            Some(id) => assert_eq!((each.id, each.added), (id, false), "{n}"),
            None => assert_eq!(
                (db.task(each.id).exec_param.as_str(), each.added),
                (&*n.to_string(), true)
            ),
        }
    }
    assert!(enqueued.iter().filter(|each| each.added).is_sorted_by_key(|each| each.id));
}

fn producers_that_race_for_a_key_get_one_task(db: &Db) {
    for round in 0..20 {
        let racers = (0..8).map(|_| db.client().enqueue(keyed(&round.to_string()).replace()));
        let racers: Vec<_> = racers.collect();
        let enqueued = wait(futures_util::future::try_join_all(racers)).unwrap();
        assert_eq!(enqueued.iter().filter(|each| each.added).count(), 1);
        assert!(enqueued.iter().all(|each| each.id == enqueued[0].id));
    }
}

fn a_replacement_rewrites_a_pending_task_but_not_a_running_one(db: &Db) {
    let id = db.enqueue(NewTask::named("echo", &1).key("k").delay(Duration::from_hours(1)));
    assert_eq!(db.enqueue(keyed("k").priority(3).replace()), id);
    let _runner = db.runner("");
    db.await_note("start", id);
    let error =
        wait(db.client().enqueue(NewTask::named("echo", &2).key("k").replace())).unwrap_err();
    std::assert_matches!(error, Error::Conflict(_));
    assert_eq!((&*db.task(id).exec_handler, db.task(id).priority), ("test.async", 3));
}

fn a_repeated_replacement_adds_nothing_and_has_a_full_retry_budget(db: &Db) {
    let add = |handler, request_id: &str| {
        let options = ["--key", "k", "--replace", "--request-id", request_id];
        db.cli(&[&["add", handler, &json!({"times": 3}).to_string()], &options[..]].concat()).ok()
    };
    let id = add("fail", "r1").parse().unwrap();
    db.run_once("defaults.backoff = ['0s', '1h']");
    assert_eq!(db.task(id).retry_times, 2);
    assert_eq!(
        [add("echo", "r2"), add("fail", "r3"), add("echo", "r2")],
        [(); 3].map(|()| id.to_string())
    );
    let task = db.task(id);
    assert_eq!((&*task.exec_handler, task.retry_times, task.last_error), ("fail", 0, None));
    db.run_once("defaults.backoff = ['0s', '1h']");
    assert_eq!(db.task(id).status, Status::Succeeded);

    assert_eq!(
        ["r1", "r2", "r3"].map(|request_id| add("echo", request_id)),
        [(); 3].map(|()| id.to_string())
    );
    assert_eq!((db.count("1 = 1"), db.task(id).status), (1, Status::Succeeded));
    db.sql().run("DELETE FROM taskrow");
    assert_ne!(add("echo", "r2"), id.to_string());
}

fn a_replacement_may_change_the_columns_that_an_update_may_not(db: &Db) {
    let id = db.insert(
        "exec_handler, task_key, delay_ms, serial_key, after_ids",
        "'echo', 'k', 60000, 's', '[]'",
    );
    db.run_once("");
    assert_eq!(db.enqueue(NewTask::named("echo", &2).key("k").serial_key("é").replace()), id);
    db.run_once("");
    assert_eq!((db.result(id), db.task(id).serial_key.as_deref()), (json!(2), Some("é")));
}

fn a_retry_skips_and_reports_tasks_whose_key_is_live_again(db: &Db) {
    let old = ["a", "b", "c"].map(|key| db.enqueue(keyed(key)));
    assert_eq!(wait(db.client().cancel_all(&Filter::default())).unwrap().count, 3);
    db.enqueue(keyed("b"));
    assert_contains(&wait(db.client().retry(old[1])).unwrap_err().to_string(), "has its key");
    let cancelled = Filter { statuses: vec![Status::Cancelled], ..Filter::default() };
    let changed = wait(db.client().retry_all(&cancelled)).unwrap();
    assert_eq!((changed.count, changed.key_taken), (2, vec![old[1]]));
}

cases!(
    a_key_is_taken_while_its_task_is_unfinished_and_free_afterwards,
    a_key_stays_taken_while_its_task_backs_off_and_is_recovered,
    keys_that_differ_only_slightly_are_distinct,
    a_request_id_holds_for_as_long_as_its_row,
    a_batch_keeps_its_order_and_reports_each_repeat,
    producers_that_race_for_a_key_get_one_task,
    a_replacement_rewrites_a_pending_task_but_not_a_running_one,
    a_repeated_replacement_adds_nothing_and_has_a_full_retry_budget,
    a_replacement_may_change_the_columns_that_an_update_may_not,
    a_retry_skips_and_reports_tasks_whose_key_is_live_again,
);
cases!(on [Mysql]: a_producer_that_holds_one_key_stalls_no_other_task);
