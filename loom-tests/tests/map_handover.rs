//! The maps: a call that sees a write, if only by missing a key, follows that write's thread.
//!
//! The maps are biased, and what a write removes stays held, so that no fence runs during a race.

#![cfg(loom)]

use std::cell::Cell;

use nearside_loom_tests::{Placed, Plain, both, hands_over, model, settle_threads_biased};
use nearside_map::word::use_wide_atomics;
use nearside_map::{HashMap, LockMap, WordMap};

type Map = HashMap<u64, u64, Placed>;

/// Keys of one hash. The third doubles the shard, and lies beyond its first bucket.
fn twins() -> [u64; 3] {
    [0, 1, 2].map(|twin| Placed::key(0, 0, 1, twin))
}

fn map_of<M: FromIterator<(u64, u64)>>(keys: &[u64]) -> M {
    settle_threads_biased();
    keys.iter().map(|&key| (key, 0)).collect()
}

/// Runs `write` after writing some data, and reads that if `sees` returns true. The second argument
/// of `sees` tells whether `write` has returned, without ordering anything.
fn follows<const N: usize>(keys: [u64; N], write: Write, sees: fn(&Map, bool) -> bool) {
    model(2, move || {
        let (map, data, has_written) = (map_of::<Map>(&keys), Plain::default(), Cell::new(false));
        let writer = || {
            data.write();
            let removed = write(&map);
            has_written.set(true);
            removed
        };
        both(writer, || {
            sees(&map, has_written.get()).then(|| data.read())
        });
    });
}

type Write = fn(&Map) -> Option<nearside_map::Ref<'_, u64>>;

fn other_tag() -> u64 {
    Placed::key(0, 0, 2, 0)
}

#[test]
fn a_miss_follows_the_write_that_gave_the_slot_another_tag() {
    let pass_on: Write =
        |map| (map.remove(&twins()[0])).inspect(|_| _ = map.insert(other_tag(), 0));
    follows([twins()[0]], pass_on, |map, _| {
        !map.contains_key(&twins()[0])
    });
}

#[test]
fn a_miss_follows_the_removal_that_lowered_an_overflow_count() {
    follows(
        twins(),
        |map| map.remove(&twins()[2]),
        |map, _| !map.contains_key(&twins()[2]),
    );

    use_wide_atomics(false);
    let [.., last] = twins();
    let words = || map_of::<WordMap<u64, u64, Placed>>(&twins());
    hands_over(
        words,
        move |map| _ = map.remove(last),
        move |map| map.get(last).is_none(),
    );
}

#[test]
fn an_insert_follows_the_last_one_in_its_bucket() {
    let elsewhere = Placed::key(0, 1, 9, 0);
    let insert = |map: &Map, is_later| is_later && map.insert(other_tag(), 0).is_none();
    follows([elsewhere], |map| map.insert(twins()[0], 0), insert);
}

/// The slot is as it was, so the insert's own look at it may be of any age.
#[test]
fn a_claim_follows_the_removal_that_freed_its_slot_again() {
    model(2, || {
        let [key, ..] = twins();
        let (map, data, has_left) = (map_of::<Map>(&[key]), Plain::default(), Cell::new(false));
        drop(map.remove(&key));
        let come_and_go = || {
            map.insert(key, 1);
            data.write();
            let removed = map.remove(&key);
            has_left.set(true);
            removed
        };
        let insert = || has_left.get().then(|| (map.insert(key, 2), data.read()));
        both(come_and_go, insert);
    });
}

#[test]
fn a_lock_maps_lookup_follows_the_first_insert_and_a_removal() {
    let [key, ..] = twins();
    let map = |keys: &[u64]| map_of::<LockMap<u64, u64, Placed>>(keys);
    hands_over(
        move || map(&[]),
        move |it| _ = it.insert(key, 0),
        move |it| it.contains_key(&key),
    );
    hands_over(
        move || map(&[key]),
        move |it| _ = it.remove(&key),
        move |it| !it.contains_key(&key),
    );
}
