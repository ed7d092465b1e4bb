//! The runner that the tests start: a user's binary with the stock handlers, the shop, and
//! handlers that misbehave on request and keep a ledger of their own.

use std::fs::File;
use std::io::Write;
use std::process::ExitCode;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use diesel::connection::SimpleConnection;
use serde::Deserialize;
use serde_json::value::RawValue;
use taskrow::{
    Context, Failure, HandlerResult, NewTask, Param, Program, TaskConnection, Transaction,
};

use super::{Db, on_link, wait_until};
use crate::handlers::shop::{self, notify::Gateway, states::Patience};

/// Names the ledger's file, and so tells the test executable to be a runner.
pub const LEDGER: &str = "TASKROW_TEST_LEDGER";

pub fn main() -> ExitCode {
    let patience = Patience(Duration::from_hours(1));
    Program::new()
        .set_up(async move |runner| Ok(shop::equip(runner, patience, Gateway::refusing(0))))
        .main()
}

/// What `test.async` and `test.blocking` do, in this order.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Script {
    log: Option<String>,
    /// Takes this long.
    ms: u64,
    /// Then waits until a file of this name is in the test's folder.
    until_file: Option<String>,
    /// The waits apply to so many attempts only.
    slow_attempts: Option<u32>,
    /// Waits without yielding, or without heeding a stop.
    stubborn: bool,
    /// `abort`, `panic`, `fail`, `permanent`, `retry_in`, `retry_never`, `snooze`, or `huge`.
    then: String,
    /// JSON text to return, or the message to fail with.
    text: Option<String>,
    /// Adds a row to `effect` and a follow-up task, in the task's own transaction.
    commit: bool,
    /// Waits in that transaction until a file of this name exists.
    commit_until_file: Option<String>,
}

#[derive(Deserialize)]
struct Async(Script);

impl Param for Async {
    const HANDLER: &str = "test.async";
    type Output = Box<RawValue>;
}

#[derive(Deserialize)]
struct Blocking(Script);

impl Param for Blocking {
    const HANDLER: &str = "test.blocking";
    type Output = Box<RawValue>;
}

async fn run_async(Async(script): Async, task: Context) -> HandlerResult<Box<RawValue>> {
    let _entry = script.begin(&task);
    let began = SystemTime::now();
    while let Some(pause) = script.still_to_wait(&task, began) {
        if script.stubborn {
            std::thread::sleep(pause);
            continue;
        }
        tokio::select! {
            () = tokio::time::sleep(pause) => {}
            () = task.stopped() => {
                task.log("noticed the stop");
                return Err(Failure::new("stopped"));
            }
        }
    }
    if script.commit {
        return task.clone().commit(move |tx| script.end_in(tx, &task)).await;
    }
    script.end(&task)
}
taskrow::register!(run_async);

fn run_blocking(Blocking(script): Blocking, task: Context) -> HandlerResult<Box<RawValue>> {
    let _entry = script.begin(&task);
    let began = SystemTime::now();
    while let Some(pause) = script.still_to_wait(&task, began) {
        if task.is_stopped() && !script.stubborn {
            return Err(Failure::new("stopped"));
        }
        std::thread::sleep(pause);
    }
    if script.commit {
        return task.clone().commit_blocking(move |tx| script.end_in(tx, &task));
    }
    script.end(&task)
}
taskrow::register!(blocking run_blocking);

impl Script {
    fn begin(&self, task: &Context) -> Entry {
        self.log.iter().for_each(|line| task.log(line));
        note(task, "start");
        Entry(task.clone())
    }

    fn still_to_wait(&self, task: &Context, began: SystemTime) -> Option<Duration> {
        const STEP: Duration = Duration::from_millis(10);
        let left = Duration::from_millis(self.ms).checked_sub(began.elapsed().unwrap_or_default());
        let pause =
            left.map(|left| left.min(STEP)).or(is_missing(&self.until_file).then_some(STEP));
        pause.filter(|_| self.slow_attempts.is_none_or(|slow| task.attempt() <= slow))
    }

    fn end(&self, task: &Context) -> HandlerResult<Box<RawValue>> {
        let (text, hour) = (self.text.clone(), Duration::from_hours(1));
        let json = match &*self.then {
            "abort" => std::process::abort(),
            "panic" => panic!("{}", text.unwrap()),
            "fail" => return Err(anyhow::anyhow!(text.unwrap()).context("the call failed").into()),
            "permanent" => return Err(Failure::permanent("never")),
            "retry_in" => return Err(Failure::new("later").retry_in(hour)),
            "retry_never" => return Err(Failure::new("much later").retry_in(Duration::MAX)),
            "snooze" => return Err(Failure::snooze(hour)),
            "huge" => format!("\"{}\"", text.unwrap().repeat(1 << 20)),
            _ => text.unwrap_or_else(|| {
                format!(r#"{{"as": "{}", "attempt": {}}}"#, task.handler(), task.attempt())
            }),
        };
        Ok(RawValue::from_string(json)?)
    }

    fn end_in(&self, tx: &mut Transaction<'_>, task: &Context) -> HandlerResult<Box<RawValue>> {
        let effect = format!("INSERT INTO effect (task_id) VALUES ({})", task.id());
        on_link!(tx.link(), |conn| conn.batch_execute(&effect))?;
        tx.enqueue(NewTask::named("echo", &task.id()).task_type("follow-up"))?;
        note(task, "in_transaction");
        while is_missing(&self.commit_until_file) {
            std::thread::sleep(Duration::from_millis(10));
        }
        self.end(task)
    }
}

fn is_missing(file: &Option<String>) -> bool {
    file.as_ref().is_some_and(|name| !std::path::Path::new(name).exists())
}

/// Notes the handler's end however that comes about, short of the process's death.
struct Entry(Context);

impl Drop for Entry {
    fn drop(&mut self) {
        note(&self.0, "end");
    }
}

fn note(task: &Context, event: &str) {
    static FILE: LazyLock<File> = LazyLock::new(|| {
        File::options().create(true).append(true).open(std::env::var(LEDGER).unwrap()).unwrap()
    });
    let line =
        format!("{event} {} {} {} {}\n", task.id(), task.attempt(), std::process::id(), now_us());
    (&*FILE).write_all(line.as_bytes()).unwrap();
}

pub fn now_us() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_micros() as i64
}

/// A line of the ledger.
#[derive(Clone, Debug)]
pub struct Note {
    pub event: String,
    pub task: i64,
    pub attempt: u32,
    pub process: u32,
    pub at_us: i64,
}

impl Db {
    /// What the test handlers have noted, in order.
    pub fn ledger(&self) -> Vec<Note> {
        let text = std::fs::read_to_string(self.file("ledger")).unwrap_or_default();
        let whole_lines = text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
        let note = |line: &str| {
            let fields: Vec<_> = line.split(' ').collect();
            let number = |at: usize| fields[at].parse::<i64>().unwrap();
            let (attempt, process) = (number(2) as u32, number(3) as u32);
            Note { event: fields[0].into(), task: number(1), attempt, process, at_us: number(4) }
        };
        whole_lines.map(note).collect()
    }

    /// The tasks that have noted this event, in order.
    pub fn noted(&self, event: &str) -> Vec<i64> {
        self.ledger().iter().filter(|note| note.event == event).map(|note| note.task).collect()
    }

    #[track_caller]
    pub fn await_note(&self, event: &str, task: i64) {
        wait_until(&format!("task {task} notes {event}"), || self.noted(event).contains(&task));
    }

    /// Lets the handlers go on that wait for this file.
    pub fn release(&self, file: &str) {
        std::fs::write(self.file(file), "").unwrap();
    }

    /// The table that `commit` writes to.
    pub fn create_effects(&self) {
        self.sql().run("CREATE TABLE effect (task_id BIGINT NOT NULL)");
    }

    pub fn effects(&self) -> Vec<i64> {
        let ids = self.sql().select("task_id", "FROM effect ORDER BY task_id");
        ids.iter().map(|id| id.parse().unwrap()).collect()
    }
}
