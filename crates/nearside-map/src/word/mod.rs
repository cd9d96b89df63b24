//! [`WordMap`], its iterator and the [`Word`] trait.

mod bucket;
mod convert;
mod iter;
mod operations;
mod table;
mod traits;
mod value;

use std::hash::BuildHasher;
use std::marker::PhantomData;

use nearside_numa::Homes;
use nearside_rcu::pin;

use crate::hash::spread;
use crate::{Builder, RandomState, TryReserveError};
pub use convert::Word;
pub use iter::Iter;
use table::WordTable;

/// A concurrent hash map for keys and values that fit 64 bits.
///
/// They are stored inline and updated in place, so a lookup reads one cache line and an update
/// allocates nothing. Every bit pattern is a valid key and a valid value; the one value in 256
/// whose top byte is `0xF9` is kept out of line, and is slower.
///
/// ```
/// use nearside_map::WordMap;
///
/// let pins = WordMap::<u64, u32>::new();
/// pins.insert(7, 1);
/// assert_eq!(pins.update(7, |count| count + 1), Some(2));
/// assert_eq!(pins.compare_and_swap(7, 1, 0), Err(Some(2)));
/// assert_eq!(pins.remove(7), Some(2));
/// ```
pub struct WordMap<K, V, S = RandomState> {
    table: WordTable,
    hasher: S,
    entries: Invariant<(K, V)>,
}

/// Holds `T`s. If it were covariant, a value could go in with one lifetime, and come out with a longer one.
type Invariant<T> = PhantomData<(T, fn(T))>;

impl<K, V> WordMap<K, V> {
    /// Makes an empty map. It allocates nothing until the first insert.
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

impl<K, V, S> WordMap<K, V, S> {
    /// Makes an empty map that hashes its keys' words with `hasher`.
    pub fn with_hasher(hasher: S) -> Self {
        Self::with_capacity_and_hasher(0, hasher)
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
        let table = WordTable::new(homes);
        table.shards.allocate(capacity)?;
        Ok(Self {
            table,
            hasher,
            entries: PhantomData,
        })
    }

    /// The number of entries. It is exact when no write is under way.
    pub fn len(&self) -> usize {
        self.table.shards.count.get()
    }

    /// Whether [`len`](Self::len) is 0.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// About how many entries fit before shards grow. This visits every shard.
    pub fn capacity(&self) -> usize {
        self.table.shards.capacity(&pin())
    }

    /// The heap memory of the tables. Each value that is out of line takes 8 bytes more. This
    /// visits every shard.
    pub fn allocated_bytes(&self) -> usize {
        self.table.shards.bytes(&pin())
    }

    /// The hash function.
    pub fn hasher(&self) -> &S {
        &self.hasher
    }

    /// The NUMA nodes that the map got.
    pub fn homes(&self) -> Homes {
        self.table.shards.homes
    }
}

impl<K: Word, V: Word, S: BuildHasher> WordMap<K, V, S> {
    #[inline(always)]
    fn hash(&self, key: u64) -> u64 {
        spread(self.hasher.hash_one(key))
    }

    /// The NUMA node that holds the entry for `key`, or would, so that work can be sent there.
    ///
    /// Entries are placed a shard at a time, so it is exact only for a shard that lies within one
    /// node's share of the hashes: nearly all, from a few thousand keys for each node.
    pub fn node_of(&self, key: &K) -> u32 {
        self.homes().of_hash(self.hash(key.to_word())).node()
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
        self.table
            .shards
            .reserve(additional, &|(key, _)| self.hash(key))
    }

    /// Shrinks the tables to suit the entries. See
    /// [`HashMap::shrink_to_fit`](crate::HashMap::shrink_to_fit).
    pub fn shrink_to_fit(&self) {
        self.table.shards.shrink(&|(key, _)| self.hash(key));
    }
}
