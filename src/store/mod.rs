//! All of taskrow's SQL: a file for each subject, and a folder for each database.
//!
//! Queries are plain functions on a [`Connection`], which [`Store::run`] calls on a thread of
//! their own. So a dropped future never leaves a transaction open, and handlers that block the
//! application's runtime never hold up a heartbeat.

pub(crate) mod activity;
pub(crate) mod alert;
mod batch;
mod candidates;
pub(crate) mod change;
pub(crate) mod claim;
mod conditions;
mod connection;
pub(crate) mod dependents;
mod dialect;
pub(crate) mod find;
pub(crate) mod finish;
pub(crate) mod gate;
mod hold;
pub(crate) mod insert;
pub(crate) mod lease;
mod lend;
pub(crate) mod limit;
mod lock;
pub(crate) mod migrate;
#[cfg(feature = "mysql")]
mod mysql;
mod pool;
#[cfg(feature = "postgres")]
mod postgres;
pub(crate) mod prune;
#[cfg(any(feature = "postgres", feature = "mysql"))]
mod reactor;
mod replace;
pub(crate) mod requeue;
mod row;
pub(crate) mod schedule;
pub(crate) mod search;
mod session;
mod sql;
#[cfg(feature = "sqlite")]
mod sqlite;
pub(crate) mod state;
pub(crate) mod stats;
pub(crate) mod symptoms;
#[cfg(all(test, feature = "sqlite", feature = "postgres", feature = "mysql"))]
mod tests;
pub(crate) mod tidy;
pub(crate) mod waiting;

pub use connection::Link;
pub(crate) use connection::{Connection, Missing, Target};
#[cfg(feature = "mysql")]
pub use mysql::MysqlConnection;
pub(crate) use pool::{Store, unblock};
#[cfg(feature = "postgres")]
pub use postgres::PgConnection;
pub use session::Backend;
pub(crate) use session::{Async, Blocking, Session, complete};

/// Producers can name any number of handlers, and a look at all of them stops at this many.
pub(crate) const MAX_HANDLERS: usize = 500;

/// The values of the `mark` column, which indexes every row that is out of the ordinary.
mod mark {
    pub const CLAIMED: i64 = 1;
    /// Changed by someone other than a runner, in a way that a runner has yet to follow up.
    pub const UNSETTLED: i64 = 2;
    pub const FAILED: i64 = 3;
    pub const CANCELLED: i64 = 4;
    /// It has a serial key or parents, and the gatekeeper has yet to see it.
    pub const UNEXAMINED: i64 = 5;
    /// Pending, but held back by `serial_key` or `after_ids`.
    pub const HELD: [i64; 2] = [5, 6];
}

/// The names of the indexes that queries are pinned to.
mod index {
    pub const PRIMARY: &str = "PRIMARY";
    pub const LANES: &str = "taskrow_lanes";
    pub const MARKS: &str = "taskrow_marks";
    pub const KEYS: &str = "taskrow_keys";
    pub const LINES: &str = "taskrow_lines";
    pub const LIVE_KEYS: &str = "taskrow_task_key_is_unique_while_unfinished";
    pub const REQUESTS: &str = "taskrow_request_id_is_unique";
}

/// The condition of the index on live keys, spelt as SQLite needs it to use that index.
const UNFINISHED: &str = "status IN ('pending', 'running')";

/// A runner cancelled the task because a parent did not succeed, and nobody has changed it since.
const IS_CANCELLED_BY_PARENT: &str = "(cancelled_by_parent = 1 AND mark + 0 = 4)";
