//! Hazard slots: overflow, sharing, and release on another thread.
//! Under loom a thread has one fast slot, and its first block has one more.

#![cfg(loom)]

use std::sync::Arc;

use loom::thread;
use nearside_loom_tests::{Payload, model};
use nearside_rcu::{Rcu, Ref, flush, reclaim};

/// A `Ref` can move to another of loom's threads only if it borrows for `'static`.
/// `body` must join its threads.
fn model_with_rcu(preemptions: usize, body: fn(&'static Rcu<Payload>)) {
    model(preemptions, move || {
        let rcu = Box::into_raw(Box::new(Rcu::new(Payload::new(0))));
        // SAFETY: `body` keeps nothing, so the borrow ends before the box is dropped.
        unsafe {
            body(&*rcu);
            drop(Box::from_raw(rcu));
        }
    });
}

#[test]
fn refs_beyond_the_fast_slots_are_scanned() {
    model(3, || {
        let rcu = Arc::new(Rcu::new(Payload::new(0)));
        let shared = rcu.clone();
        let reader = thread::spawn(move || {
            let other = Rcu::new(());
            let _fill_the_fast_slot = other.load();
            let (first, second) = (shared.load(), shared.load());
            assert!(first.get() <= second.get());
        });
        rcu.store(Payload::new(1));
        rcu.store(Payload::new(2));
        reader.join().unwrap();
    });
}

fn read_and_drop(value: Ref<'static, Payload>) -> thread::JoinHandle<()> {
    thread::spawn(move || assert_eq!(value.get(), 0))
}

#[test]
fn the_last_of_two_clones_releases_the_slot() {
    model_with_rcu(2, |rcu| {
        let first = rcu.load();
        let witness = first.witness();
        rcu.store(Payload::new(1));
        let holders = [read_and_drop(first.clone()), read_and_drop(first)];
        reclaim();
        holders
            .into_iter()
            .for_each(|thread| thread.join().unwrap());
        flush().unwrap();
        assert!(witness.is_dropped());

        // The slot is as good as new.
        let second = rcu.load();
        let witness = second.witness();
        drop(second);
        rcu.store(Payload::new(2));
        assert!(witness.is_dropped());
    });
}

#[test]
fn a_slot_released_elsewhere_is_refilled() {
    model_with_rcu(2, |rcu| {
        let first = rcu.load();
        rcu.store(Payload::new(1));
        let threads = [read_and_drop(first), thread::spawn(reclaim)];
        let second = rcu.load();
        threads
            .into_iter()
            .for_each(|thread| thread.join().unwrap());
        assert_eq!(second.get(), 1);
    });
}
