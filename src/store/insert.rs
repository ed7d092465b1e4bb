//! Adding tasks, on any connection.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use chrono::{DateTime, Utc};

use super::batch::run_lengths;
use super::dialect::{Dialect, NewIds};
use super::replace::{find_replaced_task, replace_task};
use super::sql::{Sql, Value, micros};
use super::{Session, UNFINISHED, index};
use crate::task::{Enqueued, NewTask, When};
use crate::{Error, Result};

const ROWS_PER_STATEMENT: usize = 250;
/// A key can be freed between the INSERT that it stopped and the look for its holder, but not
/// for ever.
const MAX_FRUITLESS_ROUNDS: usize = 20;

/// What must be unique about a task.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Unique {
    Request(String),
    Key(String),
}

/// Adds tasks with ids in their order. A task whose key or request id is taken is not added.
pub(crate) async fn insert(session: &mut impl Session, tasks: &[NewTask]) -> Result<Vec<Enqueued>> {
    let d = session.dialect();
    tasks.iter().try_for_each(|task| task.check().and_then(|()| check_time(d, task.when)))?;
    let mut enqueued = Vec::with_capacity(tasks.len());
    while enqueued.len() < tasks.len() {
        let part = next_part(tasks, &enqueued)?;
        enqueued.extend(insert_part(session, &part).await?);
    }
    Ok(enqueued)
}

/// The next statement's worth of tasks. It ends before a task whose parent has no id yet.
fn next_part<'a>(tasks: &'a [NewTask], enqueued: &[Enqueued]) -> Result<Cow<'a, [NewTask]>> {
    let rest = tasks[enqueued.len()..].iter().take(ROWS_PER_STATEMENT).enumerate();
    let sizes = rest
        .take_while(|(place, task)| task.after_earlier.iter().all(|back| back > place))
        // Its request id must be looked up after the tasks before it have recorded theirs.
        .take_while(|(index, task)| *index == 0 || task.replacement_request_id().is_none())
        .map(|(_, task)| task.param.len() + 20 * (task.after_ids.len() + task.after_earlier.len()));
    let rows = run_lengths(sizes, ROWS_PER_STATEMENT).first().copied();
    let stray = || Error::Refused("a task follows a step that is not earlier in its graph".into());
    let mut part = Cow::from(&tasks[enqueued.len()..][..rows.ok_or_else(stray)?]);
    if part.iter().any(|task| !task.after_earlier.is_empty()) {
        for (place, task) in (enqueued.len()..).zip(part.to_mut()) {
            for back in &task.after_earlier {
                task.after_ids.push(enqueued[place.checked_sub(*back).ok_or_else(stray)?].id);
            }
        }
    }
    Ok(part)
}

async fn insert_part(session: &mut impl Session, tasks: &[NewTask]) -> Result<Vec<Enqueued>> {
    let mut enqueued: Vec<Option<Enqueued>> = vec![None; tasks.len()];
    for (slot, task) in enqueued.iter_mut().zip(tasks) {
        *slot = find_replaced_task(session, task).await?.map(|id| Enqueued { id, added: false });
    }
    let mut fruitless_rounds = 0;
    loop {
        let open = unresolved(&enqueued);
        if open.is_empty() {
            return Ok(enqueued.into_iter().flatten().collect());
        }
        // Stop before a task that repeats an earlier one's key, so that the earlier one wins.
        let mut seen = HashSet::new();
        let is_first = |&at: &usize| uniques(&tasks[at]).all(|unique| seen.insert(unique));
        let distinct: Vec<usize> = open.iter().copied().take_while(is_first).collect();
        let rows: Vec<&NewTask> = distinct.iter().map(|&at| &tasks[at]).collect();
        for (at, id) in distinct.into_iter().zip(try_insert(session, &rows).await?) {
            enqueued[at] = id.map(|id| Enqueued { id, added: true });
        }

        let left = unresolved(&enqueued);
        let unique_values: HashSet<Unique> =
            left.iter().flat_map(|&at| uniques(&tasks[at])).collect();
        let read_latest = session.dialect().read_latest();
        let holders = holders(session, unique_values, read_latest).await?;
        for at in left {
            let task = &tasks[at];
            let holder = uniques(task).find_map(|unique| Some((*holders.get(&unique)?, unique)));
            let Some((id, unique)) = holder else { continue };
            let must_replace = task.replace && matches!(unique, Unique::Key(_));
            if !must_replace || replace_task(session, id, task).await? {
                enqueued[at] = Some(Enqueued { id, added: false });
            }
        }
        fruitless_rounds += usize::from(unresolved(&enqueued).len() == open.len());
        if fruitless_rounds == MAX_FRUITLESS_ROUNDS {
            return Err(Error::Conflict(
                "a unique index of the task table refuses the row, and no task that this \
                 transaction can see has its key or request id"
                    .into(),
            ));
        }
    }
}

fn unresolved(enqueued: &[Option<Enqueued>]) -> Vec<usize> {
    (0..enqueued.len()).filter(|&at| enqueued[at].is_none()).collect()
}

/// The request id comes first: a repeated request must not replace anything.
fn uniques(task: &NewTask) -> impl Iterator<Item = Unique> + use<> {
    task.request_id
        .clone()
        .map(Unique::Request)
        .into_iter()
        .chain(task.key.clone().map(Unique::Key))
}

/// The id of each task that was added. No two of `tasks` share a key or a request id.
async fn try_insert(session: &mut impl Session, tasks: &[&NewTask]) -> Result<Vec<Option<i64>>> {
    let d = session.dialect();
    let row = format!("(?, ?, ?, ?, ?, ?, ?, {}, ?, ?)", run_at(d));
    let mut sql = Sql::new(format!(
        "INSERT INTO taskrow (task_type, exec_handler, exec_param, priority, max_attempts, \
         serial_key, after_ids, run_at, task_key, request_id) VALUES {}",
        vec![row; tasks.len()].join(", ")
    ));
    for task in tasks {
        sql = sql.bind_all(contents(task)).bind(task.key.clone()).bind(task.request_id.clone());
    }
    if ![1, ROWS_PER_STATEMENT].contains(&tasks.len()) {
        sql = sql.one_off();
    }
    match d.new_ids() {
        NewIds::Returning => {
            let has_uniques =
                tasks.iter().any(|task| task.key.is_some() || task.request_id.is_some());
            let skip = if has_uniques { "ON CONFLICT DO NOTHING" } else { "" };
            let rows =
                session.load(sql.then(skip).then("RETURNING id, task_key, request_id")).await?;
            let mut added: Vec<_> = rows
                .into_iter()
                .map(|mut row| (row.int(), row.optional_text(), row.optional_text()))
                .collect();
            // Only a duplicate id can skip a row without a key or a request id.
            let is_plain =
                |key: &Option<_>, request: &Option<_>| key.is_none() && request.is_none();
            let sent_count = tasks.iter().filter(|it| is_plain(&it.key, &it.request_id)).count();
            if added.iter().filter(|(_, key, request)| is_plain(key, request)).count() < sent_count
            {
                return Err(Error::Schema(
                    "a new task got an id that exists already; run `taskrow doctor`".into(),
                ));
            }
            added.sort_unstable();
            let mut added = added.into_iter().peekable();
            let id_of = |task: &&NewTask| {
                added.next_if(|(_, key, request)| *key == task.key && *request == task.request_id)
            };
            Ok(tasks.iter().map(id_of).map(|row| row.map(|(id, ..)| id)).collect())
        }
        NewIds::Consecutive(first_and_step) => match session.change(sql).await {
            Err(error) if error.is_unique_violation() => Ok(vec![None; tasks.len()]),
            inserted => {
                inserted?;
                let mut rows = session.load(first_and_step.into()).await?;
                let (first, step) = (rows[0].int(), rows[0].int());
                Ok((0..tasks.len() as i64).map(|n| Some(first + n * step)).collect())
            }
        },
    }
}

/// The table would refuse such a time too, but not in words that say why.
pub(super) fn check_time(d: &dyn Dialect, when: When) -> Result<()> {
    let time = match when {
        When::In(Duration::ZERO) => return Ok(()),
        When::In(delay) => Utc::now().timestamp_micros() + micros(delay),
        When::At(time) => time.timestamp_micros(),
    };
    if (1_000_000..=d.end_of_time()).contains(&time) {
        return Ok(());
    }
    let end = DateTime::from_timestamp_micros(d.end_of_time()).unwrap_or_default().date_naive();
    Err(Error::Refused(format!("run_at must be after 1970-01-01 and before {end}")))
}

/// An expression that takes the two values of [`when`].
pub(super) fn run_at(d: &dyn Dialect) -> String {
    d.time(&format!("COALESCE(?, {} + ?)", d.now_micros()))
}

pub(super) fn when(when: When) -> [Value; 2] {
    match when {
        When::At(time) => [time.timestamp_micros().into(), 0.into()],
        When::In(delay) => [Value::Int(None), micros(delay).into()],
    }
}

/// All that a replacement rewrites.
pub(super) fn contents(task: &NewTask) -> [Value; 9] {
    let after_ids =
        (!task.after_ids.is_empty()).then(|| serde_json::json!(task.after_ids).to_string());
    let [at, delay] = when(task.when);
    [
        task.task_type.clone().into(),
        task.handler.clone().into(),
        task.param.clone().into(),
        task.priority.into(),
        task.max_attempts.into(),
        task.serial_key.clone().into(),
        after_ids.into(),
        at,
        delay,
    ]
}

/// Those of the keys that an unfinished task has.
pub(super) async fn find_live_keys(
    session: &mut impl Session,
    keys: Vec<String>,
) -> Result<HashSet<String>> {
    let holders = holders(session, keys.into_iter().map(Unique::Key).collect(), "").await?;
    Ok(holders.into_keys().map(|(Unique::Key(key) | Unique::Request(key))| key).collect())
}

/// The tasks that hold these keys and request ids.
async fn holders(
    session: &mut impl Session,
    unique_values: HashSet<Unique>,
    locking: &str,
) -> Result<HashMap<Unique, i64>> {
    let d = session.dialect();
    let (mut keys, mut requests) = (Vec::new(), Vec::new());
    for unique in unique_values {
        match unique {
            Unique::Key(key) => keys.push(key.into()),
            Unique::Request(request) => requests.push(request.into()),
        }
    }
    let mut holders = HashMap::new();
    for (is_key, values) in [(true, keys), (false, requests)] {
        if values.is_empty() {
            continue;
        }
        let (column, index, condition) = match is_key {
            true => (d.live_key(), index::LIVE_KEYS, UNFINISHED),
            false => ("request_id", index::REQUESTS, "request_id IS NOT NULL"),
        };
        let select =
            format!("SELECT {column}, id FROM {} WHERE {condition} AND", d.tasks_by(index));
        let sql = Sql::new(select).then(d.one_of(column, values)).then(locking).one_off();
        for mut row in session.load(sql).await? {
            let unique = if is_key { Unique::Key(row.text()) } else { Unique::Request(row.text()) };
            holders.insert(unique, row.int());
        }
    }
    Ok(holders)
}
