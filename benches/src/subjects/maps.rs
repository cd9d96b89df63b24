//! One interface over every map. All use foldhash, and take a guard or a lock for each call.

use std::hash::Hash;

/// The hasher of every map.
pub type Hasher = foldhash::fast::RandomState;

/// What every map accepts as a key.
pub trait Key: Clone + Hash + Eq + Send + Sync + 'static {}
impl<K: Clone + Hash + Eq + Send + Sync + 'static> Key for K {}

/// A concurrent map to `u64`.
pub trait Map<K>: Send + Sync {
    /// Its name in a report.
    const NAME: &str;

    /// An empty map with room for this many entries.
    fn with_capacity(capacity: usize) -> Self;
    /// Copies the value out.
    fn get(&self, key: &K) -> Option<u64>;
    /// Stores the value, whether or not the key is present.
    fn put(&self, key: K, value: u64);
    /// Removes the key, if it is present.
    fn remove(&self, key: &K);

    /// A map in which each of `keys` has the value 1.
    fn filled(keys: impl ExactSizeIterator<Item = K>) -> Self
    where
        Self: Sized,
    {
        let map = Self::with_capacity(keys.len());
        keys.for_each(|key| map.put(key, 1));
        map
    }
}

/// nearside's `HashMap`.
pub type Ours<K> = nearside_map::HashMap<K, u64, Hasher>;
/// nearside's `WordMap`.
pub type Words = nearside_map::WordMap<u64, u64, Hasher>;
/// nearside's `ReplicatedMap`.
pub type Replicated<K> = nearside_map::ReplicatedMap<K, u64, Hasher>;
/// papaya's map, with blocking resizes.
pub type Papaya<K> = papaya::HashMap<K, u64, Hasher>;
/// dashmap, with its default of four shards for each CPU.
pub type Dashmap<K> = dashmap::DashMap<K, u64, Hasher>;
/// scc's map, which locks a bucket to read.
pub type SccMap<K> = scc::HashMap<K, u64, Hasher>;
/// scc's map for reads without a lock.
pub type SccIndex<K> = scc::HashIndex<K, u64, Hasher>;

/// dashmap with [many shards](super::many_shards). Whether that is faster depends on the cell.
pub struct ShardedDashmap<K>(Dashmap<K>);

/// The names of the peers.
pub const PEERS: [&str; 5] = [
    "papaya",
    "dashmap",
    "scc::HashMap",
    "scc::HashIndex",
    "dashmap, more shards",
];

macro_rules! map {
    (
        impl$(<$generic:ident>)? for $map:ty, $key:ty, $name:expr;
        new: $new:expr, get: $get:expr, put: $put:expr, remove: $remove:expr,
    ) => {
        impl$(<$generic: Key>)? Map<$key> for $map {
            const NAME: &str = $name;

            fn with_capacity(capacity: usize) -> Self {
                $new(capacity, Hasher::default())
            }

            #[inline(always)]
            fn get(&self, key: &$key) -> Option<u64> {
                call(self, key, $get)
            }

            #[inline(always)]
            fn put(&self, key: $key, value: u64) {
                call(self, (key, value), $put);
            }

            #[inline(always)]
            fn remove(&self, key: &$key) {
                call(self, key, $remove);
            }
        }
    };
}

/// Gives a closure's parameters their types.
#[inline(always)]
fn call<M, A, R>(map: &M, argument: A, operation: impl FnOnce(&M, A) -> R) -> R {
    operation(map, argument)
}

map! {
    impl<K> for Ours<K>, K, "HashMap";
    new: Self::with_capacity_and_hasher,
    get: #[inline(always)] |map, key| map.pin().get(key).copied(),
    put: #[inline(always)] |map, (key, value)| _ = map.pin().insert(key, value),
    remove: #[inline(always)] |map, key| _ = map.pin().remove(key),
}

map! {
    impl for Words, u64, "WordMap";
    new: Self::with_capacity_and_hasher,
    get: #[inline(always)] |map, key| map.get(*key),
    put: #[inline(always)] |map, (key, value)| _ = map.insert(key, value),
    remove: #[inline(always)] |map, key| _ = map.remove(*key),
}

map! {
    impl<K> for Replicated<K>, K, "ReplicatedMap";
    new: Self::with_capacity_and_hasher,
    get: #[inline(always)] |map, key| map.pin().get(key).copied(),
    put: #[inline(always)] |map, (key, value)| _ = map.pin().insert(key, value),
    remove: #[inline(always)] |map, key| _ = map.pin().remove(key),
}

map! {
    impl<K> for Papaya<K>, K, PEERS[0];
    // Its documentation recommends blocking resizes for throughput.
    new: (|capacity, hasher| {
        let builder = papaya::HashMap::builder().capacity(capacity).hasher(hasher);
        builder.resize_mode(papaya::ResizeMode::Blocking).build()
    }),
    get: #[inline(always)] |map, key| map.pin().get(key).copied(),
    put: #[inline(always)] |map, (key, value)| _ = map.pin().insert(key, value),
    remove: #[inline(always)] |map, key| _ = map.pin().remove(key),
}

map! {
    impl<K> for Dashmap<K>, K, PEERS[1];
    new: Self::with_capacity_and_hasher,
    get: #[inline(always)] |map, key| map.get(key).map(|value| *value),
    put: #[inline(always)] |map, (key, value)| _ = map.insert(key, value),
    remove: #[inline(always)] |map, key| _ = map.remove(key),
}

map! {
    impl<K> for ShardedDashmap<K>, K, PEERS[4];
    new: (|capacity, hasher| Self(Dashmap::with_capacity_and_hasher_and_shard_amount(capacity, hasher, super::many_shards()))),
    get: #[inline(always)] |map, key| Map::get(&map.0, key),
    put: #[inline(always)] |map, (key, value)| map.0.put(key, value),
    remove: #[inline(always)] |map, key| Map::remove(&map.0, key),
}

map! {
    impl<K> for SccMap<K>, K, PEERS[2];
    new: Self::with_capacity_and_hasher,
    get: #[inline(always)] |map, key| map.read_sync(key, |_, value| *value),
    put: #[inline(always)] |map, (key, value)| _ = map.upsert_sync(key, value),
    remove: #[inline(always)] |map, key| _ = map.remove_sync(key),
}

map! {
    impl<K> for SccIndex<K>, K, PEERS[3];
    new: Self::with_capacity_and_hasher,
    get: #[inline(always)] |map, key| map.peek_with(key, |_, value| *value),
    put: #[inline(always)] |map, (key, value)| match map.entry_sync(key) {
        scc::hash_index::Entry::Occupied(mut entry) => entry.update(value),
        scc::hash_index::Entry::Vacant(entry) => drop(entry.insert_entry(value)),
    },
    remove: #[inline(always)] |map, key| _ = map.remove_sync(key),
}
