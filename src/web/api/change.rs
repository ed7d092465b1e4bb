//! Retrying and cancelling one task, or all that match a filter.

use axum::extract::{Path, State};
use serde::Serialize;

use super::{Answer, json};
use crate::client::Mode;
use crate::web::App;
use crate::web::problem::Problem;
use crate::web::query::Query;
use crate::{Change, Filter, Task};

#[derive(Serialize)]
struct ChangedTask {
    #[serde(flatten)]
    task: Task,
    dependent_count: usize,
}

pub(super) async fn change_task(
    State(app): State<App>,
    change: Change,
    Path(id): Path<i64>,
    query: Query,
) -> Answer {
    let (change, mode, rest) = parse_options(change, query)?;
    rest.reject_unknown()?;
    let dependent_count = app.client.change_task(change, id, None, mode).await?.dependent_count;
    json(ChangedTask { task: app.client.task(id).await?, dependent_count })
}

pub(super) async fn change_all(State(app): State<App>, change: Change, query: Query) -> Answer {
    let (change, mode, rest) = parse_options(change, query)?;
    let filter = rest.filter()?;
    if filter == Filter::default() {
        return Err(Problem::refused("name the tasks with a filter, such as ?handler=NAME"));
    }
    json(app.change_all(change, filter.into(), mode).await?)
}

/// Takes `rerun` and `dry_run` out of the query.
fn parse_options(change: Change, mut query: Query) -> Result<(Change, Mode, Query), Problem> {
    let is_rerun = change == Change::Retry && query.take_flag("rerun")?;
    let mode = if query.take_flag("dry_run")? { Mode::Preview } else { Mode::Apply };
    Ok((if is_rerun { Change::Rerun } else { change }, mode, query))
}
