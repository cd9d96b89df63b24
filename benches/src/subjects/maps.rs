//! One interface over every map. All use foldhash, and take a guard or a lock for each call.

use super::Datum;

/// The hasher of every map.
pub type Hasher = foldhash::fast::RandomState;

/// A concurrent map whose keys and values have one type.
pub trait Map<K: Datum>: Send + Sync {
    /// Its name in a report.
    const NAME: &str;

    /// An empty map with room for this many entries.
    fn with_capacity(capacity: usize) -> Self;
    /// Reads a word of the value.
    fn get(&self, key: &K) -> Option<u64>;
    /// Stores the value, whether or not the key is present.
    fn put(&self, key: K, value: K);
    /// Removes the key, if it is present.
    fn remove(&self, key: &K);
    /// Removes every key.
    fn clear(&self);

    /// A map in which each of `keys` is its own value.
    fn filled(keys: impl ExactSizeIterator<Item = K>) -> Self
    where
        Self: Sized,
    {
        let map = Self::with_capacity(keys.len());
        keys.for_each(|key| map.put(key.clone(), key));
        map
    }
}

/// nearside's `HashMap`.
pub type Ours<K> = nearside_map::HashMap<K, K, Hasher>;
/// nearside's `WordMap`.
pub type Words = nearside_map::WordMap<u64, u64, Hasher>;
/// nearside's `ReplicatedMap`.
pub type Replicated<K> = nearside_map::ReplicatedMap<K, K, Hasher>;
/// papaya's map, with blocking resizes.
pub type Papaya<K> = papaya::HashMap<K, K, Hasher>;
/// dashmap, with its default of four shards for each CPU.
pub type Dashmap<K> = dashmap::DashMap<K, K, Hasher>;
/// scc's map, which locks a bucket to read.
pub type SccMap<K> = scc::HashMap<K, K, Hasher>;
/// scc's map for reads without a lock.
pub type SccIndex<K> = scc::HashIndex<K, K, Hasher>;

/// dashmap with [many shards](super::many_shards). Whether that is faster depends on the cell.
pub struct ShardedDashmap<K>(pub Dashmap<K>);

/// One of nearside's maps, used through its own methods and not through a view.
pub struct Unpinned<M>(M);

macro_rules! map {
    (
        impl$(<$generic:ident>)? for $map:ty, $key:ty, $name:expr;
        new: $new:expr, get: $get:expr, put: $put:expr, remove: $remove:expr, clear: $clear:expr,
    ) => {
        impl$(<$generic: Datum>)? Map<$key> for $map {
            const NAME: &str = $name;

            fn with_capacity(capacity: usize) -> Self {
                $new(capacity, Hasher::default())
            }

            #[inline(always)]
            fn get(&self, key: &$key) -> Option<u64> {
                call(self, key, $get)
            }

            #[inline(always)]
            fn put(&self, key: $key, value: $key) {
                call(self, (key, value), $put);
            }

            #[inline(always)]
            fn remove(&self, key: &$key) {
                call(self, key, $remove);
            }

            fn clear(&self) {
                call(self, (), $clear);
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
    get: #[inline(always)] |map, key| map.pin().get(key).map(K::word),
    put: #[inline(always)] |map, (key, value)| _ = map.pin().insert(key, value),
    remove: #[inline(always)] |map, key| _ = map.pin().remove(key),
    clear: |map, ()| map.pin().clear(),
}

map! {
    impl for Words, u64, "WordMap";
    new: Self::with_capacity_and_hasher,
    get: #[inline(always)] |map, key| map.get(*key),
    put: #[inline(always)] |map, (key, value)| _ = map.insert(key, value),
    remove: #[inline(always)] |map, key| _ = map.remove(*key),
    clear: |map, ()| map.clear(),
}

map! {
    impl<K> for Replicated<K>, K, "ReplicatedMap";
    new: Self::with_capacity_and_hasher,
    get: #[inline(always)] |map, key| map.pin().get(key).map(K::word),
    put: #[inline(always)] |map, (key, value)| _ = map.pin().insert(key, value),
    remove: #[inline(always)] |map, key| _ = map.pin().remove(key),
    clear: |map, ()| map.pin().clear(),
}

macro_rules! unpinned {
    ($map:ident, $name:literal) => {
        map! {
            impl<K> for Unpinned<$map<K>>, K, $name;
            new: (|capacity, hasher| Self($map::with_capacity_and_hasher(capacity, hasher))),
            get: #[inline(always)] |map, key| map.0.get(key).map(|value| value.word()),
            put: #[inline(always)] |map, (key, value)| _ = map.0.insert(key, value),
            remove: #[inline(always)] |map, key| _ = map.0.remove(key),
            clear: |map, ()| map.0.clear(),
        }
    };
}
unpinned!(Ours, "HashMap, unpinned");
unpinned!(Replicated, "ReplicatedMap, unpinned");

map! {
    impl<K> for Papaya<K>, K, "papaya";
    // Its documentation recommends blocking resizes for throughput.
    new: (|capacity, hasher| {
        let builder = papaya::HashMap::builder().capacity(capacity).hasher(hasher);
        builder.resize_mode(papaya::ResizeMode::Blocking).build()
    }),
    get: #[inline(always)] |map, key| map.pin().get(key).map(K::word),
    put: #[inline(always)] |map, (key, value)| _ = map.pin().insert(key, value),
    remove: #[inline(always)] |map, key| _ = map.pin().remove(key),
    clear: |map, ()| map.pin().clear(),
}

map! {
    impl<K> for Dashmap<K>, K, "dashmap";
    new: Self::with_capacity_and_hasher,
    get: #[inline(always)] |map, key| map.get(key).map(|value| value.word()),
    put: #[inline(always)] |map, (key, value)| _ = map.insert(key, value),
    remove: #[inline(always)] |map, key| _ = map.remove(key),
    clear: |map, ()| map.clear(),
}

map! {
    impl<K> for ShardedDashmap<K>, K, "dashmap, more shards";
    new: (|capacity, hasher| Self(Dashmap::with_capacity_and_hasher_and_shard_amount(capacity, hasher, super::many_shards()))),
    get: #[inline(always)] |map, key| Map::get(&map.0, key),
    put: #[inline(always)] |map, (key, value)| map.0.put(key, value),
    remove: #[inline(always)] |map, key| Map::remove(&map.0, key),
    clear: |map, ()| map.0.clear(),
}

map! {
    impl<K> for SccMap<K>, K, "scc::HashMap";
    new: Self::with_capacity_and_hasher,
    get: #[inline(always)] |map, key| map.read_sync(key, |_, value| value.word()),
    put: #[inline(always)] |map, (key, value)| _ = map.upsert_sync(key, value),
    remove: #[inline(always)] |map, key| _ = map.remove_sync(key),
    clear: |map, ()| map.clear_sync(),
}

map! {
    impl<K> for SccIndex<K>, K, "scc::HashIndex";
    new: Self::with_capacity_and_hasher,
    get: #[inline(always)] |map, key| map.peek_with(key, |_, value| value.word()),
    put: #[inline(always)] |map, (key, value)| match map.entry_sync(key) {
        scc::hash_index::Entry::Occupied(mut entry) => entry.update(value),
        scc::hash_index::Entry::Vacant(entry) => drop(entry.insert_entry(value)),
    },
    remove: #[inline(always)] |map, key| _ = map.remove_sync(key),
    clear: |map, ()| map.clear_sync(),
}
