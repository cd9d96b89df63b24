//! The calls that need no view: each opens a guard for itself and returns a `Ref` or a clone.

use std::hash::{BuildHasher, Hash};
use std::ptr;

use nearside_rcu::Ref;

use super::{HashMap, HashMapRef, Refs};
use crate::Equivalent;
use crate::shards::Cursor;

impl<'map, K, V, S> HashMapRef<'map, K, V, S> {
    /// Keeps the entry that `find` returns beyond this view.
    #[inline(always)]
    fn keep(&self, find: impl FnOnce(&Self) -> Option<&(K, V)>) -> Option<Ref<'map, V>> {
        // SAFETY: every caller below returns an entry that the view's table lent under its guard.
        let entry = unsafe { self.map.table.hold(find(self)?, &self.guard) };
        Some(Ref::map(entry, |entry| &entry.1))
    }
}

impl<K, V, S> HashMap<K, V, S> {
    /// The entries, each in a [`Ref`]. No guard is held between steps, so the iterator may be
    /// slow, be sent to another thread, or live across an `.await`.
    ///
    /// Each key that is present throughout comes exactly once. The iterator reads one shard at
    /// a time, so a value may have been replaced since. [`HashMapRef::iter`] is faster.
    pub fn iter(&self) -> Refs<'_, K, V> {
        Refs::new(&self.table)
    }
}

impl<K, V, S> HashMap<K, V, S>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Send + Sync + 'static,
    S: BuildHasher,
{
    /// The value for `key`.
    #[inline(always)]
    pub fn get<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> Option<Ref<'_, V>> {
        self.get_entry(key)
            .map(|entry| Ref::map(entry, |entry| &entry.1))
    }

    /// The stored key and the value for `key`.
    #[inline(always)]
    pub fn get_entry<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> Option<Ref<'_, (K, V)>> {
        self.table
            .find_ref(self.hash(key), |entry| key.equivalent(&entry.0))
    }

    /// A clone of the value for `key`.
    #[inline]
    pub fn get_cloned<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> Option<V>
    where
        V: Clone,
    {
        self.pin().get(key).cloned()
    }

    /// Whether `key` is present.
    #[inline]
    pub fn contains_key<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> bool {
        self.pin().contains_key(key)
    }

    /// Stores `value` for `key`, and returns the value that it replaced. Unlike in std's map, the
    /// stored key is replaced too.
    #[inline]
    pub fn insert(&self, key: K, value: V) -> Option<Ref<'_, V>> {
        self.pin().keep(|view| view.replace(key, value))
    }

    /// The value for `key`, which is `make()` if the key was absent.
    ///
    /// `make` runs outside any guard, so it may be slow. Threads that race may each call theirs;
    /// all get the one value that is kept.
    #[inline]
    pub fn get_or_insert_with(&self, key: K, make: impl FnOnce() -> V) -> Ref<'_, V> {
        self.get(&key).unwrap_or_else(|| {
            let (hash, value) = (self.hash(&key), make());
            let kept = self.pin().keep(|view| {
                Some(
                    view.insert_if_absent(hash, key, value)
                        .unwrap_or_else(|(current, _)| current),
                )
            });
            kept.expect("one of the two is there")
        })
    }

    /// Replaces the value for `key`, if it is present, by `update(&value)`, atomically, and
    /// returns the new value. `update` runs inside a guard, and again if another write comes
    /// first.
    #[inline]
    pub fn update(&self, key: K, update: impl Fn(&V) -> V) -> Option<Ref<'_, V>> {
        self.pin().keep(|view| view.update_entry(key, update))
    }

    /// Removes `key`, and returns its value.
    #[inline]
    pub fn remove<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> Option<Ref<'_, V>> {
        self.pin()
            .keep(|view| view.take_if(key, |_| true).ok().flatten())
    }

    /// Removes the entries for which `keep` is false, one by one.
    ///
    /// An entry is removed only if `keep` has refused that very entry, so `keep` may be asked
    /// again about a key that is written meanwhile. Keys inserted meanwhile may be missed.
    pub fn retain(&self, mut keep: impl FnMut(&K, &V) -> bool) {
        let mut cursor = Cursor::START;
        loop {
            // A guard for each shard, so that what is removed is freed along the way.
            let view = self.pin();
            let Some(entries) = self.table.next_shard(&mut cursor, &view.guard) else {
                return;
            };
            for entry in entries {
                if !keep(&entry.0, &entry.1) {
                    _ = view.take_if(&entry.0, |now| ptr::eq(now, entry) || !keep(&now.0, &now.1));
                }
            }
        }
    }

    /// Removes every entry, one by one, and keeps the tables. Keys inserted meanwhile may stay.
    pub fn clear(&self) {
        self.retain(|_, _| false);
    }
}
