//! What producers have done since the last pass: the tasks that they added, cancelled or revived.

use std::collections::BTreeSet;

use super::{AT_ONCE, CLEAR_CANCELLED_BY_PARENT, Hints, NEW, Passed, parents};
use crate::Result;
use crate::store::lock::OnLock;
use crate::store::{Connection, index, mark, requeue};

/// How many of the newest tasks are examined out of turn.
const NEWEST_AT_ONCE: usize = 32;
const MAX_AFTER_IDS_BYTES: i64 = 256 << 10;

/// Follows up a cancel or a revival by someone other than a runner.
pub(super) fn settle(conn: &mut Connection, hints: &mut Hints, passed: &mut Passed) -> Result<()> {
    let d = conn.dialect;
    let select = format!(
        "SELECT id, serial_key, status FROM {} WHERE mark = {} LIMIT {AT_ONCE} {}",
        d.tasks_by(index::MARKS),
        mark::UNSETTLED,
        d.skip_locked()
    );
    let (mut ids, mut pending_ids) = (Vec::new(), Vec::new());
    for mut row in conn.query(select)? {
        let id = row.int();
        ids.push(id);
        hints.keys.extend(row.optional_text());
        pending_ids.extend((row.text() == "pending").then_some(id));
    }
    let update = format!(
        "UPDATE {} SET {} gate = {NEW}, finished_at = CASE WHEN status = 'pending' THEN NULL \
         ELSE COALESCE(finished_at, {}) END, {CLEAR_CANCELLED_BY_PARENT} WHERE",
        d.tasks_by(index::PRIMARY),
        d.correct_run_at(),
        d.now(),
    );
    conn.execute_each(&update, "id", &ids)?;
    parents::stop_waiting(conn, &ids)?;
    requeue::reopen_waits(conn, &pending_ids)?;
    passed.next.has_rows |= ids.len() == AT_ONCE;
    // Any of them may have entered its lane.
    passed.admitted += ids.len();
    hints.parents.extend(ids);
    Ok(())
}

/// Takes note of new tasks' parents and keys. Returns those that have only a key, locked and unchanged.
pub(super) fn examine(
    conn: &mut Connection,
    hints: &mut Hints,
    passed: &mut Passed,
) -> Result<BTreeSet<i64>> {
    let (mut ids, is_full) = unexamined(conn, "ASC", AT_ONCE)?;
    if is_full {
        // The few that arrive behind a flood need not wait for all of it.
        ids.extend(unexamined(conn, "DESC", NEWEST_AT_ONCE)?.0);
    }
    let ids = Vec::from_iter(ids);
    let (mut keyed, mut dependants) = (BTreeSet::new(), Vec::new());
    for mut row in conn.lock_tasks("id, mark, serial_key, after_ids", &ids, OnLock::Skip)? {
        let (id, mark, key, after_ids) =
            (row.int(), row.int(), row.optional_text(), row.optional_text());
        if mark == mark::UNEXAMINED {
            hints.keys.extend(key.clone());
            match after_ids {
                Some(json) => dependants.push((parents::Dependant { id, key }, json)),
                None => _ = keyed.insert(id),
            }
        }
    }
    passed.next.has_rows |= is_full && keyed.len() + dependants.len() > 0;
    parents::start_waiting(conn, dependants, hints, passed)?;
    Ok(keyed)
}

/// Up to `limit` unexamined tasks from one end, and whether there may be more.
fn unexamined(conn: &mut Connection, order: &str, limit: usize) -> Result<(BTreeSet<i64>, bool)> {
    let select = format!(
        "SELECT id, octet_length(after_ids) FROM {} WHERE {} ORDER BY mark {order}, id {order} LIMIT {limit}",
        conn.dialect.tasks_by(index::MARKS),
        conn.dialect.leads_with("mark", &mark::UNEXAMINED.to_string()),
    );
    let mut bytes = 0;
    let ids = conn.query(select)?.into_iter().map_while(|mut row| {
        let (id, has_room) = (row.int(), bytes < MAX_AFTER_IDS_BYTES);
        bytes += row.int();
        has_room.then_some(id)
    });
    let ids: BTreeSet<_> = ids.collect();
    let is_full = ids.len() == limit || bytes >= MAX_AFTER_IDS_BYTES;
    Ok((ids, is_full))
}
