//! `after_ids`.

use std::time::Duration;

use serde_json::json;
use taskrow::{Context, Graph, Handler, NewTask, Param, Runner, Status, Waiting};

use crate::support::{Db, assert_contains, wait, wait_until};

fn after(db: &Db, ids: &str) -> i64 {
    db.insert("exec_handler, after_ids", &format!("'test.async', '{ids}'"))
}

fn a_task_starts_only_once_all_its_parents_have_succeeded(db: &Db) {
    let (done, slow) =
        (db.add("echo", json!({})), db.add("test.async", json!({"until_file": "go"})));
    let (child, free) = (after(db, &format!("[{done}, \"{slow}\", {slow}]")), after(db, "[]"));
    let grandchild = after(db, &format!("[{child}]"));
    let _runner = db.runner("");
    db.await_status(free, Status::Succeeded);
    db.await_status(done, Status::Succeeded);
    assert_eq!(
        wait(db.client().why_waiting(child)).unwrap(),
        Some(Waiting::Parents { ids: vec![slow], count: 1 })
    );
    let shown = db.cli(&["show", &child.to_string()]).ok();
    assert_contains(&shown, &format!("waiting for task {slow} to succeed"));
    assert_contains(&shown, &format!("dependants    {grandchild}"));

    db.release("go");
    db.await_all_finished();
    let events = db.ledger().into_iter().filter(|note| note.task != free).map(|note| note.task);
    assert_eq!(events.collect::<Vec<_>>(), [slow, slow, child, child, grandchild, grandchild]);
    assert_eq!(wait(db.client().dependants(slow)).unwrap(), [child]);
}

fn failure_is_passed_down(db: &Db) {
    let parent = db.enqueue(NewTask::named("fail", &json!({"times": 1})).max_attempts(1));
    let child = db.enqueue(NewTask::named("echo", &1).after([parent]).key("k").serial_key("s"));
    let grandchild = after(db, &format!("[{child}]"));
    let behind = db.enqueue(NewTask::named("echo", &1).serial_key("s"));
    db.run_once("");
    let end = |id| {
        (db.task(id).status, db.task(id).last_error.unwrap(), db.task(id).finished_at.is_some())
    };
    assert_eq!(end(child), (Status::Cancelled, format!("task {parent} in after_ids failed"), true));
    assert_eq!(
        end(grandchild),
        (Status::Cancelled, format!("task {child} in after_ids was cancelled"), true)
    );
    assert_eq!(db.task(behind).status, Status::Succeeded);
}

fn a_parent_that_is_cancelled_deleted_or_impossible_ends_its_dependant(db: &Db) {
    let later = || db.insert("exec_handler, delay_ms", "'echo', 3600000");
    let (cancelled, deleted, kept) = (later(), later(), later());
    let [of_cancelled, of_deleted, gone] =
        [cancelled, deleted, kept].map(|id| after(db, &format!("[{id}]")));
    let cycle = after(db, &format!("[{}]", gone + 1));
    let (missing, nested) = (after(db, "[0]"), after(db, "[\"\"]"));
    let _runner = db.runner("");
    let reason = |id, status| db.await_status(id, status).last_error.unwrap();
    assert_contains(&reason(cycle, Status::Failed), "not lower than this task's own id");
    assert_eq!(reason(missing, Status::Failed), "task 0 in after_ids does not exist");
    assert_contains(&reason(nested, Status::Failed), "not an id");

    db.update(cancelled, "status = 'cancelled'");
    db.sql().run(&format!("DELETE FROM taskrow WHERE id IN ({deleted}, {gone})"));
    assert_contains(&reason(of_cancelled, Status::Cancelled), "was cancelled");
    assert_contains(&reason(of_deleted, Status::Failed), "does not exist");
    let waits = format!("FROM taskrow_wait WHERE task_id = {gone}");
    wait_until("the deleted task's waits are gone", || db.sql().number("COUNT(*)", &waits) == 0);
}

fn a_dependant_that_is_cancelled_and_revived_while_its_parent_ends_still_heeds_it(db: &Db) {
    let _runner = db.runner("");
    for round in 0..20 {
        let (then, end) = [("", Status::Succeeded), ("permanent", Status::Cancelled)][round % 2];
        let parent = db.add("test.async", json!({"until_file": round.to_string(), "then": then}));
        let child = db.enqueue(NewTask::named("echo", &1).after([parent]).serial_key("k"));
        wait_until("it waits", || wait(db.client().dependants(parent)).unwrap() == [child]);
        db.release(&round.to_string());
        db.update(child, "status = 'cancelled'");
        wait(db.client().wait(parent)).unwrap();
        db.update(child, "status = 'pending'");
        db.await_status(child, end);
    }
}

fn a_task_that_is_replaced_without_its_parent_no_longer_shares_its_fate(db: &Db) {
    let parent = db.insert("exec_handler, delay_ms", "'echo', 3600000");
    let ahead = db.insert("exec_handler, delay_ms, serial_key", "'echo', 3600000, 's'");
    let task = NewTask::named("echo", &1).key("k").serial_key("s");
    let id = db.enqueue(task.clone().after([parent]));
    db.run_once("");
    assert_eq!(db.enqueue(task.replace()), id);
    db.update(parent, "status = 'cancelled'");
    db.run_once("");
    db.hurry(ahead);
    db.run_once("");
    assert_eq!(db.task(id).status, Status::Succeeded);
}

fn run_once_goes_to_the_end_of_a_chain(db: &Db) {
    for _ in 0..10 {
        (0..5).fold(db.add("echo", json!({})), |parent, _| after(db, &format!("[{parent}]")));
        db.run_once("");
        assert_eq!(db.count("status <> 'succeeded'"), 0);
    }
}

fn run_once_looks_again_after_its_last_task_has_ended(db: &Db) {
    after(db, &format!("[{}]", db.add("elsewhere", json!({}))));
    for file in ["first", "second", "third"] {
        let slow = db.add("test.async", json!({"until_file": file}));
        let mut runner = db.spawn("", &["run", "--once"]);
        db.await_note("start", slow);
        std::thread::sleep(Duration::from_millis(400));
        let added_meanwhile = db.add("echo", json!({}));
        db.release(file);
        assert!(runner.exit().success());
        assert_eq!(db.task(added_meanwhile).status, Status::Succeeded);
    }
}

#[derive(serde::Serialize, serde::Deserialize)]
struct Sum;

impl Param for Sum {
    const HANDLER: &str = "sum";
    type Output = i64;
}

async fn sum(_: Sum, task: Context) -> taskrow::HandlerResult<i64> {
    let results = task.parents().await?.into_iter().filter_map(|parent| parent.exec_result);
    Ok(results.map(|json| json.parse::<i64>()).sum::<Result<_, _>>()?)
}

fn a_graph_fans_out_and_in_and_a_handler_reads_its_parents_results(db: &Db) {
    let mut graph = Graph::new();
    let root = graph.add(NewTask::named("echo", &0));
    let parts: Vec<_> =
        (1..=2500).map(|n| graph.add_after([root], NewTask::named("echo", &n))).collect();
    let total = graph.add_after(parts, Sum);
    let enqueued = wait(db.client().enqueue_all(graph)).unwrap();
    wait(Runner::new(&db.url).handler(Handler::new(sum)).run_until_idle()).unwrap();
    assert_eq!(db.result(enqueued[total.index()].id), 2500 * 2501 / 2);
    assert_eq!(db.count("status = 'succeeded'"), 2502);
}

fn a_dependant_that_a_producer_has_locked_starts_once_it_is_let_go(db: &Db) {
    let parent = db.add("test.async", json!({"until_file": "go"}));
    let (locked, other) = (after(db, &format!("[{parent}]")), after(db, &format!("[{parent}]")));
    let _runner = db.runner("");
    wait_until("both wait", || wait(db.client().dependants(parent)).unwrap().len() == 2);
    let mut producer = db.connect();
    producer.run(&format!("BEGIN; UPDATE taskrow SET priority = 1 WHERE id = {locked}"));
    db.release("go");
    db.await_status(other, Status::Succeeded);
    producer.run("COMMIT");
    db.await_status(locked, Status::Succeeded);
}

fn a_dependent_waits_while_its_parent_may_still_be_committed(db: &Db) {
    let _runner = db.runner("");
    let insert_uncommitted = || {
        let mut producer = db.connect();
        producer.run("BEGIN; INSERT INTO taskrow (exec_handler) VALUES ('echo')");
        (producer.number("MAX(id)", "FROM taskrow"), producer)
    };
    for (end, status) in [("COMMIT", Status::Succeeded), ("ROLLBACK", Status::Failed)] {
        let (parent, mut producer) = insert_uncommitted();
        let child = after(db, &format!("[{parent}]"));
        wait_until("it is examined", || wait(db.client().dependants(parent)).unwrap() == [child]);
        // `run --once` follows every hint before it exits.
        db.run_once("");
        let expected = Waiting::Parents { ids: vec![parent], count: 1 };
        assert_eq!(wait(db.client().why_waiting(child)).unwrap(), Some(expected));
        db.await_status(after(db, "[]"), Status::Succeeded);
        producer.run(end);
        db.await_status(child, status);
    }
    let (parent, _producer) = insert_uncommitted();
    let child = after(db, &format!("[{parent}]"));
    db.update(child, &format!("created_at = {}", db.kind.ago("601")));
    assert_contains(&db.await_status(child, Status::Failed).last_error.unwrap(), "does not exist");
    assert_eq!(db.count("exec_handler = 'probe'"), 0);
}

cases!(on [Postgres, Mysql]:
    a_dependant_that_a_producer_has_locked_starts_once_it_is_let_go,
    a_dependent_waits_while_its_parent_may_still_be_committed,
);

cases!(
    a_task_starts_only_once_all_its_parents_have_succeeded,
    failure_is_passed_down,
    a_dependant_that_is_cancelled_and_revived_while_its_parent_ends_still_heeds_it,
    a_task_that_is_replaced_without_its_parent_no_longer_shares_its_fate,
    run_once_goes_to_the_end_of_a_chain,
    run_once_looks_again_after_its_last_task_has_ended,
    a_parent_that_is_cancelled_deleted_or_impossible_ends_its_dependant,
    a_graph_fans_out_and_in_and_a_handler_reads_its_parents_results,
);
