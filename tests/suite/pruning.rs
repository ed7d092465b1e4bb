//! `prune` and `[retention]`.

use serde_json::json;
use taskrow::{NewTask, Status};

use crate::support::{Db, assert_contains, wait, wait_until};

const DAY: &str = "86400";

fn age(db: &Db, condition: &str) {
    db.sql()
        .run(&format!("UPDATE taskrow SET finished_at = {} WHERE {condition}", db.kind.ago(DAY)));
}

fn prune_deletes_old_finished_tasks_with_their_attempts(db: &Db) {
    let task = |handler| NewTask::named(handler, &json!({})).max_attempts(1);
    let [old, failed, young] =
        [task("echo").request_id("r"), task("fail"), task("echo")].map(|task| db.enqueue(task));
    db.run_once("");
    let pending = db.add("echo", json!({}));
    age(db, &format!("id IN ({old}, {failed})"));
    db.fill(
        1..=2500,
        "exec_handler, status, finished_at",
        &format!("'bulk', 'succeeded', {}", db.kind.ago(DAY)),
    );

    assert_contains(&db.cli(&["prune"]).failed(2), "give --older-than");
    assert_contains(
        &db.cli(&["prune", "--older-than", "1h", "--status", "pending"]).failed(2),
        "cancel them first",
    );
    assert_eq!(db.cli(&["prune", "--older-than", "1h", "--dry-run"]).ok(), "2502");
    assert_eq!(db.cli(&["prune", "--older-than", "2d"]).ok(), "0");
    assert_eq!(db.cli(&["prune", "--older-than", "1h", "--handler", "bulk"]).ok(), "2500");
    std::fs::write(db.file("taskrow.toml"), "retention.failed = '1h'").unwrap();
    assert_eq!(db.cli(&["prune"]).ok(), "1");
    assert_eq!(db.sql().number("COUNT(*)", "FROM taskrow_history"), 0);
    assert_eq!(db.cli(&["prune", "--older-than", "1h"]).ok(), "1");
    assert_eq!((db.count("1 = 1"), db.count(&format!("id IN ({young}, {pending})"))), (2, 2));
}

fn pruning_spares_the_parents_of_unfinished_tasks(db: &Db) {
    let parents = db.add_many(5, "echo", &json!({}));
    let after = |handler, param, parent: usize| {
        db.enqueue(NewTask::named(handler, &param).after([parents[parent]]))
    };
    let runner = db.runner("");
    db.await_status(after("echo", json!({}), 0), Status::Succeeded);
    db.await_status(after("sleep", json!({"ms": 600_000}), 1), Status::Running);
    let claimable = after("unknown", json!({}), 2);
    let held = db.enqueue(NewTask::named("echo", &json!({})).after([parents[3], claimable]));
    wait_until("both are examined", || {
        db.count(&format!("id IN ({claimable}, {held}) AND gate > 0")) == 2
    });
    wait_until("the parents have run", || db.count("status = 'succeeded'") == 6);
    drop(runner);
    // More than are read at once, and no runner has seen them.
    db.fill(
        1..=450,
        "exec_handler, after_ids",
        &format!("'echo', CASE WHEN n = 450 THEN '[\"{}\"]' ELSE '[]' END", parents[4]),
    );

    let pruned = db.cli(&["prune", "--older-than", "0s"]);
    assert_contains(&pruned.err, "kept 4 that unfinished tasks");
    assert_eq!(pruned.ok(), "2");
    parents[1..].iter().for_each(|&id| assert_eq!(db.task(id).status, Status::Succeeded));
}

fn pruning_leaves_what_a_runner_has_yet_to_follow_up(db: &Db) {
    let runner = db.runner("");
    let claimed = db.add("sleep", json!({"ms": 600_000}));
    db.await_status(claimed, Status::Running);
    drop(runner);
    for id in [claimed, db.add("echo", json!({}))] {
        wait(db.client().cancel(id)).unwrap();
    }
    age(db, "1 = 1");
    assert_eq!(db.cli(&["prune", "--older-than", "1h"]).ok(), "0");
    assert_eq!(db.count("status = 'cancelled'"), 2);
}

fn pruning_passes_over_a_task_that_is_being_retried(db: &Db) {
    let ids = db.add_many(3, "echo", &json!({}));
    db.run_once("");
    let mut producer = db.connect();
    producer.run(&format!("BEGIN; UPDATE taskrow SET status = 'pending' WHERE id = {}", ids[1]));
    assert_eq!(db.cli(&["prune", "--older-than", "0s"]).ok(), "2");
    producer.run("COMMIT");
    assert_eq!(db.task(ids[1]).status, Status::Pending);
}

fn a_runner_deletes_only_what_retention_names(db: &Db) {
    db.client();
    let status = "CASE n % 3 WHEN 0 THEN 'succeeded' WHEN 1 THEN 'failed' ELSE 'cancelled' END";
    db.fill(
        1..=30,
        "exec_handler, status, finished_at",
        &format!("'echo', {status}, {}", db.kind.ago(DAY)),
    );
    db.run_once("");
    assert_eq!(db.count("1 = 1"), 30);
    db.run_once("retention = { cancelled = '1h', failed = '2d' }");
    assert_eq!((db.count("1 = 1"), db.count("status = 'cancelled'")), (20, 0));

    let _runners = [(); 2].map(|()| db.runner("retention.succeeded = '1s'"));
    db.add("echo", json!({}));
    wait_until("only the failures are left", || db.count("status <> 'failed'") == 0);
    assert_eq!(db.count("status = 'failed'"), 10);
}

fn retention_finds_the_old_end_of_a_large_table(db: &Db) {
    db.client();
    let time = db.kind.ago(&format!("CASE WHEN n <= 300 THEN {DAY} ELSE 1 END"));
    let values = format!("n * 1000, 'echo', 'succeeded', {time}, {time}");
    db.fill(1..=1000, "id, exec_handler, status, created_at, finished_at", &values);
    let _runner = db.runner("retention.succeeded = '1h'");
    wait_until("the old tasks are gone", || db.count("id <= 300000") == 0);
    assert_eq!(db.count("1 = 1"), 700);
}

cases!(on [Postgres, Mysql]: pruning_passes_over_a_task_that_is_being_retried);
cases!(
    prune_deletes_old_finished_tasks_with_their_attempts,
    pruning_spares_the_parents_of_unfinished_tasks,
    pruning_leaves_what_a_runner_has_yet_to_follow_up,
    a_runner_deletes_only_what_retention_names,
    retention_finds_the_old_end_of_a_large_table,
);
