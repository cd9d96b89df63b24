//! The fallback without `membarrier`, in which both sides run a full fence. The choice holds for
//! the whole process, so these models are a program of their own.

#![cfg(loom)]

use loom::sync::atomic::{AtomicBool, Ordering::Relaxed};
use nearside_loom_tests::{Payload, both, model};
use nearside_rcu::raw::Barrier;
use nearside_rcu::{Rcu, pin, use_fences};

#[test]
fn reads_outlive_replacement() {
    use_fences().unwrap();
    model(3, || {
        let rcu = Rcu::new(Payload::new(0));
        let read = || {
            let first = rcu.get(&pin()).get();
            assert!(first <= rcu.load().get());
        };
        both(read, || rcu.store(Payload::new(1)));
    });
}

#[test]
fn one_side_of_the_barrier_sees_the_other() {
    use_fences().unwrap();
    model(3, || {
        let [announced, unlinked] = [false; 2].map(AtomicBool::new);
        let announce = || {
            announced.store(true, Relaxed);
            Barrier::chosen().light();
            unlinked.load(Relaxed)
        };
        let scan = || {
            unlinked.store(true, Relaxed);
            Barrier::chosen().heavy().unwrap();
            announced.load(Relaxed)
        };
        assert_ne!(both(announce, scan), (false, false));
    });
}
