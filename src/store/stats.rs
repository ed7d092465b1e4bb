//! Counting tasks, with a limit on how many rows and index entries that may read.

use std::collections::BTreeMap;

use chrono::DateTime;

use super::candidates::rows_due;
use super::sql::Sql;
use super::{Connection, MAX_HANDLERS, claim, find, index, mark, state};
use crate::Result;
use crate::task::{Accuracy, Count, HandlerStats, RunnerStats, Stats, Status};

/// Every range of an index is counted this far. The longer ones then share `MAX_ENTRIES`.
const FIRST_CAP: u64 = 1000;
const MAX_ENTRIES: u64 = 100_000;
/// For counts that must read the rows themselves.
const MAX_ROWS: u64 = 10_000;
const SAMPLES: i128 = 48;
const SAMPLE_ROWS: i64 = 200;

#[derive(Default)]
struct Tally {
    stats: Stats,
    handlers: BTreeMap<String, HandlerStats>,
}

/// What a range of an index counts.
enum Counted {
    Status(Status),
    Due(String),
    Later(String),
}

pub(crate) fn stats(conn: &mut Connection) -> Result<Stats> {
    conn.pinned(|conn| {
        let mut tally = Tally::default();
        let claim::Conditions { now, paused, .. } = claim::conditions(conn)?;
        tally.stats.now = DateTime::from_timestamp_micros(now).unwrap_or_default();
        paused.iter().for_each(|name| tally.handler(name).paused = true);
        for (alias, target) in state::find_paused_aliases(conn, &paused)? {
            let handler = tally.handler(&alias);
            (handler.paused, handler.paused_by) = (true, Some(target));
        }
        for runner in runners(conn)?.iter().filter(|runner| runner.is_live) {
            runner.handlers.iter().for_each(|name| tally.handler(name).runners += 1);
        }
        tally.count_ranges(conn, now)?;
        tally.count_marked(conn)?;
        tally.count_table(conn)?;
        Ok(Stats { handlers: tally.handlers.into_values().collect(), ..tally.stats })
    })
}

pub(crate) fn runners(conn: &mut Connection) -> Result<Vec<RunnerStats>> {
    let d = conn.dialect;
    let sql = format!(
        "SELECT name, handlers, concurrency, c.claims, {}, {}, CASE WHEN expires_at > {} THEN 1 END \
         FROM taskrow_runner LEFT JOIN (SELECT runner, COUNT(*) AS claims FROM {} WHERE mark = {} \
         GROUP BY runner) c ON c.runner = name ORDER BY name",
        d.micros("started_at"),
        d.micros("seen_at"),
        d.now(),
        d.tasks_by(index::MARKS),
        mark::CLAIMED,
    );
    let runners = conn.pinned(|conn| conn.query(sql))?.into_iter().map(|mut row| RunnerStats {
        name: row.text(),
        handlers: serde_json::from_str(&row.text()).unwrap_or_default(),
        concurrency: row.count(),
        running: row.count(),
        started_at: row.time(),
        seen_at: row.time(),
        is_live: row.optional_int().is_some(),
    });
    Ok(runners.collect())
}

impl Tally {
    fn handler(&mut self, name: &str) -> &mut HandlerStats {
        let new = || HandlerStats { name: name.into(), ..HandlerStats::default() };
        self.handlers.entry(name.into()).or_insert_with(new)
    }

    /// The failed, the cancelled and each lane, from their indexes alone.
    fn count_ranges(&mut self, conn: &mut Connection, now: i64) -> Result<()> {
        let mut ranges = self.lane_ranges(conn, now)?;
        for (status, mark) in [(Status::Failed, mark::FAILED), (Status::Cancelled, mark::CANCELLED)]
        {
            ranges.push((Counted::Status(status), marked(conn, mark)));
        }
        let mut long = Vec::new();
        for (counted, rows) in ranges {
            match find::count_up_to(conn, rows.clone(), FIRST_CAP)? {
                FIRST_CAP => long.push((counted, rows)),
                count => self.add(&counted, Count::new(count, false)),
            }
        }
        let cap = (MAX_ENTRIES / long.len().max(1) as u64 / FIRST_CAP).max(1) * FIRST_CAP;
        for (counted, rows) in long {
            let count = if cap > FIRST_CAP { find::count_up_to(conn, rows, cap)? } else { cap };
            self.add(&counted, Count::new(count, count == cap));
        }
        Ok(())
    }

    fn lane_ranges(&mut self, conn: &mut Connection, now: i64) -> Result<Vec<(Counted, Sql)>> {
        let mut names = claim::indexed_handlers(conn, MAX_HANDLERS + 1)?;
        self.stats.has_more_handlers = names.len() > MAX_HANDLERS;
        self.stats.pending = Count::new(0, self.stats.has_more_handlers);
        names.truncate(MAX_HANDLERS);
        let asked: Vec<_> = names.iter().map(String::as_str).enumerate().collect();
        let mut ranges = Vec::new();
        for head in claim::heads(conn, &asked)? {
            let name = &names[head.handler];
            let range = |operator| rows_due(conn, name, head.lane, operator, now);
            ranges.push((Counted::Later(name.clone()), range(">")));
            if head.place.due <= now {
                ranges.push((Counted::Due(name.clone()), range("<=")));
                let oldest = &mut self.handler(name).oldest_due;
                *oldest = oldest
                    .iter()
                    .copied()
                    .chain(DateTime::from_timestamp_micros(head.place.due))
                    .min();
            }
        }
        Ok(ranges)
    }

    fn add(&mut self, counted: &Counted, count: Count) {
        match counted {
            Counted::Status(status) => return self.stats.of(*status).add(count),
            Counted::Due(name) => self.handler(name).due.add(count),
            Counted::Later(name) => self.handler(name).later.add(count),
        }
        self.stats.pending.add(count);
    }

    /// The rows whose mark does not tell their status or their handler.
    fn count_marked(&mut self, conn: &mut Connection) -> Result<()> {
        // The runners' concurrency limits the claims.
        let cap = |mark| if mark == mark::CLAIMED { MAX_ENTRIES } else { MAX_ROWS };
        let marks = [mark::CLAIMED, mark::UNSETTLED].into_iter().chain(mark::HELD);
        let of_each = marks.map(|mark| {
            Sql::new(format!("SELECT {mark}, exec_handler, status, COUNT(*)"))
                .then("FROM (SELECT exec_handler, status, lane")
                .then(marked(conn, mark))
                .then(format!("LIMIT {}) m WHERE lane IS NULL", cap(mark)))
                .then("GROUP BY exec_handler, status")
        });
        // One statement, so that a row which moves from one mark to the next is counted once.
        let mut rows = conn.query(Sql::default().then_joined("UNION ALL", of_each))?;
        let groups: Vec<_> = rows
            .iter_mut()
            .map(|row| (row.int(), row.text(), row.text(), row.int() as u64))
            .collect();
        let mut totals = BTreeMap::<_, u64>::new();
        groups.iter().for_each(|(mark, .., count)| *totals.entry(*mark).or_default() += count);
        let mut is_any_capped = false;
        for (mark, name, status, count) in groups {
            let is_capped = totals[&mark] == cap(mark);
            is_any_capped |= is_capped && mark != mark::CLAIMED;
            let (status, count) = (status.parse()?, Count::new(count, is_capped));
            self.stats.of(status).add(count);
            match status {
                Status::Running => self.handler(&name).running.add(count),
                Status::Pending => self.handler(&name).held.add(count),
                _ => {}
            }
        }
        // The rows that were not read may be any handler's.
        self.handlers
            .values_mut()
            .for_each(|handler| handler.held.add(Count::new(0, is_any_capped)));
        Ok(())
    }

    /// Successes are in no index. A small table is counted, and a large one sampled.
    fn count_table(&mut self, conn: &mut Connection) -> Result<()> {
        if find::is_small(conn, MAX_ROWS)? {
            let mut exact = Stats::default();
            for mut row in conn.query("SELECT status, COUNT(*) FROM taskrow GROUP BY status")? {
                let status = row.text().parse()?;
                exact.of(status).count = row.int() as u64;
            }
            exact
                .by_status()
                .into_iter()
                .for_each(|(status, count)| *self.stats.of(status) = count);
            return Ok(());
        }
        let (low, high) = find::id_range(conn)?.unwrap_or_default();
        let edge = |part: i128| low as i128 + (high as i128 - low as i128 + 1) * part / SAMPLES;
        for part in 0..SAMPLES {
            let successes =
                estimate_successes(conn, edge(part) as i64, (edge(part + 1) - 1) as i64)?;
            self.stats.succeeded.add(successes);
        }
        // More digits would claim a precision that a sample does not have.
        if let Count { count, accuracy: Accuracy::Estimate } = &mut self.stats.succeeded {
            let unit = 10_u64.pow(count.checked_ilog10().unwrap_or_default().saturating_sub(2));
            *count = count.saturating_add(unit / 2) / unit * unit;
        }
        Ok(())
    }
}

fn marked(conn: &Connection, mark: i64) -> Sql {
    format!("FROM {} WHERE mark = {mark}", conn.dialect.tasks_by(index::MARKS)).into()
}

/// Takes the first rows of a range of ids to be typical of it, gaps included.
fn estimate_successes(conn: &mut Connection, low: i64, high: i64) -> Result<Count> {
    let sql = format!(
        "SELECT COUNT(*), COUNT(CASE WHEN status = 'succeeded' THEN 1 END), MIN(id), MAX(id), \
         (SELECT id FROM taskrow WHERE id <= ? ORDER BY id DESC LIMIT 1) \
         FROM (SELECT id, status FROM taskrow WHERE id BETWEEN ? AND ? ORDER BY id LIMIT {SAMPLE_ROWS}) s"
    );
    let mut row = conn.query(Sql::new(sql).bind(high).bind(low).bind(high))?.remove(0);
    let (rows, successes, first, last_read, last) =
        (row.int(), row.int(), row.int(), row.int(), row.int());
    if rows < SAMPLE_ROWS || last_read == last {
        return Ok(Count::new(successes as u64, false));
    }
    let scale = (last.abs_diff(first) as f64 + 1.0) / (last_read.abs_diff(first) as f64 + 1.0);
    Ok(Count { count: (successes as f64 * scale).round() as u64, accuracy: Accuracy::Estimate })
}
