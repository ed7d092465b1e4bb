//! The audit on a table of five million rows. `ROWS` sets another size.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use taskrow::{Client, Filter};

use crate::rig::{self, Contestant, NOTE, compare, contestant, wait};
use crate::scratch::{Kind, Scratch};

const DAYS: u64 = 30;

pub fn rows() -> u64 {
    rig::size("ROWS", 5_000_000)
}

pub fn run() {
    for kind in rig::kinds() {
        let db = filled(kind, rows());
        let title = |what| format!("{what}, {} rows on {}", rows(), kind.name());
        compare(&title("commands"), &["ms"], &commands(&db));
        compare(&title("calls"), &["ms"], &calls(&wait(Client::connect(&db.url)).unwrap()));
        let export = |format| contestant(format!("`--format {format}`"), export(&db, format));
        // Each reads the whole table, and is there for its memory.
        rig::compare_over(
            1,
            &title("export"),
            &["rows/s", "peak MB"],
            &["json", "csv"].map(export),
        );
        // Last, because it adds rows.
        crate::pages::run(&db, title);
    }
}

/// A month of orders over 20 handlers, task `n` with `order_id` n. One in 200 has failed, with its
/// attempt, and one in 1,000 was cancelled. One in 500, of every age, is pending: half are due.
/// One in 10 has the key `order-n`.
pub fn filled(kind: Kind, rows: u64) -> Scratch {
    let db = Scratch::new(kind);
    wait(Client::migrate(&db.url)).unwrap();
    let join = |parts: &[&str]| match kind {
        Kind::Mysql => format!("CONCAT({})", parts.join(", ")),
        _ => format!("({})", parts.join(" || ")),
    };
    let (is_failed, is_cancelled, is_pending) = ("n % 200 = 7", "n % 1000 = 11", "n % 500 = 13");
    let age = format!("({rows} - n) * {:.6}", (DAYS * 86_400) as f64 / rows as f64);
    let (created, ended) = (kind.ago(&format!("{age} + 1")), kind.ago(&age));
    let never_ran = format!("{is_cancelled} OR {is_pending}");
    let if_succeeded =
        |value: &str| format!("CASE WHEN NOT ({is_failed} OR {never_ran}) THEN {value} END");
    let cells = [
        ("task_type", "'order'".into()),
        ("exec_handler", join(&["'shop.step_'", "(n % 997 % 20)"])),
        ("exec_param", join(&[r#"'{"order_id":'"#, "n", &format!(r#"',"note":"{NOTE}"}}'"#)])),
        (
            "status",
            format!(
                "CASE WHEN {is_failed} THEN 'failed' WHEN {is_cancelled} THEN 'cancelled' WHEN {is_pending} THEN 'pending' ELSE 'succeeded' END"
            ),
        ),
        (
            "run_at",
            format!("CASE WHEN n % 1000 = 13 THEN {} ELSE {created} END", kind.ago("-86400")),
        ),
        ("task_key", format!("CASE WHEN n % 10 = 7 THEN {} END", join(&["'order-'", "n"]))),
        ("exec_result", if_succeeded(r#"'{"code":0}'"#)),
        (
            "last_error",
            format!(
                "CASE WHEN {is_failed} THEN {} END",
                join(&["'order '", "n", "' was declined'"])
            ),
        ),
        ("created_at", created.clone()),
        ("started_at", format!("CASE WHEN NOT ({never_ran}) THEN {ended} END")),
        ("finished_at", format!("CASE WHEN NOT ({is_pending}) THEN {ended} END")),
        ("succeeded_at", if_succeeded(&ended)),
        ("attempts", format!("CASE WHEN {never_ran} THEN 0 ELSE 1 END")),
    ];
    let (columns, values): (Vec<&str>, Vec<String>) = cells.into_iter().unzip();
    db.fill(1..=rows, &columns.join(", "), &values.join(", "));
    let mut sql = db.connect();
    sql.run(
        "INSERT INTO taskrow_history (task_id, attempt, started_at, finished_at, outcome, error) \
         SELECT id, 1, started_at, finished_at, 'failed', last_error FROM taskrow WHERE mark = 3",
    );
    if kind == Kind::Postgres {
        sql.run("VACUUM ANALYZE");
    }
    db
}

/// Each from the start of the process to its exit, connecting included.
fn commands(db: &Scratch) -> Vec<Contestant<'_>> {
    let lines = [
        "list",
        "list --status failed",
        "list --status pending",
        "list --status running",
        "list --status failed --handler shop.step_3",
        "list --status failed --error declined",
        "list --key order-7",
        "list --result code=0",
        "show 7",
        "stats",
    ];
    let run = |line: &str| assert!(command(db, line).output().unwrap().status.success(), "{line}");
    lines.map(|line| timed(&format!("`{line}`"), move || run(line))).into()
}

fn calls(client: &Client) -> Vec<Contestant<'_>> {
    let search = |name, value| {
        let filter = Filter::from_pairs([(name, value)]).unwrap();
        timed(&format!("`search`, {name} {value}"), move || {
            assert!(wait(client.search(&filter, 50)).unwrap().tasks.is_empty());
        })
    };
    let activity = |hours: u64| {
        let window = Duration::from_secs(hours * 3600);
        timed(&format!("`activity`, {hours} h"), move || _ = wait(client.activity(window)).unwrap())
    };
    let to_the_end = timed("`tasks`, to the end of the table, param order_id=12345", || {
        let filter = Filter::from_pairs([("param", "order_id=12345")]).unwrap();
        assert_eq!(wait(client.tasks(&filter, 50)).unwrap().len(), 1);
    });
    vec![
        search("param", "order_id=7"),
        search("text", "nowhere"),
        search("handler", "absent"),
        activity(1),
        activity(24 * DAYS),
        to_the_end,
    ]
}

fn export<'a>(db: &'a Scratch, format: &'a str) -> impl Fn() -> Vec<f64> + 'a {
    move || {
        let began = Instant::now();
        let mut list = command(db, &format!("list --limit 0 --format {format}"));
        let mut child = list.stdout(Stdio::piped()).spawn().unwrap();
        let mut out = BufReader::with_capacity(1 << 16, child.stdout.take().unwrap());
        let (mut lines, mut peak) = (0, 0.0);
        while out.skip_until(b'\n').unwrap() > 0 {
            lines += 1;
            if lines % 10_000 == 0 {
                peak = rig::memory(child.id(), "VmHWM").unwrap_or(peak);
            }
        }
        assert!(child.wait().unwrap().success());
        assert_eq!(lines, rows() + u64::from(format == "csv"));
        vec![rows() as f64 / began.elapsed().as_secs_f64(), peak]
    }
}

pub fn command(db: &Scratch, line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_taskrow"));
    command.current_dir(db.folder()).args(line.split(' ')).args(["--database", &db.process_url()]);
    command
}

pub fn timed<'a>(name: &str, work: impl Fn() + 'a) -> Contestant<'a> {
    contestant(name, move || vec![1000.0 * rig::seconds(&work)])
}
