//! `import` of CSV that people and spreadsheets write.

use super::{import, list_tasks};
use crate::support::{Db, Output, assert_contains};

const JSON: &str = r#"
{"exec_handler": "a", "exec_param": {"n": 9007199254740993, "x": 1.10}, "task_key": "00123", "task_type": "é語", "priority": -3, "run_at": "2030-03-25 17:30"}
{"exec_handler": "b", "task_key": "C:\\temp, \"x\"\ny", "run_at": "2030-01-02T09:00:00Z"}"#;

const ROWS: [[&str; 6]; 3] = [
    ["exec_handler", "exec_param", "task_key", "task_type", "run_at", "priority"],
    ["a", r#""{""n"": 9007199254740993, ""x"": 1.10}""#, "00123", "é語", "2030-03-25 17:30", "-3"],
    ["b", "", "\"C:\\temp, \"\"x\"\"\ny\"", "", "2030-01-02T09:00:00Z", ""],
];

fn build_csv(delimiter: &str, terminator: &str) -> String {
    ROWS.map(|row| row.join(delimiter) + terminator).concat()
}

fn csv_adds_the_same_tasks_as_json_however_it_was_saved(db: &Db) {
    import(db, JSON).ok();
    let expected = list_tasks(db);
    let plain = build_csv(",", "\n");
    let texts = [
        plain.clone(),
        plain.trim_end().into(),
        plain.replace('\n', "\r"),
        format!("\u{feff}{}", plain.replace('\n', "\r\n")),
        plain.replace("exec_handler,exec_param,task_key", "\"Exec Handler\", EXEC_PARAM ,taskKey"),
        plain.replace(",-3", ",\u{2212}3.00"),
        build_csv(";", "\n"),
        build_csv("\t", "\n"),
        build_csv(" , ", "\n"),
        build_csv(",", ",,\n"),
        format!("sep=;\r\n{}", build_csv(";", "\r\n")),
        format!("\n;;;\n{}", build_csv(";", "\n\n  \n;;;;;\n")),
    ];
    let utf16 = format!("\u{feff}{}", build_csv("\t", "\r\n"));
    let utf16 = [u16::to_le_bytes, u16::to_be_bytes]
        .map(|to_bytes| utf16.encode_utf16().flat_map(to_bytes).collect());
    for file in texts.map(String::into_bytes).into_iter().chain(utf16) {
        db.sql().run("DELETE FROM taskrow");
        assert_eq!(import(db, &file).ok(), "2");
        assert_eq!(list_tasks(db), expected, "{}", file.escape_ascii());
    }
    db.sql().run("DELETE FROM taskrow");
    Output::of(db.stock().args(["import", "-", "--database", &db.url]), &plain).ok();
    assert_eq!(list_tasks(db), expected);
    assert_eq!(import(db, "exec_handler,exec_param\r\n").ok(), "0");
}

fn an_unambiguous_date_is_imported_in_any_common_format(db: &Db) {
    let times = [
        "2030/3/25 17:30",
        "25.03.2030 17:30:00",
        "25/03/2030 17:30",
        "3/25/2030 5:30 PM",
        "25 Mar 2030 17:30",
        "25-Mar-2030 17:30",
        "March 25, 2030 5:30:00 pm",
        "2030年3月25日 17:30",
        "2030/03/25 12:00Z",
        "1900670400",
    ];
    let rows = times.map(|time| format!("echo;{time}\n")).concat();
    let imported = import(db, format!("exec_handler;run_at\n{rows}"));
    assert_contains(&imported.err, "read as local time; line 2 is 2030-03-25 17:30:00+05:30");
    assert_eq!(imported.ok(), "10");
    for (task, time) in list_tasks(db).iter().zip(times) {
        assert_eq!(task["run_at"], "2030-03-25T12:00:00Z", "{time}");
    }
    let imported = import(db, "exec_handler,run_at\na,2030-03-25 07:00-05:00\nb,1900670400");
    assert_eq!((&*imported.err, &*imported.out), ("", "2\n"));
}

fn an_unambiguous_quantity_is_imported_in_any_common_format(db: &Db) {
    let cells = ["1800000.0", "1.8e+06", "1,800,000", "1.800.000", "1\u{a0}800\u{a0}000"];
    let rows = cells.map(|cell| format!("echo;{cell}\n")).concat();
    assert_eq!(import(db, format!("exec_handler;max_attempts\n{rows}")).ok(), "5");
    assert_eq!(db.count("max_attempts = 1800000"), 5);
}

fn an_ambiguous_or_damaged_cell_is_rejected_with_its_line_and_value(db: &Db) {
    for (column, cell, expected) in [
        ("run_at", "01/02/2030", "ambiguous (2030-02-01 or 2030-01-02); expected a time such as"),
        ("run_at", "25/03/30", "expected a time"),
        ("run_at", "47485.375", "format the column as yyyy-mm-dd"),
        ("run_at", "1.9E+12", "not exact Unix seconds"),
        ("task_key", "1.23E+17", "format the column as text"),
        ("request_id", "1,23E+17", "format the column as text"),
        ("exec_param", "1.23E+17", "format the column as text"),
        ("serial_key", "123.0", "number formatting"),
        ("task_key", "1,234,567", "number formatting"),
        ("task_key", "#N/A", "correct the formula"),
        ("task_key", "NULL", "leave the cell empty"),
        ("task_key", "'+49151", "remove the escape"),
        ("task_key", "task_key", "repeated header"),
        ("id", "1.23E+5", "all of its digits"),
        ("after_ids", "[1.23E+17]", "all of its digits"),
        ("after_ids", "7", "expected an array of ids"),
        ("max_attempts", "1.000", "expected a whole number"),
        ("delay_ms", "1.23E+11", "expected a whole number"),
        ("exec_param", "{“a”: 1}", "straight double quotes"),
        ("exec_param", "hello", "the cell is not JSON"),
        ("exec_param", r#""{\"a\":7}""#, "double-encoded"),
        ("status", "succeeded", "a new task has status"),
    ] {
        let quoted = cell.replace('"', "\"\"");
        let file =
            format!("exec_handler;{column}\r\n\"a\r\nb\";\r\n\r\necho;\"{quoted}\"\r\necho;");
        let error = import(db, file).failed(2);
        assert_contains(&error, "nothing was imported: line 5: ");
        for part in [column, expected].into_iter().chain((column != "status").then_some(cell)) {
            assert_contains(&error, part);
        }
    }
    assert_eq!(db.count("1 = 1"), 0);
}

fn a_malformed_file_is_rejected_with_its_line(db: &Db) {
    let add_header = |row: &[u8]| [b"exec_handler,task_key\necho,a\n", row, b"\necho,b\n"].concat();
    for (file, expected) in [
        (b"Orders\n\nexec_handler\necho".to_vec(), "line 1: expected a JSON object, a JSON array"),
        (b"// orders\n{\"exec_handler\": \"echo\"}".to_vec(), "remove any title, comment"),
        (b"\nexec_handler,priorty\necho,1".to_vec(), "line 2: unknown column \"priorty\""),
        (
            b"exec_handler,task_key,Task Key".to_vec(),
            "line 1: the header has the column task_key twice",
        ),
        (b",exec_handler\n0,echo".to_vec(), "line 2: column 1 has the value \"0\" but no name"),
        (add_header(b"echo,c,d"), "line 3: column 3 has the value \"d\" but no name"),
        (add_header(b"echo"), "line 3: the header has 2 columns but the row \"echo\" has 1"),
        (add_header(b",c"), "line 3: exec_handler is missing"),
        (add_header(b"Total,"), "line 3: exec_handler is \"Total\": this looks like a totals row"),
        (add_header(b"echo,caf\xe9"), "line 3: \"caf\\xe9\" is not UTF-8; save the file as UTF-8"),
        (add_header(b"echo,\"c"), "line 3: a quoted cell has no closing quote"),
        (add_header(b"echo,\"c\"d\""), "line 3: a quoted cell has text after its closing quote"),
        (add_header(&[b','; 20_000]), "line 3: the row has more than 16384 cells"),
        (add_header(&vec![b'x'; 33 << 20]), "line 3: the row is over 32 MiB"),
    ] {
        assert_contains(&import(db, file).failed(2), expected);
    }
    assert_eq!(db.count("1 = 1"), 0);
}

cases!(on [Sqlite]:
    csv_adds_the_same_tasks_as_json_however_it_was_saved,
    an_unambiguous_date_is_imported_in_any_common_format,
    an_unambiguous_quantity_is_imported_in_any_common_format,
    an_ambiguous_or_damaged_cell_is_rejected_with_its_line_and_value,
    a_malformed_file_is_rejected_with_its_line,
);
