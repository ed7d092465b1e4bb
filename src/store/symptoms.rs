//! What `doctor` asks the database, besides the stats.

use std::time::Duration;

use super::sql::Sql;
use super::{Connection, state};
use crate::{Error, Result};

const RECENT_TASKS: usize = 2000;
/// Ten times what SQLite lets its log grow to when nothing is in the way.
const STUCK_LOG_PAGES: i64 = 10_000;
const LOCK_PATIENCE: Duration = Duration::from_secs(3);

pub(crate) enum OpenTransaction {
    /// On a server.
    Session { who: String, age: Duration, how_to_end: String },
    /// It holds SQLite's write lock.
    Writer { for_at_least: Duration },
    /// It keeps SQLite's log from being emptied.
    Reader { pages: i64 },
}

/// Those that have been open for at least `age`, as far as the database can tell.
pub(crate) fn open_transactions(
    conn: &mut Connection,
    age: Duration,
) -> Result<Vec<OpenTransaction>> {
    let Some(sql) = conn.dialect.open_transactions() else { return file_holders(conn) };
    let sessions = conn.query(sql)?.into_iter().filter_map(|mut row| {
        let open_for = Duration::from_secs(row.count().into());
        let session =
            OpenTransaction::Session { age: open_for, who: row.text(), how_to_end: row.text() };
        (open_for >= age).then_some(session)
    });
    Ok(sessions.collect())
}

fn file_holders(conn: &mut Connection) -> Result<Vec<OpenTransaction>> {
    let mut log = conn.query("PRAGMA wal_checkpoint(PASSIVE)")?.remove(0);
    let (_busy, written, copied) = (log.int(), log.int(), log.int());
    let pages = written - copied;
    let reader = (pages > STUCK_LOG_PAGES).then_some(OpenTransaction::Reader { pages });

    let usual = std::mem::replace(&mut conn.target.deadline, LOCK_PATIENCE);
    let locked = conn.transaction(|_| Ok(()));
    conn.target.deadline = usual;
    let writer = match locked {
        Err(Error::Timeout(for_at_least)) => Some(OpenTransaction::Writer { for_at_least }),
        locked => locked.map(|()| None)?,
    };
    Ok(reader.into_iter().chain(writer).collect())
}

/// A task whose producer chose its `run_at`.
pub(crate) struct Timed {
    pub id: i64,
    pub handler: String,
    /// From `created_at` to `run_at`.
    pub delay_micros: i64,
}

/// Among the newest tasks of the last day, newest first.
pub(crate) fn recently_timed(conn: &mut Connection) -> Result<Vec<Timed>> {
    let d = conn.dialect;
    let (created, due) = (d.micros("created_at"), d.micros("run_at"));
    let sql = format!(
        "SELECT id, exec_handler, {due} - {created} FROM (SELECT id, exec_handler, run_at, created_at, \
         delay_ms, attempts, status FROM taskrow ORDER BY id DESC LIMIT {RECENT_TASKS}) recent \
         WHERE delay_ms IS NULL AND {created} > {} - 86400000000 \
         AND attempts <= CASE WHEN status = 'pending' THEN 0 ELSE 1 END ORDER BY id DESC",
        d.now_micros(),
    );
    let rows = conn.pinned(|conn| conn.query(sql))?.into_iter();
    Ok(rows
        .map(|mut row| Timed { id: row.int(), handler: row.text(), delay_micros: row.int() })
        .collect())
}

/// The state of the sequence that generates ids.
pub(crate) enum IdSequence {
    Ahead,
    Behind { name: String, next_id: i64, max_id: i64 },
    Unreadable { name: String },
}

pub(crate) fn check_id_sequence(conn: &mut Connection) -> Result<IdSequence> {
    let rows = conn.dialect.id_sequence().map(|sql| conn.query(sql)).transpose()?;
    let Some(mut row) = rows.and_then(|mut rows| rows.pop()) else { return Ok(IdSequence::Ahead) };
    // The server has quoted the name.
    let name = row.text();
    if row.optional_int().is_none() {
        return Ok(IdSequence::Unreadable { name });
    }
    // The table first, because producers advance both.
    let max_id = state::newest_id(conn)?.unwrap_or(i64::MIN);
    let next = format!("SELECT last_value + CASE WHEN is_called THEN 1 ELSE 0 END FROM {name}");
    let next_id = conn.number(Sql::new(next).one_off())?.unwrap_or_default();
    Ok(if next_id > max_id {
        IdSequence::Ahead
    } else {
        IdSequence::Behind { name, next_id, max_id }
    })
}
