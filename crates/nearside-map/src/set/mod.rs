//! [`HashSet`], its pinned view and its iterators: a [`HashMap`] whose values are `()`.

mod iter;
mod traits;
mod view;

use std::hash::{BuildHasher, Hash};
use std::iter::FusedIterator;

use crate::{Builder, Equivalent, HashMap, Homes, RandomState, Ref, TryReserveError};
pub use iter::{IntoIter, Iter};
pub use view::HashSetRef;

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

    /// The hash function.
    pub fn hasher(&self) -> &S {
        self.map.hasher()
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
