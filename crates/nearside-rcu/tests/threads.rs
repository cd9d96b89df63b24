//! Threads that come and go, and thread-local destructors.

mod common;

use std::any::Any;
use std::cell::RefCell;
use std::sync::mpsc::channel;
use std::sync::{Arc, LazyLock, OnceLock};
use std::thread;

use common::{Census, alone, on_drop};
use nearside_rcu::raw::PerThread;
use nearside_rcu::{Rcu, defer_drop, flush, pending, pin, reclaim};

/// A number that a thread shares with those whose record it has taken over.
fn thread_id() -> usize {
    static IDS: LazyLock<PerThread<OnceLock<usize>>> = LazyLock::new(PerThread::new);
    IDS.with(|id| *id.get_or_init(|| IDS.iter().count()))
}

thread_local! {
    static EARLY: RefCell<Option<Box<dyn Any>>> = const { RefCell::new(None) };
    static LATE: RefCell<Option<Box<dyn Any>>> = const { RefCell::new(None) };
}

#[test]
fn ten_thousand_threads_reuse_records_and_hand_on_their_garbage() {
    let _alone = alone();
    let census = Census::default();
    let mut highest_index = 0;
    for number in 0..10_000 {
        let value = census.value(number);
        let thread = thread::spawn(move || {
            defer_drop(value);
            thread_id()
        });
        highest_index = highest_index.max(thread.join().unwrap());
    }
    assert!(
        highest_index < 64,
        "{highest_index} records for one thread at a time"
    );
    assert!(census.alive() < 5000, "nobody reclaimed before the flush");
    flush().unwrap();
    assert_eq!((census.alive(), pending()), (0, 0));
}

#[test]
fn everything_works_from_thread_local_destructors_in_any_order() {
    let _alone = alone();
    let census = Census::default();
    let rcu = Arc::new(Rcu::new(census.value(0)));
    let use_everything = || {
        let (census, rcu) = (census.clone(), rcu.clone());
        Some(Box::new(on_drop(move || {
            let (before, guard, nested) = (rcu.load(), pin(), pin());
            rcu.update(|old| census.value(old.get() + 1));
            assert_eq!(rcu.get(&guard).get(), before.get() + 1);
            drop((guard, nested));
            defer_drop(on_drop(|| defer_drop(0u8)));
            reclaim();
            flush().unwrap();
            assert_eq!(before.get() + 1, rcu.load().get());
        })) as Box<dyn Any + Send>)
    };
    // Ours is destroyed between the two, or is first made while they are being destroyed.
    for used_in_life in [true, false] {
        let (early, late) = (use_everything(), use_everything());
        let thread = thread::spawn(move || {
            EARLY.set(early.map(|it| it as _));
            if used_in_life {
                drop(pin());
            }
            LATE.set(late.map(|it| it as _));
        });
        thread.join().unwrap();
    }
    flush().unwrap();
    assert_eq!((rcu.load().get(), census.alive()), (4, 1));
}

#[test]
fn a_guard_in_a_thread_local_protects_until_it_is_destroyed() {
    let _alone = alone();
    let census = Census::default();
    let (exiting, is_exiting) = channel();
    let (release, released) = channel::<()>();
    let value = census.value(0);
    let reader = thread::spawn(move || {
        // Registered before our exit hook, and so destroyed after it.
        EARLY.set(None);
        let guard = pin();
        defer_drop(value);
        let pause = on_drop(move || {
            exiting.send(thread_id()).unwrap();
            _ = released.recv();
        });
        EARLY.set(Some(Box::new((pause, guard))));
    });
    let its_index = is_exiting.recv().unwrap();
    let newcomer = thread::spawn(|| {
        reclaim();
        thread_id()
    });
    assert_ne!(newcomer.join().unwrap(), its_index);
    assert_eq!(census.alive(), 1);
    drop(release);
    reader.join().unwrap();
    flush().unwrap();
    assert_eq!(census.alive(), 0);
}

#[test]
fn a_thread_that_panics_inside_a_guard_releases_it() {
    let _alone = alone();
    let census = Census::default();
    let value = census.value(0);
    let thread = thread::spawn(move || {
        let _guard = pin();
        Rcu::new(Some(value)).store(None);
        panic!("inside a guard");
    });
    assert!(thread.join().is_err());
    flush().unwrap();
    assert_eq!(census.alive(), 0);
}

#[cfg(nearside_seize)]
#[test]
fn first_use_may_come_after_seizes_thread_local_is_destroyed() {
    let _alone = alone();
    let census = Census::default();
    let value = census.value(0);
    let thread = thread::spawn(move || {
        EARLY.set(Some(Box::new(on_drop(|| defer_drop(value)))));
        drop(seize::Collector::new().enter());
    });
    thread.join().unwrap();
    flush().unwrap();
    assert_eq!(census.alive(), 0);
}
