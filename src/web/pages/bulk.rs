//! Retrying and cancelling many tasks, after a confirmation page that counts them.
//!
//! That page's form holds the ids that it counted, so no other task is changed.

use std::time::{Duration, Instant};

use axum::extract::State;
use maud::{Markup, html};

use super::Page;
use super::layout::{Refresh, page};
use super::parts::seen_at_field;
use super::words::{counted, literal, sentence};
use crate::client::{Mode, Pages};
use crate::store::state;
use crate::web::App;
use crate::web::problem::Problem;
use crate::web::query::Query;
use crate::web::visit::Visit;
use crate::{Change, Changed, Client, Filter, Selection, Status};

const COUNT_TIMEOUT: Duration = Duration::from_secs(2);
/// Keeps the form within the limit on a request's body.
const MAX_COUNTED: usize = 50_000;
/// Sooner than a proxy would give up.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_SELECTED: usize = 200;
const MAX_REASONS_SHOWN: usize = 10;

/// `change=retry` or `change=cancel` is for the tasks that are ticked, as `id`; with `-all`, it is
/// for all that the other names select.
struct BulkRequest {
    change: Change,
    ticked_ids: Option<Vec<i64>>,
    filters: Query,
    /// With the statuses that the change applies to.
    filter: Filter,
}

impl BulkRequest {
    fn parse(query: &Query) -> Result<Self, Problem> {
        let ids = query.all("id").map(|id| id.parse().ok()).collect::<Option<Vec<_>>>();
        let ids = ids.filter(|ids| ids.len() <= MAX_SELECTED);
        let (change, ticked_ids) = match (query.first("change"), ids) {
            (Some("retry"), Some(ids)) => (Change::Retry, Some(ids)),
            (Some("cancel"), Some(ids)) => (Change::Cancel, Some(ids)),
            (Some("retry-all"), _) => (Change::Retry, None),
            (Some("cancel-all"), _) => (Change::Cancel, None),
            _ => return Err(Problem::refused("choose the tasks, and what to do, from the list")),
        };
        let filters = query.clone().without("change").without("id");
        let mut filter = filters.filter()?;
        filter.statuses = change.select_statuses(&filter, ticked_ids.is_some());
        if filter.statuses.is_empty() {
            return Err(Problem::refused("this change does not apply to tasks in that status"));
        }
        Ok(Self { change, ticked_ids, filters, filter })
    }

    fn list_path(&self) -> String {
        self.filters.clone().without("before_id").at("/tasks")
    }

    /// The verb, and its past tense.
    fn verbs(&self) -> (&str, &str) {
        match self.change {
            Change::Cancel => ("Cancel", "Cancelled"),
            Change::Retry | Change::Rerun => ("Retry", "Retried"),
        }
    }
}

pub(super) async fn confirm(State(app): State<App>, visit: Visit, query: Query) -> Page {
    let query = visit.add_offsets(query)?;
    let request = BulkRequest::parse(&query)?;
    let BulkRequest { change, ticked_ids, filter, .. } = &request;
    let bounded_query = bound_query(&app.client, query, filter).await?;
    let (ids, is_complete) = match ticked_ids {
        Some(ids) => (ids.clone(), true),
        None => collect_ids(&app.client, filter).await?,
    };
    let (mut expected, mut counted_ids) = (Changed::default(), None);
    if is_complete {
        let selection = Selection { ids: Some(ids.clone()), filter: filter.clone(), seen_at: None };
        expected = app.client.preview(*change, selection).await?;
        let is_counted =
            |id: &&i64| expected.skipped.binary_search_by_key(*id, |it| it.id).is_err();
        counted_ids =
            Some(Vec::from_iter(ids.iter().filter(is_counted).map(i64::to_string)).join(" "));
    } else {
        expected.count = ids.len();
    }

    let (verb, tasks) = (request.verbs().0, counted(expected.count, "task"));
    let title = match (expected.count, is_complete) {
        (0, true) => format!("There is nothing to {}", verb.to_lowercase()),
        (0, false) => format!("{verb} every task that matches?"),
        (_, true) => format!("{verb} {tasks}?"),
        (_, false) => format!("{verb} at least {tasks}?"),
    };
    let content = html! {
        form.card.dialog method="post" action=(visit.url(&bounded_query.at("/tasks/bulk"))) {
            h1 { (title) }
            (render_selection(&request))
            @if !is_complete { p { "Counting stopped early, so there may be many more." } }
            (render_effects(&request, &expected))
            @if let Some(ids) = counted_ids { input type="hidden" name="ids" value=(ids); }
            (seen_at_field(app.now().await?))
            div.actions {
                @if visit.may_change() && (expected.count > 0 || !is_complete) {
                    button #confirm.primary.danger[*change == Change::Cancel] { (verb) " them" }
                }
                a.button href=(visit.url(&request.list_path())) { "Go back" }
            }
        }
    };
    Ok(page(&visit, &title, Refresh::Never, content))
}

/// Where the tasks are too many to count, these bounds exclude those that are added later, and those
/// that a time such as `30m` would select by the time of the click.
async fn bound_query(client: &Client, mut query: Query, filter: &Filter) -> Result<Query, Problem> {
    for (name, time) in [("since", filter.since), ("until", filter.until)] {
        if let Some(time) = time {
            query = query.with(name, time.to_rfc3339());
        }
    }
    let newest_id = client.store.run(state::newest_id).await?;
    let end = newest_id.map_or(i64::MIN, |id| id.saturating_add(1));
    Ok(query.with("before_id", filter.before_id.unwrap_or(end)))
}

fn render_selection(request: &BulkRequest) -> Markup {
    let statuses = Vec::from_iter(request.filter.statuses.iter().map(|it| it.as_str()));
    html! {
        dl.facts {
            @if let Some(ids) = &request.ticked_ids {
                dt { "id" }
                dd { (ids.iter().map(i64::to_string).collect::<Vec<_>>().join(", ")) }
            } @else {
                dt { "status" } dd { (statuses.join(" or ")) }
                @for (name, value) in &request.filters.clone().without("status").0 {
                    dt { (name) } dd { (literal(value)) }
                }
            }
        }
    }
}

fn render_effects(request: &BulkRequest, expected: &Changed) -> Markup {
    let is_cancel = request.change == Change::Cancel;
    html! {
        p {
            @if is_cancel {
                "Pending tasks will not start, and running ones are stopped."
            } @else {
                "Each task runs again and keeps its earlier attempts. A cancelled one waits for its due time."
            }
            @if request.filter.statuses.contains(&Status::Succeeded) {
                strong { " Tasks that have succeeded repeat their work, with a new idempotency key." }
            }
        }
        @if expected.dependent_count > 0 {
            p #dependents { strong {
                "This also " (if is_cancel { "cancels " } else { "retries " })
                (counted(expected.dependent_count, "dependent")) "."
            } }
        }
        @if !expected.skipped.is_empty() {
            p { (counted(expected.skipped.len(), "task")) " will be skipped:" }
            ul #skipped {
                @for skipped in expected.skipped.iter().take(MAX_REASONS_SHOWN) {
                    li { (sentence(&skipped.reason)) }
                }
            }
        }
    }
}

/// The ids that match, and whether those are all.
async fn collect_ids(client: &Client, filter: &Filter) -> crate::Result<(Vec<i64>, bool)> {
    let (began, mut pages, mut ids) = (Instant::now(), Pages::new(client, filter), Vec::new());
    while let Some(page) = pages.next_ids(usize::MAX).await? {
        ids.extend(page);
        if ids.len() > MAX_COUNTED || (began.elapsed() > COUNT_TIMEOUT && pages.share_done() < 1.0)
        {
            return Ok((ids, false));
        }
    }
    Ok((ids, true))
}

pub(super) async fn change(
    State(app): State<App>,
    visit: Visit,
    query: Query,
    body: String,
) -> Page {
    let (request, form) = (BulkRequest::parse(&query)?, Query::parse(&body));
    let counted_ids = form.first("ids").map(|ids| ids.split_whitespace().map(str::parse).collect());
    let counted_ids =
        counted_ids.transpose().map_err(|_| Problem::refused("ids has a non-integer"))?;
    let ids = counted_ids.or_else(|| request.ticked_ids.clone());
    let selection = Selection { ids, filter: request.filter.clone(), seen_at: form.seen_at()? };

    let changing = app.change_all(request.change, selection, Mode::Apply);
    let Ok(changed) = tokio::time::timeout(RESPONSE_TIMEOUT, changing).await else {
        let notice = "There are many tasks to change. The work goes on in the background.";
        return Ok(visit.redirect(&request.list_path(), notice));
    };
    let Changed { count, dependent_count, skipped, .. } = changed?;
    let mut notice = format!("{} {}", request.verbs().1, counted(count, "task"));
    if dependent_count > 0 {
        notice += &format!(" and {}", counted(dependent_count, "dependent"));
    }
    if let Some(first) = skipped.first() {
        let example = if skipped.len() > 1 { ", for example" } else { "" };
        notice +=
            &format!(". Skipped {}{example}: {}", counted(skipped.len(), "task"), first.reason);
    }
    Ok(visit.redirect(&request.list_path(), &sentence(&notice)))
}
