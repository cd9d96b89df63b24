//! Forgetting may leak, and nothing worse. It affects the whole process, so each test has its own.

use std::mem::forget;
use std::thread;
use std::time::Duration;

use nearside_rcu::{
    FlushError, Rcu, Reclaimer, Ref, ReplicatedRcu, flush, flush_timeout, pending, pin, reclaim,
};

use crate::common::in_own_process;
use crate::common::{Census, Counted};
use crate::enter;

#[test]
fn a_forgotten_ref_leaks_its_value_alone() {
    in_own_process(&[], || {
        let (census, _entered) = (Census::default(), enter(2));
        let rcu = Rcu::new(census.value(0));
        let forgetters: [fn(Ref<'_, Counted>); 3] = [
            |value| forget(value),
            |value| forget(value.clone()),
            |value| forget(Ref::map(value, |_| "a part")),
        ];
        for forget_it in forgetters {
            forget_it(rcu.load());
            (0..10).for_each(|number| rcu.store(census.value(number)));
        }
        let replicated = ReplicatedRcu::new(std::sync::Arc::new(census.value(0)));
        forget(replicated.swap(census.value(1).into()));
        flush().unwrap();
        assert_eq!((census.alive(), pending()), (4 + 2, 3));

        // Values go with their container, whatever was forgotten, unless a write had handed them out.
        forget((rcu.load(), replicated.load()));
        drop((rcu, replicated));
        assert_eq!(census.alive(), 1);
    });
}

#[test]
fn a_forgotten_guard_protects_for_ever_even_when_its_thread_is_gone() {
    in_own_process(&[], || {
        let census = Census::default();
        let rcu = Rcu::new(census.value(1));
        thread::scope(|scope| {
            let reader = scope.spawn(|| rcu.get(Box::leak(Box::new(pin()))));
            let value = reader.join().unwrap();
            // These must not inherit the record, or closing their guards would end the protection.
            for number in 2..6 {
                let (rcu, new) = (&rcu, census.value(number));
                scope.spawn(move || rcu.store(new)).join().unwrap();
            }
            reclaim();
            let waited = flush_timeout(Duration::from_millis(20));
            assert!(matches!(waited, Err(FlushError::TimedOut)));
            assert_eq!(value.get(), 1);
        });
        assert_eq!((census.alive(), pending()), (5, 4));
        drop(rcu);
        assert_eq!((census.alive(), pending()), (0, 0));
    });
}

#[test]
fn a_forgotten_inner_guard_outlasts_the_outer() {
    in_own_process(&[], || {
        let census = Census::default();
        let (rcu, outer) = (Rcu::new(census.value(1)), pin());
        let value = rcu.get(Box::leak(Box::new(pin())));
        drop(outer);
        rcu.store(census.value(2));
        reclaim();
        assert!(matches!(flush(), Err(FlushError::GuardHeld)));
        assert_eq!((value.get(), census.alive()), (1, 2));
    });
}

#[test]
fn a_forgotten_reclaimer_leaves_the_garbage_to_flush() {
    in_own_process(&[], || {
        let census = Census::default();
        forget(Reclaimer::new());
        let rcu = Rcu::new(census.value(0));
        (0..5000).for_each(|number| rcu.store(census.value(number)));
        assert_eq!(census.alive(), 5001);
        flush().unwrap();
        assert_eq!(census.alive(), 1);
    });
}
