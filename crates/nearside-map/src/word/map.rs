//! The type, and its sizing.

use std::hash::BuildHasher;
use std::marker::PhantomData;

use nearside_numa::Homes;
use nearside_sync::hash::{RandomState, hash_with};

use super::convert::Word;
use super::table::WordTable;
use crate::error::TryReserveError;
use crate::shell;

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
    pub(super) table: WordTable,
    hasher: S,
    entries: Invariant<(K, V)>,
}

/// Holds `T`s. If it were covariant, a value could go in with one lifetime, and come out with a longer one.
type Invariant<T> = PhantomData<(T, fn(T))>;

shell::constructors!(WordMap<K, V>);

impl<K, V, S> WordMap<K, V, S> {
    pub(crate) fn try_new(
        capacity: usize,
        hasher: S,
        homes: Homes,
    ) -> Result<Self, TryReserveError> {
        Ok(Self {
            table: WordTable::new(capacity, homes)?,
            hasher,
            entries: PhantomData,
        })
    }

    shell::sizes! {
        |map|
        len: map.table.domain().len(),
        capacity: map.table.shards.capacity(),
        allocated_bytes: map.table.shards.bytes(),
        hasher: &map.hasher,
        homes: map.table.shards.homes,
    }
}

impl<K, V, S: BuildHasher> WordMap<K, V, S> {
    #[inline(always)]
    pub(super) fn hash(&self, key: u64) -> u64 {
        hash_with(&self.hasher, &key)
    }
}

impl<K: Word, V: Word, S: BuildHasher> WordMap<K, V, S> {
    /// The NUMA node that holds the entry for `key`, or would, so that work can be sent there.
    ///
    /// Entries are placed a shard at a time, so it is exact only for a shard that lies within one
    /// node's share of the hashes: nearly all, from a few thousand keys for each node.
    pub fn node_of(&self, key: &K) -> u32 {
        self.homes().of_hash(self.hash(key.to_word())).node()
    }

    shell::resizing! {
        |map, additional|
        try_reserve: map.table.shards.reserve(map.len(), additional, &|(key, _)| map.hash(key)),
        shrink_to_fit: map.table.shards.shrink(&|(key, _)| map.hash(key)),
    }
}
