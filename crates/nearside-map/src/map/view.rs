//! The pinned view: lookups, plain inserts and removals.

use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::marker::PhantomData;
use std::mem::needs_drop;

use nearside_rcu::{Guard, pin};

use super::{HashMap, Iter, Keys, Values};
use crate::pipeline::{Lookup, Pipeline};
use crate::table::{Fresh, Spot};
use crate::{Equivalent, RandomState};

/// A [`HashMap`] under an open guard. Its methods have the names and signatures of papaya's.
///
/// It sees other threads' writes as they happen. What it lends stays valid until it is dropped,
/// even if the entry is replaced or removed:
///
/// ```
/// let map = nearside_map::HashMap::from([("users", 1)]);
/// let view = map.pin();
/// let before = view.get("users");
/// view.update("users", |version| version + 1);
/// assert_eq!((before, view.get("users")), (Some(&1), Some(&2)));
/// ```
///
/// It stays on its thread, so a `Send` future cannot hold it across an `.await`. Use the methods
/// of [`HashMap`] there.
pub struct HashMapRef<'map, K, V, S = RandomState> {
    pub(crate) map: &'map HashMap<K, V, S>,
    pub(crate) guard: Guard,
}

#[inline(always)]
pub(super) fn parts<K, V>(entry: &(K, V)) -> (&K, &V) {
    (&entry.0, &entry.1)
}

/// What dropping an entry is taken to free. What it owns is unknown.
pub(crate) const fn garbage_bytes<T>() -> usize {
    Fresh::<T>::BYTES + if needs_drop::<T>() { 128 } else { 0 }
}

impl<'map, K, V, S> HashMapRef<'map, K, V, S> {
    pub(super) const GARBAGE_BYTES: usize = garbage_bytes::<(K, V)>();

    #[inline(always)]
    pub(super) fn new(map: &'map HashMap<K, V, S>) -> Self {
        Self { map, guard: pin() }
    }

    /// The map.
    pub fn map(&self) -> &'map HashMap<K, V, S> {
        self.map
    }

    /// The number of entries. It is exact when no write is under way.
    pub fn len(&self) -> usize {
        self.map.len()
    }

    /// Whether [`len`](Self::len) is 0.
    pub fn is_empty(&self) -> bool {
        self.map.is_empty()
    }

    /// The entries, in no particular order.
    ///
    /// Each key that is present throughout comes exactly once, with a value that it had during
    /// the iteration. Other keys may come any number of times.
    pub fn iter(&self) -> Iter<'_, K, V> {
        Iter(self.map.table.iter(&self.guard))
    }

    /// The keys, as [`iter`](Self::iter) finds them.
    pub fn keys(&self) -> Keys<'_, K, V> {
        Keys(self.iter())
    }

    /// The values, as [`iter`](Self::iter) finds them.
    pub fn values(&self) -> Values<'_, K, V> {
        Values(self.iter())
    }
}

impl<K, V, S> HashMapRef<'_, K, V, S>
where
    K: Hash + Eq + Send + Sync + 'static,
    V: Send + Sync + 'static,
    S: BuildHasher,
{
    #[inline(always)]
    pub(super) fn find<Q: Equivalent<K> + ?Sized>(&self, hash: u64, key: &Q) -> Option<&(K, V)> {
        self.map
            .table
            .find(hash, |entry| key.equivalent(&entry.0), &self.guard)
    }

    #[inline(always)]
    pub(super) fn locate<Q: Equivalent<K> + ?Sized>(&self, hash: u64, key: &Q) -> Spot<'_, (K, V)> {
        self.map.table.locate(
            hash,
            |entry| key.equivalent(&entry.0),
            &self.map.rehash(),
            &self.guard,
        )
    }

    /// The value for `key`.
    #[inline(always)]
    pub fn get<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> Option<&V> {
        self.find(self.map.hash(key), key).map(|entry| &entry.1)
    }

    /// The stored key and the value for `key`.
    #[inline(always)]
    pub fn get_key_value<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> Option<(&K, &V)> {
        self.find(self.map.hash(key), key).map(parts)
    }

    /// Whether `key` is present.
    #[inline(always)]
    pub fn contains_key<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> bool {
        self.get(key).is_some()
    }

    /// The value for each key, in order.
    ///
    /// It reads ahead in `keys` and prefetches, which pays in a map that is larger than the
    /// processor's caches. Each lookup happens when its answer is taken.
    ///
    /// ```
    /// let map = nearside_map::HashMap::from([(1, 'a'), (3, 'c')]);
    /// let view = map.pin();
    /// assert!(view.get_many(&[1, 2, 3]).eq([Some(&'a'), None, Some(&'c')]));
    /// ```
    #[inline(always)]
    pub fn get_many<'k, Q>(
        &self,
        keys: impl IntoIterator<Item = &'k Q>,
    ) -> impl Iterator<Item = Option<&V>>
    where
        Q: Equivalent<K> + Hash + ?Sized + 'k,
    {
        let lookup = ManyLookups {
            map: self.map,
            guard: &self.guard,
            keys: PhantomData,
        };
        Pipeline::new(lookup, keys.into_iter())
    }

    /// Stores `value` for `key`, and returns the value that it replaced. Unlike in std's map, the
    /// stored key is replaced too.
    #[inline(always)]
    pub fn insert(&self, key: K, value: V) -> Option<&V> {
        self.replace(key, value).map(|entry| &entry.1)
    }

    #[inline(always)]
    pub(super) fn replace(&self, key: K, value: V) -> Option<&(K, V)> {
        let hash = self.map.hash(&key);
        let mut fresh = self.map.table.allocate(hash, (key, value));
        loop {
            let attempt = match self.locate(hash, &fresh.0) {
                Spot::Occupied(spot) => {
                    let old = spot.get();
                    spot.replace(fresh, Self::GARBAGE_BYTES).map(|_| Some(old))
                }
                Spot::Vacant(spot) => spot.insert(fresh).map(|_| None),
            };
            match attempt {
                Ok(old) => return old,
                Err(back) => fresh = back,
            }
        }
    }

    /// Removes `key`, and returns its value.
    #[inline]
    pub fn remove<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> Option<&V> {
        self.remove_entry(key).map(|(_, value)| value)
    }

    /// Removes `key`, and returns the stored key and its value.
    #[inline]
    pub fn remove_entry<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> Option<(&K, &V)> {
        self.remove_if(key, |_, _| true).ok().flatten()
    }

    /// Removes `key` if `should_remove` holds for its entry, atomically, and returns the entry.
    /// The closure runs again if the entry is replaced meanwhile.
    ///
    /// # Errors
    /// Returns the entry that `should_remove` refused.
    #[inline]
    pub fn remove_if<Q, F>(
        &self,
        key: &Q,
        mut should_remove: F,
    ) -> Result<Option<(&K, &V)>, (&K, &V)>
    where
        Q: Equivalent<K> + Hash + ?Sized,
        F: FnMut(&K, &V) -> bool,
    {
        let removed = self.take_if(key, |entry| should_remove(&entry.0, &entry.1));
        removed.map(|entry| entry.map(parts)).map_err(parts)
    }

    #[inline(always)]
    pub(super) fn take_if<Q: Equivalent<K> + Hash + ?Sized>(
        &self,
        key: &Q,
        mut should_remove: impl FnMut(&(K, V)) -> bool,
    ) -> Result<Option<&(K, V)>, &(K, V)> {
        let hash = self.map.hash(key);
        if !self.map.table.is_allocated() {
            return Ok(None);
        }
        let mut approved: *const (K, V) = std::ptr::null();
        while let Spot::Occupied(spot) = self.locate(hash, key) {
            let entry = spot.get();
            if !std::ptr::eq(entry, approved) && !should_remove(entry) {
                return Err(entry);
            }
            approved = entry;
            if spot.remove(Self::GARBAGE_BYTES) {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }

    /// See [`HashMap::retain`].
    pub fn retain<F: FnMut(&K, &V) -> bool>(&self, keep: F) {
        self.map.retain(keep);
    }

    /// See [`HashMap::clear`].
    pub fn clear(&self) {
        self.map.clear();
    }

    /// See [`HashMap::reserve`].
    #[track_caller]
    pub fn reserve(&self, additional: usize) {
        self.map.reserve(additional);
    }
}

struct ManyLookups<'g, 'k, K, V, S, Q: ?Sized> {
    map: &'g HashMap<K, V, S>,
    guard: &'g Guard,
    keys: PhantomData<&'k Q>,
}

impl<'g, 'k, K, V, S, Q> Lookup for ManyLookups<'g, 'k, K, V, S, Q>
where
    S: BuildHasher,
    Q: Equivalent<K> + Hash + ?Sized,
{
    type Key = &'k Q;
    type Answer = Option<&'g V>;

    #[inline(always)]
    fn start(&self, key: &Q) -> u64 {
        let hash = self.map.hash(key);
        self.map.table.prefetch_bucket(hash, self.guard);
        hash
    }

    #[inline(always)]
    fn advance(&self, hash: u64) {
        self.map.table.prefetch_entry(hash, self.guard);
    }

    #[inline(always)]
    fn finish(&self, key: &Q, hash: u64) -> Option<&'g V> {
        let entry = self
            .map
            .table
            .find(hash, |entry| key.equivalent(&entry.0), self.guard);
        entry.map(|entry| &entry.1)
    }
}

impl<'a, K, V, S> IntoIterator for &'a HashMapRef<'_, K, V, S> {
    type Item = (&'a K, &'a V);
    type IntoIter = Iter<'a, K, V>;

    fn into_iter(self) -> Iter<'a, K, V> {
        self.iter()
    }
}

impl<K: fmt::Debug, V: fmt::Debug, S> fmt::Debug for HashMapRef<'_, K, V, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self).finish()
    }
}
