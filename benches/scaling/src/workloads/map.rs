//! Maps of `u64` built with no hint of their size. Keys are uniform unless they are called skewed.

use foldhash::fast::FixedState;
use nearside::map::{HashMap, HashSet, LockMap, ReplicatedMap, WordMap};

use super::Promise::{Reported, Spreads, WritesNothing};
use super::{Caller, HASHER, Length, Operation, RECLAIMING, Row, SHORT, length, on};

pub(super) const KEYS: u64 = 1 << 16;
/// Few enough for each thread of a small machine to have read them all in the warm-up.
pub(super) const MIXED_KEYS: u64 = 1 << 14;
pub(super) const MIXED: Length = length(2048, 1024);
/// A replicated write costs one for each node, so these maps are smaller and their runs shorter.
const REPLICATED_KEYS: u64 = 1 << 14;
const REPLICATING: Length = length(256, 256);
/// From an empty map, through all its growth.
const GROWING: Length = length(0, 1024);

fn hash_map(keys: u64) -> HashMap<u64, u64, FixedState> {
    let map = HashMap::with_hasher(HASHER);
    (0..keys).for_each(|key| drop(map.insert(key, key)));
    map
}

fn mixed(key: fn(&mut Caller, u64) -> u64) -> Operation {
    on(hash_map(MIXED_KEYS), move |map, caller| {
        let key = key(caller, MIXED_KEYS);
        match caller.below(10) {
            0 => assert!(map.insert(key, key).is_some()),
            _ => assert_eq!(map.get(&key).as_deref(), Some(&key)),
        }
    })
}

pub(super) const HASH_MAP: &[Row] = &[
    ("get", WritesNothing, SHORT, || {
        on(hash_map(KEYS), |map, caller| {
            let key = caller.below(2 * KEYS);
            assert_eq!(map.get(&key).is_some(), key < KEYS);
            assert_eq!(map.pin().get(&key).is_some(), key < KEYS);
        })
    }),
    ("get, skewed", WritesNothing, SHORT, || {
        on(hash_map(KEYS), |map, caller| {
            let key = caller.skewed(KEYS);
            assert_eq!(map.get(&key).as_deref(), Some(&key));
        })
    }),
    ("10% writes", Reported, MIXED, || mixed(Caller::below)),
    ("10% writes, skewed", Reported, MIXED, || {
        mixed(Caller::skewed)
    }),
    ("overwrite", Spreads, RECLAIMING, || {
        on(hash_map(KEYS), |map, caller| {
            assert!(map.pin().insert(caller.below(KEYS), 0).is_some());
        })
    }),
    ("insert or remove", Spreads, RECLAIMING, || {
        on(hash_map(KEYS), |map, caller| {
            let (map, key) = (map.pin(), caller.below(2 * KEYS));
            _ = map.remove(&key).or_else(|| map.insert(key, 0));
        })
    }),
    ("grow", Spreads, GROWING, || {
        on(hash_map(0), |map, caller| {
            assert!(map.pin().insert(caller.fresh(), 0).is_none());
        })
    }),
];

fn hash_set() -> HashSet<u64, FixedState> {
    let set = HashSet::with_hasher(HASHER);
    (0..KEYS).for_each(|key| assert!(set.insert(key)));
    set
}

pub(super) const HASH_SET: &[Row] = &[
    ("contains", WritesNothing, SHORT, || {
        on(hash_set(), |set, caller| {
            let key = caller.below(2 * KEYS);
            assert_eq!(set.contains(&key), key < KEYS);
        })
    }),
    // It is a `HashMap` inside, whose row has the long run.
    ("insert or remove", Spreads, length(512, 512), || {
        on(hash_set(), |set, caller| {
            let key = caller.below(2 * KEYS);
            _ = set.remove(&key) || set.insert(key);
        })
    }),
];

fn word_map(keys: u64) -> WordMap<u64, u64, FixedState> {
    let map = WordMap::with_hasher(HASHER);
    (0..keys).for_each(|key| _ = map.insert(key, key));
    map
}

pub(super) const WORD_MAP: &[Row] = &[
    ("get", WritesNothing, SHORT, || {
        on(word_map(KEYS), |map, caller| {
            let key = caller.below(2 * KEYS);
            assert_eq!(map.get(key), (key < KEYS).then_some(key));
        })
    }),
    ("overwrite", Spreads, length(256, 1024), || {
        on(word_map(KEYS), |map, caller| {
            assert!(map.insert(caller.below(KEYS), caller.fresh()).is_some());
        })
    }),
    ("insert or remove", Spreads, length(1024, 1024), || {
        on(word_map(KEYS), |map, caller| {
            let key = caller.below(2 * KEYS);
            _ = map.remove(key).or_else(|| map.insert(key, 0));
        })
    }),
    ("grow", Spreads, GROWING, || {
        on(word_map(0), |map, caller| {
            assert!(map.insert(caller.fresh(), 0).is_none());
        })
    }),
];

fn lock_map() -> LockMap<u64, u64, FixedState> {
    let map = LockMap::with_hasher(HASHER);
    (0..KEYS).for_each(|key| _ = map.insert(key, key));
    map
}

pub(super) const LOCK_MAP: &[Row] = &[
    ("get, one key", WritesNothing, SHORT, || {
        on(lock_map(), |map, _| assert_eq!(*map.get(&7).unwrap(), 7))
    }),
    ("increment", Spreads, length(256, 1024), || {
        on(lock_map(), |map, caller| {
            *map.get_mut(&caller.below(KEYS)).unwrap() += 1
        })
    }),
    ("insert or remove", Spreads, length(256, 1024), || {
        on(lock_map(), |map, caller| {
            let key = caller.below(2 * KEYS);
            _ = map.remove(&key).is_some() || map.insert(key, 0).is_some();
        })
    }),
];

fn replicated() -> ReplicatedMap<u64, u64, FixedState> {
    let map = ReplicatedMap::with_hasher(HASHER);
    (0..REPLICATED_KEYS).for_each(|key| drop(map.insert(key, key)));
    map
}

pub(super) const REPLICATED: &[Row] = &[
    ("get", WritesNothing, SHORT, || {
        on(replicated(), |map, caller| {
            let key = caller.below(2 * REPLICATED_KEYS);
            assert_eq!(map.get(&key).is_some(), key < REPLICATED_KEYS);
        })
    }),
    ("overwrite", Spreads, REPLICATING, || {
        on(replicated(), |map, caller| {
            assert!(map.pin().insert(caller.below(REPLICATED_KEYS), 0).is_some());
        })
    }),
    ("insert or remove", Spreads, REPLICATING, || {
        on(replicated(), |map, caller| {
            let (map, key) = (map.pin(), caller.below(2 * REPLICATED_KEYS));
            _ = map.remove(&key).or_else(|| map.insert(key, 0));
        })
    }),
];
