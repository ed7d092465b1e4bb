//! When a turn begins, what it is given, and what is done with what it brings back.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Dispatcher;
use crate::handler::Live;
use crate::runner::claims::Ended;
use crate::runner::turn::{self, Orders, Successors, Turned};
use crate::runner::{Event, Until, execute};
use crate::store::claim::{Claim, Head};
use crate::store::finish::Stored;
use crate::task::{Next, Outcome, Report, Status};

const MAX_TASKS_PER_TURN: usize = 1000;
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);
/// How long a small turn waits for the one under way, to go with the work that follows that.
const COURTESY: Duration = Duration::from_millis(20);
/// How long after a batch's start its first outcomes wait for the rest. Quick handlers would
/// otherwise break every batch in two, and a turn costs as much as dozens of tasks.
const GATHERING: Duration = Duration::from_millis(2);

impl Dispatcher {
    /// Begins every turn that is called for, and returns when the next may be.
    pub(super) fn begin_turns(&mut self, now: Instant) -> Option<Instant> {
        while self.turns.len() < self.engine.max_turns {
            let called_for = self.next_turn(now)?;
            if called_for > now {
                return Some(called_for);
            }
            self.begin_turn(now);
        }
        None
    }

    fn next_turn(&self, now: Instant) -> Option<Instant> {
        let free = self.free_slots(now);
        let due = self.lanes.get().next_due(self.may_run_apart()).filter(|_| free > 0);
        let awaited = self.claims.latest_batch().filter(|_| self.claims.ready() < self.turn_size());
        let reasons = [
            (self.claims.ready() > 0).then(|| awaited.map_or(now, |started| started + GATHERING)),
            due,
            self.pace.next_reading().filter(|_| free > 0),
        ];
        let reason = reasons.into_iter().flatten().min()?;

        let claimable = if due.is_some_and(|due| due <= now) { free } else { 0 };
        let is_small = claimable.max(self.claims.ready()) * 2 < self.turn_size();
        // A second look beside a turn that still has slots to fill would only find the same tasks.
        let is_redundant =
            self.claims.ready() == 0 && self.last_found_nothing > Some(self.last_work);
        let courtesy = self
            .turns
            .last()
            .filter(|_| is_small || is_redundant)
            .map(|turn| turn.began + COURTESY);
        [Some(reason), courtesy, self.resume_at].into_iter().flatten().max()
    }

    fn begin_turn(&mut self, now: Instant) {
        let ended = self.claims.take(self.turn_size());
        if ended.iter().any(|ended| ended.token.has_holds()) {
            self.lanes.get().free_places();
        }
        let slots = self.free_slots(now).min(self.turn_size());
        let may_run_apart = slots > 0 && self.may_run_apart();
        let has_work = self.lanes.get().next_due(may_run_apart).is_some_and(|due| due <= now);
        let reads_lanes = slots > 0 && self.pace.begin_reading(now, has_work);
        let successors = self.successors_of(&ended);
        let orders = Orders { began: now, slots, reads_lanes, may_run_apart, successors };
        self.turns.push(orders);
        let (engine, lanes, running) =
            (self.engine.clone(), self.lanes.clone(), self.claims.running.clone());
        tokio::spawn(async move {
            let events = engine.events.clone();
            events
                .send(Event::Turned(turn::take(engine, lanes, orders, ended, running).await))
                .ok();
        });
    }

    pub(super) fn end_turn(&mut self, turned: Turned, now: Instant) {
        let Turned { orders, ended, passed, claimed, reading, outcome } = turned;
        if let Some(position) = self.turns.iter().position(|turn| *turn == orders) {
            self.turns.remove(position);
        }
        if let Some((cost, backlog)) = reading {
            self.pace.read_in(cost);
            self.gate.note_backlog(backlog, orders.began);
        }
        self.failing_since = outcome.is_err().then(|| self.failing_since.unwrap_or(orders.began));
        if self.trouble.note(outcome).is_none() {
            (self.last_failure, self.resume_at) = (Some(now), Some(now + PAUSE_AFTER_ERROR));
            // It may have been committed after all, and with it the hints that it gave are lost.
            self.gate.patrol_at_once(now);
            // The lanes may have been advanced past claims that were rolled back.
            if orders.slots > 0 {
                self.pace.tick(now);
                self.lanes.get().rolled_back();
            }
        } else if orders.reads_lanes && orders.may_run_apart && self.found_nothing(&claimed) {
            self.last_found_nothing = Some(orders.began);
        }
        let mut tasks = Vec::new();
        for (head, claims) in claimed {
            self.lanes.get().committed(head.handler, &claims);
            tasks.extend(
                claims.into_iter().flat_map(|claim| self.take_on(claim, head, orders.began, now)),
            );
        }
        if !tasks.is_empty() {
            execute::spawn(&self.engine, tasks);
        }
        let followed = if passed.is_some() { orders.successors } else { Successors::Nobody };
        if let Some(passed) = passed {
            self.note_passed(passed, now);
        }
        for (mut ended, stored) in ended {
            match stored {
                None | Some(Stored::Locked) => self.claims.defer(ended, now),
                Some(stored) => {
                    log_outcome(&ended, stored);
                    self.claims.stored(ended.token);
                    self.gate.note_end(&mut ended, followed, now);
                    // A task that went back may be due at once. So may one that the handler added,
                    // of which only a runner that stays up is told.
                    if matches!(stored, Stored::Otherwise(Next { status: Status::Pending, .. }))
                        || self.engine.until != Until::Stopped
                    {
                        self.worked(now);
                    }
                }
            }
        }
    }

    /// Takes charge of a claim, and returns it with its parameter if its handler is to be called.
    fn take_on(
        &mut self,
        mut claim: Claim,
        head: Head,
        claimed_after: Instant,
        now: Instant,
    ) -> Option<(Arc<Live>, Option<String>)> {
        self.worked(now);
        let entry = self.engine.entries[head.handler].clone();
        // Across a lapse, another runner may have recovered the task already.
        if !self.lease.covers(claimed_after) || self.is_past_grace() {
            let report = Report::never_began("the runner was stopping, or its lease had lapsed");
            self.claims.ended(Ended::new(claim.token, entry.name.clone(), Some(report)));
            return None;
        }
        if head.lane.is_apart() {
            self.claims.apart = Some(claim.token);
        }
        let param = claim.param.take();
        let live = Arc::new(Live::new(claim, entry, self.engine.services.clone()));
        self.claims.started(live.clone(), head.handler, now);
        Some((live, param))
    }

    fn found_nothing(&self, claimed: &[(Head, Vec<Claim>)]) -> bool {
        claimed.iter().all(|(_, claims)| claims.is_empty()) && !self.lanes.get().has_due()
    }

    /// A slot is taken from the claim until the turn that stores the outcome, so no more than
    /// `concurrency` rows are ever `running`.
    fn free_slots(&self, now: Instant) -> usize {
        if self.stopping.is_some() || !self.lease.covers(now) {
            return 0;
        }
        let set_aside: usize = self.turns.iter().map(|turn| turn.slots).sum();
        let taken = self.claims.active().len() + self.claims.ready() + set_aside;
        (self.engine.settings.concurrency.0 as usize).saturating_sub(taken)
    }

    /// Turns that overlap share the slots, so that the database works while handlers do.
    fn turn_size(&self) -> usize {
        let concurrency = self.engine.settings.concurrency.0 as usize;
        concurrency.div_ceil(self.engine.max_turns).min(MAX_TASKS_PER_TURN)
    }

    fn may_run_apart(&self) -> bool {
        self.claims.apart.is_none() && self.turns.iter().all(|turn| !turn.may_run_apart)
    }
}

fn log_outcome(ended: &Ended, stored: Stored) {
    let (task, handler) = (ended.token.task, &*ended.handler);
    let next = match stored {
        Stored::Succeeded => {
            return tracing::debug!(task, handler, outcome = "succeeded", "attempt ended");
        }
        Stored::Otherwise(next) => next,
        _ => return tracing::debug!(task, handler, "outcome dropped: the claim is gone"),
    };
    let (outcome, error) =
        (next.outcome.as_str(), ended.report.as_ref().and_then(|report| report.error.as_deref()));
    match next {
        Next { status: Status::Failed, .. } => {
            tracing::error!(task, handler, outcome, error, "task failed")
        }
        Next { outcome: Outcome::Snoozed, .. } => {
            tracing::debug!(task, handler, outcome, "attempt ended");
        }
        Next { outcome: Outcome::Cancelled, .. } | Next { is_overruled: true, .. } => {
            tracing::info!(task, handler, outcome, "attempt cancelled")
        }
        Next { delay, .. } => {
            let retry_in = humantime::format_duration(delay.unwrap_or_default());
            tracing::warn!(task, handler, outcome, error, %retry_in, "attempt did not succeed");
        }
    }
}
