//! The engine's parts, each against what its callers rely on.
//!
//! The models compile these sources on their own. In the whole engine, a pass's other orderings
//! stand in for these in all but long schedules.

#![cfg(loom)]
#![allow(dead_code, reason = "the models use a part of each source")]

#[path = "../../crates/nearside-rcu/src/barrier/choice.rs"]
mod choice;
#[path = "../../crates/nearside-rcu/src/contain.rs"]
mod contain;
#[path = "../../crates/nearside-rcu/src/garbage/mod.rs"]
mod garbage;
#[path = "../../crates/nearside-rcu/src/grace/epoch.rs"]
mod grace;
#[path = "../../crates/nearside-rcu/src/hazard.rs"]
mod hazard;
#[path = "../../crates/nearside-rcu/src/record.rs"]
mod record;

use choice::Choice;
use garbage::{Garbage, Retired, Ring, Shelf};
use grace::{Periods, Reader};
use hazard::Slots;
use loom::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering::Relaxed};
use nearside_loom_tests::{Payload, Plain, both, model, three};
use record::Records;

#[derive(PartialEq)]
enum Entry {
    Light,
}

mod barrier {
    use nearside_rcu::raw::Barrier;

    pub fn light() {
        Barrier::chosen().light();
    }

    pub fn heavy() -> std::io::Result<()> {
        Barrier::chosen().heavy()
    }
}

mod pace {
    pub struct Pace;

    impl Pace {
        pub fn new() -> Self {
            Self
        }
    }
}

#[test]
fn whoever_finds_a_choice_made_follows_its_preparation() {
    model(3, || {
        let (choice, kernel) = (Choice(AtomicU8::new(choice::OPEN)), Plain::default());
        let register = || {
            kernel.write();
            true
        };
        let refuse = || {
            let is_chosen = choice.get_or_make(|| false);
            is_chosen.then(|| kernel.read()).is_some()
        };
        let (a, b) = both(|| choice.get_or_make(register), refuse);
        assert_eq!(a, b);
    });
}

#[test]
fn one_heavy_fence_serves_every_earlier_stamp() {
    model(2, || {
        let (periods, reader) = (Periods::new(), Reader::new());
        let (object, is_unlinked) = (Plain::default(), AtomicBool::new(false));
        let read = || {
            reader.enter(&periods, Entry::Light);
            if !is_unlinked.load(Relaxed) {
                object.read();
            }
            reader.leave();
        };
        let free = || {
            is_unlinked.store(true, Relaxed);
            let stamp = periods.stamp();
            if periods.ended(|| std::iter::once(&reader)) >= stamp {
                object.write();
            }
        };
        three(read, free, || periods.start(periods.stamp(), 1).unwrap());
    });
}

#[test]
fn whoever_takes_a_shelf_may_drop_its_garbage() {
    unsafe fn drop_box(object: *mut ()) {
        // SAFETY: it was boxed below, and is handed back once.
        drop(unsafe { Box::from_raw(object.cast::<Payload>()) });
    }
    model(3, || {
        let shelf = Shelf::new();
        let put_and_take = || {
            let (ring, mut garbage) = (Ring::new(), Garbage::default());
            let object = Box::into_raw(Box::new(Payload::new(0))).cast();
            let destructor = drop_box;
            // SAFETY: the ring is ours, and is emptied next.
            unsafe { ring.push(Retired { object, destructor }) };
            ring.take(&mut garbage);
            shelf.put(std::mem::take(&mut garbage));

            shelf.take(&mut garbage);
            garbage.stamp(1);
            let ready = garbage.take_ready(1, Vec::new);
            let count = ready.len();
            // SAFETY: there is no reader.
            unsafe { garbage::destroy(ready) };
            count
        };
        let (a, b) = both(put_and_take, put_and_take);
        assert_eq!(a + b, 2);
    });
}

/// Whether the flush then finds the owner idle or at its next job.
#[test]
fn a_flush_that_saw_a_job_end_follows_it() {
    model(3, || {
        let (records, done) = (Records::new(), AtomicU64::new(0));
        let record = records.own();
        let work = || (1..=2).for_each(|job| record.at_work(|| done.store(job, Relaxed)));
        both(work, || {
            if record.work().is_some_and(|job| record.work() != Some(job)) {
                assert_ne!(done.load(Relaxed), 0);
            }
        });
    });
}

/// Otherwise the scan would mark the block as empty at that count, and later ones would skip it.
#[test]
fn a_scan_that_counts_a_fill_sees_its_slot() {
    model(3, || {
        let slots = Slots::new();
        // SAFETY: one thread at a time fills, and the last scan comes after it has been joined.
        let fill = |address| unsafe { slots.fill(address) };
        fill(1);
        fill(2).release();
        both(|| _ = fill(3), || slots.scan(&mut Vec::new()));
        let mut held = Vec::new();
        slots.scan(&mut held);
        assert_eq!(held, [1, 3]);
    });
}
