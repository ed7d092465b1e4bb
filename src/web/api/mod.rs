//! The JSON API. `openapi.json` describes it, and the tests hold each answer against that.

mod add;
mod change;

use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Serialize;

use super::App;
use super::problem::Problem;
use super::query::Query;
use crate::Change;
use change::{change_all, change_task};

const USUAL_LIMIT: usize = 50;
const MAX_LIMIT: usize = 1000;

type Answer = Result<Response, Problem>;

pub(super) fn routes() -> Router<App> {
    let document = ([(CONTENT_TYPE, "application/json")], include_str!("openapi.json"));
    Router::new()
        .route("/api/tasks", get(list).post(add::add).layer(DefaultBodyLimit::max(add::MAX_BYTES)))
        .route("/api/tasks/retry", post(|app, query| change_all(app, Change::Retry, query)))
        .route("/api/tasks/cancel", post(|app, query| change_all(app, Change::Cancel, query)))
        .route("/api/tasks/{id}", get(show))
        .route(
            "/api/tasks/{id}/retry",
            post(|app, id, query| change_task(app, Change::Retry, id, query)),
        )
        .route(
            "/api/tasks/{id}/cancel",
            post(|app, id, query| change_task(app, Change::Cancel, id, query)),
        )
        .route("/api/tasks/{id}/run-now", post(run_now))
        .route("/api/handlers/{name}/pause", post(pause))
        .route("/api/handlers/{name}/resume", post(resume))
        .route("/api/scan", post(scan))
        .route("/api/stats", get(stats))
        .route("/api/runners", get(runners))
        .route("/api/schedules", get(schedules))
        .route("/api/openapi.json", get(document))
}

fn json(body: impl Serialize) -> Answer {
    Ok(Json(body).into_response())
}

async fn list(State(app): State<App>, query: Query) -> Answer {
    let limit = query.first("limit").map_or(Some(USUAL_LIMIT), |text| text.parse().ok());
    let limit = limit.filter(|limit| (1..=MAX_LIMIT).contains(limit)).ok_or_else(|| {
        Problem::refused(format!("limit is from 1 to {MAX_LIMIT}; follow `next` for more"))
    })?;
    json(app.client.search(&query.without("limit").filter()?, limit).await?)
}

async fn show(State(app): State<App>, Path(id): Path<i64>) -> Answer {
    json(app.client.details(id).await?)
}

async fn run_now(State(app): State<App>, Path(id): Path<i64>) -> Answer {
    app.client.reschedule_in(id, std::time::Duration::ZERO).await?;
    json(app.client.task(id).await?)
}

async fn pause(State(app): State<App>, Path(name): Path<String>) -> Result<StatusCode, Problem> {
    app.client.pause(&name).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn resume(State(app): State<App>, Path(name): Path<String>) -> Result<StatusCode, Problem> {
    app.client.resume(&name).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn scan(State(app): State<App>) -> Result<StatusCode, Problem> {
    app.client.request_scan().await?;
    Ok(StatusCode::ACCEPTED)
}

async fn stats(State(app): State<App>) -> Answer {
    json(&*app.stats().await?)
}

async fn runners(State(app): State<App>) -> Answer {
    json(app.client.runners().await?)
}

async fn schedules(State(app): State<App>) -> Answer {
    json(app.client.schedules().await?)
}
