//! Guards, deferred drops, `flush` and `Reclaimer`.

mod common;

use std::panic::panic_any;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::channel;
use std::thread;
use std::time::Duration;

use common::{Census, Parked, alone, on_drop, park_after};
use nearside_rcu::{
    FlushError, Rcu, Reclaimer, defer_drop, defer_drop_with_size, flush, flush_timeout, pending,
    pin, reclaim,
};

const MOMENT: Duration = Duration::from_millis(20);

#[test]
fn protection_lasts_until_the_last_guard_closes_in_any_order() {
    let _alone = alone();
    let census = Census::default();
    let (outer, inner) = (pin(), pin());
    defer_drop(census.value(0));
    drop(outer);
    thread::spawn(reclaim).join().unwrap();
    assert_eq!(census.alive(), 1);
    assert!(matches!(flush(), Err(FlushError::GuardHeld)));
    drop(inner);
    reclaim();
    assert_eq!(census.alive(), 0);
}

/// Parks a thread whose last value could not be dropped when it was deferred.
fn leave_garbage_on_an_idle_thread(census: &Census) -> Parked {
    let (_delegated, value) = (Reclaimer::new(), census.value(0));
    park_after(move || defer_drop(value))
}

#[test]
fn flush_drops_the_garbage_of_an_idle_thread() {
    let _alone = alone();
    let census = Census::default();
    let _idle = leave_garbage_on_an_idle_thread(&census);
    assert_eq!((census.alive(), pending()), (1, 1));
    flush().unwrap();
    assert_eq!((census.alive(), pending()), (0, 0));
}

#[test]
fn writers_adopt_the_garbage_of_an_idle_thread() {
    let _alone = alone();
    let census = Census::default();
    let _idle = leave_garbage_on_an_idle_thread(&census);
    (0..100).for_each(|_| defer_drop_with_size((), usize::MAX));
    assert_eq!(census.alive(), 0);
}

#[test]
fn deferred_garbage_is_bounded_by_count_and_by_bytes() {
    let _alone = alone();
    let most_pending = |bytes| {
        let pending_after_one_more = |_| {
            defer_drop_with_size(0u8, bytes);
            pending()
        };
        (0..20_000).map(pending_after_one_more).max().unwrap()
    };
    assert!(most_pending(1) <= 64);
    flush().unwrap();
    assert!(most_pending(128 << 10) <= 4);
}

#[test]
fn flush_waits_for_an_open_guard_and_a_timeout_loses_nothing() {
    let _alone = alone();
    let census = Census::default();
    let reader = park_after(pin);
    defer_drop(census.value(0));
    assert!(matches!(flush_timeout(MOMENT), Err(FlushError::TimedOut)));
    let patient = thread::spawn(flush);
    thread::sleep(MOMENT);
    assert!(matches!(flush_timeout(MOMENT), Err(FlushError::TimedOut)));
    assert_eq!((patient.is_finished(), census.alive()), (false, 1));
    drop(reader);
    patient.join().unwrap().unwrap();
    assert_eq!(census.alive(), 0);
    flush_timeout(Duration::MAX).unwrap();
    flush_timeout(Duration::ZERO).unwrap();
}

#[test]
fn flush_waits_for_a_destructor_that_another_thread_is_running() {
    let _alone = alone();
    let (entered, has_entered) = channel();
    let (release, released) = channel::<()>();
    let writer = thread::spawn(move || {
        defer_drop(on_drop(move || {
            entered.send(()).unwrap();
            _ = released.recv();
        }));
        reclaim();
    });
    has_entered.recv().unwrap();
    assert!(matches!(flush_timeout(MOMENT), Err(FlushError::TimedOut)));

    // The stuck destructor holds up no other writer.
    let census = Census::default();
    let rcu = Rcu::new(census.value(0));
    rcu.store(census.value(1));
    assert_eq!(census.alive(), 1);

    // Nor does a flush that is waiting for it.
    let patient = thread::spawn(flush);
    thread::sleep(MOMENT);
    (0..10_000).for_each(|number| rcu.store(census.value(number)));
    assert_eq!((census.alive(), patient.is_finished()), (1, false));

    drop(release);
    patient.join().unwrap().unwrap();
    flush().unwrap();
    assert_eq!(pending(), 0);
    writer.join().unwrap();
}

#[test]
fn flush_keeps_its_promise_among_writers_and_other_flushes() {
    let _alone = alone();
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Relaxed) {
                defer_drop(0u8);
                reclaim();
            }
        });
        let check = || {
            let census = Census::default();
            for _ in 0..100 {
                (0..70).for_each(|number| defer_drop(census.value(number)));
                flush().unwrap();
                assert_eq!(census.alive(), 0);
            }
        };
        let results = [scope.spawn(check), scope.spawn(check)].map(|thread| thread.join());
        done.store(true, Relaxed);
        assert!(results.iter().all(Result::is_ok));
    });
}

#[test]
fn a_panicking_destructor_reaches_nobody_and_stops_no_other() {
    let _alone = alone();
    let census = Census::default();
    defer_drop(census.value(0));
    defer_drop((on_drop(|| panic!("in a destructor")), census.value(1)));
    defer_drop(on_drop(|| panic_any(on_drop(|| panic!("in its payload")))));
    defer_drop(census.value(2));
    flush().unwrap();
    assert_eq!((census.alive(), pending()), (0, 0));

    let rcu = Rcu::new(Some(on_drop(|| panic!("in a replaced value"))));
    rcu.store(None);
    assert_eq!(pending(), 0);
}

#[test]
fn a_destructor_may_use_the_library() {
    let _alone = alone();
    let census = Census::default();
    let rcu = Arc::new(Rcu::new(census.value(0)));
    let (report, reported) = channel();
    let (theirs, shared) = (census.clone(), rcu.clone());
    defer_drop(on_drop(move || {
        (0..5000).for_each(|number| defer_drop(theirs.value(number)));
        shared.update(|old| theirs.value(old.get() + 1));
        reclaim();
        report.send(flush()).unwrap();
    }));
    flush().unwrap();
    assert!(matches!(reported.recv(), Ok(Err(FlushError::InDestructor))));
    flush().unwrap();
    assert_eq!((rcu.load().get(), census.alive()), (1, 1));
}

#[test]
fn a_reclaimer_takes_all_destructors_from_writers() {
    let _alone = alone();
    let census = Census::default();
    let rcu = Rcu::new(census.value(0));
    let reclaimer = Reclaimer::new();
    (0..10_000).for_each(|number| rcu.store(census.value(number)));
    reclaim();
    assert_eq!(census.alive(), 10_001);

    let dropped = thread::spawn(move || reclaimer.reclaim()).join().unwrap();
    assert_eq!((dropped, census.alive()), (10_000, 1));

    defer_drop(census.value(0));
    reclaim();
    assert_eq!(
        census.alive(),
        1,
        "writers reclaim again once the reclaimer is gone"
    );
}
