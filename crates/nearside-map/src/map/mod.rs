//! [`HashMap`], its pinned view and its iterators.

mod compute;
mod iter;
mod traits;
mod unpinned;
mod view;

use std::hash::{BuildHasher, Hash};

use nearside_numa::Homes;

use crate::hash::spread;
use crate::table::RawTable;
use crate::{Builder, RandomState, TryReserveError};
pub use compute::{Compute, OccupiedError, Operation};
pub use iter::{IntoIter, Iter, Keys, Refs, Values};
pub(crate) use traits::expected_new;
pub use view::HashMapRef;
pub(crate) use view::garbage_bytes;

/// A concurrent hash map for any `Send + Sync + 'static` keys and values.
///
/// There are two ways in, and neither ever blocks a writer:
///
/// - The methods here return a [`Ref`](crate::Ref), which keeps one entry alive. It is `Send`,
///   and may be held across I/O or an `.await`.
/// - [`pin`](Self::pin) returns a view that lends plain references and has the full set of
///   operations. It delays all reclaiming while it lives, so keep it for a short section.
///
/// Entries are immutable: a write puts a new one in place of the old. To change a value in place,
/// give it interior mutability, or use a [`WordMap`](crate::WordMap).
///
/// ```
/// use nearside_map::HashMap;
///
/// let visits = HashMap::new();
/// std::thread::scope(|scope| {
///     for _ in 0..4 {
///         scope.spawn(|| _ = visits.pin().update_or_insert("/", |count| count + 1, 1));
///     }
/// });
/// assert_eq!(visits.get_cloned("/"), Some(4));
/// ```
///
/// Keys and values cannot borrow, since one that was removed may be dropped after the map.
pub struct HashMap<K, V, S = RandomState> {
    pub(crate) table: RawTable<(K, V)>,
    hasher: S,
}

impl<K, V> HashMap<K, V> {
    /// Makes an empty map. It allocates nothing until the first write.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes an empty map with room for about `capacity` entries.
    ///
    /// # Panics
    /// If that is impossible. [`builder`](Self::builder) returns an error instead.
    #[track_caller]
    pub fn with_capacity(capacity: usize) -> Self {
        Self::with_capacity_and_hasher(capacity, RandomState::new())
    }

    /// Starts to configure a map.
    pub fn builder() -> Builder<Self> {
        Builder::new()
    }
}

impl<K, V, S> HashMap<K, V, S> {
    /// Makes an empty map that hashes with `hasher`.
    pub fn with_hasher(hasher: S) -> Self {
        Self {
            table: RawTable::new(Homes::default()),
            hasher,
        }
    }

    /// Makes an empty map with room for about `capacity` entries, that hashes with `hasher`.
    ///
    /// # Panics
    /// If that capacity is impossible.
    #[track_caller]
    pub fn with_capacity_and_hasher(capacity: usize, hasher: S) -> Self {
        TryReserveError::or_panic(Self::try_new(capacity, hasher, Homes::default()))
    }

    pub(crate) fn try_new(
        capacity: usize,
        hasher: S,
        homes: Homes,
    ) -> Result<Self, TryReserveError> {
        Ok(Self {
            table: RawTable::with_capacity(capacity, homes)?,
            hasher,
        })
    }

    /// Opens a guard and returns a view of the map under it.
    #[inline(always)]
    pub fn pin(&self) -> HashMapRef<'_, K, V, S> {
        HashMapRef::new(self)
    }

    /// The number of entries. It is exact when no write is under way.
    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// Whether [`len`](Self::len) is 0.
    pub fn is_empty(&self) -> bool {
        self.table.is_empty()
    }

    /// About how many entries fit before shards grow. This visits every shard.
    pub fn capacity(&self) -> usize {
        self.table.capacity()
    }

    /// The heap memory of the tables and the entries. It leaves out what keys and values own, and
    /// entries that are retired but not yet dropped. This visits every shard.
    pub fn allocated_bytes(&self) -> usize {
        self.table.allocated_bytes()
    }

    /// The hash function.
    pub fn hasher(&self) -> &S {
        &self.hasher
    }

    /// The NUMA nodes that the map got.
    pub fn homes(&self) -> Homes {
        self.table.homes()
    }
}

impl<K, V, S: BuildHasher> HashMap<K, V, S> {
    #[inline(always)]
    pub(crate) fn hash<Q: Hash + ?Sized>(&self, key: &Q) -> u64 {
        spread(self.hasher.hash_one(key))
    }

    /// The NUMA node that holds the entry for `key`, or would, so that work can be sent there.
    pub fn node_of<Q: Hash + crate::Equivalent<K> + ?Sized>(&self, key: &Q) -> u32 {
        self.homes().of_hash(self.hash(key)).node()
    }
}

impl<K: Hash, V, S: BuildHasher> HashMap<K, V, S> {
    #[inline(always)]
    fn rehash(&self) -> impl Fn(&(K, V)) -> u64 {
        |entry| self.hash(&entry.0)
    }

    /// Makes room for about `additional` more entries.
    ///
    /// # Panics
    /// If that is impossible.
    #[track_caller]
    pub fn reserve(&self, additional: usize) {
        TryReserveError::or_panic(self.try_reserve(additional));
    }

    /// Makes room for about `additional` more entries.
    ///
    /// # Errors
    /// If that is impossible. The map keeps its entries.
    pub fn try_reserve(&self, additional: usize) -> Result<(), TryReserveError> {
        self.table.try_reserve(additional, &self.rehash())
    }

    /// Shrinks the tables to suit the entries. Other threads may go on using the map.
    ///
    /// The old tables are retired, as removed entries are. [`flush`](crate::flush) frees both at
    /// once and returns the memory to the operating system.
    pub fn shrink_to_fit(&self) {
        self.table.shrink_to_fit(&self.rehash());
    }
}
