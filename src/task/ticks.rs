//! Which of a schedule's ticks to fire. Times are Unix microseconds, by the database's clock.

use chrono::{DateTime, SecondsFormat};

use super::{Missed, NewTask, Overlap, Schedule, ScheduleInfo, Timetable, check_names};

const SECOND: i64 = 1_000_000;
/// A tick that is later than this counts as missed even if its runner was up, as after an outage.
const LATE: i64 = 60 * SECOND;
/// A runner that has just started leaves a tick this long to those that were up when it came.
const RIGHT_OF_WAY: i64 = 2 * SECOND;
const SEEN_EVERY: i64 = 20 * SECOND;
const ABANDONED: i64 = 3 * SEEN_EVERY;
const FORGOTTEN: i64 = 30 * 86_400 * SECOND;
const TICKS_AT_ONCE: usize = 1000;

/// A row of `taskrow_schedule`.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Progress {
    pub cron: String,
    pub timezone: String,
    pub handler: String,
    pub last_tick: Option<i64>,
    pub next_tick: Option<i64>,
    pub seen_at: i64,
}

impl Progress {
    pub fn is_forgotten(&self, now: i64) -> bool {
        self.seen_at < now - FORGOTTEN
    }

    pub fn into_info(self, name: String, now: i64) -> ScheduleInfo {
        ScheduleInfo {
            name,
            cron: self.cron,
            timezone: self.timezone,
            handler: self.handler,
            last_tick: self.last_tick.and_then(DateTime::from_timestamp_micros),
            next_tick: self.next_tick.and_then(DateTime::from_timestamp_micros),
            is_active: self.seen_at >= now - ABANDONED,
        }
    }
}

/// One runner's part in a schedule.
#[derive(Clone)]
pub(crate) struct Ticker {
    pub schedule: Schedule,
    timetable: Timetable,
    /// When this runner first recorded the schedule.
    pub since: Option<i64>,
}

impl Ticker {
    pub fn new(schedule: Schedule) -> Result<Self, String> {
        if !(1..=200).contains(&schedule.name.chars().count()) {
            return Err("needs a name of 1 to 200 characters".into());
        }
        if schedule.task.task_type.is_empty() {
            return Err("needs a task_type of 1 to 100 characters".into());
        }
        check_names(&schedule.task.handler, &schedule.task.task_type)?;
        if !(-10..=10).contains(&schedule.task.priority) {
            return Err("needs a priority from -10 to 10".into());
        }
        schedule.task.check().map_err(|error| error.to_string())?;
        let timetable = Timetable::parse(&schedule.cron, &schedule.timezone)?;
        Ok(Self { schedule, timetable, since: None })
    }

    /// Whether the row follows this runner's timetable, and not an older or newer one.
    pub fn agrees_with(&self, row: &Progress) -> bool {
        row.cron == self.timetable.cron.line && row.timezone == self.timetable.zone.name()
    }

    /// The row as it should be and the ticks to fire, unless there is nothing to do.
    pub fn step(&self, row: &Progress, now: i64) -> Option<(Progress, Vec<i64>)> {
        let (ticks, next_tick) = if self.agrees_with(row) {
            self.due(row.next_tick, now)
        } else if self.since.is_none() || row.cron.is_empty() || row.seen_at < now - ABANDONED {
            // The runner that started last has its way. An edit fires nothing.
            (Vec::new(), self.timetable.after(now.max(row.last_tick.unwrap_or(now))))
        } else {
            return None;
        };
        let is_current = self.since.is_some() && row.seen_at >= now - SEEN_EVERY;
        let revised = Progress {
            cron: self.timetable.cron.line.clone(),
            timezone: self.timetable.zone.name().into(),
            handler: self.schedule.task.handler.clone(),
            last_tick: ticks.last().copied().or(row.last_tick),
            next_tick,
            seen_at: now,
        };
        (!is_current || next_tick != row.next_tick).then_some((revised, ticks))
    }

    /// The ticks to fire, and the one that follows them.
    fn due(&self, next: Option<i64>, now: i64) -> (Vec<i64>, Option<i64>) {
        let Some(first) = next.filter(|&first| first <= now) else { return (Vec::new(), next) };
        let missed_until = self.since.unwrap_or(now).max(now - LATE);
        let first = match self.schedule.missed {
            Missed::All => next,
            _ if first > missed_until => next,
            _ if first > now - RIGHT_OF_WAY => return (Vec::new(), next),
            Missed::Latest => self.timetable.until(missed_until).max(next),
            Missed::Skip => self.timetable.after(missed_until),
        };
        let mut upcoming = self.timetable.ticks_from(first).peekable();
        let due = std::iter::from_fn(|| upcoming.next_if(|&tick| tick <= now));
        // Each tick is a copy of the parameter.
        let room = 1 + (8 << 20) / self.schedule.task.param.len().max(1);
        (due.take(TICKS_AT_ONCE.min(room)).collect(), upcoming.next())
    }

    pub fn task_for(&self, tick: i64) -> NewTask {
        let time = DateTime::from_timestamp_micros(tick).unwrap_or_default();
        let key = format!("schedule:{}", self.schedule.name);
        let request_id = format!("{key}:{}", time.to_rfc3339_opts(SecondsFormat::Secs, true));
        let task = self.schedule.task.clone().run_at(time).request_id(request_id);
        match self.schedule.overlap {
            Overlap::Allow => task,
            Overlap::Wait => task.serial_key(key),
            Overlap::Skip => task.key(key),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds that a runner, up `since`, fires `now` of a schedule that ticks every ten.
    fn fired(missed: Missed, next: i64, since: i64, now: i64) -> Vec<i64> {
        let schedule = Schedule::new("s", "*/10 * * * * *", NewTask::named("h", &0)).missed(missed);
        let ticker = Ticker { since: Some(since * SECOND), ..Ticker::new(schedule).unwrap() };
        ticker.due(Some(next * SECOND), now * SECOND).0.iter().map(|tick| tick / SECOND).collect()
    }

    #[test]
    fn a_runner_that_was_up_fires_every_tick_of_the_last_minute() {
        assert_eq!(fired(Missed::Skip, 10, 0, 35), [10, 20, 30]);
        assert_eq!(fired(Missed::Skip, 10, 0, 95), [40, 50, 60, 70, 80, 90]);
        assert_eq!(fired(Missed::Latest, 10, 0, 95), [30, 40, 50, 60, 70, 80, 90]);
    }

    #[test]
    fn a_newcomer_does_not_skip_a_tick_that_another_runner_is_about_to_fire() {
        let schedule = Schedule::new("s", "* * * * *", NewTask::named("h", &0));
        let ticker = Ticker::new(schedule.missed(Missed::Skip)).unwrap();
        assert_eq!(ticker.due(Some(60 * SECOND), 61 * SECOND), (vec![], Some(60 * SECOND)));
        assert_eq!(ticker.due(Some(60 * SECOND), 63 * SECOND), (vec![], Some(120 * SECOND)));
    }
}
