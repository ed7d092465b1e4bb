//! The life cycle: what becomes of a task after an attempt.

use std::time::Duration;

use super::{Outcome, Status};

/// A task that has lost this many attempts in a row is taken to be what kills its runners.
const MAX_LOST: u32 = 5;

/// How an attempt ended, as its runner saw it.
#[derive(Clone, Debug)]
pub(crate) struct Report {
    pub outcome: Outcome,
    pub retry: Retry,
    pub result: Option<String>,
    pub error: Option<String>,
    pub log: Option<String>,
}

/// Whether an attempt that did not succeed may be followed by another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Retry {
    Never,
    /// After this long, if the task has attempts left.
    After(Duration),
    /// The handler never began, so even a task that may run only once goes back.
    Unspent,
}

impl Report {
    pub fn succeeded(result: String) -> Self {
        let outcome = Outcome::Succeeded;
        Self { outcome, retry: Retry::Never, result: Some(result), error: None, log: None }
    }

    pub fn unsuccessful(outcome: Outcome, retry: Retry, error: impl Into<String>) -> Self {
        Self { outcome, retry, result: None, error: Some(error.into()), log: None }
    }

    /// For a claim whose handler was never called.
    pub fn never_began(why: &str) -> Self {
        let error = format!("the handler was not called: {why}");
        Self::unsuccessful(Outcome::Interrupted, Retry::Unspent, error)
    }

    pub fn bytes(&self) -> usize {
        [&self.result, &self.error, &self.log].into_iter().flatten().map(String::len).sum()
    }
}

/// The row as it stands when the attempt's outcome is stored.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Standing {
    pub status: Status,
    pub retry_times: u32,
    pub attempt_limit: u32,
    /// Attempts lost in a row.
    pub lost: u32,
}

/// What to write.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Next {
    pub outcome: Outcome,
    pub status: Status,
    pub retry_times: u32,
    pub lost: u32,
    /// How long from now it is due; `None` leaves `run_at`, and so its place in the queue.
    pub delay: Option<Duration>,
    /// Another session changed `status` during the attempt, so the outcome does not affect the task.
    pub is_overruled: bool,
}

impl Next {
    /// Whether the attempt completes the task.
    pub fn is_success(&self) -> bool {
        self.outcome == Outcome::Succeeded && !self.is_overruled
    }

    /// Whether the attempt's error becomes the task's `last_error`.
    pub fn is_failure(&self) -> bool {
        match self.outcome {
            Outcome::Failed | Outcome::TimedOut => !self.is_overruled,
            Outcome::Interrupted => self.status == Status::Failed,
            outcome => outcome == Outcome::Lost,
        }
    }
}

pub(crate) fn next(report: &Report, row: Standing) -> Next {
    let Report { outcome, retry, .. } = *report;
    let same = Next {
        outcome,
        status: row.status,
        retry_times: row.retry_times,
        lost: 0,
        delay: None,
        is_overruled: false,
    };
    let delay = match retry {
        Retry::After(delay) => Some(delay),
        Retry::Never | Retry::Unspent => None,
    };
    // Another session changed `status` during the attempt, so keep that value. The attempt still
    // records what the handler did, because its effects remain.
    if row.status != Status::Running {
        let outcome = if outcome == Outcome::Interrupted { Outcome::Cancelled } else { outcome };
        return Next { outcome, is_overruled: true, ..same };
    }
    match outcome {
        Outcome::Succeeded => Next { status: Status::Succeeded, ..same },
        Outcome::Snoozed => Next { status: Status::Pending, delay, ..same },
        Outcome::Failed | Outcome::TimedOut => {
            let retry_times = row.retry_times.saturating_add(1).min(i32::MAX.unsigned_abs());
            let delay = delay.filter(|_| retry_times < row.attempt_limit);
            let status = if delay.is_some() { Status::Pending } else { Status::Failed };
            Next { status, retry_times, delay, ..same }
        }
        // The task was retried after its handler had been stopped.
        Outcome::Cancelled => Next { status: Status::Pending, ..same },
        Outcome::Interrupted | Outcome::Lost => {
            let lost = row.lost + u32::from(outcome == Outcome::Lost);
            let has_had_its_one_run = row.attempt_limit == 1 && retry != Retry::Unspent;
            if has_had_its_one_run || lost >= MAX_LOST {
                Next { status: Status::Failed, ..same }
            } else {
                Next {
                    status: Status::Pending,
                    lost,
                    delay: delay.filter(|d| !d.is_zero()),
                    ..same
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MINUTE: Duration = Duration::from_mins(1);
    const RUNNING: Standing =
        Standing { status: Status::Running, retry_times: 0, attempt_limit: 3, lost: 0 };

    fn after(outcome: Outcome, retry: Retry, row: Standing) -> (Status, u32, Option<Duration>) {
        let next = next(&Report::unsuccessful(outcome, retry, "why"), row);
        (next.status, next.retry_times, next.delay)
    }

    #[test]
    fn failures_spend_attempts_until_none_is_left() {
        let retry = Retry::After(MINUTE);
        assert_eq!(after(Outcome::Failed, retry, RUNNING), (Status::Pending, 1, Some(MINUTE)));
        let last = Standing { retry_times: 2, ..RUNNING };
        assert_eq!(after(Outcome::TimedOut, retry, last), (Status::Failed, 3, None));
        assert_eq!(after(Outcome::Failed, Retry::Never, RUNNING), (Status::Failed, 1, None));
    }

    #[test]
    fn the_count_of_failures_saturates() {
        let row = Standing { retry_times: 2_147_483_647, ..RUNNING };
        assert_eq!(after(Outcome::Failed, Retry::Never, row).1, 2_147_483_647);
    }

    #[test]
    fn a_task_that_may_run_once_goes_back_only_if_it_never_began() {
        let once = Standing { attempt_limit: 1, ..RUNNING };
        let again = Retry::After(Duration::ZERO);
        assert_eq!(after(Outcome::Lost, again, once), (Status::Failed, 0, None));
        assert_eq!(after(Outcome::Interrupted, again, once), (Status::Failed, 0, None));
        assert_eq!(after(Outcome::Interrupted, Retry::Unspent, once), (Status::Pending, 0, None));
    }

    #[test]
    fn the_fifth_lost_attempt_in_a_row_is_the_last() {
        let again = Retry::After(Duration::ZERO);
        assert_eq!(after(Outcome::Lost, again, Standing { lost: 3, ..RUNNING }).0, Status::Pending);
        assert_eq!(after(Outcome::Lost, again, Standing { lost: 4, ..RUNNING }).0, Status::Failed);
    }

    #[test]
    fn a_cancelled_task_stays_cancelled_and_its_attempt_keeps_its_outcome() {
        let row = Standing { status: Status::Cancelled, ..RUNNING };
        let failure = Report::unsuccessful(Outcome::Failed, Retry::After(MINUTE), "HTTP 500");
        for report in [Report::succeeded("1".into()), failure] {
            let next = next(&report, row);
            assert_eq!((next.status, next.outcome), (Status::Cancelled, report.outcome));
            assert_eq!((next.retry_times, next.is_success(), next.is_failure()), (0, false, false));
        }
    }
}
