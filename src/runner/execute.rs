//! Runs one attempt's handler, and says how it ended.

use std::any::Any;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use tokio::sync::OwnedSemaphorePermit;
use tracing::Instrument;

use super::claims::Ended;
use super::engine::Engine;
use super::{Event, Trouble};
use crate::handler::{Call, Context, Failure, HandlerResult, Live, Stop};
use crate::store::{claim, unblock};
use crate::task::{Outcome, Report, Retry};

/// The bytes of large parameters that a runner holds at once. The other tasks wait their turn.
pub(super) const LARGE_PARAM_BUDGET: usize = 64 << 20;

/// How long a cancelled remote call may still take to respond, so that its attempt records a success.
const RESPONSE_GRACE: Duration = Duration::from_secs(1);

/// Starts claimed tasks, each with its parameter unless that is large.
pub(super) fn spawn(engine: &Arc<Engine>, tasks: Vec<(Arc<Live>, Option<String>)>) {
    let began = Instant::now();
    let attempt = |(live, param)| {
        let (engine, task) = (engine.clone(), Context(live));
        Attempt { engine, task, param, began, report: None, memory: None }
    };
    let attempts: Vec<_> = tasks.into_iter().map(attempt).collect();
    // From outside the runtime, each spawn would wake one of its threads.
    engine.application.spawn(async {
        for attempt in attempts {
            // The span and the large future are far cheaper if one thread makes and ends them.
            tokio::spawn(async {
                let span = attempt.span();
                Box::pin(attempt.run()).instrument(span).await;
            });
        }
    });
}

/// Reports when it is dropped, so that no claim is left without an outcome even if the
/// application's runtime shuts down.
struct Attempt {
    engine: Arc<Engine>,
    task: Context,
    param: Option<String>,
    began: Instant,
    report: Option<Report>,
    memory: Option<OwnedSemaphorePermit>,
}

impl Attempt {
    fn span(&self) -> tracing::Span {
        let Live { claim, entry, .. } = &*self.task.0;
        let (task, handler, attempt) = (claim.token.task, &*entry.name, claim.attempt);
        tracing::info_span!("attempt", task, handler, attempt)
    }

    async fn run(mut self) {
        let task = self.task.clone();
        let param = match self.param.take() {
            Some(param) => Some(param),
            None => tokio::select! {
                param = Box::pin(self.read_large_param()) => param,
                () = task.stopped() => None,
            },
        };
        self.report = Some(match param.filter(|_| !task.is_stopped()) {
            // Only SQLite lets such bytes in. Reading them has put U+FFFD in their place.
            Some(param)
                if param.len() != task.0.claim.param_bytes && param.contains('\u{fffd}') =>
            {
                report(&task.0, Some(Err(Failure::permanent("exec_param is not UTF-8"))))
            }
            Some(param) => report(&task.0, call(&task, param).await),
            None => Report::never_began("the attempt was stopped first"),
        });
    }

    async fn read_large_param(&mut self) -> Option<String> {
        let (token, bytes) = (self.task.0.claim.token, self.task.0.claim.param_bytes);
        let share = bytes.min(LARGE_PARAM_BUDGET) as u32;
        self.memory = self.engine.memory.clone().acquire_many_owned(share).await.ok();
        let mut trouble = Trouble::new("reading a large parameter");
        loop {
            match trouble
                .note(self.task.client().store.run(move |conn| claim::param(conn, token)).await)
            {
                Some(param) => return param,
                None => tokio::time::sleep(Duration::from_millis(250)).await,
            }
        }
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        let live = &self.task.0;
        let report = self.report.take().unwrap_or_else(|| match std::thread::panicking() {
            true => report(
                live,
                Some(Err(Failure::new("the handler panicked while it was being stopped"))),
            ),
            false => stopped(live, Stop::RunnerStopping),
        });
        let is_committed = live.is_committed.load(Ordering::Acquire);
        let outcome = if is_committed { Outcome::Succeeded } else { report.outcome };
        live.entry.tally.record(outcome, self.began.elapsed());
        let report = (!is_committed).then(|| Report {
            result: report.result.map(|json| self.task.client().store.json_limits().storable(json)),
            error: report.error.map(|error| live.to_storable_text(&error)),
            log: live.storable_log(),
            ..report
        });
        let ended = Ended::of(live, report);
        self.engine.events.send(Event::Ended(Ended { _memory: self.memory.take(), ..ended })).ok();
    }
}

/// What the handler returned, or `None` if it was dropped.
async fn call(task: &Context, param: String) -> Option<HandlerResult<String>> {
    let entry = &task.0.entry;
    let called = AssertUnwindSafe(async {
        match &entry.call {
            Call::Async(function) | Call::Remote(function) => function(param, task.clone()).await,
            Call::Blocking(function) => {
                let (function, task) = (function.clone(), task.clone());
                let (runtime, span) = (tokio::runtime::Handle::current(), tracing::Span::current());
                let on_thread = move || {
                    let _context = (runtime.enter(), span.enter());
                    function(param, task)
                };
                unblock(on_thread).await
            }
        }
    });
    let called = called
        .catch_unwind()
        .map(|returned| returned.unwrap_or_else(|panic| Err(panicked(&*panic))));
    let mut called = std::pin::pin!(called);
    tokio::select! {
        biased;
        returned = &mut called => return Some(returned),
        () = task.stopped() => {}
        () = tokio::time::sleep(entry.policy.timeout) => task.0.stop(Stop::TimedOut),
    }
    match entry.call {
        Call::Remote(_) if task.0.stop_reason() == Some(Stop::Cancelled) => {
            tokio::time::timeout(RESPONSE_GRACE, called).await.ok()
        }
        // One more poll lets it notice.
        Call::Async(_) | Call::Remote(_) => called.now_or_never(),
        // It keeps its claim and its slot, so that it never overlaps its own retry.
        Call::Blocking(_) => Some(called.await),
    }
}

fn report(live: &Live, returned: Option<HandlerResult<String>>) -> Report {
    match (returned, live.stop_reason()) {
        // The work is done, even if a cancel or the runner's stop came too late to prevent it.
        (Some(Ok(result)), reason) if reason != Some(Stop::TimedOut) => Report::succeeded(result),
        (Some(Err(failure)), None) => {
            failure.into_report(live.entry.policy.delay(live.claim.retry_times))
        }
        (returned, reason) => Report {
            result: returned.and_then(Result::ok),
            ..stopped(live, reason.unwrap_or(Stop::RunnerStopping))
        },
    }
}

pub(super) fn stopped(live: &Live, reason: Stop) -> Report {
    let (policy, at_once) = (&live.entry.policy, Retry::After(Duration::ZERO));
    match reason {
        Stop::TimedOut => Report::unsuccessful(
            Outcome::TimedOut,
            Retry::After(policy.delay(live.claim.retry_times)),
            format!("timed out after {}", humantime::format_duration(policy.timeout)),
        ),
        Stop::Cancelled => {
            Report::unsuccessful(Outcome::Cancelled, at_once, "cancelled while it ran")
        }
        Stop::RunnerStopping => {
            Report::unsuccessful(Outcome::Interrupted, at_once, "the runner stopped")
        }
        Stop::LeaseLapsed => Report::unsuccessful(
            Outcome::Interrupted,
            at_once,
            "the runner could not renew its lease",
        ),
    }
}

fn panicked(panic: &(dyn Any + Send)) -> Failure {
    let message = panic.downcast_ref::<&str>().copied();
    let message = message.or_else(|| panic.downcast_ref::<String>().map(String::as_str));
    Failure::new(format!("panicked: {}", message.unwrap_or("(not with a message)")))
}
