//! What a guard blocks, what it does not, and what a thread that waits for itself is told.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc::channel;
use std::thread;
use std::time::Duration;

use nearside_map::LockMap;

use crate::common::{CONSTANT, IDENTITY, sorted};
use crate::{heat, panic_of};

/// Long enough for another thread to park, as a rule. No test fails if it has not.
fn let_others_park() {
    thread::sleep(Duration::from_millis(20));
}

#[test]
fn a_held_entry_blocks_no_other_key_and_no_resize() {
    for (hasher, keys) in [(IDENTITY, 20_000), (CONSTANT, 60)] {
        let map = LockMap::with_hasher(hasher);
        (0..3).for_each(|key| _ = map.insert(key, key));
        heat(&map, 2);
        let (mut written, vacant) = (map.get_mut(&0).unwrap(), map.entry(3));
        let (counted, biased) = (map.get(&1).unwrap(), map.get(&2).unwrap());
        let use_the_rest = || {
            (4..keys).for_each(|key| *map.entry(key).or_default() += key);
            (4..keys).for_each(|key| assert_eq!(*map.try_get_mut(&key).unwrap(), key));
            (4..keys).for_each(|key| assert_eq!(*map.get(&key).unwrap(), key));
            (4..keys).for_each(|key| assert_eq!(map.remove(&key), Some((key, key))));
            assert!(map.try_get(&4).is_absent() && map.len() == 3);
            map.shrink_to_fit();
        };
        use_the_rest();
        thread::scope(|scope| _ = scope.spawn(use_the_rest));
        *written = *counted + *biased;
        vacant.or_insert(9);
        drop((written, counted, biased));
        assert_eq!(sorted(map), [(0, 3), (1, 1), (2, 2), (3, 9)]);
    }
}

#[test]
fn a_loop_over_the_map_may_write_it() {
    let map = LockMap::<u64, ()>::from_iter((0..2_000).map(|key| (key, ())));
    let mut met = Vec::new();
    for key in map.iter().map(|it| *it.key()).filter(|&key| key < 2_000) {
        map.remove(&key);
        (1..9).for_each(|nth| _ = map.insert(key + 2_000 * nth, ()));
        met.push(key);
    }
    assert_eq!((sorted(met), map.len()), (Vec::from_iter(0..2_000), 16_000));
}

#[test]
fn asking_for_a_key_that_the_thread_holds_exclusively_panics() {
    type Map = LockMap<u64, u64>;
    let asks: [fn(&Map); 7] = [
        |map| drop(map.get(&1)),
        |map| drop(map.get_mut(&1)),
        |map| _ = map.insert(1, 0),
        |map| _ = map.remove(&1),
        |map| drop(map.entry(1)),
        |map| map.iter().for_each(drop),
        |map| map.clear(),
    ];
    let refused = |ask: fn(&Map), is_present: bool| {
        let map = Map::from_iter(is_present.then_some((1, 5)));
        let held = map.entry(1);
        assert!(panic_of(|| ask(&map)).contains("already holds exclusively"));
        assert_eq!(*held.or_insert(5), 5);
        assert_eq!(map.remove(&1), Some((1, 5)));
    };
    thread::scope(|scope| {
        for ask in asks {
            scope.spawn(move || refused(ask, true));
            scope.spawn(move || refused(ask, false));
        }
    });
}

#[test]
fn writing_a_key_that_the_thread_reads_panics() {
    let refused = |is_hot: bool, guards: usize| {
        let map = LockMap::from([(1, 5)]);
        if is_hot {
            heat(&map, 1);
        }
        let held = Vec::from_iter((0..guards).map(|_| map.get(&1)));
        assert!(panic_of(|| map.insert(1, 0)).contains("already holds for reading"));
        assert!(map.try_get_mut(&1).is_locked() && *map.get(&1).unwrap() == 5);
        drop(held);
        assert_eq!(map.insert(1, 6), Some(5));
    };
    thread::scope(|scope| {
        for (is_hot, guards) in [(false, 1), (false, 3), (true, 1), (true, 9)] {
            scope.spawn(move || refused(is_hot, guards));
        }
    });
}

#[test]
fn a_long_wait_for_another_thread_is_no_deadlock() {
    let map = &LockMap::from([(1, 0), (2, 0), (3, 0), (4, 0)]);
    heat(map, 3);
    let (mut sent, (written, is_written)) = (map.get_mut(&4).unwrap(), channel());
    thread::scope(|scope| {
        scope.spawn(move || {
            let held = (map.get_mut(&1), map.get(&2), map.get(&3));
            *sent += 1;
            written.send(()).unwrap();
            thread::sleep(Duration::from_millis(1_300));
            drop((held, sent));
        });
        is_written.recv().unwrap();
        for key in 1..4 {
            scope.spawn(move || map.insert(key, 1));
        }
        // This thread took that guard, but the other has written through it since.
        assert_eq!(*map.get(&4).unwrap(), 1);
    });
    assert!(map.iter().all(|entry| *entry == 1));
}

#[test]
fn a_guard_from_a_thread_that_has_ended_is_not_taken_for_its_successors() {
    let map = LockMap::from([(1, 0)]);
    heat(&map, 1);
    thread::scope(|scope| {
        let held = scope.spawn(|| map.get(&1)).join().unwrap();
        scope.spawn(|| map.insert(1, 1));
        thread::sleep(Duration::from_millis(1_300));
        drop(held);
    });
    assert_eq!(*map.get(&1).unwrap(), 1);
}

#[test]
fn a_reader_may_read_again_while_a_writer_waits() {
    for is_hot in [false, true] {
        let map = LockMap::from([(1, 0)]);
        if is_hot {
            heat(&map, 1);
        }
        thread::scope(|scope| {
            let first = map.get(&1).unwrap();
            scope.spawn(|| map.insert(1, 1));
            for _ in 0..5 {
                let_others_park();
                assert_eq!((*first, *map.get(&1).unwrap()), (0, 0));
            }
        });
        assert_eq!(*map.get(&1).unwrap(), 1);
    }
}

#[test]
fn readers_that_always_overlap_let_a_writer_in() {
    let map = LockMap::from([(1, false)]);
    let is_started = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                while let Some(_held) = map.get(&1).filter(|is_done| !**is_done) {
                    thread::sleep(Duration::from_millis(3));
                    is_started.store(true, SeqCst);
                }
            });
        }
        while !is_started.load(SeqCst) {
            thread::yield_now();
        }
        assert_eq!(map.insert(1, true), Some(false));
    });
}

#[test]
fn waiters_see_the_entry_go_and_one_of_them_makes_it_again() {
    let map = LockMap::from([(1, 100)]);
    thread::scope(|scope| {
        let nearside_map::Entry::Occupied(held) = map.entry(1) else {
            panic!("the key is there");
        };
        for _ in 0..4 {
            scope.spawn(|| *map.entry(1).or_default() += 1);
        }
        let_others_park();
        assert_eq!(held.remove(), 100);
    });
    assert_eq!(sorted(map), [(1, 4)]);
}

#[test]
fn a_biased_guard_can_be_dropped_on_another_thread() {
    let map = LockMap::from([(1, 0)]);
    heat(&map, 1);
    thread::scope(|scope| {
        let held = scope.spawn(|| map.get(&1)).join().unwrap();
        assert!(map.try_get_mut(&1).is_locked());
        scope.spawn(|| map.insert(1, 1));
        let_others_park();
        assert_eq!(*held.unwrap(), 0);
    });
    assert_eq!(*map.get(&1).unwrap(), 1);
}

#[test]
#[cfg(target_os = "linux")]
fn waiters_sleep() {
    let map = &LockMap::from([(1, 0), (2, 0), (3, 0)]);
    heat(map, 3);
    thread::scope(|scope| {
        let _held = (map.get_mut(&1), map.get(&2), map.get(&3));
        for key in 1..4 {
            let (named, name) = channel();
            scope.spawn(move || {
                named.send(std::fs::read_link("/proc/thread-self")).unwrap();
                map.insert(key, 1);
            });
            let stat = format!("/proc/{}/stat", name.recv().unwrap().unwrap().display());
            let is_asleep = |_| {
                thread::sleep(Duration::from_millis(1));
                std::fs::read_to_string(&stat).unwrap().contains(") S ")
            };
            assert!((0..30_000).any(is_asleep));
        }
    });
}
