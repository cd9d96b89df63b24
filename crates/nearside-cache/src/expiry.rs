//! When entries expire, and finding those that have.
//!
//! A lookup checks the deadline itself, so an expired entry is never served. Removing it is left
//! to the shard's later writes, which find it by an alarm.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use crate::clock::Clock;
use crate::entry::{Entry, Kind, NEVER, Time};

/// The latest deadline that still marks an entry as timed.
const LATEST: Time = NEVER - 1;
/// A hit rewrites an entry's time of last use at most this many times in its time to idle.
const IDLE_GRAINS: Time = 1024;

fn nanos(duration: Duration) -> Time {
    duration.as_nanos().min(LATEST.into()) as Time
}

pub(crate) struct Expiry {
    clock: Box<dyn Clock>,
    idle: Option<Time>,
}

impl Expiry {
    pub(crate) fn new(clock: Box<dyn Clock>, idle: Option<Duration>) -> Self {
        let idle = idle.map(nanos);
        Self { clock, idle }
    }

    pub(crate) fn now(&self) -> Time {
        nanos(self.clock.now()).min(LATEST - 1)
    }

    /// The end of life and the time of last use of an entry that is stored now.
    #[inline]
    pub(crate) fn start(&self, time_to_live: Option<Duration>) -> (Time, Time) {
        if time_to_live.is_none() && self.idle.is_none() {
            return (NEVER, 0);
        }
        let now = self.now();
        let expires = time_to_live.map_or(LATEST, |ttl| (now + nanos(ttl)).min(LATEST));
        (expires, self.idle.map_or(0, |_| now))
    }

    pub(crate) fn deadline<K, V>(&self, entry: &Entry<K, V>) -> Time {
        let idle = self.idle.map_or(NEVER, |idle| entry.last_used() + idle);
        entry.expires().min(idle)
    }

    #[inline]
    pub(crate) fn is_live<K, V>(&self, entry: &Entry<K, V>) -> bool {
        !entry.is_timed() || self.now() < self.deadline(entry)
    }

    /// Records a use of `entry` and returns its kind, unless it has expired.
    #[inline(always)]
    pub(crate) fn try_use<K, V>(&self, entry: &Entry<K, V>) -> Option<Kind> {
        let Some(kind) = entry.kind_if_untimed() else {
            return self.try_use_timed(entry).then(|| entry.kind());
        };
        entry.reference();
        Some(kind)
    }

    #[cold]
    fn try_use_timed<K, V>(&self, entry: &Entry<K, V>) -> bool {
        let now = self.now();
        if now >= self.deadline(entry) {
            return false;
        }
        match self.idle {
            Some(idle) => entry.reference_at(now, idle / IDLE_GRAINS),
            None => entry.reference(),
        }
        true
    }
}

/// Times at which to look at the entries with a given hash.
///
/// Every timed entry has an alarm no later than its deadline. An alarm outlives an entry that is
/// removed early, so removal costs nothing here; the heap is rebuilt when half of it is stale.
#[derive(Debug, Default)]
pub(crate) struct Alarms(BinaryHeap<Reverse<(Time, u64)>>);

impl Alarms {
    /// The most that the heap takes for each entry of a shard that has timed entries.
    pub(crate) const BYTES_PER_ENTRY: usize = 3 * size_of::<(Time, u64)>();
    const FEW: usize = 8;

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn set(&mut self, at: Time, hash: u64) {
        if self.0.len() == self.0.capacity() {
            self.0.reserve_exact(self.0.len() / 4 + Self::FEW);
        }
        self.0.push(Reverse((at, hash)));
    }

    /// The hash of the earliest alarm, if its time has come.
    pub(crate) fn due(&self, now: Time) -> Option<u64> {
        let &Reverse((at, hash)) = self.0.peek()?;
        (at <= now).then_some(hash)
    }

    pub(crate) fn dismiss(&mut self) {
        self.0.pop();
    }

    /// Whether the heap is too large for a shard of `entries`.
    #[inline]
    pub(crate) fn is_bloated(&self, entries: usize) -> bool {
        let (len, capacity) = (self.0.len(), self.0.capacity());
        capacity > 0 && (len > 2 * entries + Self::FEW || capacity > 3 * (entries + Self::FEW))
    }

    /// Replaces all alarms.
    #[cold]
    pub(crate) fn reset(&mut self, alarms: impl Iterator<Item = (Time, u64)>) {
        self.0 = alarms.map(Reverse).collect();
        self.0.shrink_to_fit();
    }
}
