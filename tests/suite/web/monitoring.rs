use nix::sys::signal::Signal;
use serde_json::json;
use taskrow::Status;

use super::{READ_TOKEN, TOKENS};
use crate::support::{Db, assert_contains, wait_until};

cases!(
    metrics_count_the_table_and_the_runners_attempts,
    health_follows_the_runners_progress,
    without_a_runner_health_follows_the_database,
);
cases!(on [Sqlite]: handlers_that_block_every_thread_do_not_stop_the_server);
cases!(on [Postgres]: visitors_never_take_the_connections_of_handlers, a_stop_lets_requests_finish);

const BLOCKED: &str =
    "FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'";

fn metrics_count_the_table_and_the_runners_attempts(db: &Db) {
    let site = db.site("run", "");
    db.add_many(3, "echo", &json!({}));
    let failed = db.add("fail", json!({}));
    db.hurry(db.add("a\"b\\c\nd", json!({})));
    db.await_attempts(failed, 1);
    wait_until("the echoes have succeeded", || db.count("status = 'succeeded'") == 3);
    let metrics = site.get("/metrics").text(200);
    let value = |series: &str| -> f64 {
        let line =
            metrics.lines().find_map(|line| line.strip_prefix(&format!("taskrow_{series} ")));
        line.unwrap_or_else(|| panic!("no {series} in {metrics}")).parse().unwrap()
    };
    for (series, expected) in [
        ("database_up", 1.0),
        ("runner_healthy", 1.0),
        (r#"tasks{status="succeeded"}"#, 3.0),
        (r#"tasks_exact{status="succeeded"}"#, 1.0),
        (r#"handler_tasks{handler="fail",state="later"}"#, 1.0),
        (r#"handler_runners{handler="a\"b\\c\nd"}"#, 0.0),
        (r#"attempts_total{handler="echo",outcome="succeeded"}"#, 3.0),
        (r#"attempts_total{handler="fail",outcome="failed"}"#, 1.0),
        (r#"attempt_duration_seconds_bucket{le="+Inf",handler="echo"}"#, 3.0),
    ] {
        assert_eq!(value(series), expected, "{series}");
    }
    assert!(value(r#"handler_oldest_due_seconds{handler="a\"b\\c\nd"}"#) > 1e8);
    assert!(metrics.lines().all(|line| line.starts_with("taskrow_") || line.starts_with("# ")));
    assert!(metrics.ends_with("# EOF\n"));
}

fn health_follows_the_runners_progress(db: &Db) {
    let site = db.site("run", &format!("[runner]\nlease = '3s'\n{TOKENS}"));
    wait_until("it is healthy", || site.get("/healthz").status == 200);
    db.sql().run("ALTER TABLE taskrow_runner RENAME TO elsewhere");
    wait_until("it is not healthy", || site.get("/healthz").status == 503);
    assert_contains(&site.get("/healthz").error(503), "send a token to see why");
    let token = [("authorization", &*format!("Bearer {READ_TOKEN}"))];
    assert_contains(&site.send("GET", "/healthz", &token, "").error(503), "cannot renew its lease");
    let metrics = site.send("GET", "/metrics", &token, "").text(200);
    assert_contains(&metrics, "taskrow_runner_healthy 0");
    assert_contains(&metrics, "taskrow_database_up 0");
    db.sql().run("ALTER TABLE elsewhere RENAME TO taskrow_runner");
    wait_until("it is healthy again", || site.get("/healthz").status == 200);
}

fn without_a_runner_health_follows_the_database(db: &Db) {
    let site = db.site("serve", "");
    site.get("/healthz").json(200);
    db.sql().run("ALTER TABLE taskrow_migration RENAME TO elsewhere");
    wait_until("it is not healthy", || site.get("/healthz").status == 503);
    db.sql().run("ALTER TABLE elsewhere RENAME TO taskrow_migration");
    wait_until("it is healthy again", || site.get("/healthz").status == 200);
}

fn handlers_that_block_every_thread_do_not_stop_the_server(db: &Db) {
    db.client();
    let mut command = db.program(&db.url, "", &["run", "--listen", "0"]);
    let process = crate::support::Process::start(command.env("TOKIO_WORKER_THREADS", "1"), db);
    let site = super::site::Site::of(process);
    let id = db.add("test.async", json!({ "until_file": "go", "stubborn": true }));
    db.await_note("start", id);
    assert_eq!(site.get(&format!("/api/tasks/{id}")).json(200)["status"], "running");
}

fn visitors_never_take_the_connections_of_handlers(db: &Db) {
    db.create_effects();
    let site = db.site("run", "");
    let held = db.add("nobody", json!({}));
    let mut producer = db.connect();
    producer.run(&format!("BEGIN; UPDATE taskrow SET priority = 1 WHERE id = {held}"));
    std::thread::scope(|threads| {
        for _ in 0..20 {
            threads.spawn(|| site.post(&format!("/api/tasks/{held}/run-now"), ""));
        }
        wait_until("the visitors wait for the row", || db.sql().number("COUNT(*)", BLOCKED) >= 3);
        db.await_status(db.add("test.async", json!({ "commit": true })), Status::Succeeded);
        assert!(db.sql().number("COUNT(*)", BLOCKED) <= 3);
        producer.run("COMMIT");
    });
}

fn a_stop_lets_requests_finish(db: &Db) {
    let id = db.add("echo", json!({}));
    let site = db.site("serve", "");
    let mut producer = db.connect();
    producer.run(&format!("BEGIN; UPDATE taskrow SET priority = 1 WHERE id = {id}"));
    std::thread::scope(|threads| {
        threads.spawn(|| site.post(&format!("/api/tasks/{id}/cancel"), "").json(200));
        wait_until("the request waits for the row", || db.sql().number("COUNT(*)", BLOCKED) == 1);
        site.process.as_ref().unwrap().signal(Signal::SIGTERM);
        wait_until("the port is closed", || {
            std::net::TcpStream::connect(site.url.trim_start_matches("http://")).is_err()
        });
        producer.run("COMMIT");
    });
    assert_eq!(site.process.unwrap().exit().code(), Some(0));
}
