//! A busy container: rings, checkpoints and sweeps. Under loom a ring starts with room for one piece,
//! and each retiring reaches a checkpoint.

use nearside_loom_tests::{
    Payload, Witness, both, fenced_and_biased, model, one_value, settle_threads_first, three,
};
use nearside_rcu::raw::Domain;
use nearside_rcu::raw::model::{batch, start_biased};
use nearside_rcu::{Reclaimer, Ref};
use nearside_testkit::Cells;

/// Stores a value, and returns the witness of that new one.
fn write(cells: &Cells<Payload>) -> Witness {
    let value = Payload::new(0);
    let witness = value.witness();
    cells.set(0, Some(value));
    witness
}

/// A clone has a slot in its thread's bag.
fn overflow_ref(cells: &Cells<Payload>) -> Option<Ref<'_, Payload>> {
    let original = cells.get(0)?;
    Some(Ref::clone(&original))
}

fn read_twice(cells: &Cells<Payload>) {
    (0..2).for_each(|_| assert_eq!(cells.get(0).unwrap().get(), 0));
}

#[test]
fn a_checkpoint_collects_what_the_last_one_sealed() {
    fenced_and_biased(1, || {
        batch();
        settle_threads_first();
        let (cells, first) = one_value();
        both(|| read_twice(&cells), || [write(&cells), write(&cells)]);
        cells.domain.collect();
        assert!(first.is_dropped());
    });
}

#[test]
fn a_checkpoint_relies_on_another_threads_barrier() {
    model(1, || {
        batch();
        start_biased();
        settle_threads_first();
        let ((cells, _), other) = (one_value(), Domain::for_memory(8));
        let write_twice = || [write(&cells), write(&cells)];
        three(|| read_twice(&cells), || other.writer_fence(), write_twice);
    });
}

#[test]
fn a_ring_grows_while_it_is_drained() {
    model(3, || {
        settle_threads_first();
        let (reclaimer, (cells, first)) = (Reclaimer::new(), one_value());
        let (others, _) = both(
            || [write(&cells), write(&cells), write(&cells)],
            || reclaimer.reclaim(),
        );
        reclaimer.reclaim();
        assert!(first.is_dropped() && others[..2].iter().all(Witness::is_dropped));
    });
}

#[test]
fn two_sweeps_share_a_ring() {
    model(2, || {
        settle_threads_first();
        let (delegated, (cells, first)) = (Reclaimer::new(), one_value());
        let [second, _] = [write(&cells), write(&cells)];
        drop(delegated);
        both(|| cells.domain.collect(), || cells.domain.collect());
        assert!(first.is_dropped() && second.is_dropped());
    });
}

#[test]
fn a_sweep_leaves_a_backlog_for_the_garbage_that_it_misses() {
    model(3, || {
        settle_threads_first();
        let (cells, _) = one_value();
        let write_unswept = || {
            let _delegated = Reclaimer::new();
            write(&cells)
        };
        write_unswept();
        both(write_unswept, || cells.domain.collect());
        // Only the backlog makes this write look at the rings.
        write(&cells);
        assert_eq!(cells.domain.pending(), 0);
    });
}

#[test]
fn a_sweep_takes_out_the_bag_of_a_thread_that_has_ended() {
    model(2, || {
        let (cells, _) = one_value();
        let clone = || drop(overflow_ref(&cells));
        both(clone, clone);
        let (held, ()) = both(|| overflow_ref(&cells), || cells.domain.collect());
        cells.set(0, None);
        assert_eq!(held.unwrap().get(), 0);
    });
}
