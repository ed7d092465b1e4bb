use std::any::{Any, TypeId, type_name};
use std::collections::HashMap;
use std::fmt::{Display, Write};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use chrono::{DateTime, Utc};
use tokio::sync::Notify;

use super::{Entry, Failure, HandlerResult};
use crate::Client;
use crate::config::Secrets;
use crate::store::claim::Claim;
use crate::task::{MAX_TEXT_BYTES, storable_text};

/// The task that a handler is running, and the handler's way to everything else.
#[derive(Clone)]
pub struct Context(pub(crate) Arc<Live>);

/// An attempt in progress, shared by its handler and its runner.
pub(crate) struct Live {
    pub claim: Claim,
    pub entry: Arc<Entry>,
    pub services: Arc<Services>,
    /// Whether the handler's own transaction has completed the task.
    pub is_committed: AtomicBool,
    stop: OnceLock<Stop>,
    on_stop: Notify,
    log: Mutex<String>,
}

/// What all of a runner's handlers share.
pub(crate) struct Services {
    pub client: Client,
    pub states: States,
    /// Tells this table's ids from the same ids elsewhere.
    pub installation: i64,
    pub secrets: Secrets,
}

pub(crate) type States = HashMap<TypeId, Arc<dyn Any + Send + Sync>>;

/// Why a handler is told to stop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stop {
    TimedOut,
    /// The row was cancelled, deleted or taken over.
    Cancelled,
    RunnerStopping,
    LeaseLapsed,
}

impl Context {
    /// The task's id.
    pub fn id(&self) -> i64 {
        self.0.claim.token.task
    }

    /// The name in the row's `exec_handler`, which may be an alias.
    pub fn handler(&self) -> &str {
        &self.0.entry.name
    }

    /// The row's `task_type`.
    pub fn task_type(&self) -> &str {
        &self.0.claim.task_type
    }

    /// The row's `task_key`.
    pub fn key(&self) -> Option<&str> {
        self.0.claim.key.as_deref()
    }

    /// When this attempt was due.
    pub fn run_at(&self) -> DateTime<Utc> {
        self.0.claim.run_at()
    }

    /// This attempt's number, from 1. Snoozed, interrupted and lost attempts count too.
    pub fn attempt(&self) -> u32 {
        self.0.claim.attempt
    }

    /// How many attempts have failed before this one.
    pub fn retry_times(&self) -> u32 {
        self.0.claim.retry_times
    }

    /// Whether a failure now would be final.
    pub fn is_last_attempt(&self) -> bool {
        self.retry_times().saturating_add(1) >= self.0.claim.max_attempts
    }

    /// The value of this type that was given to [`Runner::state`](crate::Runner::state).
    pub fn state<T: Send + Sync + 'static>(&self) -> HandlerResult<Arc<T>> {
        let state = self.0.services.states.get(&TypeId::of::<T>()).cloned();
        state.and_then(|state| state.downcast().ok()).ok_or_else(|| {
            Failure::new(format!(
                "the runner has no state of type {}; pass one to `Runner::state`",
                type_name::<T>()
            ))
        })
    }

    /// A client on the runner's database. What it does is not part of [`commit`](Self::commit).
    pub fn client(&self) -> &Client {
        &self.0.services.client
    }

    /// The tasks in the row's `after_ids`, in that order, with their results. One that has been
    /// deleted since it succeeded is left out.
    pub async fn parents(&self) -> crate::Result<Vec<crate::Task>> {
        self.client().parents(self.id()).await
    }

    /// Adds a line to this attempt's log, which is stored with its outcome. The first 64 KiB are kept.
    pub fn log(&self, line: impl Display) {
        let mut log = self.0.log.lock().unwrap_or_else(PoisonError::into_inner);
        if log.len() <= MAX_TEXT_BYTES {
            writeln!(log, "{line}").ok();
        }
    }

    /// Whether the attempt has been cancelled, has timed out, or must end with its runner.
    ///
    /// A blocking handler should look now and then, and return an error if so.
    pub fn is_stopped(&self) -> bool {
        self.0.stop_reason().is_some()
    }

    /// Waits until [`is_stopped`](Self::is_stopped). An async handler is then polled once more, and
    /// dropped.
    pub async fn stopped(&self) {
        let notified = self.0.on_stop.notified();
        if !self.is_stopped() {
            notified.await;
        }
    }
}

impl std::fmt::Debug for Context {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Context(task {}, attempt {})", self.id(), self.attempt())
    }
}

impl Live {
    pub fn new(claim: Claim, entry: Arc<Entry>, services: Arc<Services>) -> Self {
        Self {
            claim,
            entry,
            services,
            is_committed: AtomicBool::new(false),
            stop: OnceLock::new(),
            on_stop: Notify::new(),
            log: Mutex::default(),
        }
    }

    /// The first reason stands.
    pub fn stop(&self, reason: Stop) {
        if self.stop.set(reason).is_ok() {
            self.on_stop.notify_waiters();
        }
    }

    pub fn stop_reason(&self) -> Option<Stop> {
        self.stop.get().copied()
    }

    pub fn storable_log(&self) -> Option<String> {
        let log = self.log.lock().unwrap_or_else(PoisonError::into_inner);
        log.strip_suffix('\n').map(|log| self.to_storable_text(log))
    }

    /// An error or a log as it is stored: with secrets masked, and cut to its limit.
    pub fn to_storable_text(&self, text: &str) -> String {
        storable_text(&self.services.secrets.mask(text))
    }
}
