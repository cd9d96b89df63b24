//! Nothing is lost or seen half done when threads race.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use nearside_map::{Entry, LockMap};
use nearside_testkit::Census;

use crate::common::{FIVE_HASHES, IDENTITY, on_threads, sorted};

#[test]
fn no_increment_is_lost_beside_removals() {
    for hasher in [IDENTITY, FIVE_HASHES] {
        let map = LockMap::with_hasher(hasher);
        let taken = on_threads(4, |thread| {
            let (mut rng, mut taken) = (fastrand::Rng::with_seed(thread), 0);
            for _ in 0..10_000 {
                let key = rng.u64(..24);
                *map.entry(key).or_insert(0u64) += 1;
                match rng.u8(..64) {
                    0..8 => taken += map.remove(&key).map_or(0, |entry| entry.1),
                    8 => map.retain(|_, count| {
                        taken += std::mem::take(count);
                        false
                    }),
                    9 => map.shrink_to_fit(),
                    10..14 => {
                        if let Entry::Occupied(entry) = map.entry(key) {
                            taken += entry.replace_entry(0).1;
                        }
                    }
                    _ => {}
                }
            }
            taken
        });
        let left = map.into_iter().map(|entry| entry.1);
        assert_eq!(left.chain(taken).sum::<u64>(), 40_000);
    }
}

#[test]
fn an_initialiser_runs_once_for_each_key() {
    for (hasher, keys) in [(IDENTITY, 5_000), (FIVE_HASHES, 200)] {
        let (map, runs) = (LockMap::with_hasher(hasher), AtomicU64::new(0));
        let seen = on_threads(8, |_| {
            let make = || runs.fetch_add(1, Relaxed);
            Vec::from_iter((0..keys).map(|key| *map.entry(key).or_insert_with(make)))
        });
        assert_eq!((runs.into_inner(), map.len() as u64), (keys, keys));
        assert!(seen.iter().all(|values| *values == seen[0]));
    }
}

#[test]
fn readers_of_a_hot_key_never_see_a_write_under_way() {
    let census = Census::default();
    let map = LockMap::from([(0, [census.value(0), census.value(0)])]);
    on_threads(4, |thread| {
        for nth in 1..100_000u64 {
            if nth % 2_000 != 500 * thread {
                let pair = map.get(&0);
                assert!(pair.is_none_or(|pair| pair[0] == pair[1]));
            } else if thread == 0 {
                map.remove(&0);
                map.insert(0, [census.value(nth), census.value(nth)]);
            } else if let Some(mut pair) = map.get_mut(&0) {
                pair[0] = census.value(nth);
                std::thread::yield_now();
                pair[1] = census.value(nth);
            }
        }
    });
    assert_eq!(census.alive(), 2);
}

#[test]
fn resident_keys_are_found_and_met_once_while_the_map_resizes() {
    let map = LockMap::<u64, u64>::from_iter((0..300).map(|key| (key, key)));
    let is_done = AtomicBool::new(false);
    on_threads(3, |thread| {
        if thread == 0 {
            for _ in 0..10 {
                (1_000..6_000).for_each(|key| _ = map.insert(key, key));
                map.retain(|&key, _| key < 300);
                map.shrink_to_fit();
            }
            is_done.store(true, Relaxed);
        }
        while !is_done.load(Relaxed) {
            let residents = map.iter().map(|it| *it).filter(|&key| key < 300);
            assert_eq!(sorted(residents), Vec::from_iter(0..300));
            (0..300).for_each(|key| assert_eq!(map.get(&key).as_deref(), Some(&key)));
        }
    });
}
