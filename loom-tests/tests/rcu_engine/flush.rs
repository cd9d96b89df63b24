//! `flush` against readers, writers, other collectors and a container's drop.

use loom::sync::atomic::{AtomicBool, Ordering};
use nearside_loom_tests::{
    Payload, Witness, both, fenced_and_biased, model, one_value, settle_threads_first,
};
use nearside_rcu::{Rcu, Reclaimer, flush, pending, pin, reclaim};
use nearside_testkit::Cells;

/// Leaves the old value in the thread's ring.
fn set_without_collecting(cells: &Cells<Payload>) {
    let _delegated = Reclaimer::new();
    cells.set(0, Some(Payload::new(1)));
}

fn flush_drops(witness: &Witness) {
    flush().unwrap();
    assert!(witness.is_dropped());
}

#[test]
fn flush_waits_for_a_guard() {
    model(2, || {
        settle_threads_first();
        let rcu = Rcu::new(Payload::new(0));
        let witness = rcu.get(&pin()).witness();
        let write = || {
            rcu.store(Payload::new(1));
            flush_drops(&witness);
        };
        both(|| assert!(rcu.get(&pin()).get() <= 1), write);
    });
}

#[test]
fn flush_waits_for_a_view() {
    fenced_and_biased(2, || {
        settle_threads_first();
        let (cells, witness) = one_value();
        let read = || assert!(cells.get_in(0, &cells.domain.view()).unwrap().get() <= 1);
        both(read, || {
            set_without_collecting(&cells);
            flush_drops(&witness);
        });
    });
}

#[test]
fn flush_takes_a_busy_writers_garbage() {
    model(1, || {
        nearside_rcu::raw::model::batch();
        settle_threads_first();
        let ((cells, witness), is_retired) = (one_value(), AtomicBool::new(false));
        let write = || {
            cells.set(0, Some(Payload::new(1)));
            is_retired.store(true, Ordering::Release);
            cells.set(0, None);
        };
        both(write, || {
            let was_retired = is_retired.load(Ordering::Acquire);
            flush().unwrap();
            assert!(!was_retired || witness.is_dropped());
        });
        flush().unwrap();
        assert_eq!(pending(), 0);
    });
}

#[test]
fn flush_waits_for_whoever_shares_a_pile() {
    model(2, || {
        settle_threads_first();
        let (_cells, witnesses) = crate::views::released_values();
        both(reclaim, || {
            flush().unwrap();
            assert!(witnesses.iter().all(Witness::is_dropped));
        });
    });
}

#[test]
fn flush_races_another_collector() {
    model(1, || {
        settle_threads_first();
        let (cells, witness) = one_value();
        set_without_collecting(&cells);
        // Its own view makes it put the garbage on the waiting list.
        let collect_under_a_view = || {
            let _view = cells.domain.view();
            reclaim();
        };
        both(collect_under_a_view, || flush_drops(&witness));
    });
}

#[test]
fn flush_waits_for_the_holder_that_is_dropping_a_value() {
    model(2, || {
        settle_threads_first();
        let (cells, witness) = one_value();
        let is_released = AtomicBool::new(false);
        let (held, _other) = (cells.get(0), cells.domain.hazard());
        cells.set(0, None);
        let release = || {
            drop(held);
            is_released.store(true, Ordering::Release);
        };
        both(release, || {
            let was_released = is_released.load(Ordering::Acquire);
            flush().unwrap();
            assert!(!was_released || witness.is_dropped());
        });
        assert!(witness.is_dropped());
    });
}

#[test]
fn each_of_two_flushes_keeps_its_promise() {
    model(1, || {
        settle_threads_first();
        let (cells, witness) = one_value();
        set_without_collecting(&cells);
        both(|| flush_drops(&witness), || flush_drops(&witness));
    });
}

#[test]
fn a_container_is_dropped_during_a_flush() {
    model(3, || {
        settle_threads_first();
        let (cells, witness) = one_value();
        set_without_collecting(&cells);
        both(reclaim, || {
            drop(cells);
            assert!(witness.is_dropped());
        });
    });
}

#[test]
fn a_visitor_meets_a_new_store() {
    model(3, || {
        settle_threads_first();
        both(pending, || {
            drop(one_value());
            one_value()
        });
    });
}
