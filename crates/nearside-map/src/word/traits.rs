//! The standard traits. None of those that visit many keys is atomic.

use std::fmt;
use std::hash::BuildHasher;

use super::{Word, WordMap};
use crate::TryReserveError;
use crate::map::expected_new;

impl<K, V, S: Default> Default for WordMap<K, V, S> {
    fn default() -> Self {
        Self::with_hasher(S::default())
    }
}

impl<K: Word + fmt::Debug, V: Word + fmt::Debug, S: BuildHasher> fmt::Debug for WordMap<K, V, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self).finish()
    }
}

/// The clone has the same hasher and the same placement.
impl<K: Word, V: Word, S: BuildHasher + Clone> Clone for WordMap<K, V, S> {
    fn clone(&self) -> Self {
        let empty = Self::try_new(self.len(), self.hasher.clone(), self.homes());
        let mut clone = TryReserveError::or_panic(empty);
        clone.extend(self);
        clone
    }
}

impl<K: Word, V: Word + PartialEq, S: BuildHasher> PartialEq for WordMap<K, V, S> {
    fn eq(&self, other: &Self) -> bool {
        self.len() == other.len()
            && self
                .iter()
                .all(|(key, value)| other.get(key) == Some(value))
    }
}

impl<K: Word, V: Word + Eq, S: BuildHasher> Eq for WordMap<K, V, S> {}

impl<K: Word, V: Word, S: BuildHasher> Extend<(K, V)> for &WordMap<K, V, S> {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, entries: I) {
        let entries = entries.into_iter();
        _ = self.try_reserve(expected_new(&entries, self.is_empty()));
        entries.for_each(|(key, value)| _ = self.insert(key, value));
    }
}

impl<K: Word, V: Word, S: BuildHasher> Extend<(K, V)> for WordMap<K, V, S> {
    fn extend<I: IntoIterator<Item = (K, V)>>(&mut self, entries: I) {
        (&*self).extend(entries);
    }
}

impl<K: Word, V: Word, S: BuildHasher + Default> FromIterator<(K, V)> for WordMap<K, V, S> {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(entries: I) -> Self {
        let mut map = Self::default();
        map.extend(entries);
        map
    }
}

impl<K: Word, V: Word, const N: usize> From<[(K, V); N]> for WordMap<K, V> {
    fn from(entries: [(K, V); N]) -> Self {
        Self::from_iter(entries)
    }
}
