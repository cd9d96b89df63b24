//! Memory and probe lengths: reserving, shrinking, churn, and poor hash functions.

mod common;

use std::cell::Cell;
use std::hash::{Hash, Hasher};

use common::{CONSTANT, HashWith, IDENTITY, sorted};
use nearside_map::{HashMap, WordMap};
use nearside_sync::hash::spread;

#[test]
fn small_maps_are_small() {
    let (map, words) = (HashMap::<u64, u64>::new(), WordMap::<u64, u64>::new());
    assert!(map.remove(&1).is_none() && words.remove(1).is_none());
    assert_eq!([map.allocated_bytes(), words.allocated_bytes()], [0, 0]);
    for key in 0..10 {
        map.insert(key, key);
        words.insert(key, key);
    }
    assert!(size_of_val(&map) + map.allocated_bytes() <= 2048);
    assert!(size_of_val(&words) + words.allocated_bytes() <= 2048);
}

#[test]
fn a_reserved_map_fills_without_growing_and_shrinks_when_emptied() {
    const KEYS: u64 = 50_000;
    // One is reserved when it is made, and the other when it has entries.
    let map = HashMap::with_capacity_and_hasher(KEYS as usize, IDENTITY);
    let words = WordMap::with_hasher(IDENTITY);
    words.insert(0, 0);
    words.reserve(KEYS as usize);
    let reserved = [map.capacity(), words.capacity()];
    assert!(
        reserved
            .iter()
            .all(|&it| (KEYS..3 * KEYS).contains(&(it as u64))),
        "{reserved:?}"
    );
    for key in 0..KEYS {
        map.insert(key, key);
        words.insert(key, key);
    }
    assert_eq!([map.capacity(), words.capacity()], reserved);

    let full = [map.allocated_bytes(), words.allocated_bytes()];
    map.retain(|&key, _| key < 10);
    words.retain(|key, _| key < 10);
    map.shrink_to_fit();
    words.shrink_to_fit();
    assert!(map.allocated_bytes() < full[0] / 20 && words.allocated_bytes() < full[1] / 20);
    assert!((0..10).all(|key| map.get_cloned(&key) == Some(key) && words.get(key) == Some(key)));
}

#[test]
fn fresh_keys_passing_through_leave_the_size_alone() {
    const RESIDENTS: u64 = 2000;
    let (map, words) = (
        HashMap::with_hasher(IDENTITY),
        WordMap::with_hasher(IDENTITY),
    );
    let sizes = [0, 1, 2, 3].map(|stage| {
        for key in stage * 25_000..(stage + 1) * 25_000 {
            map.insert(key + RESIDENTS, key);
            words.insert(key + RESIDENTS, key);
            map.remove(&key);
            words.remove(key);
        }
        [map.allocated_bytes(), words.allocated_bytes()]
    });
    assert_eq!(sizes[3], sizes[0]);
    assert_eq!([map.len(), words.len()], [RESIDENTS as usize; 2]);
}

thread_local! {
    static HASHES: Cell<u64> = const { Cell::new(0) };
    static COMPARISONS: Cell<u64> = const { Cell::new(0) };
}

/// A key that counts what is done to it.
#[derive(Eq)]
struct Watched(u64);

impl PartialEq for Watched {
    fn eq(&self, other: &Self) -> bool {
        COMPARISONS.set(COMPARISONS.get() + 1);
        self.0 == other.0
    }
}

impl Hash for Watched {
    fn hash<H: Hasher>(&self, state: &mut H) {
        HASHES.set(HASHES.get() + 1);
        state.write_u64(self.0);
    }
}

#[test]
fn a_key_that_comes_and_goes_causes_no_rebuild() {
    let map = HashMap::with_hasher(IDENTITY);
    map.insert(Watched(1), ());
    HASHES.set(0);
    for _ in 0..1000 {
        assert!(map.insert(Watched(2), ()).is_none() && map.remove(&Watched(2)).is_some());
    }
    assert_eq!(HASHES.get(), 2000);
}

#[test]
fn fresh_keys_passing_through_cause_no_rebuild() {
    const RESIDENTS: u64 = 2000;
    const PASSING: u64 = 50_000;
    let counting = HashWith(|key| {
        HASHES.set(HASHES.get() + 1);
        key
    });
    let (map, words) = (
        HashMap::with_hasher(counting),
        WordMap::with_hasher(counting),
    );
    let hashes_for = |pass: &dyn Fn(u64)| {
        (0..PASSING).for_each(pass);
        HASHES.set(0);
        (PASSING..2 * PASSING).for_each(pass);
        HASHES.get()
    };
    let pass = |key| _ = (map.insert(key + RESIDENTS, key), map.remove(&key));
    assert_eq!(hashes_for(&pass), 2 * PASSING);

    let hashes = hashes_for(&|key| _ = (words.insert(key + RESIDENTS, key), words.remove(key)));
    #[cfg(all(target_arch = "x86_64", not(any(nearside_sanitize, nearside_portable))))]
    if is_x86_feature_detected!("avx") {
        assert_eq!(hashes, 2 * PASSING);
    }
    // Without wide atomics, a rebuild leaves room for more keys than it moves.
    assert!(hashes < 4 * PASSING, "{hashes}");
}

#[test]
fn a_shrunken_map_is_as_small_as_a_new_one() {
    for (peak, left) in [(60_000, 0), (60_000, 10), (60_000, 3000), (1000, 10)] {
        let (map, words) = (
            HashMap::with_hasher(IDENTITY),
            WordMap::with_hasher(IDENTITY),
        );
        let (new, new_words) = (
            HashMap::with_hasher(IDENTITY),
            WordMap::with_hasher(IDENTITY),
        );
        (0..left.max(1))
            .for_each(|key: u64| _ = (new.insert(key, key), new_words.insert(key, key)));
        // A second round shows that it grows and shrinks again.
        for _ in 0..2 {
            (0..peak).for_each(|key| _ = (map.insert(key, key), words.insert(key, key)));
            map.retain(|&key, _| key < left);
            words.retain(|key, _| key < left);
            map.shrink_to_fit();
            words.shrink_to_fit();
            assert!(
                map.allocated_bytes() <= 2 * new.allocated_bytes(),
                "{peak}, {left}"
            );
            assert!(
                words.allocated_bytes() <= 2 * new_words.allocated_bytes(),
                "{peak}, {left}"
            );
            assert!(
                sorted(map.iter().map(|entry| entry.0))
                    .into_iter()
                    .eq(0..left)
            );
            assert!((0..left).all(|key| map.contains_key(&key) && words.get(key) == Some(key)));
        }
    }
}

#[test]
fn no_insert_rehashes_more_than_a_shard_or_two() {
    // Keys with the same top bits are what one thread inserts when work is routed by node.
    for (keys, same_bits) in [(100_000, 0), (20_000, 3)] {
        let map = HashMap::with_hasher(IDENTITY);
        let hashes_to_insert = |key| {
            HASHES.set(0);
            map.insert(Watched(key), ());
            HASHES.get()
        };
        let keys = (0..)
            .filter(|&key| spread(key).leading_zeros() >= same_bits)
            .take(keys);
        let most = keys.map(hashes_to_insert).max().unwrap();
        assert!((100..2000).contains(&most), "{most}");
    }
}

#[test]
fn an_identity_hash_on_strided_integers_stays_compact_and_needs_one_comparison() {
    const KEYS: u64 = 8000;
    let strides = (0..=48)
        .step_by(4)
        .map(|shift| 1 << shift)
        .chain([3, 1000, 0x1_0001]);
    for stride in strides {
        let map: HashMap<_, _, HashWith> = HashMap::with_hasher(IDENTITY);
        (0..KEYS).for_each(|step| _ = map.insert(Watched(step * stride), ()));
        COMPARISONS.set(0);
        assert!((0..KEYS).all(|step| map.contains_key(&Watched(step * stride))));
        assert!(
            COMPARISONS.get() < KEYS * 11 / 10,
            "stride {stride}: {}",
            COMPARISONS.get()
        );
        assert!(
            map.capacity() < 3 * KEYS as usize,
            "stride {stride}: {}",
            map.capacity()
        );
    }
}

#[test]
fn a_constant_hash_is_correct_and_takes_memory_in_proportion() {
    // More than one shard of the usual largest size holds.
    const KEYS: u64 = 2000;
    let (map, words) = (
        HashMap::with_hasher(CONSTANT),
        WordMap::with_hasher(CONSTANT),
    );
    for key in 0..KEYS {
        assert!(map.insert(key, key).is_none() && words.insert(key, key).is_none());
    }
    for key in (0..KEYS + 50).step_by(37) {
        let expected = (key < KEYS).then_some(key);
        assert_eq!(
            [map.remove(&key).map(|it| *it), words.remove(key)],
            [expected; 2]
        );
    }
    assert!(
        [map.allocated_bytes(), words.allocated_bytes()]
            .iter()
            .all(|&it| it < 100 * KEYS as usize)
    );
}
