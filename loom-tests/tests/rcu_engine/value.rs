//! `Rcu<T>`: readers against writers, and writers against each other.

use loom::sync::atomic::{AtomicBool, Ordering::Relaxed};
use nearside_loom_tests::{
    Payload, both, fenced_and_biased, model, settle_threads_biased, settle_threads_first, three,
};
use nearside_rcu::{Rcu, Reclaimer, flush, pin};

/// Runs `read` against two stores, each of which drops the old value at once if it can.
fn against_two_stores(read: fn(&Rcu<Payload>)) {
    fenced_and_biased(2, move || {
        settle_threads_first();
        let rcu = Rcu::new(Payload::new(0));
        let write = || (1..=2).for_each(|value| rcu.store(Payload::new(value)));
        both(|| read(&rcu), write);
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
        let first = rcu.load().get();
        assert!(first <= rcu.load().get());
    });
}

#[test]
fn an_owned_load_outlives_replacement() {
    against_two_stores(|rcu| assert!(rcu.load_owned().get() <= 2));
}

#[test]
fn a_load_that_moves_on_drops_what_it_leaves() {
    model(2, || {
        settle_threads_first();
        let rcu = Rcu::new(Payload::new(0));
        let witness = rcu.load().witness();
        let (held, ()) = both(|| rcu.load(), || rcu.store(Payload::new(1)));
        assert_eq!(witness.is_dropped(), held.get() == 1);
    });
}

#[test]
fn two_publishers_and_a_reader() {
    model(1, || {
        settle_threads_first();
        let rcu = Rcu::new(Payload::new(0));
        let publish = |value| rcu.store(Payload::new(value));
        let read = || {
            assert!(rcu.load().get() <= 2);
        };
        three(|| publish(1), || publish(2), read);
        assert_ne!(rcu.load().get(), 0);
    });
}

#[test]
fn no_update_is_lost() {
    model(2, || {
        settle_threads_first();
        let first = Payload::new(0);
        let witness = first.witness();
        let rcu = Rcu::new(first);
        let add = |amount| rcu.update(|old| Payload::new(old.get() + amount));
        both(|| add(1), || add(10));
        assert_eq!(rcu.load().get(), 11);
        flush().unwrap();
        assert!(witness.is_dropped());
    });
}

#[test]
fn one_of_two_compare_and_swaps_wins() {
    model(2, || {
        let rcu = Rcu::new(Payload::new(0));
        let seen = rcu.load_owned();
        let attempt = |value| rcu.compare_and_swap(&seen, Payload::new(value)).is_ok();
        let (first_won, second_won) = both(|| attempt(1), || attempt(2));
        assert_ne!(first_won, second_won);
        assert_eq!(rcu.load().get(), if first_won { 1 } else { 2 });
    });
}

/// It takes over the count that the store put in, so it must come after that store.
#[test]
fn a_compare_and_swap_follows_a_store_of_the_same_value() {
    model(2, || {
        let _delegated = Reclaimer::new();
        let (rcu, is_storing) = (Rcu::new(Payload::new(0)), AtomicBool::new(false));
        let seen = rcu.load_owned();
        let store = || {
            is_storing.store(true, Relaxed);
            rcu.store_arc(seen.clone());
        };
        let ((), saw_store) = both(store, || {
            assert!(rcu.compare_and_swap(&seen, Payload::new(1)).is_ok());
            is_storing.load(Relaxed)
        });
        assert!(saw_store || rcu.load().get() == 0);
    });
}

/// No collection runs, since its fence could stand in for the swap's own Acquire.
#[test]
fn a_swap_gets_the_other_writers_value_whole() {
    model(2, || {
        settle_threads_first();
        let (_delegated, rcu) = (Reclaimer::new(), Rcu::new(Payload::new(0)));
        let swap = |value| rcu.swap(Payload::new(value)).get();
        assert!(matches!(both(|| swap(1), || swap(2)), (0, 1) | (2, 0)));
    });
}

/// A load whose value is replaced under it goes on under a view, and meets a third value.
#[test]
fn a_load_that_falls_back_on_a_view_sees_its_value_whole() {
    model(2, || {
        settle_threads_biased();
        let rcu = Rcu::new(Payload::new(0));
        // That keeps the writer's barriers out of the race.
        let _delegated = Reclaimer::new();
        both(
            || rcu.load().get(),
            || (1..=2).for_each(|value| rcu.store(Payload::new(value))),
        );
    });
}
