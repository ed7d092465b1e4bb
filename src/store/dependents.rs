//! Finds the tasks that have given tasks in their `after_ids`.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::candidates::rows_with;
use super::sql::Sql;
use super::{Connection, UNFINISHED, index, mark};
use crate::Result;
use crate::task::parent_ids;

/// Bounds the memory of one read, because `after_ids` may have 1 MiB.
pub(super) const READ_BATCH_SIZE: usize = 200;

/// The dependencies of unfinished tasks that `taskrow_wait` does not have yet.
#[derive(Default)]
pub(super) struct UnexaminedDependents {
    pub by_parent: HashMap<i64, Vec<i64>>,
    pub task_count: usize,
}

impl UnexaminedDependents {
    /// Call it before reading `taskrow_wait`, into which a runner moves these dependencies.
    pub fn read(conn: &mut Connection) -> Result<Self> {
        let mut found = Self::default();
        for mark in [mark::CLAIMED, mark::UNSETTLED, mark::UNEXAMINED] {
            let mut after = Some(i64::MIN);
            while let Some(id) = after.take() {
                let sql = Sql::new("SELECT id, after_ids")
                    .then(rows_with(conn, index::MARKS, "mark", mark.into()))
                    .then(format!("AND id > ? AND after_ids IS NOT NULL AND {UNFINISHED}"))
                    .then(format!("ORDER BY mark, id LIMIT {READ_BATCH_SIZE}"));
                for (index, mut row) in conn.query(sql.bind(id))?.into_iter().enumerate() {
                    let dependent = row.int();
                    after = (index + 1 == READ_BATCH_SIZE).then_some(dependent);
                    for parent in parent_ids(dependent, &row.text()).unwrap_or_default() {
                        found.by_parent.entry(parent).or_default().push(dependent);
                    }
                    found.task_count += 1;
                }
            }
        }
        Ok(found)
    }
}

/// The ids that `taskrow_wait` lists under these parents. After a replacement, or the reuse of an
/// id, a listed task may have other parents by now.
pub(super) fn list_dependents(conn: &mut Connection, parents: &[i64]) -> Result<Vec<i64>> {
    let select = "SELECT task_id FROM taskrow_wait WHERE";
    Ok(conn.query_each(select, "parent_id", parents, "")?.iter_mut().map(|row| row.int()).collect())
}

/// Counts the pending tasks that runners cancel because their direct or indirect parents are
/// cancelled. It counts each task once over all calls.
#[derive(Default)]
pub(crate) struct DependentCounter {
    unexamined: Option<UnexaminedDependents>,
    counted_ids: HashSet<i64>,
}

impl DependentCounter {
    /// Adds the dependents of `parents`, except for the sorted `selected_ids`.
    pub fn add_parents(
        &mut self,
        conn: &mut Connection,
        parents: &[i64],
        selected_ids: &[i64],
    ) -> Result<()> {
        let unexamined = match &mut self.unexamined {
            Some(unexamined) => unexamined,
            slot => slot.insert(UnexaminedDependents::read(conn)?),
        };
        let select = format!(
            "SELECT id, after_ids FROM {} WHERE COALESCE(status, '') = 'pending' AND",
            conn.dialect.tasks_by(index::PRIMARY)
        );
        let mut parents = parents.to_vec();
        while !parents.is_empty() {
            let mut ids = BTreeSet::from_iter(list_dependents(conn, &parents)?);
            ids.extend(parents.iter().filter_map(|id| unexamined.by_parent.get(id)).flatten());
            ids.retain(|id| {
                !self.counted_ids.contains(id) && selected_ids.binary_search(id).is_err()
            });
            let cancelled_ids: HashSet<_> = parents.drain(..).collect();
            for batch in Vec::from_iter(ids).chunks(READ_BATCH_SIZE) {
                for mut row in conn.query_each(&select, "id", batch, "")? {
                    let id = row.int();
                    let own_parents = parent_ids(id, &row.text()).unwrap_or_default();
                    if own_parents.iter().any(|parent| cancelled_ids.contains(parent)) {
                        parents.push(id);
                    }
                }
            }
            self.counted_ids.extend(&parents);
        }
        Ok(())
    }

    pub fn count(&self) -> usize {
        self.counted_ids.len()
    }
}
