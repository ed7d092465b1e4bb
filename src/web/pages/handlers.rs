//! What waits for each handler, and whether anyone can run it.

use std::cmp::Reverse;

use axum::extract::State;
use maud::{Markup, html};

use super::Page;
use super::layout::{Refresh, page};
use super::parts::{action, badge, empty, filter_link};
use super::words::{counted, figure, literal, span, total};
use crate::task::nearest;
use crate::web::App;
use crate::web::query::Query;
use crate::web::visit::Visit;
use crate::{Count, HandlerStats, Stats};

const BACKLOG_ROWS: usize = 8;
const NAMED_IN_WARNING: usize = 3;

pub(super) async fn handlers(State(app): State<App>, visit: Visit) -> Page {
    let stats = app.stats().await?;
    let content = html! {
        div.heading { h1 { "Handlers" } }
        (warnings(&visit, &stats))
        div.card.list {
            @if stats.handlers.is_empty() {
                (empty("No handlers", html! { p { "A handler is listed while a runner has it, or a task waits for it." } }))
            } @else {
                table {
                    thead { tr {
                        th { "Handler" } th.wide { "State" } th.number { "Due" } th.number.wide { "Oldest due" }
                        th.number { "Running" } th.number.wide { "Later" } th.number.wide { "Held" }
                        th.number.wide { "Runners" } th {}
                    } }
                    tbody { @for handler in &stats.handlers { (row(&visit, &stats, handler)) } }
                }
            }
            @if stats.has_more_handlers { p.note { "Pending tasks name more handlers than are listed." } }
        }
    };
    Ok(page(&visit, "Handlers", Refresh::Live, content))
}

fn row(visit: &Visit, stats: &Stats, handler: &HandlerStats) -> Markup {
    let (path, label) =
        if handler.paused { ("/handlers/resume", "Resume") } else { ("/handlers/pause", "Pause") };
    let state = trouble(handler).unwrap_or_else(|| badge("succeeded", "active"));
    html! {
        tr id={ "handler-" (handler.name) } {
            td.rest {
                div.clip { (filter_link(visit, "handler", &handler.name)) }
                @if let Some(target) = &handler.paused_by { div.aside.clip { "alias of " (literal(target)) } }
                div.narrow-only { (state) }
            }
            td.wide { (state) }
            (cell(handler.due, ""))
            td.number.wide { (oldest_due(stats, handler)) }
            (cell(handler.running, "")) (cell(handler.later, "wide")) (cell(handler.held, "wide"))
            td.number.wide { (handler.runners) }
            td {
                @if handler.paused_by.is_none() {
                    (action(visit, &Query::of("name", &handler.name).at(path), "small", label, None))
                }
            }
        }
    }
}

/// The handlers with the most to do.
pub(super) fn backlog(visit: &Visit, stats: &Stats) -> Markup {
    let mut busy: Vec<_> = stats.handlers.iter().filter(|it| unfinished(it).count > 0).collect();
    if busy.is_empty() {
        return empty("All done", html! { p { "No task is pending or running." } });
    }
    busy.sort_by_key(|it| Reverse((it.due.count, unfinished(it).count)));
    html! {
        table {
            thead { tr {
                th { "Handler" } th.number { "Due" } th.number { "Oldest" }
                th.number.wide { "Running" } th.number.wide { "Later" }
            } }
            tbody {
                @for handler in busy.iter().take(BACKLOG_ROWS) {
                    tr id={ "handler-" (handler.name) } {
                        td.rest { div.beside {
                            span.clip { (filter_link(visit, "handler", &handler.name)) }
                            (trouble(handler).unwrap_or_default())
                        } }
                        (cell(handler.due, ""))
                        td.number { (oldest_due(stats, handler)) }
                        (cell(handler.running, "wide")) (cell(total([handler.later, handler.held]), "wide"))
                    }
                }
            }
        }
        @if busy.len() > BACKLOG_ROWS {
            p.note { a href=(visit.url("/handlers")) { (counted(busy.len() - BACKLOG_ROWS, "more handler")) } }
        }
    }
}

/// What keeps tasks from running, and what to do about it.
pub(super) fn warnings(visit: &Visit, stats: &Stats) -> Markup {
    let known = || stats.handlers.iter().filter(|it| it.runners > 0).map(|it| &*it.name);
    let unknown: Vec<_> =
        stats.handlers.iter().filter(|it| it.runners == 0 && unfinished(it).count > 0).collect();
    html! {
        @if known().next().is_none() {
            p.banner.warning {
                strong { "No runner is alive, so no task will start. " }
                "Start one with " code { "taskrow run" } "."
            }
        } @else {
            @for handler in unknown.iter().take(NAMED_IN_WARNING) {
                p.banner.warning {
                    strong { "No runner has the handler " (filter_link(visit, "handler", &handler.name)) ". " }
                    "Its tasks stay pending until one does."
                    @if let Some(near) = nearest(&handler.name, known()) {
                        " The nearest name is " code { (literal(near)) } "."
                    }
                }
            }
        }
    }
}

fn trouble(handler: &HandlerStats) -> Option<Markup> {
    match handler {
        HandlerStats { paused: true, .. } => Some(badge("warning", "paused")),
        HandlerStats { runners: 0, .. } => Some(badge("failed", "no runner")),
        _ => None,
    }
}

fn unfinished(handler: &HandlerStats) -> Count {
    total([handler.due, handler.later, handler.held, handler.running])
}

fn cell(number: Count, class: &str) -> Markup {
    html! { td.number.(class).faint[number.count == 0] { (figure(number)) } }
}

fn oldest_due(stats: &Stats, handler: &HandlerStats) -> Markup {
    html! {
        @match handler.oldest_due {
            Some(due) => (span((stats.now - due).as_seconds_f64())),
            None => span.faint { "–" },
        }
    }
}
