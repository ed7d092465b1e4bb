//! Pieces that several pages have.

use chrono::{DateTime, Utc};
use maud::{Markup, html};

use super::words::literal;
use crate::web::query::Query;
use crate::web::visit::Visit;

/// A word that its tone colours. The tones are the statuses, and `warning`.
pub(super) fn badge(tone: &str, word: &str) -> Markup {
    html! { span.badge.(tone) { (word) } }
}

pub(super) fn task_link(visit: &Visit, id: i64) -> Markup {
    html! { a.id href=(visit.url(&format!("/tasks/{id}"))) { (id) } }
}

/// A value, linked to the tasks that share it.
pub(super) fn filter_link(visit: &Visit, name: &str, value: &str) -> Markup {
    html! { a.plain href=(visit.url(&Query::of(name, value).at("/tasks"))) { (literal(value)) } }
}

/// A button that posts, for those who may.
pub(super) fn action(
    visit: &Visit,
    path: &str,
    class: &str,
    label: &str,
    seen_at: Option<DateTime<Utc>>,
) -> Markup {
    html! {
        @if visit.may_change() {
            form method="post" action=(visit.url(path)) {
                @if let Some(time) = seen_at { (seen_at_field(time)) }
                button class=(class) { (label) }
            }
        }
    }
}

/// Tells the server when the form's page read its tasks.
pub(super) fn seen_at_field(time: DateTime<Utc>) -> Markup {
    html! { input type="hidden" name="seen_at" value=(time.to_rfc3339()); }
}

pub(super) fn empty(title: &str, advice: Markup) -> Markup {
    html! { div.empty { strong { (title) } (advice) } }
}
