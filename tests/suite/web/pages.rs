//! What the pages say, read without a browser.

use serde_json::json;
use taskrow::{NewTask, Status};

use super::site::Site;
use crate::support::{Db, assert_contains};

cases!(
    the_overview_leads_from_an_error_to_its_tasks,
    a_bulk_change_touches_only_what_was_confirmed,
    the_search_box_guesses_what_was_typed,
    a_stale_retry_never_repeats_a_success,
    a_form_that_is_sent_twice_runs_its_task_once,
    a_task_shows_its_latest_attempts_and_links_the_rest,
);
cases!(on [Sqlite]: empty_pages_and_mistakes_say_what_to_do);

/// The last `href` or `action` before a piece of text.
#[track_caller]
fn address_before(page: &str, attribute: &str, text: &str) -> String {
    assert_contains(page, text);
    let start =
        page.split_once(text).unwrap().0.rsplit_once(&format!(" {attribute}=\"")).unwrap().1;
    start.split_once('"').unwrap().0.replace("&amp;", "&")
}

fn listed(site: &Site, path: &str) -> Vec<i64> {
    let page = site.get(path).text(200);
    let rows = page.split("<tr id=\"task-").skip(1);
    rows.map(|row| row.split_once('"').unwrap().0.parse().unwrap()).collect()
}

fn failing(db: &Db, message: &str) -> i64 {
    db.enqueue(NewTask::named("fail", &json!({ "message": message })).max_attempts(1))
}

fn the_overview_leads_from_an_error_to_its_tasks(db: &Db) {
    let ids = ["no stock for order 7", "no stock for order 8", "other"].map(|it| failing(db, it));
    db.add("ecko", json!({}));
    let site = db.site("run", "");
    ids.iter().for_each(|&id| drop(db.await_status(id, Status::Failed)));
    let overview = site.get("/").text(200);
    assert_contains(&overview, "<b>3</b> failed");
    assert_contains(&overview, "The nearest name is <code>echo</code>");
    assert_eq!(
        listed(&site, &address_before(&overview, "href", ">no stock for")),
        [ids[1], ids[0]]
    );
}

fn a_bulk_change_touches_only_what_was_confirmed(db: &Db) {
    let ids = db.add_many(60, "a", &json!({}));
    let other = db.add("b", json!({}));
    let site = db.site("serve", "");
    let older = address_before(&site.get("/tasks?handler=a").text(200), "href", ">Older<");
    assert_eq!(listed(&site, &older), ids[..10].iter().rev().copied().collect::<Vec<_>>());

    let question = site.get("/tasks/bulk?handler=a&change=cancel-all").text(200);
    assert_eq!(db.count("status = 'cancelled'"), 0);
    let latecomer = db.add("a", json!({}));
    let done = site.post(&address_before(&question, "action", "<h1>Cancel 60 tasks?"), "");
    assert_eq!(done.header("location"), "/tasks?handler=a");
    assert_eq!(listed(&site, "/tasks?status=pending"), [latecomer, other]);

    let selected = format!("/tasks/bulk?change=retry&id={}&id={other}", ids[0]);
    let done = site.post(&selected, "");
    let notice = done.header("set-cookie").split_once(';').unwrap().0;
    let list = site.send("GET", "/tasks", &[("cookie", notice)], "").text(200);
    assert_contains(&list, "Retried 1 task. Skipped 1 task");
    // With nothing ticked, it must not fall back on everything.
    site.post("/tasks/bulk?change=retry", "").text(303);
    assert_eq!(db.count("status = 'cancelled'"), 59);
}

fn a_task_shows_its_latest_attempts_and_links_the_rest(db: &Db) {
    let id = db.enqueue(NewTask::named("fail", &json!({"message": "no", "times": 29})));
    db.run_once("defaults = { backoff = ['0s'], max_attempts = 30 }");
    let site = db.site("serve", "");
    let page = site.get(&format!("/tasks/{id}")).text(200);
    let shown = page.split(" id=\"attempt-").skip(1).map(|rest| rest.split_once('"').unwrap().0);
    let shown: Vec<u32> = shown.map(|number| number.parse().unwrap()).collect();
    assert_eq!(shown, Vec::from_iter((6..=30).rev()));
    let all = site.get(&address_before(&page, "href", ">5 earlier attempts")).json(200);
    assert_eq!(all["attempts"].as_array().unwrap().len(), 30);
}

fn a_stale_retry_never_repeats_a_success(db: &Db) {
    let id = db.add("echo", json!({}));
    db.run_once("");
    let site = db.site("serve", "");
    for stale in [format!("/tasks/{id}/retry"), format!("/tasks/bulk?change=retry&id={id}")] {
        site.post(&stale, "").text(303);
        assert_eq!(db.task(id).status, Status::Succeeded);
    }
    let page = site.get(&format!("/tasks/{id}")).text(200);
    for meant in [
        address_before(&page, "action", "Run again"),
        format!("/tasks/bulk?status=succeeded&change=retry&id={id}"),
    ] {
        site.post(&meant, "").text(303);
        assert_eq!(db.task(id).status, Status::Pending);
        db.run_once("");
    }
}

fn a_form_that_is_sent_twice_runs_its_task_once(db: &Db) {
    let (succeeded, failed) = (db.add("echo", json!({})), failing(db, "no"));
    let in_backoff = db.add("fail", json!({}));
    db.run_once("");
    let site = db.site("serve", "");
    for (id, path, button, attempt_count) in [
        (succeeded, format!("/tasks/{succeeded}"), "Run again", 2),
        (succeeded, "/tasks/bulk?status=succeeded&change=retry-all".into(), "Retry them", 3),
        (failed, format!("/tasks/{failed}"), "Retry", 2),
        (in_backoff, format!("/tasks/{in_backoff}"), "Run now", 2),
    ] {
        let page = site.get(&path).text(200);
        let seen_at = address_before(&page, "value", button).replace('+', "%2B");
        for _ in 0..2 {
            site.post(&address_before(&page, "action", button), &format!("seen_at={seen_at}"))
                .text(303);
            db.run_once("");
            assert_eq!(db.outcomes(id).len(), attempt_count, "{button}");
        }
    }
}

fn the_search_box_guesses_what_was_typed(db: &Db) {
    let id = db.enqueue(NewTask::named("echo", &json!({ "order_id": 777 })).key("order-777"));
    db.add("echo", json!({ "order_id": 8 }));
    let site = db.site("serve", "");
    assert_eq!(site.get(&format!("/find?q=%23{id}")).header("location"), format!("/tasks/{id}"));
    for (typed, query) in [
        ("+order-777+", "key=order-777"),
        ("order_id%3D777", "param=order_id%3D777"),
        ("777", "text=777"),
    ] {
        let found = site.get(&format!("/find?q={typed}"));
        assert_eq!(found.header("location"), format!("/tasks?{query}"));
        assert_eq!(listed(&site, found.header("location")), [id]);
    }
}

fn empty_pages_and_mistakes_say_what_to_do(db: &Db) {
    let site = db.site("serve", "");
    for (path, status, advice) in [
        ("/", 200, "INSERT INTO taskrow"),
        ("/", 200, "No runner is alive"),
        ("/tasks?key=&handler=", 200, "taskrow add echo"),
        ("/tasks?key=7", 200, "No task matches"),
        ("/tasks?since=yesterday", 400, "a duration such as 2h"),
        ("/tasks?since=yesterday", 400, "value=\"yesterday\""),
        ("/tasks/7", 404, "There is no task 7."),
        ("/?window=1y", 400, "one of 5m"),
        ("/schedules", 200, "[schedules.nightly]"),
        ("/runners", 200, "taskrow run"),
    ] {
        assert_contains(&site.get(path).text(status), advice);
    }
}
