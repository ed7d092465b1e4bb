//! A digest in words.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use crate::task::{Digest, Group, Status, Unclaimed, format_count};

const NAMES_IN_SUBJECT: usize = 3;

pub(crate) struct Message {
    pub subject: String,
    pub body: String,
    pub digest: Digest,
}

impl Message {
    pub fn new(mut digest: Digest, name: &str, database: &str) -> Self {
        digest.groups.sort_by_key(|group| (group.status != Status::Failed, Reverse(group.count)));
        let mut parts: Vec<_> = digest.unclaimed.iter().map(unclaimed).collect();
        parts.extend(digest.groups.iter().map(failures));
        let listed: u64 = digest.groups.iter().map(|group| group.count).sum();
        if let more @ 1.. = (digest.failed + digest.retrying).saturating_sub(listed) {
            parts.push(format!("And {} of other kinds.", format_count(more, "failure")));
        }
        let times = digest.first_at.zip(digest.last_at).map(|(first, last)| {
            format!("From {} to {} UTC, in", first.format("%F %T"), last.format("%F %T"))
        });
        parts.push(format!(
            "{} {}\n`taskrow show ID` has a task's attempts, and `taskrow retry ID` runs it again.",
            times.as_deref().unwrap_or("In"),
            one_line(database),
        ));
        let subject = one_line(&format!("[{name}] {}", headline(&digest)));
        Self { subject, body: parts.join("\n\n"), digest }
    }

    pub fn trial(name: &str, database: &str) -> Self {
        Self {
            subject: one_line(&format!("[{name}] a test alert")),
            body: format!("Alerts about {} arrive here.", one_line(database)),
            digest: Digest::default(),
        }
    }
}

fn headline(digest: &Digest) -> String {
    let waiting = digest.unclaimed.iter().map(|tasks| tasks.count).sum();
    let more = if digest.unclaimed.iter().any(|tasks| tasks.has_more) { "at least " } else { "" };
    let news = [
        (digest.failed, format!("{} failed", format_count(digest.failed, "task"))),
        (
            digest.retrying,
            format!("{} to be retried", format_count(digest.retrying, "failed attempt")),
        ),
        (waiting, format!("{more}{} without a runner", format_count(waiting, "due task"))),
    ];
    let news: Vec<_> = news.into_iter().filter(|it| it.0 > 0).map(|(_, words)| words).collect();
    let handlers = digest.groups.iter().map(|group| &*group.handler);
    let handlers = handlers.chain(digest.unclaimed.iter().map(|tasks| &*tasks.handler));
    let mut seen = BTreeSet::new();
    let mut handlers: Vec<_> = handlers.filter(|name| seen.insert(*name)).collect();
    if handlers.len() > NAMES_IN_SUBJECT {
        handlers.truncate(NAMES_IN_SUBJECT);
        handlers.push("…");
    }
    format!("{}: {}", news.join(", "), handlers.join(", "))
}

fn failures(group: &Group) -> String {
    let what = match group.status {
        Status::Failed => format!("{} failed", format_count(group.count, "task")),
        _ => format!("{} to be retried", format_count(group.count, "failed attempt")),
    };
    let (handler, error) = (one_line(&group.handler), one_line(&group.error));
    format!("{handler}: {what}\n  {error}\n  {}", ids(&group.task_ids, group.count))
}

fn unclaimed(tasks: &Unclaimed) -> String {
    let more = if tasks.has_more { "at least " } else { "" };
    let nearest = tasks.nearest.as_ref().map(|name| format!("; the nearest is {name:?}"));
    format!(
        "{}: {more}{}\n  no live runner has the handler {:?}{}\n  {}",
        one_line(&tasks.handler),
        format_count(tasks.count, "due task"),
        tasks.handler,
        nearest.unwrap_or_default(),
        ids(&tasks.task_ids, tasks.count),
    )
}

fn ids(ids: &[i64], count: u64) -> String {
    let more =
        if ids.len() == crate::task::IDS_SHOWN && count > ids.len() as u64 { ", …" } else { "" };
    format!("ids: {}{more}", ids.iter().map(i64::to_string).collect::<Vec<_>>().join(", "))
}

/// So that a task's text cannot pass for a header, or for a line of the alert's own.
fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}
