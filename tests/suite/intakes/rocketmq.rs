//! RocketMQ's messages, through a real broker. `scripts/test --rocketmq` builds one.

use nix::sys::signal::Signal;
use rocketmq_model::common::message::message_property::MessagePropertyKey;
use serde_json::json;
use taskrow::Status;

use super::echoed;
use crate::support::rocketmq::{DELAY_SECONDS, QUEUES, RocketMq, has_rocketmq, message};
use crate::support::{Db, Process, assert_contains, wait, wait_until};

/// For bodies that are an `order_id`.
fn settings(mq: &RocketMq, more: &str) -> String {
    format!("runner.lease = '5s'\n{}param = 'order_id'\nbody = 'integer'\n{more}", mq.table("shop"))
}

/// Waits for these orders, each with one task, and for no others.
#[track_caller]
fn await_exactly(db: &Db, orders: impl IntoIterator<Item = i64>) {
    let orders: Vec<_> = orders.into_iter().collect();
    wait_until("every message has run", || {
        let seen = echoed(db);
        orders.iter().all(|order| seen.contains(order))
    });
    db.await_all_finished();
    assert_eq!(echoed(db), orders);
}

fn stop(mut runner: Process) {
    runner.signal(Signal::SIGTERM);
    assert_eq!(runner.exit().code(), Some(0));
}

fn each_table_makes_a_task_of_each_message_with_its_tags(db: &Db) {
    let mq = RocketMq::start();
    // Long enough for the producer to compress it.
    let body = format!(r#"{{"n": 0.10000000000000000001, "note": "{}"}}"#, "语".repeat(5000));
    let id = mq.send(0, message(&body).tags("paid"));
    mq.send(0, message("1").tags("shipped"));
    mq.send(0, message("2"));
    mq.send(0, message("3").tags("late"));
    let (json, text) = (mq.table("json"), mq.table("text"));
    let runner = db.runner(&format!(
        "{json}tag = 'paid || late'\ntask_type = 'order'\n{text}tag = 'late'\nparam = 'id'"
    ));
    wait_until("three have run", || db.count("status = 'succeeded'") >= 3);
    let rows = |condition| db.sql().select("exec_result", &format!("FROM taskrow {condition}"));
    assert_eq!(rows("WHERE task_type = 'order' ORDER BY id"), [&*body, "3"]);
    assert_eq!(rows("WHERE task_type = 'default'"), [r#"{"id": "3"}"#]);
    assert_eq!(db.count(&format!("request_id = 'rocketmq:json/{id}'")), 1);
    assert_eq!(db.count("serial_key IS NULL"), 3);
    let log = runner.log();
    assert!(!log.contains("WARN") && !log.contains("ERROR"), "{log}");
}

fn a_delayed_message_becomes_a_task_when_it_is_due_though_its_runner_was_killed(db: &Db) {
    let mq = RocketMq::start();
    let runner = db.runner(&settings(&mq, ""));
    mq.send_numbers(0..1);
    await_exactly(db, [0]);
    let sent = chrono::Utc::now();
    mq.send(1, message("1").delay_level(1));
    mq.send(2, message("2").delay_secs(DELAY_SECONDS as u64));
    drop(runner);
    let _runner = db.runner(&settings(&mq, ""));
    await_exactly(db, 0..3);
    for id in &db.sql().select("id", "FROM taskrow ORDER BY id")[1..] {
        let waited = db.task(id.parse().unwrap()).created_at.unwrap() - sent;
        // The broker's timer rounds down to a second.
        assert!(waited.num_seconds() >= DELAY_SECONDS - 1, "{waited}");
    }
}

fn a_bad_message_fails_as_a_task_and_holds_up_no_other(db: &Db) {
    let mut mq = RocketMq::start();
    mq.mislabel_compression();
    let (bad, long_key) = (message(b"\xff7"), message("8").sharding_key("k".repeat(256)));
    for message in [message("1"), bad, long_key, message("9".repeat(5000)), message("2")] {
        mq.send(0, message);
    }
    let runner = db.runner(&settings(&mq, "ordered = true"));
    await_exactly(db, [1, 2]);
    let failed = db.sql().select("id", "FROM taskrow WHERE status = 'failed' ORDER BY id");
    assert_eq!(failed.len(), 3);
    assert_contains(&runner.log(), "cannot decompress a message");
    for (id, (why, kept)) in failed.iter().zip([("not UTF-8", "%FF7"), ("serial_key", "8")]) {
        let task = db.task(id.parse().unwrap());
        assert_contains(&task.last_error.unwrap(), why);
        assert_eq!(task.exec_param.parse::<serde_json::Value>().unwrap()["message"], kept);
    }
}

fn a_backlog_larger_than_the_clients_cache_comes_through(db: &Db) {
    let mq = RocketMq::start();
    (0..2500).for_each(|number| drop(mq.send(0, message(number.to_string()))));
    let ordered = format!("{}ordered = true\ntask_type = 'ordered'", mq.table("ordered"));
    wait(db.client().pause("echo")).unwrap();
    let _runner = db.runner(&format!("{}{ordered}", mq.table("unordered")));
    wait_until("both groups have stored it", || db.count("1 = 1") == 5000);
    let stored =
        db.sql().select("exec_param", "FROM taskrow WHERE task_type = 'ordered' ORDER BY id");
    assert_eq!(stored, (0..2500).map(|number| number.to_string()).collect::<Vec<_>>());
}

/// Sends the numbers from 0 to 400 while it kills and replaces two runners in turn.
fn kill_runners_while_sending(db: &Db, settings: &str, send: impl Fn(i64)) {
    let mut runners = [db.runner(settings), db.runner(settings)];
    for round in 0..4 {
        let stored = db.count("1 = 1");
        (0..50).for_each(|number| send(round * 100 + number));
        wait_until("more messages are stored", || db.count("1 = 1") > stored);
        let victim = &mut runners[round as usize % 2];
        (50..100).for_each(|number| {
            if number == 60 {
                victim.signal(Signal::SIGKILL);
            }
            send(round * 100 + number);
        });
        *victim = db.runner(settings);
    }
    await_exactly(db, 0..400);
}

fn none_is_lost_or_doubled_while_runners_are_killed(db: &Db) {
    let mq = RocketMq::start();
    kill_runners_while_sending(db, &settings(&mq, ""), |number| {
        mq.send_numbers(number..number + 1)
    });
}

fn ordered_messages_run_in_order_while_runners_are_killed(db: &Db) {
    let mq = RocketMq::start();
    kill_runners_while_sending(db, &settings(&mq, "ordered = true"), |number| {
        let (queue, message) = (number as i32 % QUEUES, message(number.to_string()));
        let keyed = match queue {
            0 => message.sharding_key("group-a").key(format!("unique-{number}")),
            1 => message.sharding_key("group-b"),
            2 => message.key("key-c"),
            _ => message,
        };
        mq.send(queue, keyed);
    });
    for (first, key) in (0..).zip(["group-a", "group-b", "key-c", "rocketmq:orders/only/3"]) {
        let sent = (first..400).step_by(4).map(|number| format!(r#"{{"order_id": {number}}}"#));
        let rows = format!("FROM taskrow WHERE serial_key = '{key}' ORDER BY started_at, id");
        assert_eq!(db.sql().select("exec_result", &rows), sent.collect::<Vec<_>>());
    }
}

/// A stop reports all that the runner takes for consumed, so it is a harder test than a kill.
fn consumed_means_committed(db: &Db, more: &str) {
    let mq = RocketMq::start();
    let settings = settings(&mq, more);
    let runner = db.runner(&settings);
    db.sql().run("ALTER TABLE taskrow RENAME TO taskrow_away");
    let id = mq.send(0, message("0"));
    mq.send_numbers(1..8);
    runner.await_log("storing messages failed");
    stop(runner);
    db.sql().run("ALTER TABLE taskrow_away RENAME TO taskrow");

    let runner = db.runner(&settings);
    await_exactly(db, 0..8);
    assert_eq!(db.count(&format!("request_id = 'rocketmq:shop/{id}'")), 1);
    stop(runner);

    // Without their rows, messages that had not been reported would show up again.
    db.sql().run("DELETE FROM taskrow");
    let _runner = db.runner(&settings);
    mq.send_numbers(8..12);
    await_exactly(db, 8..12);
}

fn messages_that_cannot_be_stored_are_redelivered(db: &Db) {
    consumed_means_committed(db, "");
}

fn ordered_messages_that_cannot_be_stored_wait_in_their_queue(db: &Db) {
    consumed_means_committed(db, "ordered = true");
}

fn repeats_by_a_producer_or_a_crashed_broker_add_nothing(db: &Db) {
    let mut mq = RocketMq::start();
    let runner = db.runner(&settings(&mq, ""));
    let id = mq.send(0, message("0"));
    assert_eq!(mq.send(1, message("0").property(MessagePropertyKey::UniqueKey, &*id)), id);
    mq.send_numbers(1..20);
    await_exactly(db, 0..20);

    mq.crash_broker();
    runner.await_log("broker only does not answer");
    mq.restart_broker();
    runner.await_log("reaching the topic works again");
    mq.send_numbers(20..24);
    await_exactly(db, 0..24);

    drop(runner);
    mq.crash_broker();
    mq.forget_progress();
    mq.restart_broker();
    // Their return shows that each queue was delivered again.
    db.sql().run("DELETE FROM taskrow WHERE exec_param LIKE '% 2_}'");
    assert_eq!(db.count("1 = 1"), 20);
    let _runner = db.runner(&settings(&mq, ""));
    await_exactly(db, 0..24);
}

fn a_missing_topic_or_name_server_is_named_and_holds_up_no_task(db: &Db) {
    let mq = RocketMq::start();
    let (misspelt, unserved) = (mq.table("g").replace("orders", "ordres"), mq.table("g"));
    let check = |settings: &str, topic: &str| {
        let runner = db.runner(settings);
        runner.await_log("the name server does not answer, or does not know the topic");
        assert_contains(&runner.log(), &format!("topic {topic:?} at 127.0.0.1:"));
        db.await_status(db.add("echo", json!({})), Status::Succeeded);
        stop(runner);
    };
    check(&misspelt, "ordres");
    drop(mq);
    check(&unserved, "orders");
    assert_contains(&db.run_once(&unserved), "wait for a runner that keeps running");
}

fn a_group_that_the_broker_lacks_is_named(db: &Db) {
    let mut mq = RocketMq::start();
    mq.crash_broker();
    mq.broker_settings = "autoCreateSubscriptionGroup = false";
    mq.restart_broker();
    let runner = db.runner(&mq.table("unheard-of"));
    runner.await_log("create the group");
    assert_contains(&runner.log(), "unheard-of");
}

cases!(if has_rocketmq:
    each_table_makes_a_task_of_each_message_with_its_tags,
    a_bad_message_fails_as_a_task_and_holds_up_no_other,
    none_is_lost_or_doubled_while_runners_are_killed,
    ordered_messages_run_in_order_while_runners_are_killed,
    messages_that_cannot_be_stored_are_redelivered,
    ordered_messages_that_cannot_be_stored_wait_in_their_queue,
);
cases!(on [Sqlite] if has_rocketmq:
    a_delayed_message_becomes_a_task_when_it_is_due_though_its_runner_was_killed,
    a_backlog_larger_than_the_clients_cache_comes_through,
    repeats_by_a_producer_or_a_crashed_broker_add_nothing,
    a_missing_topic_or_name_server_is_named_and_holds_up_no_task,
    a_group_that_the_broker_lacks_is_named,
);
