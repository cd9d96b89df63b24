//! `HashMap`: writes and reads of one shard. Under loom it has two buckets of two slots.

#![cfg(loom)]

use loom::sync::atomic::{AtomicBool, Ordering::Relaxed};
use nearside_loom_tests::{
    Payload, Placed, both, fine_and_coarse, long, model, settle_threads_first,
};
use nearside_map::HashMap;
use nearside_rcu::{flush, reclaim};

type Map = HashMap<u64, Payload, Placed>;

/// Three keys with one hash.
fn twins() -> [u64; 3] {
    [0, 1, 2].map(|twin| Placed::key(0, 0, 1, twin))
}

fn map_of(keys: &[u64]) -> Map {
    settle_threads_first();
    keys.iter().map(|&key| (key, Payload::new(0))).collect()
}

fn insert(map: &Map, key: u64, value: u64) -> Option<u64> {
    map.insert(key, Payload::new(value)).map(|old| old.get())
}

fn remove(map: &Map, key: u64) -> Option<u64> {
    map.remove(&key).map(|old| old.get())
}

fn get(map: &Map, key: u64) -> Option<u64> {
    map.pin().get(&key).map(Payload::get)
}

fn copies(map: &Map, key: u64) -> usize {
    map.pin().keys().filter(|&&other| other == key).count()
}

#[test]
fn racing_first_inserts_of_one_key_meet() {
    let [key, ..] = twins();
    fine_and_coarse(2, 3, move || {
        let map = &map_of(&[]);
        let olds = both(|| insert(map, key, 1), || insert(map, key, 2));
        let outcome = (olds, get(map, key));
        assert!(matches!(
            outcome,
            ((None, Some(1)), Some(2)) | ((Some(2), None), Some(1))
        ));
        assert_eq!((copies(map, key), map.len()), (1, 1));
    });
}

#[test]
fn racing_inserts_of_different_keys_are_all_kept() {
    let [first, twin, _] = twins();
    for second in [twin, Placed::key(0, 0, 2, 0)] {
        let third = Placed::key(0, 1, 3, 0);
        model(2, move || {
            let map = &map_of(&[]);
            both(
                || insert(map, first, 1),
                || (insert(map, second, 2), insert(map, third, 3)),
            );
            assert_eq!(
                [first, second, third].map(|key| get(map, key)),
                [1, 2, 3].map(Some)
            );
            assert_eq!(map.len(), 3);
        });
    }
}

#[test]
fn insert_races_remove() {
    let [key, ..] = twins();
    fine_and_coarse(2, 3, move || {
        let map = &map_of(&[key]);
        let olds = both(|| remove(map, key), || insert(map, key, 1));
        let outcome = (olds, get(map, key), map.len());
        assert!(matches!(
            outcome,
            ((Some(0), None), Some(1), 1) | ((Some(1), Some(0)), None, 0)
        ));
    });
}

#[test]
fn a_freed_slot_does_not_admit_a_second_copy() {
    let [resident, key, _] = twins();
    fine_and_coarse(1, long(1, 2), move || {
        let map = &map_of(&[resident]);
        let (theirs, ours) = both(
            || insert(map, key, 1),
            || remove(map, resident).and(insert(map, key, 2)),
        );
        assert_ne!(theirs.is_some(), ours.is_some());
        assert_eq!(copies(map, key), 1);
    });
}

/// One insert claims the second slot while the first is taken, and the other the first once it is free.
#[test]
fn two_claims_for_one_key_end_in_one_slot() {
    let [key, ..] = twins();
    let resident = Placed::key(0, 0, 2, 0);
    model(3, move || {
        let map = &map_of(&[resident]);
        let (theirs, ours) = both(
            || insert(map, key, 1),
            || remove(map, resident).and(insert(map, key, 2)),
        );
        assert_ne!(theirs.is_some(), ours.is_some());
        assert_eq!((copies(map, key), map.len()), (1, 1));
    });
}

/// The same, with one of the claims in the next bucket.
#[test]
fn a_claim_that_overflows_meets_one_that_does_not() {
    let [key, first, second] = twins();
    fine_and_coarse(1, 2, move || {
        // The third doubles the shard, so that a full bucket no longer crowds it.
        let map = &map_of(&[]);
        for twin in [first, second, key] {
            insert(map, twin, 0);
        }
        remove(map, key);
        let capacity = map.capacity();
        let (theirs, ours) = both(
            || insert(map, key, 1),
            || remove(map, first).and(insert(map, key, 2)),
        );
        assert_ne!(theirs.is_some(), ours.is_some());
        assert_eq!((copies(map, key), map.capacity()), (1, capacity));
        assert!(remove(map, key).is_some() && get(map, key).is_none());
    });
}

#[test]
fn a_reader_of_a_slot_that_passes_to_another_key_is_not_misled() {
    let [key, twin, _] = twins();
    for (next, is_biased) in [(twin, false), (Placed::key(0, 0, 2, 0), true)] {
        model(2, move || {
            if is_biased {
                nearside_rcu::raw::model::start_biased();
            }
            let map = &map_of(&[key]);
            let read = || map.get(&key).map(|value| value.get());
            let (seen, _) = both(read, || (remove(map, key), insert(map, next, 1)));
            assert!(matches!(seen, None | Some(0)));
        });
    }
}

#[test]
fn clearing_races_a_replacement() {
    let [key, ..] = twins();
    model(2, move || {
        let map = &map_of(&[key]);
        let ((), old) = both(|| map.clear(), || insert(map, key, 1));
        assert!(old.is_none() || get(map, key).is_none());
        assert_eq!(copies(map, key), map.len());
    });
}

#[test]
fn no_update_is_lost() {
    let [key, ..] = twins();
    let count = move |map: &Map| {
        map.update_or_insert_with(key, |old| Payload::new(old.get() + 1), || Payload::new(1))
            .get()
    };
    fine_and_coarse(1, 3, move || {
        let map = &map_of(&[]);
        assert!(matches!(
            both(|| count(map), || count(map)),
            (1, 2) | (2, 1)
        ));
        assert_eq!(get(map, key), Some(2));
    });
}

#[test]
fn readers_outlive_replacement_and_removal() {
    let [key, ..] = twins();
    fine_and_coarse(1, 3, move || {
        let map = &map_of(&[key]);
        let witness = map.pin().get(&key).unwrap().witness();
        let read = || {
            let held = map.get(&key);
            (get(map, key), held.map(|value| value.get()))
        };
        let write = || {
            insert(map, key, 1);
            remove(map, key);
            reclaim();
        };
        let ((later, earlier), ()) = both(read, write);
        assert!(earlier.unwrap_or(2) <= later.unwrap_or(2));
        flush().unwrap();
        assert!(witness.is_dropped());
    });
}

#[test]
fn an_insert_follows_a_removal_that_emptied_its_slot_again() {
    let [key, ..] = twins();
    fine_and_coarse(2, 2, move || {
        let (map, has_begun) = (&map_of(&[key]), AtomicBool::new(false));
        remove(map, key);
        let come_and_go = || {
            has_begun.store(true, Relaxed);
            insert(map, key, 1);
            remove(map, key);
        };
        let ((), saw_it) = both(come_and_go, || {
            insert(map, key, 2);
            has_begun.load(Relaxed)
        });
        assert!(saw_it || get(map, key).is_none());
    });
}
