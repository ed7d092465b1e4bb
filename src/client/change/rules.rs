//! Which tasks a retry, a rerun and a cancel apply to. Every interface uses these rules.

use chrono::{DateTime, Utc};

use crate::store::change::TaskState;
use crate::store::requeue::Blocker;
use crate::task::{Filter, Status};

/// A change to the status of tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change {
    /// Runs tasks again that have not succeeded. A filter selects failed tasks, unless it names
    /// statuses. An id may also name a cancelled task, or a pending one that is in backoff.
    Retry,
    /// The same as `Retry`, but also for tasks that have succeeded. Those get a new idempotency key.
    Rerun,
    /// Cancels pending and running tasks. By id or by key, it also applies to a task that was cancelled
    /// because of a parent, which then stays cancelled when that parent is retried.
    Cancel,
}

/// The tasks that a [`Change`] is for: a [`Filter`], or [`Selection::ids`].
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub(crate) ids: Option<Vec<i64>>,
    pub(crate) filter: Filter,
    /// When the user saw the tasks. One that has run since then is not run again.
    pub(crate) seen_at: Option<DateTime<Utc>>,
}

impl Selection {
    /// The tasks with these ids.
    pub fn ids(ids: impl IntoIterator<Item = i64>) -> Self {
        Self { ids: Some(ids.into_iter().collect()), ..Self::default() }
    }
}

impl From<Filter> for Selection {
    fn from(filter: Filter) -> Self {
        Self { filter, ..Self::default() }
    }
}

/// A change, with the conditions that each task must meet when it is written.
#[derive(Clone)]
pub(super) struct Rules {
    pub change: Change,
    /// Its `statuses` are the eligible ones, so without any it selects no task.
    pub filter: Filter,
    may_repeat_success: bool,
    seen_at: Option<DateTime<Utc>>,
}

impl Change {
    /// The statuses that it applies to, among tasks that are selected by `filter` and perhaps by id.
    pub(crate) fn select_statuses(self, filter: &Filter, is_by_id: bool) -> Vec<Status> {
        use Status::{Cancelled, Failed, Pending, Running, Succeeded};
        let is_selected = |status: &Status| {
            let is_named = filter.statuses.contains(status);
            let is_eligible = match (self, status) {
                (Self::Cancel, Cancelled) => is_by_id || filter.key.is_some(),
                (Self::Cancel, _) => !status.is_finished(),
                (_, Failed) => true,
                (_, Cancelled) => is_named || is_by_id,
                (_, Succeeded) => is_named || self == Self::Rerun,
                (_, Pending) => is_by_id,
                (_, Running) => false,
            };
            is_eligible && (is_named || filter.statuses.is_empty())
        };
        [Pending, Running, Failed, Cancelled, Succeeded].into_iter().filter(is_selected).collect()
    }
}

impl Rules {
    pub fn new(change: Change, selection: &Selection) -> Self {
        let statuses = change.select_statuses(&selection.filter, selection.ids.is_some());
        Self {
            change,
            may_repeat_success: change == Change::Rerun || statuses.contains(&Status::Succeeded),
            filter: Filter { statuses, ..selection.filter.clone() },
            seen_at: selection.seen_at,
        }
    }

    /// The reason why the change does not apply to a task, if there is one.
    pub fn check_task(&self, task: &TaskState, matches_filter: bool) -> Result<(), String> {
        const RERUN: &str =
            "running it again takes a rerun (--rerun, ?rerun=true or Client::rerun)";
        let TaskState { id, status, .. } = *task;
        let reason = match self.change {
            Change::Cancel if status.is_finished() && !task.is_cancelled_by_parent => {
                format!("is {status}; only unfinished tasks can be cancelled")
            }
            Change::Retry | Change::Rerun if !status.is_finished() && !task.is_in_backoff => {
                format!(
                    "is {status}; only tasks that have finished or are in backoff can be retried"
                )
            }
            Change::Retry if task.has_succeeded && !self.may_repeat_success => match status {
                Status::Succeeded => format!("is succeeded; {RERUN}"),
                _ => format!("is {status}, but its last attempt succeeded; {RERUN}"),
            },
            Change::Retry | Change::Rerun if task.has_run_since(self.seen_at) => {
                "has run since it was displayed".into()
            }
            _ if !matches_filter || !self.filter.statuses.contains(&status) => {
                format!("is {status}, and does not match the filter")
            }
            _ => return Ok(()),
        };
        Err(format!("task {id} {reason}"))
    }
}

pub(super) fn describe_blocker(id: i64, blocker: &Blocker) -> String {
    let reason = match blocker {
        Blocker::KeyTaken => "another unfinished task has its key".into(),
        Blocker::Parent(parent, None) => format!("task {parent} in its after_ids does not exist"),
        Blocker::Parent(parent, Some(status)) => {
            format!("task {parent} in its after_ids is {status}")
        }
        Blocker::InvalidParents(reason) => reason.clone(),
    };
    format!("task {id} cannot be retried while {reason}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_selects_cancelled_and_succeeded_tasks_only_on_request() {
        use Status::{Cancelled, Failed, Pending, Running, Succeeded};
        for (change, named, is_by_id, expected) in [
            (Change::Retry, &[][..], false, &[Failed][..]),
            (Change::Retry, &[Cancelled, Pending], false, &[Cancelled]),
            (Change::Retry, &[Succeeded], false, &[Succeeded]),
            (Change::Retry, &[], true, &[Pending, Failed, Cancelled]),
            (Change::Rerun, &[], false, &[Failed, Succeeded]),
            (Change::Rerun, &[], true, &[Pending, Failed, Cancelled, Succeeded]),
            (Change::Cancel, &[], false, &[Pending, Running]),
            (Change::Cancel, &[], true, &[Pending, Running, Cancelled]),
            (Change::Cancel, &[Pending, Failed], true, &[Pending]),
        ] {
            let filter = Filter { statuses: named.into(), ..Filter::default() };
            assert_eq!(change.select_statuses(&filter, is_by_id), expected, "{change:?} {named:?}");
        }
    }
}
