//! When an entry expires or is due for a refresh.
//!
//! A lookup checks the deadline itself, so an expired entry is never served, whenever it is
//! removed. The coarse clock decides every hit but those close to a deadline.
//!
//! Model: `loom_expiry_against_reload`.

use std::time::Duration;

use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::unmodelled::{AtomicBool, AtomicU64};

use crate::clock::{Estimate, NEVER, Source, Time, nanos};
use crate::entry::{Node, Pending, Word};

/// A hit rewrites an entry's time of last use about this many times in its time to idle, at most.
const IDLE_GRAINS: Time = 1024;
/// How often lookups go round the shards for entries that have expired.
const UPKEEP_PERIOD: Time = 20_000_000;

/// What a use of an entry finds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Age {
    Fresh,
    /// It may be served, and should be loaded again.
    Ripe,
    Expired,
}

impl Age {
    pub(crate) fn is_live(self) -> bool {
        self != Self::Expired
    }
}

pub(crate) struct Expiry {
    clock: Source,
    idle: Option<Time>,
    refresh: Option<Time>,
    /// Whether any entry has been timed. Until then, the clock is not read.
    is_in_use: AtomicBool,
    /// When a lookup is next to do upkeep.
    next_upkeep: AtomicU64,
}

impl Expiry {
    pub(crate) fn new(clock: Source, idle: Option<Duration>, refresh: Option<Duration>) -> Self {
        Self {
            clock,
            idle: idle.map(nanos),
            refresh: refresh.map(nanos),
            is_in_use: AtomicBool::new(false),
            next_upkeep: AtomicU64::new(0),
        }
    }

    /// Whether time passes for this cache.
    pub(crate) fn has_clock(&self) -> bool {
        nearside_sync::time::HAS_CLOCK || matches!(self.clock, Source::Custom(_))
    }

    #[inline]
    fn is_in_use(&self) -> bool {
        self.is_in_use.load(Relaxed)
    }

    /// The time, or zero if nothing can have expired. No lock may be held.
    #[inline]
    pub(crate) fn now(&self) -> Time {
        if self.is_in_use() {
            self.clock.now()
        } else {
            0
        }
    }

    /// Starts the life of `entry`, and returns what `now` would.
    pub(crate) fn start<K, V>(
        &self,
        entry: &mut Pending<K, V>,
        time_to_live: Option<Duration>,
    ) -> Time {
        let is_timed = time_to_live.is_some() || self.idle.is_some() || self.refresh.is_some();
        entry.set_timed(is_timed);
        if is_timed && !self.is_in_use() {
            self.is_in_use.store(true, Relaxed);
        }
        let now = self.now();
        let after = |time: Option<Time>| time.map_or(NEVER, |time| (now + time).min(NEVER));
        entry.write(Word::Expires, after(time_to_live.map(nanos)));
        entry.write(Word::LastUse, now);
        entry.write(Word::Refresh, after(self.refresh));
        now
    }

    /// When the entry expires, unless it is used before.
    #[inline]
    pub(crate) fn deadline(&self, node: Node) -> Time {
        let Some(expires) = node.read(Word::Expires).filter(|_| node.is_timed()) else {
            return NEVER;
        };
        match self.idle {
            Some(idle) => expires.min(node.read(Word::LastUse).unwrap_or(NEVER) + idle),
            None => expires,
        }
    }

    /// Whether the entry may be served. This is not a use.
    pub(crate) fn is_live(&self, node: Node) -> bool {
        !node.is_timed() || {
            let (estimate, deadline) = (self.clock.estimate(), self.deadline(node));
            estimate.at_most < deadline || self.clock.refine(estimate) < deadline
        }
    }

    /// Records a use of a timed entry, if it is fresh and there is nothing else to do. Otherwise
    /// the caller goes on to `use_entry`.
    #[inline(never)]
    pub(crate) fn try_use(&self, node: Node) -> bool {
        let estimate = self.clock.estimate();
        let is_plain = self.idle.is_none() && self.refresh.is_none();
        let expires = node.read(Word::Expires).unwrap_or(0);
        if estimate.about >= self.next_upkeep.load(Relaxed) {
            false
        } else if is_plain && estimate.at_most < expires {
            true
        } else {
            self.try_use_at(node, estimate)
        }
    }

    #[inline(never)]
    fn try_use_at(&self, node: Node, estimate: Estimate) -> bool {
        let refresh = node.read(Word::Refresh).unwrap_or(NEVER);
        let is_noted = self.is_noted(node, estimate.about + Estimate::TICK);
        if is_noted && estimate.at_most < self.deadline(node).min(refresh) {
            return true;
        }
        let now = self.clock.refine(estimate);
        // A copy's use has to be passed on to its original.
        (!node.is_copy() || self.is_noted(node, now)) && self.use_at(node, now) == Age::Fresh
    }

    /// Whether a use at `now` need not be written down.
    fn is_noted(&self, node: Node, now: Time) -> bool {
        let last_use = node.read(Word::LastUse);
        (self.idle.zip(last_use)).is_none_or(|(idle, last)| now <= last + idle / IDLE_GRAINS)
    }

    fn use_at(&self, node: Node, now: Time) -> Age {
        if now >= self.deadline(node) {
            return Age::Expired;
        }
        if let Some(last_use) = node
            .word(Word::LastUse)
            .filter(|_| !self.is_noted(node, now))
        {
            last_use.store(now, Relaxed);
        }
        match node.read(Word::Refresh) {
            Some(refresh) if now >= refresh => Age::Ripe,
            _ => Age::Fresh,
        }
    }

    /// Records a use of the entry, unless it has expired.
    pub(crate) fn use_entry(&self, node: Node) -> Age {
        let age = if node.is_timed() {
            self.use_at(node, self.clock.now())
        } else {
            Age::Fresh
        };
        if age.is_live() {
            node.reference();
        }
        age
    }

    /// Passes a use of `original` on to a copy.
    pub(crate) fn copy_use(&self, original: Node, copy: Node) {
        let last_use = original.read(Word::LastUse).zip(copy.word(Word::LastUse));
        if let Some((time, word)) = last_use.filter(|&(time, word)| word.load(Relaxed) < time) {
            word.store(time, Relaxed);
        }
    }

    #[inline]
    pub(crate) fn is_upkeep_due(&self) -> bool {
        self.is_in_use() && self.time_if_upkeep_is_due().is_some()
    }

    #[cold]
    fn time_if_upkeep_is_due(&self) -> Option<Time> {
        Some(self.clock.estimate().about).filter(|&now| now >= self.next_upkeep.load(Relaxed))
    }

    /// Whether the caller should do a round of upkeep. Few of those who ask at once are told to.
    pub(crate) fn claim_upkeep(&self) -> bool {
        let now = self
            .is_in_use()
            .then(|| self.time_if_upkeep_is_due())
            .flatten();
        now.inspect(|now| self.next_upkeep.store(now + UPKEEP_PERIOD, Relaxed))
            .is_some()
    }

    /// Leaves the rest of a round to the next lookup.
    pub(crate) fn hurry_upkeep(&self) {
        self.next_upkeep.store(0, Relaxed);
    }
}
