//! Changing the budgets, and catching up with what other calls do a little at a time.

use std::mem;

use nearside_rcu::FlushError;

use crate::budget::{Unit, setting_of};
use crate::cache::Cache;
use crate::entry::Kind;
use crate::error::BudgetError;
use crate::store::Store;
use crate::write::{Deferred, Writer};

/// How many buckets expire, or entries are evicted, in one hold of a lock.
const BATCH: usize = 64;

/// Upkeep and budgets. A raised budget applies at once. After a lowered one the cache stops growing,
/// shrinks as it is written, and is within the budget when [`flush`](Self::flush) returns.
impl<K, V, S> Cache<K, V, S> {
    /// Removes what has expired, evicts down to a lowered budget, and drops the values that have left
    /// the cache and that no [`Ref`](crate::Ref) holds. It passes over a shard that is locked, and
    /// waits for no reader, loader or listener of another thread.
    ///
    /// Lookups and writes do the same a little at a time. Call this on a timer if the listener must
    /// hear of an expiry while the cache is idle.
    pub fn upkeep(&self) {
        self.store.catch_up(false);
    }

    /// Like [`upkeep`](Self::upkeep), but it waits for every shard, and for destructors that other
    /// threads are running.
    ///
    /// # Errors
    /// Those of [`nearside_rcu::flush`], such as that the caller holds a guard.
    pub fn flush(&self) -> Result<(), FlushError> {
        self.store.catch_up(true);
        nearside_rcu::flush()
    }

    /// Changes the budget of a cache that was built with [`max_entries`](crate::Builder::max_entries).
    ///
    /// # Errors
    /// If it was not, or if the pinned entries would not fit.
    pub fn set_max_entries(&self, entries: usize) -> Result<(), BudgetError> {
        self.store.resize(Kind::Found, Unit::Entries, entries)
    }

    /// Changes the budget of a cache that was built with [`max_bytes`](crate::Builder::max_bytes).
    ///
    /// # Errors
    /// If it was not, or if the pinned entries would not fit.
    pub fn set_max_bytes(&self, bytes: usize) -> Result<(), BudgetError> {
        self.store.resize(Kind::Found, Unit::Bytes, bytes)
    }

    /// Changes the budget of a cache that was built with [`max_weight`](crate::Builder::max_weight).
    ///
    /// # Errors
    /// If it was not, or if the pinned entries would not fit.
    pub fn set_max_weight(&self, weight: usize) -> Result<(), BudgetError> {
        self.store.resize(Kind::Found, Unit::Weight, weight)
    }

    /// Changes a negative budget that counts entries.
    ///
    /// # Errors
    /// If it counts bytes.
    pub fn set_max_negative_entries(&self, entries: usize) -> Result<(), BudgetError> {
        self.store.resize(Kind::Absent, Unit::Entries, entries)
    }

    /// Changes a negative budget that counts bytes.
    ///
    /// # Errors
    /// If it counts entries.
    pub fn set_max_negative_bytes(&self, bytes: usize) -> Result<(), BudgetError> {
        self.store.resize(Kind::Absent, Unit::Bytes, bytes)
    }
}

/// Removes a batch of what has expired, and says whether there may be more.
fn expire_batch(writer: &mut Writer<'_, '_>) -> bool {
    (0..BATCH).all(|_| writer.expire())
}

impl Store {
    fn resize(&self, kind: Kind, unit: Unit, limit: usize) -> Result<(), BudgetError> {
        let (budget, setting) = (self.budget(kind), setting_of(kind, unit));
        if budget.unit != unit {
            let built_with = setting_of(kind, budget.unit);
            return Err(BudgetError::WrongUnit {
                setting,
                built_with,
            });
        }
        budget.resize(limit, setting)?;
        if budget.is_overdrawn() {
            // Shards could go on growing with what they leased under the old limit.
            self.recall_leases(kind);
        }
        Ok(())
    }

    fn recall_leases(&self, kind: Kind) {
        let budget = self.budget(kind);
        budget.declare_dry();
        for shard in &self.shards {
            budget.give(mem::take(
                &mut shard.state.lock().parts[kind as usize].spare,
            ));
        }
    }

    /// Does `work` in one shard, and then what it deferred. `None` if it may not wait for the lock.
    fn in_shard(
        &self,
        index: usize,
        now: u64,
        waits: bool,
        work: impl FnOnce(&mut Writer<'_, '_>) -> bool,
    ) -> Option<bool> {
        if waits {
            Some(work(&mut Deferred::new(self).lock(index, now)))
        } else {
            Some(work(&mut Deferred::hurried(self).try_lock(index, now)?))
        }
    }

    /// A lookup's share of the upkeep: one batch of what has expired, in whichever shards.
    #[cold]
    pub(crate) fn tend(&self, first: usize) {
        let (now, mut steps) = (self.expiry.now(), 0..BATCH);
        for index in (first..self.shards.len()).chain(0..first) {
            if self.shards[index].summary.earliest_deadline() <= now {
                let expire = |writer: &mut Writer<'_, '_>| steps.all(|_| writer.expire());
                if self.in_shard(index, now, false, expire) == Some(true) {
                    return self.expiry.hurry_upkeep();
                }
            }
        }
    }

    fn catch_up(&self, waits: bool) {
        self.domain.check_copy();
        let now = self.expiry.now();
        for (index, shard) in self.shards.iter().enumerate() {
            if waits || shard.summary.earliest_deadline() <= now {
                while self.in_shard(index, now, waits, expire_batch) == Some(true) {}
            }
        }
        for kind in Kind::BOTH {
            // Evicting from the fullest shard keeps them even.
            while self.budget(kind).is_overdrawn() {
                let (index, entries) = self.fullest_shard(kind, None);
                let evict = |writer: &mut Writer<'_, '_>| {
                    writer.pay_off(kind, (entries / 16).clamp(1, BATCH))
                };
                match self.in_shard(index, now, waits, evict) {
                    Some(true) => {}
                    _ if waits => self.recall_leases(kind),
                    _ => break,
                }
            }
        }
        self.domain.collect();
        self.trim();
    }
}
