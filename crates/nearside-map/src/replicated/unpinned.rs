//! The calls that need no view: each opens a guard for itself and returns a `Ref` or a clone.

use std::hash::{BuildHasher, Hash};
use std::{iter, ptr};

use nearside_rcu::{Ref, pin};

use super::tables::{Local, Tables};
use super::{ReplicatedMap, ReplicatedMapRef};
use crate::Equivalent;
use crate::shards::Cursor;

impl<'map, K, V, S> ReplicatedMapRef<'map, K, V, S> {
    /// Keeps the entry that `find` returns beyond this view.
    #[inline(always)]
    fn keep(&self, find: impl FnOnce(&Self) -> Option<&(K, V)>) -> Option<Ref<'map, V>> {
        // SAFETY: every caller below returns an entry that the view's table lent under its guard.
        let entry = unsafe { self.map.tables.hold(find(self)?, &self.guard) };
        Some(Ref::map(entry, |(_, value)| value))
    }
}

impl<K, V, S> ReplicatedMap<K, V, S> {
    /// The entries of the nearest replica, each in a [`Ref`]. No guard is held between steps, so
    /// the iterator may be slow, be sent to another thread, or live across an `.await`.
    ///
    /// Each key that is present throughout comes exactly once. The iterator reads one shard at
    /// a time, so a value may have been replaced since. [`ReplicatedMapRef::iter`] is faster.
    pub fn iter(&self) -> impl Iterator<Item = Ref<'_, (K, V)>> {
        let (local, mut cursor, mut held) = (self.tables.local(), Cursor::START, Vec::new());
        iter::from_fn(move || {
            while held.is_empty() {
                let guard = pin();
                // SAFETY: the table has just lent it under this guard.
                let hold = |entry: &_| held.push(unsafe { self.tables.hold(entry, &guard) });
                if !local.visit_shard(&mut cursor, &guard, hold) {
                    break;
                }
            }
            held.pop()
        })
    }
}

impl<K, V, S> ReplicatedMap<K, V, S>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Send + Sync + 'static,
    S: BuildHasher,
{
    /// The value for `key`, from the nearest replica.
    #[inline(always)]
    pub fn get<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> Option<Ref<'_, V>> {
        let (hash, is_it) = (self.hash(key), |entry: &(K, V)| key.equivalent(&entry.0));
        match self.tables.local() {
            Local::Only(table) => Some(Ref::map(table.find_ref(hash, is_it)?, |it| &it.1)),
            Local::Replica(table) => {
                let found = table.find_ref(hash, |it| is_it(&it.entry))?;
                Some(Ref::map(found, |it| &it.entry.1))
            }
        }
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

    /// Removes `key` from every replica, and returns its value.
    pub fn remove<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> Option<Ref<'_, V>> {
        self.pin()
            .keep(|view| view.take_if(key, |_| true).unwrap_or(None))
    }

    /// Removes from every replica the entries for which `keep` is false, one by one.
    ///
    /// `keep` sees the nearest replica only. It may be asked again about a key that is written
    /// meanwhile, and keys inserted meanwhile may be missed.
    pub fn retain(&self, mut keep: impl FnMut(&K, &V) -> bool) {
        let (mut replica, mut cursor) = (None, Cursor::START);
        loop {
            // A guard for each shard, so that what is removed is freed along the way.
            let view = self.pin();
            view.choice.set(replica);
            let judge = |entry: &(K, V)| {
                if !keep(&entry.0, &entry.1) {
                    _ = view.take_if(&entry.0, |now| ptr::eq(now, entry) || !keep(&now.0, &now.1));
                }
            };
            if !view.local().visit_shard(&mut cursor, &view.guard, judge) {
                break;
            }
            replica = view.choice.get();
        }
        // An entry that we never saw, because a write had taken it from our replica, may still
        // be in the others.
        if let Tables::Many(_, locks) = &self.tables {
            locks.wait_for_all();
        }
    }

    /// Removes every entry, one by one, and keeps the tables. Keys inserted meanwhile may stay.
    pub fn clear(&self) {
        self.retain(|_, _| false);
    }
}

impl<K, V, S> ReplicatedMap<K, V, S>
where
    K: Clone + Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
    S: BuildHasher,
{
    /// Stores `value` for `key` in every replica, and returns the value that it replaced. The
    /// stored key is replaced too.
    #[inline]
    pub fn insert(&self, key: K, value: V) -> Option<Ref<'_, V>> {
        self.pin().keep(|view| view.replace(key, value))
    }

    /// The value for `key`, which is `make()` if the key was absent. A hit is only a read.
    ///
    /// `make` runs outside any guard, so it may be slow. Threads that race may each call theirs;
    /// all get the one value that is kept.
    #[inline]
    pub fn get_or_insert_with(&self, key: K, make: impl FnOnce() -> V) -> Ref<'_, V> {
        self.get(&key).unwrap_or_else(|| {
            let value = make();
            let kept = self
                .pin()
                .keep(|view| match view.insert_if_absent(key, value) {
                    Ok(stored) => Some(stored.new),
                    Err(refused) => refused.found,
                });
            kept.expect("one of the two is there")
        })
    }

    /// Replaces the value for `key`, if it is present, by `update(&value)`, atomically, and
    /// returns the new value. `update` runs inside a guard, and again if another write of that
    /// key comes first.
    pub fn update(&self, key: K, update: impl Fn(&V) -> V) -> Option<Ref<'_, V>> {
        self.pin().keep(|view| view.change(key, update, None))
    }
}
