//! Whether there is a runner for every task, and whether the runners keep up.

use std::time::Duration;

use super::{Check, Level};
use crate::cli::output::rough;
use crate::handler::linked;
use crate::task::nearest;
use crate::{RunnerStats, Settings, Stats};

pub(super) fn runners(stats: &Stats, runners: &[RunnerStats], mut check: Check<'_>) {
    let live = runners.iter().filter(|runner| runner.is_live).count();
    if live == 0 {
        let last_seen =
            runners.iter().filter_map(|runner| Some((runner.seen_at?, &runner.name))).max();
        let last = last_seen
            .map(|(time, name)| format!("; {name} was last seen {} ago", rough(stats.now - time)));
        check.found(
            Level::Trouble,
            format!("there is no live runner (pending tasks: {}){}", stats.pending, last.unwrap_or_default()),
            "start one on this database with `taskrow run`; it also takes over a dead runner's tasks",
        );
    }
    check.otherwise(format!("{live} alive"));
}

pub(super) fn handlers(
    stats: &Stats,
    runners: &[RunnerStats],
    settings: &Settings,
    mut check: Check<'_>,
) {
    let is_any_live = runners.iter().any(|runner| runner.is_live);
    let compiled: Vec<_> = linked().map(|handler| handler.name).collect();
    let runners_have = runners.iter().flat_map(|runner| &runner.handlers);
    let known = runners_have.chain(&compiled).chain(settings.handlers.keys());
    let known: Vec<_> = known.map(String::as_str).collect();
    for handler in stats.handlers.iter().filter(|handler| handler.runners == 0) {
        let (name, mut waiting) = (&*handler.name, handler.due);
        waiting.add(handler.later);
        waiting.add(handler.held);
        let remedy = match known.contains(&name) {
            _ if waiting.count == 0 => continue,
            // That there is no runner at all has been said.
            true if !is_any_live => continue,
            true => "start a runner that has it, with the same settings and no --only that leaves it out".into(),
            false => {
                let nearest = nearest(name, known.iter().copied());
                let nearest = nearest.map(|name| format!(" (the nearest is {name:?})")).unwrap_or_default();
                format!(
                    "define it in a runner's settings or code, add an alias in the settings if the \
                     name is wrong{nearest}, or cancel its tasks with `taskrow cancel --handler NAME`"
                )
            }
        };
        check.found(
            Level::Trouble,
            format!("no live runner has the handler {name:?} (pending tasks: {waiting})"),
            remedy,
        );
    }
    check.otherwise("no pending task names an unknown handler");
}

pub(super) fn overdue(stats: &Stats, allowed: Duration, mut check: Check<'_>) {
    for handler in &stats.handlers {
        let (name, due) = (&handler.name, handler.due);
        let waited = handler.oldest_due.map(|oldest| stats.now - oldest).unwrap_or_default();
        if handler.paused {
            let cause = handler.paused_by.as_ref().map(|it| format!(" as an alias of {it:?}"));
            let what =
                format!("{name:?} is paused{} (due tasks: {due})", cause.unwrap_or_default());
            check.found(Level::Note, what, "`taskrow resume NAME` lets its tasks start again");
        } else if waited.to_std().is_ok_and(|waited| waited > allowed) {
            let remedy = match handler.runners {
                0 => "start a runner that has this handler",
                _ if stats.running.count > 0 => {
                    "add runners, raise [runner] concurrency or the handler's concurrency or rate, \
                     or look for slow tasks with `taskrow list --status running`"
                }
                _ => {
                    "nothing is running: read the runners' logs, and check the handler's rate, \
                     [runner] scan and wake, and that no open transaction holds these rows"
                }
            };
            check.found(
                Level::Trouble,
                format!("{name:?} is overdue by {} (due tasks: {due})", rough(waited)),
                remedy,
            );
        }
    }
    check.otherwise("no task is overdue");
}
