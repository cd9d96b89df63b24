//! The orderings of one generation's clock. Under loom a generation has two ids.
//!
//! The models use the generation on its own, so that the log's updates and the pool's
//! latches cannot stand in for a missing Release or Acquire here.

#![cfg(loom)]

use std::ptr;

use loom::sync::atomic::{AtomicU64, Ordering};
use nearside_loom_tests::{both, model};
use nearside_txn::model::{Generation, Outcome};

fn replace(generation: &Generation) -> Generation {
    generation.close();
    generation.successor(ptr::null_mut())
}

/// A generation whose two ids, 3 and 4, are running.
fn full() -> Generation {
    let generation = replace(&Generation::first(3, Vec::new()));
    assert_eq!([(); 2].map(|()| generation.take_id()), [Some(3), Some(4)]);
    generation
}

fn outcomes(generation: &Generation) -> [Outcome; 2] {
    let clock = generation.clock();
    [3, 4].map(|id| generation.outcome(id, clock))
}

#[test]
fn a_reading_brings_the_work_of_what_has_ended() {
    model(3, || {
        let generation = &full();
        let work = AtomicU64::new(0);
        let write = || {
            work.store(7, Ordering::Relaxed);
            assert!(generation.end(3, true));
        };
        let read = || outcomes(generation)[0] == Outcome::Open || work.load(Ordering::Relaxed) == 7;
        assert!(both(write, read).1);
    });
}

#[test]
fn a_reading_has_the_stamp_of_every_ending_that_it_counts() {
    model(3, || {
        let generation = &full();
        let end = |id| {
            assert!(generation.end(id, true));
            let clock = generation.clock();
            let ended = (3..5).filter(|&id| generation.outcome(id, clock) == Outcome::Committed);
            let counted = generation.position(clock) - generation.positions().start;
            assert_eq!(ended.count() as u64, counted);
        };
        both(|| end(3), || end(4));
    });
}

#[test]
fn the_successor_carries_exactly_what_did_not_end() {
    model(3, || {
        let generation = &full();
        let end = || [3, 4].map(|id| generation.end(id, true));
        let (ended, next) = both(end, || replace(generation));
        let expected = ended.map(|ended| {
            if ended {
                Outcome::Logged
            } else {
                Outcome::Open
            }
        });
        assert_eq!(outcomes(&next), expected);
    });
}

#[test]
fn the_successor_has_a_link_that_was_made_in_time() {
    model(3, || {
        let generation = &full();
        let (linked, next) = both(|| generation.link(4, 3), || replace(generation));
        assert!(linked || next.link(4, 3));
        assert!(next.end(3, true));
        assert_eq!(outcomes(&next), [Outcome::Committed; 2]);
    });
}

#[test]
fn a_waiter_sees_the_ending_or_is_seen() {
    model(3, || {
        let generation = &full();
        let waiting = AtomicU64::new(0);
        let end = || generation.end(3, true) && waiting.load(Ordering::Relaxed) == 1;
        let wait = || {
            waiting.store(1, Ordering::Relaxed);
            generation.is_open() && outcomes(generation)[0] == Outcome::Committed
        };
        assert_ne!(both(end, wait), (false, false));
    });
}

/// It goes on to make the successor, whose ids the closer has reserved.
#[test]
fn whoever_finds_the_clock_closed_sees_the_reservation() {
    let steps: [fn(&Generation) -> bool; 2] = [|it| it.end(3, true), Generation::is_open];
    for step in steps {
        model(3, move || {
            let (generation, reserved) = (&full(), AtomicU64::new(0));
            let close = || {
                reserved.store(1, Ordering::Relaxed);
                generation.close();
            };
            let help = || step(generation) || reserved.load(Ordering::Relaxed) == 1;
            assert!(both(close, help).1);
        });
    }
}

#[test]
fn closing_brings_the_work_of_what_ended_in_time() {
    model(3, || {
        let (generation, work) = (&full(), AtomicU64::new(0));
        let end = || {
            work.store(7, Ordering::Relaxed);
            generation.end(3, true)
        };
        let close = || generation.close() && work.load(Ordering::Relaxed) == 7;
        assert_ne!(both(end, close), (true, false));
    });
}
