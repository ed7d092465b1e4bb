//! Finding due tasks and claiming them.
//!
//! A lane is the pending tasks of one handler and priority, in the order of their `run_at`.

use std::collections::{BTreeSet, HashSet};

use chrono::{DateTime, Utc};

use super::batch::Batch;
use super::row::Row;
use super::sql::{Sql, Step};
use super::{Connection, finish, gate, hold, index, requeue};
use crate::Result;

/// A larger parameter is read only when there is room for it.
pub(super) const INLINE_PARAM_BYTES: usize = 32 << 10;
/// SQLite rewrites whole rows, and keeps the old ones in memory until the statement ends.
pub(crate) const MAX_CLAIM_BYTES: usize = 16 << 20;
const HANDLERS_PER_STATEMENT: usize = 32;

/// Names one claim on one task. Every write for an attempt is fenced by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Token {
    pub task: i64,
    pub claim: i64,
}

impl Token {
    /// Whether it may have rows in `taskrow_hold`. The claim's lowest bit says so, which spares
    /// every other finish the look.
    pub fn has_holds(self) -> bool {
        self.claim & 1 == 1
    }
}

/// Where a task stands in its lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    /// In Unix microseconds.
    pub due: i64,
    pub id: i64,
}

/// The value of the `lane` column: a priority, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Lane(pub(super) i64);

impl Lane {
    const APART: i64 = 32;

    /// 0 for the highest priority.
    pub fn rank(self) -> i64 {
        self.0 % Self::APART
    }

    /// Whether its tasks were lost more than once, and so may be what kills runners.
    pub fn is_apart(self) -> bool {
        self.0 >= Self::APART
    }
}

/// The first task of a lane.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Head {
    /// An index into the names that were asked about.
    pub handler: usize,
    pub lane: Lane,
    pub place: Place,
}

/// What to claim from one lane.
pub(crate) struct Demand<'a> {
    pub runner: &'a str,
    pub handler: &'a str,
    pub max_attempts: u32,
    /// False while a runner of format 1 may make the next attempt, because it would ignore the salt.
    pub may_salt_keys: bool,
    /// The limits on how many run at once that the claims count towards.
    pub counted_under: Vec<&'a str>,
    pub head: Head,
    /// Nothing that is due later than this.
    pub until: i64,
    pub limit: usize,
}

#[derive(Debug)]
pub(crate) struct Claim {
    pub token: Token,
    pub due: i64,
    pub attempt: u32,
    pub retry_times: u32,
    pub max_attempts: u32,
    /// How often the task has succeeded before.
    pub successes: u32,
    /// Distinguishes the idempotency keys of tasks that had the same id. 0 for a task of format 1.
    pub key_salt: i64,
    pub task_type: String,
    pub key: Option<String>,
    pub serial_key: Option<String>,
    pub param_bytes: usize,
    /// `None` if it is large: see [`param`].
    pub param: Option<String>,
}

impl Claim {
    pub fn run_at(&self) -> DateTime<Utc> {
        DateTime::from_timestamp_micros(self.due).unwrap_or_default()
    }
}

pub(crate) fn param_bytes(claims: &[Claim]) -> usize {
    claims.iter().map(|claim| claim.param_bytes).sum()
}

/// What is read together with the lanes.
pub(crate) struct Conditions {
    /// The database's time, in Unix microseconds.
    pub now: i64,
    pub backlog: gate::Backlog,
    pub paused: HashSet<String>,
}

pub(crate) fn conditions(conn: &mut Connection) -> Result<Conditions> {
    let d = conn.dialect;
    let rows = conn.query(format!(
        "SELECT {}, {}, h.name FROM (SELECT 1) one LEFT JOIN taskrow_handler h ON h.paused = 1",
        d.now_micros(),
        gate::Backlog::columns(d),
    ))?;
    let mut conditions =
        Conditions { now: 0, backlog: gate::Backlog::default(), paused: HashSet::new() };
    for mut row in rows {
        (conditions.now, conditions.backlog) = (row.int(), gate::Backlog::read(&mut row));
        conditions.paused.extend(row.optional_text());
    }
    Ok(conditions)
}

/// The head of every lane of these handlers, at one index probe each, however long the lanes are.
pub(crate) fn heads(conn: &mut Connection, handlers: &[(usize, &str)]) -> Result<Vec<Head>> {
    let d = conn.dialect;
    let probe = |slot: usize| {
        format!(
            "SELECT * FROM (SELECT {slot} AS slot, lane, {} AS due_micros, id FROM {} \
             WHERE exec_handler = ? AND lane > ? ORDER BY lane, {}, id LIMIT 1) h{slot}",
            d.due_micros(),
            d.tasks_by(index::LANES),
            d.due(),
        )
    };
    let mut heads = Vec::new();
    let mut asks: Vec<_> = handlers.iter().map(|&(handler, name)| (handler, name, -1)).collect();
    while !asks.is_empty() {
        let round: Vec<_> = asks.drain(..asks.len().min(HANDLERS_PER_STATEMENT)).collect();
        let probes = round.iter().enumerate();
        let probes =
            probes.map(|(slot, &(_, name, after))| Sql::new(probe(slot)).bind(name).bind(after));
        for mut row in conn.query(Sql::default().then_joined("UNION ALL", probes))? {
            let (handler, name, _) = round[row.count() as usize];
            let lane = Lane(row.int());
            heads.push(Head { handler, lane, place: Place { due: row.int(), id: row.int() } });
            asks.push((handler, name, lane.0));
        }
    }
    Ok(heads)
}

/// One task as if it were the head of its lane.
pub(crate) fn head_if_unattempted(
    conn: &mut Connection,
    id: i64,
    handlers: &[(usize, &str)],
) -> Result<Option<Head>> {
    let sql = format!(
        "SELECT exec_handler, lane, {} FROM taskrow WHERE id = ? AND attempts = 0 AND lane IS NOT NULL",
        conn.dialect.due_micros()
    );
    Ok(conn.query(Sql::new(sql).bind(id))?.pop().and_then(|mut row| {
        let name = row.text();
        let &(handler, _) = handlers.iter().find(|(_, known)| *known == name)?;
        Some(Head { handler, lane: Lane(row.int()), place: Place { due: row.int(), id } })
    }))
}

/// The first task of a lane that is due later than `after`.
pub(crate) fn next_place(
    conn: &mut Connection,
    handler: &str,
    lane: Lane,
    after: i64,
) -> Result<Option<Place>> {
    let d = conn.dialect;
    let sql = format!(
        "SELECT {}, id FROM {} WHERE exec_handler = ? AND lane = ? AND {due} > {} \
         ORDER BY {due}, id LIMIT 1",
        d.due_micros(),
        d.tasks_by(index::LANES),
        d.as_due("?"),
        due = d.due(),
    );
    let mut rows = conn.query(Sql::new(sql).bind(handler).bind(lane.0).bind(after))?;
    Ok(rows.first_mut().map(|row| Place { due: row.int(), id: row.int() }))
}

/// Claims due tasks in their lane's order, passing over those that someone else has locked. Where
/// their parameters are too large for one statement, it lowers the demand's `limit`.
pub(crate) fn claim(conn: &mut Connection, demand: &mut Demand<'_>) -> Result<Vec<Claim>> {
    let d = conn.dialect;
    // A task with attempts and no salt was attempted by a release that had none.
    let key_salt = match demand.may_salt_keys {
        true => format!(
            "COALESCE(key_salt, CASE WHEN attempts = 0 THEN {} END, 0)",
            d.micros("created_at")
        ),
        false => "COALESCE(key_salt, 0)".into(),
    };
    let select = Sql::new(format!(
        "SELECT id, {}, attempts, retry_times, max_attempts, successes, {key_salt}, \
         task_type, task_key, serial_key, \
         octet_length(exec_param), \
         CASE WHEN octet_length(exec_param) <= {INLINE_PARAM_BYTES} THEN exec_param END, \
         CASE WHEN succeeded_at IS NOT NULL THEN 1 END, \
         CASE WHEN finished_at IS NOT NULL THEN 1 END, {} \
         FROM {} WHERE exec_handler = ? AND lane = ? AND",
        d.due_micros(),
        d.address(),
        d.tasks_by(index::LANES),
    ))
    .bind(demand.handler)
    .bind(demand.head.lane.0)
    // Starting at the head skips the index entries that finished tasks have left behind.
    .then(d.at_or_after(demand.head.place.due, demand.head.place.id))
    .then(format!(
        "AND {due} <= {} ORDER BY {due}, id {} {}",
        d.as_due(&d.least("?", &d.now_micros())),
        d.bound_limit(),
        d.skip_locked(),
        due = d.due(),
    ))
    .bind(demand.until)
    .bind(demand.limit as i64);

    let mut reruns = Batch::new(&["id"]);
    let (mut claims, mut addresses, mut requeued_ids) = (Vec::new(), Vec::new(), Vec::new());
    let mut bytes = 0;
    for mut row in conn.query(select)? {
        bytes += claims.last().map_or(0, |last: &Claim| last.param_bytes);
        if bytes > MAX_CLAIM_BYTES {
            demand.limit = claims.len();
            break;
        }
        let token = Token { task: row.int(), claim: 0 };
        claims.push(Claim {
            token,
            due: row.int(),
            attempt: row.count().saturating_add(1),
            retry_times: row.count(),
            max_attempts: row.optional_count().unwrap_or(demand.max_attempts),
            successes: row.count(),
            key_salt: row.int(),
            task_type: row.text(),
            key: row.optional_text(),
            serial_key: row.optional_text(),
            param_bytes: row.count() as usize,
            param: row.optional_text(),
        });
        if row.optional_int().is_some() {
            reruns.push([token.task.into()]);
        }
        requeued_ids.extend(row.optional_int().map(|_| token.task));
        addresses.push(row.value());
    }
    if claims.is_empty() {
        return Ok(claims);
    }
    let has_holds =
        !demand.counted_under.is_empty() || claims.iter().any(|claim| claim.serial_key.is_some());
    let claim = fastrand::i64(2..) & !1 | i64::from(has_holds);
    claims.iter_mut().for_each(|each| each.token.claim = claim);
    if has_holds {
        hold::take(conn, demand, claim, &claims)?;
    }
    finish::archive_successes(conn, reruns)?;
    let update = format!(
        "UPDATE {} SET status = 'running', claim = ?, runner = ?, key_salt = {key_salt}, \
         attempts = attempts + 1, attempt_limit = COALESCE(max_attempts, ?), started_at = {}, \
         succeeded_at = NULL, finished_at = NULL, exec_result = NULL WHERE",
        d.tasks_by(index::PRIMARY),
        d.now(),
    );
    let update = Sql::new(update).bind(claim).bind(demand.runner).bind(demand.max_attempts);
    conn.post(Step::Statement(update.then(d.at_addresses(addresses))))?;
    // Made pending with SQL, and claimed before admission has seen that.
    requeue::reopen_waits(conn, &requeued_ids)?;
    Ok(claims)
}

/// The parameter of a claimed task, unless the claim is gone.
pub(crate) fn param(conn: &mut Connection, token: Token) -> Result<Option<String>> {
    let sql = Sql::new("SELECT exec_param FROM taskrow WHERE id = ? AND claim = ?");
    let mut rows = conn.pinned(|conn| conn.query(sql.bind(token.task).bind(token.claim)))?;
    Ok(rows.first_mut().map(Row::text))
}

/// The names that pending tasks ask for, up to `limit` of them.
pub(crate) fn wanted_handlers(conn: &mut Connection, limit: usize) -> Result<Vec<String>> {
    conn.pinned(|conn| {
        let names = indexed_handlers(conn, limit)?;
        let asked: Vec<_> = names.iter().map(String::as_str).enumerate().collect();
        let wanted: BTreeSet<_> = heads(conn, &asked)?.iter().map(|head| head.handler).collect();
        Ok(wanted.into_iter().map(|position| names[position].clone()).collect())
    })
}

/// The first `limit` names in the lane index, which on MySQL has those of finished tasks too.
pub(super) fn indexed_handlers(conn: &mut Connection, limit: usize) -> Result<Vec<String>> {
    let d = conn.dialect;
    let next_name = format!(
        "SELECT exec_handler FROM {} WHERE exec_handler > ? {} ORDER BY exec_handler LIMIT 1",
        d.tasks_by(index::LANES),
        d.in_lane_index(),
    );
    let mut names: Vec<String> = Vec::new();
    while names.len() < limit {
        let last = names.last().map_or("", String::as_str);
        let Some(mut row) = conn.query(Sql::new(&next_name).bind(last))?.pop() else { break };
        names.push(row.text());
    }
    Ok(names)
}
