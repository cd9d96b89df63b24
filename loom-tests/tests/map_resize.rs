//! `HashMap`: everything against rebuilding and splitting shards, and deepening the directory.
//! Under loom a shard splits at two buckets of two slots, and the first directory has two entries.

#![cfg(loom)]

use std::cell::Cell;

use nearside_loom_tests::{
    Payload, Placed, both, coarse, fine_and_coarse, long, settle_threads_first,
};
use nearside_map::HashMap;
use nearside_rcu::reclaim;
use nearside_sync::modelled::Step;

type Map = HashMap<u64, Payload, Placed>;

/// Keys of one bucket, in the given quarters of the hashes. The third crowds a shard.
fn keys<const N: usize>(quarters: [u64; N]) -> [u64; N] {
    let mut tags = 1..;
    quarters.map(|quarter| Placed::key(quarter, 0, tags.next().unwrap(), 0))
}

fn map_of(keys: &[u64]) -> Map {
    settle_threads_first();
    let map = Map::default();
    keys.iter()
        .for_each(|&key| assert_eq!(insert(&map, key, 0), None));
    map
}

fn insert(map: &Map, key: u64, value: u64) -> Option<u64> {
    map.insert(key, Payload::new(value)).map(|old| old.get())
}

/// Checks what lookups find, and that iteration and the length agree.
fn assert_holds(map: &Map, expected: &[(u64, u64)]) {
    let view = map.pin();
    for (key, value) in expected {
        assert_eq!(view.get(key).map(Payload::get), Some(*value));
    }
    assert_eq!([view.iter().count(), view.len()], [expected.len(); 2]);
}

#[test]
fn writes_race_a_split() {
    let [low, high, new] = keys([0, 2, 0]);
    let elsewhere = Placed::key(2, 1, 9, 0);
    fine_and_coarse(1, long(1, 2), move || {
        let map = &map_of(&[low, high]);
        let write = || {
            assert_eq!(insert(map, elsewhere, 1), None);
            assert_eq!(insert(map, high, 2), Some(0));
            assert!(map.remove(&low).is_some());
        };
        both(write, || insert(map, new, 3));
        assert_holds(map, &[(elsewhere, 1), (high, 2), (new, 3)]);
    });
}

#[test]
fn two_threads_split_one_shard_for_one_key() {
    let [low, high, new] = keys([0, 2, 0]);
    fine_and_coarse(1, 2, move || {
        let map = &map_of(&[low, high]);
        let olds = both(|| insert(map, new, 1), || insert(map, new, 1));
        assert!(matches!(olds, (None, Some(1)) | (Some(1), None)));
        assert_holds(map, &[(low, 0), (high, 0), (new, 1)]);
    });
}

#[test]
fn reads_and_iteration_race_a_split_and_its_reclaiming() {
    let [low, high, new] = keys([0, 2, 0]);
    fine_and_coarse(1, 2, move || {
        let map = &map_of(&[low, high]);
        let read = || {
            assert!(map.pin().get(&high).unwrap().get() <= 1);
            let view = map.pin();
            let stayed = view
                .iter()
                .filter(|(key, value)| value.get() <= 1 && **key != new);
            assert_eq!(stayed.map(|(key, _)| key).sum::<u64>(), low + high);
        };
        both(read, || {
            insert(map, new, 0);
            insert(map, high, 1);
            reclaim();
        });
    });
}

#[test]
fn hazards_keep_what_is_read_from_a_shard_that_is_split_and_freed() {
    let [low, high, new] = keys([0, 2, 0]);
    let look: fn(&Map, u64) = |map, high| assert!(map.get(&high).unwrap().get() <= 1);
    let walk: fn(&Map, u64) = |map, high| {
        let seen = map
            .iter()
            .filter(|entry| entry.1.get() <= 1 && entry.0 == high);
        assert_eq!(seen.count(), 1);
    };
    for read in [look, walk] {
        fine_and_coarse(1, 2, move || {
            let map = &map_of(&[low, high]);
            both(
                || read(map, high),
                || (insert(map, new, 0), insert(map, high, 1)),
            );
        });
    }
}

/// Two shards, each with one key.
fn sparse_map(low: u64, high: u64, passing: u64) -> Map {
    let map = map_of(&[low, high, passing]);
    assert!(map.remove(&passing).is_some());
    map
}

#[test]
fn a_merge_races_a_write() {
    let [low, high, passing] = keys([0, 2, 0]);
    coarse(long(1, 2), move || {
        let map = &sparse_map(low, high, passing);
        both(|| map.shrink_to_fit(), || insert(map, high, 1));
        assert_holds(map, &[(low, 0), (high, 1)]);
    });
}

#[test]
fn a_merge_races_a_walk() {
    let [low, high, passing] = keys([0, 2, 0]);
    coarse(2, move || {
        let map = &sparse_map(low, high, passing);
        let capacity = map.capacity();
        let walk = || map.iter().map(|entry| entry.0 + entry.1.get()).sum::<u64>();
        let (_, sum) = both(|| (map.shrink_to_fit(), insert(map, high, 0)), walk);
        assert!(sum == low + high && map.capacity() < capacity);
    });
}

/// The old shard holds a pointer to the removed entry, and must be out of every directory entry
/// before the removal, though the thread that is installing its successors may have stopped.
#[test]
fn no_write_lands_while_the_old_shard_is_reachable() {
    let [low, high, new] = keys([0, 2, 0]);
    fine_and_coarse(1, long(1, 2), move || {
        let map = &map_of(&[low, high]);
        let remove_and_look = || {
            assert!(map.remove(&low).is_some());
            assert!(map.pin().keys().all(|&key| key != low));
            // It has the hash of `low` but for the top bit, so it compares every such entry.
            assert!(
                map.pin()
                    .get(&Compared(Placed::key(2, 0, 1, 0), low))
                    .is_none()
            );
        };
        both(remove_and_look, || insert(map, new, 0));
    });
}

/// Hashes as the first key, and fails the model if it is compared with the second.
struct Compared(u64, u64);

impl std::hash::Hash for Compared {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl nearside_map::Equivalent<u64> for Compared {
    fn equivalent(&self, key: &u64) -> bool {
        assert_ne!(*key, self.1, "a removed entry is still reachable");
        false
    }
}

#[test]
fn a_successor_is_replaced_before_it_is_fully_installed() {
    // Equal hashes, so the shard doubles in both entries, and then shrinks in both.
    let [first, second, new] = [0, 1, 2].map(|twin| Placed::key(0, 0, 1, twin));
    let far = Placed::key(2, 1, 9, 0);
    coarse(long(1, 2), move || {
        let map = &map_of(&[first, second]);
        let shrink = || {
            assert!(map.remove(&first).is_some());
            map.shrink_to_fit();
        };
        both(shrink, || insert(map, new, 1));
        reclaim();
        insert(map, far, 2);
        assert_holds(map, &[(second, 0), (new, 1), (far, 2)]);
    });
}

#[test]
fn an_install_races_the_deepening_of_the_directory() {
    // Two shards. The lower splits, which takes a deeper directory, while the upper doubles.
    let [a, c, low] = keys([0, 1, 0]);
    let [b, d, high] = [0, 1, 2].map(|twin| Placed::key(2, 0, 1, twin));
    coarse(long(1, 2), move || {
        let map = &map_of(&[a, b, c, d]);
        both(|| insert(map, low, 1), || insert(map, high, 2));
        reclaim();
        assert_holds(map, &[(a, 0), (b, 0), (c, 0), (d, 0), (low, 1), (high, 2)]);
    });
}

/// The thread that splits the shard may stop with only the upper half pending. The lower can then
/// be replaced and freed, so a writer that helps with the upper must not touch it.
#[test]
fn a_pending_half_is_finished_after_its_sibling_is_freed() {
    let [low, high, new] = keys([0, 2, 0]);
    let crowd = [8, 9].map(|tag| Placed::key(0, 0, tag, 0));
    coarse(2, move || {
        let map = &map_of(&[low, high]);
        let is_over = Cell::new(false);
        let write = || {
            // Other models cover writes before and after the install. Here they would take minutes.
            if map.capacity() > 2 && !is_over.get() {
                // They also cover replacing the lower half, so that is one step here.
                let step = Step::open();
                crowd.iter().for_each(|&key| _ = insert(map, key, 0));
                reclaim();
                drop(step);
                insert(map, high, 1);
            }
        };
        both(write, || {
            insert(map, new, 0);
            is_over.set(true);
            reclaim();
        });
        assert!(map.contains_key(&low) && map.contains_key(&high));
    });
}
