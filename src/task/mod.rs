//! What a task is and what becomes of it. Nothing here does I/O.

mod column_values;
mod columns;
mod digest;
mod filter;
mod graph;
mod inside;
mod json;
mod likeness;
mod limit;
mod new;
mod next;
mod outbox;
mod parents;
mod rerun;
mod schedule;
mod storable;
mod summary;
mod text;
mod ticks;
mod time;
mod timetable;
mod waiting;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

pub(crate) use columns::{Columns, has_export_fields};
pub(crate) use digest::{Digest, Group, IDS_SHOWN, Unclaimed};
pub use filter::Filter;
pub use graph::{Graph, Step};
pub use inside::FieldMatch;
pub use json::Json;
pub(crate) use likeness::{nearest, wording};
pub(crate) use limit::{Limit, Rate};
pub(crate) use new::When;
pub use new::{Enqueued, NewTask, Param};
pub(crate) use next::{Next, Report, Retry, Standing, next};
pub(crate) use outbox::{Outbox, SEND_LEASE, SEND_TIMEOUT, Sending};
pub(crate) use parents::parent_ids;
pub(crate) use rerun::RerunCheck;
pub use schedule::{Missed, Overlap, Schedule, ScheduleInfo};
pub(crate) use storable::{JsonLimits, MAX_JSON_BYTES, MAX_TEXT_BYTES, storable_text};
pub use summary::{
    Accuracy, Activity, Bucket, Count, ErrorGroup, HandlerStats, Page, RunnerStats, Stats,
};
pub(crate) use text::{check_names, format_count, is_handler_name, steers_display};
pub(crate) use ticks::{Progress, Ticker};
pub(crate) use time::{parse_local_time, parse_past, parse_time};
pub(crate) use timetable::{Cron, Timetable, Zone};
pub use waiting::Waiting;

/// A row of the `taskrow` table.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Task {
    /// Generated, and never reused.
    pub id: i64,
    /// The business category, for audit and filters.
    pub task_type: String,
    /// The name of the handler that runs it.
    pub exec_handler: String,
    /// What the handler is given.
    pub exec_param: Json,
    /// Where it is in its life.
    pub status: Status,
    /// How many attempts have failed so far.
    pub retry_times: u32,
    /// It never starts earlier, by the database's clock.
    pub run_at: Option<DateTime<Utc>>,
    /// From -10 to 10; among due tasks, higher starts first.
    pub priority: i32,
    /// Overrides the handler's limit on attempts.
    pub max_attempts: Option<u32>,
    /// Unique among unfinished tasks.
    pub task_key: Option<String>,
    /// Unique for as long as the row is kept.
    pub request_id: Option<String>,
    /// Tasks that share it run one at a time.
    pub serial_key: Option<String>,
    /// The tasks that must succeed first.
    pub after_ids: Option<Json>,
    /// What the handler returned.
    pub exec_result: Option<Json>,
    /// The latest failure, with its causes.
    pub last_error: Option<String>,
    /// When it was inserted.
    pub created_at: Option<DateTime<Utc>>,
    /// When its latest attempt began.
    pub started_at: Option<DateTime<Utc>>,
    /// When it succeeded, failed for good or was cancelled.
    pub finished_at: Option<DateTime<Utc>>,
}

/// A row of `taskrow_attempt`: one run of a handler that has ended.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Attempt {
    /// The task that was run.
    pub task_id: i64,
    /// Counts from 1.
    pub attempt: u32,
    /// The runner that made it.
    pub runner: Option<String>,
    /// When it was claimed.
    pub started_at: Option<DateTime<Utc>>,
    /// When its outcome was stored.
    pub finished_at: Option<DateTime<Utc>>,
    /// How it ended.
    pub outcome: Outcome,
    /// Why it did not succeed.
    pub error: Option<String>,
    /// What the handler logged.
    pub log: Option<String>,
    /// What the handler returned.
    pub result: Option<Json>,
}

/// Declares an enum whose variants are words in a column.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum $name {
            $($(#[$variant_doc])* #[serde(rename = $word)] $variant,)+
        }

        impl $name {
            /// The word in the table.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)+
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = crate::Error;

            fn from_str(word: &str) -> crate::Result<Self> {
                match word {
                    $($word => Ok(Self::$variant),)+
                    _ => Err(crate::Error::Refused(format!(
                        "{word:?} is not one of {}",
                        [$($word),+].join(", ")
                    ))),
                }
            }
        }
    };
}

words! {
    /// Where a task is in its life.
    Status {
        /// Waiting for its time, a retry or a runner.
        Pending = "pending",
        /// Claimed by a runner.
        Running = "running",
        /// Its handler returned a result.
        Succeeded = "succeeded",
        /// It has no attempts left.
        Failed = "failed",
        /// Someone called it off.
        Cancelled = "cancelled",
    }
}

impl Status {
    /// Whether the task will not run again unless someone retries it.
    pub fn is_finished(self) -> bool {
        !matches!(self, Self::Pending | Self::Running)
    }
}

words! {
    /// How an attempt ended.
    Outcome {
        /// The handler returned a result.
        Succeeded = "succeeded",
        /// The handler returned an error or panicked.
        Failed = "failed",
        /// The handler ran past its timeout.
        TimedOut = "timed_out",
        /// The handler asked to be called again later.
        Snoozed = "snoozed",
        /// The task was cancelled while it ran.
        Cancelled = "cancelled",
        /// The runner stopped the handler and handed the task back.
        Interrupted = "interrupted",
        /// The runner died.
        Lost = "lost",
    }
}
