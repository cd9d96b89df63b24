//! Lookups.
//!
//! Progress: wait-free. A hit takes no lock and performs no atomic read-modify-write. It writes
//! the thread's own guard, counter and hazard slot, and the entry only if that is not warm.
//!
//! Model: `loom_hit_against_evict`.

use equivalent::Equivalent;
use nearside_rcu::Guard;

use crate::entry::{Entry, Kind};
use crate::reference::{Lookup, Ref};
use crate::shard::Core;
use crate::stats::Outcome;
use crate::store::{Held, Shared};

impl<K: Shared, V: Shared> Core<K, V> {
    #[inline(always)]
    fn find<'g, Q>(&'g self, hash: u64, key: &Q, guard: &'g Guard) -> Option<&'g Entry<K, V>>
    where
        Q: Equivalent<K> + ?Sized,
    {
        (self.store).find(hash, |entry| key.equivalent(&entry.key), guard)
    }

    #[inline(always)]
    pub(crate) fn get<Q: Equivalent<K> + ?Sized>(&self, hash: u64, key: &Q) -> Lookup<Ref<'_, V>> {
        let guard = nearside_rcu::pin();
        let entry = self.find(hash, key, &guard);
        let kind = entry.and_then(|entry| self.expiry.try_use(entry));
        match entry.zip(kind) {
            Some((entry, Kind::Found)) => {
                self.lookups.count(Outcome::Hit, &guard);
                // SAFETY: it was found under this guard, and has a value.
                Lookup::Found(unsafe { Ref::to_value_unchecked(self.store.hold(entry, &guard)) })
            }
            Some((_, Kind::Absent)) => {
                self.lookups.count(Outcome::NegativeHit, &guard);
                Lookup::Absent
            }
            None => {
                self.lookups.count(Outcome::Miss, &guard);
                Lookup::Unknown
            }
        }
    }

    #[inline]
    fn hold_if<Q: Equivalent<K> + ?Sized>(
        &self,
        hash: u64,
        key: &Q,
        is_good: impl FnOnce(&Entry<K, V>) -> bool,
    ) -> Option<Held<'_, K, V>> {
        let guard = nearside_rcu::pin();
        let entry = self
            .find(hash, key, &guard)
            .filter(|entry| is_good(entry))?;
        // SAFETY: it was found under this guard.
        Some(unsafe { self.store.hold(entry, &guard) })
    }

    /// The key's entry, with its use recorded but not counted.
    #[inline]
    pub(crate) fn use_entry<Q>(&self, hash: u64, key: &Q) -> Option<Held<'_, K, V>>
    where
        Q: Equivalent<K> + ?Sized,
    {
        self.hold_if(hash, key, |entry| self.expiry.try_use(entry).is_some())
    }

    pub(crate) fn peek<Q: Equivalent<K> + ?Sized>(&self, hash: u64, key: &Q) -> Lookup<Ref<'_, V>> {
        match self.hold_if(hash, key, |entry| self.expiry.is_live(entry)) {
            Some(entry) => Ref::to_value(entry).map_or(Lookup::Absent, Lookup::Found),
            None => Lookup::Unknown,
        }
    }
}
