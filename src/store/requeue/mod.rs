//! Makes finished tasks pending again, with the dependents that were cancelled because of them.

mod batch;
mod waits;

use std::collections::{BTreeSet, HashMap, HashSet};

pub(crate) use batch::Blocker;
use batch::{Candidate, read_candidates};
pub(super) use waits::{reopen_waits, requeue_dependents};

use super::dependents::{READ_BATCH_SIZE, list_dependents};
use super::lock::OnLock;
use super::row::Row;
use super::{Connection, IS_CANCELLED_BY_PARENT, gate};
use crate::Result;

const PARENT_BATCH_SIZE: usize = 1000;

/// What one call did, or would do.
#[derive(Default)]
pub(crate) struct Requeued {
    pub ids: Vec<i64>,
    pub dependent_count: usize,
    /// Includes dependents that stay cancelled only because their key is taken or a parent is deleted.
    pub blocked: Vec<(i64, Blocker)>,
}

/// The state of one requeue across its transactions.
#[derive(Default)]
pub(crate) struct Requeue {
    /// For a preview: what the writes would have changed.
    simulated: Option<Simulated>,
    /// Dependents that must not overtake a task with a lower id on their `serial_key`.
    pub deferred_ids: BTreeSet<i64>,
    /// For each dependent, a parent in a later call that blocks it. A large fan-in is so not read
    /// again for every call.
    later_parents: HashMap<i64, i64>,
}

#[derive(Default)]
struct Simulated {
    ids: HashSet<i64>,
    keys: HashSet<String>,
}

/// The dependents that one call has examined, and the selected tasks, which do not count as dependents.
struct Cascade<'a> {
    ids: &'a [i64],
    later_ids: &'a [i64],
    dependents: Vec<i64>,
    blocked: Vec<(i64, Blocker)>,
}

impl Cascade<'_> {
    fn is_selected(&self, id: i64) -> bool {
        [self.ids, self.later_ids].iter().any(|ids| ids.binary_search(&id).is_ok())
    }
}

impl Requeue {
    pub fn new(is_preview: bool) -> Self {
        Self { simulated: is_preview.then(Simulated::default), ..Self::default() }
    }

    /// Requeues the finished, locked tasks `ids`, and their dependents. `later_ids` are the tasks of
    /// later calls. Both are sorted.
    pub fn requeue_tasks(
        &mut self,
        conn: &mut Connection,
        ids: &[i64],
        later_ids: &[i64],
    ) -> Result<Requeued> {
        let (mut requeued, mut remaining_ids) = (Requeued::default(), ids.to_vec());
        let mut cascade = Cascade { ids, later_ids, dependents: Vec::new(), blocked: Vec::new() };
        // A selected task may be blocked by a dependent that is requeued after it.
        loop {
            let (first_new, dependent_count) = (requeued.ids.len(), cascade.dependents.len());
            requeued.blocked.clear();
            for batch in remaining_ids.chunks(READ_BATCH_SIZE) {
                let candidates = read_candidates(conn, batch)?;
                requeued.ids.extend(self.requeue_unblocked(
                    conn,
                    candidates,
                    &mut requeued.blocked,
                )?);
            }
            self.add_dependents(conn, requeued.ids[first_new..].to_vec(), &mut cascade)?;
            if requeued.blocked.is_empty() || cascade.dependents.len() == dependent_count {
                break;
            }
            remaining_ids = requeued.blocked.iter().map(|(id, _)| *id).collect();
        }
        if self.simulated.is_none() && !requeued.ids.is_empty() {
            // A runner that has read a parent as failed may be cancelling dependents now. The lock is
            // taken last, so that a wait for a producer's row does not stall admission.
            gate::wait_for_lock(conn)?;
            let parents = [&*requeued.ids, &cascade.dependents].concat();
            self.add_dependents(conn, parents, &mut cascade)?;
        }
        requeued.blocked.extend(cascade.blocked);
        Ok(Requeued { dependent_count: cascade.dependents.len(), ..requeued })
    }

    fn add_dependents(
        &mut self,
        conn: &mut Connection,
        mut parents: Vec<i64>,
        cascade: &mut Cascade<'_>,
    ) -> Result<()> {
        let next_id = cascade.later_ids.first().copied().unwrap_or(i64::MAX);
        let still_deferred = self.deferred_ids.split_off(&next_id);
        let mut queue = std::mem::replace(&mut self.deferred_ids, still_deferred);
        loop {
            let mut dependents = list_dependents(conn, &parents)?;
            dependents.retain(|id| !cascade.is_selected(*id) && !self.is_simulated(*id));
            dependents
                .retain(|id| self.later_parents.get(id).is_none_or(|&parent| parent < next_id));
            queue.extend(dependents);
            let ids: Vec<_> =
                std::iter::from_fn(|| queue.pop_first()).take(READ_BATCH_SIZE).collect();
            if ids.is_empty() {
                return Ok(());
            }
            let (deferred, candidates): (Vec<_>, Vec<_>) = (self.lock_dependents(conn, &ids)?)
                .into_iter()
                .partition(|task| task.has_serial_key && task.id > next_id);
            self.deferred_ids.extend(deferred.iter().map(|task| task.id));
            let mut blocked = Vec::new();
            parents = self.requeue_unblocked(conn, candidates, &mut blocked)?;
            for (id, blocker) in blocked {
                match blocker {
                    Blocker::Parent(parent, _)
                        if cascade.later_ids.binary_search(&parent).is_ok() =>
                    {
                        self.later_parents.insert(id, parent);
                    }
                    blocker if blocker.is_permanent() => cascade.blocked.push((id, blocker)),
                    _ => {}
                }
            }
            cascade.dependents.extend(&parents);
        }
    }

    /// Those of the tasks that are cancelled only because of a parent.
    fn lock_dependents(&self, conn: &mut Connection, ids: &[i64]) -> Result<Vec<Candidate>> {
        let mut ids = select_cancelled_by_parent(conn, ids)?;
        if self.simulated.is_none() {
            let column = format!("CASE WHEN {IS_CANCELLED_BY_PARENT} THEN id END");
            let mut rows = conn.lock_tasks(&column, &ids, OnLock::Wait)?;
            ids = rows.iter_mut().filter_map(Row::optional_int).collect();
        }
        read_candidates(conn, &ids)
    }

    fn is_simulated(&self, id: i64) -> bool {
        self.simulated.as_ref().is_some_and(|simulated| simulated.ids.contains(&id))
    }
}

fn select_cancelled_by_parent(conn: &mut Connection, ids: &[i64]) -> Result<Vec<i64>> {
    let column = format!("CASE WHEN {IS_CANCELLED_BY_PARENT} THEN id END");
    Ok(conn.read_tasks(&column, ids)?.iter_mut().filter_map(Row::optional_int).collect())
}
