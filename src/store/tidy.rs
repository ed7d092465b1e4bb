//! Forgets what belonged to tasks that have been deleted. There is no foreign key to cascade along,
//! because that would make runners and producers wait for each other.

use super::Connection;
use super::sql::Sql;
use crate::Result;

const WINDOW: usize = 5000;

/// The tables, each with the condition that lets an index give its rows by `task_id`.
const TABLES: [(&str, &str); 3] =
    [("taskrow_history", "1 = 1"), ("taskrow_wait", "unmet = 0"), ("taskrow_request", "1 = 1")];

/// Progress through the tables, a window at a time.
#[derive(Clone, Copy, Default)]
pub(crate) struct HistoryCursor {
    after: [i64; TABLES.len()],
    /// Whether the last window had anything to delete, so the next is likely to as well.
    pub found_orphans: bool,
}

pub(crate) fn forget_deleted(
    conn: &mut Connection,
    mut cursor: HistoryCursor,
) -> Result<HistoryCursor> {
    cursor.found_orphans = false;
    for ((table, condition), after) in TABLES.into_iter().zip(&mut cursor.after) {
        let window = format!(
            "SELECT task_id, (SELECT 1 FROM taskrow t WHERE t.id = o.task_id) FROM {table} o \
             WHERE {condition} AND task_id > ? ORDER BY task_id LIMIT {WINDOW}"
        );
        let rows = conn.pinned(|conn| conn.query(Sql::new(window).bind(*after)))?;
        let rows: Vec<_> =
            rows.into_iter().map(|mut row| (row.int(), row.optional_int())).collect();
        *after = rows.get(WINDOW - 1).map_or(0, |(id, _)| *id);
        let orphans: Vec<i64> =
            rows.iter().filter(|row| row.1.is_none()).map(|row| row.0).collect();
        if !orphans.is_empty() {
            cursor.found_orphans = true;
            let delete = format!("DELETE FROM {table} WHERE {condition} AND");
            conn.transaction(|conn| conn.execute_each(&delete, "task_id", &orphans))?;
        }
    }
    Ok(cursor)
}
