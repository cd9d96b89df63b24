//! `LockMap`: biased readers. Under loom two reads in a row bias an entry, and a thread has one slot.

#![cfg(loom)]

use nearside_loom_tests::{Payload, both, model};
use nearside_map::LockMap;

type Map = LockMap<u64, Payload>;

/// Runs `race` on a map whose key 1 is biased: with readers that fence as they leave, and with
/// `membarrier`.
fn on_a_hot_entry(preemptions: usize, race: fn(&Map)) {
    for has_light_fences in [false, true] {
        model(preemptions, move || {
            if has_light_fences {
                nearside_rcu::raw::model::start_biased();
            }
            let map = Map::from([(1, Payload::new(0))]);
            (0..2).for_each(|_| _ = get(&map));
            race(&map);
        });
    }
}

fn get(map: &Map) -> Option<u64> {
    map.get(&1).map(|value| value.get())
}

fn increment(map: &Map) {
    let mut value = map.get_mut(&1).unwrap();
    *value = Payload::new(value.get() + 1);
}

#[test]
fn a_writer_excludes_a_biased_reader() {
    on_a_hot_entry(2, |map| {
        let (seen, ()) = both(|| get(map), || increment(map));
        assert!(matches!(seen, Some(0 | 1)));
    });
}

#[test]
fn a_biased_reader_wakes_the_writer_as_it_leaves() {
    on_a_hot_entry(3, |map| {
        let held = map.get(&1).unwrap();
        assert_eq!(both(move || held.get(), || increment(map)).0, 0);
    });
}

#[test]
fn a_slot_that_is_filled_again_passes_on_the_read_before() {
    on_a_hot_entry(2, |map| {
        map.insert(2, Payload::new(0));
        (0..2).for_each(|_| drop(map.get(&2)));
        both(|| (get(map), map.get(&2)), || increment(map));
    });
}

#[test]
fn a_biased_reader_reads_again_past_a_waiting_writer() {
    on_a_hot_entry(2, |map| {
        let held = map.get(&1).unwrap();
        assert_eq!(
            both(move || (get(map), held.get()), || increment(map)).0,
            (Some(0), 0)
        );
    });
}

#[test]
fn a_reader_sees_the_write_before_a_new_bias() {
    on_a_hot_entry(2, |map| {
        let write_and_heat = || {
            increment(map);
            (0..2).for_each(|_| _ = get(map));
        };
        both(write_and_heat, || get(map));
    });
}

#[test]
fn a_revocation_that_gives_up_leaves_the_readers_protected() {
    on_a_hot_entry(1, |map| {
        let held = map.get(&1).unwrap();
        let try_and_read = move || (map.try_get_mut(&1).is_locked(), held.get());
        assert_eq!(both(try_and_read, || increment(map)).0, (true, 0));
    });
}

#[test]
fn a_removal_waits_for_a_biased_reader() {
    on_a_hot_entry(2, |map| {
        let (seen, ()) = both(|| get(map), || drop(map.remove(&1)));
        assert!(matches!(seen, None | Some(0)));
    });
}

#[test]
fn a_resize_moves_no_entry_from_under_a_biased_reader() {
    on_a_hot_entry(1, |map| {
        let grow_and_write = || {
            map.reserve(1);
            increment(map);
        };
        assert!(matches!(both(grow_and_write, || get(map)).1, Some(0 | 1)));
    });
}
