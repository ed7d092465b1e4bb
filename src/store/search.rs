//! Finding the tasks that match a filter, newest first, in steps of bounded time and memory.

use std::cmp::Reverse;
use std::collections::{HashSet, VecDeque};
use std::time::{Duration, Instant};

use super::candidates::Sources;
use super::conditions::conditions;
use super::dialect::Dialect;
use super::sql::Sql;
use super::{Connection, find, index};
use crate::Result;
use crate::task::{Filter, MAX_JSON_BYTES, Page, Task};

/// No further statement is begun for a page after this long.
const PAGE_TIME: Duration = Duration::from_millis(40);
const PAGE_BYTES: usize = 8 << 20;
/// Stretches grow or shrink until reading one takes about this long.
const STRETCH_TIME: Duration = Duration::from_millis(12);
const FIRST_STRETCH: usize = 64;
const MAX_STRETCH: usize = 1 << 16;
const MAX_ROWS: usize = 1024;
/// A longer value is measured first and read afterwards, so that no reply grows past a known size.
const INLINE_BYTES: usize = 8 << 10;
const LONG_BYTES_AT_ONCE: usize = 1 << 20;

pub(crate) struct Search {
    filter: Filter,
    /// More that a row must meet.
    condition: Option<String>,
    sources: Option<Sources>,
    id_range: (i64, i64),
    /// The highest id that has not been looked at, or `None` at the end.
    top: Option<i64>,
    stretch: usize,
    /// Rows above `top` that SQL has let through, newest first.
    found: VecDeque<Found>,
}

enum Found {
    Whole(Box<Task>),
    Unread { id: i64, bytes: usize },
}

#[derive(Clone, Copy, PartialEq)]
enum Projection {
    Tasks,
    Ids,
}

impl Search {
    pub fn new(filter: Filter) -> Self {
        let top = filter.before_id.map_or(Some(i64::MAX), |id| id.checked_sub(1));
        Self {
            filter,
            condition: None,
            sources: None,
            id_range: (0, 0),
            top,
            stretch: FIRST_STRETCH,
            found: VecDeque::new(),
        }
    }

    /// Those of the tasks that match `filter`.
    pub fn filter_ids(conn: &mut Connection, filter: Filter, ids: &[i64]) -> Result<HashSet<i64>> {
        let mut matching_ids = HashSet::new();
        let before_id = filter.before_id;
        let selected = if filter.looks_inside() { Projection::Tasks } else { Projection::Ids };
        let mut search = Self { top: None, ..Self::new(filter) };
        for batch in ids.chunks(MAX_ROWS) {
            let condition = conn.dialect.one_of("id", batch.iter().map(|&id| id.into()).collect());
            search.found = search.read(conn, condition, selected)?;
            while search.rest().is_some() {
                matching_ids.extend(search.ids(conn, MAX_ROWS)?);
            }
        }
        matching_ids.retain(|&id| before_id.is_none_or(|end| id < end));
        Ok(matching_ids)
    }

    pub(super) fn narrowed(self, condition: String) -> Self {
        Self { condition: Some(condition), ..self }
    }

    /// The `before_id` of all that is left, or `None` at the end.
    pub fn rest(&self) -> Option<i64> {
        self.found.front().map(Found::id).or(self.top).map(|id| id.saturating_add(1))
    }

    /// How much of the range of ids is behind it, from 0 to 1.
    pub fn share_done(&self) -> f64 {
        let (low, high) = (self.id_range.0 as f64, self.id_range.1 as f64 + 1.0);
        self.rest().map_or(1.0, |rest| ((high - rest as f64) / (high - low)).clamp(0.0, 1.0))
    }

    /// Up to `limit` more tasks. Each call gets further, even if it finds none.
    pub fn page(&mut self, conn: &mut Connection, limit: usize) -> Result<Page> {
        let (began, mut page, mut bytes) = (Instant::now(), Page::default(), 0);
        let mut has_read_long = false;
        while page.tasks.len() < limit && self.rest().is_some() && !page.stopped_early {
            let task = match self.found.pop_front() {
                Some(Found::Whole(task)) => Some(*task),
                Some(unread) => {
                    self.found.push_front(unread);
                    has_read_long = true;
                    self.read_long(conn).map(|()| None)?
                }
                None => self.look_further(conn, Projection::Tasks).map(|()| None)?,
            };
            if let Some(task) = task.filter(|task| self.filter.matches_inside(task)) {
                bytes += long_bytes(&task);
                page.tasks.push(task);
            }
            // What is at hand costs next to nothing. A page that had only measured long tasks
            // would end where it began.
            let must_go_on = match self.found.front() {
                Some(Found::Unread { .. }) => !has_read_long,
                found => found.is_some(),
            };
            page.stopped_early =
                bytes >= PAGE_BYTES || (!must_go_on && began.elapsed() > PAGE_TIME);
        }
        page.next = self.rest();
        page.stopped_early &= page.next.is_some() && page.tasks.len() < limit;
        if page.stopped_early {
            let oldest = page.next.unwrap_or_default();
            page.looked_back_to = conn.pinned(|conn| find::created_from(conn, oldest))?;
        }
        Ok(page)
    }

    /// The same, without reading more of the tasks than the filter needs.
    pub fn ids(&mut self, conn: &mut Connection, limit: usize) -> Result<Vec<i64>> {
        if self.filter.looks_inside() {
            return Ok(self.page(conn, limit)?.tasks.iter().map(|task| task.id).collect());
        }
        if self.found.is_empty() {
            self.look_further(conn, Projection::Ids)?;
        }
        Ok(self.found.drain(..limit.min(self.found.len())).map(|found| found.id()).collect())
    }

    fn look_further(&mut self, conn: &mut Connection, projection: Projection) -> Result<()> {
        let Some(top) = self.top else { return Ok(()) };
        conn.pinned(|conn| {
            let sources = match &self.sources {
                Some(sources) => sources,
                None => {
                    self.id_range = find::id_range(conn)?.unwrap_or_default();
                    self.sources.insert(Sources::choose(conn, &self.filter)?)
                }
            };
            let rows = self.stretch.min(MAX_ROWS);
            let stretch = sources.stretch(conn, top, self.stretch, rows)?;
            let began = Instant::now();
            if let Some(ids) = stretch.condition {
                self.found = self.read(conn, ids, projection)?;
            }
            let cut_at = self.found.get(MAX_ROWS - 1).map(Found::id);
            self.top = cut_at.or(stretch.floor).and_then(|floor| floor.checked_sub(1));
            self.stretch = match began.elapsed() {
                took if took > 2 * STRETCH_TIME => (self.stretch / 2).max(FIRST_STRETCH),
                _ if cut_at.is_some() => MAX_ROWS,
                took if took < STRETCH_TIME / 4 => (self.stretch * 4).min(MAX_STRETCH),
                took if took < STRETCH_TIME / 2 => (self.stretch * 2).min(MAX_STRETCH),
                _ => self.stretch,
            };
            Ok(())
        })
    }

    fn read(
        &self,
        conn: &mut Connection,
        ids: Sql,
        projection: Projection,
    ) -> Result<VecDeque<Found>> {
        let d = conn.dialect;
        let bytes = |column: &str| format!("COALESCE(octet_length({column}), 0)");
        let is_long = |column: &str| format!("{} > {INLINE_BYTES}", bytes(column));
        let if_short =
            |column: &str| format!("CASE WHEN NOT {} THEN {column} END", is_long(column));
        let columns = match projection {
            Projection::Ids => "0, id".into(),
            Projection::Tasks => format!(
                "CASE WHEN {} THEN {} END, {}",
                find::LONG_COLUMNS.map(is_long).join(" OR "),
                find::LONG_COLUMNS.map(bytes).join(" + "),
                find::columns(d, if_short),
            ),
        };
        let rows = conn.query(self.select(d, &columns, ids, INLINE_BYTES))?.into_iter();
        rows.map(|mut row| match row.optional_count() {
            Some(bytes) => Ok(Found::Unread { id: row.int(), bytes: bytes as usize }),
            None => Ok(Found::Whole(Box::new(find::decode(row)?))),
        })
        .collect()
    }

    /// Reads the first few of the unread tasks, and drops those that turn out not to match.
    fn read_long(&mut self, conn: &mut Connection) -> Result<()> {
        let d = conn.dialect;
        let (mut ids, mut total) = (Vec::new(), 0);
        for found in &self.found {
            if let Found::Unread { id, bytes } = *found
                && total < LONG_BYTES_AT_ONCE
            {
                ids.push(id);
                total += bytes;
            }
        }
        let these = d.one_of("id", ids.iter().map(|&id| id.into()).collect());
        let sql = self.select(d, &find::columns(d, str::to_owned), these, MAX_JSON_BYTES);
        let rows = conn.pinned(|conn| conn.query(sql))?;
        self.found.retain(|found| !ids.contains(&found.id()));
        for row in rows {
            self.found.push_front(Found::Whole(Box::new(find::decode(row)?)));
        }
        self.found.make_contiguous().sort_by_key(|found| Reverse(found.id()));
        Ok(())
    }

    fn select(&self, d: &dyn Dialect, columns: &str, ids: Sql, max_bytes: usize) -> Sql {
        let mut all = vec![ids];
        all.extend(conditions(d, &self.filter, max_bytes));
        all.extend(self.condition.iter().map(Sql::new));
        Sql::new(format!("SELECT {columns} FROM {} WHERE", d.tasks_by(index::PRIMARY)))
            .then_joined("AND", all)
            .then(format!("ORDER BY id DESC LIMIT {MAX_ROWS}"))
            .one_off()
    }
}

impl Found {
    fn id(&self) -> i64 {
        match self {
            Self::Whole(task) => task.id,
            Self::Unread { id, .. } => *id,
        }
    }
}

fn long_bytes(task: &Task) -> usize {
    let json = [Some(&task.exec_param), task.exec_result.as_ref(), task.after_ids.as_ref()];
    json.into_iter().flatten().map(|json| json.as_str().len()).sum::<usize>()
        + task.last_error.as_ref().map_or(0, String::len)
}
