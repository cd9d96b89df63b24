//! The standard traits. None of those that visit many keys is atomic.

use std::fmt;
use std::hash::{BuildHasher, Hash};

use super::ReplicatedMap;
use crate::TryReserveError;
use crate::map::expected_new;

impl<K, V, S: Default> Default for ReplicatedMap<K, V, S> {
    fn default() -> Self {
        Self::with_hasher(S::default())
    }
}

impl<K: fmt::Debug, V: fmt::Debug, S> fmt::Debug for ReplicatedMap<K, V, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.pin().fmt(f)
    }
}

/// The clone has the same hasher and replicas on the same nodes.
impl<K, V, S> Clone for ReplicatedMap<K, V, S>
where
    K: Clone + Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
    S: Clone + BuildHasher,
{
    fn clone(&self) -> Self {
        let empty = Self::try_new(self.len(), self.hasher.clone(), self.homes());
        let mut clone = TryReserveError::or_panic(empty);
        clone.extend(self.iter().map(|entry| (*entry).clone()));
        clone
    }
}

impl<K, V, S> Extend<(K, V)> for &ReplicatedMap<K, V, S>
where
    K: Clone + Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
    S: BuildHasher,
{
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, entries: I) {
        let entries = entries.into_iter();
        // It is only a hint: the entries may be one key many times.
        _ = self.try_reserve(expected_new(&entries, self.is_empty()));
        entries.for_each(|(key, value)| _ = self.pin().insert(key, value));
    }
}

impl<K, V, S> Extend<(K, V)> for ReplicatedMap<K, V, S>
where
    K: Clone + Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
    S: BuildHasher,
{
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, entries: I) {
        (&*self).extend(entries);
    }
}

impl<K, V, S> FromIterator<(K, V)> for ReplicatedMap<K, V, S>
where
    K: Clone + Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
    S: BuildHasher + Default,
{
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let map = Self::default();
        (&map).extend(entries);
        map
    }
}

impl<K, V, const N: usize> From<[(K, V); N]> for ReplicatedMap<K, V>
where
    K: Clone + Hash + Eq + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
{
    fn from(entries: [(K, V); N]) -> Self {
        Self::from_iter(entries)
    }
}
