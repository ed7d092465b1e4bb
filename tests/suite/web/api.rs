use std::time::Duration;

use serde_json::{Value, json};
use taskrow::{NewTask, Status};

use crate::support::{Db, assert_contains, wait_until};

cases!(
    a_task_is_added_run_and_read_digit_for_digit,
    an_array_is_added_whole_or_not_at_all,
    filters_and_pages_find_tasks,
    changes_follow_the_rules_of_the_status,
    a_held_task_says_what_it_waits_for,
    a_scan_starts_tasks_on_a_runner_that_has_no_scanner,
);
cases!(on [Sqlite]: bad_requests_are_told_why);

fn ids(page: &Value) -> Vec<i64> {
    page["tasks"].as_array().unwrap().iter().map(|task| task["id"].as_i64().unwrap()).collect()
}

fn a_task_is_added_run_and_read_digit_for_digit(db: &Db) {
    let site = db.site("run", "");
    let param = r#"{"n": 9007199254740993, "x": 0.10000000000000000001}"#;
    let task = format!(r#"{{"exec_handler": "echo", "exec_param": {param}, "request_id": "r"}}"#);
    let id =
        site.post("/api/tasks", &format!("\u{feff}{task}\r\n")).json(201)["id"].as_i64().unwrap();
    assert_eq!(site.post("/api/tasks", &task).json(200), json!({ "id": id, "added": false }));
    db.await_status(id, Status::Succeeded);
    let shown = site.get(&format!("/api/tasks/{id}")).text(200);
    assert_eq!(shown.matches(param).count(), 3, "the parameter and both results: {shown}");

    let large_id = db.insert("id, exec_handler", "9007199254740993, 'echo'");
    assert_eq!(site.get(&format!("/api/tasks/{large_id}")).json(200)["id"], 9007199254740993_i64);
    assert_contains(&site.get("/tasks").text(200), "/tasks/9007199254740993");
    assert_contains(&site.get(&format!("/tasks/{id}")).text(200), ">0.10000000000000000001<");
    assert_eq!(site.get("/api/runners").json(200)[0]["is_live"], true);
}

fn an_array_is_added_whole_or_not_at_all(db: &Db) {
    let site = db.site("serve", "");
    let with_last = |last: Value| {
        let tasks = (0..1500).map(|n| json!({ "exec_handler": "echo", "exec_param": n }));
        site.post("/api/tasks", &Value::from_iter(tasks.chain([last])).to_string())
    };
    assert_contains(
        &with_last(json!({ "handler": "echo" })).error(400),
        "index 1500: unknown field `handler`",
    );
    assert_contains(
        &with_last(json!({ "exec_handler": "echo", "priority": 11 })).error(400),
        "priority",
    );
    assert_eq!(db.count("1 = 1"), 0);

    let added = with_last(json!({ "exec_handler": "echo", "delay_ms": 60_000 })).json(201);
    assert_eq!(db.count("1 = 1"), 1501);
    assert_eq!(db.task(added[7]["id"].as_i64().unwrap()).exec_param.as_str(), "7");
    assert_eq!(site.post("/api/tasks", "[]").json(200), json!([]));
}

fn filters_and_pages_find_tasks(db: &Db) {
    let all: Vec<_> = (0..5).map(|n| db.add("echo", json!({ "order_id": n }))).collect();
    let failed = db.enqueue(NewTask::named("fail", &json!({ "message": "a & b" })).max_attempts(1));
    db.run_once("");
    let site = db.site("serve", "");
    let found = |query: &str| site.get(&format!("/api/tasks?{query}")).json(200);
    assert_eq!(ids(&found("status=failed&error=a+%26+b")), [failed]);
    assert_eq!(ids(&found("param=order_id=3&result=order_id%3D3&since=1h")), [all[3]]);
    let first = found("handler=echo&limit=3");
    assert_eq!(ids(&first), [all[4], all[3], all[2]]);
    let second = found(&format!("handler=echo&limit=3&before_id={}", first["next"]));
    assert_eq!((ids(&second), &second["next"]), (vec![all[1], all[0]], &Value::Null));
    let stats = site.get("/api/stats").json(200);
    assert_eq!(stats["succeeded"], json!({ "count": 5, "accuracy": "exact" }));
}

fn changes_follow_the_rules_of_the_status(db: &Db) {
    let site = db.site("serve", "");
    let later = NewTask::named("a/b c", &1).delay(Duration::from_hours(1));
    let (id, other) = (db.enqueue(later), db.add("echo", json!(2)));
    let change = |name: &str| site.post(&format!("/api/tasks/{id}/{name}"), "");
    let waits_for = || site.get(&format!("/api/tasks/{id}")).json(200)["waiting"]["for"].clone();
    assert_contains(&change("retry").error(409), "is pending");
    assert_eq!(waits_for(), "time");
    change("run-now").json(200);
    assert_eq!(waits_for(), "runner");
    site.post("/api/handlers/a%2Fb%20c/pause", "").text(204);
    assert_eq!(waits_for(), "resume");
    assert_eq!(site.get("/api/stats").json(200)["handlers"][0]["paused"], true);
    site.post("/api/handlers/a%2Fb%20c/resume", "").text(204);
    assert_eq!(site.get("/api/stats").json(200)["handlers"][0]["paused"], false);
    assert_eq!(change("cancel").json(200)["status"], "cancelled");
    assert_contains(&change("cancel").error(409), "is cancelled");
    assert_eq!(change("retry").json(200)["status"], "pending");
    db.update(id, &format!("retry_times = 1, run_at = {}", db.kind.ago("-3600")));
    change("retry").json(200);
    assert_eq!(waits_for(), "runner");

    for query in ["", "?handler=", "?handlr=echo"] {
        assert_contains(&site.post(&format!("/api/tasks/cancel{query}"), "").error(400), "filter");
    }
    assert_eq!(site.post("/api/tasks/cancel?handler=echo", "").json(200)["count"], 1);
    assert_eq!([id, other].map(|id| db.task(id).status), [Status::Pending, Status::Cancelled]);
    assert_eq!(site.post("/api/tasks/retry?status=cancelled", "").json(200)["count"], 1);
}

fn a_held_task_says_what_it_waits_for(db: &Db) {
    let site = db.site("run", "handlers.'test.async'.concurrency = 1\nhandlers.sleep.rate = '1/h'");
    let held = NewTask::named("test.async", &json!({ "until_file": "go" }));
    let parent = db.enqueue(held.serial_key("k"));
    let in_line = db.enqueue(NewTask::named("echo", &1).serial_key("k"));
    db.await_status(db.add("sleep", json!({ "ms": 0 })), Status::Succeeded);
    let over_rate = db.add("sleep", json!({ "ms": 0 }));
    db.await_status(parent, Status::Running);
    let child = db.enqueue(NewTask::named("echo", &1).after([parent]));
    let throttled = db.add("test.async", json!({}));
    let shown = |id: i64| site.get(&format!("/api/tasks/{id}")).json(200);
    let page = |id: i64| site.get(&format!("/tasks/{id}")).text(200);
    wait_until("the parent knows its dependant", || shown(parent)["dependants"] == json!([child]));
    assert_eq!(shown(parent)["waiting"], Value::Null);
    assert_eq!(shown(child)["parents"], json!([parent]));
    assert_eq!(shown(child)["waiting"]["message"], format!("waiting for task {parent} to succeed"));
    assert_eq!(shown(throttled)["waiting"]["for"], "concurrency");

    let behind = format!("behind task {parent}, which has the same serial_key");
    for (id, reason) in [
        (throttled, "test.async allows 1 at once"),
        (over_rate, "sleep allows 1/"),
        (in_line, &behind),
    ] {
        assert_contains(shown(id)["waiting"]["message"].as_str().unwrap(), reason);
        assert_contains(&db.cli(&["show", &id.to_string()]).ok(), reason);
        assert_contains(&page(id), reason);
    }
    assert_contains(&page(child), &format!("Waiting for task {parent} to succeed"));
    assert_contains(&page(child), &format!("href=\"/tasks/{parent}\""));
    assert_contains(&page(parent), &format!("href=\"/tasks/{child}\""));
}

fn a_scan_starts_tasks_on_a_runner_that_has_no_scanner(db: &Db) {
    let _runner = db.runner("[runner]\nscan = 'off'\nwake = false");
    let site = db.site("serve", "");
    let id = db.add("echo", json!({}));
    site.post("/api/scan", "").text(202);
    db.await_status(id, Status::Succeeded);
}

fn bad_requests_are_told_why(db: &Db) {
    let site = db.site("serve", "");
    for (path, status, why) in [
        ("/api/tasks/7", 404, "there is no task 7"),
        ("/api/tasks/seven", 400, "seven"),
        ("/api/tasks?status=done", 400, "\"done\" is not one of"),
        ("/api/tasks?limit=1001", 400, "from 1 to 1000"),
        ("/api/tasks?key=%00", 400, "NUL"),
        ("/api/scan", 405, "takes no GET"),
        ("/api/nothing", 404, "nothing at this address"),
    ] {
        assert_contains(&site.get(path).error(status), why);
    }
    let task =
        |bytes| format!(r#"{{"exec_handler": "echo", "exec_param": "{}"}}"#, "x".repeat(bytes));
    for (body, status, why) in [
        (String::new(), 400, "a task is a JSON object"),
        ("[{}".into(), 400, "not JSON"),
        ("{}".into(), 400, "exec_handler is missing"),
        (task(8 << 20), 400, "8 MiB"),
        (task(16 << 20), 413, "16 MiB"),
        (Value::from(vec![0; 10_001]).to_string(), 413, "10,000 tasks"),
    ] {
        assert_contains(&site.post("/api/tasks", &body).error(status), why);
    }
    assert_eq!(db.count("1 = 1"), 0);
    for name in ["a%00", &"a".repeat(201)] {
        assert_contains(
            &site.post(&format!("/api/handlers/{name}/pause"), "").error(400),
            "1 to 200",
        );
    }

    let id = site.post("/api/tasks", &task(7 << 20)).json(201)["id"].clone();
    for path in ["/tasks".into(), format!("/tasks/{id}")] {
        assert!(site.get(&path).text(200).len() < 100_000, "{path} shows only the start");
    }
}
