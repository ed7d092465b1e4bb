//! Cancelling and moving tasks, and reading what decides whether a task may be changed.

use std::time::Duration;

use chrono::{DateTime, Utc};

use super::lock::OnLock;
use super::row::Row;
use super::sql::{Sql, micros};
use super::{Connection, IS_CANCELLED_BY_PARENT, Session, UNFINISHED, gate, index, insert};
use crate::Result;
use crate::task::{Status, When};

/// Cancels those of the tasks that are unfinished, and counts them. That includes a task that was
/// cancelled because of a parent, which then stays cancelled when the parent is retried.
pub(crate) async fn cancel(session: &mut impl Session, ids: &[i64]) -> Result<usize> {
    let d = session.dialect();
    let update = format!(
        "UPDATE {} SET status = 'cancelled', finished_at = {}, gate = {} \
         WHERE ({UNFINISHED} OR {IS_CANCELLED_BY_PARENT}) AND",
        d.tasks_by(index::PRIMARY),
        d.now(),
        gate::UNSETTLED,
    );
    let ids = d.one_of("id", ids.iter().map(|&id| id.into()).collect());
    session.change(Sql::new(update).then(ids).one_off()).await
}

/// Cancels the unfinished task that has this key, and returns its id.
///
/// An UPDATE by a key that no row has would lock a gap in MySQL's index, and deadlock producers
/// that then insert there. So this reads the id, and updates by that.
pub(crate) async fn cancel_key(session: &mut impl Session, key: &str) -> Result<Option<i64>> {
    let d = session.dialect();
    let select = format!(
        "SELECT id FROM {} WHERE {} = ? AND {UNFINISHED}",
        d.tasks_by(index::LIVE_KEYS),
        d.live_key()
    );
    let mut holder = session.load(Sql::new(select).bind(key).one_off()).await?.pop();
    if holder.is_none() {
        let newest = format!(
            "SELECT CASE WHEN {IS_CANCELLED_BY_PARENT} THEN id END FROM {} WHERE {} \
             ORDER BY task_key DESC, id DESC LIMIT 1",
            d.tasks_by(index::KEYS),
            d.leads_with("task_key", "?"),
        );
        holder = session.load(Sql::new(newest).bind(key).one_off()).await?.pop();
    }
    let Some(id) = holder.and_then(|mut row| row.optional_int()) else { return Ok(None) };
    Ok((cancel(session, &[id]).await? == 1).then_some(id))
}

/// What the rules of a change depend on.
pub(crate) struct TaskState {
    pub id: i64,
    pub status: Status,
    /// Pending after a failure. A task that has never failed may be a timeout, which must not
    /// fire early.
    pub is_in_backoff: bool,
    /// Whether it is succeeded, or was cancelled too late to stop its attempt from succeeding.
    pub has_succeeded: bool,
    /// A retry of that parent would make it pending again.
    pub is_cancelled_by_parent: bool,
    started_at: Option<DateTime<Utc>>,
    finished_at: Option<DateTime<Utc>>,
}

impl TaskState {
    /// Whether an attempt has started, or the task has succeeded or failed, after `time`.
    pub fn has_run_since(&self, time: Option<DateTime<Utc>>) -> bool {
        // A runner sets a cancelled task's `finished_at` some time after the cancel.
        let finished_at = self.finished_at.filter(|_| self.status != Status::Cancelled);
        time.is_some() && self.started_at.max(finished_at) > time
    }
}

/// The states of those of the tasks that exist, in no order.
pub(crate) fn read_states(
    conn: &mut Connection,
    ids: &[i64],
    must_lock: bool,
) -> Result<Vec<TaskState>> {
    let d = conn.dialect;
    let columns = format!(
        "id, status, CASE WHEN status = 'pending' AND retry_times > 0 AND {} > {} THEN 1 END, \
         CASE WHEN status = 'succeeded' OR (status = 'cancelled' AND exec_result IS NOT NULL) THEN 1 END, \
         CASE WHEN {IS_CANCELLED_BY_PARENT} THEN 1 END, {}, {}",
        d.due_micros(),
        d.now_micros(),
        d.micros("started_at"),
        d.micros("finished_at"),
    );
    let rows = match must_lock {
        true => conn.lock_tasks(&columns, ids, OnLock::Wait)?,
        false => conn.read_tasks(&columns, ids)?,
    };
    let decode = |mut row: Row| {
        let (id, status) = (row.int(), row.text().parse()?);
        Ok(TaskState {
            id,
            status,
            is_in_backoff: row.optional_int().is_some(),
            has_succeeded: row.optional_int().is_some(),
            is_cancelled_by_parent: row.optional_int().is_some(),
            started_at: row.time(),
            finished_at: row.time(),
        })
    };
    rows.into_iter().map(decode).collect()
}

/// Moves a pending task that is locked.
pub(crate) fn reschedule(conn: &mut Connection, id: i64, when: When) -> Result<()> {
    insert::check_time(conn.dialect, when)?;
    let update =
        format!("UPDATE taskrow SET run_at = {} WHERE id = ?", insert::run_at(conn.dialect));
    conn.execute(Sql::new(update).bind_all(insert::when(when)).bind(id)).map(drop)
}

/// Makes pending tasks that are locked due now.
pub(crate) fn end_backoff(conn: &mut Connection, ids: &[i64]) -> Result<()> {
    let (tasks, now) = (conn.dialect.tasks_by(index::PRIMARY), conn.dialect.now());
    conn.execute_each(&format!("UPDATE {tasks} SET run_at = {now} WHERE"), "id", ids)
}

/// Gives tasks a new idempotency key, as a success does that no cancel has overruled.
pub(crate) fn count_success(conn: &mut Connection, ids: &[i64]) -> Result<()> {
    let tasks = conn.dialect.tasks_by(index::PRIMARY);
    conn.execute_each(&format!("UPDATE {tasks} SET successes = successes + 1 WHERE"), "id", ids)
}

/// Brings every pending task nearer by `span`, as if that much time had passed.
pub(crate) fn advance(conn: &mut Connection, span: Duration) -> Result<()> {
    let d = conn.dialect;
    let earlier = d.time(&format!("{} - ?", d.micros("run_at")));
    let sql = Sql::new(format!("UPDATE taskrow SET run_at = {earlier} WHERE status = 'pending'"));
    conn.transaction(|conn| conn.execute(sql.bind(micros(span)))).map(drop)
}
