//! The command line.

use serde_json::{Value, json};
use taskrow::{NewTask, Status};

use crate::support::{Db, Output, assert_contains, wait_until};

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn add_takes_every_option_and_show_reads_it_back(db: &Db) {
    let add = ["add", "echo", "{\"a\":\n 1}", "--type", "order", "--key", "k", "--priority", "-3"];
    let id = db.cli(&[&add[..], &["--at", "2030-01-01 09:00"]].concat()).ok();
    assert_eq!(db.cli(&["add", "fail", "--key", "k"]).ok(), id);
    let task = &json_lines(&db.cli(&["show", &id, "--format", "json"]).ok())[0];
    let expected = json!({"exec_param": {"a": 1}, "task_type": "order", "priority": -3, "run_at": "2030-01-01T03:30:00Z"});
    expected
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(column, value)| assert_eq!(&task[column], value));

    assert_eq!(
        db.cli(&["add", "fail", "--key", "k", "--replace", "--at", "2020-01-01T00:00:00Z"]).ok(),
        id
    );
    db.cli(&["run", "--once"]).ok();
    let shown = db.cli(&["show", &id]).ok();
    assert_contains(&shown, "attempt 1: failed");
    assert_contains(&shown, "last_error    failed on purpose");
    assert_contains(&db.cli(&["show", "999"]).failed(1), "there is no task 999");
}

fn add_can_wait_for_the_result(db: &Db) {
    let _runner = db.runner("");
    assert_eq!(db.cli(&["add", "echo", "[7]", "--in", "50ms", "--wait"]).ok(), "1\n[7]");
    assert_contains(
        &db.cli(&["add", "fail", "--max-attempts", "1", "--wait"]).failed(1),
        "failed on purpose",
    );
}

fn add_says_what_its_task_is_waiting_for(db: &Db) {
    db.client();
    db.spawn("", &["add", "ecko", "--wait"]).await_log("waiting for a runner that has its handler");
    let waiting = db.spawn("", &["add", "fail", "--wait"]);
    wait_until("it is added", || db.count("exec_handler = 'fail'") == 1);
    db.cli(&["run", "--once"]).ok();
    waiting.await_log("after: failed on purpose");
}

fn retry_ends_the_wait_after_a_failure_and_no_other(db: &Db) {
    let failed = db.add("fail", json!({}));
    let timeout = db.cli(&["add", "echo", "--in", "30m"]).ok();
    db.cli(&["run", "--once"]).ok();
    assert_eq!(db.cli(&["retry", &failed.to_string(), "--dry-run"]).ok(), "1");
    db.cli(&["run", "--once"]).ok();
    assert_eq!(db.task(failed).retry_times, 1);

    assert_eq!(db.cli(&["retry", &failed.to_string()]).ok(), "1");
    assert_contains(&db.cli(&["retry", &timeout]).failed(1), "is pending");
    db.cli(&["run", "--once"]).ok();
    assert_eq!((db.task(failed).retry_times, db.count("status = 'pending'")), (2, 2));
}

fn list_streams_every_task_newest_first(db: &Db) {
    let ids = db.add_many(2500, "echo", &json!({}));
    let listed = |args: &[&str]| -> Vec<i64> {
        let text = db.cli(&[&["list", "--format", "json"], args].concat()).ok();
        json_lines(&text).iter().rev().map(|task| task["id"].as_i64().unwrap()).collect()
    };
    assert_eq!(listed(&["--limit", "0", "--since", "1h", "--status", "pending,failed"]), ids);
    assert_eq!(listed(&["--limit", "51"]), ids[2449..]);
    assert_eq!(listed(&["--until", "1h"]), [0; 0]);
    assert_eq!(db.cli(&["list", "--limit", "0", "--format", "csv"]).ok().lines().count(), 2501);
}

fn retry_and_cancel_print_how_many_changed(db: &Db) {
    let ids = db.add_many(3, "echo", &json!({}));
    assert_eq!(db.cli(&["cancel", "--handler", "echo", "--dry-run"]).ok(), "3");
    assert_eq!(db.cli(&["cancel", &ids[0].to_string(), "--dry-run"]).ok(), "1");
    assert_eq!(db.count("status = 'pending'"), 3);
    assert_eq!(db.cli(&["cancel", &ids[0].to_string()]).ok(), "1");
    let partly = db.cli(&["cancel", &ids[0].to_string(), &ids[1].to_string()]);
    assert_eq!(partly.out, "1\n");
    assert_contains(&partly.failed(1), "is cancelled; only unfinished tasks");
    assert_eq!(db.cli(&["retry", "--status", "cancelled"]).ok(), "2");
    db.cli(&["cancel"]).failed(2);
    assert_eq!(db.count("status = 'pending'"), 3);
}

fn users_text_stays_text(db: &Db) {
    let hostile = "=1+1\u{1b}[2J\u{9b}0m\u{202e}";
    let id = db.enqueue(
        NewTask::named("fail", &json!({"message": hostile})).task_type(hostile).key(hostile),
    );
    let log = db.cli(&["run", "--once"]).err;
    let id = id.to_string();
    let commands: [&[&str]; 4] =
        [&["list"], &["list", "--format", "csv"], &["list", "--format", "json"], &["show", &id]];
    let outputs = commands.map(|args| db.cli(args).ok());
    for text in outputs.iter().chain([&log]) {
        assert!(
            text.contains("=1+1") && !text.contains(['\u{1b}', '\u{9b}', '\u{202e}']),
            "{text:?}"
        );
    }
    assert!(!outputs[1].contains(",=") && outputs[1].contains(",'=1+1"), "{}", outputs[1]);
    assert_eq!(json_lines(&outputs[2])[0]["task_key"], hostile);
}

fn logs_can_be_json(db: &Db) {
    let id = db.add("fail", json!({}));
    let lines = json_lines(&db.cli(&["run", "--once", "--log-format", "json"]).err);
    assert!(
        lines.iter().any(|line| line["task"] == id && line["error"] == "failed on purpose"),
        "{lines:?}"
    );
}

fn only_narrows_a_runner_to_some_handlers(db: &Db) {
    let (echo, sleep) = (db.add("echo", json!({})), db.add("sleep", json!({"ms": 0})));
    db.cli(&["run", "--once", "--only", "e*"]).ok();
    assert_eq!((db.task(echo).status, db.task(sleep).status), (Status::Succeeded, Status::Pending));
    assert_contains(&db.cli(&["run", "--only", "x*"]).failed(2), "matches none of the handlers");
}

fn the_database_is_the_first_that_is_named(db: &Db) {
    let migrate = |args: &[&str], env: &[(&str, &str)], created: &str| {
        assert!(!db.file(created).exists());
        Output::of(db.stock().args(args).arg("migrate").envs(env.iter().copied()), "").ok();
        assert!(db.file(created).exists(), "{created}");
    };
    let both = [("DATABASE_URL", "borrowed.db"), ("TASKROW_DATABASE_URL", "own.db")];
    assert_contains(
        &Output::of(db.stock().arg("list"), "").failed(1),
        "there is no database at taskrow.db",
    );
    migrate(&[], &[], "taskrow.db");
    migrate(&[], &both[..1], "borrowed.db");
    std::fs::write(db.file("taskrow.toml"), "database = 'file.db'").unwrap();
    migrate(&[], &both[..1], "file.db");
    migrate(&[], &both, "own.db");
    migrate(&["--database", "sqlite://option.db"], &both, "option.db");
}

fn run_installs_nothing_in_a_database_that_only_database_url_names(db: &Db) {
    let run =
        |command: &[&str]| Output::of(db.stock().args(command).env("DATABASE_URL", &db.url), "");
    assert_contains(&run(&["run", "--once"]).failed(1), "taskrow migrate");
    run(&["migrate"]).ok();
    run(&["run", "--once"]).ok();
}

fn wrong_usage_exits_with_2_and_names_the_cause(db: &Db) {
    std::fs::write(db.file("typo.toml"), "[runner]\nconcurency = 5\n").unwrap();
    std::fs::write(db.file("alias.toml"), "handlers.a.alias = 'ecko'").unwrap();
    for (args, cause) in [
        (&["run", "--config", "typo.toml"][..], "typo.toml, line 2: unknown field `concurency`"),
        (&["run", "--config", "alias.toml"], "the nearest is \"echo\""),
        (&["run", "--config", "absent.toml"], "cannot read absent.toml"),
        (&["run", "--database", "redis://localhost"], "unknown database scheme \"redis\""),
        (&["run", "--concurrency", "0"], "0 is not from 1 to"),
        (&["add", "echo", "{a}"], "not JSON"),
        (&["add", "echo", "--in", "30"], "not a duration"),
        (&["list", "--status", "done"], "not one of pending, running"),
    ] {
        assert_contains(&Output::of(db.stock().args(args), "").failed(2), cause);
    }
    assert!(!db.file("taskrow.db").exists());
}

fn a_wrong_login_is_a_clear_error_without_the_password(db: &Db) {
    let mut url = url::Url::parse(&db.url).unwrap();
    url.set_username("nobody_at_all").and(url.set_password(Some("hunter2"))).unwrap();
    let error = Output::of(db.stock().args(["run", "--database", url.as_str()]), "").failed(1);
    assert!(error.contains("cannot connect to") && error.contains(&db.name), "{error}");
    assert!(!error.contains("hunter2"), "{error}");
}

fn completions_complete_commands_and_options_in_bash(db: &Db) {
    std::fs::write(db.file("taskrow.toml"), "not even TOML").unwrap();
    let script = Output::of(db.stock().args(["completions", "bash"]), "").ok();
    let complete = |words: &str| {
        let ask = format!(
            "COMP_WORDS=(taskrow {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); \
             _taskrow taskrow ${{COMP_WORDS[COMP_CWORD]}} ''; echo ${{COMPREPLY[@]}}"
        );
        Output::of(&mut std::process::Command::new("bash"), &format!("{script}\n{ask}")).ok()
    };
    assert_eq!(complete("dem"), "demo");
    assert_eq!(complete("list --par"), "--param");
}

fn stats_prints_counts_and_the_handlers_that_have_tasks(db: &Db) {
    db.add_many(2, "echo", &json!({}));
    db.run_once("");
    db.add("a\u{1b}[2J", json!({}));
    let text = db.cli(&["stats"]).ok();
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_contains(&words, "pending 1 running 0 succeeded 2 failed 0 cancelled 0");
    assert_contains(&words, r"a\u{1b}[2J 1 0 0 0");
    let stats = &json_lines(&db.cli(&["stats", "--format", "json"]).ok())[0];
    assert_eq!(stats["succeeded"], json!({"count": 2, "accuracy": "exact"}));
}

cases!(on [Sqlite]:
    completions_complete_commands_and_options_in_bash,
    stats_prints_counts_and_the_handlers_that_have_tasks,
    the_database_is_the_first_that_is_named,
    wrong_usage_exits_with_2_and_names_the_cause,
    logs_can_be_json,
    add_says_what_its_task_is_waiting_for,
    only_narrows_a_runner_to_some_handlers,
);
cases!(on [Postgres, Mysql]: a_wrong_login_is_a_clear_error_without_the_password);

cases!(
    add_takes_every_option_and_show_reads_it_back,
    add_can_wait_for_the_result,
    list_streams_every_task_newest_first,
    retry_and_cancel_print_how_many_changed,
    retry_ends_the_wait_after_a_failure_and_no_other,
    users_text_stays_text,
    run_installs_nothing_in_a_database_that_only_database_url_names,
);
