//! A `LockMap` without values.

use std::borrow::Borrow;
use std::fmt;
use std::hash::{BuildHasher, Hash};

use super::iter_set::{Iter, OwningIter};
use super::map::LockMap;
use super::setref::multiple::RefMulti;
use super::setref::one::Ref;
use crate::shell::{constructors, resizing, sizes};
use crate::{Homes, RandomState, TryReserveError};

/// A concurrent hash set with the methods of dashmap 6's `DashSet`. It locks as a [`LockMap`] does.
///
/// ```
/// let busy = nearside_map::LockSet::new();
/// assert!(busy.insert("disk 1".to_owned()));
/// assert!(!busy.insert("disk 1".to_owned()));
/// assert_eq!(busy.remove("disk 1"), Some("disk 1".to_owned()));
/// ```
pub struct LockSet<K, S = RandomState>(pub(super) LockMap<K, (), S>);

constructors!(LockSet<K>);

impl<K, S> LockSet<K, S> {
    fn try_new(capacity: usize, hasher: S, homes: Homes) -> Result<Self, TryReserveError> {
        LockMap::try_new(capacity, hasher, homes).map(Self)
    }

    sizes! {
        |set|
        len: set.0.len(),
        capacity: set.0.capacity(),
        allocated_bytes: set.0.allocated_bytes(),
        hasher: set.0.hasher(),
        homes: set.0.homes(),
    }

    resizing! {
        |set, additional|
        try_reserve: set.0.try_reserve(additional),
        shrink_to_fit: set.0.shrink_to_fit(),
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
