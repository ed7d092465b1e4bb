//! The list of tasks, and the search box that leads to it.

use axum::extract::State;
use axum::response::{IntoResponse, Redirect};
use chrono::{DateTime, Utc};
use maud::{Markup, html};

use super::layout::{Refresh, page};
use super::parts::{badge, empty, filter_link, task_link};
use super::words::{counted, exact, excerpt, relative, sentence};
use super::{Page, filters};
use crate::web::App;
use crate::web::problem::Problem;
use crate::web::query::Query;
use crate::web::visit::Visit;
use crate::{Change, Error, Filter, Status, Task};

const ROWS: usize = 50;

/// Guesses what was typed: an id, a field of the parameter, a key, or any text.
pub(super) async fn find(State(app): State<App>, visit: Visit, query: Query) -> Page {
    let typed = query.first("q").unwrap_or_default().trim();
    let go = |path: &str| Ok(Redirect::to(&visit.url(path)).into_response());
    if let Ok(id) = typed.trim_start_matches('#').parse() {
        match app.client.task(id).await {
            Err(Error::NotFound(_)) => {}
            found => return go(&format!("/tasks/{}", found?.id)),
        }
    }
    let as_filter = |name| Query::of(name, typed).filter().ok();
    // A key is in an index, so it is found however old its task is.
    let is_key = match as_filter("key") {
        Some(filter) => !app.client.search(&filter, 1).await?.tasks.is_empty(),
        None => false,
    };
    let name = match as_filter("param") {
        _ if is_key => "key",
        Some(_) => "param",
        None => "text",
    };
    go(&Query::of(name, typed).filled().at("/tasks"))
}

pub(super) async fn tasks(State(app): State<App>, visit: Visit, query: Query) -> Page {
    let query = query.filled();
    let zoned_query = visit.add_offsets(query.clone());
    if let Ok(zoned_query) = &zoned_query
        && *zoned_query != query
        && visit.has_zone()
    {
        // The address then means the same time to everyone it is shared with.
        return Ok(Redirect::to(&visit.url(&zoned_query.at("/tasks"))).into_response());
    }
    let awaits_zone = zoned_query.as_ref().is_ok_and(|zoned_query| *zoned_query != query);
    let query = zoned_query.clone().unwrap_or(query);
    let search = async {
        let filter = zoned_query?.filter()?;
        Ok::<_, Problem>((app.client.search(&filter, ROWS).await?, filter))
    };
    let (stats, found) = tokio::join!(app.stats(), search);
    let (stats, now) = (stats?, app.now().await?);
    let content = html! {
        div.heading data-awaits-zone[awaits_zone] { h1 { "Tasks" } (filters::tabs(&visit, &query, &stats)) }
        (filters::form(&visit, &query, &stats))
        @match &found {
            Ok((found, filter)) => (results(&visit, &query, filter, found, now)),
            Err(problem) => p.banner.failed role="alert" { (sentence(&problem.message)) },
        }
    };
    // How far a search gets depends on the time that it has, so its rows would come and go.
    let is_steady = found.as_ref().is_ok_and(|(found, _)| !found.stopped_early);
    let page =
        page(&visit, "Tasks", if is_steady { Refresh::Live } else { Refresh::Never }, content);
    Ok((found.err().map_or(page.status(), |problem| problem.status), page).into_response())
}

fn results(
    visit: &Visit,
    query: &Query,
    filter: &Filter,
    found: &crate::Page,
    now: DateTime<Utc>,
) -> Markup {
    let conditions = query.clone().without("before_id");
    html! {
        // After Back, a browser would restore ticks by position, and so tick other tasks.
        form.card.list action=(visit.url("/tasks/bulk")) autocomplete="off" {
            @if found.tasks.is_empty() {
                (nothing(query, found))
            } @else {
                @if visit.may_change() { (toolbar(&conditions, filter)) }
                table.tasks {
                    thead { tr {
                        @if visit.may_change() {
                            th.pick { input #select-all type="checkbox" aria-label="Select all"; }
                        }
                        th.id { "Id" } th.status { "Status" } th.handler { "Handler" }
                        th { "Parameter" } th { "Result or error" } th.when { "When" }
                    } }
                    tbody { @for task in &found.tasks { (row(visit, task, now)) } }
                }
            }
        }
        div.pager {
            @if let Some(next) = found.next.filter(|_| found.stopped_early) {
                span #looked {
                    "Searched back to task " (next)
                    @if let Some(time) = found.looked_back_to { ", created " (exact(time)) } "."
                }
            }
            @if filter.before_id.is_some() {
                a.button href=(visit.url(&conditions.at("/tasks"))) { "Newest" }
            }
            @if let Some(next) = found.next {
                a.button rel="next" href=(visit.url(&conditions.clone().with("before_id", next).at("/tasks"))) {
                    @if found.stopped_early { "Search further back" } @else { "Older" }
                }
            }
        }
    }
}

fn toolbar(conditions: &Query, filter: &Filter) -> Markup {
    let changes = [(Change::Retry, "retry", "Retry"), (Change::Cancel, "cancel", "Cancel")];
    let applies = |change: Change, is_by_id| !change.select_statuses(filter, is_by_id).is_empty();
    html! {
        div.toolbar {
            @for (name, value) in &conditions.0 { input type="hidden" name=(name) value=(value); }
            span.faint { "Newest first. Tick tasks to retry or cancel them." }
            @for (change, name, verb) in changes {
                @if applies(change, true) {
                    button.small.for-selected name="change" value=(name) { (verb) " selected…" }
                }
                @if applies(change, false) && !conditions.0.is_empty() {
                    button.small.for-all name="change" value={ (name) "-all" } { (verb) " all that match…" }
                }
            }
        }
    }
}

fn row(visit: &Visit, task: &Task, now: DateTime<Utc>) -> Markup {
    let (event, time) = match task.status {
        Status::Pending => ("due ", task.run_at),
        Status::Running => ("began ", task.started_at),
        _ => ("", task.finished_at.or(task.created_at)),
    };
    let error = task.last_error.as_deref().filter(|_| task.status != Status::Succeeded);
    html! {
        tr id={ "task-" (task.id) } {
            @if visit.may_change() {
                td.pick { input type="checkbox" name="id" value=(task.id) aria-label={ "Select task " (task.id) }; }
            }
            td.id { (task_link(visit, task.id)) }
            td.status {
                (badge(task.status.as_str(), task.status.as_str()))
                @if task.retry_times > 0 { div.aside { (counted(task.retry_times, "failure")) } }
            }
            td.handler {
                div.clip { (filter_link(visit, "handler", &task.exec_handler)) }
                @if let Some(key) = &task.task_key { div.aside.clip { (filter_link(visit, "key", key)) } }
            }
            td.data { div.clip.mono { (excerpt(task.exec_param.as_str())) } }
            td.data {
                @if let Some(error) = error {
                    div.clip.error { (excerpt(error)) }
                } @else if let Some(result) = &task.exec_result {
                    div.clip.mono { (excerpt(result.as_str())) }
                }
            }
            td.when { (event) (relative(time, now)) }
        }
    }
}

fn nothing(query: &Query, found: &crate::Page) -> Markup {
    if found.stopped_early {
        let advice = "The table is large, so each search looks through a part of it. \
                      A key finds a task of any age at once.";
        empty("No match so far", html! { p { (advice) } })
    } else if query.0.is_empty() {
        first_task()
    } else {
        let advice = "Handlers, keys and types must match exactly. “Contains” takes any part.";
        empty("No task matches", html! { p { (advice) } })
    }
}

pub(super) fn first_task() -> Markup {
    let advice = html! {
        p { "A task is a row. Add one from any program, or from the command line:" }
        pre { "INSERT INTO taskrow (exec_handler, exec_param)\nVALUES ('echo', '{\"hello\": \"world\"}');" }
        pre { "taskrow add echo '{\"hello\": \"world\"}'" }
    };
    empty("No tasks yet", advice)
}
