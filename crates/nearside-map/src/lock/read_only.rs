//! A `LockMap` that is no longer written.

use std::borrow::Borrow;
use std::fmt;
use std::hash::{BuildHasher, Hash};

use nearside_sync::hash::hash_with;

use super::map::LockMap;
use super::raw::Frozen;
use crate::RandomState;

/// A [`LockMap`] that cannot be written, and so lends plain references and locks no entry.
///
/// ```
/// let ports = nearside_map::LockMap::from([("http", 80)]).into_read_only();
/// assert_eq!(ports.get("http"), Some(&80));
/// ports.into_inner().insert("https", 443);
/// ```
pub struct ReadOnlyView<K, V, S = RandomState> {
    pub(super) frozen: Frozen<K, V>,
    hasher: S,
}

impl<K, V, S> LockMap<K, V, S> {
    /// Ends writing, until [`ReadOnlyView::into_inner`]. Nothing is copied.
    pub fn into_read_only(self) -> ReadOnlyView<K, V, S> {
        ReadOnlyView {
            frozen: Frozen::new(self.raw),
            hasher: self.hasher,
        }
    }
}

impl<K, V, S> ReadOnlyView<K, V, S> {
    /// Makes the map writable again.
    pub fn into_inner(self) -> LockMap<K, V, S> {
        LockMap {
            raw: self.frozen.thaw(),
            hasher: self.hasher,
        }
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.frozen.len()
    }

    /// Whether there are no entries.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// About how many entries the map has room for.
    pub fn capacity(&self) -> usize {
        self.frozen.capacity()
    }

    /// The entries, in no particular order.
    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.frozen.iter()
    }

    /// The keys, in the order of [`iter`](Self::iter).
    pub fn keys(&self) -> impl Iterator<Item = &K> {
        self.iter().map(|(key, _)| key)
    }

    /// The values, in the order of [`iter`](Self::iter).
    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.iter().map(|(_, value)| value)
    }
}

impl<K: Eq + Hash, V, S: BuildHasher> ReadOnlyView<K, V, S> {
    /// The key that the map has, and its value.
    #[inline]
    pub fn get_key_value<Q>(&self, key: &Q) -> Option<(&K, &V)>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        (self.frozen).get(hash_with(&self.hasher, key), |it| it.borrow() == key)
    }

    /// The key's value.
    #[inline]
    pub fn get<Q>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.get_key_value(key).map(|(_, value)| value)
    }

    /// Whether the key has a value.
    #[inline]
    pub fn contains_key<Q>(&self, key: &Q) -> bool
    where
        K: Borrow<Q>,
        Q: Hash + Eq + ?Sized,
    {
        self.get_key_value(key).is_some()
    }
}

impl<K: Clone + Eq, V: Clone, S: Clone> Clone for ReadOnlyView<K, V, S> {
    fn clone(&self) -> Self {
        Self {
            frozen: self.frozen.clone(),
            hasher: self.hasher.clone(),
        }
    }
}

impl<K: fmt::Debug, V: fmt::Debug, S> fmt::Debug for ReadOnlyView<K, V, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
