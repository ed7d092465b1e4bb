//! Tells a parent that does not exist from one whose transaction is still open.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::store::sql::micros;
use crate::store::{Connection, state};
use crate::{Error, Result};

/// How long after its `created_at` a task may wait for a parent's commit.
const COMMIT_TIMEOUT: Duration = Duration::from_mins(10);

/// Removes the parents that may still be committed. Call it outside a transaction.
pub(super) fn exclude_uncommitted(
    conn: &mut Connection,
    missing_parents: &mut BTreeSet<i64>,
) -> Result<()> {
    if missing_parents.is_empty() {
        return Ok(());
    }
    let awaited_ids = conn.pinned(|conn| select_within_timeout(conn, missing_parents))?;
    if !awaited_ids.is_empty() && has_uncommitted(conn, &awaited_ids)? {
        awaited_ids.iter().for_each(|id| _ = missing_parents.remove(id));
    }
    Ok(())
}

/// Those of the parents whose first dependent is younger than [`COMMIT_TIMEOUT`].
fn select_within_timeout(conn: &mut Connection, parents: &BTreeSet<i64>) -> Result<Vec<i64>> {
    let created_at = format!(
        "SELECT (SELECT {} FROM taskrow t WHERE t.id = w.task_id) FROM taskrow_wait w \
         WHERE {} AND unmet + 0 = 1 ORDER BY parent_id, task_id LIMIT 1",
        conn.dialect.micros("t.created_at"),
        conn.dialect.leads_with("parent_id", "b.item"),
    );
    let cutoff = state::clock(conn)? - micros(COMMIT_TIMEOUT);
    let mut ids = Vec::new();
    for mut row in conn.probe_each(&created_at, parents.iter().copied())? {
        let (id, created_at) = (row.int(), row.optional_int());
        ids.extend(created_at.is_some_and(|time| time > cutoff).then_some(id));
    }
    Ok(ids)
}

fn has_uncommitted(conn: &mut Connection, ids: &[i64]) -> Result<bool> {
    let probe = conn.dialect.probe_uncommitted(ids.iter().map(|&id| id.into()).collect());
    let Some(probe) = probe else { return Ok(false) };
    if let Some(isolation) = conn.dialect.read_uncommitted() {
        conn.script(isolation)?;
    }
    let mut has_rows = false;
    let probed = conn.transaction::<()>(|conn| {
        has_rows = !conn.query(probe)?.is_empty();
        Err(Error::Conflict("the probe is rolled back".into()))
    });
    match probed {
        Ok(()) | Err(Error::Conflict(_)) => Ok(has_rows),
        Err(error) if error.is_lock_timeout() => Ok(true),
        Err(error) => Err(error),
    }
}
