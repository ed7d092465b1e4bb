//! Applies a change to a fixed list of tasks, one transaction for each batch.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use super::rules::{Change, Rules, Selection, describe_blocker};
use super::{Changed, Skipped};
use crate::client::{Client, Pages, repeat_on_deadlock};
use crate::store::change::{self, TaskState};
use crate::store::dependents::DependentCounter;
use crate::store::requeue::{Blocker, Requeue};
use crate::store::search::Search;
use crate::store::{Connection, complete};
use crate::task::{Filter, Status};
use crate::{Error, Result};

/// Small enough that a bulk change never holds many locks, or holds them for long.
const BATCH_SIZE: usize = 500;

/// A change and the tasks that it was selected for. Tasks that match only later are not in it.
#[derive(Clone)]
pub(crate) struct Plan {
    rules: Rules,
    /// Sorted.
    ids: Arc<[i64]>,
    is_by_id: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    /// Writes and locks nothing.
    Preview,
    Apply,
    /// For a caller that does not report `dependent_count`, which costs a cancel further reads.
    ApplyUncounted,
}

/// The state of one execution of a plan.
struct Execution {
    plan: Plan,
    mode: Mode,
    requeue: Requeue,
    cancelled_dependents: DependentCounter,
}

impl Client {
    /// Finds the selected tasks. Tells `progress` the share that is done, from 0 to 1.
    pub(crate) async fn plan_change(
        &self,
        change: Change,
        selection: Selection,
        progress: impl Fn(f64),
    ) -> Result<Plan> {
        let (rules, is_by_id) = (Rules::new(change, &selection), selection.ids.is_some());
        let mut ids = selection.ids.unwrap_or_default();
        if !is_by_id && !rules.filter.statuses.is_empty() {
            let mut pages = Pages::new(self, &rules.filter);
            while let Some(page) = pages.next_ids(usize::MAX).await? {
                ids.extend(page);
                progress(pages.share_done());
            }
        }
        ids.sort_unstable();
        ids.dedup();
        Ok(Plan { rules, ids: ids.into(), is_by_id })
    }

    /// Retries go from the lowest id, so parents precede dependents and a `serial_key` keeps its
    /// order. Cancels go from the highest, so cancelling a task never starts a selected successor.
    pub(crate) async fn execute_plan(
        &self,
        plan: &Plan,
        mode: Mode,
        progress: impl Fn(f64),
    ) -> Result<Changed> {
        let starts = (0..plan.ids.len()).step_by(BATCH_SIZE);
        let mut batches: Vec<_> =
            starts.map(|start| start..plan.ids.len().min(start + BATCH_SIZE)).collect();
        if plan.rules.change == Change::Cancel {
            batches.reverse();
        }
        let mut execution = Execution {
            plan: plan.clone(),
            mode,
            requeue: Requeue::new(mode == Mode::Preview),
            cancelled_dependents: DependentCounter::default(),
        };
        let (mut total, batch_count) = (Changed::default(), batches.len());
        for (index, batch) in batches.into_iter().enumerate() {
            let execute = move |conn: &mut _| Ok((execution.commit_batch(conn, batch)?, execution));
            let changed;
            (changed, execution) = self.store.run(execute).await?;
            total.count += changed.count;
            total.dependent_count += changed.dependent_count;
            total.key_taken.extend(changed.key_taken);
            total.skipped.extend(changed.skipped);
            progress((index + 1) as f64 / batch_count as f64);
        }
        total.dependent_count += execution.cancelled_dependents.count();
        // A dependent with several parents is examined once for each of them.
        total.key_taken.sort_unstable();
        total.key_taken.dedup();
        total.skipped.sort_by_key(|skipped| skipped.id);
        total.skipped.dedup_by_key(|skipped| skipped.id);
        Ok(total)
    }
}

impl Execution {
    fn commit_batch(&mut self, conn: &mut Connection, batch: Range<usize>) -> Result<Changed> {
        if self.mode == Mode::Preview {
            return conn.pinned(|conn| self.change_batch(conn, batch));
        }
        let deferred_ids = self.requeue.deferred_ids.clone();
        repeat_on_deadlock(conn, |conn| {
            self.requeue.deferred_ids.clone_from(&deferred_ids);
            conn.transaction(|conn| self.change_batch(conn, batch.clone()))
        })
    }

    fn change_batch(&mut self, conn: &mut Connection, batch: Range<usize>) -> Result<Changed> {
        let (all_ids, is_preview) = (self.plan.ids.clone(), self.mode == Mode::Preview);
        let mut changed = Changed::default();
        let tasks = self.check_tasks(conn, &all_ids[batch.clone()], &mut changed)?;
        let select_ids = |condition: fn(&TaskState) -> bool| -> Vec<i64> {
            tasks.iter().filter(|task| condition(task)).map(|task| task.id).collect()
        };
        if self.plan.rules.change == Change::Cancel {
            let ids = select_ids(|_| true);
            if self.mode != Mode::ApplyUncounted {
                self.cancelled_dependents.add_parents(conn, &ids, &all_ids)?;
            }
            if !is_preview && !ids.is_empty() {
                complete(change::cancel(conn, &ids))?;
            }
            return Ok(Changed { count: ids.len(), ..changed });
        }

        let backoff_ids = select_ids(|task| task.is_in_backoff);
        let finished_ids = select_ids(|task| task.status.is_finished());
        let requeued = self.requeue.requeue_tasks(conn, &finished_ids, &all_ids[batch.end..])?;
        if !is_preview {
            change::end_backoff(conn, &backoff_ids)?;
            let mut ids = select_ids(|task| task.status == Status::Cancelled && task.has_succeeded);
            ids.retain(|id| requeued.ids.contains(id));
            change::count_success(conn, &ids)?;
        }
        for (id, blocker) in requeued.blocked {
            changed.key_taken.extend((blocker == Blocker::KeyTaken).then_some(id));
            changed.skipped.push(Skipped::new(id, describe_blocker(id, &blocker)));
        }
        let count = backoff_ids.len() + requeued.ids.len();
        Ok(Changed { count, dependent_count: requeued.dependent_count, ..changed })
    }

    /// Locks the tasks, and returns those that the rules allow now.
    fn check_tasks(
        &self,
        conn: &mut Connection,
        ids: &[i64],
        changed: &mut Changed,
    ) -> Result<Vec<TaskState>> {
        let Plan { rules, is_by_id, .. } = &self.plan;
        let states = change::read_states(conn, ids, self.mode != Mode::Preview)?;
        let mut states: HashMap<_, _> = states.into_iter().map(|task| (task.id, task)).collect();
        let conditions = Filter { statuses: Vec::new(), ..rules.filter.clone() };
        let matching_ids: Option<HashSet<_>> = (conditions != Filter::default())
            .then(|| Search::filter_ids(conn, conditions, ids))
            .transpose()?;
        let mut allowed = Vec::new();
        for &id in ids {
            let Some(task) = states.remove(&id) else {
                let reason = Error::NotFound(id).to_string();
                changed.skipped.extend(is_by_id.then_some(Skipped { id, reason, exists: false }));
                continue;
            };
            let matches = matching_ids.as_ref().is_none_or(|ids| ids.contains(&id));
            // A filter selects neither a task that no longer matches, nor one that needs no cancel.
            let is_selected = *is_by_id
                || (matches
                    && rules.filter.statuses.contains(&task.status)
                    && rules.change != Change::Cancel);
            match rules.check_task(&task, matches) {
                Ok(()) => allowed.push(task),
                Err(reason) => {
                    changed.skipped.extend(is_selected.then(|| Skipped::new(id, reason)))
                }
            }
        }
        Ok(allowed)
    }
}
