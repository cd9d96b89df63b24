//! The type, and the calls that need no guard.

use std::hash::{BuildHasher, Hash};

use nearside_numa::Homes;
use nearside_rcu::Ref;
use nearside_sync::hash::RandomState;

use super::iter::{IntoIter, Refs, key_of};
use crate::error::TryReserveError;
use crate::map::HashMap;
use crate::table::Table;
use crate::{Equivalent, shell};

/// A concurrent hash set, with the guarantees of [`HashMap`].
///
/// ```
/// let seen = nearside_map::HashSet::new();
/// assert!(seen.insert("a".to_owned()));
/// assert!(!seen.insert("a".to_owned()));
/// assert!(seen.contains("a"));
/// ```
pub struct HashSet<K, S = RandomState> {
    pub(crate) map: HashMap<K, (), S>,
}

shell::constructors!(HashSet<K>);
shell::keys!(HashSet, |set| set);

impl<K, S> HashSet<K, S> {
    pub(crate) fn try_new(
        capacity: usize,
        hasher: S,
        homes: Homes,
    ) -> Result<Self, TryReserveError> {
        HashMap::try_new(capacity, hasher, homes).map(|map| Self { map })
    }

    #[inline(always)]
    pub(crate) fn table(&self) -> &Table<(K, ())> {
        self.map.table()
    }

    shell::sizes! {
        |set|
        len: set.map.len(),
        capacity: set.map.capacity(),
        allocated_bytes: set.map.allocated_bytes(),
        hasher: set.map.hasher(),
        homes: set.map.homes(),
    }

    /// The keys, each in a [`Ref`]. See [`HashMap::iter`].
    pub fn iter(&self) -> Refs<'_, K, S> {
        Refs(self.map.iter())
    }
}

impl<K: Hash + Eq + Send + Sync + 'static, S: BuildHasher> HashSet<K, S> {
    /// Whether `key` is present.
    #[inline]
    pub fn contains<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> bool {
        self.map.contains_key(key)
    }

    /// The stored key that equals `key`.
    #[inline]
    pub fn get<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> Option<Ref<'_, K>> {
        self.map.get_entry(key).map(key_of)
    }

    /// Adds `key`, and returns whether it was absent. If not, the stored key stays.
    #[inline]
    pub fn insert(&self, key: K) -> bool {
        self.map.try_insert(key, ()).is_ok()
    }

    /// Removes `key`, and returns whether it was present.
    #[inline]
    pub fn remove<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> bool {
        self.map.remove(key).is_some()
    }

    /// See [`HashMap::retain`].
    pub fn retain(&self, mut keep: impl FnMut(&K) -> bool) {
        self.map.retain(|key, ()| keep(key));
    }

    /// See [`HashMap::clear`].
    pub fn clear(&self) {
        self.map.clear();
    }

    /// See [`HashMap::node_of`].
    pub fn node_of<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> u32 {
        self.map.node_of(key)
    }

    shell::resizing! {
        |set, additional|
        try_reserve: set.map.try_reserve(additional),
        shrink_to_fit: set.map.shrink_to_fit(),
    }
}

impl<'set, K, S> IntoIterator for &'set HashSet<K, S> {
    type Item = Ref<'set, K>;
    type IntoIter = Refs<'set, K, S>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl<K, S> IntoIterator for HashSet<K, S> {
    type Item = K;
    type IntoIter = IntoIter<K>;

    fn into_iter(self) -> IntoIter<K> {
        IntoIter(self.map.into_iter())
    }
}
