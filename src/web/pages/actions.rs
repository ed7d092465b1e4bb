//! The buttons that change one task or one handler.

use std::time::Duration;

use axum::extract::{Path, State};
use serde::Deserialize;

use super::Page;
use super::words::{counted, excerpt, sentence};
use crate::client::Mode;
use crate::task::When;
use crate::web::App;
use crate::web::query::Query;
use crate::web::visit::Visit;
use crate::{Change, Error};

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum TaskAction {
    Retry,
    RunAgain,
    Cancel,
    RunNow,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum HandlerAction {
    Pause,
    Resume,
}

/// The form's `seen_at` keeps a stale page, or a repeated request, from running a task twice.
pub(super) async fn on_task(
    State(App { client, .. }): State<App>,
    visit: Visit,
    Path((id, action)): Path<(i64, TaskAction)>,
    body: String,
) -> Page {
    let path = format!("/tasks/{id}");
    if let Some(response) = visit.ignore_double_click(&path, &path) {
        return Ok(response);
    }
    let seen_at = Query::parse(&body).seen_at()?;
    let apply = async |change| {
        let changed = client.change_task(change, id, seen_at, Mode::Apply).await;
        changed.map(|changed| changed.dependent_count)
    };
    let (dependent_count, past) = match action {
        TaskAction::Retry => (apply(Change::Retry).await, "retried"),
        TaskAction::RunAgain => (apply(Change::Rerun).await, "started again"),
        TaskAction::Cancel => (apply(Change::Cancel).await, "cancelled"),
        TaskAction::RunNow => {
            (client.reschedule(id, When::In(Duration::ZERO), seen_at).await.map(|()| 0), "made due")
        }
    };
    let notice = match dependent_count {
        // The task changed while its page was open.
        Err(Error::Conflict(reason)) => sentence(&reason),
        Ok(0) => format!("Task {id} was {past}."),
        count => format!("Task {id} was {past}, with {}.", counted(count?, "dependent")),
    };
    Ok(visit.redirect_after_click(&path, &path, &notice))
}

pub(super) async fn on_handler(
    State(App { client, .. }): State<App>,
    visit: Visit,
    Path(action): Path<HandlerAction>,
    query: Query,
) -> Page {
    let name = query.first("name").unwrap_or_default();
    if let Some(response) = visit.ignore_double_click(name, "/handlers") {
        return Ok(response);
    }
    let done = match action {
        HandlerAction::Pause => client.pause(name).await.map(|()| "paused on every runner")?,
        HandlerAction::Resume => client.resume(name).await.map(|()| "resumed")?,
    };
    Ok(visit.redirect_after_click(name, "/handlers", &format!("{} was {done}.", excerpt(name))))
}
