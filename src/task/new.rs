use std::time::{Duration, SystemTime};

use chrono::{DateTime, TimeDelta, Utc};
use serde::Serialize;
use serde::de::IgnoredAny;

use super::MAX_JSON_BYTES;
use crate::{Error, Result};

/// A handler's parameter type, which ties the handler's name to what it takes and returns.
///
/// A producer needs only this, not the handler's code.
///
/// ```
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct CloseOrder {
///     order_id: i64,
/// }
///
/// impl taskrow::Param for CloseOrder {
///     const HANDLER: &str = "shop.close_order";
///     type Output = bool;
/// }
/// ```
pub trait Param {
    /// The name in `exec_handler`.
    const HANDLER: &str;
    /// What the handler returns, stored as JSON in `exec_result`.
    type Output;
}

/// A task to add. Any [`Param`] converts into one that is due at once.
///
/// ```
/// # #[derive(serde::Serialize)] struct CloseOrder { order_id: i64 }
/// # impl taskrow::Param for CloseOrder { const HANDLER: &str = "close"; type Output = (); }
/// use std::time::Duration;
/// use taskrow::NewTask;
///
/// let timeout = NewTask::new(&CloseOrder { order_id: 7 })
///     .task_type("order")
///     .key("order-7")
///     .delay(Duration::from_mins(30));
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct NewTask {
    pub(crate) handler: String,
    pub(crate) param: String,
    pub(crate) task_type: String,
    pub(crate) when: When,
    pub(crate) priority: i32,
    pub(crate) max_attempts: Option<u32>,
    pub(crate) key: Option<String>,
    pub(crate) request_id: Option<String>,
    pub(crate) serial_key: Option<String>,
    pub(crate) after_ids: Vec<i64>,
    /// Parents in the same batch, each as how many places earlier it stands.
    pub(crate) after_earlier: Vec<usize>,
    pub(crate) replace: bool,
    /// Kept for `enqueue` to report, so that building a task cannot fail halfway through a chain.
    flaw: Option<String>,
}

/// When a task is due.
#[derive(Clone, Copy, Debug)]
pub(crate) enum When {
    /// Counted from now by the database's clock.
    In(Duration),
    At(DateTime<Utc>),
}

impl When {
    /// Saturates outside chrono's range. No database accepts such a time, so it is rejected by name.
    pub fn at(time: SystemTime) -> Self {
        let since_epoch = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let offset = TimeDelta::from_std(since_epoch).ok();
        let time = offset.and_then(|offset| DateTime::UNIX_EPOCH.checked_add_signed(offset));
        Self::At(time.unwrap_or(DateTime::<Utc>::MAX_UTC))
    }
}

impl NewTask {
    /// A task for the handler that takes `P`.
    pub fn new<P: Param + Serialize>(param: &P) -> Self {
        Self::named(P::HANDLER, param)
    }

    /// A task for any handler, with anything that serializes as its parameter.
    pub fn named(handler: impl Into<String>, param: &(impl Serialize + ?Sized)) -> Self {
        Self::build(handler.into(), serde_json::to_string(param))
    }

    /// A task for any handler, with JSON text that is stored as it is.
    pub fn from_json(handler: impl Into<String>, json: impl Into<String>) -> Self {
        let json = json.into();
        // Size is the first thing to be refused, and needs no parsing.
        let checked = match json.len() {
            ..=MAX_JSON_BYTES => serde_json::from_str::<IgnoredAny>(&json).map(|_| json),
            _ => Ok(json),
        };
        Self::build(handler.into(), checked)
    }

    fn build(handler: String, param: serde_json::Result<String>) -> Self {
        let (param, flaw) = match param {
            Ok(param) if param.len() > MAX_JSON_BYTES => {
                (String::new(), Some("the parameter is over the limit of 8 MiB".into()))
            }
            Ok(param) => (param, None),
            Err(error) => (String::new(), Some(format!("the parameter is not JSON: {error}"))),
        };
        Self {
            handler,
            param,
            task_type: "default".into(),
            when: When::In(Duration::ZERO),
            priority: 0,
            max_attempts: None,
            key: None,
            request_id: None,
            serial_key: None,
            after_ids: Vec::new(),
            after_earlier: Vec::new(),
            replace: false,
            flaw,
        }
    }

    /// Sets the business category, for audit and filters.
    pub fn task_type(self, task_type: impl Into<String>) -> Self {
        Self { task_type: task_type.into(), ..self }
    }

    /// Makes it due this long after it is inserted, by the database's clock.
    pub fn delay(self, delay: Duration) -> Self {
        Self { when: When::In(delay), ..self }
    }

    /// Makes it due at this time.
    pub fn run_at(self, time: impl Into<SystemTime>) -> Self {
        Self { when: When::at(time.into()), ..self }
    }

    /// Sets the priority, from -10 to 10. Among due tasks, higher starts first.
    pub fn priority(self, priority: i32) -> Self {
        Self { priority, ..self }
    }

    /// Overrides the handler's limit on attempts. With 1, the task runs at most once.
    pub fn max_attempts(self, max_attempts: u32) -> Self {
        Self { max_attempts: Some(max_attempts), ..self }
    }

    /// Sets `task_key`: while an unfinished task has this key, no second one is added.
    pub fn key(self, key: impl Into<String>) -> Self {
        Self { key: Some(key.into()), ..self }
    }

    /// Rewrites the unfinished task that has the same [`key`](Self::key), instead of leaving it
    /// as it is, and resets its `retry_times`. That is an [`Error::Conflict`] if the task is running.
    pub fn replace(self) -> Self {
        Self { replace: true, ..self }
    }

    /// Sets `request_id`: for as long as this row is kept, repeating the request adds nothing.
    pub fn request_id(self, request_id: impl Into<String>) -> Self {
        Self { request_id: Some(request_id.into()), ..self }
    }

    /// Sets `serial_key`: tasks that share it run one at a time, lowest id first.
    pub fn serial_key(self, serial_key: impl Into<String>) -> Self {
        Self { serial_key: Some(serial_key.into()), ..self }
    }

    /// Holds the task back until these earlier tasks have succeeded.
    pub fn after(mut self, ids: impl IntoIterator<Item = i64>) -> Self {
        self.after_ids.extend(ids);
        self
    }

    /// The request id, if the task may replace another.
    pub(crate) fn replacement_request_id(&self) -> Option<&str> {
        self.request_id.as_deref().filter(|_| self.replace)
    }

    /// Checks what the table's constraints cannot.
    pub(crate) fn check(&self) -> Result<()> {
        match &self.flaw {
            Some(flaw) => Err(Error::Refused(flaw.clone())),
            None if self.replace && self.key.is_none() => {
                Err(Error::Refused("only a task with a key can replace another".into()))
            }
            None => Ok(()),
        }
    }
}

impl<P: Param + Serialize> From<P> for NewTask {
    fn from(param: P) -> Self {
        Self::new(&param)
    }
}

/// What became of a [`NewTask`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Enqueued {
    /// The new task, or the one that already had its key or request id.
    pub id: i64,
    /// Whether a row was added.
    pub added: bool,
}
