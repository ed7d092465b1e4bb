//! Locking tasks that are about to be changed.

use std::collections::BTreeSet;

use super::row::Row;
use super::{Connection, index};
use crate::Result;

/// What to do about a row that someone else has locked.
#[derive(Clone, Copy)]
pub(crate) enum OnLock {
    /// A batch never waits: a producer's open transaction would stall it, or deadlock with it.
    Skip,
    Wait,
}

impl Connection {
    /// Reads `columns` of those of the tasks that exist, without locking them.
    pub(super) fn read_tasks(&mut self, columns: &str, ids: &[i64]) -> Result<Vec<Row>> {
        let select =
            format!("SELECT {columns} FROM {} WHERE", self.dialect.tasks_by(index::PRIMARY));
        self.query_each(&select, "id", ids, "")
    }

    /// Locks those of the tasks that it can, so that they may even be finished, and reads `columns`.
    pub(super) fn lock_tasks(
        &mut self,
        columns: &str,
        ids: &[i64],
        on_lock: OnLock,
    ) -> Result<Vec<Row>> {
        self.lock_through((index::LIVE_KEYS, self.dialect.live_key()), columns, ids, on_lock)
    }

    /// The same, for a change that removes the tasks from this unique index on this column.
    pub(super) fn lock_through(
        &mut self,
        (unique, key_column): (&str, &str),
        columns: &str,
        ids: &[i64],
        on_lock: OnLock,
    ) -> Result<Vec<Row>> {
        let d = self.dialect;
        let locking = match on_lock {
            OnLock::Skip => d.skip_locked(),
            OnLock::Wait => d.for_update(),
        };
        let select =
            |columns: &str, index| format!("SELECT {columns} FROM {} WHERE", d.tasks_by(index));
        if !d.locks_keys_first() {
            return self.query_each(&select(columns, index::PRIMARY), "id", ids, locking);
        }
        // A row that fails the condition is unlocked again at once.
        let with_id = |index| select(&format!("id, {columns}"), index);
        let keyless = format!("{} {key_column} IS NULL AND", with_id(index::PRIMARY));
        let mut rows = self.query_each(&keyless, "id", ids, locking)?;
        let mut left: BTreeSet<_> = ids.iter().copied().collect();
        rows.iter_mut().for_each(|row| _ = left.remove(&row.int()));

        let read = select(&format!("{key_column}, id"), index::PRIMARY);
        let (mut keys, mut freed) = (Vec::new(), Vec::new());
        for mut row in self.query_each(&read, "id", &Vec::from_iter(left.clone()), "")? {
            match row.optional_text() {
                Some(key) => keys.push(key),
                None => freed.push(row.int()),
            }
        }
        rows.extend(self.query_each(&select(columns, index::PRIMARY), "id", &freed, locking)?);
        // A key may have passed to another task meanwhile.
        for mut row in self.query_each(&with_id(unique), key_column, &keys, locking)? {
            if left.contains(&row.int()) {
                rows.push(row);
            }
        }
        Ok(rows)
    }
}
