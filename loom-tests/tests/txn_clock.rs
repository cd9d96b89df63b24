//! The orderings of one generation's clock. Under loom a generation has two ids.
//!
//! Through the public API, every guard is a full fence under loom, and those hide a missing
//! Release or Acquire here. So these models compile the generation's source on its own.

#![cfg(loom)]

#[allow(dead_code, reason = "the models use a part")]
#[path = "../../crates/nearside-txn/src/running/generation.rs"]
mod generation;
#[allow(dead_code, reason = "the models use a part")]
#[path = "../../crates/nearside-txn/src/running/seats.rs"]
mod seats;
mod txn_common;

use std::ptr;
use std::rc::Rc;

use generation::{Fate, Generation};
use loom::sync::atomic::{AtomicU64, Ordering};
use txn_common::each_way;

fn replace(generation: &Generation) -> Generation {
    generation.close();
    generation.successor(ptr::null_mut())
}

/// Three handles on a generation whose two ids, 3 and 4, are running.
fn full() -> [Rc<Generation>; 3] {
    let generation = Rc::new(replace(&Generation::first(3)));
    assert_eq!([(); 2].map(|()| generation.take_id()), [Some(3), Some(4)]);
    [(); 3].map(|()| generation.clone())
}

fn fates(generation: &Generation) -> [Fate; 2] {
    let clock = generation.clock();
    [3, 4].map(|id| generation.fate(id, clock))
}

#[test]
fn a_reading_brings_the_work_of_what_has_ended() {
    each_way(3, |race| {
        let [_, writer, reader] = full();
        let work = Rc::new(AtomicU64::new(0));
        let written = work.clone();
        let write = move || {
            written.store(7, Ordering::Relaxed);
            assert!(writer.end(3, true));
        };
        let read = move || fates(&reader)[0] == Fate::Open || work.load(Ordering::Relaxed) == 7;
        assert!(race.run(write, read).1);
    });
}

#[test]
fn a_reading_has_the_stamp_of_every_ending_that_it_counts() {
    each_way(3, |race| {
        let [_, a, b] = full();
        let end = |generation: Rc<Generation>, id| {
            move || {
                assert!(generation.end(id, true));
                let clock = generation.clock();
                let ended = (3..5).filter(|&id| generation.fate(id, clock) == Fate::Committed);
                let counted = generation.position(clock) - generation.positions().start;
                assert_eq!(ended.count() as u64, counted);
            }
        };
        race.run(end(a, 3), end(b, 4));
    });
}

#[test]
fn the_successor_carries_exactly_what_did_not_end() {
    each_way(3, |race| {
        let [_, ender, closer] = full();
        let end = move || [3, 4].map(|id| ender.end(id, true));
        let (ended, next) = race.run(end, move || replace(&closer));
        let expected = ended.map(|ended| if ended { Fate::Logged } else { Fate::Open });
        assert_eq!(fates(&next), expected);
    });
}

#[test]
fn the_successor_has_a_link_that_was_made_in_time() {
    each_way(3, |race| {
        let [_, linker, closer] = full();
        let (linked, next) = race.run(move || linker.link(4, 3), move || replace(&closer));
        assert!(linked || next.link(4, 3));
        assert!(next.end(3, true));
        assert_eq!(fates(&next), [Fate::Committed; 2]);
    });
}

#[test]
fn a_waiter_sees_the_ending_or_is_seen() {
    each_way(3, |race| {
        let [_, ender, waiter] = full();
        let waiting = Rc::new(AtomicU64::new(0));
        let enlisted = waiting.clone();
        let end = move || ender.end(3, true) && waiting.load(Ordering::Relaxed) == 1;
        let wait = move || {
            enlisted.store(1, Ordering::Relaxed);
            waiter.is_open() && fates(&waiter)[0] == Fate::Committed
        };
        assert_ne!(race.run(end, wait), (false, false));
    });
}
