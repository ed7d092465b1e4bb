//! A task to add, written as a JSON object with the table's column names.

use std::collections::HashMap;
use std::time::Duration;

use serde::de::IgnoredAny;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::column_values::{
    find_double_encoding, is_local_time, parse_id, parse_ids, parse_integer, parse_run_at,
    parse_text,
};
use super::{NewTask, Status, When};
use crate::{Error, Result};

type Cell<'a> = Option<&'a RawValue>;

/// The fields of a serialized [`Task`](super::Task).
const EXPORT_FIELDS: [&str; 18] = [
    "id",
    "task_type",
    "exec_handler",
    "exec_param",
    "status",
    "retry_times",
    "run_at",
    "priority",
    "max_attempts",
    "task_key",
    "request_id",
    "serial_key",
    "after_ids",
    "exec_result",
    "last_error",
    "created_at",
    "started_at",
    "finished_at",
];

/// Whether these are the fields of taskrow's own export. A dump of the table has `id` too, but
/// either lacks some of these fields or also has `delay_ms`.
pub(crate) fn has_export_fields(has_field: impl Fn(&str) -> bool) -> bool {
    EXPORT_FIELDS.into_iter().all(&has_field) && !has_field("delay_ms")
}

/// Values stay text until their column is known, so that no number passes through a float.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(dead_code, reason = "what a runner fills in is accepted and left behind")]
pub(crate) struct Columns<'a> {
    #[serde(borrow)]
    exec_handler: Cell<'a>,
    #[serde(default, deserialize_with = "deserialize_nullable")]
    exec_param: Cell<'a>,
    task_type: Cell<'a>,
    run_at: Cell<'a>,
    delay_ms: Cell<'a>,
    priority: Cell<'a>,
    max_attempts: Cell<'a>,
    task_key: Cell<'a>,
    request_id: Cell<'a>,
    serial_key: Cell<'a>,
    after_ids: Cell<'a>,
    id: Cell<'a>,
    status: Cell<'a>,
    retry_times: Cell<'a>,
    exec_result: Option<IgnoredAny>,
    last_error: Option<IgnoredAny>,
    created_at: Option<IgnoredAny>,
    started_at: Option<IgnoredAny>,
    finished_at: Option<IgnoredAny>,
    attempts: Option<IgnoredAny>,
    waiting: Option<IgnoredAny>,
    parents: Option<IgnoredAny>,
    dependants: Option<IgnoredAny>,
    dependent_count: Option<IgnoredAny>,
    #[serde(skip)]
    json: &'a str,
}

impl<'a> Columns<'a> {
    pub fn parse(json: &'a str) -> Result<Self> {
        if !json.trim_start().starts_with('{') {
            let example = r#"{"exec_handler": "echo", "exec_param": {}}"#;
            return Err(Error::Refused(format!("a task is a JSON object such as {example}")));
        }
        serde_json::from_str(json).map(|columns| Self { json, ..columns }).map_err(|error| {
            // The position would be within this object, which may be one of many in a file.
            let position = format!(" at line {} column {}", error.line(), error.column());
            let position = if error.is_data() { &position } else { "" };
            Error::Refused(error.to_string().trim_end_matches(position).into())
        })
    }

    /// The id that it had in the table that it was read from.
    pub fn id(&self) -> Result<Option<i64>> {
        parse_column("id", self.id, parse_id)
    }

    pub fn status(&self) -> Result<Status> {
        let parse_status =
            |cell: &str| parse_text(cell)?.parse().map_err(|error: Error| error.to_string());
        Ok(parse_column("status", self.status, parse_status)?.unwrap_or(Status::Pending))
    }

    pub fn has_local_run_at(&self) -> bool {
        self.run_at.is_some_and(|cell| is_local_time(cell.get()))
    }

    /// Only `exec_handler` is required, and `exec_param` is kept digit for digit. An object that
    /// has an `id` gives a pending copy of that task, without its outcome.
    pub fn to_task(&self) -> Result<NewTask> {
        let reject = |reason: &str| Err(Error::Refused(reason.into()));
        let Some(handler) = parse_column("exec_handler", self.exec_handler, parse_text)? else {
            return reject("exec_handler is missing");
        };
        let failures: Option<u32> = parse_column("retry_times", self.retry_times, parse_integer)?;
        let is_fresh = self.status()? == Status::Pending && failures.unwrap_or_default() == 0;
        if self.id()?.is_none() && !is_fresh {
            return reject("a new task has status \"pending\" and retry_times 0");
        }
        parse_column("exec_param", self.exec_param, |param| self.check_param_encoding(param))?;
        let mut task = NewTask::from_json(handler, self.exec_param.map_or("{}", RawValue::get));
        let delay: Option<i64> = parse_column("delay_ms", self.delay_ms, parse_integer)?;
        task.when = match (parse_column("run_at", self.run_at, parse_run_at)?, delay) {
            (Some(_), Some(_)) => return reject("give run_at or delay_ms, not both"),
            (Some(time), None) => When::At(time),
            (None, delay) => When::In(Duration::from_millis(delay.unwrap_or(0).max(0) as u64)),
        };
        task.task_type =
            parse_column("task_type", self.task_type, parse_text)?.unwrap_or(task.task_type);
        task.priority = parse_column("priority", self.priority, parse_integer)?.unwrap_or_default();
        task.max_attempts = parse_column("max_attempts", self.max_attempts, parse_integer)?;
        task.key = parse_column("task_key", self.task_key, parse_text)?;
        task.request_id = parse_column("request_id", self.request_id, parse_text)?;
        task.serial_key = parse_column("serial_key", self.serial_key, parse_text)?;
        task.after_ids = parse_column("after_ids", self.after_ids, parse_ids)?.unwrap_or_default();
        task.check().map(|()| task)
    }

    /// An export is exact, so there a string that contains JSON is the task's real parameter.
    fn check_param_encoding(&self, param: &str) -> Result<(), String> {
        match find_double_encoding(param) {
            Some(reason) if !self.is_export() => Err(reason.into()),
            _ => Ok(()),
        }
    }

    fn is_export(&self) -> bool {
        // Parsed again because `Self` does not distinguish a null field from an absent one.
        let fields = serde_json::from_str::<HashMap<String, IgnoredAny>>(self.json);
        self.id.is_some()
            && fields.is_ok_and(|fields| has_export_fields(|name| fields.contains_key(name)))
    }
}

fn deserialize_nullable<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Cell<'de>, D::Error> {
    Deserialize::deserialize(deserializer).map(Some)
}

fn parse_column<T>(
    column: &str,
    cell: Cell<'_>,
    parse: impl Fn(&str) -> Result<T, String>,
) -> Result<Option<T>> {
    let parse_cell = |cell: &RawValue| {
        parse(cell.get())
            .map_err(|reason| Error::Refused(format!("{column} is {:.60}: {reason}", cell.get())))
    };
    cell.map(parse_cell).transpose()
}
