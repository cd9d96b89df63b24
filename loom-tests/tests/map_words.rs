//! `WordMap`, with inline and out-of-line values. Under loom a shard has two buckets of two slots.

#![cfg(loom)]

use loom::sync::atomic::{AtomicBool, Ordering::Relaxed};
use nearside_loom_tests::{
    Placed, both, coarse, coarse_once, fine_and_coarse, long, model, settle_threads_first,
};
use nearside_map::WordMap;
use nearside_map::word::use_wide_atomics;
use nearside_rcu::reclaim;

type Map = WordMap<u64, u64, Placed>;

/// Where values start: stored inline, and stored out of line.
const BASES: [u64; 2] = [0, 0xF9 << 56];

/// Keys of one bucket. The third splits the shard between the first two.
fn keys() -> [u64; 3] {
    [
        Placed::key(0, 0, 1, 0),
        Placed::key(2, 0, 1, 0),
        Placed::key(0, 0, 2, 0),
    ]
}

/// Runs a model with atomics of 128 bits, and without.
fn each_width(model: impl Fn()) {
    for is_wide in [true, false] {
        use_wide_atomics(is_wide);
        model();
    }
}

fn map_of(keys: &[u64], value: u64) -> Map {
    settle_threads_first();
    let map = Map::default();
    keys.iter()
        .for_each(|&key| assert_eq!(map.insert(key, value), None));
    map
}

#[test]
fn racing_inserts_meet_at_one_slot() {
    let [key, other, _] = keys();
    each_width(|| {
        coarse_once(long(1, 2), move || {
            let map = &map_of(&[], 0);
            let olds = both(
                || map.insert(key, 1),
                || map.insert(other, 3).or(map.insert(key, 2)),
            );
            let outcome = (olds, map.get(key));
            assert!(matches!(
                outcome,
                ((None, Some(1)), Some(2)) | ((Some(2), None), Some(1))
            ));
            assert_eq!(
                (map.get(other), map.iter().count(), map.len()),
                (Some(3), 2, 2)
            );
        })
    });
}

/// One insert claims a later slot while the first is taken, and the other the first once it is free.
/// With two residents, the later slot is in the next bucket.
#[test]
fn two_claims_for_one_key_end_in_one_slot() {
    let [key, first, second] = [0, 1, 2].map(|twin| Placed::key(0, 0, 1, twin));
    for residents in [1, 2] {
        each_width(|| {
            fine_and_coarse(1, 2, move || {
                // The third doubles the shard, so that a full bucket no longer crowds it.
                let map = &map_of(&[first, second, key], 0);
                for &gone in &[key, second][..3 - residents] {
                    map.remove(gone);
                }
                let (theirs, ours) = both(
                    || map.insert(key, 1),
                    || map.remove(first).and(map.insert(key, 2)),
                );
                assert_ne!(theirs.is_some(), ours.is_some());
                assert!(map.remove(key).is_some() && map.get(key).is_none());
            })
        });
    }
}

/// The next key has the same value, so only the key tells that the slot has passed on.
#[test]
fn a_slot_that_passes_to_another_key_takes_no_write_meant_for_the_last() {
    let [key, _, next] = keys();
    each_width(|| {
        model(2, move || {
            let map = &map_of(&[key], 0);
            let pass_on = || (map.remove(key), map.insert(next, 0), map.insert(next, 7));
            let ((updated, seen), (removed, _, replaced)) =
                both(|| (map.update(key, |old| old + 1), map.get(key)), pass_on);
            assert_eq!((removed, replaced), (updated.or(Some(0)), Some(0)));
            assert!(seen.is_none() || seen == updated);
        })
    });
}

#[test]
fn update_races_remove_and_reclaiming() {
    let [key, ..] = keys();
    for base in BASES {
        each_width(|| {
            fine_and_coarse(2, 3, move || {
                let map = &map_of(&[key], base);
                let remove = || map.remove(key).inspect(|_| reclaim());
                let (updated, removed) = both(|| map.update(key, |old| old + 1), remove);
                assert_eq!(removed, updated.or(Some(base)));
                assert!(updated.is_none_or(|it| it == base + 1) && map.get(key).is_none());
            })
        });
    }
}

#[test]
fn writes_race_a_split() {
    let [low, high, new] = keys();
    let elsewhere = Placed::key(2, 1, 1, 0);
    for base in BASES {
        each_width(|| {
            coarse(long(1, 2), move || {
                let map = &map_of(&[low, high], base);
                let write = || {
                    assert_eq!(map.insert(elsewhere, 1), None);
                    assert_eq!(map.compare_and_swap(high, base, base + 2), Ok(base));
                    assert_eq!(map.remove(low), Some(base));
                };
                both(write, || map.insert(new, 3));
                let values = [low, high, new, elsewhere].map(|key| map.get(key));
                assert_eq!(values, [None, Some(base + 2), Some(3), Some(1)]);
                assert_eq!([map.iter().count(), map.len()], [3, 3]);
            })
        });
    }
}

#[test]
fn reads_and_iteration_race_a_split_and_its_reclaiming() {
    let [low, high, new] = keys();
    for base in BASES {
        each_width(|| {
            coarse(long(1, 2), move || {
                let map = &map_of(&[low, high], base);
                let read = || {
                    assert!(
                        map.get(high)
                            .is_some_and(|value| value.wrapping_sub(base) <= 1)
                    );
                    let stayed = map
                        .iter()
                        .filter(|&(key, value)| key != new && value.wrapping_sub(base) <= 1);
                    assert_eq!(stayed.map(|(key, _)| key).sum::<u64>(), low + high);
                };
                both(read, || {
                    map.insert(new, 0);
                    map.insert(high, base + 1);
                    reclaim();
                });
            })
        });
    }
}

#[test]
fn a_write_follows_one_that_stored_the_same_word_again() {
    let [key, ..] = keys();
    each_width(|| {
        model(2, move || {
            let (map, has_begun) = (&map_of(&[key], 0), AtomicBool::new(false));
            let rewrite = || {
                has_begun.store(true, Relaxed);
                map.insert(key, 0);
            };
            let ((), saw_it) = both(rewrite, || {
                map.insert(key, 1);
                has_begun.load(Relaxed)
            });
            assert!(saw_it || map.get(key) == Some(0));
        })
    });
}
