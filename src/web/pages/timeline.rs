//! A task's life, newest event first.

use chrono::{DateTime, Utc};
use maud::{Markup, html};

use super::json;
use super::words::{counted, literal, relative, span};
use crate::{Attempt, Outcome, Status, Task};

/// `attempts` are the latest ones, oldest first.
pub(super) fn timeline(
    task: &Task,
    attempts: &[Attempt],
    now: DateTime<Utc>,
    as_json: &str,
) -> Markup {
    let earlier = attempts.first().map_or(0, |first| first.attempt.saturating_sub(1) as usize);
    let next = attempts.last().map_or(1, |last| last.attempt.saturating_add(1));
    let event = |tone: &str, title: String, time| {
        html! { li.(tone) { div.event { strong { (title) } (relative(time, now)) } } }
    };
    html! {
        ol.timeline {
            @match task.status {
                Status::Pending => (event("pending", format!("Attempt {next} is due"), task.run_at)),
                Status::Running => (event("running", format!("Attempt {next} is running"), task.started_at)),
                Status::Cancelled => (event("cancelled", "Cancelled".into(), task.finished_at)),
                Status::Succeeded | Status::Failed => {}
            }
            @for attempt in attempts.iter().rev() { (ended(task, attempt, now, as_json)) }
            @if earlier > 0 {
                li { a href=(as_json) { (counted(earlier, "earlier attempt")) ", as JSON" } }
            }
            (event("cancelled", "Created".into(), task.created_at))
        }
    }
}

fn ended(task: &Task, attempt: &Attempt, now: DateTime<Utc>, as_json: &str) -> Markup {
    let (tone, outcome) = match attempt.outcome {
        Outcome::Succeeded => ("succeeded", "succeeded"),
        Outcome::Failed => ("failed", "failed"),
        Outcome::TimedOut => ("failed", "timed out"),
        Outcome::Snoozed => ("pending", "snoozed"),
        Outcome::Cancelled => ("cancelled", "was cancelled"),
        Outcome::Interrupted => ("warning", "was interrupted"),
        Outcome::Lost => ("warning", "was lost"),
    };
    let took = attempt.finished_at.zip(attempt.started_at).map(|(end, start)| end - start);
    // The task's own result has a card of its own.
    let result = attempt.result.as_ref().filter(|_| attempt.result != task.exec_result);
    html! {
        li.(tone) id={ "attempt-" (attempt.attempt) } {
            div.event {
                strong { "Attempt " (attempt.attempt) " " (outcome) }
                span.aside {
                    @if let Some(took) = took { "after " (span(took.as_seconds_f64())) }
                    @if let Some(runner) = &attempt.runner { " on " (literal(runner)) }
                }
                (relative(attempt.finished_at, now))
            }
            @if let Some(error) = &attempt.error { pre.error tabindex="0" { (literal(error)) } }
            @if let Some(log) = &attempt.log {
                details {
                    summary { "Log, " (counted(log.lines().count(), "line")) }
                    pre tabindex="0" { (literal(log)) }
                }
            }
            @if let Some(result) = result { details { summary { "Result" } (json::block(result, as_json)) } }
        }
    }
}
