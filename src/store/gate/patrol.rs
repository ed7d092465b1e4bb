//! Finds what no hint led to: after a DELETE, a row that was locked, or a runner that died between
//! a finish and its pass. It reads a window at a time, and locks nothing unless it finds something.

use super::{Hints, keys, parents};
use crate::Result;
use crate::store::sql::Sql;
use crate::store::{Connection, hold, index};

const WINDOW: usize = 1000;

/// How far the patrol has come.
#[derive(Clone, Default)]
pub(crate) struct Patrol {
    after_key: String,
    after_task: i64,
}

impl Patrol {
    /// Looks at the next window.
    pub fn advance(&mut self, conn: &mut Connection) -> Result<Hints> {
        let (abandoned, keys, (parents, deleted)) = conn.pinned(|conn| {
            Ok((hold::abandoned(conn)?, self.free_keys(conn)?, self.ended_parents(conn)?))
        })?;
        if !abandoned.is_empty() || !deleted.is_empty() {
            conn.transaction(|conn| {
                hold::release(conn, abandoned.into_iter())?;
                parents::stop_waiting(conn, &deleted)
            })?;
        }
        Ok(Hints {
            parents: parents.into_iter().collect(),
            keys: keys.into_iter().collect(),
            ..Hints::default()
        })
    }

    /// Whether it has come to the end of the keys, and of the waits.
    pub fn at_ends(&self) -> [bool; 2] {
        [self.after_key.is_empty(), self.after_task == 0]
    }

    fn free_keys(&mut self, conn: &mut Connection) -> Result<Vec<String>> {
        let select = format!(
            "SELECT serial_key FROM {} WHERE line = 1 AND serial_key > ? ORDER BY serial_key LIMIT {WINDOW}",
            conn.dialect.tasks_by(index::LINES)
        );
        let mut rows = conn.query(Sql::new(select).bind(&*self.after_key))?;
        let mut keys: Vec<_> = rows.iter_mut().map(|row| row.text()).collect();
        self.after_key = keys.get(WINDOW - 1).cloned().unwrap_or_default();
        keys.dedup();
        Ok(keys::fronts(conn, keys)?.into_iter().map(|front| front.key).collect())
    }

    /// Parents that are waited for though they have ended, and dependants that have been deleted.
    fn ended_parents(&mut self, conn: &mut Connection) -> Result<(Vec<i64>, Vec<i64>)> {
        let waits = format!(
            "taskrow_wait w {} WHERE unmet = 1 AND task_id > ?",
            conn.dialect.through(parents::BY_TASK)
        );
        // The window ends with a whole task, however many parents that has.
        let end = format!("SELECT task_id FROM {waits} ORDER BY task_id LIMIT 1 OFFSET {WINDOW}");
        let end = conn.number(Sql::new(end).bind(self.after_task))?;
        let exists = |id: &str, condition: &str| {
            format!("(SELECT 1 FROM taskrow t WHERE t.id = w.{id} {condition})")
        };
        let (dependant, parent) =
            (exists("task_id", ""), exists("parent_id", "AND t.status IN ('pending', 'running')"));
        let select = format!(
            "SELECT parent_id, task_id, {dependant} FROM {waits} AND task_id <= ? AND ({dependant} IS NULL OR {parent} IS NULL)"
        );
        let rows =
            conn.query(Sql::new(select).bind(self.after_task).bind(end.unwrap_or(i64::MAX)))?;
        self.after_task = end.unwrap_or_default();
        let (mut ended, mut deleted) = (Vec::new(), Vec::new());
        for mut row in rows {
            match (row.int(), row.int(), row.optional_int()) {
                (parent, _, Some(_)) => ended.push(parent),
                (_, task, None) => deleted.push(task),
            }
        }
        Ok((ended, deleted))
    }
}
