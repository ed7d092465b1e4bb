//! How runners requeue the dependents of a task that a producer has retried with SQL.

use super::batch::read_candidates;
use super::{PARENT_BATCH_SIZE, Requeue, select_cancelled_by_parent};
use crate::Result;
use crate::store::Connection;
use crate::store::dependents::{READ_BATCH_SIZE, list_dependents};
use crate::store::sql::Sql;

/// For tasks that are pending again without their dependents, as after a producer's UPDATE. Admission
/// then calls [`requeue_dependents`] when one of them has finished. This locks no task.
pub(in crate::store) fn reopen_waits(conn: &mut Connection, parents: &[i64]) -> Result<()> {
    for parents in parents.chunks(PARENT_BATCH_SIZE) {
        let dependents = list_dependents(conn, parents)?;
        for ids in select_cancelled_by_parent(conn, &dependents)?.chunks(PARENT_BATCH_SIZE) {
            let one_of = |column, ids: &[i64]| {
                conn.dialect.one_of(column, ids.iter().map(|&id| id.into()).collect())
            };
            let update = Sql::new("UPDATE taskrow_wait SET unmet = 1 WHERE")
                .then(one_of("parent_id", parents))
                .then("AND")
                .then(one_of("task_id + 0", ids));
            conn.execute(update)?;
        }
    }
    Ok(())
}

/// Requeues the locked tasks `ids`, which were cancelled because of a parent, unless they are blocked.
/// Returns how many it requeued. A key that an open transaction is inserting counts as taken.
pub(in crate::store) fn requeue_dependents(conn: &mut Connection, ids: &[i64]) -> Result<usize> {
    let (mut requeued_ids, mut blocked) = (Vec::new(), Vec::new());
    for batch in ids.chunks(READ_BATCH_SIZE) {
        if let Some(sql) = conn.dialect.limit_lock_waits() {
            conn.script(sql)?;
        }
        let candidates = read_candidates(conn, batch)?;
        requeued_ids.extend(Requeue::default().requeue_unblocked(
            conn,
            candidates,
            &mut blocked,
        )?);
    }
    for (task, reason) in blocked.iter().filter(|(_, blocker)| blocker.is_permanent()) {
        tracing::warn!(task, ?reason, "task stays cancelled although its parent was retried");
    }
    reopen_waits(conn, &requeued_ids)?;
    Ok(requeued_ids.len())
}
