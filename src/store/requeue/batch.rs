//! Makes one batch of finished tasks pending, except those that their key or a parent blocks.

use std::collections::{BTreeSet, HashMap};

use super::{PARENT_BATCH_SIZE, Requeue};
use crate::store::row::Row;
use crate::store::{Connection, complete, find, gate, index, insert};
use crate::task::{Status, parent_ids};
use crate::{Error, Result};

/// How many of each task's parents are read in the statement that serves a whole batch.
const PREFETCHED_PARENT_COUNT: usize = 8;

/// Why a finished task cannot become pending.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Blocker {
    /// Another unfinished task has its `task_key`.
    KeyTaken,
    /// A runner would end it again immediately, because this parent has this status or no row.
    Parent(i64, Option<Status>),
    InvalidParents(String),
}

impl Blocker {
    /// Whether retrying the task's other parents would not remove it.
    pub(super) fn is_permanent(&self) -> bool {
        !matches!(self, Self::Parent(_, Some(_)))
    }
}

pub(super) struct Candidate {
    pub id: i64,
    key: Option<String>,
    pub has_serial_key: bool,
    parents: Result<Vec<i64>, String>,
}

impl Requeue {
    /// Returns the ids that it requeued.
    pub(super) fn requeue_unblocked(
        &mut self,
        conn: &mut Connection,
        mut candidates: Vec<Candidate>,
        blocked: &mut Vec<(i64, Blocker)>,
    ) -> Result<Vec<i64>> {
        candidates.sort_by_key(|task| task.id);
        let keys = candidates.iter().filter_map(|task| task.key.clone()).collect();
        let mut taken_keys = complete(insert::find_live_keys(conn, keys))?;
        let mut statuses = HashMap::new();
        let parent_lists = candidates.iter().filter_map(|task| task.parents.as_ref().ok());
        let prefetched =
            parent_lists.flat_map(|ids| ids.iter().rev().take(PREFETCHED_PARENT_COUNT));
        self.read_statuses(conn, prefetched.copied(), &mut statuses)?;

        let mut ids = Vec::new();
        for Candidate { id, key, parents, .. } in candidates {
            let blocker = match parents {
                Ok(parents) => self.find_blocking_parent(conn, &parents, &mut statuses)?,
                Err(reason) => Some(Blocker::InvalidParents(reason)),
            };
            let mut take_key = |key: String| {
                taken_keys.insert(key.clone())
                    && self.simulated.as_mut().is_none_or(|simulated| simulated.keys.insert(key))
            };
            match blocker {
                Some(blocker) => blocked.push((id, blocker)),
                None if !key.is_none_or(&mut take_key) => blocked.push((id, Blocker::KeyTaken)),
                None => {
                    statuses.insert(id, Some(Status::Pending));
                    ids.push(id);
                }
            }
        }
        match &mut self.simulated {
            Some(simulated) => simulated.ids.extend(&ids),
            None => ids = write_pending(conn, &ids, blocked)?,
        }
        Ok(ids)
    }

    /// Reads from the last parent, which a bulk retry reaches last, so a large fan-in is read in
    /// full only once.
    fn find_blocking_parent(
        &self,
        conn: &mut Connection,
        parents: &[i64],
        statuses: &mut HashMap<i64, Option<Status>>,
    ) -> Result<Option<Blocker>> {
        for batch in parents.rchunks(PARENT_BATCH_SIZE) {
            self.read_statuses(conn, batch.iter().copied(), statuses)?;
            let is_blocking = |id: &&i64| {
                matches!(statuses[*id], None | Some(Status::Failed | Status::Cancelled))
            };
            if let Some(&id) = batch.iter().rfind(is_blocking) {
                return Ok(Some(Blocker::Parent(id, statuses[&id])));
            }
        }
        Ok(None)
    }

    fn read_statuses(
        &self,
        conn: &mut Connection,
        ids: impl Iterator<Item = i64>,
        statuses: &mut HashMap<i64, Option<Status>>,
    ) -> Result<()> {
        let unread: BTreeSet<_> = ids.filter(|id| !statuses.contains_key(id)).collect();
        for (id, status) in find::get_statuses(conn, &Vec::from_iter(unread))? {
            statuses.insert(id, if self.is_simulated(id) { Some(Status::Pending) } else { status });
        }
        Ok(())
    }
}

pub(super) fn read_candidates(conn: &mut Connection, ids: &[i64]) -> Result<Vec<Candidate>> {
    let decode = |mut row: Row| {
        let (id, key, serial_key) = (row.int(), row.optional_text(), row.optional_text());
        let parents = row.optional_text().map_or(Ok(Vec::new()), |json| parent_ids(id, &json));
        let parents = parents.map(|ids| Vec::from_iter(BTreeSet::from_iter(ids)));
        Candidate { id, key, has_serial_key: serial_key.is_some(), parents }
    };
    Ok(conn
        .read_tasks("id, task_key, serial_key, after_ids", ids)?
        .into_iter()
        .map(decode)
        .collect())
}

/// Returns the ids that it wrote. A producer may have taken a key since it was read as free.
///
/// A future `run_at` stays, so a cancelled timeout does not fire early. A task whose cancelled
/// attempt has not ended goes back to `running`, so that a success of that attempt is not repeated.
fn write_pending(
    conn: &mut Connection,
    ids: &[i64],
    blocked: &mut Vec<(i64, Blocker)>,
) -> Result<Vec<i64>> {
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    let d = conn.dialect;
    let update = format!(
        "UPDATE {} SET {} run_at = CASE WHEN {} > {} THEN run_at ELSE {} END, finished_at = NULL, \
         status = CASE WHEN claim IS NULL THEN 'pending' ELSE 'running' END, \
         gate = CASE WHEN claim IS NULL THEN {} ELSE gate END, {} WHERE",
        d.tasks_by(index::PRIMARY),
        d.correct_run_at(),
        d.micros("run_at"),
        d.now_micros(),
        d.now(),
        gate::NEW,
        gate::CLEAR_CANCELLED_BY_PARENT,
    );
    let is_key_taken = |error: &Error| error.is_unique_violation() || error.is_lock_timeout();
    match (conn.savepoint(|conn| conn.execute_each(&update, "id", ids)), ids) {
        (Err(error), &[id]) if is_key_taken(&error) => {
            blocked.push((id, Blocker::KeyTaken));
            Ok(Vec::new())
        }
        (Err(error), _) if is_key_taken(&error) => {
            let (first, second) = ids.split_at(ids.len() / 2);
            Ok([write_pending(conn, first, blocked)?, write_pending(conn, second, blocked)?]
                .concat())
        }
        (written, _) => written.map(|()| ids.to_vec()),
    }
}
