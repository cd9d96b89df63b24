//! Grace periods, the garbage queues, thread records and `flush`.
//! Under loom a thread's ring holds two objects.

#![cfg(loom)]

use std::sync::Arc;

use loom::sync::atomic::{AtomicBool, Ordering};
use loom::thread;
use nearside_loom_tests::{Payload, Witness, model};
use nearside_rcu::{
    Rcu, Reclaimer, defer_drop, defer_drop_with_size, flush, pending, pin, reclaim,
};

fn watched() -> (Payload, Witness) {
    let payload = Payload::new(0);
    let witness = payload.witness();
    (payload, witness)
}

/// Stores, and leaves the old value in the thread's ring.
fn store_without_a_pass(rcu: &Rcu<Payload>) {
    let _no_pass = Reclaimer::new();
    rcu.store(Payload::new(1));
}

#[test]
fn nested_guards_protect_until_the_last_closes() {
    model(3, || {
        let rcu = Arc::new(Rcu::new(Payload::new(0)));
        let shared = rcu.clone();
        let reader = thread::spawn(move || {
            let (outer, inner) = (pin(), pin());
            let value = shared.get(&inner);
            drop(outer);
            assert!(value.get() <= 1);
        });
        rcu.store(Payload::new(1));
        reader.join().unwrap();
    });
}

/// A second preemption takes several minutes: ask for it with `LOOM_MAX_PREEMPTIONS=2`.
#[test]
fn a_routine_pass_relies_on_another_threads_fence() {
    model(1, || {
        let rcu = Arc::new(Rcu::new(Payload::new(0)));
        let shared = rcu.clone();
        let reader = thread::spawn(move || assert!(shared.get(&pin()).get() <= 1));
        // It takes no garbage of ours, but its period covers our earlier stamps.
        let fencer = thread::spawn(|| Rcu::new(()).store(()));
        store_without_a_pass(&rcu);
        defer_drop_with_size((), usize::MAX);
        reader.join().unwrap();
        fencer.join().unwrap();
    });
}

#[test]
fn flush_waits_for_a_reader() {
    model(3, || {
        let (first, witness) = watched();
        let rcu = Arc::new(Rcu::new(first));
        let shared = rcu.clone();
        let reader = thread::spawn(move || assert!(shared.get(&pin()).get() <= 1));
        store_without_a_pass(&rcu);
        flush().unwrap();
        assert!(witness.is_dropped());
        reader.join().unwrap();
    });
}

#[test]
fn flush_takes_a_busy_writers_garbage() {
    model(3, || {
        let (first, witness) = watched();
        let retired = Arc::new(AtomicBool::new(false));
        let tell = retired.clone();
        let writer = thread::spawn(move || {
            defer_drop(first);
            tell.store(true, Ordering::Release);
            // These spill the ring and then wrap around it.
            defer_drop(Payload::new(1));
            defer_drop(Payload::new(2));
        });
        let was_retired = retired.load(Ordering::Acquire);
        flush().unwrap();
        assert!(!was_retired || witness.is_dropped());
        writer.join().unwrap();
        flush().unwrap();
        assert_eq!(pending(), 0);
    });
}

#[test]
fn flush_races_another_reclaimer() {
    model(3, || {
        // Two end up on the shelf, and one in the ring.
        let witnesses = [(); 3].map(|()| {
            let (payload, witness) = watched();
            defer_drop(payload);
            witness
        });
        let other = thread::spawn(|| {
            // Its own guard makes the first pass put everything back.
            let guard = pin();
            reclaim();
            drop(guard);
            reclaim();
        });
        flush().unwrap();
        assert!(witnesses.iter().all(Witness::is_dropped));
        other.join().unwrap();
    });
}

#[test]
fn each_of_two_flushes_keeps_its_promise() {
    fn retire_and_flush() {
        let (payload, witness) = watched();
        defer_drop(payload);
        flush().unwrap();
        assert!(witness.is_dropped());
    }
    model(2, || {
        let other = thread::spawn(retire_and_flush);
        retire_and_flush();
        other.join().unwrap();
    });
}

#[test]
fn a_record_is_reused_with_its_garbage() {
    model(3, || {
        drop(pin());
        let (threads, witnesses): (Vec<_>, Vec<_>) = (0..2)
            .map(|_| watched())
            .map(|(payload, witness)| (thread::spawn(move || defer_drop(payload)), witness))
            .unzip();
        threads
            .into_iter()
            .for_each(|thread| thread.join().unwrap());
        flush().unwrap();
        assert!(witnesses.iter().all(Witness::is_dropped));
    });
}
