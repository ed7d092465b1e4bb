//! `doctor`: why tasks are not running as they should, and what to do about it.

mod queue;
mod times;

use std::io::Write;
use std::time::Duration;

use anyhow::bail;
use serde::Serialize;

use super::invocation::Invocation;
use super::output::{self, Format};
use crate::config::Span;
use crate::store::symptoms::{self, IdSequence, OpenTransaction};
use crate::{Client, Error, Result};

#[derive(clap::Args)]
pub(super) struct DoctorArgs {
    /// How long a task may be overdue, or a transaction open, before that is trouble
    #[arg(long, value_name = "DURATION", default_value = "1m")]
    allow: Span,
    #[arg(long, default_value = "text")]
    format: Format,
}

#[derive(Serialize)]
struct Finding {
    level: Level,
    check: &'static str,
    what: String,
    remedy: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    /// Worth knowing, but it may be meant.
    Note,
    Trouble,
}

/// What one check found.
struct Check<'a> {
    name: &'static str,
    findings: &'a mut Vec<Finding>,
}

impl Check<'_> {
    fn found(&mut self, level: Level, what: impl Into<String>, remedy: impl Into<String>) {
        let (what, remedy) = (what.into(), Some(remedy.into()));
        self.findings.push(Finding { level, check: self.name, what, remedy });
    }

    /// Says what is well, if nothing was found.
    fn otherwise(self, what: impl Into<String>) {
        if self.findings.iter().all(|finding| finding.check != self.name) {
            self.findings.push(Finding {
                level: Level::Ok,
                check: self.name,
                what: what.into(),
                remedy: None,
            });
        }
    }
}

pub(super) async fn doctor(invocation: &Invocation, args: &DoctorArgs) -> anyhow::Result<()> {
    let mut findings = Vec::new();
    examine(invocation, args.allow.0, &mut findings).await?;
    let mut out = std::io::stdout().lock();
    for finding in &findings {
        match args.format {
            Format::Json => writeln!(out, "{}", output::json(finding)?)?,
            Format::Text => write_text(&mut out, finding)?,
        }
    }
    match findings.iter().filter(|finding| finding.level == Level::Trouble).count() {
        0 => Ok(()),
        1 => bail!("found 1 problem"),
        count => bail!("found {count} problems"),
    }
}

async fn examine(
    invocation: &Invocation,
    allowed: Duration,
    findings: &mut Vec<Finding>,
) -> Result<()> {
    let Some(client) = connect(invocation, Check { name: "database", findings }).await? else {
        return Ok(());
    };
    check_id_sequence(&client, Check { name: "ids", findings }).await?;
    let (stats, runners) = (client.stats().await?, client.runners().await?);
    times::clock(&stats, Check { name: "clock", findings });
    queue::runners(&stats, &runners, Check { name: "runners", findings });
    queue::handlers(&stats, &runners, &invocation.settings, Check { name: "handlers", findings });
    queue::overdue(&stats, allowed, Check { name: "backlog", findings });
    for channel in client.store.run(crate::store::alert::failing).await? {
        let what = format!("alerts by {channel} cannot be delivered, and are being kept");
        let remedy = "`taskrow test-alert` shows the cause";
        Check { name: "alerts", findings }.found(Level::Trouble, what, remedy);
    }
    let timed = client.store.run(symptoms::recently_timed).await?;
    times::shifts(&timed, Check { name: "times", findings });
    transactions(&client, allowed, Check { name: "transactions", findings }).await
}

async fn connect(invocation: &Invocation, mut check: Check<'_>) -> Result<Option<Client>> {
    match invocation.client().await {
        Ok(client) => {
            check.otherwise(format!("{} has this release's tables", client.store.target().database));
            return Ok(Some(client));
        }
        Err(Error::Schema(why)) => {
            let (what, remedy) = why.rsplit_once("; ").unwrap_or((&why, "run `taskrow migrate`"));
            check.found(Level::Trouble, what, remedy);
        }
        Err(error @ Error::Connect { .. }) => check.found(
            Level::Trouble,
            error.to_string(),
            "check that the server is up, and the URL in --database, TASKROW_DATABASE_URL or the settings",
        ),
        Err(error) => return Err(error),
    }
    Ok(None)
}

async fn check_id_sequence(client: &Client, mut check: Check<'_>) -> Result<()> {
    match client.store.run(symptoms::check_id_sequence).await? {
        IdSequence::Ahead => {}
        IdSequence::Behind { name, next_id, max_id } => check.found(
            Level::Trouble,
            format!(
                "the sequence {name} is behind the table: its next id is {next_id}, and the \
                 highest id is {max_id}, so INSERTs fail"
            ),
            format!("SELECT setval('{}', MAX(id)) FROM taskrow", name.replace('\'', "''")),
        ),
        IdSequence::Unreadable { name } => check.found(
            Level::Note,
            format!("this user cannot read the sequence {name}, so it was not checked"),
            format!("GRANT SELECT ON SEQUENCE {name} TO this user"),
        ),
    }
    check.otherwise("the next id is above every task's");
    Ok(())
}

async fn transactions(client: &Client, allowed: Duration, mut check: Check<'_>) -> Result<()> {
    let open = match client.store.run(move |conn| symptoms::open_transactions(conn, allowed)).await
    {
        Err(error @ Error::Database(_)) => {
            let remedy = "run doctor as a user who may see other sessions (PROCESS on MySQL)";
            check.found(Level::Note, format!("cannot look for open transactions: {error}"), remedy);
            return Ok(());
        }
        open => open?,
    };
    for transaction in open {
        let (what, remedy) = match transaction {
            OpenTransaction::Session { who, age, how_to_end } => (
                format!(
                    "{who} has had a transaction open for {}; until it ends, the tasks that it \
                     wrote wait, and old row versions pile up and slow the runners",
                    output::rough(chrono::TimeDelta::from_std(age).unwrap_or_default())
                ),
                format!("have its program commit or roll back, or end it with: {how_to_end}"),
            ),
            OpenTransaction::Writer { for_at_least } => (
                format!(
                    "an open transaction has held the write lock for over {for_at_least:?}, so no task can start or finish"
                ),
                "have the program that is writing to the file commit or roll back".into(),
            ),
            OpenTransaction::Reader { pages } => (
                format!(
                    "an open transaction keeps {pages} pages in the write-ahead log, which slows every query"
                ),
                "have the program that is reading the file end its transaction".into(),
            ),
        };
        check.found(Level::Trouble, what, remedy);
    }
    check.otherwise("none that this user can see has been open for long");
    Ok(())
}

fn write_text(out: &mut impl Write, finding: &Finding) -> std::io::Result<()> {
    let level = match finding.level {
        Level::Ok => "ok",
        Level::Note => "note",
        Level::Trouble => "TROUBLE",
    };
    writeln!(out, "{level:9}{}: {}", finding.check, output::literal(&finding.what))?;
    finding
        .remedy
        .iter()
        .try_for_each(|remedy| writeln!(out, "{:9}remedy: {}", "", output::literal(remedy)))
}
