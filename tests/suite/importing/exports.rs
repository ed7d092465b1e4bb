//! What `list` and `show` export, and importing it again.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use taskrow::{NewTask, Status};

use super::{import, import_with, list_tasks};
use crate::support::{Db, assert_contains};

fn an_export_is_copied_in_its_order_with_its_dependencies(db: &Db) {
    let task = |n: u8| NewTask::from_json("echo", format!("[{n}, 9007199254740993]"));
    let first = db.enqueue(task(1).serial_key("s"));
    db.run_once("");
    let second = db.enqueue(task(2).serial_key("s"));
    let last = db.enqueue(task(3).after([first, second]));
    let imported = import_with(db, db.cli(&["list", "--format", "json"]).ok(), &["--rerun"]);
    assert_contains(&imported.err, "1 of the file's tasks had finished");
    assert_eq!(imported.ok(), "3");
    let ids = db.sql().select("id", &format!("FROM taskrow WHERE id > {last} ORDER BY taskrow.id"));
    let copies: Vec<_> = ids.iter().map(|id| db.task(id.parse().unwrap())).collect();
    for (copy, original) in copies.iter().zip([first, second, last]) {
        assert_eq!(
            (&copy.exec_param, copy.status),
            (&db.task(original).exec_param, Status::Pending)
        );
    }
    assert_eq!(copies[2].parents(), [copies[0].id, copies[1].id]);
}

fn what_show_prints_can_be_imported(db: &Db) {
    let id = db.add("echo", json!([7]));
    assert_eq!(import(db, db.cli(&["show", &id.to_string(), "--format", "json"]).ok()).ok(), "1");
    assert_eq!(db.count("exec_param = '[7]'"), 2);
}

fn no_cell_of_an_export_is_a_formula_whatever_the_list_separator(db: &Db) {
    for text in ["=1+1", " +1+1", "-inf", "@A1", "＝1", "a;=1+1;", "a\n=1+1", "a;\"=1+1\"", "\t=1"]
    {
        db.enqueue(NewTask::named("echo", &json!({})).task_type(text).priority(-3));
    }
    let export = db.cli(&["list", "--format", "csv"]).ok();
    for cell in export.split([',', ';', '\n']).map(|cell| cell.trim_start_matches([' ', '"'])) {
        assert!(
            cell == "-3" || !cell.starts_with(['=', '+', '-', '@', '＝', '\t']),
            "{cell:?} in {export}"
        );
    }
    let rows: Vec<_> =
        csv::Reader::from_reader(export.as_bytes()).into_records().map(Result::unwrap).collect();
    assert_eq!((rows.len(), &rows[8][1], &rows[8][7]), (9, "'=1+1", "-3"));
}

fn a_csv_export_round_trips_to_the_same_tasks(db: &Db) {
    let texts = [
        "=1+1",
        "'=1+1",
        "+4915112345678",
        "-3",
        "a;=1;'@b\n-c",
        " padded ",
        "a\tb\r\n\u{1b}[0m\u{202e}",
        r"C:\temp\u{9}",
        "1.23E+17",
        "12.0",
        "00123",
        "NULL",
        "Total",
        "'",
        "é語, \"quoted\"",
    ];
    let run_at = SystemTime::UNIX_EPOCH + Duration::from_micros(1_900_000_000_123_456);
    let mut ids = Vec::new();
    for text in texts {
        let task = NewTask::named(text, &json!([text, 9007199254740993_i64])).task_type(text);
        let task = task.key(text).request_id(text).serial_key(text).run_at(run_at);
        ids.push(db.enqueue(task.priority(-3).max_attempts(2).after(ids.last().copied())));
    }
    for param in [r#""{\"order_id\":7}""#, r#""=1""#, "null", "-1.10", "1e+17", "[\n  -1,\n  2\n]"]
    {
        db.enqueue(NewTask::from_json("echo", param).task_type(""));
    }
    let originals = list_tasks(db);
    let export = db.cli(&["list", "--format", "csv"]).ok();
    for file in [export.clone(), format!("\u{feff}{}", export.replace('\n', "\r\n"))] {
        db.sql().run("DELETE FROM taskrow");
        assert_eq!(import(db, file).ok(), "21");
        assert_eq!(list_tasks(db), originals);
    }
}

fn a_succeeded_cancelled_or_running_task_needs_rerun(db: &Db) {
    let id = db.add("echo", json!({}));
    let json = db.cli(&["list", "--format", "json"]).ok();
    let csv = db.cli(&["list", "--format", "csv"]).ok();
    let (header, csv) = csv.split_once('\n').unwrap();
    for (first_line, row, id_prefix) in [("", &*json, "{\"id\":"), (header, csv, "")] {
        let build_export = |statuses: &[&str]| {
            let rows = statuses.iter().enumerate().map(|(index, status)| {
                let fields = row.strip_prefix(&format!("{id_prefix}{id}")).unwrap();
                format!("\n{id_prefix}{}{}", 100 - index, fields.replace("pending", status))
            });
            first_line.to_owned() + &rows.collect::<String>()
        };
        db.sql().run("DELETE FROM taskrow");
        for status in ["succeeded", "cancelled", "running"] {
            let error =
                import(db, build_export(&["failed", status, "pending", "succeeded"])).failed(2);
            assert_contains(&error, &format!("nothing was imported: line 3: status is {status}"));
            assert_contains(&error, "has 2 tasks");
            assert_contains(&error, "pass --rerun");
        }
        assert_eq!(db.count("1 = 1"), 0);
        assert_eq!(import(db, build_export(&["failed", "pending"])).ok(), "2");
        let export = build_export(&["succeeded", "cancelled", "running"]);
        assert_eq!(import_with(db, export, &["--rerun"]).ok(), "3");
        assert_eq!(db.count("status = 'pending'"), 5);
    }
}

fn the_api_and_a_shown_task_need_rerun_too(db: &Db) {
    let id = db.add("echo", json!({}));
    db.run_once("");
    let shown = db.cli(&["show", &id.to_string(), "--format", "json"]).ok();
    assert_contains(&import(db, &shown).failed(2), "line 1: status is succeeded");

    let site = db.site("serve", "");
    let mut cancelled: Value = serde_json::from_str(&shown).unwrap();
    cancelled["status"] = "cancelled".into();
    cancelled["dependent_count"] = 2.into();
    let array = format!(r#"[{{"exec_handler": "echo"}}, {cancelled}, {shown}]"#);
    for (query, body, expected) in [
        ("", &shown, "status is succeeded; the input has 1 task "),
        ("?rerun=false", &shown, "pass ?rerun=true"),
        ("", &array, "index 1: status is cancelled; the input has 2 tasks"),
        ("?rerun=yes", &array, "rerun is \"yes\"; expected true or false"),
        ("?rerun=true&rerun=false", &array, "rerun more than once"),
        ("?retry=true", &array, "unknown query parameter \"retry\""),
    ] {
        assert_contains(&site.post(&format!("/api/tasks{query}"), body).error(400), expected);
    }
    assert_eq!(db.count("1 = 1"), 1);
    site.post("/api/tasks?rerun=true", &shown).json(201);
    site.post("/api/tasks?rerun=true", &array).json(201);
    site.post("/api/tasks", &cancelled.to_string().replace("cancelled", "failed")).json(201);
    assert_eq!(db.count("status = 'pending'"), 5);
}

cases!(on [Sqlite]:
    what_show_prints_can_be_imported,
    no_cell_of_an_export_is_a_formula_whatever_the_list_separator,
    a_succeeded_cancelled_or_running_task_needs_rerun,
    the_api_and_a_shown_task_need_rerun_too,
);
cases!(
    an_export_is_copied_in_its_order_with_its_dependencies,
    a_csv_export_round_trips_to_the_same_tasks
);
