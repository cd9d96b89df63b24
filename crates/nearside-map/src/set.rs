//! [`HashSet`] and its pinned view: a [`HashMap`] whose values are `()`.

use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::iter::FusedIterator;

use crate::map::{self, Keys};
use crate::{Builder, Equivalent, HashMap, HashMapRef, Homes, RandomState, Ref, TryReserveError};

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

impl<K> HashSet<K> {
    /// Makes an empty set. It allocates nothing until the first write.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes an empty set with room for about `capacity` keys.
    ///
    /// # Panics
    /// If that is impossible.
    #[track_caller]
    pub fn with_capacity(capacity: usize) -> Self {
        Self {
            map: HashMap::with_capacity(capacity),
        }
    }

    /// Starts to configure a set.
    pub fn builder() -> Builder<Self> {
        Builder::new()
    }
}

impl<K, S> HashSet<K, S> {
    /// Makes an empty set that hashes with `hasher`.
    pub fn with_hasher(hasher: S) -> Self {
        Self {
            map: HashMap::with_hasher(hasher),
        }
    }

    /// Makes an empty set with room for about `capacity` keys, that hashes with `hasher`.
    ///
    /// # Panics
    /// If that capacity is impossible.
    #[track_caller]
    pub fn with_capacity_and_hasher(capacity: usize, hasher: S) -> Self {
        Self {
            map: HashMap::with_capacity_and_hasher(capacity, hasher),
        }
    }

    /// Opens a guard and returns a view of the set under it.
    #[inline(always)]
    pub fn pin(&self) -> HashSetRef<'_, K, S> {
        HashSetRef {
            set: self,
            view: self.map.pin(),
        }
    }

    /// The number of keys. It is exact when no write is under way.
    pub fn len(&self) -> usize {
        self.map.len()
    }

    /// Whether [`len`](Self::len) is 0.
    pub fn is_empty(&self) -> bool {
        self.map.is_empty()
    }

    /// See [`HashMap::capacity`].
    pub fn capacity(&self) -> usize {
        self.map.capacity()
    }

    /// See [`HashMap::allocated_bytes`].
    pub fn allocated_bytes(&self) -> usize {
        self.map.allocated_bytes()
    }

    /// The NUMA nodes that the set got.
    pub fn homes(&self) -> Homes {
        self.map.homes()
    }

    /// The keys, each in a [`Ref`]. See [`HashMap::iter`].
    pub fn iter(&self) -> impl FusedIterator<Item = Ref<'_, K>> {
        self.map.iter().map(key_of)
    }
}

fn key_of<K>(entry: Ref<'_, (K, ())>) -> Ref<'_, K> {
    Ref::map(entry, |entry| &entry.0)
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
        self.pin().insert(key)
    }

    /// Removes `key`, and returns whether it was present.
    #[inline]
    pub fn remove<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> bool {
        self.pin().remove(key)
    }

    /// See [`HashMap::retain`].
    pub fn retain(&self, mut keep: impl FnMut(&K) -> bool) {
        self.map.retain(|key, ()| keep(key));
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

    /// Makes room for about `additional` more keys.
    ///
    /// # Errors
    /// If that is impossible. The set keeps its keys.
    pub fn try_reserve(&self, additional: usize) -> Result<(), TryReserveError> {
        self.map.try_reserve(additional)
    }

    /// See [`HashMap::shrink_to_fit`].
    pub fn shrink_to_fit(&self) {
        self.map.shrink_to_fit();
    }

    /// See [`HashMap::node_of`].
    pub fn node_of<Q: Equivalent<K> + Hash + ?Sized>(&self, key: &Q) -> u32 {
        self.map.node_of(key)
    }
}

/// A [`HashSet`] under an open guard. See [`HashMapRef`].
pub struct HashSetRef<'set, K, S = RandomState> {
    set: &'set HashSet<K, S>,
    pub(crate) view: HashMapRef<'set, K, (), S>,
}

/// The keys of a pinned set.
pub type Iter<'g, K> = Keys<'g, K, ()>;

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
        self.view.keys()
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

    /// See [`HashMap::retain`].
    pub fn retain<F: FnMut(&K) -> bool>(&self, keep: F) {
        self.set.retain(keep);
    }

    /// See [`HashMap::clear`].
    pub fn clear(&self) {
        self.set.clear();
    }

    /// See [`HashMap::reserve`].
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

/// The keys of a set that has been consumed.
#[derive(Debug)]
pub struct IntoIter<K>(map::IntoIter<K, ()>);

impl<K> Iterator for IntoIter<K> {
    type Item = K;

    fn next(&mut self) -> Option<K> {
        self.0.next().map(|(key, ())| key)
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.0.size_hint()
    }
}

impl<K> ExactSizeIterator for IntoIter<K> {}

impl<K, S> IntoIterator for HashSet<K, S> {
    type Item = K;
    type IntoIter = IntoIter<K>;

    fn into_iter(self) -> IntoIter<K> {
        IntoIter(self.map.into_iter())
    }
}

impl<K: fmt::Debug, S> fmt::Debug for HashSetRef<'_, K, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self).finish()
    }
}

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
