//! The gatekeeper. A task that has a `serial_key` or `after_ids` stays out of its lane until it is
//! admitted here, so claims never pay for order or dependencies.
//!
//! One gatekeeper works at a time, and decides from the rows as they stand. Hints only say where
//! to look, and a [`Patrol`] finds what no hint led to.

mod keys;
mod news;
mod parents;
mod patrol;
mod uncommitted;

use std::collections::BTreeSet;

pub(super) use keys::ahead_of;
pub(crate) use patrol::Patrol;

use super::dialect::Dialect;
use super::row::Row;
use super::{Connection, index, mark};
use crate::Result;

// The values of the `gate` column.
pub(super) const NEW: i64 = 0;
const WAITING: i64 = 1;
const ADMITTED: i64 = 2;
/// Cancelled, and not yet followed up.
pub(super) const UNSETTLED: i64 = 3;

/// The last assignments for a task that may have been cancelled because of a parent, and has been
/// changed since.
pub(super) const CLEAR_CANCELLED_BY_PARENT: &str = "last_error = CASE WHEN cancelled_by_parent = 1 \
    THEN NULL ELSE last_error END, cancelled_by_parent = NULL";

const LOCK: &str = "SELECT 1 FROM taskrow_state WHERE name = 'gate'";

/// Bounds each step of a pass, and so how long the gate is shut to other runners.
const AT_ONCE: usize = 1000;

/// What there is for a gatekeeper to do, whatever the hints.
#[derive(Clone, Copy, Default)]
pub(crate) struct Backlog {
    /// Some rows are unexamined or unsettled.
    pub has_rows: bool,
    /// Some task waits for a parent, so a finish may matter.
    pub has_waits: bool,
}

impl Backlog {
    pub(super) fn columns(d: &dyn Dialect) -> String {
        let any = |mark| {
            format!("(SELECT 1 FROM {} WHERE mark = {mark} LIMIT 1)", d.tasks_by(index::MARKS))
        };
        let waits = format!(
            "(SELECT 1 FROM taskrow_wait {} WHERE unmet = 1 LIMIT 1)",
            d.through(parents::BY_TASK)
        );
        format!("COALESCE({}, {}), {waits}", any(mark::UNSETTLED), any(mark::UNEXAMINED))
    }

    pub(super) fn read(row: &mut Row) -> Self {
        Self { has_rows: row.int() == 1, has_waits: row.int() == 1 }
    }

    pub fn of(conn: &mut Connection) -> Result<Self> {
        let mut rows = conn.query(format!("SELECT {}", Self::columns(conn.dialect)))?;
        Ok(rows.first_mut().map(Self::read).unwrap_or_default())
    }
}

/// Where a pass should look.
#[derive(Clone, Default)]
pub(crate) struct Hints {
    pub has_rows: bool,
    /// Tasks that may have finished, and may have dependants.
    pub parents: BTreeSet<i64>,
    /// Parents that have no row. [`pass`] checks whether their transactions are still open.
    pub missing_parents: BTreeSet<i64>,
    /// Serial keys that may be free.
    pub keys: BTreeSet<String>,
}

impl Hints {
    pub fn is_empty(&self) -> bool {
        !self.has_rows
            && self.parents.is_empty()
            && self.missing_parents.is_empty()
            && self.keys.is_empty()
    }

    fn may_lead_anywhere(&self, conn: &mut Connection) -> Result<bool> {
        Ok(self.has_rows
            || !self.keys.is_empty()
            || parents::may_have_dependants(conn, &self.parents)?)
    }

    pub fn merge(&mut self, other: Self) {
        self.has_rows |= other.has_rows;
        self.parents.extend(other.parents);
        self.missing_parents.extend(other.missing_parents);
        self.keys.extend(other.keys);
    }

    /// Takes out one pass's worth.
    pub fn take(&mut self) -> Self {
        Self {
            has_rows: std::mem::take(&mut self.has_rows),
            parents: take_batch(&mut self.parents),
            missing_parents: take_batch(&mut self.missing_parents),
            keys: take_batch(&mut self.keys),
        }
    }
}

fn take_batch<T: Ord>(set: &mut BTreeSet<T>) -> BTreeSet<T> {
    std::iter::from_fn(|| set.pop_first()).take(AT_ONCE).collect()
}

/// What a pass did.
#[derive(Default)]
pub(crate) struct Passed {
    pub admitted: usize,
    /// Tasks that ended because of their parents, each with the reason.
    pub doomed: Vec<(i64, String)>,
    /// Where to look next, once this pass has been committed.
    pub next: Hints,
}

/// Follows the hints. `None` if another gatekeeper is at work.
pub(crate) fn pass(conn: &mut Connection, mut hints: Hints) -> Result<Option<Passed>> {
    uncommitted::exclude_uncommitted(conn, &mut hints.missing_parents)?;
    hints.parents.extend(&hints.missing_parents);
    if hints.may_lead_anywhere(conn)? { follow(conn, hints) } else { Ok(Some(Passed::default())) }
}

/// The same, in the transaction that finishes the hinted tasks. `None` if they are still to be
/// followed once that has been committed.
pub(crate) fn pass_early(conn: &mut Connection, hints: Hints) -> Result<Option<Passed>> {
    if hints.may_lead_anywhere(conn)? {
        return follow(conn, hints);
    }
    // Another writer could add waits now, and would not see these finishes.
    Ok((conn.dialect.writers() == 1).then(Passed::default))
}

/// Excludes every runner's admission until the open transaction ends.
pub(super) fn wait_for_lock(conn: &mut Connection) -> Result<()> {
    conn.number(format!("{LOCK} {}", conn.dialect.for_update())).map(drop)
}

fn follow(conn: &mut Connection, mut hints: Hints) -> Result<Option<Passed>> {
    conn.transaction(|conn| {
        if conn.number(format!("{LOCK} {}", conn.dialect.skip_locked()))?.is_none() {
            return Ok(None);
        }
        let (mut passed, mut newly_in_line) = (Passed::default(), BTreeSet::new());
        if hints.has_rows {
            news::settle(conn, &mut hints, &mut passed)?;
            newly_in_line = news::examine(conn, &mut hints, &mut passed)?;
        }
        parents::release(conn, &mut hints, &mut passed)?;
        // A new task whose key is free is so written once, not twice.
        for admitted in keys::admit(conn, hints.keys.into_iter().collect(), &mut passed)? {
            newly_in_line.remove(&admitted);
        }
        set(conn, WAITING, &Vec::from_iter(newly_in_line))?;
        Ok(Some(passed))
    })
}

/// For tasks that are locked. Only a claim sets `attempt_limit` again, which so tells whether an
/// admitted task has begun.
fn set(conn: &mut Connection, gate: i64, ids: &[i64]) -> Result<()> {
    let update = format!(
        "UPDATE {} SET gate = {gate}, attempt_limit = NULL WHERE",
        conn.dialect.tasks_by(index::PRIMARY)
    );
    conn.execute_each(&update, "id", ids)
}
