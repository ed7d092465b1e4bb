//! `pause`, `resume`, `handlers` and `runners`.

use serde_json::{Value, json};
use taskrow::Status;

use crate::support::{Db, assert_contains};

fn listed(db: &Db, command: &str) -> Vec<Value> {
    db.cli(&[command, "--format", "json"]).ok().lines().map(|line| line.parse().unwrap()).collect()
}

fn a_paused_handler_waits_until_it_is_resumed(db: &Db) {
    assert_eq!(db.cli(&["pause", "echo"]).ok(), "paused echo");
    let id = db.add("echo", json!({}));
    db.run_once("");
    assert_eq!(db.task(id).status, Status::Pending);
    assert_contains(&db.cli(&["resume", "ecko"]).err, r#"was not paused; these are: ["echo"]"#);
    assert_eq!(db.cli(&["resume", "echo"]).ok(), "resumed echo");
    db.run_once("");
    assert_eq!(db.task(id).status, Status::Succeeded);
    assert_contains(&db.cli(&["pause", "ecko"]).err, "is it right?");
}

fn handlers_and_runners_say_who_runs_what(db: &Db) {
    let settings = "[handlers]\ncall = { http = 'http://me:s3cret@localhost/', backoff = ['1s'] }\n\
                    again = { alias = 'call', timeout = '5s' }";
    std::fs::write(db.file("taskrow.toml"), settings).unwrap();
    let runner = db.spawn(settings, &["run", "--only", "ca*", "--concurrency", "7"]);
    runner.await_log("runner started");
    db.add("stranger", json!({}));

    let table = db.cli(&["handlers"]).ok();
    let rows: Vec<_> =
        table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for row in [
        "again alias of call 2 1s 5s 0 0 0 no runner",
        "call http 2 1s 10m 1 0 0 active",
        "echo rust 3 5m, 30m 10m 0 0 0 no runner",
        "stranger - - - - 0 1 0 no runner",
    ] {
        assert!(rows.contains(&row.into()), "{row} is not in\n{table}");
    }
    assert_eq!(listed(db, "handlers")[1]["kind"], "http");
    let [live] = &listed(db, "runners")[..] else { panic!("not one runner") };
    assert_eq!((&live["handlers"], &live["is_live"]), (&json!(["call"]), &json!(true)));
    assert_contains(&db.cli(&["runners"]).ok(), "live   0/7");
}

cases!(a_paused_handler_waits_until_it_is_resumed, handlers_and_runners_say_who_runs_what);

fn a_pause_covers_the_aliases_of_its_handler(db: &Db) {
    db.cli(&["pause", "echo"]).ok();
    let site = db.site("run", "handlers.pay.alias = 'echo'\nhandlers.old_pay.alias = 'pay'");
    let ids = ["pay", "old_pay"].map(|alias| db.add(alias, json!({})));
    db.await_status(db.add("sleep", json!({"ms": 0})), Status::Succeeded);
    for id in ids {
        assert_eq!(site.get(&format!("/api/tasks/{id}")).json(200)["waiting"]["for"], "resume");
    }
    assert_contains(
        &db.cli(&["doctor", "--allow", "0s"]).out,
        r#""pay" is paused as an alias of "echo""#,
    );
    assert_contains(
        &site.get("/metrics").text(200),
        r#"taskrow_handler_paused{handler="old_pay"} 1"#,
    );
    assert_contains(&site.get("/handlers").text(200), "alias of echo");
    assert_contains(&db.cli(&["resume", "pay"]).failed(1), r#"stays paused as an alias of "echo""#);

    // An alias's own pause does not cover its target.
    db.cli(&["pause", "old_pay"]).ok();
    db.cli(&["resume", "echo"]).ok();
    db.await_status(ids[0], Status::Succeeded);
    assert_eq!(db.task(ids[1]).status, Status::Pending);
}

cases!(a_pause_covers_the_aliases_of_its_handler);
