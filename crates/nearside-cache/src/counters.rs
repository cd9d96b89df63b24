//! Counting without contention.
//!
//! Lookups are counted in a cache line of the calling thread's, with a plain load and store.
//! Everything else is counted under a shard's lock, which its writer holds anyway.

use nearside_rcu::Guard;
use nearside_sync::CachePadded;
use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::unmodelled::AtomicU64;

use crate::entry::Kind;
use crate::per_thread::PerThread;
use crate::stats::Stats;

/// How a lookup ended.
#[derive(Clone, Copy)]
pub(crate) enum Outcome {
    Hit,
    NegativeHit,
    Miss,
}

impl Outcome {
    #[inline]
    pub(crate) fn of(found: Option<Kind>) -> Self {
        match found {
            Some(Kind::Found) => Self::Hit,
            Some(Kind::Absent) => Self::NegativeHit,
            None => Self::Miss,
        }
    }
}

#[derive(Default)]
pub(crate) struct Lookups(PerThread<CachePadded<[AtomicU64; 3]>>);

impl Lookups {
    #[inline(always)]
    pub(crate) fn count(&self, outcome: Outcome, guard: &Guard) {
        let counter = &self.0.get(nearside_rcu::raw::index(guard))[outcome as usize];
        counter.store(counter.load(Relaxed) + 1, Relaxed);
    }

    pub(crate) fn add_to(&self, stats: &mut Stats) {
        for line in self.0.iter() {
            stats.hits += line[Outcome::Hit as usize].load(Relaxed);
            stats.negative_hits += line[Outcome::NegativeHit as usize].load(Relaxed);
            stats.misses += line[Outcome::Miss as usize].load(Relaxed);
        }
    }
}

/// A shard's counts of what is not routine.
#[derive(Debug, Default)]
pub(crate) struct Mishaps {
    pub(crate) failed_loads: u64,
    pub(crate) superseded_loads: u64,
    pub(crate) too_large: u64,
    pub(crate) stalled: u64,
    pub(crate) expirations: u64,
}

impl Mishaps {
    pub(crate) fn add_to(&self, stats: &mut Stats) {
        stats.failed_loads += self.failed_loads;
        stats.superseded_loads += self.superseded_loads;
        stats.refused_too_large += self.too_large;
        stats.refused_stalled += self.stalled;
        stats.expirations += self.expirations;
    }
}
