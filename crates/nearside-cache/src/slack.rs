//! The bound on what has left the cache but has not been freed.
//!
//! An entry is charged here before it is retired. The charge is lifted by a *marker* that is
//! retired after it: once the marker has been dropped, the entry's grace period is over too.
//! Entries that callers still hold therefore do not count, and entries need no link to the cache.
//!
//! # Invariants
//! - L1: `freed` <= `retired` <= `charged`. All three are running totals, compared modulo 2^64.
//! - L2: a shard's unreported charges are less than `grain`, and `limit` leaves room for them.
//! - L3: an eviction keeps `charged - freed` within `limit`, unless its one entry is so large
//!   that it needs the slack to itself. That one shares it only with what other writers have
//!   charged since it was cleared, up to half of `limit`. An invalidation cannot be refused, but
//!   nothing is admitted while the limit is exceeded, so it only turns resident memory to garbage.
//!
//! A marker cannot see a batch that another thread has in hand, in a pass or on the way from its
//! ring to its shelf. If that thread is preempted, the batch's charge may be lifted first, and it
//! is freed when the thread resumes or by a later pass. To close that gap, writers would have to
//! wait for other threads' destructors, as a flush does.
//!
//! Models: `cache_slack`, `loom_hit_against_evict`.

use std::mem;

use nearside_sync::atomic::Ordering::{Acquire, Relaxed, Release};
use nearside_sync::atomic::{AtomicBool, AtomicU64};
use nearside_sync::{Arc, Backoff, CachePadded, unmodelled};

/// How many pauses a writer sits out for a reader that may only have been preempted. They add
/// up to about 10 ms.
pub(crate) const PATIENCE: u32 = if cfg!(loom) { 1 } else { 24 };

/// How far the total `later` is ahead of `earlier`, or zero if it is behind.
#[inline(always)]
fn lead(later: u64, earlier: u64) -> u64 {
    (later.wrapping_sub(earlier) as i64).max(0) as u64
}

/// Moves `total` forward to `goal`, and says whether it was behind.
fn advance(total: &AtomicU64, goal: u64) -> bool {
    // ORDERING: Release pairs with the Acquire of `ripe` in `Slack::reaches`.
    let behind = |now| (lead(goal, now) > 0).then_some(goal);
    total.fetch_update(Release, Relaxed, behind).is_ok()
}

struct Marker {
    ripe: Arc<AtomicU64>,
    covers: u64,
}

impl Drop for Marker {
    fn drop(&mut self) {
        advance(&self.ripe, self.covers);
    }
}

/// A shard's part of the account.
#[derive(Debug, Default)]
pub(crate) struct Tab {
    unreported: u64,
    /// Reported as charged during this hold of the lock, but not yet as retired.
    unsettled: u64,
}

/// What every admission reads.
#[derive(Debug)]
struct Totals {
    charged: AtomicU64,
    freed: AtomicU64,
    /// Whether a writer is freeing garbage. Until it has finished, a later marker must not lift
    /// the charges for what it has in hand.
    freeing: AtomicBool,
}

/// What only a shard that reports, or a writer that frees, looks at.
#[derive(Debug)]
struct Backlog {
    retired: AtomicU64,
    /// What the latest marker covers.
    marked: AtomicU64,
}

#[derive(Debug)]
pub(crate) struct Slack {
    size: unmodelled::AtomicU64,
    /// The size shifted by this is set aside for unreported charges (L2).
    reserve_shift: u32,
    shard_bits: u32,
    /// Whether the last writer to wait gave up, so that the next need not wait too.
    stalled: unmodelled::AtomicBool,
    /// What the markers dropped so far cover.
    ripe: Arc<AtomicU64>,
    totals: CachePadded<Totals>,
    backlog: CachePadded<Backlog>,
}

impl Slack {
    pub(crate) fn new(size: u64, shards: usize) -> Self {
        Self {
            size: size.into(),
            reserve_shift: 3,
            shard_bits: shards.ilog2(),
            stalled: false.into(),
            ripe: Arc::new(AtomicU64::new(0)),
            totals: CachePadded::new(Totals {
                charged: AtomicU64::new(0),
                freed: AtomicU64::new(0),
                freeing: AtomicBool::new(false),
            }),
            backlog: CachePadded::new(Backlog {
                retired: AtomicU64::new(0),
                marked: AtomicU64::new(0),
            }),
        }
    }

    /// The same for charges of 1. If shards would report every few of those, it sets aside a
    /// quarter for them instead of an eighth.
    pub(crate) fn of_entries(size: u64, shards: usize) -> Self {
        let mut slack = Self::new(size, shards);
        if slack.grain() < 8 {
            slack.reserve_shift = 2;
        }
        slack
    }

    pub(crate) fn resize(&self, size: u64) {
        self.size.store(size, Relaxed);
    }

    #[inline(always)]
    fn limit(&self) -> u64 {
        let size = self.size.load(Relaxed);
        size - (size >> self.reserve_shift)
    }

    /// Shards report in steps of this much.
    #[inline(always)]
    fn grain(&self) -> u64 {
        self.size.load(Relaxed) >> (self.shard_bits + self.reserve_shift)
    }

    #[inline(always)]
    fn outstanding(&self) -> u64 {
        let Totals { charged, freed, .. } = &*self.totals;
        lead(charged.load(Relaxed), freed.load(Relaxed))
    }

    #[inline(always)]
    pub(crate) fn is_exceeded(&self) -> bool {
        self.outstanding() > self.limit()
    }

    /// Charges for an entry that has to go, and returns the outstanding total if it reported.
    #[inline(always)]
    pub(crate) fn charge(&self, tab: &mut Tab, weight: u64) -> Option<u64> {
        tab.unreported += weight;
        (tab.unreported >= self.grain()).then(|| {
            let amount = mem::take(&mut tab.unreported);
            tab.unsettled += amount;
            let before = self.totals.charged.fetch_add(amount, Relaxed);
            lead(before.wrapping_add(amount), self.totals.freed.load(Relaxed))
        })
    }

    /// Charges for an entry that may stay, if L3 allows. `just_cleared` says that the caller has
    /// seen `clear` succeed and has charged nothing since, which a very large entry needs.
    #[inline(always)]
    pub(crate) fn try_charge(&self, tab: &mut Tab, weight: u64, just_cleared: &mut bool) -> bool {
        let limit = self.limit();
        // To insist that nothing else is outstanding would let other writers starve the caller.
        let is_alone = |total| *just_cleared && weight > limit / 2 && total <= weight + limit / 2;
        let total = self.charge(tab, weight);
        let fits = total.is_none_or(|total| total <= limit || is_alone(total));
        if fits {
            *just_cleared = false;
        } else {
            self.totals.charged.fetch_sub(weight, Relaxed);
            tab.unsettled -= weight;
        }
        fits
    }

    /// Records that what was charged to `tab` has been retired, and says whether it is time to
    /// `poll`, so that nobody finds the slack gone.
    #[inline(always)]
    pub(crate) fn settle(&self, tab: &mut Tab) -> bool {
        if tab.unsettled == 0 {
            return false;
        }
        let amount = mem::take(&mut tab.unsettled);
        // ORDERING: Release pairs with the Acquire in `mark`: a marker that covers this amount is
        // retired after the entries were.
        let before = self.backlog.retired.fetch_add(amount, Release);
        let unmarked = lead(
            before.wrapping_add(amount),
            self.backlog.marked.load(Relaxed),
        );
        unmarked > self.limit() / 4 * 3
    }

    /// Makes sure that a marker covers all that has been retired, and returns that total.
    fn mark(&self) -> u64 {
        // ORDERING: Acquire pairs with the Release in `settle`.
        let covers = self.backlog.retired.load(Acquire);
        if advance(&self.backlog.marked, covers) {
            let ripe = self.ripe.clone();
            nearside_rcu::defer_drop(Marker { ripe, covers });
        }
        covers
    }

    /// Frees what can be freed without waiting, and says whether that reaches the total `goal`.
    /// If anything is freed, `trim` runs before its charges are lifted.
    fn reaches(&self, goal: u64, trim: impl Fn()) -> bool {
        let Totals { freed, freeing, .. } = &*self.totals;
        // Writers who wait for the slack only read its line.
        let is_due = lead(goal, freed.load(Relaxed)) > 0 && !freeing.load(Relaxed);
        // ORDERING: Acquire pairs with the Release below: the last writer's garbage is gone.
        if is_due && (freeing.compare_exchange(false, true, Acquire, Relaxed)).is_ok() {
            // A dropped marker shows that older garbage is ready. This frees it, on every thread.
            nearside_rcu::reclaim();
            // ORDERING: Acquire pairs with the Release in `advance`.
            let ripe = self.ripe.load(Acquire);
            if lead(ripe, freed.load(Relaxed)) > 0 {
                trim();
                advance(freed, ripe);
            }
            // ORDERING: Release pairs with the Acquire above.
            freeing.store(false, Release);
        }
        lead(goal, freed.load(Relaxed)) == 0
    }

    /// Frees what can be freed without waiting. The caller holds no lock and no guard.
    #[cold]
    pub(crate) fn poll(&self, trim: impl Fn()) {
        self.reaches(self.mark(), trim);
    }

    /// Tries to free all that has been retired so far, and says whether it did. The caller holds
    /// no lock and no guard.
    #[cold]
    pub(crate) fn clear(&self, trim: impl Fn()) -> bool {
        let goal = self.mark();
        let mut backoff = Backoff::new();
        let mut pauses = if self.stalled.load(Relaxed) {
            0
        } else {
            PATIENCE
        };
        let cleared = loop {
            let cleared = self.reaches(goal, &trim);
            if cleared || pauses == 0 {
                break cleared;
            }
            pauses -= 1;
            backoff.wait();
        };
        if self.stalled.load(Relaxed) == cleared {
            self.stalled.store(!cleared, Relaxed);
        }
        cleared
    }

    /// Runs `flush`, which frees all garbage if it succeeds, and lifts the charges for it.
    pub(crate) fn flush_with<E>(&self, flush: impl FnOnce() -> Result<(), E>) -> Result<(), E> {
        // ORDERING: Acquire pairs with the Release in `settle`.
        let goal = self.backlog.retired.load(Acquire);
        flush()?;
        advance(&self.backlog.marked, goal);
        advance(&self.totals.freed, goal);
        self.stalled.store(false, Relaxed);
        Ok(())
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_very_large_entry_does_not_follow_its_writers_small_ones() {
        let (slack, tab, just_cleared) = (Slack::new(800, 1), &mut Tab::default(), &mut true);
        assert!(slack.try_charge(tab, 300, just_cleared));
        assert!(!slack.try_charge(tab, 800, just_cleared));
        slack.settle(tab);
        slack.flush_with(|| Ok::<_, ()>(())).unwrap();
        assert!(slack.try_charge(tab, 800, &mut true));
    }

    #[test]
    fn of_two_writers_who_have_cleared_only_one_charges_a_very_large_entry() {
        let slack = Slack::new(800, 2);
        let charged = [(); 2].map(|()| slack.try_charge(&mut Tab::default(), 800, &mut true));
        assert_eq!(charged, [true, false]);
    }
}
