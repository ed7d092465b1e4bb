//! How soon a task starts, and what waiting for one costs.

use std::sync::mpsc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};
use taskrow::{Client, Context, Handler, NewTask, Param, Runner};

use crate::rig::{self, PEERS, compare, contestant, wait};
use crate::scratch::{Kind, Scratch};

const FIGURES: [&str; 2] = ["p50_ms", "p99_ms"];

#[derive(Serialize, Deserialize)]
struct Timed {
    due_us: i64,
}

impl Param for Timed {
    const HANDLER: &str = "timed";
    type Output = ();
}

/// From just before the enqueue until the handler is called, on an idle runner.
pub fn pickup() {
    const TASKS: usize = 200;
    for kind in rig::kinds() {
        let taskrow = || {
            lags(&rig::filled(kind, std::iter::empty()), TASKS, |spread| {
                std::thread::sleep(Duration::from_millis(20 + spread % 30));
                Timed { due_us: now_us() }.into()
            })
        };
        let mut contestants =
            vec![contestant("taskrow, default settings", || taskrow()[..2].to_vec())];
        let args = format!("pickup {TASKS} 100");
        contestants.extend(PEERS.iter().flat_map(|peer| peer.enter(kind, args.clone(), &FIGURES)));
        compare(
            &format!("enqueue to start on {}", kind.name()),
            &["p50 ms", "p99 ms"],
            &contestants,
        );
    }
}

/// The same for the first task after a quiet minute, on many idle runners at once.
pub fn quiet() {
    const RUNNERS: usize = 9;
    let measure = |kind| {
        let first_lag = |place: usize| {
            let db = rig::filled(kind, std::iter::empty());
            lags(&db, 1, |_| {
                std::thread::sleep(Duration::from_millis(62_000 + 137 * place as u64));
                Timed { due_us: now_us() }.into()
            })[0]
        };
        let mut lags: Vec<f64> = std::thread::scope(|threads| {
            let runners = (0..RUNNERS).map(|place| threads.spawn(move || first_lag(place)));
            runners.collect::<Vec<_>>().into_iter().map(|lag| lag.join().unwrap()).collect()
        });
        lags.sort_by(f64::total_cmp);
        vec![lags[RUNNERS / 2], lags[RUNNERS - 1]]
    };
    // All databases wait at once, and are then asked one after another.
    std::thread::scope(|threads| {
        for (place, kind) in (0..).zip(rig::kinds()) {
            threads.spawn(move || {
                std::thread::sleep(Duration::from_secs(4 * place));
                let title = format!("enqueue to start after a quiet minute on {}", kind.name());
                let taskrow = contestant("taskrow, default settings", || measure(kind));
                compare(&title, &["p50 ms", "most ms"], &[taskrow]);
            });
        }
    });
}

/// From `run_at` until the handler is called, ahead of a million tasks that are due later.
pub fn delayed() {
    const TASKS: usize = 500;
    for kind in rig::kinds() {
        let db = with_a_million_later(kind);
        let taskrow = || {
            let lags = lags(&db, TASKS, |spread| {
                // Whole milliseconds, which is all that SQLite keeps.
                let due_us = (now_us() / 1000 + 2000 + (spread % 8000) as i64) * 1000;
                NewTask::new(&Timed { due_us })
                    .run_at(UNIX_EPOCH + Duration::from_micros(due_us as u64))
            });
            assert!(lags[2] >= 0.0, "a task started {} ms early", -lags[2]);
            lags
        };
        let title = format!("due to start on {}", kind.name());
        compare(
            &title,
            &["p50 ms", "p99 ms", "least ms"],
            &[contestant("taskrow, default settings", taskrow)],
        );
    }
}

/// The runner's process with nothing due, in its first minute, while it polls the most.
pub fn idle() {
    const WATCH: Duration = Duration::from_secs(10);
    let databases: Vec<_> = rig::kinds().map(with_a_million_later).collect();
    let measure = |db: &Scratch| {
        let mut runner = rig::runner(db, "").spawn().unwrap();
        let process = format!("/proc/{}", runner.id());
        let cpu_ns = || -> f64 {
            let threads = std::fs::read_dir(format!("{process}/task")).unwrap();
            let stats = threads.filter_map(|thread| {
                std::fs::read_to_string(thread.ok()?.path().join("schedstat")).ok()
            });
            stats.map(|stat| stat.split(' ').next().unwrap().parse::<f64>().unwrap()).sum()
        };
        std::thread::sleep(Duration::from_secs(1));
        let before = cpu_ns();
        std::thread::sleep(WATCH);
        let percent = 100.0 * (cpu_ns() - before) / WATCH.as_nanos() as f64;
        let resident = rig::memory(runner.id(), "VmRSS").unwrap();
        runner.kill().and_then(|()| runner.wait()).unwrap();
        vec![percent, resident]
    };
    let contestants: Vec<_> =
        databases.iter().map(|db| contestant(db.kind.name(), || measure(db))).collect();
    compare("an idle runner", &["% of a core", "MB resident"], &contestants);
}

/// From SIGKILL until the task has started again on another runner, at default settings.
pub fn recovery() {
    let measure = |kind| {
        let db =
            rig::filled(kind, std::iter::once(NewTask::from_json("sleep", r#"{"ms": 600000}"#)));
        let mut sql = db.connect();
        let mut await_attempt = |number| {
            while sql.number("attempts", "FROM taskrow") < number {
                std::thread::sleep(Duration::from_millis(10));
            }
        };
        let mut doomed = rig::runner(&db, "").spawn().unwrap();
        await_attempt(1);
        let mut heir = rig::runner(&db, "").spawn().unwrap();
        doomed.kill().and_then(|()| doomed.wait()).unwrap();
        let killed = std::time::Instant::now();
        await_attempt(2);
        let seconds = killed.elapsed().as_secs_f64();
        heir.kill().and_then(|()| heir.wait()).unwrap();
        vec![seconds]
    };
    let contestants: Vec<_> =
        rig::kinds().map(|kind| contestant(kind.name(), move || measure(kind))).collect();
    compare("kill to restart", &["seconds"], &contestants);
}

fn with_a_million_later(kind: Kind) -> Scratch {
    let later = |n: usize| Duration::from_secs(86_400 + n as u64);
    rig::filled(
        kind,
        (0..1_000_000).map(|n| rig::task(["timed", "echo"][n % 2], n).delay(later(n))),
    )
}

/// The median, the 99th percentile and the least of how late the tasks started, in milliseconds.
fn lags(db: &Scratch, count: usize, next_task: impl Fn(u64) -> NewTask) -> Vec<f64> {
    let (record, recorded) = mpsc::channel();
    let handler = Handler::new(move |Timed { due_us }, _: Context| {
        record.send(now_us() - due_us).unwrap();
        async { Ok(()) }
    });
    let running = wait(Runner::new(&db.url).handler(handler).start()).unwrap();
    let producer = wait(Client::connect(&db.url)).unwrap();
    std::thread::sleep(Duration::from_secs(1));
    for n in 0..count as u64 {
        let task = next_task(n * 7919);
        wait(producer.enqueue(task)).unwrap();
    }
    let mut lags: Vec<i64> = recorded.iter().take(count).collect();
    wait(running.stop()).unwrap();
    lags.sort_unstable();
    [50, 99, 0].map(|percent| lags[(count - 1) * percent / 100] as f64 / 1000.0).into()
}

fn now_us() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_micros() as i64
}
