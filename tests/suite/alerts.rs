//! What raises an alert, and that none is lost or sent twice.

use std::time::Duration;

use serde_json::{Value, json};
use taskrow::{NewTask, Status};

use crate::support::mail::MailSink;
use crate::support::service::Service;
use crate::support::{Db, assert_contains, has_tools, wait, wait_until};

const ONCE: &str = "[defaults]\nmax_attempts = 1\n";

fn webhook(service: &Service, more: &str) -> String {
    format!("[alerts]\nwebhook.url = '{}'\n{more}", service.url)
}

/// The count that each mail's subject begins with.
fn counts(sink: &MailSink) -> Vec<u64> {
    sink.mails()
        .iter()
        .map(|mail| mail.subject.split(' ').nth(1).unwrap().parse().unwrap())
        .collect()
}

/// Ends a quiet period, or the wait for a retry.
fn hurry(db: &Db) {
    let state = db.sql().select("state", "FROM taskrow_channel").remove(0);
    let Ok(parsed) = state.parse::<Value>() else { return };
    let then = parsed["send_at"].as_i64().unwrap();
    let sooner = then.min(crate::support::program::now_us());
    db.sql().run(&format!(
        "UPDATE taskrow_channel SET state = REPLACE(state, '\"send_at\":{then}', '\"send_at\":{sooner}')"
    ));
}

fn unsent(db: &Db) -> i64 {
    db.sql().number("COUNT(*)", "FROM taskrow_alert")
}

fn ten_thousand_failures_on_three_runners_are_at_most_five_mails(db: &Db) {
    let sink = db.mail_sink("plain");
    let settings = format!("{ONCE}{}[runner]\npool = 5", sink.settings());
    let _runners = [(); 3].map(|()| db.runner(&settings));
    db.add("fail", json!({ "message": "order 0 is gone" }));
    let first = sink.await_mails(1).remove(0);
    assert_eq!(first.subject, "[taskrow] 1 task failed: fail");
    assert_eq!(first.to, ["ops@example.com"]);
    assert_contains(&first.body, "fail: 1 task failed\n  order 0 is gone\n  ids: 1\n");

    let message = |n| json!({ "message": format!("order {n} is gone") });
    wait(db.client().enqueue_all((1..10_000).map(|n| NewTask::named("fail", &message(n)))))
        .unwrap();
    db.await_all_finished();
    wait_until("the failures are in a digest", || unsent(db) == 0);
    wait_until("every failure is mailed", || {
        hurry(db);
        counts(&sink).iter().sum::<u64>() >= 10_000
    });
    let counts = counts(&sink);
    assert!(counts.len() <= 5 && counts.iter().sum::<u64>() == 10_000, "{counts:?}");
    assert_eq!(sink.mails()[1].body.matches("is gone").count(), 1);
}

fn a_mail_server_that_is_down_loses_nothing_across_a_killed_runner(db: &Db) {
    db.release("down");
    let sink = db.mail_sink("plain");
    let settings = format!("{ONCE}{}", sink.settings());
    db.add_many(3, "fail", &json!({ "message": "early" }));
    let runner = db.runner(&settings);
    runner.await_log("sending an alert failed");
    wait_until("the digest is put back", || {
        db.sql().select("state", "FROM taskrow_channel")[0].contains("\"sending\":null")
    });
    drop(runner);
    db.add_many(2, "fail", &json!({ "message": "late" }));
    assert_contains(&db.run_once(&settings), "Connection refused");
    assert_contains(&db.cli(&["doctor"]).out, "alerts by email cannot be delivered");

    std::fs::remove_file(db.file("down")).unwrap();
    let _runner = db.runner(&settings);
    let mail = sink.await_mails(1).remove(0);
    assert_contains(&mail.body, "fail: 3 tasks failed\n  early");
    assert_contains(&mail.body, "fail: 2 tasks failed\n  late");
    assert_eq!((counts(&sink), db.count("1 = 1")), (vec![5], 5));
}

fn a_runner_without_alert_settings_still_records_its_failures(db: &Db) {
    let service = Service::start(|_, _| "");
    db.add("fail", json!({ "message": "before alerts were set up" }));
    db.run_once(ONCE);
    assert_eq!(unsent(db), 0);

    db.run_once(&webhook(&service, ""));
    db.add("echo", json!({}));
    let failed = db.add("fail", json!({ "message": "語 \u{1f600}" }));
    let orphan = db.enqueue(NewTask::named("echo", &0).after([failed - 1]));
    db.sql().run(&format!("DELETE FROM taskrow WHERE id = {}", failed - 1));
    db.run_once(ONCE);
    assert_eq!(db.task(orphan).status, Status::Failed);
    db.run_once(&webhook(&service, ""));
    db.run_once(&webhook(&service, ""));
    let [request] = &service.requests()[..] else { panic!("not one alert") };
    let alert = request.json();
    assert_eq!((&alert["failed"], &alert["retrying"]), (&json!(2), &json!(0)));
    let group = json!({
        "handler": "fail", "status": "failed", "error": "語 \u{1f600}", "count": 1, "task_ids": [failed]
    });
    assert!(alert["groups"].as_array().unwrap().contains(&group), "{alert}");

    db.add("fail", json!({ "message": "long after alerts were taken out" }));
    db.sql().run("UPDATE taskrow_channel SET seen_at = 0");
    db.run_once(ONCE);
    assert_eq!(unsent(db), 0);
}

fn on_says_which_failures_count_and_a_handler_can_overrule_it(db: &Db) {
    let handlers = "[defaults]\nbackoff = ['0s']\n[handlers]\n\
        loud = { alias = 'fail', alert = 'attempt' }\nmute = { alias = 'fail', alert = 'never' }";
    for (on, expected) in [("failed", (2, 1)), ("attempt", (2, 2)), ("never", (1, 1))] {
        let service = Service::start(|_, _| "");
        for handler in ["fail", "loud", "mute"] {
            db.add(handler, json!({ "message": "no" }));
        }
        db.run_once(&webhook(&service, &format!("on = '{on}'\n{handlers}")));
        let total = |field| {
            service.requests().iter().map(|it| it.json()[field].as_u64().unwrap()).sum::<u64>()
        };
        assert_eq!((total("failed"), total("retrying")), expected, "{on}");
    }
}

fn due_tasks_that_nobody_runs_are_raised_once_with_the_nearest_name(db: &Db) {
    let service = Service::start(|_, _| "");
    let ids = db.add_many(2, "ecko", &json!({}));
    db.enqueue(NewTask::named("future", &0).delay(Duration::from_hours(1)));
    db.add("paused", json!({}));
    wait(db.client().pause("paused")).unwrap();
    db.add("hushed", json!({}));
    let hushed = "[handlers]\nfail.alert = 'never'\nhushed.alias = 'fail'";
    let settings = webhook(&service, &format!("unclaimed_after = '0s'\n{hushed}"));
    assert!(db.spawn(&settings, &["run", "--once", "--only", "echo"]).exit().success());
    db.run_once(&settings);
    let [request] = &service.requests()[..] else { panic!("not one alert") };
    let alert = request.json();
    assert_eq!(alert["subject"], "[taskrow] 2 due tasks without a runner: ecko");
    assert_eq!(
        alert["unclaimed"],
        json!([{ "handler": "ecko", "nearest": "echo", "count": 2, "has_more": false, "task_ids": ids }])
    );

    db.add("being.deployed", json!({}));
    db.run_once(&webhook(&service, ""));
    assert_eq!(service.requests().len(), 1);
}

fn one_channel_that_is_down_neither_delays_nor_repeats_the_other(db: &Db) {
    db.release("down");
    let (sink, service) = (db.mail_sink("plain"), Service::start(|_, _| ""));
    let _runner = db.runner(&format!("{ONCE}{}webhook.url = '{}'", sink.settings(), service.url));
    db.add("fail", json!({ "message": "no" }));
    service.await_requests(1);
    std::fs::remove_file(db.file("down")).unwrap();
    sink.await_mails(1);
    assert_eq!(service.requests().len(), 1);
}

cases!(if has_tools:
    ten_thousand_failures_on_three_runners_are_at_most_five_mails,
    a_mail_server_that_is_down_loses_nothing_across_a_killed_runner,
);

cases!(
    a_runner_without_alert_settings_still_records_its_failures,
    due_tasks_that_nobody_runs_are_raised_once_with_the_nearest_name,
);

cases!(on [Sqlite]: on_says_which_failures_count_and_a_handler_can_overrule_it);

cases!(on [Sqlite] if has_tools: one_channel_that_is_down_neither_delays_nor_repeats_the_other);
