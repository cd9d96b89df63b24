//! Counting without contention.
//!
//! Lookups are counted in a cache line of the calling thread's, with a plain load and store.
//! Everything else is counted under a shard's lock, which its writer holds anyway.

use nearside_rcu::Guard;
use nearside_sync::CachePadded;
use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::unmodelled::{AtomicU64, OnceLock};

use crate::entry::Kind;

/// What a cache has done since it was built, and what it holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Lookups that found a value.
    pub hits: u64,
    /// Lookups that found a negative entry.
    pub negative_hits: u64,
    /// Lookups that found neither, or that rejected what they found.
    pub misses: u64,
    /// Loaders that were started.
    pub loads: u64,
    /// Loaders that returned an error, panicked or were cancelled.
    pub failed_loads: u64,
    /// Loaded answers that were not stored because the key was written or invalidated meanwhile.
    pub superseded_loads: u64,
    /// Answers, inserted or loaded, that were refused as [`Admission::TooLarge`].
    ///
    /// [`Admission::TooLarge`]: crate::Admission::TooLarge
    pub refused_too_large: u64,
    /// Answers, inserted or loaded, that were refused as [`Admission::Stalled`].
    ///
    /// [`Admission::Stalled`]: crate::Admission::Stalled
    pub refused_stalled: u64,
    /// Values that were evicted for lack of room.
    pub evictions: u64,
    /// Negative entries that were evicted for lack of room.
    pub negative_evictions: u64,
    /// Entries of both kinds that were removed after they had expired.
    pub expirations: u64,
    /// Values held now, counting those that have expired but are not yet removed.
    pub entries: u64,
    /// Negative entries held now, counted in the same way.
    pub negative_entries: u64,
    /// How much of the budget the values take, in its unit.
    pub used: u64,
    /// How much of the negative budget the negative entries take, in its unit.
    pub negative_used: u64,
}

impl Stats {
    /// The share of lookups that the cache answered, negative hits included. It is 0 before the
    /// first lookup.
    pub fn hit_ratio(&self) -> f64 {
        let answered = self.hits + self.negative_hits;
        answered as f64 / (answered + self.misses).max(1) as f64
    }
}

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

type Line = CachePadded<[AtomicU64; 3]>;

/// The threads whose lines are in the cache itself. Each further block doubles the number.
const FIRST: usize = 8;
const BLOCKS: usize = 24;

#[derive(Default)]
pub(crate) struct Lookups {
    first: [Line; FIRST],
    blocks: [OnceLock<Box<[Line]>>; BLOCKS],
}

impl Lookups {
    #[inline(always)]
    pub(crate) fn count(&self, outcome: Outcome, guard: &Guard) {
        let thread = nearside_rcu::raw::index(guard);
        let line = match self.first.get(thread) {
            Some(line) => line,
            None => self.later(thread),
        };
        let counter = &line[outcome as usize];
        counter.store(counter.load(Relaxed) + 1, Relaxed);
    }

    #[cold]
    fn later(&self, thread: usize) -> &Line {
        let size = 1 << thread.ilog2();
        let block = &self.blocks[(thread.ilog2() - FIRST.ilog2()) as usize];
        &block.get_or_init(|| (0..size).map(|_| Line::default()).collect())[thread - size]
    }

    pub(crate) fn add_to(&self, stats: &mut Stats) {
        let later = self.blocks.iter().filter_map(OnceLock::get).flatten();
        for line in self.first.iter().chain(later) {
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
