//! The pinned view, which reads one replica and writes all.

use std::fmt;
use std::hash::{BuildHasher, Hash};

use nearside_rcu::{Guard, pin};

use super::tables::{Choice, Local};
use super::write::{Expect, Outcome, Refused};
use super::{Iter, ReplicatedMap};
use crate::{Equivalent, OccupiedError, RandomState};

/// A [`ReplicatedMap`] under an open guard, with methods like those of
/// [`HashMapRef`](crate::HashMapRef).
///
/// It keeps to the replica that was nearest when it was first used, so a key never goes back to an
/// earlier value within one view. What it lends stays valid until it is dropped.
///
/// ```
/// let map = nearside_map::ReplicatedMap::from([(23, "int4")]);
/// let view = map.pin();
/// assert_eq!(view.get_or_insert(25, "text"), &"text");
/// assert_eq!(view.remove(&23), Some(&"int4"));
/// ```
pub struct ReplicatedMapRef<'map, K, V, S = RandomState> {
    pub(super) map: &'map ReplicatedMap<K, V, S>,
    pub(super) choice: Choice<'map, (K, V)>,
    pub(super) guard: Guard,
}

impl<'map, K, V, S> ReplicatedMapRef<'map, K, V, S> {
    #[inline(always)]
    pub(super) fn new(map: &'map ReplicatedMap<K, V, S>) -> Self {
        let (choice, guard) = (Choice::new(None), pin());
        Self { map, choice, guard }
    }

    #[inline(always)]
    pub(super) fn local(&self) -> Local<'map, (K, V)> {
        self.map.tables.chosen(&self.choice)
    }

    /// The map.
    pub fn map(&self) -> &'map ReplicatedMap<K, V, S> {
        self.map
    }

    /// The number of keys. It is exact when no write is under way.
    pub fn len(&self) -> usize {
        self.local().len()
    }

    /// Whether [`len`](Self::len) is 0.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The entries, in no particular order.
    ///
    /// Each key that is present throughout comes exactly once, with a value that it had during
    /// the iteration. Other keys may or may not come.
    pub fn iter(&self) -> Iter<'_, K, V> {
        Iter::new(self.local(), &self.guard)
    }

    /// The keys, as [`iter`](Self::iter) finds them.
    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.iter().map(|(key, _)| key)
    }

    /// The values, as [`iter`](Self::iter) finds them.
    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.iter().map(|(_, value)| value)
    }
}

impl<K, V, S> ReplicatedMapRef<'_, K, V, S>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Send + Sync + 'static,
    S: BuildHasher,
{
    #[inline(always)]
    pub(super) fn find<Q: Equivalent<K> + ?Sized>(&self, hash: u64, key: &Q) -> Option<&(K, V)> {
        self.local()
            .find(hash, |entry| key.equivalent(&entry.0), &self.guard)
    }

    /// The value for `key`.
    #[inline(always)]
    pub fn get<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> Option<&V> {
        self.get_key_value(key).map(|(_, value)| value)
    }

    /// The stored key and the value for `key`.
    #[inline(always)]
    pub fn get_key_value<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> Option<(&K, &V)> {
        let (key, value) = self.find(self.map.hash(key), key)?;
        Some((key, value))
    }

    /// Whether `key` is present.
    #[inline(always)]
    pub fn contains_key<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> bool {
        self.get(key).is_some()
    }

    /// Removes `key` from every replica, and returns its value.
    pub fn remove<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> Option<&V> {
        self.remove_entry(key).map(|(_, value)| value)
    }

    /// Removes `key` from every replica, and returns the stored key and its value.
    pub fn remove_entry<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> Option<(&K, &V)> {
        self.remove_if(key, |_, _| true).unwrap_or(None)
    }

    /// Removes `key` if `should_remove` holds for its entry, atomically, and returns the entry.
    /// The closure runs again if the entry is replaced meanwhile.
    ///
    /// # Errors
    /// Returns the entry that `should_remove` refused.
    pub fn remove_if<Q: Equivalent<K> + Hash + ?Sized>(
        &self,
        key: &Q,
        mut should_remove: impl FnMut(&K, &V) -> bool,
    ) -> Result<Option<(&K, &V)>, (&K, &V)> {
        match self.take_if(key, |(key, value)| should_remove(key, value)) {
            Ok(removed) => Ok(removed.map(|(key, value)| (key, value))),
            Err((key, value)) => Err((key, value)),
        }
    }

    pub(super) fn take_if<Q: Equivalent<K> + Hash + ?Sized>(
        &self,
        key: &Q,
        mut should_remove: impl FnMut(&(K, V)) -> bool,
    ) -> Result<Option<&(K, V)>, &(K, V)> {
        let hash = self.map.hash(key);
        let mut seen = self.find(hash, key);
        while let Some(entry) = seen.filter(|entry| should_remove(entry)) {
            match self.take(hash, key, entry) {
                Ok(()) => return Ok(Some(entry)),
                Err(found) => seen = found,
            }
        }
        self.leave_unchanged(hash);
        seen.map_or(Ok(None), Err)
    }

    /// See [`ReplicatedMap::retain`].
    pub fn retain(&self, keep: impl FnMut(&K, &V) -> bool) {
        self.map.retain(keep);
    }

    /// See [`ReplicatedMap::clear`].
    pub fn clear(&self) {
        self.map.clear();
    }
}

impl<K, V, S> ReplicatedMapRef<'_, K, V, S>
where
    K: Clone + Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
    S: BuildHasher,
{
    /// Stores `value` for `key` in every replica, and returns the value that it replaced. The
    /// stored key is replaced too.
    #[inline(always)]
    pub fn insert(&self, key: K, value: V) -> Option<&V> {
        self.replace(key, value).map(|(_, value)| value)
    }

    #[inline(always)]
    pub(super) fn replace(&self, key: K, value: V) -> Option<&(K, V)> {
        match self.put(self.map.hash(&key), (key, value), Expect::Anything) {
            Ok(stored) => stored.old,
            Err(_) => unreachable!("the write has no condition"),
        }
    }

    /// Stores `value` for `key` if the key is absent, and returns it.
    ///
    /// # Errors
    /// If the key is present. The error has its value, and gives `value` back.
    pub fn try_insert(&self, key: K, value: V) -> Result<&V, OccupiedError<'_, V>> {
        match self.insert_if_absent(key, value) {
            Ok(stored) => Ok(&stored.new.1),
            Err(Refused { found, entry }) => Err(OccupiedError {
                current: &found.expect("it was not absent").1,
                not_inserted: entry.1,
            }),
        }
    }

    pub(super) fn insert_if_absent(&self, key: K, value: V) -> Outcome<'_, (K, V)> {
        let hash = self.map.hash(&key);
        let (found, entry) = (self.find(hash, &key), (key, value));
        if found.is_none() {
            return self.put(hash, entry, Expect::Just(None));
        }
        self.leave_unchanged(hash);
        Err(Refused { found, entry })
    }

    /// The value for `key`, which is `value` if the key was absent. A hit is only a read.
    pub fn get_or_insert(&self, key: K, value: V) -> &V {
        self.get_or_insert_with(key, || value)
    }

    /// The value for `key`, which is `make()` if the key was absent. A hit is only a read.
    ///
    /// Threads that race may each call their `make`; all get the one value that is kept.
    #[inline]
    pub fn get_or_insert_with(&self, key: K, make: impl FnOnce() -> V) -> &V {
        self.get(&key).unwrap_or_else(|| {
            self.try_insert(key, make())
                .unwrap_or_else(|occupied| occupied.current)
        })
    }

    /// Replaces the value for `key`, if it is present, by `update(&value)`, atomically, and
    /// returns the new value. `update` runs again if another write of that key comes first.
    pub fn update(&self, key: K, update: impl Fn(&V) -> V) -> Option<&V> {
        let (_, value) = self.change(key, update, None)?;
        Some(value)
    }

    /// Like [`update`](Self::update), but stores `value` if the key is absent.
    pub fn update_or_insert(&self, key: K, update: impl Fn(&V) -> V, value: V) -> &V {
        let stored = self.change(key, update, Some(value));
        &stored.expect("there is a value either way").1
    }

    /// Stores what `update` makes of the current value or, if there is none, any `default`.
    /// Returns the new entry.
    pub(super) fn change(
        &self,
        mut key: K,
        update: impl Fn(&V) -> V,
        mut default: Option<V>,
    ) -> Option<&(K, V)> {
        let hash = self.map.hash(&key);
        let mut seen = self.find(hash, &key);
        while let Some(value) = seen.map(|(_, old)| update(old)).or_else(|| default.take()) {
            match self.put(hash, (key, value), Expect::Just(seen)) {
                Ok(stored) => return Some(stored.new),
                Err(Refused { found, entry }) => {
                    if seen.is_none() {
                        // The key may be absent again by the next attempt.
                        default = Some(entry.1);
                    }
                    (seen, key) = (found, entry.0);
                }
            }
        }
        self.leave_unchanged(hash);
        None
    }
}

impl<'a, K, V, S> IntoIterator for &'a ReplicatedMapRef<'_, K, V, S> {
    type Item = (&'a K, &'a V);
    type IntoIter = Iter<'a, K, V>;

    fn into_iter(self) -> Iter<'a, K, V> {
        self.iter()
    }
}

impl<K: fmt::Debug, V: fmt::Debug, S> fmt::Debug for ReplicatedMapRef<'_, K, V, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self).finish()
    }
}
