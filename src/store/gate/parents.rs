//! `after_ids`. Each parent is a row of `taskrow_wait` that is crossed off once, so a fan-in takes
//! time in proportion to its size.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::{ADMITTED, AT_ONCE, Hints, NEW, Passed, UNSETTLED, WAITING};
use crate::Result;
use crate::store::batch::Batch;
use crate::store::lock::OnLock;
use crate::store::row::Row;
use crate::store::sql::Sql;
use crate::store::{Connection, IS_CANCELLED_BY_PARENT, alert, find, requeue};
use crate::task::{Status, parent_ids};

pub(super) const BY_TASK: &str = "taskrow_waits_by_task";
const WAITS_AT_ONCE: usize = 2000;
/// How far apart ids may be, on average, to be looked up as a range.
const MAX_SPREAD: u64 = 8;

/// A task with `after_ids` that is locked.
pub(super) struct Dependant {
    pub id: i64,
    pub key: Option<String>,
}

/// One probe that spares tasks without dependants the whole pass.
pub(super) fn may_have_dependants(conn: &mut Connection, parents: &BTreeSet<i64>) -> Result<bool> {
    let Some((&first, &last)) = parents.first().zip(parents.last()) else { return Ok(false) };
    let any = "SELECT 1 FROM taskrow_wait WHERE unmet + 0 = 1 AND";
    // A range is cheaper than a list, unless it takes in the old waits of many other tasks.
    let rows =
        conn.pinned(|conn| match first.abs_diff(last) <= MAX_SPREAD * parents.len() as u64 {
            true => {
                let within = Sql::new("parent_id BETWEEN ? AND ? LIMIT 1").bind(first).bind(last);
                conn.query(Sql::new(any).then(within))
            }
            false => conn.query_each(any, "parent_id", &Vec::from_iter(parents.clone()), "LIMIT 1"),
        })?;
    Ok(!rows.is_empty())
}

/// Writes down what these tasks wait for, given each one's `after_ids`.
pub(super) fn start_waiting(
    conn: &mut Connection,
    dependants: Vec<(Dependant, String)>,
    hints: &mut Hints,
    passed: &mut Passed,
) -> Result<()> {
    let ids: Vec<_> = dependants.iter().map(|(dependant, _)| dependant.id).collect();
    super::set(conn, WAITING, &ids)?;
    conn.execute_each("DELETE FROM taskrow_wait WHERE unmet IN (0, 1) AND", "task_id", &ids)?;
    let mut waits = Batch::new(&["parent_id", "task_id", "unmet"]);
    let (mut doomed, mut orphans) = (Vec::new(), Vec::new());
    for (dependant, json) in dependants {
        match parent_ids(dependant.id, &json) {
            Err(why) => doomed.push((dependant, Status::Failed, why)),
            Ok(parents) if parents.is_empty() => orphans.push(dependant),
            Ok(parents) => {
                parents
                    .iter()
                    .for_each(|&parent| waits.push([parent.into(), dependant.id.into(), 1.into()]));
                // Not before the commit: a parent that finishes until then finds no waits.
                passed.next.parents.extend(parents);
            }
        }
    }
    let insert =
        "INSERT INTO taskrow_wait (parent_id, task_id, unmet) SELECT parent_id, task_id, unmet";
    conn.insert_from(insert.into(), waits)?;
    doom(conn, doomed, hints, passed)?;
    let_through(conn, orphans, hints, passed)
}

/// Tells the dependants of those of the hinted parents that have finished, or do not exist.
pub(super) fn release(conn: &mut Connection, hints: &mut Hints, passed: &mut Passed) -> Result<()> {
    let mut ends = ends(conn, &hints.parents.iter().copied().collect::<Vec<_>>())?;
    let is_unconfirmed =
        |id: &i64, status: &mut Option<_>| status.is_none() && !hints.missing_parents.contains(id);
    passed.next.missing_parents.extend(ends.extract_if(.., is_unconfirmed).map(|(id, _)| id));
    if let Some(&beyond) = ends.keys().nth(AT_ONCE) {
        passed.next.parents.extend(ends.split_off(&beyond).into_keys());
    }
    let parents: Vec<_> = ends.keys().copied().collect();
    // `+ 0` keeps the planner off the index of all that is unmet.
    let select = "SELECT parent_id, task_id FROM taskrow_wait WHERE unmet + 0 = 1 AND";
    let order = format!("ORDER BY parent_id, task_id LIMIT {WAITS_AT_ONCE}");
    let mut waits = conn.query_each(select, "parent_id", &parents, &order)?;
    let waits: Vec<(i64, i64)> = waits.iter_mut().map(|row| (row.int(), row.int())).collect();
    let Some(&last) = waits.last() else { return Ok(()) };

    // For each dependant, a parent that did not succeed if it has one.
    let mut culprits = HashMap::new();
    for &(parent, task) in &waits {
        let culprit: &mut Option<i64> = culprits.entry(task).or_default();
        *culprit = culprit.or((ends[&parent] != Some(Status::Succeeded)).then_some(parent));
    }
    let ids: Vec<_> = culprits.keys().copied().collect();
    let (mut doomed, mut closer, mut cancelled) = (Vec::new(), Vec::new(), Vec::new());
    let mut reopened = Vec::new();
    let columns = format!(
        "id, serial_key, gate, status, CASE WHEN after_ids IS NULL THEN 0 ELSE 1 END, \
         CASE WHEN {IS_CANCELLED_BY_PARENT} THEN 1 END"
    );
    for mut row in conn.lock_tasks(&columns, &ids, OnLock::Skip)? {
        let dependant = Dependant { id: row.int(), key: row.optional_text() };
        let (gate, status) = (row.int(), row.text().parse::<Status>()?);
        // A replacement may have taken its parents away, and left it waiting only for its key.
        let has_parents = row.int() == 1;
        let is_cancelled_by_parent = row.optional_int().is_some();
        match culprits.remove(&dependant.id).flatten() {
            None if is_cancelled_by_parent => reopened.push(dependant.id),
            _ if gate != WAITING || !has_parents => {}
            // Should it be revived, it must be examined anew: this wait is about to be crossed off.
            _ if status != Status::Pending => cancelled.push(dependant.id),
            None => closer.push(dependant),
            Some(parent) => doomed.push(match ends[&parent] {
                None => (
                    dependant,
                    Status::Failed,
                    format!("task {parent} in after_ids does not exist"),
                ),
                Some(Status::Failed) => {
                    (dependant, Status::Cancelled, format!("task {parent} in after_ids failed"))
                }
                Some(_) => (
                    dependant,
                    Status::Cancelled,
                    format!("task {parent} in after_ids was cancelled"),
                ),
            }),
        }
    }
    // The rest are locked or deleted. Their waits stay for the patrol.
    let skipped: Vec<_> = culprits.into_keys().collect();
    if waits.len() == WAITS_AT_ONCE && skipped.len() < ids.len() {
        passed.next.parents.extend(parents.iter().filter(|&&parent| parent >= last.0));
    }
    super::set(conn, UNSETTLED, &cancelled)?;
    cross_off(conn, &parents, last, &skipped)?;
    passed.next.has_rows |= requeue::requeue_dependents(conn, &reopened)? > 0;
    doom(conn, doomed, hints, passed)?;
    let ready: BTreeSet<_> =
        ready(conn, closer.iter().map(|dependant| dependant.id).collect())?.into_iter().collect();
    closer.retain(|dependant| ready.contains(&dependant.id));
    let_through(conn, closer, hints, passed)
}

/// How each of the tasks has finished, with `None` if it does not exist. The unfinished are left out.
fn ends(conn: &mut Connection, ids: &[i64]) -> Result<BTreeMap<i64, Option<Status>>> {
    let mut ends = find::get_statuses(conn, ids)?;
    ends.retain(|_, status| status.is_none_or(Status::is_finished));
    Ok(ends)
}

/// Crosses off the waits for these parents up to the `last` that was read.
fn cross_off(
    conn: &mut Connection,
    parents: &[i64],
    last: (i64, i64),
    skipped: &[i64],
) -> Result<()> {
    let list = |column, ids: &[i64]| {
        conn.dialect.one_of(column, ids.iter().map(|&id| id.into()).collect())
    };
    let mut update = Sql::new("UPDATE taskrow_wait SET unmet = 0 WHERE unmet + 0 = 1 AND")
        .then(list("parent_id", &parents[..parents.partition_point(|&parent| parent <= last.0)]))
        .then(Sql::new("AND (parent_id + 0 < ? OR task_id + 0 <= ?)").bind(last.0).bind(last.1));
    if !skipped.is_empty() {
        update = update.then("AND NOT (").then(list("task_id + 0", skipped)).then(")");
    }
    conn.execute(update).map(drop)
}

/// Those of the tasks that wait for no parent any more.
pub(super) fn ready(conn: &mut Connection, ids: Vec<i64>) -> Result<Vec<i64>> {
    let through = conn.dialect.through(BY_TASK);
    let any = format!(
        "SELECT 1 FROM taskrow_wait {through} WHERE unmet = 1 AND task_id = b.item LIMIT 1"
    );
    let ready = |mut row: Row| {
        let (id, unmet) = (row.int(), row.optional_int());
        unmet.is_none().then_some(id)
    };
    Ok(conn.probe_each(&any, ids)?.into_iter().filter_map(ready).collect())
}

/// The rows stay, because they also say who a task's dependants were.
pub(super) fn stop_waiting(conn: &mut Connection, ids: &[i64]) -> Result<()> {
    conn.execute_each("UPDATE taskrow_wait SET unmet = 0 WHERE unmet = 1 AND", "task_id", ids)
}

/// Admits tasks whose parents have all succeeded, unless they have a key to wait for too.
fn let_through(
    conn: &mut Connection,
    dependants: Vec<Dependant>,
    hints: &mut Hints,
    passed: &mut Passed,
) -> Result<()> {
    let mut admitted = Vec::new();
    for Dependant { id, key } in dependants {
        admitted.extend(key.is_none().then_some(id));
        hints.keys.extend(key);
    }
    passed.admitted += admitted.len();
    super::set(conn, ADMITTED, &admitted)
}

/// Ends tasks that can never start, which passes on to their own dependants.
fn doom(
    conn: &mut Connection,
    doomed: Vec<(Dependant, Status, String)>,
    hints: &mut Hints,
    passed: &mut Passed,
) -> Result<()> {
    let (mut ends, mut ids) = (Batch::new(&["id", "next_status", "why"]), Vec::new());
    let mut failures = alert::Failures::default();
    for (Dependant { id, key }, status, why) in doomed {
        ends.push([id.into(), status.as_str().into(), why.as_str().into()]);
        ids.push(id);
        hints.keys.extend(key);
        failures.add(id, status, &why);
        passed.doomed.push((id, why));
    }
    let set = format!(
        "status = b.next_status, last_error = b.why, gate = {NEW}, finished_at = {}, \
         cancelled_by_parent = CASE WHEN b.next_status = 'cancelled' THEN 1 END",
        conn.dialect.now()
    );
    conn.update_tasks(&set, ends)?;
    failures.raise(conn)?;
    passed.next.parents.extend(&ids);
    stop_waiting(conn, &ids)
}
