//! Retrying, rerunning, cancelling and moving tasks.

mod plan;
mod rules;

use std::time::{Duration, SystemTime};

use chrono::{DateTime, Utc};
use serde::Serialize;

pub(crate) use plan::Mode;
pub use rules::{Change, Selection};

use super::Client;
use crate::store::{change, complete};
use crate::task::{Filter, Status, When};
use crate::{Error, Result};

/// What a change did, or would do.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Changed {
    /// How many of the selected tasks were changed.
    pub count: usize,
    /// How many other tasks follow them through `after_ids`. A retry makes those pending again
    /// that were cancelled only because of a parent. After a cancel, runners cancel them.
    pub dependent_count: usize,
    /// Tasks that were not retried because another unfinished task has their key.
    pub key_taken: Vec<i64>,
    /// Every task that was not changed, including those in `key_taken`.
    pub skipped: Vec<Skipped>,
}

/// A task that a change left as it was.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Skipped {
    /// The task's id.
    pub id: i64,
    /// A message that names the task and the cause.
    pub reason: String,
    #[serde(skip)]
    exists: bool,
}

impl Skipped {
    fn new(id: i64, reason: String) -> Self {
        Self { id, reason, exists: true }
    }
}

impl Client {
    /// Applies a change to the selected tasks, in batches. Each task is checked again under its
    /// lock, so one that no longer matches is not changed.
    ///
    /// ```
    /// # async fn example(client: taskrow::Client) -> taskrow::Result<()> {
    /// use taskrow::{Change, Selection};
    ///
    /// let expected = client.preview(Change::Cancel, Selection::ids([41, 42])).await?;
    /// if expected.dependent_count == 0 {
    ///     client.apply(Change::Cancel, Selection::ids([41, 42])).await?;
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn apply(&self, change: Change, selection: impl Into<Selection>) -> Result<Changed> {
        self.execute_change(change, selection.into(), Mode::Apply).await
    }

    /// What [`apply`](Self::apply) would do now. It writes nothing.
    pub async fn preview(
        &self,
        change: Change,
        selection: impl Into<Selection>,
    ) -> Result<Changed> {
        self.execute_change(change, selection.into(), Mode::Preview).await
    }

    /// Cancels a pending or running task. A running handler is stopped within two seconds.
    pub async fn cancel(&self, id: i64) -> Result<()> {
        self.change_task(Change::Cancel, id, None, Mode::ApplyUncounted).await.map(drop)
    }

    /// Cancels the unfinished task that has this key, if there is one, and returns its id.
    pub async fn cancel_key(&self, key: &str) -> Result<Option<i64>> {
        let key = key.to_owned();
        self.write(move |conn| complete(change::cancel_key(conn, &key))).await
    }

    /// Cancels every unfinished task that matches.
    pub async fn cancel_all(&self, filter: &Filter) -> Result<Changed> {
        self.apply(Change::Cancel, filter.clone()).await
    }

    /// Runs a failed or cancelled task again, or ends a pending task's backoff. A cancelled task
    /// keeps a future `run_at`. `retry_times` and the earlier attempts stay.
    ///
    /// A task that has succeeded is an [`Error::Conflict`]: see [`rerun`](Self::rerun).
    pub async fn retry(&self, id: i64) -> Result<()> {
        self.change_task(Change::Retry, id, None, Mode::Apply).await.map(drop)
    }

    /// Like [`retry`](Self::retry), but it also repeats a task that has succeeded, with a new
    /// idempotency key.
    pub async fn rerun(&self, id: i64) -> Result<()> {
        self.change_task(Change::Rerun, id, None, Mode::Apply).await.map(drop)
    }

    /// Retries every failed task that matches. Cancelled and succeeded tasks are included only if
    /// the filter names that status.
    pub async fn retry_all(&self, filter: &Filter) -> Result<Changed> {
        self.apply(Change::Retry, filter.clone()).await
    }

    /// Makes a pending task due this long from now, by the database's clock.
    pub async fn reschedule_in(&self, id: i64, delay: Duration) -> Result<()> {
        self.reschedule(id, When::In(delay), None).await
    }

    /// Makes a pending task due at this time.
    pub async fn reschedule_at(&self, id: i64, time: impl Into<SystemTime>) -> Result<()> {
        self.reschedule(id, When::at(time.into()), None).await
    }

    /// Changes one task, or fails with the reason. `seen_at` is as in [`Selection`].
    pub(crate) async fn change_task(
        &self,
        change: Change,
        id: i64,
        seen_at: Option<DateTime<Utc>>,
        mode: Mode,
    ) -> Result<Changed> {
        let selection = Selection { seen_at, ..Selection::ids([id]) };
        let changed = self.execute_change(change, selection, mode).await?;
        match changed.skipped.iter().find(|skipped| skipped.id == id) {
            Some(Skipped { exists: false, .. }) => Err(Error::NotFound(id)),
            Some(Skipped { reason, .. }) => Err(Error::Conflict(reason.clone())),
            None => Ok(changed),
        }
    }

    pub(crate) async fn execute_change(
        &self,
        change: Change,
        selection: Selection,
        mode: Mode,
    ) -> Result<Changed> {
        let plan = self.plan_change(change, selection, |_| ()).await?;
        self.execute_plan(&plan, mode, |_| ()).await
    }

    /// Moves a pending task, unless it has run since `seen_at`.
    pub(crate) async fn reschedule(
        &self,
        id: i64,
        when: When,
        seen_at: Option<DateTime<Utc>>,
    ) -> Result<()> {
        self.write(move |conn| {
            let task = change::read_states(conn, &[id], true)?.pop().ok_or(Error::NotFound(id))?;
            let reason = match task.status {
                Status::Pending if task.has_run_since(seen_at) => {
                    "has run since it was displayed".into()
                }
                Status::Pending => return change::reschedule(conn, id, when),
                status => format!("is {status}; only pending tasks can be moved"),
            };
            Err(Error::Conflict(format!("task {id} {reason}")))
        })
        .await
    }
}
