//! What the workloads share: the contestants, the rounds and the report.

use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::Instant;

use serde_json::json;
use taskrow::{Client, NewTask};
use tokio::runtime::Runtime;

use crate::scratch::{Kind, Scratch};

pub const NOTE: &str = "order closed because it was not paid within thirty minutes";

/// A named way to get one round's figures.
pub type Contestant<'a> = (String, Box<dyn Fn() -> Vec<f64> + 'a>);

pub fn contestant<'a>(
    name: impl Into<String>,
    round: impl Fn() -> Vec<f64> + 'a,
) -> Contestant<'a> {
    (name.into(), Box::new(round))
}

/// The databases that have a server, or those that `DATABASES` names.
pub fn kinds() -> impl Iterator<Item = Kind> {
    let chosen = std::env::var("DATABASES").ok();
    let is_chosen =
        move |kind: &Kind| chosen.as_ref().is_none_or(|names| names.contains(kind.name()));
    Kind::ALL.into_iter().filter(|kind| kind.is_available()).filter(is_chosen)
}

pub fn wait<T>(future: impl Future<Output = T>) -> T {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    RUNTIME.block_on(future)
}

/// Runs the contestants in turn, round after round, and prints each figure's median and range.
/// Returns each one's name and first median.
pub fn compare(
    title: &str,
    figures: &[&str],
    contestants: &[Contestant<'_>],
) -> Vec<(String, f64)> {
    compare_over(size("ROUNDS", 5) as usize, title, figures, contestants)
}

pub fn compare_over(
    rounds: usize,
    title: &str,
    figures: &[&str],
    contestants: &[Contestant<'_>],
) -> Vec<(String, f64)> {
    let mut results = vec![Vec::new(); contestants.len()];
    for _ in 0..rounds {
        for ((_, round), results) in contestants.iter().zip(&mut results) {
            results.push(round());
        }
    }
    println!("\n| {title} | {} |\n|---|{}", figures.join(" | "), "--:|".repeat(figures.len()));
    let mut medians = Vec::new();
    for ((name, _), results) in contestants.iter().zip(results) {
        let cells = (0..figures.len()).map(|figure| {
            let mut values: Vec<f64> = results.iter().map(|round| round[figure]).collect();
            values.sort_by(f64::total_cmp);
            let (low, median, high) = (values[0], values[rounds / 2], values[rounds - 1]);
            medians.extend((figure == 0).then(|| (name.clone(), median)));
            let digits = if median < 100.0 { 2 } else { 0 };
            format!("{median:.digits$} ({low:.digits$}–{high:.digits$})")
        });
        println!("| {name} | {} |", cells.collect::<Vec<_>>().join(" | "));
    }
    medians
}

/// One of the drivers in `benches/peers`.
pub struct Peer {
    name: &'static str,
    command: &'static [&'static str],
    runs_on: &'static [Kind],
}

pub const PEERS: [Peer; 3] = [
    Peer {
        name: "River",
        command: &["target/release/river"],
        runs_on: &[Kind::Sqlite, Kind::Postgres],
    },
    Peer {
        name: "Graphile Worker RS",
        command: &["target/release/graphile"],
        runs_on: &[Kind::Postgres],
    },
    Peer {
        name: "Graphile Worker for Node",
        command: &["node", "node/graphile.js"],
        runs_on: &[Kind::Postgres],
    },
];

impl Peer {
    /// Each round runs the driver on an empty database, and reads the figures that it prints.
    pub fn enter<'a>(
        &'a self,
        kind: Kind,
        args: String,
        figures: &'a [&str],
    ) -> Option<Contestant<'a>> {
        let round = move || {
            let db = Scratch::new(kind);
            // Graphile swallows SIGTERM.
            let mut command = Command::new("timeout");
            command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/peers"));
            command.args(["-s", "KILL", "90"]).args(self.command).arg(&db.url);
            let output = command.args(args.split(' ')).output().unwrap();
            let said = String::from_utf8_lossy(&output.stderr);
            assert!(output.status.success(), "{} ended with {}: {said}", self.name, output.status);
            let printed: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
            figures.iter().map(|figure| printed[figure].as_f64().unwrap()).collect()
        };
        self.runs_on.contains(&kind).then(|| contestant(format!("{}, tuned", self.name), round))
    }
}

/// A size that the environment may change.
pub fn size(name: &str, usual: u64) -> u64 {
    std::env::var(name).map_or(usual, |size| size.parse().unwrap())
}

pub fn seconds(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64()
}

/// A figure in `/proc/ID/status`, such as `VmRSS`, in MB, while the process lives.
pub fn memory(process: u32, figure: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let kb: f64 = status.split_once(figure)?.1.split_whitespace().nth(1)?.parse().ok()?;
    Some(kb * 1024.0 / 1e6)
}

/// The same parameter that the peers get.
pub fn task(handler: &str, order_id: usize) -> NewTask {
    NewTask::named(handler, &json!({ "order_id": order_id, "note": NOTE, "due_us": 0 }))
}

pub fn echoes(count: usize) -> impl Iterator<Item = NewTask> {
    (0..count).map(|n| task("echo", n))
}

/// A database that holds these tasks.
pub fn filled(kind: Kind, tasks: impl Iterator<Item = NewTask>) -> Scratch {
    let db = Scratch::new(kind);
    fill(&db, tasks);
    db
}

pub fn fill(db: &Scratch, tasks: impl Iterator<Item = NewTask>) {
    let client = wait(Client::migrate(&db.url)).unwrap();
    let mut tasks = tasks.peekable();
    while tasks.peek().is_some() {
        wait(client.enqueue_all(tasks.by_ref().take(10_000))).unwrap();
    }
    if db.kind == Kind::Postgres {
        db.connect().run("VACUUM ANALYZE");
    }
}

/// The stock binary's `run`, with these settings.
pub fn runner(db: &Scratch, settings: &str) -> Command {
    std::fs::write(db.file("taskrow.toml"), settings).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_taskrow"));
    command
        .current_dir(db.folder())
        .args(["run", "--database", &db.process_url()])
        .stderr(Stdio::null());
    command
}

/// The seconds from starting a runner until it has exited, with `count` results committed.
pub fn drain(db: &Scratch, settings: &str, count: usize) -> f64 {
    drain_with(1, db, settings, count)
}

/// The same with several runners. The results are those of the last `count` tasks.
pub fn drain_with(runners: usize, db: &Scratch, settings: &str, count: usize) -> f64 {
    let mut command = runner(db, settings);
    command.arg("--once");
    let seconds = seconds(|| {
        let started: Vec<_> = (0..runners).map(|_| command.spawn().unwrap()).collect();
        started.into_iter().for_each(|mut runner| assert!(runner.wait().unwrap().success()));
    });
    let stored = format!(
        "FROM (SELECT * FROM taskrow ORDER BY id DESC LIMIT {count}) newest \
         WHERE status = 'succeeded' AND (exec_result = exec_param OR exec_handler = 'fail')"
    );
    assert_eq!(db.connect().number("COUNT(*)", &stored), count as i64);
    seconds
}
