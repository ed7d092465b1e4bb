//! Runners that die, freeze or only look as if they had.

use nix::sys::signal::Signal;
use serde_json::json;
use taskrow::{NewTask, Outcome, Status};

use crate::support::{Db, assert_contains, wait_until};

pub const SHORT_LEASE: &str = "runner.lease = '3s'\n";

fn a_killed_runners_task_runs_again_without_spending_a_retry(db: &Db) {
    let slow_once = json!({"until_file": "never", "slow_attempts": 1});
    let id = db.add("test.async", slow_once.clone());
    let at_most_once = db.enqueue(NewTask::named("test.async", &slow_once).max_attempts(1));
    let by_its_handler = db.add("test.blocking", slow_once);
    let doomed = db.runner(&format!("{SHORT_LEASE}handlers.'test.blocking'.max_attempts = 1"));
    wait_until("all have started", || db.noted("start").len() == 3);
    doomed.signal(Signal::SIGKILL);

    let _heir = db.runner(SHORT_LEASE);
    db.await_all_finished();
    assert_eq!(
        (db.outcomes(id), db.task(id).retry_times),
        (vec![Outcome::Lost, Outcome::Succeeded], 0)
    );
    assert_contains(db.attempts(id)[0].error.as_ref().unwrap(), &doomed.id().to_string());
    for id in [at_most_once, by_its_handler] {
        assert_eq!((db.task(id).status, db.outcomes(id)), (Status::Failed, vec![Outcome::Lost]));
    }
    let reruns =
        db.ledger().into_iter().filter(|note| note.event == "start" && note.process != doomed.id());
    assert_eq!(reruns.map(|note| (note.task, note.attempt)).collect::<Vec<_>>(), [(id, 2)]);
}

fn a_frozen_runner_cannot_overwrite_the_one_that_took_over(db: &Db) {
    let id =
        db.add("test.blocking", json!({"until_file": "go", "slow_attempts": 1, "stubborn": true}));
    let frozen = db.runner(SHORT_LEASE);
    db.await_note("start", id);
    frozen.signal(Signal::SIGSTOP);
    // Frozen in a transaction, a SQLite runner would hold the whole file.
    while db.try_write().is_err() {
        frozen.signal(Signal::SIGCONT);
        frozen.signal(Signal::SIGSTOP);
    }
    let heir = db.runner(SHORT_LEASE);
    db.await_status(id, Status::Succeeded);
    drop(heir);

    db.release("go");
    frozen.signal(Signal::SIGCONT);
    wait_until("the stale attempt has ended", || db.noted("end").len() == 2);
    db.await_status(db.add("echo", json!({})), Status::Succeeded);
    assert_eq!(
        (db.outcomes(id), &db.result(id)["attempt"]),
        (vec![Outcome::Lost, Outcome::Succeeded], &json!(2))
    );
}

fn a_task_that_blocks_every_thread_for_several_leases_runs_once(db: &Db) {
    let id = db.add("test.async", json!({"ms": 9000, "stubborn": true}));
    let mut command = db.program(&db.url, SHORT_LEASE, &["run"]);
    let _busy = crate::support::Process::start(command.env("TOKIO_WORKER_THREADS", "1"), db);
    db.await_note("start", id);
    let _other = db.runner(SHORT_LEASE);
    db.await_status(id, Status::Succeeded);
    assert_eq!((db.noted("start"), db.outcomes(id)), (vec![id], vec![Outcome::Succeeded]));
}

fn a_task_that_kills_its_runners_fails_and_its_neighbours_succeed(db: &Db) {
    db.add_many(25, "test.async", &json!({"ms": 60}));
    let poison = db.add("test.async", json!({"ms": 10, "then": "abort"}));
    db.add_many(24, "test.async", &json!({"ms": 60}));
    let start = || db.spawn("runner.lease = '2s'", &["run"]);
    let mut runner = start();
    wait_until("every task has finished", || {
        if runner.has_exited() {
            runner = start();
        }
        db.count("status IN ('pending', 'running')") == 0
    });
    assert_eq!(
        (db.task(poison).status, db.outcomes(poison)),
        (Status::Failed, vec![Outcome::Lost; 5])
    );
    assert_eq!(db.count("status = 'succeeded'"), 49);
}

impl Db {
    /// Fails if a frozen process holds SQLite's write lock.
    pub fn try_write(&self) -> Result<(), String> {
        let probe = self.kind.pick(
            "PRAGMA busy_timeout = 200; BEGIN IMMEDIATE; COMMIT",
            "SELECT 1",
            "SELECT 1",
        );
        self.connect().try_run(probe)
    }
}

cases!(
    a_killed_runners_task_runs_again_without_spending_a_retry,
    a_frozen_runner_cannot_overwrite_the_one_that_took_over,
    a_task_that_blocks_every_thread_for_several_leases_runs_once,
    a_task_that_kills_its_runners_fails_and_its_neighbours_succeed,
);
