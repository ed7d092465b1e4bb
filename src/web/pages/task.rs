//! One task: what went in, what came out, and why it is not running.

use axum::extract::{Path, State};
use chrono::{DateTime, Utc};
use maud::{Markup, html};

use super::layout::{Refresh, page};
use super::parts::{action, badge, filter_link, task_link};
use super::timeline::timeline;
use super::words::{count, exact, literal, relative, sentence};
use super::{Page, json};
use crate::client::Details;
use crate::web::App;
use crate::web::visit::Visit;
use crate::{Attempt, Outcome, Status, Task, Waiting};

/// A task that snoozes can have any number of attempts.
const SHOWN_ATTEMPTS: u32 = 25;
const SHOWN_RELATIVES: usize = 100;

pub(super) async fn task(State(app): State<App>, visit: Visit, Path(id): Path<i64>) -> Page {
    let Details { task, waiting, dependants, attempts, .. } =
        app.client.details_with_latest(id, SHOWN_ATTEMPTS).await?;
    let (waiting, now) = (waiting.map(|reason| reason.waiting), app.now().await?);
    let as_json = visit.url(&format!("/api/tasks/{id}"));
    let error = task.last_error.as_deref();
    let error = error.filter(|_| matches!(task.status, Status::Failed | Status::Cancelled));
    let content = html! {
        div.heading {
            div {
                p.crumbs { a.plain href=(visit.url("/tasks")) { "Tasks" } " / " (id) }
                h1 { span.name { (literal(&task.exec_handler)) } (badge(task.status.as_str(), task.status.as_str())) }
            }
            div.actions.pinned { (actions(&visit, &task, &attempts, now)) a.button href=(as_json) { "JSON" } }
        }
        @if let Some(waiting) = waiting {
            p #waiting.banner.pending { strong { "Not running yet. " } (reason(&visit, &waiting, now)) }
        }
        @if let Some(error) = error { pre #error.banner.(task.status.as_str()) tabindex="0" { (literal(error)) } }
        div.columns {
            div.stack {
                section #parameter.card { h2 { "Parameter" } (json::block(&task.exec_param, &as_json)) }
                @if let Some(result) = &task.exec_result {
                    section #result.card { h2 { "Result" } (json::block(result, &as_json)) }
                }
                section #attempts.card { h2 { "Timeline" } (timeline(&task, &attempts, now, &as_json)) }
            }
            aside.card { h2 { "Details" } (facts(&visit, &task, &dependants, now)) }
        }
    };
    Ok(page(&visit, &format!("Task {id}"), Refresh::Live, content))
}

/// Cancel keeps its position in every status, so a button that starts the task never appears under
/// a pointer that was aimed at Cancel.
fn actions(visit: &Visit, task: &Task, attempts: &[Attempt], now: DateTime<Utc>) -> Markup {
    let button = |name, class, label| {
        action(visit, &format!("/tasks/{}/{name}", task.id), class, label, Some(now))
    };
    let has_succeeded = attempts.last().is_some_and(|last| last.outcome == Outcome::Succeeded);
    html! {
        @match task.status {
            Status::Pending if task.run_at.is_some_and(|due| due > now) => {
                (button("run-now", "primary", "Run now"))
            },
            Status::Pending | Status::Running => {},
            Status::Succeeded => (button("run-again", "", "Run again")),
            Status::Cancelled if has_succeeded => (button("run-again", "", "Run again")),
            Status::Failed | Status::Cancelled => (button("retry", "primary", "Retry")),
        }
        @if !task.status.is_finished() {
            (button("cancel", "danger", "Cancel"))
        } @else if visit.may_change() {
            button type="button" disabled { "Cancel" }
        }
    }
}

fn reason(visit: &Visit, waiting: &Waiting, now: DateTime<Utc>) -> Markup {
    let others = match waiting {
        Waiting::Time { until } => {
            return html! { "It is due " (relative(Some(*until), now)) ", at " (exact(*until)) "." };
        }
        Waiting::Parents { ids, .. } => &**ids,
        Waiting::SerialKey { behind } => std::slice::from_ref(behind),
        _ => &[],
    };
    html! {
        (sentence(&waiting.to_string()))
        @if let Some(links) = relatives(visit, others) { " See " (links) }
    }
}

fn facts(visit: &Visit, task: &Task, dependants: &[i64], now: DateTime<Utc>) -> Markup {
    let text = |value: &Option<String>| value.as_deref().map(|value| html! { (literal(value)) });
    let time =
        |time: Option<_>| time.map(|at| html! { (exact(at)) div.aside { (relative(time, now)) } });
    let facts = [
        ("Id", Some(html! { (task.id) })),
        ("Handler", Some(filter_link(visit, "handler", &task.exec_handler))),
        ("Type", Some(filter_link(visit, "type", &task.task_type))),
        ("Key", task.task_key.as_deref().map(|key| filter_link(visit, "key", key))),
        ("Serial key", text(&task.serial_key)),
        ("Request id", text(&task.request_id)),
        ("Runs after", relatives(visit, &task.parents())),
        ("Needed by", relatives(visit, dependants)),
        ("Priority", Some(html! { (task.priority) })),
        ("Failures", Some(html! { (task.retry_times) })),
        ("Max attempts", task.max_attempts.map(|max| html! { (max) })),
        ("Created", time(task.created_at)),
        ("Due", time(task.run_at)),
        ("Started", time(task.started_at)),
        ("Finished", time(task.finished_at)),
    ];
    html! {
        dl.facts {
            @for (name, value) in facts { @if let Some(value) = value { dt { (name) } dd { (value) } } }
        }
    }
}

fn relatives(visit: &Visit, ids: &[i64]) -> Option<Markup> {
    let (shown, rest) = ids.split_at(ids.len().min(SHOWN_RELATIVES));
    (!ids.is_empty()).then(|| {
        html! {
            @for &id in shown { (task_link(visit, id)) " " }
            @if !rest.is_empty() { "and " (count(rest.len())) " more" }
        }
    })
}
