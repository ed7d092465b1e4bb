//! Why a pending task is not running, and who waits for it.

use std::collections::HashMap;

use super::limit::{self, Throttle};
use super::sql::Sql;
use super::{Connection, claim, find, gate, state};
use crate::Result;
use crate::task::{Limit, Status, Task, Waiting};

const PARENTS_NAMED: usize = 10;

/// The first thing that stands in the task's way, or `None` if it is not pending.
pub(crate) fn why(conn: &mut Connection, task: &Task) -> Result<Option<Waiting>> {
    let sql = Sql::new("SELECT claim, lane, lost FROM taskrow WHERE id = ? AND status = 'pending'");
    let Some(mut row) = conn.query(sql.bind(task.id))?.pop() else { return Ok(None) };
    let (claim, lane, lost) = (row.optional_int(), row.optional_int(), row.count());
    if claim.is_some() {
        return Ok(Some(Waiting::EarlierAttempt));
    }
    if let (None, Some(waiting)) = (lane, at_the_gate(conn, task)?) {
        return Ok(Some(waiting));
    }
    let conditions = claim::conditions(conn)?;
    if let Some(until) = task.run_at.filter(|time| time.timestamp_micros() > conditions.now) {
        return Ok(Some(Waiting::Time { until }));
    }
    if conditions.paused.contains(&task.exec_handler)
        || state::find_paused_aliases(conn, &conditions.paused)?.contains_key(&task.exec_handler)
    {
        return Ok(Some(Waiting::Resume));
    }
    let Some(limits) = limits_of(conn, &task.exec_handler)? else {
        return Ok(Some(Waiting::Runner));
    };
    let otherwise = if lost > 1 { Waiting::TurnApart } else { Waiting::Slot };
    Ok(Some(under_limits(conn, limits)?.unwrap_or(otherwise)))
}

/// The tasks that have this one in their `after_ids`, once a runner has seen them.
pub(crate) fn dependants(conn: &mut Connection, id: i64, limit: usize) -> Result<Vec<i64>> {
    let sql = format!(
        "SELECT task_id FROM taskrow_wait w WHERE {} \
         AND (SELECT 1 FROM taskrow t WHERE t.id = w.task_id AND after_ids IS NOT NULL) = 1 \
         ORDER BY parent_id, task_id LIMIT ?",
        conn.dialect.leads_with("parent_id", "?"),
    );
    conn.pinned(|conn| conn.numbers(Sql::new(sql).bind(id).bind(limit as i64)))
}

fn at_the_gate(conn: &mut Connection, task: &Task) -> Result<Option<Waiting>> {
    // A parent without a row may not be committed yet.
    let mut parents = find::get_statuses(conn, &task.parents())?;
    parents.retain(|_, status| *status != Some(Status::Succeeded));
    if !parents.is_empty() {
        let ids = parents.keys().take(PARENTS_NAMED).copied().collect();
        return Ok(Some(Waiting::Parents { ids, count: parents.len() }));
    }
    let ahead = task.serial_key.as_deref().map(|key| gate::ahead_of(conn, key)).transpose()?;
    Ok(ahead.flatten().filter(|&id| id != task.id).map(|behind| Waiting::SerialKey { behind }))
}

/// A handler's limits as a live runner that has it knows them.
fn limits_of(conn: &mut Connection, handler: &str) -> Result<Option<Vec<Limit>>> {
    let sql = format!(
        "SELECT handlers, limits FROM taskrow_runner WHERE expires_at > {}",
        conn.dialect.now()
    );
    Ok(conn.query(sql)?.iter_mut().find_map(|row| {
        let handlers: Vec<String> = serde_json::from_str(&row.text()).ok()?;
        let mut limits: HashMap<String, Vec<Limit>> = serde_json::from_str(&row.text()).ok()?;
        handlers
            .iter()
            .any(|name| name == handler)
            .then(|| limits.remove(handler).unwrap_or_default())
    }))
}

fn under_limits(conn: &mut Connection, limits: Vec<Limit>) -> Result<Option<Waiting>> {
    for limit in limits {
        let account = limit::account(conn, &limit.name, "")?.unwrap_or_default();
        let handler = limit.name.clone();
        match (limit::allowance(conn, &limit, account)?, limit.concurrency, limit.rate) {
            ((0, Throttle::Full), Some(limit), _) => {
                return Ok(Some(Waiting::Concurrency { handler, limit }));
            }
            // Starts come free one by one between two claims, so "used up" must leave some slack.
            ((starts, Throttle::Rate(_)), _, Some(rate)) if starts * 2 < rate.allowance(0, 0) => {
                return Ok(Some(Waiting::Rate { handler, limit: rate.into() }));
            }
            _ => {}
        }
    }
    Ok(None)
}
