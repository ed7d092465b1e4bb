//! What runners learn from each other and from producers, besides the tasks themselves.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use super::Connection;
use super::sql::Sql;
use crate::Result;
use crate::task::is_handler_name;

/// Asks every runner for a scan.
pub(crate) fn request_scan(conn: &mut Connection) -> Result<()> {
    let sql = "UPDATE taskrow_state SET value = value + 1 WHERE name = 'scan'";
    conn.transaction(|conn| conn.execute(sql)).map(drop)
}

/// How many scans have ever been asked for.
pub(crate) fn scan_requests(conn: &mut Connection) -> Result<i64> {
    Ok(conn.number("SELECT value FROM taskrow_state WHERE name = 'scan'")?.unwrap_or_default())
}

/// The database's time, in Unix microseconds.
pub(crate) fn clock(conn: &mut Connection) -> Result<i64> {
    Ok(conn.number(format!("SELECT {}", conn.dialect.now_micros()))?.unwrap_or_default())
}

/// A random number that was drawn when the tables were created.
pub(crate) fn installation(conn: &mut Connection) -> Result<i64> {
    let sql = "SELECT value FROM taskrow_state WHERE name = 'installation'";
    Ok(conn.number(sql)?.unwrap_or_default())
}

pub(crate) fn set_paused(conn: &mut Connection, handler: &str, paused: bool) -> Result<()> {
    if !is_handler_name(handler) {
        return Err(crate::Error::Refused(
            "a handler's name has 1 to 200 characters, and no NUL".into(),
        ));
    }
    let sql = Sql::new("INSERT INTO taskrow_handler (name, paused) VALUES (?, ?)")
        .bind(handler)
        .bind(i32::from(paused))
        .then(conn.dialect.or_overwrite("taskrow_handler", "name", &["paused"]));
    conn.transaction(|conn| conn.execute(sql)).map(drop)
}

/// Each alias that a live runner has for one of the `paused` handlers, with that handler.
pub(super) fn find_paused_aliases(
    conn: &mut Connection,
    paused: &HashSet<String>,
) -> Result<BTreeMap<String, String>> {
    let mut found = BTreeMap::new();
    if paused.is_empty() {
        return Ok(found);
    }
    let sql =
        format!("SELECT aliases FROM taskrow_runner WHERE expires_at > {}", conn.dialect.now());
    for mut row in conn.query(sql)? {
        let aliases: BTreeMap<String, Vec<String>> =
            serde_json::from_str(&row.text()).unwrap_or_default();
        found.extend(aliases.into_iter().filter_map(|(alias, targets)| {
            Some((alias, targets.into_iter().find(|target| paused.contains(target))?))
        }));
    }
    Ok(found)
}

/// Turns announcements of new tasks on or off, and says whether this database makes any.
pub(crate) fn listen(conn: &mut Connection, is_on: bool) -> Result<bool> {
    conn.dialect.listen(is_on).map_or(Ok(false), |sql| conn.script(sql).map(|()| true))
}

pub(crate) fn newest_id(conn: &mut Connection) -> Result<Option<i64>> {
    conn.pinned(|conn| conn.number("SELECT MAX(id) FROM taskrow"))
}

pub(crate) fn probe_intervals(conn: &Connection) -> (Duration, Duration) {
    conn.dialect.probe_intervals()
}
