//! Lookups.
//!
//! Progress: wait-free. A hit takes no lock and performs no atomic read-modify-write. It writes
//! the thread's own guard, counter and hazard slot, and the entry only if that is not warm.
//!
//! Model: `loom_hit_against_evict`.

use equivalent::Equivalent;

use crate::counters::Outcome;
use crate::entry::{Entry, Kind};
use crate::lookup::Lookup;
use crate::reference::Ref;
use crate::shard::Core;
use crate::store::{Held, Shared};

impl<K: Shared, V: Shared> Core<K, V> {
    #[inline(always)]
    pub(crate) fn get<Q: Equivalent<K> + ?Sized>(&self, hash: u64, key: &Q) -> Lookup<Ref<'_, V>> {
        let guard = nearside_rcu::pin();
        let entry = self
            .store
            .find_plain(hash, |entry| key.equivalent(&entry.key), &guard);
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
            None if self.store.replicas.is_none() => {
                self.lookups.count(Outcome::Miss, &guard);
                Lookup::Unknown
            }
            None => {
                drop(guard);
                self.counted(self.use_entry_out_of_line(hash, key))
            }
        }
    }

    /// Counts a lookup that has found `entry`.
    #[inline(always)]
    pub(crate) fn counted<'c>(&self, entry: Option<Held<'c, K, V>>) -> Lookup<Ref<'c, V>> {
        self.count(entry.as_deref().map(Entry::kind));
        lookup_of(entry)
    }

    fn count(&self, found: Option<Kind>) {
        self.lookups.count(Outcome::of(found), &nearside_rcu::pin());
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
            .store
            .find(hash, |entry| key.equivalent(&entry.key), &guard)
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
        match &self.store.replicas {
            Some(replicas) => self.use_replica(replicas, hash, key),
            None => self.hold_if(hash, key, |entry| self.expiry.try_use(entry).is_some()),
        }
    }

    #[cold]
    fn use_entry_out_of_line<Q>(&self, hash: u64, key: &Q) -> Option<Held<'_, K, V>>
    where
        Q: Equivalent<K> + ?Sized,
    {
        self.use_entry(hash, key)
    }

    pub(crate) fn peek<Q: Equivalent<K> + ?Sized>(&self, hash: u64, key: &Q) -> Lookup<Ref<'_, V>> {
        lookup_of(self.hold_if(hash, key, |entry| self.expiry.is_live(entry)))
    }
}

#[inline(always)]
fn lookup_of<K, V>(entry: Option<Held<'_, K, V>>) -> Lookup<Ref<'_, V>> {
    match entry.map(Ref::to_value) {
        Some(Some(value)) => Lookup::Found(value),
        Some(None) => Lookup::Absent,
        None => Lookup::Unknown,
    }
}
