//! `POST /api/tasks`: one task, or an array of them that is added whole or not at all.

use axum::Json;
use axum::extract::State;
use axum::extract::rejection::StringRejection;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use super::Answer;
use crate::NewTask;
use crate::task::{Columns, RerunCheck};
use crate::web::App;
use crate::web::problem::Problem;
use crate::web::query::Query;

pub(super) const MAX_BYTES: usize = 16 << 20;
const MAX_TASKS: usize = 10_000;
const RERUN_OPTION: &str = "?rerun=true";

/// Whatever the `Content-Type`, which `curl -d` gets wrong. The guard keeps other sites' forms out.
pub(super) async fn add(
    State(app): State<App>,
    mut query: Query,
    body: Result<String, StringRejection>,
) -> Answer {
    let rerun = query.take_flag("rerun")?;
    query.reject_unknown()?;
    let body = body.map_err(|rejection| match rejection.status() {
        StatusCode::PAYLOAD_TOO_LARGE => too_large("16 MiB"),
        _ => Problem::refused(rejection.body_text()),
    })?;
    let body = body.trim_start_matches('\u{feff}');
    let status = |added| if added { StatusCode::CREATED } else { StatusCode::OK };
    if body.trim_start().starts_with('[') {
        let all = app.client.enqueue_all(parse_tasks(body, rerun)?).await?;
        return Ok((status(all.iter().any(|one| one.added)), Json(all)).into_response());
    }
    let one = app.client.enqueue(parse_task(body, rerun)?).await?;
    Ok((status(one.added), Json(one)).into_response())
}

fn parse_task(body: &str, rerun: bool) -> Result<NewTask, Problem> {
    let columns = Columns::parse(body)?;
    let task = columns.to_task()?;
    if !rerun {
        let mut check = RerunCheck::default();
        check.record_status((), columns.status()?);
        check.reject_reruns(RERUN_OPTION, |()| "the task")?;
    }
    Ok(task)
}

fn parse_tasks(body: &str, rerun: bool) -> Result<Vec<NewTask>, Problem> {
    let broken = |error| Problem::refused(format!("the body is not JSON: {error}"));
    // Counted first, which takes no memory.
    if serde_json::from_str::<Vec<IgnoredAny>>(body).map_err(broken)?.len() > MAX_TASKS {
        return Err(too_large("10,000 tasks"));
    }
    let items: Vec<&RawValue> = serde_json::from_str(body).map_err(broken)?;
    let format_location = |index| format!("the task at index {index}");
    let (mut tasks, mut check) = (Vec::with_capacity(items.len()), RerunCheck::default());
    for (index, item) in items.into_iter().enumerate() {
        let (task, status) = Columns::parse(item.get())
            .and_then(|columns| Ok((columns.to_task()?, columns.status()?)))
            .map_err(|error| Problem::refused(format!("{}: {error}", format_location(index))))?;
        check.record_status(index, status);
        tasks.push(task);
    }
    if !rerun {
        check.reject_reruns(RERUN_OPTION, format_location)?;
    }
    Ok(tasks)
}

fn too_large(limit: &str) -> Problem {
    let message = format!("one request takes at most {limit}; nothing was added");
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, message)
}
