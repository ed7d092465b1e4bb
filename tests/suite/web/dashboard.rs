//! The dashboard in a real browser.

use serde_json::json;
use taskrow::{NewTask, Status};

use super::browser::{Browser, ENTER};
use super::{TOKEN, TOKENS};
use crate::support::{Db, assert_contains, has_tools, wait_until};

cases!(if has_tools: a_failed_task_is_found_read_retried_and_seen_to_succeed);
cases!(on [Sqlite] if has_tools:
    the_list_is_live_and_works_from_the_keyboard,
    markup_in_any_column_stays_text_and_fits_a_phone,
    a_form_on_another_site_changes_nothing,
);

fn a_failed_task_is_found_read_retried_and_seen_to_succeed(db: &Db) {
    let settings = format!("[defaults]\nbackoff = ['10ms']\n{TOKENS}prefix = '/ops/tasks'");
    let site = db.site("run", &settings);
    let order = |id| json!({ "order_id": id, "message": "the warehouse is closed", "times": 2 });
    let [_, id, _] = [17, 7, 70].map(|id| db.add("fail", order(id)));
    db.await_all_finished();

    let browser = Browser::start(db);
    browser.open(&format!("{}/handlers", site.url));
    browser.click("[name=token]");
    browser.press(&format!("{TOKEN}{ENTER}"));
    browser.await_text("h1", "Handlers");
    browser.complaints();
    browser.click("[action$='pause?name=fail'] button");
    browser.await_text("#handler-fail", "paused");

    browser.press(&format!("/order_id=7{ENTER}"));
    browser.await_text(&format!("#task-{id}"), "failed");
    assert_eq!(browser.eval("document.querySelectorAll('tbody tr').length"), 1);
    browser.click("tbody a.id");
    browser.await_text("#parameter", "\"order_id\": 7");
    for attempt in [1, 2] {
        let shown = browser
            .await_text(&format!("#attempt-{attempt}"), &format!("Attempt {attempt} failed"));
        assert_contains(&shown, "the warehouse is closed");
    }

    browser.click("[action$=retry] button");
    browser.await_text(".notice", &format!("Task {id} was retried"));
    browser.await_text("#waiting", "paused handler");
    browser.eval("window.sameDocument = true");
    crate::support::wait(db.client().resume("fail")).unwrap();
    browser.await_text("h1", "succeeded");
    browser.await_text("#result", "\"attempt\": 3");
    assert_eq!(browser.eval("window.sameDocument"), true, "it refreshed without a reload");
    assert_eq!(db.task(id).status, Status::Succeeded);
    assert_eq!(browser.complaints(), json!([]));

    browser.click("[action$=sign-out] button");
    browser.await_text("h1", "Sign in");
}

fn the_list_is_live_and_works_from_the_keyboard(db: &Db) {
    let ids = db.add_many(3, "echo", &json!({}));
    let mut site = db.site("serve", "");
    let browser = Browser::start(db);
    browser.open(&site.url);
    browser.press("gt");
    browser.await_text("h1", "Tasks");

    browser.click("[name=handler]");
    browser.press("ec");
    let newest = db.add("echo", json!("a latecomer"));
    browser.await_text("tbody", "a latecomer");
    browser.press(&format!("ho{ENTER}"));
    wait_until("typing has survived", || browser.eval("location.search") == "?handler=echo");

    browser.await_text("#live", "Live");
    browser.press("jjjkx");
    browser.await_text("#live", "Held");
    browser.click(".for-selected[value=cancel]");
    browser.await_text("h1", "Cancel 1 task?");
    browser.click("#confirm");
    browser.await_text(".notice", "Cancelled 1 task.");
    assert_eq!(db.task(ids[2]).status, Status::Cancelled);
    browser.click(".for-all[value=cancel-all]");
    browser.await_text("h1", "Cancel 3 tasks?");
    browser.click("#confirm");
    browser.await_text(&format!("#task-{newest}"), "cancelled");

    browser.emulate_zone("Asia/Kathmandu");
    browser.open(&format!("{}/tasks", site.url));
    browser.click("[name=since]");
    browser.press(&format!("2020-02-03 04:05{ENTER}"));
    wait_until("a time is the reader's", || {
        browser.eval("new URLSearchParams(location.search).get('since')")
            == "2020-02-03 04:05+05:45"
    });
    browser.click("tbody a.id");
    browser.await_text("aside", "+5:45");

    let background = || browser.eval("getComputedStyle(document.body).backgroundColor");
    let before = background();
    browser.click("#theme");
    browser.open(&site.url);
    assert_ne!(background(), before);
    assert_eq!(browser.complaints(), json!([]));
    site.process.take();
    browser.await_text("#live", "Offline");
}

fn markup_in_any_column_stays_text_and_fits_a_phone(db: &Db) {
    const MARKUP: &str =
        "'\"></pre></title><img id=x src=x onerror=alert(1)>&lt;=1+1\u{1b}[2J\u{202e}";
    let marked = |column: &str| format!("{column}{MARKUP}");
    let task = |handler: &str, script| {
        NewTask::named(handler, &script).task_type(marked("type")).max_attempts(1)
    };
    let script = json!({ "then": "fail", "text": marked("error"), "log": marked("log") });
    let failed =
        db.enqueue(task("test.async", script).key(marked("key")).serial_key(marked("serial")));
    let echoed = task("echo", json!({ marked("field"): marked("value"), "long": "x".repeat(500) }));
    let echoed = db.enqueue(echoed.request_id(marked("request")));
    let unknown = db.enqueue(task(&marked("handler"), json!({})));
    let [alias, schedule] = ["alias", "schedule"].map(|column| json!(marked(column)));
    let site = db.site("run", &format!(
        "[handlers.{alias}]\nalias = 'echo'\n[schedules.{schedule}]\ncron = '0 0 1 1 *'\nhandler = {alias}"
    ));
    wait_until("the schedule is recorded", || site.get("/api/schedules").json(200) != json!([]));
    db.await_status(failed, Status::Failed);
    db.await_status(echoed, Status::Succeeded);
    let typed: String = url::form_urlencoded::byte_serialize(marked("typed").as_bytes()).collect();
    let typed = typed.replace('+', "%20");

    let browser = Browser::start(db);
    browser.emulate_phone();
    for (path, columns) in [
        ("/".into(), &["error", "handler"][..]),
        ("/tasks".into(), &["handler", "key", "error", "field"]),
        (format!("/tasks/{failed}"), &["type", "key", "serial", "error", "log"]),
        (format!("/tasks/{echoed}"), &["field", "value", "request"]),
        (format!("/tasks/{unknown}"), &["handler"]),
        ("/handlers".into(), &["handler", "alias"]),
        ("/schedules".into(), &["schedule", "alias"]),
        ("/runners".into(), &["alias"]),
        (format!("/tasks?text={typed}&key={typed}"), &[]),
        (format!("/tasks?status={typed}"), &["typed"]),
        (format!("/tasks/bulk?change=retry-all&type={typed}"), &["typed"]),
        (format!("/tasks/{typed}"), &["typed"]),
    ] {
        browser.open(&format!("{}{path}", site.url));
        let text = browser.eval("document.querySelector('main').textContent");
        // Inside JSON the quote has a backslash.
        let text = text.as_str().unwrap().replace("\\\"", "\"");
        for column in columns {
            assert_contains(&text, marked(column).split('\u{1b}').next().unwrap());
        }
        assert!(!text.contains(['\u{1b}', '\u{202e}']), "{path}: {text:?}");
        assert_eq!(browser.eval("document.querySelectorAll('#x, [onerror]').length"), 0, "{path}");
        assert_eq!(browser.eval("document.documentElement.scrollWidth"), 360, "{path}");
    }
    browser.open(&format!("{}/handlers", site.url));
    browser.click("[action*='pause?name=handler'] button");
    browser.await_text(".notice", "<img id=x");
    let shown = site.get(&format!("/api/tasks/{unknown}")).json(200);
    assert_eq!(
        (&shown["exec_handler"], &shown["waiting"]["for"]),
        (&json!(marked("handler")), &json!("resume"))
    );
}

fn a_form_on_another_site_changes_nothing(db: &Db) {
    let id = db.add("echo", json!({}));
    let site = db.site("serve", "");
    let form =
        format!("<form method=post action='{}/tasks/{id}/cancel'><button>Go</button>", site.url);
    std::fs::write(db.file("other.html"), form).unwrap();
    let browser = Browser::start(db);
    browser.open(&format!("file://{}", db.file("other.html").display()));
    browser.click("button");
    browser.await_text("main", "another site");
    assert_eq!(db.task(id).status, Status::Pending);
}
