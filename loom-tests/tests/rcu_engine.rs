//! Grace periods, the garbage queues, thread records and `flush`.
//! Under loom a thread's ring holds two objects.

#![cfg(loom)]

use loom::sync::atomic::{AtomicBool, Ordering};
use nearside_loom_tests::{Payload, Witness, both, model, settle_threads_first, three};
use nearside_rcu::{
    Rcu, Reclaimer, defer_drop, defer_drop_with_size, flush, pending, pin, reclaim,
};

fn watched() -> (Payload, Witness) {
    let payload = Payload::new(0);
    let witness = payload.witness();
    (payload, witness)
}

fn retire_one() -> Witness {
    let (payload, witness) = watched();
    defer_drop(payload);
    witness
}

fn read(rcu: &Rcu<Payload>) {
    assert!(rcu.get(&pin()).get() <= 1);
}

/// Stores, and leaves the old value in the thread's ring.
fn store_without_a_pass(rcu: &Rcu<Payload>) {
    let _no_pass = Reclaimer::new();
    rcu.store(Payload::new(1));
}

#[test]
fn nested_guards_protect_until_the_last_closes() {
    model(3, || {
        let rcu = Rcu::new(Payload::new(0));
        let read = || {
            let (outer, inner) = (pin(), pin());
            let value = rcu.get(&inner);
            drop(outer);
            assert!(value.get() <= 1);
        };
        both(read, || rcu.store(Payload::new(1)));
    });
}

#[test]
fn a_routine_pass_relies_on_another_threads_fence() {
    model(1, || {
        settle_threads_first();
        let rcu = Rcu::new(Payload::new(0));
        // It takes no garbage of the writer's, but its period covers the writer's earlier stamps.
        let fence = || Rcu::new(()).store(());
        let write = || {
            store_without_a_pass(&rcu);
            defer_drop_with_size((), usize::MAX);
        };
        three(|| read(&rcu), fence, write);
    });
}

#[test]
fn flush_waits_for_a_reader() {
    model(3, || {
        let (first, witness) = watched();
        let rcu = Rcu::new(first);
        let write = || {
            store_without_a_pass(&rcu);
            flush().unwrap();
            assert!(witness.is_dropped());
        };
        both(|| read(&rcu), write);
    });
}

#[test]
fn flush_takes_a_busy_writers_garbage() {
    model(3, || {
        settle_threads_first();
        let (first, witness) = watched();
        let retired = AtomicBool::new(false);
        let write = || {
            defer_drop(first);
            retired.store(true, Ordering::Release);
            // These spill the ring and then wrap around it.
            defer_drop(Payload::new(1));
            defer_drop(Payload::new(2));
        };
        both(write, || {
            let was_retired = retired.load(Ordering::Acquire);
            flush().unwrap();
            assert!(!was_retired || witness.is_dropped());
        });
        flush().unwrap();
        assert_eq!(pending(), 0);
    });
}

#[test]
fn flush_races_another_reclaimer() {
    model(3, || {
        // Two end up on the shelf, and one in the ring.
        let witnesses = [(); 3].map(|()| retire_one());
        let reclaim_twice = || {
            // Its own guard makes the first pass put everything back.
            let guard = pin();
            reclaim();
            drop(guard);
            reclaim();
        };
        both(reclaim_twice, || {
            flush().unwrap();
            assert!(witnesses.iter().all(Witness::is_dropped));
        });
    });
}

#[test]
fn each_of_two_flushes_keeps_its_promise() {
    fn retire_and_flush() {
        let witness = retire_one();
        flush().unwrap();
        assert!(witness.is_dropped());
    }
    model(2, || _ = both(retire_and_flush, retire_and_flush));
}

#[test]
fn a_record_is_reused_with_its_garbage() {
    model(3, || {
        let (first, second, ()) = three(retire_one, retire_one, || ());
        flush().unwrap();
        assert!(first.is_dropped() && second.is_dropped());
    });
}
