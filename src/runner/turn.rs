//! A turn is one transaction: it stores the outcomes that are ready, and claims tasks for the
//! slots that are free. Batches so form by themselves under load, and a lone task waits for nothing.
//! In between it may admit the tasks that waited for those outcomes.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::claims::Ended;
use super::engine::Engine;
use super::lanes::{Lanes, Share};
use super::pace::CHEAP;
use super::{Until, troublemakers};
use crate::Result;
use crate::handler::Entry;
use crate::store::Connection;
use crate::store::claim::{self, Claim, Conditions, Demand, Head, MAX_CLAIM_BYTES, Place};
use crate::store::finish::{OnLock, Stored, finish};
use crate::store::gate::{self, Backlog, Hints, Passed};
use crate::store::limit;

/// Keeps a turn short when there are hundreds of lanes with a task or two each.
const MAX_ROUNDS: usize = 16;

#[derive(Clone)]
pub(super) struct SharedLanes(pub Arc<Mutex<Lanes>>);

impl SharedLanes {
    pub fn get(&self) -> MutexGuard<'_, Lanes> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What a turn is to do.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Orders {
    pub began: Instant,
    /// The slots that are set aside for it.
    pub slots: usize,
    pub reads_lanes: bool,
    pub may_run_apart: bool,
    pub successors: Successors,
}

/// Which of the tasks that wait for its outcomes a turn is to admit by itself.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Successors {
    Nobody,
    OnKeys,
    OnKeysAndDependants,
}

/// A turn, before and after it is taken.
pub(super) struct Turned {
    pub orders: Orders,
    /// Each with what came of it. `None` where the database failed.
    pub ended: Vec<(Ended, Option<Stored>)>,
    /// What came of admitting the successors of all that it stored, if it did so.
    pub passed: Option<Passed>,
    pub claimed: Vec<(Head, Vec<Claim>)>,
    /// What reading the lanes cost, and what it showed of the gate.
    pub reading: Option<(Duration, Backlog)>,
    pub outcome: Result<()>,
}

pub(super) async fn take(
    engine: Arc<Engine>,
    lanes: SharedLanes,
    orders: Orders,
    ended: Vec<Ended>,
    running: Vec<usize>,
) -> Box<Turned> {
    let ended = ended.into_iter().map(|ended| (ended, None)).collect();
    let turned =
        Turned { orders, ended, passed: None, claimed: Vec::new(), reading: None, outcome: Ok(()) };
    let store = engine.turns.clone();
    // Shared, because the outcomes must survive a connection that cannot even be opened.
    let turn = Arc::new(Mutex::new(Turn { engine, lanes, running, turned }));
    let on_thread = turn.clone();
    let outcome = store.run(move |conn| on_thread.lock().expect("no other user").run(conn)).await;
    let turn = Arc::into_inner(turn).and_then(|turn| turn.into_inner().ok());
    Box::new(Turned { outcome, ..turn.expect("the thread is done with it").turned })
}

struct Turn {
    engine: Arc<Engine>,
    lanes: SharedLanes,
    running: Vec<usize>,
    turned: Turned,
}

impl Turn {
    fn run(&mut self, conn: &mut Connection) -> Result<()> {
        troublemakers::store(conn, &mut self.turned.ended)?;
        let has_outcomes = self.turned.ended.iter().any(|(ended, _)| ended.strikes == 0);
        let Orders { slots, may_run_apart, reads_lanes, .. } = self.turned.orders;
        let hints = self.hints();
        // With successors to admit, one reading after that will do.
        let reads_first = reads_lanes && hints.is_none();
        let committed = conn.pinned(|conn| {
            if reads_first {
                self.read_lanes(conn)?;
            }
            let due = self.lanes.get().next_due(may_run_apart).filter(|_| slots > 0);
            // An idle look must not take SQLite's write lock.
            if !has_outcomes && due.is_none_or(|due| due > Instant::now()) {
                return Ok(Default::default());
            }
            conn.transaction(|conn| {
                let stored = self.store_batch(conn)?;
                let passed = hints.map_or(Ok(None), |hints| gate::pass_early(conn, hints))?;
                let has_admitted = passed.as_ref().is_some_and(|passed| passed.admitted > 0);
                if (reads_lanes && !reads_first) || (has_admitted && slots > 0) {
                    self.read_lanes(conn)?;
                }
                Ok((stored, passed, self.claim(conn)?))
            })
        });
        let batch = self.turned.ended.iter_mut().filter(|(ended, _)| ended.strikes == 0);
        match committed {
            Ok((stored, passed, claimed)) => {
                batch.zip(stored).for_each(|((_, slot), stored)| *slot = Some(stored));
                (self.turned.passed, self.turned.claimed) = (passed, claimed);
                Ok(())
            }
            Err(error) => {
                batch.for_each(|(ended, _)| ended.strikes = 1);
                Err(error)
            }
        }
    }

    /// Where the successors that it is to admit may be.
    fn hints(&self) -> Option<Hints> {
        let ended = self.turned.ended.iter().map(|(ended, _)| ended);
        let parents = match self.turned.orders.successors {
            Successors::Nobody => return None,
            Successors::OnKeys => Default::default(),
            Successors::OnKeysAndDependants => ended.clone().map(|it| it.token.task).collect(),
        };
        let keys = ended.filter_map(|ended| ended.serial_key.clone()).collect();
        Some(Hints { parents, keys, ..Hints::default() }).filter(|hints| !hints.is_empty())
    }

    fn store_batch(&self, conn: &mut Connection) -> Result<Vec<Stored>> {
        let batch = self.turned.ended.iter().filter(|(ended, _)| ended.strikes == 0);
        let reports = batch.filter_map(|(ended, _)| Some((ended.token, ended.report.as_ref()?)));
        finish(conn, &reports.collect::<Vec<_>>(), OnLock::Skip)
    }

    fn read_lanes(&mut self, conn: &mut Connection) -> Result<()> {
        let began = Instant::now();
        let Conditions { now, backlog, paused } = claim::conditions(conn)?;
        let clock = (now, Instant::now());
        let entries = self.engine.entries.iter().enumerate();
        let entries = entries.filter(|(_, entry)| !entry.is_paused(&paused));
        let names: Vec<_> = entries.map(|(index, entry)| (index, &*entry.name)).collect();
        let heads = match self.engine.until {
            Until::Attempted(id) => {
                claim::head_if_unattempted(conn, id, &names)?.into_iter().collect()
            }
            Until::Idle | Until::Stopped => claim::heads(conn, &names)?,
        };
        self.turned.reading = Some((began.elapsed(), backlog));
        self.lanes.get().replace(heads, began, clock);
        Ok(())
    }

    /// Shares out the slots, and again what a lane could not fill. That is done at the last moment,
    /// because other turns move the lanes on.
    fn claim(&mut self, conn: &mut Connection) -> Result<Vec<(Head, Vec<Claim>)>> {
        let Orders { slots: mut free, mut may_run_apart, .. } = self.turned.orders;
        let (mut claimed, mut bytes) = (Vec::new(), 0);
        for _ in 0..MAX_ROUNDS {
            let shares = self.lanes.get().share_out(free, &self.running, may_run_apart);
            for share in &shares {
                let claims = self.claim_share(conn, share)?;
                free -= claims.len();
                bytes += claim::param_bytes(&claims);
                self.running[share.head.handler] += claims.len();
                may_run_apart &= claims.is_empty() || !share.head.lane.is_apart();
                claimed.push((share.head, claims));
            }
            if shares.is_empty() || bytes >= MAX_CLAIM_BYTES {
                break;
            }
        }
        Ok(claimed)
    }

    fn claim_share(&self, conn: &mut Connection, share: &Share) -> Result<Vec<Claim>> {
        let Share { head, limit, until, .. } = *share;
        let Entry { name, policy, .. } = &*self.engine.entries[head.handler];
        let counted = policy.limits.iter().filter(|limit| limit.concurrency.is_some());
        let mut demand = Demand {
            runner: &self.engine.name,
            handler: name,
            max_attempts: policy.max_attempts,
            may_salt_keys: !self.engine.has_format_1_runner.load(Ordering::Relaxed),
            counted_under: counted.map(|limit| &*limit.name).collect(),
            head,
            until,
            limit,
        };
        let (claims, throttle) = limit::claim_within(conn, &policy.limits, &mut demand)?;
        let goes_on = match claims.last() {
            _ if demand.limit == 0 => Some(head.place),
            _ if matches!(self.engine.until, Until::Attempted(_)) => None,
            Some(last) if claims.len() == demand.limit => {
                Some(Place { due: last.due, id: last.token.task })
            }
            // Starting these brings on a reading, which they need not wait for.
            Some(_) if self.turned.reading.is_some_and(|(cost, _)| cost < CHEAP) => None,
            // What else is due is locked by others. The next reading finds it if they let go.
            _ => claim::next_place(conn, name, head.lane, until)?,
        };
        let mut lanes = self.lanes.get();
        lanes.advance(share, goes_on);
        lanes.claimed(&claims);
        if let Some(why) = throttle.filter(|_| claims.len() == demand.limit) {
            lanes.throttle(head.handler, why);
        }
        Ok(claims)
    }
}
