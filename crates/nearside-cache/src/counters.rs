//! Counting without contention.
//!
//! Lookups are counted in a cache line of the calling thread's, with a plain load and store.
//! Everything else is counted under a shard's lock, which its writer holds anyway.
//!
//! UNMODELLED: the counters are std's, and a model has too few threads to need a block.

use std::{ptr, slice};

use nearside_rcu::Guard;
use nearside_sync::CachePadded;
use nearside_sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use nearside_sync::unmodelled::{AtomicPtr, AtomicU64};

use crate::entry::Kind;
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

type Line = CachePadded<[AtomicU64; 3]>;

/// The threads whose lines are in the cache itself. Each further block doubles the number.
const FIRST: usize = 8;
const BLOCKS: usize = 24;

#[derive(Default)]
pub(crate) struct Lookups {
    first: [Line; FIRST],
    /// Each is null, or a boxed slice of `FIRST << index` lines that stays until the drop. A
    /// `OnceLock` would make one thread's lookup wait for another's.
    blocks: [AtomicPtr<Line>; BLOCKS],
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
        let index = (thread.ilog2() - FIRST.ilog2()) as usize;
        if self.block(index).is_empty() {
            let lines: Box<[Line]> = (0..FIRST << index).map(|_| Line::default()).collect();
            let lines = Box::into_raw(lines);
            // ORDERING: Release pairs with the Acquire in `block`, and with a loser's here.
            let swap =
                self.blocks[index].compare_exchange(ptr::null_mut(), lines.cast(), AcqRel, Acquire);
            if swap.is_err() {
                // SAFETY: it was boxed above and never shared.
                drop(unsafe { Box::from_raw(lines) });
            }
        }
        &self.block(index)[thread - (FIRST << index)]
    }

    /// It is empty until one of its threads has counted.
    fn block(&self, index: usize) -> &[Line] {
        // ORDERING: Acquire pairs with the Release in `later`.
        let lines = self.blocks[index].load(Acquire);
        if lines.is_null() {
            return &[];
        }
        // SAFETY: it has that many lines, and is freed only with `self`.
        unsafe { slice::from_raw_parts(lines, FIRST << index) }
    }

    pub(crate) fn add_to(&self, stats: &mut Stats) {
        let later = (0..BLOCKS).flat_map(|index| self.block(index));
        for line in self.first.iter().chain(later) {
            stats.hits += line[Outcome::Hit as usize].load(Relaxed);
            stats.negative_hits += line[Outcome::NegativeHit as usize].load(Relaxed);
            stats.misses += line[Outcome::Miss as usize].load(Relaxed);
        }
    }
}

impl Drop for Lookups {
    fn drop(&mut self) {
        for (index, lines) in self.blocks.iter_mut().enumerate() {
            let lines = ptr::slice_from_raw_parts_mut(*lines.get_mut(), FIRST << index);
            if !lines.is_null() {
                // SAFETY: `later` boxed it with that length, and nothing borrows `self`.
                drop(unsafe { Box::from_raw(lines) });
            }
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
