//! A task's columns as text, for CSV and for `show`.

use chrono::{DateTime, SecondsFormat, Utc};

use crate::{Json, Task};

type Cell = fn(&Task) -> Option<String>;

pub(super) const COLUMNS: [(&str, Cell); 18] = [
    ("id", |task| Some(task.id.to_string())),
    ("task_type", |task| Some(task.task_type.clone())),
    ("exec_handler", |task| Some(task.exec_handler.clone())),
    ("exec_param", |task| Some(task.exec_param.to_string())),
    ("status", |task| Some(task.status.to_string())),
    ("retry_times", |task| Some(task.retry_times.to_string())),
    ("run_at", |task| task.run_at.map(format_exact_time)),
    ("priority", |task| Some(task.priority.to_string())),
    ("max_attempts", |task| task.max_attempts.map(|count| count.to_string())),
    ("task_key", |task| task.task_key.clone()),
    ("request_id", |task| task.request_id.clone()),
    ("serial_key", |task| task.serial_key.clone()),
    ("after_ids", |task| task.after_ids.as_ref().map(Json::to_string)),
    ("exec_result", |task| task.exec_result.as_ref().map(Json::to_string)),
    ("last_error", |task| task.last_error.clone()),
    ("created_at", |task| time(task.created_at)),
    ("started_at", |task| time(task.started_at)),
    ("finished_at", |task| time(task.finished_at)),
];

/// Keeps microseconds, so that an imported copy is due at the same instant.
fn format_exact_time(time: DateTime<Utc>) -> String {
    let has_micros = !time.timestamp_subsec_micros().is_multiple_of(1000);
    let precision = if has_micros { SecondsFormat::Micros } else { SecondsFormat::Millis };
    time.with_timezone(&chrono::Local).to_rfc3339_opts(precision, true)
}

pub(super) fn time(time: Option<DateTime<Utc>>) -> Option<String> {
    time.map(|time| time.with_timezone(&chrono::Local).to_rfc3339_opts(SecondsFormat::Millis, true))
}
