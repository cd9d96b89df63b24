//! The standard traits. None of those that visit many keys is atomic.

use std::fmt;
use std::hash::{BuildHasher, Hash};

use super::HashSet;
use crate::map;

impl<K: fmt::Debug, S> fmt::Debug for HashSet<K, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.pin().fmt(f)
    }
}

impl<K, S: Default> Default for HashSet<K, S> {
    fn default() -> Self {
        Self::with_hasher(S::default())
    }
}

impl<K: Clone + Hash + Eq + Send + Sync + 'static, S: BuildHasher + Clone> Clone for HashSet<K, S> {
    fn clone(&self) -> Self {
        Self {
            map: self.map.clone(),
        }
    }
}

impl<K: Hash + Eq + Send + Sync + 'static, S: BuildHasher> PartialEq for HashSet<K, S> {
    fn eq(&self, other: &Self) -> bool {
        self.map == other.map
    }
}

impl<K: Hash + Eq + Send + Sync + 'static, S: BuildHasher> Eq for HashSet<K, S> {}

impl<K: Hash + Eq + Send + Sync + 'static, S: BuildHasher> Extend<K> for &HashSet<K, S> {
    fn extend<I: IntoIterator<Item = K>>(&mut self, keys: I) {
        let keys = keys.into_iter();
        _ = self.try_reserve(map::expected_new(&keys, self.is_empty()));
        keys.for_each(|key| _ = self.insert(key));
    }
}

impl<'a, K: Copy + Hash + Eq + Send + Sync + 'static, S: BuildHasher> Extend<&'a K>
    for &HashSet<K, S>
{
    fn extend<I: IntoIterator<Item = &'a K>>(&mut self, keys: I) {
        self.extend(keys.into_iter().copied());
    }
}

impl<K: Hash + Eq + Send + Sync + 'static, S: BuildHasher> Extend<K> for HashSet<K, S> {
    fn extend<I: IntoIterator<Item = K>>(&mut self, keys: I) {
        (&*self).extend(keys);
    }
}

impl<K: Hash + Eq + Send + Sync + 'static, S: BuildHasher + Default> FromIterator<K>
    for HashSet<K, S>
{
    fn from_iter<I: IntoIterator<Item = K>>(keys: I) -> Self {
        let mut set = Self::default();
        set.extend(keys);
        set
    }
}

impl<K: Hash + Eq + Send + Sync + 'static, const N: usize> From<[K; N]> for HashSet<K> {
    fn from(keys: [K; N]) -> Self {
        Self::from_iter(keys)
    }
}
