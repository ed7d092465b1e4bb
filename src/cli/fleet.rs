//! `handlers`, `runners`, `pause` and `resume`.

use std::collections::{BTreeMap, HashSet};
use std::io::Write;

use serde::Serialize;

use super::invocation::Invocation;
use super::listing::Listing;
use super::output::{clipped, literal, local_time};
use crate::config::Scope;
use crate::handler::linked;
use crate::task::{HandlerStats, RunnerStats};
use crate::{Client, Settings};

#[derive(clap::Args)]
pub(super) struct PauseArgs {
    /// The name in exec_handler
    handler: String,
}

#[derive(Serialize)]
struct HandlerRow {
    #[serde(flatten)]
    stats: HandlerStats,
    /// Absent for a handler that neither this program nor its settings define.
    #[serde(flatten)]
    definition: Option<Definition>,
}

#[derive(Serialize)]
struct Definition {
    kind: String,
    max_attempts: u32,
    backoff: Vec<String>,
    timeout: String,
}

pub(super) async fn pause(invocation: &Invocation, args: &PauseArgs) -> anyhow::Result<()> {
    let client = invocation.client().await?;
    let known = known_handlers(&invocation.settings, Some(&client)).await?;
    client.pause(&args.handler).await?;
    // Paused all the same: it may be about to be deployed.
    if !known.iter().any(|row| row.stats.name == args.handler) {
        tracing::warn!("no runner, task or setting has the name {:?}; is it right?", args.handler);
    }
    Ok(writeln!(std::io::stdout(), "paused {}", literal(&args.handler))?)
}

pub(super) async fn resume(invocation: &Invocation, args: &PauseArgs) -> anyhow::Result<()> {
    let client = invocation.client().await?;
    let stats = client.stats().await?;
    client.resume(&args.handler).await?;
    let resumed = stats.handlers.iter().find(|handler| handler.name == args.handler);
    if let Some(target) = resumed.and_then(|handler| handler.paused_by.as_ref()) {
        anyhow::bail!("{:?} stays paused as an alias of {target:?}; resume that", args.handler);
    }
    let paused = stats.handlers.iter().filter(|handler| handler.paused);
    let paused: Vec<_> = paused.map(|handler| &handler.name).collect();
    if !paused.contains(&&args.handler) {
        tracing::warn!("{:?} was not paused; these are: {paused:?}", args.handler);
    }
    Ok(writeln!(std::io::stdout(), "resumed {}", literal(&args.handler))?)
}

pub(super) async fn handlers(invocation: &Invocation, listing: &Listing) -> anyhow::Result<()> {
    let client = invocation.client_if_installed().await?;
    let rows = known_handlers(&invocation.settings, client.as_ref()).await?;
    let headings =
        ["HANDLER", "KIND", "ATTEMPTS", "BACKOFF", "TIMEOUT", "RUNNERS", "DUE", "RUNNING", "STATE"];
    listing.print(&rows, &headings, |HandlerRow { stats, definition }| {
        let defined = definition.as_ref().map_or(["-"; 4].map(String::from), |it| {
            [
                literal(&it.kind),
                it.max_attempts.to_string(),
                it.backoff.join(", "),
                it.timeout.clone(),
            ]
        });
        let state = match stats {
            HandlerStats { paused: true, .. } => "paused",
            HandlerStats { runners: 0, .. } => "no runner",
            _ => "active",
        };
        let live = [stats.runners.to_string(), stats.due.to_string(), stats.running.to_string()];
        [literal(&stats.name)]
            .into_iter()
            .chain(defined)
            .chain(live)
            .chain([state.into()])
            .collect()
    })
}

/// Those that this program, its settings, a live runner or an unfinished task has.
async fn known_handlers(
    settings: &Settings,
    client: Option<&Client>,
) -> crate::Result<Vec<HandlerRow>> {
    let compiled: HashSet<_> = linked().map(|handler| handler.name).collect();
    let idle = |name: &String| HandlerStats { name: name.clone(), ..HandlerStats::default() };
    let mut all: Vec<_> = compiled.iter().chain(settings.handlers.keys()).map(idle).collect();
    if let Some(client) = client {
        all.extend(client.stats().await?.handlers);
    }
    let by_name: BTreeMap<_, _> = all.into_iter().map(|it| (it.name.clone(), it)).collect();
    let row = |(name, stats): (String, _)| HandlerRow {
        stats,
        definition: definition(&name, settings, compiled.contains(&name)),
    };
    Ok(by_name.into_iter().map(row).collect())
}

fn definition(name: &str, settings: &Settings, is_compiled: bool) -> Option<Definition> {
    // The default would be shown in place of a value whose variable is unset.
    settings.require_variables(Scope::HandlerListing(name)).ok()?;
    let chain: Vec<_> = settings.aliases_from(name).collect();
    let kind = match (chain.get(1), settings.handlers.get(name)) {
        (Some(target), _) => format!("alias of {target}"),
        (_, Some(table)) if table.http.is_some() => "http".into(),
        (_, Some(table)) if table.command.is_some() => "command".into(),
        _ => is_compiled.then_some("rust")?.into(),
    };
    let policy = settings.policy(&chain);
    let words = |span| humantime::format_duration(span).to_string();
    Some(Definition {
        kind,
        max_attempts: policy.max_attempts,
        backoff: policy.backoff.into_iter().map(words).collect(),
        timeout: words(policy.timeout),
    })
}

pub(super) async fn runners(invocation: &Invocation, listing: &Listing) -> anyhow::Result<()> {
    let runners = invocation.client().await?.runners().await?;
    let headings = ["RUNNER", "STATE", "RUNNING", "STARTED", "SEEN", "HANDLERS"];
    listing.print(&runners, &headings, |runner: &RunnerStats| {
        vec![
            literal(&runner.name),
            if runner.is_live { "live" } else { "dead" }.into(),
            format!("{}/{}", runner.running, runner.concurrency),
            local_time(runner.started_at, "%F %T"),
            local_time(runner.seen_at, "%F %T"),
            clipped(&runner.handlers.join(", "), 60),
        ]
    })
}
