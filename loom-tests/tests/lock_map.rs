//! `LockMap`: the entry's lock, and moving entries. Under loom there is one shard, and a bucket has
//! one cell.

#![cfg(loom)]

use std::borrow::Borrow;
use std::hash::{BuildHasherDefault, Hash, Hasher};

use nearside_loom_tests::{Payload, Plain, both, model, settle_threads_first, three};
use nearside_map::{Entry, LockMap};

/// Gives all keys one hash, so all are twins.
#[derive(Default)]
struct Constant;

impl Hasher for Constant {
    fn write(&mut self, _: &[u8]) {}

    fn finish(&self) -> u64 {
        1
    }
}

/// A key whose comparison fails the model if it races with the key's drop.
struct Key(u64, Payload);

fn key(number: u64) -> Key {
    Key(number, Payload::new(number))
}

impl Borrow<u64> for Key {
    fn borrow(&self) -> &u64 {
        self.1.get();
        &self.0
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        self.1.get() == other.1.get()
    }
}

impl Eq for Key {}

impl Hash for Key {
    fn hash<H: Hasher>(&self, _: &mut H) {}
}

type Map = LockMap<Key, Payload, BuildHasherDefault<Constant>>;

fn map_of(keys: &[u64]) -> Map {
    keys.iter().map(|&it| (key(it), Payload::new(0))).collect()
}

fn get(map: &Map, number: u64) -> Option<u64> {
    map.get(&number).map(|value| value.get())
}

fn increment(map: &Map, number: u64) {
    let mut value = map.entry(key(number)).or_insert_with(|| Payload::new(0));
    *value = Payload::new(value.get() + 1);
}

fn remove(map: &Map, number: u64) -> Option<u64> {
    map.remove(&number).map(|entry| entry.1.get())
}

#[test]
fn writers_of_one_entry_take_turns() {
    model(3, || {
        let map = &map_of(&[1]);
        both(|| increment(map, 1), || increment(map, 1));
        assert_eq!(get(map, 1), Some(2));
    });
}

#[test]
fn a_reader_and_a_writer_exclude_and_wake_each_other() {
    model(3, || {
        let map = &map_of(&[1]);
        let (seen, ()) = both(|| get(map, 1), || increment(map, 1));
        assert!(matches!(seen, Some(0 | 1)));
    });
}

#[test]
fn two_waiters_are_both_woken() {
    // Three threads that block are costly, so this has every order of blocking and no preemption.
    model(0, || {
        settle_threads_first();
        let map = &map_of(&[1]);
        let held = map.get_mut(&1);
        three(|| drop(held), || get(map, 1), || increment(map, 1));
        assert_eq!(get(map, 1), Some(1));
    });
}

#[test]
fn the_last_of_two_readers_wakes_a_writer() {
    model(2, || {
        let map = &map_of(&[1]);
        let read = || map.get_mut(&1).unwrap().downgrade();
        let (first, second) = (read(), map.get(&1).unwrap());
        three(
            move || first.get(),
            move || second.get(),
            || increment(map, 1),
        );
    });
}

#[test]
fn a_downgrade_admits_readers_to_what_was_written() {
    model(3, || {
        let map = &map_of(&[1]);
        let mut held = map.get_mut(&1).unwrap();
        let write = || {
            *held = Payload::new(1);
            held.downgrade()
        };
        assert_eq!(both(write, || get(map, 1)).1, Some(1));
    });
}

#[test]
fn racing_first_entries_of_one_key_meet() {
    model(2, || {
        let map = &map_of(&[]);
        both(|| increment(map, 1), || increment(map, 1));
        assert_eq!((get(map, 1), map.len()), (Some(2), 1));
    });
}

#[test]
fn racing_first_entries_meet_beside_a_twin() {
    model(2, || {
        settle_threads_first();
        let map = &map_of(&[2]);
        map.reserve(1);
        // The twin is held, so that the two pass it without waiting for each other there.
        let _twin = map.get_mut(&2);
        let claims = both(|| map.try_entry(key(1)), || map.try_entry(key(1)));
        assert!(claims.0.is_some() != claims.1.is_some());
    });
}

#[test]
fn an_abandoned_vacancy_is_never_read() {
    model(2, || {
        let map = &map_of(&[]);
        assert_eq!(both(|| drop(map.entry(key(1))), || get(map, 1)).1, None);
    });
}

#[test]
fn a_removal_takes_an_increment_or_leaves_it() {
    model(2, || {
        let map = &map_of(&[1]);
        let (taken, ()) = both(|| remove(map, 1), || increment(map, 1));
        assert!(matches!(
            (taken, get(map, 1)),
            (Some(0), Some(1)) | (Some(1), None)
        ));
    });
}

#[test]
fn whoever_misses_a_removed_key_sees_what_came_before() {
    model(3, || {
        let (map, data) = (&map_of(&[1]), Plain::default());
        let remover = || {
            data.write();
            remove(map, 1)
        };
        both(remover, || get(map, 1).is_none().then(|| data.read()));
    });
}

#[test]
fn a_lookup_passes_a_twin_that_is_being_removed() {
    model(3, || {
        let map = &map_of(&[1, 2]);
        assert_eq!(both(|| remove(map, 1), || get(map, 2)), (Some(0), Some(0)));
    });
}

#[test]
fn a_lookup_passes_a_twin_whose_key_is_being_replaced() {
    model(3, || {
        let map = &map_of(&[1, 2]);
        let Entry::Occupied(entry) = map.entry(key(1)) else {
            panic!("the key is there");
        };
        let replace = || drop(entry.replace_entry(Payload::new(1)));
        assert_eq!(both(replace, || get(map, 2)).1, Some(0));
    });
}

#[test]
fn a_waiter_does_not_wait_for_the_next_entry_in_its_cell() {
    model(2, || {
        let map = &map_of(&[1]);
        let Entry::Occupied(held) = map.entry(key(1)) else {
            panic!("the key is there");
        };
        // The new entry stays locked until both threads are done.
        let succeed = || {
            held.remove();
            map.entry(key(2))
        };
        assert_eq!(both(succeed, || get(map, 1)).1, None);
    });
}

#[test]
fn a_lookup_that_comes_late_locks_no_other_key_for_its_own() {
    model(2, || {
        let map = &map_of(&[1]);
        let succeed = || {
            remove(map, 1);
            map.insert(key(2), Payload::new(5));
        };
        assert!(matches!(both(succeed, || get(map, 1)).1, None | Some(0)));
    });
}

#[test]
fn a_resize_loses_no_increment() {
    model(2, || {
        let map = &map_of(&[1]);
        both(|| map.reserve(1), || increment(map, 1));
        assert_eq!(get(map, 1), Some(1));
    });
}

#[test]
fn a_resize_moves_no_entry_from_under_a_reader() {
    model(1, || {
        let map = &map_of(&[1]);
        let grow_and_write = || {
            map.reserve(1);
            increment(map, 1);
        };
        assert!(matches!(
            both(grow_and_write, || get(map, 1)).1,
            Some(0 | 1)
        ));
    });
}

#[test]
fn a_resize_waits_for_no_guard_and_loses_no_removal() {
    model(2, || {
        let map = &map_of(&[1, 2]);
        let held = map.get_mut(&2);
        assert_eq!(both(|| map.reserve(1), || remove(map, 1)).1, Some(0));
        drop(held);
        assert_eq!((get(map, 1), get(map, 2)), (None, Some(0)));
    });
}

#[test]
fn a_stray_is_recalled_once() {
    model(1, || {
        settle_threads_first();
        let map = &map_of(&[1]);
        let held = map.get_mut(&1);
        map.reserve(1);
        drop(held);
        let (seen, ()) = both(|| get(map, 1), || increment(map, 1));
        assert!(matches!((seen, get(map, 1)), (Some(0 | 1), Some(1))));
    });
}

#[test]
fn a_waiter_outlives_the_table_of_a_stray_that_is_removed() {
    model(1, || {
        let map = &map_of(&[1]);
        let Entry::Occupied(held) = map.entry(key(1)) else {
            panic!("the key is there");
        };
        map.reserve(1);
        assert_eq!(both(|| held.remove(), || get(map, 1)).1, None);
    });
}

#[test]
fn a_lookup_outlives_the_last_table() {
    model(1, || {
        let map = &map_of(&[1]);
        let empty = || {
            remove(map, 1);
            map.shrink_to_fit();
        };
        assert!(matches!(both(empty, || get(map, 1)).1, None | Some(0)));
    });
}

#[test]
fn a_walk_meets_a_resident_once_while_the_table_grows() {
    model(1, || {
        let map = &map_of(&[1, 2]);
        let walk = || map.iter().filter(|entry| entry.key().0 == 2).count();
        assert_eq!(both(walk, || map.reserve(1)).0, 1);
    });
}
