//! A row that could never run as meant is refused by its INSERT.

use serde_json::json;
use taskrow::{Error, NewTask};

use crate::support::{Db, Kind, assert_contains, wait};

fn nested(depth: usize) -> String {
    format!("'{}1{}'", "[".repeat(depth), "]".repeat(depth))
}

fn text(characters: usize) -> String {
    format!("'{}'", "é".repeat(characters))
}

fn each_bad_value_is_refused_with_its_reason(db: &Db) {
    if db.kind == Kind::Mysql {
        db.sql().run("SET sql_mode = ''");
    }
    let broken_json = db.kind.pick("exec_param_is_json", "type json", "exec_param_is_json");
    let mut refusals = vec![
        ("exec_param", "'{\"a\": }'".into(), broken_json),
        ("exec_param", "''".into(), broken_json),
        ("exec_param", nested(32), "31_deep"),
        ("exec_param", format!("'\"{}\"'", "x".repeat(8 << 20)), "8_mib"),
        ("status", "'PENDING'".into(), "status_is_known"),
        ("status", "'pending '".into(), "status_is_known"),
        ("status", "'running'".into(), "only_a_runner_sets_running"),
        ("retry_times", "-1".into(), "retry_times"),
        ("priority", "11".into(), "priority"),
        ("max_attempts", "0".into(), "max_attempts"),
        ("task_type", text(101), "task_type"),
        ("task_type", text(500), "task_type"),
        ("task_key", text(256), "task_key"),
        ("task_key", "''".into(), "task_key"),
        ("request_id", text(256), "request_id"),
        ("serial_key", text(256), "serial_key"),
        ("after_ids", "'7'".into(), "after_ids"),
        ("after_ids", "'[\"seven\"]'".into(), "after_ids"),
        ("run_at", "NULL".into(), "run_at"),
        ("run_at", "'infinity'".into(), "run_at"),
        ("delay_ms", "999999999999999".into(), db.kind.pick("delay_ms", "run_at", "run_at")),
    ];
    match db.kind {
        Kind::Sqlite => {
            let misread = [
                "'15:00'",
                "20270102",
                "'2027-01-02'",
                "'2027-02-31 10:00'",
                "'now'",
                "20270102150000",
            ];
            refusals.extend(misread.map(|time| ("run_at", time.into(), "run_at")));
        }
        Kind::Postgres => refusals.push(("exec_param", r#"'"\u0000"'"#.into(), "Unicode")),
        Kind::Mysql => refusals.push(("run_at", "'2200-01-01 00:00:00'".into(), "run_at")),
    }
    let verbs = db.kind.pick(&["INSERT", "INSERT OR IGNORE"][..], &["INSERT"], &["INSERT"]);
    for verb in verbs {
        for (column, value, reason) in &refusals {
            let insert =
                format!("{verb} INTO taskrow (exec_handler, {column}) VALUES ('echo', {value})");
            assert_contains(
                &db.sql().try_run(&insert).expect_err(&format!("{insert:.200}")),
                reason,
            );
        }
        for handler in ["''".into(), "NULL".into(), text(201)] {
            let insert = format!("{verb} INTO taskrow (exec_handler) VALUES ({handler})");
            assert_contains(&db.sql().try_run(&insert).unwrap_err(), "exec_handler");
        }
    }
    assert_eq!(db.count("1 = 1"), 0);
}

fn values_at_their_limits_are_kept_whole(db: &Db) {
    let values = [text(200), text(100), text(255), nested(31), "-10".into()];
    let task = db.task(
        db.insert("exec_handler, task_type, task_key, exec_param, priority", &values.join(", ")),
    );
    let lengths = [&task.exec_handler, &task.task_type, &task.task_key.unwrap()]
        .map(|text| text.chars().count());
    assert_eq!(
        (lengths, task.exec_param.as_str().len(), task.priority),
        ([200, 100, 255], 63, -10)
    );
}

fn an_update_cannot_break_a_parameter(db: &Db) {
    let id = db.add("fail", json!({}));
    db.run_once("");
    assert!(db.sql().try_run("UPDATE taskrow SET exec_param = '{'").is_err());
    assert_eq!(db.task(id).exec_param.as_str(), "{}");
}

fn an_update_that_would_have_no_effect_is_rejected(db: &Db) {
    let plain = db.insert("exec_handler", "'elsewhere'");
    let columns = "exec_handler, delay_ms, serial_key, after_ids";
    let full = db.insert(columns, &format!("'echo', 60000, 's', '[{plain}]'"));
    db.run_once("");
    for (column, value) in [("delay_ms", "5"), ("serial_key", "'S'"), ("after_ids", "'[]'")] {
        for (id, value) in [(plain, value), (full, value), (full, "NULL")] {
            let update = format!("UPDATE taskrow SET {column} = {value} WHERE id = {id}");
            assert_contains(
                &db.sql().try_run(&update).unwrap_err(),
                &format!("{column}_is_immutable"),
            );
        }
    }
    // An ORM writes every column.
    db.update(
        full,
        &format!("delay_ms = 60000, serial_key = 's', after_ids = '[{plain}]', priority = 1"),
    );
    assert_eq!(db.task(full).priority, 1);
}

fn the_client_adds_all_or_none_and_says_why(db: &Db) {
    let good = || NewTask::named("echo", &1);
    for (bad, reason) in [
        (good().priority(11), "priority"),
        (good().key("k".repeat(300)), "task_key"),
        (good().delay(std::time::Duration::MAX), "run_at"),
        (NewTask::from_json("echo", "{'a': 1}"), "not JSON: key must be a string"),
        (NewTask::named("echo", &"x".repeat(8 << 20)), "8 MiB"),
    ] {
        let tasks = std::iter::repeat_with(good).take(300).chain([bad]);
        let error = wait(db.client().enqueue_all(tasks)).unwrap_err();
        std::assert_matches!(error, Error::Refused(_));
        assert_contains(&error.to_string(), reason);
    }
    assert_eq!(db.count("1 = 1"), 0);
}

fn a_producer_needs_only_the_insert_privilege(db: &Db) {
    let user = &db.name;
    let (create, become_user, drop) = match db.kind {
        Kind::Postgres => (
            format!("CREATE ROLE {user} LOGIN"),
            "",
            format!("DROP OWNED BY {user}; DROP ROLE {user}"),
        ),
        _ => (
            format!("CREATE USER {user}@'127.0.0.1'"),
            "@'127.0.0.1'",
            format!("DROP USER {user}@'127.0.0.1'"),
        ),
    };
    db.sql().run(&format!("{create}; GRANT INSERT ON taskrow TO {user}{become_user}"));
    let mut url = url::Url::parse(&db.url).unwrap();
    url.set_username(user).and(url.set_password(None)).unwrap();
    let inserted = crate::support::Sql::open(url.as_str())
        .try_run("INSERT INTO taskrow (exec_handler, delay_ms, task_key) VALUES ('echo', 5, 'k')");
    db.sql().run(&drop);
    assert_eq!((inserted, db.count("task_key = 'k'")), (Ok(()), 1));
}

cases!(on [Postgres, Mysql]: a_producer_needs_only_the_insert_privilege);

cases!(
    each_bad_value_is_refused_with_its_reason,
    values_at_their_limits_are_kept_whole,
    an_update_cannot_break_a_parameter,
    an_update_that_would_have_no_effect_is_rejected,
    the_client_adds_all_or_none_and_says_why,
);
