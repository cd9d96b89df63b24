//! The pinned view.

use std::fmt;
use std::hash::{BuildHasher, Hash};

use super::{HashSet, Iter};
use crate::{Equivalent, HashMapRef, RandomState};

/// A [`HashSet`] under an open guard. See [`HashMapRef`].
pub struct HashSetRef<'set, K, S = RandomState> {
    pub(super) set: &'set HashSet<K, S>,
    pub(crate) view: HashMapRef<'set, K, (), S>,
}

impl<'set, K, S> HashSetRef<'set, K, S> {
    /// The set.
    pub fn set(&self) -> &'set HashSet<K, S> {
        self.set
    }

    /// The number of keys. It is exact when no write is under way.
    pub fn len(&self) -> usize {
        self.set.len()
    }

    /// Whether [`len`](Self::len) is 0.
    pub fn is_empty(&self) -> bool {
        self.set.is_empty()
    }

    /// The keys. Each that is present throughout comes exactly once.
    pub fn iter(&self) -> Iter<'_, K> {
        Iter(self.view.keys())
    }
}

impl<K: Hash + Eq + Send + Sync + 'static, S: BuildHasher> HashSetRef<'_, K, S> {
    /// Whether `key` is present.
    #[inline]
    pub fn contains<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> bool {
        self.view.contains_key(key)
    }

    /// The stored key that equals `key`.
    #[inline]
    pub fn get<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> Option<&K> {
        self.view.get_key_value(key).map(|(key, ())| key)
    }

    /// Adds `key`, and returns whether it was absent. If not, the stored key stays.
    #[inline]
    pub fn insert(&self, key: K) -> bool {
        self.view.try_insert(key, ()).is_ok()
    }

    /// Removes `key`, and returns whether it was present.
    #[inline]
    pub fn remove<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> bool {
        self.view.remove(key).is_some()
    }

    /// See [`HashSet::retain`].
    pub fn retain<F: FnMut(&K) -> bool>(&self, keep: F) {
        self.set.retain(keep);
    }

    /// See [`HashSet::clear`].
    pub fn clear(&self) {
        self.set.clear();
    }

    /// See [`HashSet::reserve`].
    #[track_caller]
    pub fn reserve(&self, additional: usize) {
        self.set.reserve(additional);
    }
}

impl<'a, K, S> IntoIterator for &'a HashSetRef<'_, K, S> {
    type Item = &'a K;
    type IntoIter = Iter<'a, K>;

    fn into_iter(self) -> Iter<'a, K> {
        self.iter()
    }
}

impl<K: fmt::Debug, S> fmt::Debug for HashSetRef<'_, K, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self).finish()
    }
}
