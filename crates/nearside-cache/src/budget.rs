//! One budget for the whole cache, leased to its shards.
//!
//! While there is plenty, a shard leases more than it needs, in proportion to what is left, and
//! so seldom touches the pool.
//! When the pool first runs dry the spare leases are recalled, so that nothing is evicted while
//! there is room anywhere, except in a shard that was locked at the time. From then on a shard pays for
//! a new entry with its own victims, and again leaves the pool alone.
//!
//! Room that an invalidation frees in a full cache goes through the pool, so that any shard can
//! use it. Once writers have raced for the last of it, the cache is both too small and busy, and
//! shards keep a little for themselves instead.
//!
//! # Invariants
//! - ACCOUNTED: `limit` = `free` + the weight of all resident entries + all spare leases.
//!   `free` is negative only after the limit has been lowered; until then the bound holds.
//! - PINS_FIT: `pinned` never exceeds `limit`.
//!
//! These are amounts, and publish no memory: shard locks order the entries themselves.
//!
//! Models: `loom_budget_holds_across_shards`, `loom_pins_against_a_lowered_budget`.

use std::mem;

use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::atomic::{AtomicBool, AtomicI64};
use nearside_sync::unmodelled::{self, AtomicU64};
use nearside_sync::{CachePadded, Mutex};

use crate::entry::Kind;
use crate::error::BudgetError;

/// Budgets are cut down to this, which leaves room for sums.
pub(crate) const LARGEST: u64 = 1 << 60;

/// What a budget counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    Entries,
    Bytes,
    /// Whatever the weigher says, with nothing added.
    Weight,
}

/// The builder's name for a budget.
pub(crate) fn setting_of(kind: Kind, unit: Unit) -> &'static str {
    match (kind, unit) {
        (Kind::Found, Unit::Entries) => "max_entries",
        (Kind::Found, Unit::Bytes) => "max_bytes",
        (Kind::Found, Unit::Weight) => "max_weight",
        (Kind::Absent, Unit::Bytes) => "max_negative_bytes",
        (Kind::Absent, _) => "max_negative_entries",
    }
}

#[derive(Debug)]
pub(crate) struct Budget {
    pub(crate) unit: Unit,
    limit: AtomicU64,
    /// The weight of the entries that cannot be evicted.
    pinned: AtomicU64,
    /// Held to raise `pinned` or to change `limit` (PINS_FIT).
    terms: Mutex<()>,
    /// The logarithm of the number of shards.
    shard_bits: u32,
    dry: AtomicBool,
    /// Whether a writer has lost a race for the last room since the pool ran dry.
    contested: unmodelled::AtomicBool,
    free: CachePadded<AtomicI64>,
}

impl Budget {
    pub(crate) fn new(unit: Unit, limit: usize, shards: usize) -> Self {
        let limit = (limit as u64).min(LARGEST);
        Self {
            unit,
            limit: AtomicU64::new(limit),
            pinned: AtomicU64::new(0),
            terms: Mutex::new(()),
            shard_bits: shards.ilog2(),
            dry: AtomicBool::new(false),
            contested: false.into(),
            free: CachePadded::new(AtomicI64::new(limit as i64)),
        }
    }

    #[inline]
    pub(crate) fn limit(&self) -> u64 {
        self.limit.load(Relaxed)
    }

    /// Changes the limit, unless the pinned entries would not fit in it.
    pub(crate) fn resize(&self, limit: usize, setting: &'static str) -> Result<(), BudgetError> {
        let limit = (limit as u64).min(LARGEST);
        let _terms = self.terms.lock();
        let pinned = self.pinned.load(Relaxed);
        if pinned > limit {
            return Err(BudgetError::BelowPinned { setting, pinned });
        }
        let change = limit as i64 - self.limit.swap(limit, Relaxed) as i64;
        self.add(change);
        Ok(())
    }

    /// Whether evictions could make room for `weight`, once `unpinned` is no longer pinned.
    #[inline]
    pub(crate) fn could_hold(&self, weight: u64, unpinned: u64) -> bool {
        weight + self.pinned.load(Relaxed) <= self.limit() + unpinned
    }

    /// Exchanges a pinned weight of `old` for one of `new`, if PINS_FIT allows.
    pub(crate) fn repin(&self, old: u64, new: u64) -> bool {
        let _terms = self.terms.lock();
        let fits = self.could_hold(new, old);
        if fits {
            self.pinned.fetch_add(new.wrapping_sub(old), Relaxed);
        }
        fits
    }

    #[inline]
    pub(crate) fn unpin(&self, weight: u64) {
        if weight > 0 {
            self.pinned.fetch_sub(weight, Relaxed);
        }
    }

    /// Whether the pool has run out, and has not been much refilled since.
    #[inline]
    pub(crate) fn is_dry(&self) -> bool {
        self.dry.load(Relaxed)
    }

    /// Whether it is dry, with nothing in the pool and nothing owed to it.
    #[inline]
    pub(crate) fn is_just_full(&self) -> bool {
        self.is_dry() && self.free.load(Relaxed) == 0
    }

    /// Ends spare leases. The caller goes on to recall those that are out.
    pub(crate) fn declare_dry(&self) {
        if !self.is_dry() {
            self.contested.store(false, Relaxed);
        }
        self.dry.store(true, Relaxed);
    }

    /// Whether more is in use than a lowered limit allows.
    #[inline]
    pub(crate) fn is_overdrawn(&self) -> bool {
        self.free.load(Relaxed) < 0
    }

    #[inline]
    pub(crate) fn has_room(&self) -> bool {
        self.free.load(Relaxed) > 0
    }

    /// The most that can be in use now.
    pub(crate) fn ceiling(&self) -> u64 {
        self.limit() + self.free.load(Relaxed).min(0).unsigned_abs()
    }

    /// How much a shard may keep that it is not using.
    #[inline]
    fn allowance(&self) -> u64 {
        // A full cache's victims seldom weigh just what is needed: the odd bytes stay put.
        let exact = self.unit != Unit::Bytes && self.is_dry() && !self.contested.load(Relaxed);
        match u64::try_from(self.free.load(Relaxed)) {
            Ok(free) if !exact => (free / 4).max(self.limit() / 128) >> self.shard_bits,
            _ => 0,
        }
    }

    /// Cuts a shard's spare lease if it is more than the shard may keep.
    #[inline]
    pub(crate) fn take_back_surplus(&self, spare: &mut u64) {
        let allowance = self.allowance();
        if *spare > allowance {
            self.give(mem::replace(spare, allowance / 2) - allowance / 2);
        }
    }

    /// Leases out `need` and perhaps some more, or else whatever is left.
    #[inline]
    pub(crate) fn take(&self, need: u64) -> u64 {
        if self.free.load(Relaxed) <= 0 {
            return 0;
        }
        let extra = if self.is_dry() {
            0
        } else {
            self.allowance() / 2
        };
        let share = |free: i64| free.min((need + extra) as i64);
        let rest = |free: i64| (free > 0).then(|| free - share(free));
        let taken = self.free.fetch_update(Relaxed, Relaxed, rest);
        if taken.is_err() {
            self.note_lost_race();
        }
        taken.map_or(0, share) as u64
    }

    #[cold]
    fn note_lost_race(&self) {
        if !self.contested.load(Relaxed) {
            self.contested.store(true, Relaxed);
        }
    }

    #[inline]
    pub(crate) fn give(&self, amount: u64) {
        if amount > 0 {
            self.add(amount as i64);
        }
    }

    fn add(&self, change: i64) {
        let free = self.free.fetch_add(change, Relaxed) + change;
        if free > (self.limit() / 32) as i64 + 1 && self.is_dry() {
            self.dry.store(false, Relaxed);
        }
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    /// What a shard keeps of one entry's room, and what is then in the pool.
    fn free_one(budget: &Budget) -> (u64, u64) {
        let mut spare = 1;
        budget.take_back_surplus(&mut spare);
        (spare, budget.take(1))
    }

    #[test]
    fn shards_keep_room_in_a_full_cache_only_from_a_lost_race_until_a_refill() {
        let budget = Budget::new(Unit::Entries, 2048, 4);
        let run_dry = || {
            budget.take(2048);
            budget.declare_dry();
        };
        budget.note_lost_race();
        run_dry();
        assert_eq!(budget.take(1), 0);
        assert_eq!(free_one(&budget), (0, 1));

        budget.note_lost_race();
        assert_eq!(free_one(&budget), (1, 0));
        let mut spare = 5;
        budget.take_back_surplus(&mut spare);
        assert_eq!((spare, budget.take(5)), (2, 3));

        budget.give(1024);
        run_dry();
        assert_eq!(free_one(&budget), (0, 1));
    }
}
