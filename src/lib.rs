//! A task runner whose whole interface is a database table.
//!
//! Any program adds a task by inserting a row, in its own transaction. A [`Runner`] looks the
//! handler up by name, runs it, stores the result in the row and retries what fails.
//!
//! ```no_run
//! use serde::{Deserialize, Serialize};
//! use taskrow::{Context, HandlerResult, Param};
//!
//! #[derive(Serialize, Deserialize)]
//! struct Greet {
//!     name: String,
//! }
//!
//! impl Param for Greet {
//!     const HANDLER: &str = "greet";
//!     type Output = String;
//! }
//!
//! async fn greet(param: Greet, _task: Context) -> HandlerResult<String> {
//!     Ok(format!("Hello, {}", param.name))
//! }
//! taskrow::register!(greet);
//!
//! # #[cfg(not(feature = "cli"))] fn main() {}
//! # #[cfg(feature = "cli")]
//! fn main() -> std::process::ExitCode {
//!     taskrow::main()
//! }
//! ```
//!
//! | to | see |
//! |---|---|
//! | write a handler | [`Param`], [`register!`], [`Context`], [`Failure`] |
//! | add, find and cancel tasks | [`Client`], [`NewTask`] |
//! | do that in your own transaction | [`TaskConnection`], [`AsyncTaskConnection`] |
//! | add tasks by the clock | [`Schedule`] |
//! | run tasks inside a tokio service | [`Runner`] |
//!
//! # Features
//!
//! All but `rocketmq` are on by default. `sqlite`, `postgres` and `mysql` (also MariaDB) each add a
//! database, and at least one is needed. `cli` adds `main` and the command line. `http` adds `http`
//! handlers and alerts by webhook, and `email` alerts by e-mail. `web` adds the dashboard and the
//! HTTP API. `redis`, `xxl-job` and `rocketmq` each add an intake. The `testing` module comes with
//! `sqlite`.

// What only some features use is checked in the build that has them all.
#![cfg_attr(
    not(all(
        feature = "cli",
        feature = "sqlite",
        feature = "postgres",
        feature = "mysql",
        feature = "http",
        feature = "email",
        feature = "web",
        feature = "redis",
        feature = "xxl-job"
    )),
    allow(dead_code, unused_imports, unused_variables)
)]

// For the helper that the unit tests share with the suite.
#[cfg(test)]
extern crate self as taskrow;

#[cfg(feature = "cli")]
mod cli;
mod client;
mod config;
mod error;
mod handler;
mod intake;
mod runner;
mod store;
mod task;
#[cfg(feature = "sqlite")]
pub mod testing;
mod trouble;
#[cfg(feature = "web")]
pub mod web;

#[cfg(feature = "cli")]
pub use cli::{Program, main};
pub use client::{
    AsyncTaskConnection, Change, Changed, Client, Pruned, Selection, Skipped, TaskConnection,
};
pub use config::Settings;
pub use error::{Error, Result};
pub use handler::{Context, Failure, Handler, HandlerResult, Transaction};
pub use runner::{Health, Runner, Running};
#[cfg(feature = "mysql")]
pub use store::MysqlConnection;
#[cfg(feature = "postgres")]
pub use store::PgConnection;
pub use store::{Backend, Link};
pub use task::{
    Accuracy, Activity, Bucket, Count, ErrorGroup, FieldMatch, HandlerStats, Missed, Overlap, Page,
    RunnerStats, Schedule, ScheduleInfo, Stats,
};
pub use task::{
    Attempt, Enqueued, Filter, Graph, Json, NewTask, Outcome, Param, Status, Step, Task, Waiting,
};

/// What [`register!`] expands to.
#[doc(hidden)]
pub mod __private {
    pub use inventory::submit;

    pub use crate::handler::Registration;
}

/// Compiles the examples in the manual.
#[cfg(all(doctest, feature = "cli", feature = "sqlite", feature = "postgres"))]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;
    #[doc = include_str!("../docs/handlers.md")]
    struct Handlers;
    #[doc = include_str!("../docs/rust-client.md")]
    struct RustClient;
    #[cfg(feature = "web")]
    #[doc = include_str!("../docs/dashboard.md")]
    struct Dashboard;
    #[doc = include_str!("../docs/flow-control.md")]
    struct FlowControl;
}
