//! What the runner knows of the lanes, and its choice among them.

use std::time::{Duration, Instant};

use crate::store::claim::{Claim, Head, MAX_CLAIM_BYTES, Place, param_bytes};
use crate::store::limit::Throttle;

/// Each lane costs a statement or two, so a batch draws on a few and the lanes take turns.
const LANES_PER_ROUND: usize = 4;
/// A large batch draws on more, because the tasks of a few lanes lie scattered over many pages.
const TASKS_PER_LANE: usize = 25;
/// How many tasks to ask for while their size is unknown.
const FIRST_PORTION: usize = 32;

pub(super) struct Lanes {
    heads: Vec<Head>,
    /// The database's time in Unix microseconds, and a moment by which it had passed that.
    clock: (i64, Instant),
    horizon: Horizon,
    /// A tick that no reading has followed yet.
    last_tick: Option<Instant>,
    /// When the reading began that `heads` are from. News of an older one is not applied to them.
    reading: Option<Instant>,
    /// For each handler, when it last had its turn, counted in turns given.
    served: Vec<u64>,
    turns_given: u64,
    /// For each handler, until when a limit holds it back, and why.
    throttled: Vec<Option<(Instant, Throttle)>>,
    /// For each handler, how many of its tasks are likely to fit in a claim. MySQL reads the whole
    /// parameter of every row that it locks, even of those that are then left for later.
    portions: Vec<usize>,
    /// The first task of each claim that a turn has yet to commit. Other turns still see it as pending.
    uncommitted: Vec<i64>,
    /// Once set, not even a turn that is under way claims any more.
    pub is_closed: bool,
}

/// Which tasks count as due.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Horizon {
    Now,
    /// Those that were due at the scanner's last tick.
    LastTick,
}

/// So many tasks to claim from one lane.
#[derive(Clone, Copy, Debug)]
pub(super) struct Share {
    pub head: Head,
    pub limit: usize,
    pub until: i64,
    reading: Option<Instant>,
}

impl Lanes {
    pub fn new(handlers: usize, horizon: Horizon) -> Self {
        let clock = (0, Instant::now());
        Self {
            heads: Vec::new(),
            clock,
            horizon,
            last_tick: None,
            reading: None,
            served: vec![0; handlers],
            throttled: vec![None; handlers],
            portions: vec![FIRST_PORTION; handlers],
            uncommitted: Vec::new(),
            is_closed: false,
            turns_given: 0,
        }
    }

    /// Takes the heads of a reading that `began` then, unless a later one has overtaken it.
    pub fn replace(&mut self, mut heads: Vec<Head>, began: Instant, clock: (i64, Instant)) {
        if Some(began) < self.reading {
            return;
        }
        // Going back there would mean trying the lock of every row in that claim.
        for head in heads.iter_mut().filter(|head| self.uncommitted.contains(&head.place.id)) {
            head.place = self.position(head).map_or(head.place, |at| self.heads[at].place);
        }
        self.heads = heads;
        if self.horizon == Horizon::Now || self.last_tick.take_if(|tick| *tick <= clock.1).is_some()
        {
            self.clock = clock;
        }
        self.reading = Some(began);
    }

    pub fn tick(&mut self, now: Instant) {
        self.last_tick = Some(now);
    }

    /// When the first task can be claimed. It may be in the past.
    pub fn next_due(&self, may_run_apart: bool) -> Option<Instant> {
        let claimable_at = |head: &Head| {
            let wait = Duration::from_micros(
                head.place.due.saturating_sub(self.clock.0).max(0).unsigned_abs(),
            );
            let is_in_sight = wait.is_zero() || self.horizon == Horizon::Now;
            let due = self.clock.1.checked_add(wait).filter(|_| is_in_sight)?;
            Some(self.throttled[head.handler].map_or(due, |(until, _)| until.max(due)))
        };
        self.eligible(may_run_apart).filter_map(claimable_at).min()
    }

    /// Whether any task is due, even one that a limit holds back.
    pub fn has_due(&self) -> bool {
        let until = self.until();
        self.heads.iter().any(|head| head.place.due <= until)
    }

    /// Passes a handler over until its limit is likely to allow more.
    pub fn throttle(&mut self, handler: usize, why: Throttle) {
        let pause = match why {
            Throttle::Contended => Duration::from_micros(fastrand::u64(1000..8000)),
            Throttle::Full => Duration::from_millis(50),
            // Not for long, because another runner may bring a faster rate.
            Throttle::Rate(wait) => wait.clamp(Duration::from_millis(5), Duration::from_secs(1)),
        };
        self.throttled[handler] = Some((Instant::now() + pause, why));
    }

    /// This runner is giving up places, so the limits that were full are worth asking again.
    pub fn free_places(&mut self) {
        self.throttled
            .iter_mut()
            .for_each(|throttle| _ = throttle.take_if(|(_, why)| *why == Throttle::Full));
    }

    /// Shares `free` slots among the due lanes of the highest priority. Handlers that have the
    /// fewest tasks `running` come first, so a flood for one starves no other.
    pub fn share_out(&mut self, free: usize, running: &[usize], may_run_apart: bool) -> Vec<Share> {
        let until = self.until();
        let mut due: Vec<Head> =
            self.eligible(may_run_apart).filter(|head| head.place.due <= until).copied().collect();
        let now = Instant::now();
        due.retain(|head| self.throttled[head.handler].is_none_or(|(until, _)| until <= now));
        let best = due.iter().map(|head| head.lane.rank()).min();
        due.retain(|head| Some(head.lane.rank()) == best);
        due.sort_by_key(|head| (running[head.handler], self.served[head.handler], head.place));

        let share = |head| Share { head, limit: 0, until, reading: self.reading };
        let mut shares: Vec<Share> = match due.iter().find(|head| head.lane.is_apart()) {
            Some(&suspect) if free > 0 => return vec![Share { limit: 1, ..share(suspect) }],
            _ => due
                .into_iter()
                .take(LANES_PER_ROUND.max(free / TASKS_PER_LANE))
                .map(share)
                .collect(),
        };
        for _ in 0..free {
            let load = |share: &&mut Share| running[share.head.handler] + share.limit;
            let Some(lightest) = shares.iter_mut().min_by_key(load) else { break };
            lightest.limit += 1;
        }
        shares.retain(|share| share.limit > 0);
        for share in &mut shares {
            share.limit = share.limit.min(self.portions[share.head.handler]);
            self.turns_given += 1;
            self.served[share.head.handler] = self.turns_given;
        }
        shares
    }

    pub fn claimed(&mut self, claims: &[Claim]) {
        self.uncommitted.extend(claims.first().map(|first| first.token.task));
    }

    /// Also learns the size of the handler's tasks.
    pub fn committed(&mut self, handler: usize, claims: &[Claim]) {
        self.uncommitted.retain(|&id| claims.first().is_none_or(|first| first.token.task != id));
        if let Some(mean) = param_bytes(claims).checked_div(claims.len()) {
            self.portions[handler] = MAX_CLAIM_BYTES / mean.clamp(1, MAX_CLAIM_BYTES);
        }
    }

    /// A turn has failed, perhaps because it read too much.
    pub fn rolled_back(&mut self) {
        self.uncommitted.clear();
        self.portions.iter_mut().for_each(|portion| *portion = FIRST_PORTION.min(*portion));
    }

    /// Records where a lane goes on after a claim from it, or that it is empty.
    pub fn advance(&mut self, share: &Share, place: Option<Place>) {
        let Some(at) = self.position(&share.head) else { return };
        let (head, is_current) = (&mut self.heads[at], share.reading == self.reading);
        match place {
            // A newer reading stands if it found a task before those that the claim looked at.
            Some(place) if is_current || head.place >= share.head.place => {
                head.place = place.max(head.place);
            }
            None if is_current => drop(self.heads.swap_remove(at)),
            _ => {}
        }
    }

    fn position(&self, of: &Head) -> Option<usize> {
        self.heads.iter().position(|head| head.handler == of.handler && head.lane == of.lane)
    }

    fn eligible(&self, may_run_apart: bool) -> impl Iterator<Item = &Head> {
        let open = self.heads.iter().filter(|_| !self.is_closed);
        open.filter(move |head| may_run_apart || !head.lane.is_apart())
    }

    /// Never ahead of the database's clock.
    fn until(&self) -> i64 {
        match self.horizon {
            Horizon::Now => self.clock.0 + self.clock.1.elapsed().as_micros() as i64,
            Horizon::LastTick => self.clock.0,
        }
    }
}
