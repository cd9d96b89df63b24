//! Hazard slots: overflow, sharing, and release on another thread.
//! Under loom a thread has one fast slot, and its first block has one more.

#![cfg(loom)]

use nearside_loom_tests::{Payload, both, model, settle_threads_first, three};
use nearside_rcu::{Rcu, Ref, flush, reclaim};

fn read_and_drop(value: Ref<'_, Payload>) -> impl FnOnce() {
    move || assert_eq!(value.get(), 0)
}

#[test]
fn refs_beyond_the_fast_slots_are_scanned() {
    model(3, || {
        settle_threads_first();
        let rcu = Rcu::new(Payload::new(0));
        let read = || {
            let other = Rcu::new(());
            let _fill_the_fast_slot = other.load();
            let (first, second) = (rcu.load(), rcu.load());
            assert!(first.get() <= second.get());
        };
        both(read, || (1..=2).for_each(|n| rcu.store(Payload::new(n))));
    });
}

#[test]
fn the_last_of_two_clones_releases_the_slot() {
    model(2, || {
        let rcu = Rcu::new(Payload::new(0));
        let first = rcu.load();
        let witness = first.witness();
        rcu.store(Payload::new(1));
        three(read_and_drop(first.clone()), read_and_drop(first), reclaim);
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
    model(2, || {
        let rcu = Rcu::new(Payload::new(0));
        let first = rcu.load();
        rcu.store(Payload::new(1));
        let ((), (), second) = three(read_and_drop(first), reclaim, || rcu.load());
        assert_eq!(second.get(), 1);
    });
}

/// The writer's scan skips the block, because the reader's has found it empty.
#[test]
fn a_skipped_block_passes_on_its_last_holders_reads() {
    model(2, || {
        settle_threads_first();
        let (rcu, other) = (Rcu::new(Payload::new(0)), Rcu::new(()));
        let _fill_the_fast_slot = other.load();
        let value = rcu.load();
        let read_and_scan = || {
            read_and_drop(value)();
            other.store(());
        };
        both(read_and_scan, || rcu.store(Payload::new(1)));
    });
}
