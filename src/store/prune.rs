//! Deleting finished tasks, in batches that wait for no one and hold their locks briefly.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::conditions::has_status;
use super::dependents::{READ_BATCH_SIZE, UnexaminedDependents};
use super::lock::OnLock;
use super::row::Row;
use super::search::Search;
use super::sql::micros;
use super::{Connection, find, index, mark, state};
use crate::Result;
use crate::task::Filter;

const FIRST_BATCH: usize = 16;
const MAX_BATCH: usize = 1000;
/// Batches grow or shrink towards this, because rows can be of any size.
/// Much less, and a busy server's delays alone would keep them too small to keep up.
const BATCH_TIME: Duration = Duration::from_millis(50);
/// How far past the last old task a pass of retention may look.
const SLACK: u64 = 50_000;

/// One pass over the tasks that match a filter and finished before some time.
pub(crate) struct Pruning {
    search: Search,
    /// What a task must still be when it has been locked.
    is_prunable: String,
    batch: usize,
    unexamined: Option<Unexamined>,
    pub is_dry_run: bool,
    pub deleted: u64,
    /// Old enough, but an unfinished task has them in its `after_ids`.
    pub spared: u64,
}

/// The parents of the unfinished tasks that `taskrow_wait` may not have yet.
struct Unexamined {
    parents: HashSet<i64>,
    good_until: Instant,
}

impl Pruning {
    /// The filter must name finished statuses only.
    pub fn new(conn: &mut Connection, filter: Filter, age: Duration) -> Result<Self> {
        let is_prunable = format!(
            "{} AND {} <= {} AND COALESCE(mark, 0) NOT IN ({}, {})",
            has_status(&filter.statuses),
            conn.dialect.micros("finished_at"),
            cutoff(conn, age)?,
            mark::CLAIMED,
            mark::UNSETTLED,
        );
        Ok(Self {
            search: Search::new(filter).narrowed(is_prunable.clone()),
            is_prunable,
            batch: FIRST_BATCH,
            unexamined: None,
            is_dry_run: false,
            deleted: 0,
            spared: 0,
        })
    }

    pub fn is_done(&self) -> bool {
        self.search.rest().is_none()
    }

    pub fn share_done(&self) -> f64 {
        self.search.share_done()
    }

    /// Deletes the next batch, which may be empty.
    pub fn step(&mut self, conn: &mut Connection) -> Result<()> {
        let found = self.search.ids(conn, self.batch)?;
        if found.is_empty() {
            return Ok(());
        }
        let ids = conn.pinned(|conn| self.without_parents(conn, &found))?;
        self.spared += (found.len() - ids.len()) as u64;
        if self.is_dry_run || ids.is_empty() {
            self.deleted += ids.len() as u64;
            self.batch = if self.is_dry_run { MAX_BATCH } else { self.batch };
            return Ok(());
        }
        let (deleted, took) = conn.transaction(|conn| {
            let began = Instant::now();
            Ok((self.delete(conn, &ids)?, began.elapsed()))
        })?;
        self.deleted += deleted as u64;
        self.batch = if took > BATCH_TIME { self.batch / 2 } else { self.batch * 2 }
            .clamp(FIRST_BATCH, MAX_BATCH);
        Ok(())
    }

    fn without_parents(&mut self, conn: &mut Connection, ids: &[i64]) -> Result<Vec<i64>> {
        // These first: a runner that examines one meanwhile moves it into `taskrow_wait`.
        let unexamined = match self.unexamined.take() {
            Some(read) if Instant::now() < read.good_until => read,
            _ => Unexamined::read(conn)?,
        };
        let select = format!(
            "SELECT id FROM {} WHERE (SELECT 1 FROM taskrow_wait w WHERE w.parent_id = taskrow.id \
             AND (SELECT status FROM taskrow t WHERE t.id = w.task_id) IN ('pending', 'running') \
             LIMIT 1) = 1 AND",
            conn.dialect.tasks_by(index::PRIMARY),
        );
        let waited_for: HashSet<_> =
            conn.query_each(&select, "id", ids, "")?.iter_mut().map(Row::int).collect();
        let is_free = |id: &i64| !unexamined.parents.contains(id) && !waited_for.contains(id);
        let free = ids.iter().copied().filter(is_free).collect();
        self.unexamined = Some(unexamined);
        Ok(free)
    }

    /// Passes over those that someone else has locked, or has changed since they were found.
    fn delete(&self, conn: &mut Connection, ids: &[i64]) -> Result<usize> {
        let columns = format!("CASE WHEN {} THEN id END", self.is_prunable);
        let mut locked =
            conn.lock_through((index::REQUESTS, "request_id"), &columns, ids, OnLock::Skip)?;
        let ids: Vec<_> = locked.iter_mut().filter_map(Row::optional_int).collect();
        let from = |table| conn.dialect.delete_from(table);
        let (history, tasks) = (from("taskrow_history"), from("taskrow"));
        conn.execute_each(&format!("{history} WHERE"), "task_id", &ids)?;
        conn.execute_each(&format!("{tasks} WHERE"), "id", &ids)?;
        Ok(ids.len())
    }
}

impl Unexamined {
    /// There are few while a runner lives. A long list is kept for several batches, so that
    /// reading it stays a small part of the work.
    fn read(conn: &mut Connection) -> Result<Self> {
        let began = Instant::now();
        let UnexaminedDependents { by_parent, task_count } = UnexaminedDependents::read(conn)?;
        let parents = by_parent.into_keys().collect();
        let kept_for =
            if task_count > READ_BATCH_SIZE { 4 * began.elapsed() } else { Duration::ZERO };
        Ok(Self { parents, good_until: Instant::now() + kept_for })
    }
}

/// An id above those of the tasks that were created more than `age` ago, given that ids grow with
/// time. No younger task can have finished that long ago.
pub(crate) fn old_ids_end(conn: &mut Connection, age: Duration) -> Result<i64> {
    conn.pinned(|conn| {
        let cutoff = cutoff(conn, age)?;
        let (mut low, mut high) = find::id_range(conn)?.unwrap_or_default();
        while high.abs_diff(low) > SLACK {
            let middle = low.midpoint(high);
            match find::created_from(conn, middle)? {
                Some(created) if created.timestamp_micros() <= cutoff => low = middle,
                _ => high = middle,
            }
        }
        Ok(high.saturating_add(1))
    })
}

/// In Unix microseconds, by the database's clock.
fn cutoff(conn: &mut Connection, age: Duration) -> Result<i64> {
    Ok(state::clock(conn)? - micros(age))
}
