//! The design of dashmap, and of quick_cache's hits: a hash table under a reader-writer lock in each
//! of four shards for each CPU. The controls have the other common design, a shared count.

use std::collections::HashMap;
use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use nearside::numa::raw::cpu_count;
use nearside_sync::atomic::AtomicU64;
use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::{CachePadded, RwLock};

use super::Promise::Reported;
use super::map::{KEYS, MIXED, MIXED_KEYS};
use super::{Caller, HASHER, Operation, Row, SHORT, length, on};

type Shard<V> = CachePadded<RwLock<HashMap<u64, V, FixedState>>>;

struct Sharded<V>(Vec<Shard<V>>);

impl<V: Default> Sharded<V> {
    fn new(keys: u64) -> Self {
        let shards = (4 * cpu_count()).next_power_of_two();
        let shard = |_| RwLock::new(HashMap::with_hasher(HASHER)).into();
        let map = Self((0..shards).map(shard).collect());
        (0..keys).for_each(|key| _ = map.shard(key).write().insert(key, V::default()));
        map
    }

    fn shard(&self, key: u64) -> &Shard<V> {
        &self.0[(HASHER.hash_one(key) >> 32) as usize & (self.0.len() - 1)]
    }
}

fn gets(key: fn(&mut Caller, u64) -> u64) -> Operation {
    on(Sharded::<u64>::new(KEYS), move |map, caller| {
        let key = key(caller, KEYS);
        assert_eq!(map.shard(key).read()[&key], 0);
    })
}

/// The values are atomic only so that the model sees their lines move.
fn writes(keys: u64, one_in: u64, key: fn(&mut Caller, u64) -> u64) -> Operation {
    on(Sharded::<AtomicU64>::new(keys), move |map, caller| {
        let key = key(caller, keys);
        match caller.below(one_in) {
            0 => map.shard(key).write()[&key].store(0, Relaxed),
            _ => assert_eq!(map.shard(key).read()[&key].load(Relaxed), 0),
        }
    })
}

pub(super) const SHARDED: &[Row] = &[
    ("get", Reported, SHORT, || gets(Caller::below)),
    ("get, skewed", Reported, SHORT, || gets(Caller::skewed)),
    ("10% writes", Reported, MIXED, || {
        writes(MIXED_KEYS, 10, Caller::below)
    }),
    ("10% writes, skewed", Reported, MIXED, || {
        writes(MIXED_KEYS, 10, Caller::skewed)
    }),
    ("overwrite", Reported, length(1024, 512), || {
        writes(KEYS, 1, Caller::below)
    }),
];
