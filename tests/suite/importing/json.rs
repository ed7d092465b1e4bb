//! `import` of JSON.

use serde_json::{Value, json};

use super::import;
use crate::support::{Db, Output, assert_contains};

fn every_column_is_read_and_the_parameter_keeps_its_digits(db: &Db) {
    let parent = db.add("echo", json!({}));
    let param = r#"{"n": 9007199254740993, "big": 123456789012345678901234567890, "x": 1.10}"#;
    let file = format!(
        r#"{{"exec_handler": "echo", "exec_param": {param}, "task_type": "order", "status": "pending", "retry_times": 0, "run_at": "2030-01-01 09:00", "priority": -3.0, "max_attempts": "2", "task_key": 7, "request_id": "r", "serial_key": "s", "after_ids": ["{parent}"]}}
{{"exec_handler": "echo", "exec_param": null, "delay_ms": 60000, "task_key": null}}
{{"exec_handler": "echo", "request_id": "r"}}"#
    );
    let imported = import(db, file);
    assert_contains(&imported.err, "skipped 1 whose task_key or request_id is taken");
    assert_eq!(imported.ok(), "2");
    let id = |condition: &str| db.sql().number("id", &format!("FROM taskrow WHERE {condition}"));
    let task = db.task(id(
        "task_key = '7' AND request_id = 'r' AND serial_key = 's' AND task_type = 'order'",
    ));
    assert_eq!((task.exec_param.as_str(), task.priority, task.max_attempts), (param, -3, Some(2)));
    assert_eq!(
        (task.run_at.unwrap().to_rfc3339(), task.parents()),
        ("2030-01-01T03:30:00+00:00".into(), vec![parent])
    );
    let delayed = db.task(id("exec_param = 'null'"));
    let delay = delayed.run_at.unwrap() - delayed.created_at.unwrap();
    assert!(delay.num_milliseconds().abs_diff(60_000) < 5, "{delay}");
}

fn a_file_reads_the_same_however_it_was_saved(db: &Db) {
    let (a, b) = (r#"{"exec_handler": "a", "task_type": "é語"}"#, r#"{"exec_handler": "b"}"#);
    let utf16 =
        format!("\u{feff}{a}\r\n{b}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let texts = [
        format!("{a}\n{b}"),
        format!("\u{feff}\r\n{a}  \r\n\r\n\t{b}\r\n\r\n"),
        format!("{}\n{b}\n", a.replace(", ", ",\n  ")),
        format!("\n[\n  {a},\n  {b}\n]\n"),
    ];
    for file in texts.map(String::into_bytes).into_iter().chain([utf16]) {
        assert_eq!(import(db, file).ok(), "2");
        let rows = db.sql().select("exec_handler || task_type", "FROM taskrow ORDER BY id");
        assert_eq!(rows, ["aé語", "bdefault"]);
        db.sql().run("DELETE FROM taskrow");
    }
    assert_eq!(Output::of(db.stock().args(["import", "-", "--database", &db.url]), a).ok(), "1");
    assert_eq!(import(db, "\n").ok(), "0");
}

fn a_bad_line_is_named_and_nothing_is_added(db: &Db) {
    let good = "{\"exec_handler\": \"echo\"}\r\n".repeat(1100) + "\n";
    let with = |rest: &str| format!(r#"{{"exec_handler": "echo", {rest}}}"#).into_bytes();
    for (line, cause) in [
        (br#"{"exec_handler": "echo""#.to_vec(), "not a JSON object"),
        (br#"{"exec_param": {}}"#.to_vec(), "exec_handler is missing"),
        (b"{\"exec_handler\": \"caf\xe9\"}".to_vec(), "save the file as UTF-8"),
        (b"// orders".to_vec(), "JSON has no comments"),
        (with(r#""priority": NaN"#), "JSON has no NaN"),
        (with(""), "a comma too many"),
        (b"[1]".to_vec(), "a task is a JSON object"),
        (with(r#""priorty": 1"#), "unknown field `priorty`"),
        (with(r#""priority": 1.5"#), "priority is 1.5: expected a whole number"),
        (with(r#""task_key": 1.23E+17"#), "task_key is 1.23E+17: a floating-point number"),
        (with(r#""priority": 11"#), "priority_is_from_minus_10_to_10"),
        (with(r#""status": "cancelled""#), "a new task has status"),
        (with(r#""run_at": "01/02/2030""#), "expected a time"),
        (with(r#""run_at": "1960-01-01""#), "after 1970"),
        (with(r#""run_at": "2030-01-01", "delay_ms": 1"#), "not both"),
        (with(r#""id": 9, "after_ids": [1]"#), "no earlier task of this file"),
        (with(&format!(r#""exec_param": "{}""#, "x".repeat(8 << 20))), "8 MiB"),
    ] {
        let error = import(db, [good.as_bytes(), &line, b"\n", good.as_bytes()].concat()).failed(2);
        assert_contains(&error, "nothing was imported: line 1102: ");
        assert_contains(&error, cause);
        assert_eq!(db.count("1 = 1"), 0);
    }
}

fn double_encoding_is_rejected_unless_the_object_is_an_export(db: &Db) {
    let param = json!(r#"{"order_id":7}"#);
    let id = db.add("echo", param.clone());
    let export = db.cli(&["list", "--format", "json"]).ok();
    let mut table_dump: Value = serde_json::from_str(&export).unwrap();
    table_dump["delay_ms"] = Value::Null;
    let site = db.site("serve", "");
    for (object, column) in [
        (json!({ "exec_handler": "echo", "exec_param": param }), "exec_param"),
        (json!({ "exec_handler": "echo", "exec_param": " [1, 2]\n" }), "exec_param"),
        (json!({ "id": id, "exec_handler": "echo", "exec_param": param }), "exec_param"),
        (table_dump, "exec_param"),
        (json!({ "exec_handler": "echo", "after_ids": "[1]" }), "after_ids"),
    ] {
        let object = object.to_string();
        for error in [import(db, &object).failed(2), site.post("/api/tasks", &object).error(400)] {
            assert_contains(&error, &format!("{column} is \""));
            assert_contains(&error, "double-encoded");
            assert_contains(&error, "write the object or array itself");
        }
    }
    assert_eq!(db.count("1 = 1"), 1);

    assert_eq!(import(db, &export).ok(), "1");
    site.post("/api/tasks", &export).json(201);
    let params = db.sql().select("exec_param", "FROM taskrow");
    assert_eq!(params, vec![param.to_string(); 3]);
}

fn an_ordinary_string_parameter_is_imported(db: &Db) {
    let params = ["hello", "7", "null", "[urgent] call back", "{name}", ""].map(|text| json!(text));
    let tasks = params.iter().map(|param| json!({ "exec_handler": "echo", "exec_param": param }));
    assert_eq!(import(db, Value::from_iter(tasks).to_string()).ok(), "6");
    let stored = db.sql().select("exec_param", "FROM taskrow ORDER BY id");
    assert_eq!(stored, params.map(|param| param.to_string()));
}

cases!(on [Sqlite]:
    a_file_reads_the_same_however_it_was_saved,
    double_encoding_is_rejected_unless_the_object_is_an_export,
    an_ordinary_string_parameter_is_imported,
);
cases!(
    every_column_is_read_and_the_parameter_keeps_its_digits,
    a_bad_line_is_named_and_nothing_is_added
);
