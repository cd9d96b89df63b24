//! The switch between fences and the stand-in for `membarrier`, in both directions, for one container
//! and for all at once.

use loom::sync::atomic::{AtomicBool, Ordering::Relaxed};
use nearside_loom_tests::{
    Payload, both, model, one_value, settle_threads_biased, settle_threads_first, three,
};
use nearside_rcu::raw::Domain;
use nearside_rcu::raw::model::{Budget, set_budget, start_biased};
use nearside_rcu::reclaim;
use nearside_testkit::Cells;

const BUDGETS: [Budget; 3] = [Budget::Ample, Budget::Low, Budget::Spent];

fn read(cells: &Cells<Payload>) {
    cells.get(0).inspect(|value| assert!(value.get() <= 2));
}

/// A thread's first read of a biased container admits its slot, and its second needs no fence.
fn read_twice(cells: &Cells<Payload>) {
    read(cells);
    read(cells);
}

fn with_each_budget(preemptions: usize, body: fn()) {
    for budget in BUDGETS {
        model(preemptions, move || {
            start_biased();
            set_budget(budget);
            body();
        });
    }
}

#[test]
fn a_biased_reader_races_two_writes() {
    with_each_budget(1, || {
        settle_threads_first();
        let (cells, first) = one_value();
        let write = || (1..=2).for_each(|value| cells.set(0, Some(Payload::new(value))));
        both(|| read_twice(&cells), write);
        cells.domain.collect();
        assert!(first.is_dropped());
    });
}

/// Admitting the slot can wipe out the flag that the revocation has just set.
#[test]
fn a_hazard_that_is_admitted_during_a_revocation_fences() {
    model(2, || {
        start_biased();
        set_budget(Budget::Low);
        settle_threads_first();
        let (cells, _) = one_value();
        let write = || {
            cells.domain.writer_fence();
            cells.set(0, None);
        };
        both(|| read(&cells), write);
    });
}

#[test]
fn a_new_thread_races_a_revocation() {
    with_each_budget(1, || {
        let (cells, _) = one_value();
        let write = || (1..=2).for_each(|value| cells.set(0, Some(Payload::new(value))));
        both(|| read_twice(&cells), write);
    });
}

#[test]
fn a_ref_from_before_a_revocation_still_drops_its_value() {
    with_each_budget(2, || {
        settle_threads_first();
        let (cells, first) = one_value();
        read(&cells);
        let held = cells.get(0);
        both(|| drop(held), || cells.set(0, None));
        assert!(first.is_dropped());
    });
}

#[test]
fn a_slot_is_admitted_again_while_its_last_holder_lets_go() {
    model(1, || {
        start_biased();
        set_budget(Budget::Low);
        settle_threads_first();
        let ((cells, first), (other, _)) = (one_value(), one_value());
        read(&cells);
        let held = cells.get(0);
        cells.domain.writer_fence();
        three(|| drop(held), || cells.set(0, None), || read(&other));
        assert!(first.is_dropped());
    });
}

#[test]
fn a_grant_races_a_write() {
    for budget in BUDGETS {
        model(2, move || {
            set_budget(budget);
            settle_threads_first();
            let ((cells, _), (other, _)) = (one_value(), one_value());
            other.domain.grant_bias();
            let grant_and_read = || {
                // This admits the slot, so that no fence of its own comes after the grant.
                read(&other);
                cells.domain.grant_bias();
                read(&cells);
            };
            both(grant_and_read, || cells.set(0, None));
        });
    }
}

#[test]
fn a_reader_relies_on_another_threads_grant() {
    model(1, || {
        settle_threads_first();
        let ((cells, _), (other, _)) = (one_value(), one_value());
        other.domain.grant_bias();
        let reader = || {
            read(&other);
            read(&cells);
        };
        three(reader, || cells.domain.grant_bias(), || cells.set(0, None));
    });
}

#[test]
fn a_late_grant_does_not_replace_a_newer_bias() {
    model(1, || {
        set_budget(Budget::Spent);
        settle_threads_first();
        let ((cells, _), other) = (one_value(), Domain::for_memory(8));
        other.grant_bias();
        let grant_and_write = || {
            cells.domain.grant_bias();
            cells.set(0, None);
        };
        let renew_and_read = || {
            other.writer_fence();
            cells.domain.grant_bias();
            read_twice(&cells);
        };
        both(grant_and_write, renew_and_read);
    });
}

#[test]
fn a_writer_relies_on_another_threads_revocation() {
    for budget in [Budget::Low, Budget::Spent] {
        model(1, move || {
            set_budget(budget);
            settle_threads_biased();
            let (cells, _) = one_value();
            three(
                || read(&cells),
                || cells.domain.writer_fence(),
                || cells.set(0, None),
            );
        });
    }
}

#[test]
fn closing_a_generation_ends_the_bias_of_other_containers() {
    model(1, || {
        start_biased();
        set_budget(Budget::Spent);
        settle_threads_first();
        let ((cells, _), other) = (one_value(), Domain::for_memory(8));
        let write = || {
            other.writer_fence();
            cells.set(0, None);
        };
        both(|| read_twice(&cells), write);
    });
}

#[test]
fn a_writer_relies_on_a_generation_that_another_thread_closed() {
    model(1, || {
        set_budget(Budget::Spent);
        settle_threads_biased();
        let ((cells, _), other) = (one_value(), Domain::for_memory(8));
        three(
            || read(&cells),
            || other.writer_fence(),
            || cells.set(0, None),
        );
    });
}

#[test]
fn a_record_that_slept_through_a_revocation_has_no_bias() {
    model(1, || {
        start_biased();
        set_budget(Budget::Spent);
        let ((cells, _), other) = (one_value(), Domain::for_memory(8));
        drop(nearside_rcu::pin());
        both(|| read(&cells), || read(&cells));
        other.writer_fence();
        both(|| read(&cells), || cells.set(0, None));
    });
}

#[test]
fn a_visitor_races_a_grant() {
    for budget in [Budget::Ample, Budget::Spent] {
        model(1, move || {
            set_budget(budget);
            settle_threads_first();
            let (cells, _) = one_value();
            let write = || {
                let delegated = nearside_rcu::Reclaimer::new();
                cells.set(0, None);
                drop(delegated);
                reclaim();
            };
            let grant_and_read = || {
                cells.domain.grant_bias();
                read_twice(&cells);
            };
            both(grant_and_read, write);
        });
    }
}

#[test]
fn one_side_of_a_domains_fence_sees_the_other() {
    fn body() {
        let domain = Domain::for_memory(8);
        let [announced, unlinked] = [false; 2].map(AtomicBool::new);
        let announce = || {
            announced.store(true, Relaxed);
            domain.reader_fence();
            unlinked.load(Relaxed)
        };
        let scan = || {
            unlinked.store(true, Relaxed);
            domain.writer_fence();
            announced.load(Relaxed)
        };
        assert_ne!(both(announce, scan), (false, false));
    }
    model(3, body);
    with_each_budget(3, body);
}
