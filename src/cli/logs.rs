use std::io::IsTerminal;
use std::sync::OnceLock;

use clap::ArgMatches;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::Error;
use crate::config::Secrets;

/// What the panic hook masks. It is set once the settings have been read.
pub(super) static SECRETS: OnceLock<Secrets> = OnceLock::new();

#[derive(Clone, Copy, clap::ValueEnum)]
pub(super) enum LogFormat {
    Text,
    /// One object a line
    Json,
}

pub(super) fn start(matches: &ArgMatches) -> anyhow::Result<()> {
    let levels = std::env::var("TASKROW_LOG").ok().filter(|levels| !levels.is_empty());
    let levels: Targets = (levels.as_deref().unwrap_or("info").parse())
        .map_err(|error| Error::Settings(format!("TASKROW_LOG: {error}")))?;
    // The scanner's library reports its own start-up and shutdown, and the drivers log parameters.
    // RocketMQ's client warns of much that is normal; its intake says what is not.
    let levels = ["tokio_cron_scheduler", "tokio_postgres", "rocketmq"]
        .into_iter()
        .fold(levels, |levels, target| {
            levels.with_target(target, tracing::level_filters::LevelFilter::OFF)
        });
    let lines =
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
    let lines = match matches.get_one("log_format") {
        Some(LogFormat::Json) => lines.json().flatten_event(true).with_span_list(false).boxed(),
        _ => {
            let has_colour =
                std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
            lines.with_target(false).with_ansi(has_colour).boxed()
        }
    };
    // A program that has set up its own logging keeps that, and its own panic hook.
    if tracing_subscriber::registry().with(lines).with(levels).try_init().is_ok() {
        std::panic::set_hook(Box::new(|panic| {
            let place = panic.location().map(ToString::to_string);
            let secrets = SECRETS.get().cloned().unwrap_or_default();
            let message = panic.payload_as_str().map(|message| secrets.mask(message));
            let backtrace = std::backtrace::Backtrace::capture();
            let is_captured = backtrace.status() == std::backtrace::BacktraceStatus::Captured;
            let backtrace = is_captured.then(|| tracing::field::display(backtrace));
            tracing::error!(place, panic = message, backtrace, "panicked");
        }));
    }
    Ok(())
}
