//! `Rcu<T>`: readers against writers, and writers against each other.

#![cfg(loom)]

use std::sync::Arc;

use loom::thread;
use nearside_loom_tests::{Payload, both, model};
use nearside_rcu::{Rcu, flush, pin};

/// Runs `read` against two stores, each of which drops the old value at once if it can.
fn against_two_stores(read: fn(&Rcu<Payload>)) {
    model(3, move || {
        let rcu = Arc::new(Rcu::new(Payload::new(0)));
        both(&rcu, read, |rcu| {
            rcu.store(Payload::new(1));
            rcu.store(Payload::new(2));
        });
    });
}

#[test]
fn guarded_reads_outlive_replacement() {
    against_two_stores(|rcu| {
        let first = rcu.get(&pin()).get();
        assert!(first <= rcu.get(&pin()).get());
    });
}

#[test]
fn loads_outlive_replacement() {
    against_two_stores(|rcu| {
        // The thread's first use takes its record, and later loads need no guard.
        drop(pin());
        let first = rcu.load().get();
        assert!(first <= rcu.load().get());
    });
}

#[test]
fn an_owned_load_outlives_replacement() {
    against_two_stores(|rcu| assert!(rcu.load_owned().get() <= 2));
}

/// A second preemption takes several minutes: ask for it with `LOOM_MAX_PREEMPTIONS=2`.
#[test]
fn two_publishers_and_a_reader() {
    model(1, || {
        let rcu = Arc::new(Rcu::new(Payload::new(0)));
        let publishers = [1, 2].map(|value| {
            let rcu = rcu.clone();
            thread::spawn(move || rcu.store(Payload::new(value)))
        });
        drop(pin());
        assert!(rcu.load().get() <= 2);
        publishers
            .into_iter()
            .for_each(|thread| thread.join().unwrap());
        assert_ne!(rcu.load().get(), 0);
    });
}

#[test]
fn no_update_is_lost() {
    model(2, || {
        let first = Payload::new(0);
        let witness = first.witness();
        let rcu = Arc::new(Rcu::new(first));
        let shared = rcu.clone();
        let other = thread::spawn(move || shared.update(|old| Payload::new(old.get() + 1)));
        rcu.update(|old| Payload::new(old.get() + 10));
        other.join().unwrap();
        assert_eq!(rcu.load().get(), 11);
        flush().unwrap();
        assert!(witness.is_dropped());
    });
}

#[test]
fn one_of_two_compare_and_swaps_wins() {
    model(2, || {
        let rcu = Arc::new(Rcu::new(Payload::new(0)));
        let seen = rcu.load_owned();
        let attempt = |value| {
            let (rcu, seen) = (rcu.clone(), seen.clone());
            move || rcu.compare_and_swap(&seen, Payload::new(value)).is_ok()
        };
        let other = thread::spawn(attempt(1));
        let won = attempt(2)();
        assert_ne!(won, other.join().unwrap());
        assert_eq!(rcu.load().get(), if won { 2 } else { 1 });
    });
}
