//! A `LockMap` without values.

use std::borrow::Borrow;
use std::fmt;
use std::hash::{BuildHasher, Hash};

use super::iter_set::{Iter, OwningIter};
use super::map::LockMap;
use super::setref::multiple::RefMulti;
use super::setref::one::Ref;
use crate::{BuildError, Builder, Homes, RandomState, TryReserveError};

/// A concurrent hash set with the methods of dashmap 6's `DashSet`. It locks as a [`LockMap`] does.
///
/// ```
/// let busy = nearside_map::LockSet::new();
/// assert!(busy.insert("disk 1".to_owned()));
/// assert!(!busy.insert("disk 1".to_owned()));
/// assert_eq!(busy.remove("disk 1"), Some("disk 1".to_owned()));
/// ```
pub struct LockSet<K, S = RandomState>(pub(super) LockMap<K, (), S>);

impl<K> LockSet<K> {
    /// Makes an empty set.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes a set with room for about `capacity` keys.
    ///
    /// # Panics
    /// If that is impossible.
    #[track_caller]
    pub fn with_capacity(capacity: usize) -> Self {
        Self(LockMap::with_capacity(capacity))
    }

    /// Starts to make a set with a capacity, a hasher or a [`Placement`](crate::Placement).
    pub fn builder() -> Builder<Self> {
        Builder::new()
    }
}

impl<K, S> Builder<LockSet<K>, S> {
    /// Makes the set.
    ///
    /// # Errors
    /// If the placement names a node that does not exist, or the capacity is impossible.
    pub fn build(self) -> Result<LockSet<K, S>, BuildError> {
        self.finish(LockMap::try_new).map(LockSet)
    }
}

impl<K, S> LockSet<K, S> {
    /// Makes an empty set with this hash function.
    pub fn with_hasher(hasher: S) -> Self {
        Self(LockMap::with_hasher(hasher))
    }

    /// Makes a set with room for about `capacity` keys, and this hash function.
    ///
    /// # Panics
    /// If the capacity is impossible.
    #[track_caller]
    pub fn with_capacity_and_hasher(capacity: usize, hasher: S) -> Self {
        Self(LockMap::with_capacity_and_hasher(capacity, hasher))
    }

    /// The hash function.
    pub fn hasher(&self) -> &S {
        self.0.hasher()
    }

    /// The NUMA nodes that the set got.
    pub fn homes(&self) -> Homes {
        self.0.homes()
    }

    /// The number of keys, which is exact when none is being added or removed.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether [`len`](Self::len) is 0.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// About how many keys fit before shards grow.
    pub fn capacity(&self) -> usize {
        self.0.capacity()
    }

    /// The memory of the tables, without what the keys own.
    pub fn allocated_bytes(&self) -> usize {
        self.0.allocated_bytes()
    }

    /// Makes room for about `additional` more keys.
    ///
    /// # Panics
    /// If that is impossible.
    #[track_caller]
    pub fn reserve(&self, additional: usize) {
        self.0.reserve(additional);
    }

    /// Makes room for about `additional` more keys.
    ///
    /// # Errors
    /// If that is impossible.
    pub fn try_reserve(&self, additional: usize) -> Result<(), TryReserveError> {
        self.0.try_reserve(additional)
    }

    /// Gives back the memory that the keys do not need.
    pub fn shrink_to_fit(&self) {
        self.0.shrink_to_fit();
    }

    /// Locks each key in turn for reading, as [`LockMap::iter`] does.
    pub fn iter(&self) -> Iter<'_, K, S> {
        Iter(self.0.iter())
    }

    /// Removes the keys that `keep` refuses.
    pub fn retain(&self, mut keep: impl FnMut(&K) -> bool) {
        self.0.retain(|key, ()| keep(key));
    }

    /// Removes every key, one at a time. The capacity stays.
    pub fn clear(&self) {
        self.0.clear();
    }
}

impl<K: Eq + Hash, S: BuildHasher> LockSet<K, S> {
    /// What the set's hash function gives for `item`.
    pub fn hash_usize<T: Hash>(&self, item: &T) -> usize {
        self.0.hash_usize(item)
    }

    /// Adds the key, and returns whether it was new. One that is there already stays, and is only
    /// read, so its guards are not waited for.
    #[inline]
    pub fn insert(&self, key: K) -> bool {
        !self.contains(&key) && self.0.insert(key, ()).is_none()
    }

    /// Locks the key that the set has for reading.
    #[inline]
    pub fn get<Q>(&self, key: &Q) -> Option<Ref<'_, K>>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.0.get(key).map(|entry| Ref(entry.0))
    }

    /// Whether the set has the key.
    #[inline]
    pub fn contains<Q>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.0.contains_key(key)
    }

    /// Takes the key out.
    #[inline]
    pub fn remove<Q>(&self, key: &Q) -> Option<K>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.0.remove(key).map(|(key, ())| key)
    }

    /// Takes the key out if `should_go` says so, in one step.
    pub fn remove_if<Q>(&self, key: &Q, should_go: impl FnOnce(&K) -> bool) -> Option<K>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        let removed = self.0.remove_if(key, |key, ()| should_go(key));
        removed.map(|(key, ())| key)
    }
}

impl<K, S: Default> Default for LockSet<K, S> {
    fn default() -> Self {
        Self(LockMap::default())
    }
}

impl<K: Clone + Eq, S: Clone> Clone for LockSet<K, S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K: fmt::Debug, S> fmt::Debug for LockSet<K, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self).finish()
    }
}

impl<K: Eq + Hash, S: BuildHasher> PartialEq for LockSet<K, S> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<K: Eq + Hash, S: BuildHasher> Eq for LockSet<K, S> {}

impl<K, S> IntoIterator for LockSet<K, S> {
    type Item = K;
    type IntoIter = OwningIter<K, S>;

    fn into_iter(self) -> Self::IntoIter {
        OwningIter(self.0.into_iter())
    }
}

impl<'a, K, S> IntoIterator for &'a LockSet<K, S> {
    type Item = RefMulti<'a, K>;
    type IntoIter = Iter<'a, K, S>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<K: Eq + Hash, S: BuildHasher> Extend<K> for &LockSet<K, S> {
    fn extend<I: IntoIterator<Item = K>>(&mut self, keys: I) {
        for key in keys {
            self.insert(key);
        }
    }
}

impl<K: Eq + Hash, S: BuildHasher> Extend<K> for LockSet<K, S> {
    fn extend<I: IntoIterator<Item = K>>(&mut self, keys: I) {
        (&*self).extend(keys);
    }
}

impl<K: Eq + Hash, S: BuildHasher + Default> FromIterator<K> for LockSet<K, S> {
    fn from_iter<I: IntoIterator<Item = K>>(keys: I) -> Self {
        Self(keys.into_iter().map(|key| (key, ())).collect())
    }
}

impl<K: Eq + Hash, const N: usize> From<[K; N]> for LockSet<K> {
    fn from(keys: [K; N]) -> Self {
        Self::from_iter(keys)
    }
}
