//! Storing how attempts ended.

use std::collections::HashMap;

use super::batch::Batch;
use super::claim::{INLINE_PARAM_BYTES, Token};
use super::dialect::Dialect;
pub(crate) use super::lock::OnLock;
use super::row::Row;
use super::sql::{Step, micros};
use super::{Connection, alert, gate, hold};
use crate::Result;
use crate::task::{Next, Outcome, Report, Standing, Status, next};

const HISTORY_COLUMNS: [&str; 7] =
    ["runner", "started_at", "finished_at", "outcome", "error", "log", "result"];

/// What came of storing one outcome.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stored {
    Succeeded,
    Otherwise(Next),
    /// Someone else has the row locked. Try again later.
    Locked,
    /// The claim is gone: the task was recovered or deleted.
    Disowned,
}

/// Stores outcomes, each only if its claim still stands. Call it in a transaction, with at most one
/// report for each claim.
pub(crate) fn finish(
    conn: &mut Connection,
    ended: &[(Token, &Report)],
    on_lock: OnLock,
) -> Result<Vec<Stored>> {
    let is_usual = |report: &Report| is_plain(report) && report.bytes() <= INLINE_PARAM_BYTES;
    let usual: Vec<_> = ended.iter().copied().filter(|(_, report)| is_usual(report)).collect();
    let has_stored_usual = matches!(on_lock, OnLock::Skip) && succeed_unseen(conn, &usual)?;
    let is_stored = |report| has_stored_usual && is_usual(report);
    let rest: Vec<_> = ended.iter().copied().filter(|(_, report)| !is_stored(report)).collect();
    let mut rest = decide_and_store(conn, &rest, on_lock)?.into_iter();
    let stored = ended.iter().filter_map(|(_, report)| match is_stored(report) {
        true => Some(Stored::Succeeded),
        false => rest.next(),
    });
    let stored: Vec<_> = stored.collect();
    let over = ended.iter().zip(&stored).filter(|(_, stored)| **stored != Stored::Locked);
    hold::release(conn, over.map(|((token, _), _)| *token))?;
    Ok(stored)
}

/// Most attempts are small successes of tasks that nobody has touched, so this stores them without
/// reading their rows. If even one has been touched, it stores none and says so.
fn succeed_unseen(conn: &mut Connection, ended: &[(Token, &Report)]) -> Result<bool> {
    let d = conn.dialect;
    let Some(is_unlocked) = d.is_unlocked().filter(|_| !ended.is_empty()) else { return Ok(false) };
    let untouched = format!("AND claim = b.token AND status = 'running' AND {is_unlocked}");
    let mut batch = Batch::new(&["id", "token", "result"]);
    for (token, report) in ended {
        batch.push([token.task.into(), token.claim.into(), report.result.as_deref().into()]);
    }
    conn.post(Step::Script("SAVEPOINT unseen".into()))?;
    let update = |part| conn.execute(d.update_tasks(&plain_success(d), part).then(&untouched));
    match batch.parts().into_iter().map(update).sum::<Result<usize>>() {
        Ok(count) if count == ended.len() => Ok(true),
        Err(error) if !error.is_lock_timeout() => Err(error),
        _ => conn.script("ROLLBACK TO SAVEPOINT unseen").map(|()| false),
    }
}

/// Whether there is nothing to keep but a result, which the task's row then holds alone.
fn is_plain(report: &Report) -> bool {
    report.outcome == Outcome::Succeeded && report.log.is_none()
}

fn plain_success(d: &dyn Dialect) -> String {
    format!(
        "status = 'succeeded', claim = NULL, lost = 0, gate = {}, exec_result = b.result, \
         finished_at = {now}, succeeded_at = {now}, successes = successes + 1",
        gate::NEW,
        now = d.now(),
    )
}

fn decide_and_store(
    conn: &mut Connection,
    ended: &[(Token, &Report)],
    on_lock: OnLock,
) -> Result<Vec<Stored>> {
    if ended.is_empty() {
        return Ok(Vec::new());
    }
    let ids: Vec<_> = ended.iter().map(|(token, _)| token.task).collect();
    let rows = lock(conn, &ids, on_lock)?;
    let unseen: Vec<_> = ids.into_iter().filter(|id| !rows.contains_key(id)).collect();
    let locked = standing_claims(conn, &unseen)?;

    let mut writes = Writes::default();
    let stored = ended.iter().map(|&(token, report)| match rows.get(&token.task) {
        Some((claim, row)) if *claim == Some(token.claim) => {
            let next = next(report, *row);
            writes.add(token.task, report, next);
            if next.is_success() { Stored::Succeeded } else { Stored::Otherwise(next) }
        }
        None if locked.contains(&token) => Stored::Locked,
        _ => Stored::Disowned,
    });
    let stored: Vec<_> = stored.collect();
    writes.apply(conn)?;
    Ok(stored)
}

/// Locks the rows that it can, and reads each one's claim and standing.
fn lock(
    conn: &mut Connection,
    ids: &[i64],
    on_lock: OnLock,
) -> Result<HashMap<i64, (Option<i64>, Standing)>> {
    let rows =
        conn.lock_tasks("id, claim, status, retry_times, attempt_limit, lost", ids, on_lock)?;
    let read = |mut row: Row| {
        let (id, claim, status) = (row.int(), row.optional_int(), row.text().parse()?);
        let (retry_times, attempt_limit, lost) = (row.count(), row.count(), row.count());
        Ok((id, (claim, Standing { status, retry_times, attempt_limit, lost })))
    };
    rows.into_iter().map(read).collect()
}

fn standing_claims(conn: &mut Connection, ids: &[i64]) -> Result<Vec<Token>> {
    let mut rows = conn.query_each("SELECT id, claim FROM taskrow WHERE", "id", ids, "")?;
    Ok(rows.iter_mut().map(|row| Token { task: row.int(), claim: row.int() }).collect())
}

struct Writes {
    plain: Batch,
    history: Batch,
    others: Batch,
    failures: alert::Failures,
}

impl Default for Writes {
    fn default() -> Self {
        Self {
            failures: alert::Failures::default(),
            plain: Batch::new(&["id", "result"]),
            history: Batch::new(&["id", "outcome", "error", "log", "result"]),
            others: Batch::new(&[
                "id",
                "next_status",
                "failures",
                "losses",
                "delay",
                "result",
                "error",
            ]),
        }
    }
}

impl Writes {
    fn add(&mut self, id: i64, report: &Report, next: Next) {
        let (result, error) = (report.result.as_deref(), report.error.as_deref());
        if next.is_success() && is_plain(report) {
            return self.plain.push([id.into(), result.into()]);
        }
        let (outcome, log) = (next.outcome.as_str(), report.log.as_deref());
        self.history.push([id.into(), outcome.into(), error.into(), log.into(), result.into()]);
        if next.is_failure() {
            self.failures.add(id, next.status, error.unwrap_or_default());
        }
        self.others.push([
            id.into(),
            next.status.as_str().into(),
            next.retry_times.into(),
            next.lost.into(),
            next.delay.map(micros).into(),
            // Also after a cancel, so that the row shows that the work was done.
            result.filter(|_| next.outcome == Outcome::Succeeded).into(),
            error.filter(|_| next.is_failure()).into(),
        ]);
    }

    fn apply(self, conn: &mut Connection) -> Result<()> {
        let (d, now) = (conn.dialect, conn.dialect.now());
        conn.update_tasks(&plain_success(d), self.plain)?;
        add_history(conn, &format!("{now}, b.outcome, b.error, b.log, b.result"), self.history)?;
        let others = format!(
            "status = b.next_status, claim = NULL, retry_times = b.failures, lost = b.losses, \
             run_at = CASE WHEN b.delay IS NULL THEN run_at ELSE {} END, \
             successes = successes + CASE WHEN b.next_status = 'succeeded' THEN 1 ELSE 0 END, \
             exec_result = b.result, last_error = COALESCE(b.error, last_error), \
             finished_at = CASE WHEN b.next_status = '{pending}' THEN NULL ELSE {now} END, \
             gate = CASE WHEN b.next_status = '{pending}' AND gate <> {} THEN gate ELSE {} END",
            d.time_in("b.delay"),
            gate::UNSETTLED,
            gate::NEW,
            pending = Status::Pending,
        );
        conn.update_tasks(&others, self.others)?;
        self.failures.raise(conn)
    }
}

/// Moves the plain successes of tasks that are about to run again out of their rows.
pub(super) fn archive_successes(conn: &mut Connection, tasks: Batch) -> Result<()> {
    add_history(conn, "t.succeeded_at, 'succeeded', NULL, NULL, t.exec_result", tasks)
}

/// `values` are `finished_at, outcome, error, log, result`.
fn add_history(conn: &mut Connection, values: &str, tasks: Batch) -> Result<()> {
    let head = format!(
        "INSERT INTO taskrow_history (task_id, attempt, {}) \
         SELECT t.id, t.attempts, t.runner, t.started_at, {values}",
        HISTORY_COLUMNS.join(", "),
    );
    // TRUNCATE can hand an id out again while its history is still there.
    let tail = conn.dialect.or_overwrite("taskrow_history", "task_id, attempt", &HISTORY_COLUMNS);
    conn.insert_from_tasks(&head, tasks, &tail)
}

/// Completes a task in its handler's own transaction. Anything but a success means that
/// the transaction must roll back.
pub(crate) fn finish_own(conn: &mut Connection, token: Token, report: &Report) -> Result<bool> {
    if let Some(pins) = conn.dialect.pin_plans() {
        conn.script(pins)?;
    }
    let stored = finish(conn, &[(token, report)], OnLock::Wait)?;
    Ok(stored == [Stored::Succeeded])
}
