//! Rewrites the pending task that has a key, at most once for each request id.
//!
//! A row has room for one `request_id`, so `taskrow_request` keeps those of its replacements.

use super::insert::{contents, run_at};
use super::sql::Sql;
use super::{Session, gate};
use crate::task::NewTask;
use crate::{Error, Result};

/// Rewrites a pending task, with a full retry budget. False if it has finished meanwhile, which
/// frees its key.
pub(super) async fn replace_task(
    session: &mut impl Session,
    id: i64,
    task: &NewTask,
) -> Result<bool> {
    let d = session.dialect();
    let update = format!(
        "UPDATE taskrow SET task_type = ?, exec_handler = ?, exec_param = ?, priority = ?, \
         max_attempts = ?, serial_key = ?, after_ids = ?, run_at = {}, delay_ms = NULL, \
         request_id = COALESCE(request_id, ?), retry_times = 0, last_error = NULL, lost = 0, \
         gate = {}, {} WHERE id = ? AND status = 'pending'",
        run_at(d),
        gate::NEW,
        d.allow_immutable_update(),
    );
    let update = Sql::new(update).bind_all(contents(task)).bind(task.request_id.clone()).bind(id);
    if session.change(update.one_off()).await? == 1 {
        record_request(session, id, task).await?;
        return Ok(true);
    }
    let running = Sql::new("SELECT 1 FROM taskrow WHERE id = ? AND status = 'running'").bind(id);
    if session.load(running.then(d.read_latest()).one_off()).await?.is_empty() {
        return Ok(false);
    }
    Err(Error::Conflict(format!(
        "task {id} has this key and is running; only a pending task can be replaced"
    )))
}

/// The task that an earlier request with `task`'s request id replaced, if it still exists.
///
/// It locks the request id first, so a concurrent repeat waits for this transaction.
pub(super) async fn find_replaced_task(
    session: &mut impl Session,
    task: &NewTask,
) -> Result<Option<i64>> {
    let Some(request_id) = task.replacement_request_id() else { return Ok(None) };
    let d = session.dialect();
    let lock = Sql::new("INSERT INTO taskrow_request (request_id, task_id) VALUES (?, 0)")
        .bind(request_id)
        .then(d.or_overwrite("taskrow_request", "request_id", &["request_id"]));
    session.change(lock).await?;
    let select = Sql::new(format!(
        "SELECT t.id FROM taskrow_request r JOIN taskrow t ON t.id = r.task_id \
         WHERE r.request_id = ? AND r.task_created_at = COALESCE({}, 0) {}",
        d.micros("t.created_at"),
        d.read_latest(),
    ));
    Ok(session.load(select.bind(request_id).one_off()).await?.pop().map(|mut row| row.int()))
}

async fn record_request(session: &mut impl Session, id: i64, task: &NewTask) -> Result<()> {
    let Some(request_id) = task.replacement_request_id() else { return Ok(()) };
    let d = session.dialect();
    let insert = Sql::new(format!(
        "INSERT INTO taskrow_request (request_id, task_id, task_created_at) \
         SELECT ?, id, COALESCE({}, 0) FROM taskrow WHERE id = ? {}",
        d.micros("created_at"),
        d.or_overwrite("taskrow_request", "request_id", &["task_id", "task_created_at"]),
    ));
    session.change(insert.bind(request_id).bind(id).one_off()).await.map(drop)
}
