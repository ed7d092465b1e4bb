//! Reading tasks and their attempts.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};

use super::Connection;
use super::dialect::Dialect;
use super::row::Row;
use super::sql::Sql;
use crate::Result;
use crate::task::{Attempt, Json, Status, Task};

pub(super) const LONG_COLUMNS: [&str; 4] = ["exec_param", "after_ids", "exec_result", "last_error"];

/// How many rows of `taskrow_history` are a task's own. Rows with a higher `attempt` were left by an
/// earlier task with the same id, as after TRUNCATE.
const ARCHIVED_ATTEMPT_COUNT: &str =
    "attempts - CASE WHEN claim IS NULL AND succeeded_at IS NULL THEN 0 ELSE 1 END";

pub(crate) fn task(conn: &mut Connection, id: i64) -> Result<Option<Task>> {
    let columns = columns(conn.dialect, str::to_owned);
    let sql = Sql::new(format!("SELECT {columns} FROM taskrow WHERE id = ?")).bind(id);
    conn.pinned(|conn| conn.query(sql))?.pop().map(decode).transpose()
}

/// Those of the tasks that exist, in no order.
pub(crate) fn each(conn: &mut Connection, ids: &[i64]) -> Result<Vec<Task>> {
    let select = format!("SELECT {} FROM taskrow WHERE", columns(conn.dialect, str::to_owned));
    conn.pinned(|conn| conn.query_each(&select, "id", ids, ""))?.into_iter().map(decode).collect()
}

pub(crate) fn status(conn: &mut Connection, id: i64) -> Result<Option<Status>> {
    let sql = Sql::new("SELECT status FROM taskrow WHERE id = ?").bind(id);
    conn.pinned(|conn| conn.query(sql))?.pop().map(|mut row| row.text().parse()).transpose()
}

/// The status of each of the tasks, with `None` for one that does not exist.
pub(super) fn get_statuses(
    conn: &mut Connection,
    ids: &[i64],
) -> Result<BTreeMap<i64, Option<Status>>> {
    let mut statuses: BTreeMap<_, _> = ids.iter().map(|&id| (id, None)).collect();
    for mut row in conn.read_tasks("id, status", ids)? {
        statuses.insert(row.int(), Some(row.text().parse()?));
    }
    Ok(statuses)
}

/// Those of a task's `latest` attempts that have ended, oldest first.
pub(crate) fn attempts(conn: &mut Connection, id: i64, latest: u32) -> Result<Vec<Attempt>> {
    let (d, begun) = (conn.dialect, "(SELECT attempts FROM taskrow WHERE id = ?)");
    let archived = format!("(SELECT {ARCHIVED_ATTEMPT_COUNT} FROM taskrow WHERE id = ?)");
    // Not the view, which MySQL before 8.0.29 reads whole.
    let sql = format!(
        "SELECT attempt, runner, {started}, {}, outcome, error, log, result FROM taskrow_history \
         WHERE task_id = ? AND attempt <= {archived} AND attempt > {begun} - ? \
         UNION ALL SELECT attempts, runner, {started}, {}, 'succeeded', NULL, NULL, exec_result \
         FROM taskrow WHERE id = ? AND succeeded_at IS NOT NULL ORDER BY 1",
        d.micros("finished_at"),
        d.micros("succeeded_at"),
        started = d.micros("started_at"),
    );
    let sql = Sql::new(sql).bind(id).bind(id).bind(id).bind(latest).bind(id);
    let rows = conn.pinned(|conn| conn.query(sql))?;
    let attempt = |mut row: Row| {
        Ok(Attempt {
            task_id: id,
            attempt: row.count(),
            runner: row.optional_text(),
            started_at: row.time(),
            finished_at: row.time(),
            outcome: row.text().parse()?,
            error: row.optional_text(),
            log: row.optional_text(),
            result: row.optional_text().map(Json),
        })
    };
    rows.into_iter().map(attempt).collect()
}

/// What [`decode`] reads. `long` wraps each column that has no small limit.
pub(super) fn columns(d: &dyn Dialect, long: impl Fn(&str) -> String) -> String {
    let [param, after_ids, result, error] = LONG_COLUMNS.map(long);
    let [run_at, created, started, finished] =
        ["run_at", "created_at", "started_at", "finished_at"].map(|time| d.micros(time));
    format!(
        "id, task_type, exec_handler, {param}, status, retry_times, {run_at}, priority, \
         max_attempts, task_key, request_id, serial_key, {after_ids}, {result}, {error}, \
         {created}, {started}, {finished}"
    )
}

pub(super) fn decode(mut row: Row) -> Result<Task> {
    Ok(Task {
        id: row.int(),
        task_type: row.text(),
        exec_handler: row.text(),
        exec_param: Json(row.text()),
        status: row.text().parse()?,
        retry_times: row.count(),
        run_at: row.time(),
        priority: row.int() as i32,
        max_attempts: row.optional_count(),
        task_key: row.optional_text(),
        request_id: row.optional_text(),
        serial_key: row.optional_text(),
        after_ids: row.optional_text().map(Json),
        exec_result: row.optional_text().map(Json),
        last_error: row.optional_text(),
        created_at: row.time(),
        started_at: row.time(),
        finished_at: row.time(),
    })
}

/// The lowest and the highest id, unless the table is empty.
pub(super) fn id_range(conn: &mut Connection) -> Result<Option<(i64, i64)>> {
    let mut rows =
        conn.query("SELECT (SELECT MIN(id) FROM taskrow), (SELECT MAX(id) FROM taskrow)")?;
    Ok(rows.first_mut().and_then(|row| row.optional_int().zip(row.optional_int())))
}

/// Counts the `rows`, which are a FROM and a WHERE, but no further than `cap`.
pub(super) fn count_up_to(conn: &mut Connection, rows: Sql, cap: u64) -> Result<u64> {
    let sql = Sql::new("SELECT COUNT(*) FROM (SELECT 1 AS one").then(rows).then("LIMIT ?) capped");
    // Executed a second time, MariaDB's prepared statement is a hundred times slower.
    Ok(conn.number(sql.bind(cap as i64).one_off())?.unwrap_or_default() as u64)
}

/// Whether the table has so few rows that all of them can be read at once.
pub(super) fn is_small(conn: &mut Connection, rows: u64) -> Result<bool> {
    Ok(count_up_to(conn, "FROM taskrow ORDER BY id".into(), rows + 1)? <= rows)
}

/// When the first task with at least this id was created.
pub(super) fn created_from(conn: &mut Connection, id: i64) -> Result<Option<DateTime<Utc>>> {
    let created = conn.dialect.micros("created_at");
    let sql = format!("SELECT {created} FROM taskrow WHERE id >= ? ORDER BY id LIMIT 1");
    Ok(conn.query(Sql::new(sql).bind(id))?.first_mut().and_then(Row::time))
}
