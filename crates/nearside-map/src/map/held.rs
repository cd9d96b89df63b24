//! The calls that need no guard. Each holds back only the entries that it returns in a `Ref`.

use std::hash::{BuildHasher, Hash};
use std::ptr;

use nearside_rcu::Ref;

use super::base::HashMap;
use super::iter::Refs;
use super::outcomes::{Computed, TryInsertError, removed_absent_key};
use crate::Equivalent;
use crate::table::{Change, Operation, Walk};

#[inline(always)]
fn value_of<K, V>(entry: Ref<'_, (K, V)>) -> Ref<'_, V> {
    Ref::map(entry, |entry| &entry.1)
}

impl<K, V, S> HashMap<K, V, S> {
    /// The entries, each in a [`Ref`]. Between steps the iterator holds back no entry, so it may
    /// be slow, be sent to another thread, or live across an `.await`.
    ///
    /// Each key that is present throughout comes exactly once, with a value that it had during the
    /// iteration. Other keys may come any number of times. A view's iterator is faster.
    ///
    /// ```
    /// let stock = nearside_map::HashMap::from([("bolts", 10), ("nuts", 5)]);
    /// assert_eq!(stock.iter().map(|entry| entry.1).sum::<u32>(), 15);
    /// ```
    pub fn iter(&self) -> Refs<'_, K, V, S> {
        self.into_iter()
    }
}

impl<K, V, S> HashMap<K, V, S>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Send + Sync + 'static,
    S: BuildHasher,
{
    /// The value for `key`.
    ///
    /// ```
    /// let ports = nearside_map::HashMap::from([("http".to_owned(), 80)]);
    /// let http = ports.get("http").unwrap();
    /// ports.remove("http");
    /// assert_eq!(*http, 80);
    /// ```
    #[inline(always)]
    pub fn get<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> Option<Ref<'_, V>> {
        self.get_entry(key).map(value_of)
    }

    /// The stored key and the value for `key`.
    #[inline(always)]
    pub fn get_entry<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> Option<Ref<'_, (K, V)>> {
        (self.table.by_hazard()).find(self.hash(key), move |entry| key.equivalent(&entry.0))
    }

    /// A clone of the value for `key`.
    #[inline(always)]
    pub fn get_cloned<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> Option<V>
    where
        V: Clone,
    {
        self.get_entry(key).map(|entry| entry.1.clone())
    }

    /// Whether `key` is present.
    #[inline(always)]
    pub fn contains_key<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> bool {
        self.get_entry(key).is_some()
    }

    /// Stores `value` for `key`, and returns the value that it replaced. Unlike in std's map, the
    /// stored key is replaced too.
    ///
    /// ```
    /// let owners = nearside_map::HashMap::new();
    /// assert!(owners.insert(7, "ann").is_none());
    /// assert_eq!(owners.insert(7, "bob").as_deref(), Some(&"ann"));
    /// ```
    #[inline(always)]
    pub fn insert(&self, key: K, value: V) -> Option<Ref<'_, V>> {
        let write = self.for_insert(self.table.by_hazard(), &key);
        write.insert(key, value).map(value_of)
    }

    /// Inserts `value` if `key` is absent, and returns it.
    ///
    /// ```
    /// let owners = nearside_map::HashMap::from([(7, "ann")]);
    /// let refusal = owners.try_insert(7, "bob").unwrap_err();
    /// assert_eq!((*refusal.current, refusal.not_inserted), ("ann", "bob"));
    /// ```
    ///
    /// # Errors
    /// Gives the value back, with the current one, if the key is present.
    #[inline]
    pub fn try_insert(&self, key: K, value: V) -> Result<Ref<'_, V>, TryInsertError<'_, V>> {
        let write = self.for_insert(self.table.by_hazard(), &key);
        let refuse = |(current, not_inserted)| TryInsertError {
            current: value_of(current),
            not_inserted,
        };
        write.try_insert(key, value).map(value_of).map_err(refuse)
    }

    /// Inserts `make()` if `key` is absent, and returns it. Threads that race may each call their
    /// `make`; one value is kept.
    ///
    /// # Errors
    /// Returns the current value if the key is present.
    #[inline]
    pub fn try_insert_with(
        &self,
        key: K,
        make: impl FnOnce() -> V,
    ) -> Result<Ref<'_, V>, Ref<'_, V>> {
        let write = self.for_insert(self.table.by_hazard(), &key);
        (write.try_insert_with(key, make).map(value_of)).map_err(value_of)
    }

    /// The value for `key`, which is `value` if the key was absent.
    #[inline]
    pub fn get_or_insert(&self, key: K, value: V) -> Ref<'_, V> {
        self.get_or_insert_with(key, || value)
    }

    /// The value for `key`, which is `make()` if the key was absent.
    ///
    /// Threads that race may each call their `make`; all get the one value that is kept. To have
    /// it called once, use a [`LockMap`](crate::LockMap).
    #[inline]
    pub fn get_or_insert_with(&self, key: K, make: impl FnOnce() -> V) -> Ref<'_, V> {
        let (Ok(value) | Err(value)) = self.try_insert_with(key, make);
        value
    }

    /// Replaces the value for `key`, if it is present, by `update(&value)`, atomically, and
    /// returns the new value. `update` runs again if another write to the key comes first.
    #[inline]
    pub fn update(&self, key: K, update: impl Fn(&V) -> V) -> Option<Ref<'_, V>> {
        let write = self.for_change(self.table.by_hazard(), self.hash(&key));
        write.update(key, update, None::<fn() -> V>).map(value_of)
    }

    /// Like [`update`](Self::update), but borrows the key, and clones the stored one if it is there.
    ///
    /// ```
    /// let stock = nearside_map::HashMap::from([("bolts".to_owned(), 10)]);
    /// assert_eq!(stock.update_by_ref("bolts", |count| count - 1).as_deref(), Some(&9));
    /// assert!(stock.update_by_ref("nuts", |count| count - 1).is_none());
    /// ```
    #[inline]
    pub fn update_by_ref<Q>(&self, key: &Q, update: impl Fn(&V) -> V) -> Option<Ref<'_, V>>
    where
        Q: Equivalent<K> + Hash + ?Sized,
        K: Clone,
    {
        let write = self.for_change(self.table.by_hazard(), self.hash(key));
        write.update_borrowed(key, update).map(value_of)
    }

    /// Like [`update`](Self::update), but inserts `value` if the key is absent.
    #[inline]
    pub fn update_or_insert(&self, key: K, update: impl Fn(&V) -> V, value: V) -> Ref<'_, V> {
        self.update_or_insert_with(key, update, || value)
    }

    /// Like [`update`](Self::update), but inserts `make()` if the key is absent.
    #[inline]
    pub fn update_or_insert_with(
        &self,
        key: K,
        update: impl Fn(&V) -> V,
        make: impl FnOnce() -> V,
    ) -> Ref<'_, V> {
        let write = self.for_insert(self.table.by_hazard(), &key);
        value_of(
            write
                .update(key, update, Some(make))
                .expect("it always stores"),
        )
    }

    /// Inserts, replaces or removes the entry for `key` as `compute` decides, atomically.
    /// `compute` runs again if another write to the key comes first.
    ///
    /// ```
    /// use nearside_map::{Computed, HashMap, Operation};
    ///
    /// let leases = HashMap::from([("db1", 1)]);
    /// let release = |entry: Option<(&&str, &u32)>| match entry {
    ///     Some((_, 1)) => Operation::Remove,
    ///     Some((_, count)) => Operation::Insert(count - 1),
    ///     None => Operation::Abort("not leased"),
    /// };
    /// assert!(matches!(leases.compute("db1", release), Computed::Removed(_)));
    /// assert_eq!(leases.compute("db1", release), Computed::Aborted("not leased"));
    /// ```
    ///
    /// # Panics
    /// If `compute` returns [`Operation::Remove`] for a key that is absent.
    #[inline]
    pub fn compute<T>(
        &self,
        key: K,
        mut compute: impl FnMut(Option<(&K, &V)>) -> Operation<V, T>,
    ) -> Computed<'_, K, V, T> {
        let write = self.for_insert(self.table.by_hazard(), &key);
        match write.compute(key, |spot, _| compute(spot.get().map(|it| (&it.0, &it.1)))) {
            Ok(Change { old, new }) => match (old, new) {
                (None, Some(new)) => Computed::Inserted(new),
                (Some(old), Some(new)) => Computed::Updated { old, new },
                (Some(old), None) => Computed::Removed(old),
                (None, None) => removed_absent_key(),
            },
            Err(reason) => Computed::Aborted(reason),
        }
    }

    /// Removes `key`, and returns its value.
    #[inline]
    pub fn remove<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> Option<Ref<'_, V>> {
        self.remove_entry(key).map(value_of)
    }

    /// Removes `key`, and returns the stored key and its value.
    #[inline]
    pub fn remove_entry<Q: Equivalent<K> + Hash + ?Sized>(
        &self,
        key: &Q,
    ) -> Option<Ref<'_, (K, V)>> {
        self.remove_if(key, |_, _| true).unwrap_or(None)
    }

    /// Removes `key` if `should_remove` holds for its entry, atomically, and returns the entry.
    /// The closure runs again if the entry is replaced meanwhile.
    ///
    /// ```
    /// let sessions = nearside_map::HashMap::from([(1, "idle"), (2, "busy")]);
    /// assert!(sessions.remove_if(&1, |_, state| *state == "idle").is_ok());
    /// assert_eq!(sessions.remove_if(&2, |_, state| *state == "idle").unwrap_err().1, "busy");
    /// ```
    ///
    /// # Errors
    /// Returns the entry that `should_remove` refused.
    #[inline]
    #[expect(clippy::type_complexity, reason = "it has the shape of papaya's")]
    pub fn remove_if<Q: Equivalent<K> + Hash + ?Sized>(
        &self,
        key: &Q,
        mut should_remove: impl FnMut(&K, &V) -> bool,
    ) -> Result<Option<Ref<'_, (K, V)>>, Ref<'_, (K, V)>> {
        let write = self.for_change(self.table.by_hazard(), self.hash(key));
        write.remove_if(key, |entry| should_remove(&entry.0, &entry.1))
    }

    /// Removes the entries for which `keep` is false, one by one, and drops those that nobody holds.
    ///
    /// An entry is removed only if `keep` has refused that very entry, so `keep` may be asked
    /// again about a key that is written meanwhile. Keys inserted meanwhile may be missed.
    pub fn retain(&self, mut keep: impl FnMut(&K, &V) -> bool) {
        let mut walk = Walk::new(&self.table);
        while let Some((entry, hash)) = walk.next(&self.rehash()) {
            if !keep(&entry.0, &entry.1) {
                let is_refused = |now: &(K, V)| ptr::eq(now, &*entry) || !keep(&now.0, &now.1);
                let write = self.for_change(self.table.by_hazard(), hash);
                let removed = write.remove_if(&entry.0, is_refused);
                // In this order, nothing holds the entry when it is retired.
                drop((entry, removed));
            }
        }
        self.table.domain().collect();
    }

    /// Removes every entry, one by one, and drops those that nobody holds. It keeps the tables.
    /// Keys inserted meanwhile may stay.
    pub fn clear(&self) {
        self.table.by_hazard().clear(&self.rehash());
    }
}
