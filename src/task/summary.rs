//! What looking at many tasks at once gives.

use chrono::{DateTime, Utc};
use serde::Serialize;

use super::{Status, Task};

/// What one bounded look through the table found.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Page {
    /// The tasks that match, newest first.
    pub tasks: Vec<Task>,
    /// The [`before_id`](crate::Filter::before_id) that goes on from here, or `None` at the end.
    pub next: Option<i64>,
    /// Whether it ran out of time or room before it had as many tasks as were asked for.
    pub stopped_early: bool,
    /// If it stopped early, when the oldest task that it looked at was created.
    pub looked_back_to: Option<DateTime<Utc>>,
}

/// A number of tasks, and how far it can be trusted. It displays as `7`, `7+` or `~7`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Count {
    /// How many.
    pub count: u64,
    /// How that was found out.
    pub accuracy: Accuracy,
}

/// How a [`Count`] was found out.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Accuracy {
    /// Every task was counted.
    #[default]
    Exact,
    /// Counting stopped here.
    AtLeast,
    /// A sample was scaled up.
    Estimate,
}

impl Count {
    pub(crate) fn new(count: u64, is_capped: bool) -> Self {
        Self { count, accuracy: if is_capped { Accuracy::AtLeast } else { Accuracy::Exact } }
    }

    pub(crate) fn add(&mut self, more: Self) {
        self.count = self.count.saturating_add(more.count);
        self.accuracy = self.accuracy.max(more.accuracy);
    }
}

impl std::fmt::Display for Count {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&match self.accuracy {
            Accuracy::Exact => self.count.to_string(),
            Accuracy::AtLeast => format!("{}+", self.count),
            Accuracy::Estimate => format!("~{}", self.count),
        })
    }
}

/// How many tasks there are in each status, and what waits for each handler.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Stats {
    /// The database's time.
    pub now: DateTime<Utc>,
    /// Due, due later or held back.
    pub pending: Count,
    /// Claimed by a runner.
    pub running: Count,
    /// Returned a result.
    pub succeeded: Count,
    /// Out of attempts.
    pub failed: Count,
    /// Called off.
    pub cancelled: Count,
    /// Those that have unfinished tasks, a live runner or a pause, in the order of their names.
    pub handlers: Vec<HandlerStats>,
    /// Whether pending tasks name more handlers than are listed.
    pub has_more_handlers: bool,
}

impl Stats {
    /// Each status with its count.
    pub fn by_status(&self) -> [(Status, Count); 5] {
        [
            (Status::Pending, self.pending),
            (Status::Running, self.running),
            (Status::Succeeded, self.succeeded),
            (Status::Failed, self.failed),
            (Status::Cancelled, self.cancelled),
        ]
    }

    pub(crate) fn of(&mut self, status: Status) -> &mut Count {
        match status {
            Status::Pending => &mut self.pending,
            Status::Running => &mut self.running,
            Status::Succeeded => &mut self.succeeded,
            Status::Failed => &mut self.failed,
            Status::Cancelled => &mut self.cancelled,
        }
    }
}

/// One handler's unfinished tasks.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct HandlerStats {
    /// The name in `exec_handler`.
    pub name: String,
    /// Tasks that could start now.
    pub due: Count,
    /// Tasks whose `run_at` is still to come.
    pub later: Count,
    /// Tasks that wait for their `serial_key` or `after_ids`.
    pub held: Count,
    /// Tasks that are running.
    pub running: Count,
    /// The earliest `run_at` of those that are due.
    pub oldest_due: Option<DateTime<Utc>>,
    /// Whether it is paused, or is an alias of a handler that is.
    pub paused: bool,
    /// The paused handler that it is an alias of, which must be resumed for its tasks to start.
    pub paused_by: Option<String>,
    /// How many live runners have it.
    pub runners: usize,
}

/// A runner that is alive, or died within the last hour.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RunnerStats {
    /// Its host, process id and a random part.
    pub name: String,
    /// The handlers that it runs.
    pub handlers: Vec<String>,
    /// How many tasks it may run at once.
    pub concurrency: u32,
    /// How many claims it holds.
    pub running: u32,
    /// When it started.
    pub started_at: Option<DateTime<Utc>>,
    /// Its latest heartbeat.
    pub seen_at: Option<DateTime<Utc>>,
    /// Whether its lease stands.
    pub is_live: bool,
}

/// What happened lately.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Activity {
    /// Equal spans of time, oldest first. The last one is still under way.
    pub buckets: Vec<Bucket>,
    /// How long each of them is.
    pub bucket_seconds: u64,
    /// Whether the table was too large to read, so that the buckets come from a sample.
    pub is_estimate: bool,
    /// Why tasks have failed or are being retried, commonest first.
    pub errors: Vec<ErrorGroup>,
    /// Whether there were too many failures to read, so that `errors` has only the newest tasks.
    pub errors_are_capped: bool,
}

/// The attempts that ended in one span of time.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Bucket {
    /// When it begins.
    pub start: DateTime<Utc>,
    /// Tasks that succeeded.
    pub succeeded: u64,
    /// Attempts that failed, timed out or were lost.
    pub failed: u64,
    /// The mean time from due to started, of the tasks that finished.
    pub mean_wait_ms: Option<f64>,
    /// The longest such time.
    pub max_wait_ms: Option<f64>,
}

/// One handler's tasks whose latest errors differ at most in their numbers and ids.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct ErrorGroup {
    /// The name in `exec_handler`.
    pub handler: String,
    /// The beginning of the latest task's error.
    pub error: String,
    /// Text that all of their errors contain, for [`Filter::error`](crate::Filter::error). It
    /// may be empty.
    pub shared_text: String,
    /// How many have failed for good.
    pub failed: u64,
    /// How many are being retried.
    pub retrying: u64,
    /// The task that failed last.
    pub latest_id: i64,
    /// When it did.
    pub latest_at: DateTime<Utc>,
}
