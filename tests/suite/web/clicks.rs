//! In a real browser, a click changes only what the user saw and meant.

use std::time::Duration;

use chrono::{TimeDelta, Utc};
use serde_json::json;
use taskrow::{NewTask, Outcome, Status};

use super::browser::{Browser, ENTER};
use crate::support::{Db, has_tools, wait, wait_until};

// On a busy machine its clicks could be further apart than those of a double click.
cases!(alone if has_tools: a_double_click_has_the_effect_of_one_click);
cases!(if has_tools: a_confirmed_change_applies_only_to_the_counted_tasks);
cases!(on [Sqlite] if has_tools:
    going_back_ticks_no_other_task,
    a_filters_time_is_in_the_browsers_zone,
);

fn a_double_click_has_the_effect_of_one_click(db: &Db) {
    let (site, browser) = (db.site("run", ""), Browser::start(db));
    let double_click = |id: i64, action: &str, interval_ms| {
        let get_state = || (db.task(id).status, db.task(id).started_at);
        let state_before = get_state();
        browser.open(&format!("{}/tasks/{id}", site.url));
        browser.double_click(&format!("[action$={action}] button"), interval_ms);
        wait_until("the first click has had its effect", || get_state() != state_before);
        browser.await_text("h1", "echo");
        // Whatever the clicks made due is claimed before this task.
        db.await_status(db.add("echo", json!({})), Status::Succeeded);
    };
    for interval_ms in [0, 100, 300] {
        let tomorrow = db.enqueue(NewTask::named("echo", &1).delay(Duration::from_hours(24)));
        double_click(tomorrow, "cancel", interval_ms);
        assert_eq!((db.task(tomorrow).status, db.outcomes(tomorrow)), (Status::Cancelled, vec![]));

        // Run now takes the position of Retry.
        wait_until("the interval of a double click has passed", || {
            Utc::now() - db.task(tomorrow).finished_at.unwrap() > TimeDelta::milliseconds(1500)
        });
        double_click(tomorrow, "retry", interval_ms);
        assert_eq!((db.task(tomorrow).status, db.outcomes(tomorrow)), (Status::Pending, vec![]));

        let succeeded = db.await_status(db.add("echo", json!({})), Status::Succeeded).id;
        double_click(succeeded, "run-again", interval_ms);
        db.await_status(succeeded, Status::Succeeded);
        assert_eq!(db.outcomes(succeeded), [Outcome::Succeeded; 2]);
    }
    browser.open(&format!("{}/handlers", site.url));
    browser.double_click("[action$='pause?name=echo'] button", 300);
    browser.await_text("#handler-echo", "paused");
    assert!(wait(db.client().stats()).unwrap().handlers.iter().any(|handler| handler.paused));
}

fn a_confirmed_change_applies_only_to_the_counted_tasks(db: &Db) {
    let ids = db.add_many(23, "close", &json!({}));
    let set_age = |ids: &[i64], seconds: &str| {
        ids.iter().for_each(|&id| db.update(id, &format!("created_at = {}", db.kind.ago(seconds))));
    };
    set_age(&ids[..3], "3600");
    let (site, browser) = (db.site("serve", ""), Browser::start(db));
    browser.open(&format!("{}/tasks?until=30m", site.url));
    browser.click(".for-all[value=cancel-all]");
    browser.await_text("h1", "Cancel 3 tasks?");
    set_age(&ids[3..], "1801");
    browser.click("#confirm");
    browser.await_text(".notice", "Cancelled 3 tasks.");

    browser.open(&format!("{}/tasks?status=cancelled", site.url));
    browser.click(".for-all[value=retry-all]");
    browser.await_text("h1", "Retry 3 tasks?");
    wait(db.client().cancel(ids[5])).unwrap();
    browser.click("#confirm");
    browser.await_text(".notice", "Retried 3 tasks.");
    assert_eq!(db.count("status = 'cancelled'"), 1);
}

fn going_back_ticks_no_other_task(db: &Db) {
    let ids = db.add_many(5, "close", &json!({}));
    let (site, browser) = (db.site("serve", ""), Browser::start(db));
    browser.open(&format!("{}/tasks", site.url));
    let ticked = [ids[3], ids[2]];
    ticked.iter().for_each(|id| browser.click(&format!("#task-{id} [type=checkbox]")));
    browser.click(&format!("#task-{} a.id", ids[3]));
    browser.await_text("#parameter", "{}");
    db.add("close", json!({}));
    browser.eval("history.back()");
    browser.await_text("h1", "Tasks");
    let restored =
        browser.eval("[...document.querySelectorAll('tbody :checked')].map(it => +it.value)");
    assert!(restored == json!([]) || restored == json!(ticked), "{restored}");
}

/// The server's zone is Asia/Kolkata.
fn a_filters_time_is_in_the_browsers_zone(db: &Db) {
    let [_, after] = ["00:59", "01:01"].map(|utc| {
        db.insert("exec_handler, created_at", &format!("'close', '2027-01-08 {utc}:00.000'"))
    });
    let (site, browser) = (db.site("serve", ""), Browser::start(db));
    let assert_filter = |expected_since: &str, expected_count: usize| {
        let since = "document.readyState == 'complete' && new URLSearchParams(location.search).get('since')";
        wait_until("the address has an offset", || browser.eval(since) == expected_since);
        browser.await_text("tbody tr", &after.to_string());
        assert_eq!(browser.eval("document.querySelectorAll('tbody tr').length"), expected_count);
    };
    browser.emulate_zone("Asia/Shanghai");
    // The first request of a browser, which has not told its zone yet.
    browser.open(&format!("{}/tasks?since=2027-01-08+9:00", site.url));
    assert_filter("2027-01-08 09:00+08:00", 1);
    for (typed, since, count) in [
        ("2027-01-08 9:00", "2027-01-08 09:00+08:00", 1),
        ("2027-1-8T8:58:30", "2027-01-08 08:58:30+08:00", 2),
        ("2027-1-8", "2027-01-08 00:00+08:00", 2),
        ("2027-01-08 1:00Z", "2027-01-08 1:00Z", 1),
    ] {
        browser.open(&format!("{}/tasks", site.url));
        browser.click("[name=since]");
        browser.press(&format!("{typed}{ENTER}"));
        assert_filter(since, count);
    }
    browser.emulate_zone("America/New_York");
    browser.open(&format!("{}/tasks", site.url));
    browser.open(&format!("{}/tasks?since=2026-11-01+1:30", site.url));
    browser.await_text("[role=alert]", "no single UTC offset");
}
