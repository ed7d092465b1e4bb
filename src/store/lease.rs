//! Runners' leases, and the claims that stand under them.

use std::time::Duration;

use super::claim::Token;
use super::sql::{Sql, micros};
use super::{Connection, index, mark};
use crate::Result;

/// What a runner says of itself in `taskrow_runner`.
#[derive(Clone)]
pub(crate) struct Registration {
    pub name: String,
    /// A JSON array of names.
    pub handlers: String,
    /// A JSON object of the limits of each handler that has any.
    pub limits: String,
    /// A JSON object of the targets of each alias.
    pub aliases: String,
    pub concurrency: u32,
    pub lease: Duration,
}

/// A claim that is the asking runner's own, or a dead runner's.
#[derive(Debug)]
pub(crate) struct Sighting {
    pub token: Token,
    pub runner: String,
    pub handler: String,
    pub serial_key: Option<String>,
    pub is_running: bool,
}

pub(crate) fn renew(conn: &mut Connection, runner: &Registration) -> Result<()> {
    let (d, now) = (conn.dialect, conn.dialect.now());
    let sql = Sql::new(format!(
        "INSERT INTO taskrow_runner (name, handlers, limits, aliases, concurrency, started_at, seen_at, expires_at) \
         VALUES (?, ?, ?, ?, ?, {now}, {now}, {}) {}",
        d.time_in("?"),
        d.or_overwrite("taskrow_runner", "name", &["seen_at", "expires_at"]),
    ));
    let sql = sql
        .bind(&*runner.name)
        .bind(&*runner.handlers)
        .bind(&*runner.limits)
        .bind(&*runner.aliases)
        .bind(runner.concurrency);
    conn.transaction(|conn| conn.execute(sql.bind(micros(runner.lease)))).map(drop)
}

pub(crate) fn resign(conn: &mut Connection, name: &str) -> Result<()> {
    let sql = Sql::new("DELETE FROM taskrow_runner WHERE name = ?").bind(name);
    conn.transaction(|conn| conn.execute(sql)).map(drop)
}

/// Claims and leases are read in one snapshot. So a claim that shows up as a dead runner's was
/// made under a lease that has lapsed, even if that runner has come back since.
pub(crate) fn sightings(conn: &mut Connection, runner: &str) -> Result<Vec<Sighting>> {
    let d = conn.dialect;
    let sql = format!(
        "SELECT id, claim, runner, exec_handler, serial_key, status FROM {} WHERE mark = {} AND (runner = ? \
         OR runner NOT IN (SELECT name FROM taskrow_runner WHERE expires_at > {}))",
        d.tasks_by(index::MARKS),
        mark::CLAIMED,
        d.now(),
    );
    let rows = conn.query(Sql::new(sql).bind(runner))?.into_iter().map(|mut row| Sighting {
        token: Token { task: row.int(), claim: row.int() },
        runner: row.text(),
        handler: row.text(),
        serial_key: row.optional_text(),
        is_running: row.text() == "running",
    });
    Ok(rows.collect())
}

/// Forgets runners that died an hour ago. A claim without a runner counts as a dead one's.
pub(crate) fn forget_dead(conn: &mut Connection) -> Result<()> {
    let sql =
        format!("SELECT name FROM taskrow_runner WHERE expires_at < {}", conn.dialect.time_in("?"));
    let dead = conn.query(Sql::new(sql).bind(-micros(Duration::from_hours(1))))?;
    dead.into_iter().try_for_each(|mut row| resign(conn, &row.text()))
}

/// Whether a runner of format 1, which registers no aliases, is alive. A long migration may have
/// kept it from renewing its lease.
pub(crate) fn has_format_1_runner(conn: &mut Connection) -> Result<bool> {
    let sql = format!(
        "SELECT 1 FROM taskrow_runner WHERE aliases IS NULL AND expires_at > {} LIMIT 1",
        conn.dialect.time_in("?")
    );
    Ok(conn.number(Sql::new(sql).bind(-micros(Duration::from_mins(10))))?.is_some())
}
