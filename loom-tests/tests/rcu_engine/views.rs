//! A container's own epochs.

use nearside_loom_tests::{
    Payload, Witness, both, fenced_and_biased, model, one_value, settle_threads_first,
};
use nearside_rcu::raw::Domain;
use nearside_rcu::{Reclaimer, pending, reclaim};
use nearside_testkit::Cells;

fn read_under_a_view(cells: &Cells<Payload>) {
    let view = cells.domain.view();
    cells
        .get_in(0, &view)
        .inspect(|value| assert!(value.get() <= 2));
}

#[test]
fn the_write_or_the_view_drops_the_value() {
    fenced_and_biased(2, || {
        settle_threads_first();
        let (cells, witness) = one_value();
        let read = || (0..2).for_each(|_| read_under_a_view(&cells));
        both(read, || cells.set(0, Some(Payload::new(1))));
        assert!(witness.is_dropped());
    });
}

#[test]
fn a_later_view_sees_nothing_that_an_earlier_epoch_had() {
    fenced_and_biased(2, || {
        nearside_rcu::raw::model::batch();
        settle_threads_first();
        let (cells, _) = one_value();
        let write = || (1..=2).for_each(|value| cells.set(0, Some(Payload::new(value))));
        both(|| read_under_a_view(&cells), write);
    });
}

#[test]
fn a_ref_that_is_made_under_a_view_outlives_it() {
    fenced_and_biased(2, || {
        settle_threads_first();
        let (cells, witness) = one_value();
        let read = || {
            // The `Ref` gets the slot that a scan reads first.
            let (first_slot, view) = (cells.domain.hazard(), cells.domain.view());
            drop(first_slot);
            let held = cells.hold_in(0, &view);
            drop(view);
            held.inspect(|value| assert_eq!(value.get(), 0));
        };
        both(read, || cells.set(0, None));
        assert!(witness.is_dropped());
    });
}

/// Three dead values on the waiting list, which nobody holds. That is enough for a pile.
pub fn released_values() -> (Cells<Payload>, [Witness; 3]) {
    let (cells, _) = one_value();
    let view = cells.domain.view();
    let witnesses = [1, 2, 3].map(|value| {
        let witness = cells.get_in(0, &view).unwrap().witness();
        cells.set(0, Some(Payload::new(value)));
        witness
    });
    let delegated = Reclaimer::new();
    drop(view);
    drop(delegated);
    assert!(!witnesses.iter().any(Witness::is_dropped));
    (cells, witnesses)
}

#[test]
fn two_collectors_share_a_pile() {
    model(2, || {
        settle_threads_first();
        let (_cells, witnesses) = released_values();
        both(reclaim, reclaim);
        assert!(witnesses.iter().all(Witness::is_dropped));
        assert_eq!(pending(), 0);
    });
}

#[test]
fn two_views_race_to_make_the_store() {
    model(2, || {
        settle_threads_first();
        let domain = Domain::for_memory(8);
        let announcements = both(|| domain.announce(1), || domain.announce(2));
        let mut sum = 0;
        domain.announcements(|number| sum += number);
        assert_eq!(sum, 3);
        drop(announcements);
    });
}

#[test]
fn a_scan_finds_an_announcement_that_changes_and_nobody_elses() {
    fenced_and_biased(2, || {
        settle_threads_first();
        let (domain, other) = (Domain::for_memory(8), Domain::for_memory(8));
        let (foreign, mut original) = (other.announce(9), domain.announce(1));
        let scan = || {
            let mut found = Vec::new();
            domain.writer_fence();
            domain.announcements(|number| found.push(number));
            assert!(
                found.contains(&1) != found.contains(&3) && !found.contains(&9),
                "{found:?}"
            );
        };
        both(scan, || {
            original.set(3);
            drop(foreign);
            domain.announce(2)
        });
    });
}
