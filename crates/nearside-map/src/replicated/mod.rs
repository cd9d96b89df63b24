//! [`ReplicatedMap`], its pinned view and its iterator.

mod iter;
mod lock;
mod tables;
mod traits;
mod unpinned;
mod view;
mod write;

use std::hash::{BuildHasher, Hash};

use nearside_numa::Homes;

use crate::hash::spread;
use crate::{Builder, RandomState, TryReserveError};
pub use iter::Iter;
use tables::Tables;
pub use view::ReplicatedMapRef;

/// A map for read-mostly data, with a whole copy in the memory of each NUMA node.
///
/// A read uses the replica nearest to its thread, never waits and writes no shared memory. A write
/// clones the key and the value for each other node, and changes every replica. On a machine with
/// one node there is one replica, which clones nothing and is as lock-free and as large as a
/// [`HashMap`](crate::HashMap).
///
/// ```
/// use nearside_map::ReplicatedMap;
///
/// let types = ReplicatedMap::<u32, String>::new();
/// types.insert(23, "int4".to_owned());
/// std::thread::scope(|scope| {
///     scope.spawn(|| assert_eq!(types.pin().get(&23).unwrap(), "int4"));
/// });
///
/// let held = types.get(&23).unwrap();
/// types.remove(&23);
/// assert_eq!(*held, "int4");
/// ```
///
/// # Guarantees
///
/// - Once a write has returned, no node gives an older answer. That includes a write that found
///   nothing to do, such as the removal of an absent key.
/// - All nodes see one key's writes in the same order. Writes of different keys by different
///   threads may arrive in different orders.
/// - **While a write is under way, nodes may disagree.** A thread that moves to another node just
///   then can see the new value and after it the old, though not within one [view](Self::pin).
/// - A writer takes one of many locks, chosen by the hash, and holds it to swap a pointer in each
///   replica and to grow a shard that is full. So it may wait for other writers, but never for a
///   reader or for anyone's `Clone`, `Hash`, `Eq`, `Drop` or closure, which may all use the map
///   again.
/// - If any of those panics, the write has changed every replica or none.
///
/// Copies are made with `Clone`. So a change through interior mutability reaches one node only,
/// and what an `Arc` points to is shared, not replicated. What a clone allocates, such as the bytes
/// of a `String`, is on its replica's node if the program's global allocator is a
/// [`NodeAllocator`](nearside_numa::NodeAllocator), and otherwise usually on the writer's.
///
/// A key's clone must equal it and hash alike. If not, the replicas may stay different, though
/// nothing unsafe happens.
pub struct ReplicatedMap<K, V, S = RandomState> {
    tables: Tables<(K, V)>,
    hasher: S,
}

impl<K, V> ReplicatedMap<K, V> {
    /// Makes an empty map, with a replica on each node that serves a CPU.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes an empty map with room for about `capacity` keys.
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

impl<K, V, S> ReplicatedMap<K, V, S> {
    /// Makes an empty map that hashes with `hasher`.
    pub fn with_hasher(hasher: S) -> Self {
        Self::with_capacity_and_hasher(0, hasher)
    }

    /// Makes an empty map with room for about `capacity` keys, that hashes with `hasher`.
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
        Tables::new(capacity, homes).map(|tables| Self { tables, hasher })
    }

    /// Opens a guard and returns a view of the nearest replica under it.
    #[inline(always)]
    pub fn pin(&self) -> ReplicatedMapRef<'_, K, V, S> {
        ReplicatedMapRef::new(self)
    }

    /// The number of keys. It is exact when no write is under way.
    pub fn len(&self) -> usize {
        self.tables.local().len()
    }

    /// Whether [`len`](Self::len) is 0.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// About how many keys fit before shards grow. This visits every shard of one replica.
    pub fn capacity(&self) -> usize {
        self.tables.local().capacity()
    }

    /// The heap memory of the tables and the entries of all replicas. It leaves out what keys and
    /// values own, and entries that are retired but not yet dropped. This visits every shard.
    pub fn allocated_bytes(&self) -> usize {
        self.tables.allocated_bytes()
    }

    /// The hash function.
    pub fn hasher(&self) -> &S {
        &self.hasher
    }

    /// The NUMA nodes that have a replica.
    pub fn homes(&self) -> Homes {
        self.tables.homes()
    }
}

impl<K: Hash, V, S: BuildHasher> ReplicatedMap<K, V, S> {
    #[inline(always)]
    fn hash<Q: Hash + ?Sized>(&self, key: &Q) -> u64 {
        spread(self.hasher.hash_one(key))
    }

    #[inline(always)]
    fn rehash(&self) -> impl Fn(&(K, V)) -> u64 {
        |(key, _)| self.hash(key)
    }

    /// Makes room for about `additional` more keys in every replica.
    ///
    /// # Panics
    /// If that is impossible.
    #[track_caller]
    pub fn reserve(&self, additional: usize) {
        TryReserveError::or_panic(self.try_reserve(additional));
    }

    /// Makes room for about `additional` more keys in every replica.
    ///
    /// # Errors
    /// If that is impossible. The map keeps its entries.
    pub fn try_reserve(&self, additional: usize) -> Result<(), TryReserveError> {
        self.tables.try_reserve(additional, &self.rehash())
    }

    /// Shrinks every replica's tables to suit the entries. See
    /// [`HashMap::shrink_to_fit`](crate::HashMap::shrink_to_fit).
    pub fn shrink_to_fit(&self) {
        self.tables.shrink_to_fit(&self.rehash());
    }
}
