//! The checker. It trusts only the handlers' own ledger and the table.

use std::collections::{BTreeMap, HashMap, HashSet};

use taskrow::{Filter, Outcome, Status, Task};

use super::{Blow, LEASE, LIMIT};
use crate::support::{Db, wait};

/// A handler's run, for as long as its runner could hold a lease.
#[derive(Clone, Copy, Debug)]
struct Run {
    task: i64,
    attempt: u32,
    from_us: i64,
    until_us: i64,
    has_ended: bool,
}

pub fn check(db: &Db, produced: &[i64], blows: &[Blow]) -> String {
    let (tasks, outcomes, runs) = (tasks(db), outcomes(db), runs(db, blows));
    let mut runs_of = HashMap::<_, Vec<_>>::new();
    runs.iter().for_each(|run| runs_of.entry(run.task).or_default().push(*run));
    for id in produced {
        let task = tasks.get(id).unwrap_or_else(|| panic!("task {id} is gone"));
        let (outcomes, runs) = (
            outcomes.get(id).map_or(&[][..], |all| all),
            runs_of.get(id).map_or(&[][..], |all| all),
        );
        check_task(task, outcomes, runs);
        for parent in task.parents().iter().filter(|_| !runs.is_empty()) {
            let last_run =
                runs_of.get(parent).and_then(|runs| runs.iter().max_by_key(|run| run.attempt));
            let parent = &tasks[parent];
            // A transactional task ends at its commit. A freeze can delay its handler's return past that.
            let has_ended = |run: &Run| match &*parent.task_type {
                "transactional" => run.from_us <= runs[0].from_us,
                _ => run.until_us <= runs[0].from_us,
            };
            assert!(
                parent.status == Status::Succeeded
                    && parent.finished_at <= task.started_at
                    && last_run.is_some_and(has_ended),
                "early: {task:?} {runs:?} before {parent:?} {last_run:?}"
            );
        }
    }
    check_effects(db, &tasks);
    check_flow(&tasks, &runs);
    assert_eq!(db.sql().number("COUNT(*)", "FROM taskrow_wait WHERE unmet = 1"), 0);

    let count = |outcome| outcomes.values().flatten().filter(|&&each| each == outcome).count();
    assert!(count(Outcome::Lost) > 0, "no fault hit a running task");
    let [lost, interrupted, cancelled] =
        [Outcome::Lost, Outcome::Interrupted, Outcome::Cancelled].map(count);
    let succeeded = produced.iter().filter(|id| tasks[id].status == Status::Succeeded).count();
    format!(
        "{} tasks, {succeeded} succeeded; attempts: {lost} lost, {interrupted} interrupted, {cancelled} cancelled",
        produced.len()
    )
}

fn check_task(task: &Task, outcomes: &[Outcome], runs: &[Run]) {
    let count = |outcome| outcomes.iter().filter(|&&each| each == outcome).count();
    let holds =
        |is_so: bool, promise: &str| assert!(is_so, "{promise}: {task:?} {outcomes:?} {runs:?}");
    holds(
        runs.iter().all(|run| run.attempt as usize <= outcomes.len()),
        "every run has its attempt",
    );
    holds(
        runs.iter().map(|run| run.attempt).collect::<HashSet<_>>().len() == runs.len(),
        "an attempt runs once",
    );
    holds(most_at_once(runs) <= 1, "runs do not overlap");
    holds(task.max_attempts != Some(1) || runs.len() <= 1, "at most once");
    // The attempt during which a task was cancelled keeps its own outcome, but does not affect the task.
    let last_if_cancelled = outcomes.last().filter(|_| task.status == Status::Cancelled);
    let overruled_count = |outcome| usize::from(last_if_cancelled == Some(&outcome));
    holds(
        count(Outcome::Succeeded) - overruled_count(Outcome::Succeeded)
            == usize::from(task.status == Status::Succeeded),
        "one success, if any",
    );
    let failure_count = count(Outcome::Failed);
    holds(
        (failure_count - overruled_count(Outcome::Failed)..=failure_count)
            .contains(&(task.retry_times as usize)),
        "only failures spend retries",
    );
    match task.status {
        Status::Succeeded => {
            let result: serde_json::Value = task.exec_result.as_ref().unwrap().parse().unwrap();
            holds(result["attempt"] == outcomes.len(), "the result is the last attempt's");
            let has_run = |run: &Run| {
                run.attempt as usize == outcomes.len()
                    && (run.has_ended || task.task_type == "transactional")
            };
            holds(runs.iter().any(has_run), "a success was run");
        }
        // An outage can fail a handler's own transaction.
        Status::Failed if task.retry_times == 3 => {
            holds(task.task_type != "default", "it had a reason to fail")
        }
        Status::Failed => {
            holds(task.max_attempts == Some(1) || count(Outcome::Lost) >= 5, "it was not given up")
        }
        status => holds(status == Status::Cancelled, "it is finished"),
    }
}

fn check_effects(db: &Db, tasks: &BTreeMap<i64, Task>) {
    let of_type = |name: &'static str| tasks.values().filter(move |task| task.task_type == name);
    let committed: Vec<_> = of_type("transactional")
        .filter(|task| task.status == Status::Succeeded)
        .map(|task| task.id)
        .collect();
    let mut followed: Vec<i64> =
        of_type("follow-up").map(|task| task.exec_param.parse().unwrap()).collect();
    followed.sort_unstable();
    assert!(db.effects() == committed, "effects are not exactly once");
    assert!(followed == committed, "follow-up tasks are not exactly once");
}

fn check_flow(tasks: &BTreeMap<i64, Task>, runs: &[Run]) {
    let mut by_key = HashMap::<_, Vec<_>>::new();
    for run in runs.iter().filter(|run| run.from_us < run.until_us) {
        by_key.entry(&tasks[&run.task].serial_key).or_default().push(*run);
    }
    for (key, runs) in by_key.iter().filter(|(key, _)| key.is_some()) {
        assert!(most_at_once(runs) == 1, "overlap on {key:?}");
        assert!(runs.is_sorted_by_key(|run| run.task), "inversion on {key:?}");
    }
    let of = |handler: &str| {
        runs.iter()
            .filter(|run| tasks[&run.task].exec_handler == handler)
            .copied()
            .collect::<Vec<_>>()
    };
    assert!(most_at_once(&of("limited")) <= LIMIT, "the limit on concurrency was exceeded");

    // By the claims' times, since a frozen runner starts late what it was allowed earlier. One is
    // stamped a moment after it is allowed, which the slack of a tenth covers.
    let paced = tasks
        .values()
        .filter(|task| task.exec_handler == "paced")
        .filter_map(|task| task.started_at);
    let mut starts: Vec<_> = paced.collect();
    starts.sort_unstable();
    assert!(
        starts.windows(221).all(|span| (span[220] - span[0]).num_seconds() >= 1),
        "the rate was exceeded"
    );
}

fn most_at_once(runs: &[Run]) -> i32 {
    let runs = runs.iter().filter(|run| run.from_us < run.until_us);
    let mut steps: Vec<_> = runs.flat_map(|run| [(run.from_us, 1), (run.until_us, -1)]).collect();
    steps.sort_unstable();
    let levels = steps.iter().scan(0, |level, (_, step)| {
        *level += step;
        Some(*level)
    });
    levels.max().unwrap_or_default()
}

/// In the order of their starts. A run ends early where its runner was killed, or frozen for so
/// long that it may have lost its lease; one that began just after such a freeze counts for nothing.
fn runs(db: &Db, blows: &[Blow]) -> Vec<Run> {
    let ledger = db.ledger();
    let ends = ledger.iter().filter(|note| note.event == "end");
    let ends: HashMap<_, _> = ends.map(|note| ((note.task, note.attempt), note.at_us)).collect();
    let half_a_lease = LEASE.as_micros() as i64 / 2;
    let run = |note: &crate::support::program::Note| {
        let end = ends.get(&(note.task, note.attempt)).copied();
        let blows = blows.iter().filter(|blow| blow.process == note.process).filter(|blow| {
            match blow.thawed_us {
                None => note.at_us <= blow.at_us,
                Some(thawed) => {
                    thawed - blow.at_us > half_a_lease && note.at_us < thawed + half_a_lease / 5
                }
            }
        });
        let until_us = blows.map(|blow| blow.at_us).chain(end).min().unwrap_or(i64::MAX);
        Run {
            task: note.task,
            attempt: note.attempt,
            from_us: note.at_us,
            until_us,
            has_ended: end.is_some(),
        }
    };
    let mut runs: Vec<_> = ledger.iter().filter(|note| note.event == "start").map(run).collect();
    runs.sort_by_key(|run| run.from_us);
    runs
}

fn tasks(db: &Db) -> BTreeMap<i64, Task> {
    let tasks = wait(db.client().tasks(&Filter::default(), usize::MAX)).unwrap();
    tasks.into_iter().map(|task| (task.id, task)).collect()
}

/// Each task's, whose numbers must run from 1 without a gap.
fn outcomes(db: &Db) -> HashMap<i64, Vec<Outcome>> {
    let line = db.kind.pick(
        "task_id || ' ' || attempt || ' ' || outcome",
        "CONCAT_WS(' ', task_id, attempt, outcome)",
        "CONCAT_WS(' ', task_id, attempt, outcome)",
    );
    let mut outcomes = HashMap::<i64, Vec<Outcome>>::new();
    for line in db.sql().select(line, "FROM taskrow_attempt ORDER BY task_id, attempt") {
        let [task, attempt, outcome] = line.split(' ').collect::<Vec<_>>()[..] else {
            unreachable!()
        };
        let of_task = outcomes.entry(task.parse().unwrap()).or_default();
        of_task.push(outcome.parse().unwrap());
        assert_eq!(
            attempt,
            of_task.len().to_string(),
            "the attempts of task {task} are misnumbered"
        );
    }
    outcomes
}
