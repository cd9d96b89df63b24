//! Hazard slots: overflow, clones, release on another thread, and the last holder's drop.
//! Under loom a thread has two slots in its record, and its first overflow block has one.

use nearside_loom_tests::{
    Payload, both, fenced_and_biased, model, one_value, settle_threads_first, three,
};
use nearside_rcu::raw::{Domain, Hazard};
use nearside_rcu::{Rcu, Ref};

fn read_and_drop(value: Ref<'_, Payload>) -> impl FnOnce() {
    move || assert_eq!(value.get(), 0)
}

fn fill_the_record(domain: &Domain) -> [Hazard<'_>; 2] {
    [domain.hazard(), domain.hazard()]
}

#[test]
fn refs_beyond_the_records_slots_are_scanned() {
    fenced_and_biased(1, || {
        settle_threads_first();
        let (rcu, other) = (Rcu::new(Payload::new(0)), Domain::for_memory(8));
        let read = || {
            let _filled = fill_the_record(&other);
            let (first, second) = (rcu.load(), rcu.load());
            assert!(first.get() <= second.get());
        };
        both(read, || (1..=2).for_each(|n| rcu.store(Payload::new(n))));
    });
}

#[test]
fn the_write_or_the_holder_drops_the_value() {
    for is_overflow in [false, true] {
        fenced_and_biased(3, move || {
            settle_threads_first();
            let (cells, witness) = one_value();
            let _filled = is_overflow.then(|| fill_the_record(&cells.domain));
            both(read_and_drop(cells.get(0).unwrap()), || cells.set(0, None));
            assert!(witness.is_dropped());
        });
    }
}

#[test]
fn the_last_of_two_holders_drops_the_value() {
    fenced_and_biased(3, || {
        settle_threads_first();
        let (cells, witness) = one_value();
        let [first, second] = [0; 2].map(|index| read_and_drop(cells.get(index).unwrap()));
        cells.set(0, None);
        both(first, second);
        assert!(witness.is_dropped());
    });
}

#[test]
fn a_holder_lets_go_while_another_has_the_waiting_list() {
    model(3, || {
        settle_threads_first();
        let (cells, first) = one_value();
        let first_held = cells.get(0).unwrap();
        cells.set(0, Some(Payload::new(0)));
        let second_held = cells.get(0).unwrap();
        let second = second_held.witness();
        cells.set(0, None);
        both(read_and_drop(first_held), read_and_drop(second_held));
        assert!(first.is_dropped() && second.is_dropped());
    });
}

#[test]
fn a_removed_value_goes_with_the_last_of_its_remover_and_a_reader() {
    fenced_and_biased(3, || {
        settle_threads_first();
        let (cells, witness) = one_value();
        let held = cells.get(0).unwrap();
        both(read_and_drop(held), || {
            read_and_drop(cells.swap(0, None).unwrap())()
        });
        assert!(witness.is_dropped());
    });
}

#[test]
fn a_clone_outlives_its_original() {
    fenced_and_biased(2, || {
        settle_threads_first();
        let rcu = Rcu::new(Payload::new(0));
        let original = rcu.load();
        let witness = original.witness();
        let clone_and_read = move || {
            let clone = original.clone();
            drop(original);
            read_and_drop(clone)();
        };
        both(clone_and_read, || rcu.store(Payload::new(1)));
        assert!(witness.is_dropped());
    });
}

#[test]
fn the_last_of_two_clones_releases_their_slot() {
    model(1, || {
        settle_threads_first();
        let (cells, witness) = one_value();
        let first = cells.get(0).unwrap().clone();
        three(read_and_drop(first.clone()), read_and_drop(first), || {
            cells.set(0, None)
        });
        assert!(witness.is_dropped());

        // The slot is as good as new.
        cells.set(0, Some(Payload::new(0)));
        let witness = cells.get(0).unwrap().clone().witness();
        cells.set(0, None);
        assert!(witness.is_dropped());
    });
}

#[test]
fn a_slot_released_elsewhere_is_claimed_again() {
    fenced_and_biased(1, || {
        settle_threads_first();
        let ((cells, witness), (other, _)) = (one_value(), one_value());
        let first = cells.get(0).unwrap();
        let ((), (), second) = three(read_and_drop(first), || cells.set(0, None), || other.get(0));
        assert_eq!(second.unwrap().get(), 0);
        assert!(witness.is_dropped());
    });
}

/// The writer's scan skips the block, because the reader's has found it empty.
#[test]
fn a_skipped_block_passes_on_its_last_holders_reads() {
    model(2, || {
        settle_threads_first();
        let (cells, _) = one_value();
        let _filled = fill_the_record(&cells.domain);
        let value = cells.get(0).unwrap();
        let read_and_scan = || {
            read_and_drop(value)();
            cells.domain.announcements(|_| {});
        };
        both(read_and_scan, || cells.set(0, None));
    });
}

#[test]
fn a_table_outlives_its_readers() {
    use loom::sync::atomic::{AtomicPtr, Ordering};
    use std::ptr::{self, NonNull};

    unsafe fn free(table: *mut ()) {
        // SAFETY: it is the box that is made below.
        drop(unsafe { Box::from_raw(table.cast::<Payload>()) });
    }

    fenced_and_biased(3, || {
        settle_threads_first();
        let (domain, table) = (
            Domain::for_memory(8),
            Box::into_raw(Box::new(Payload::new(0))),
        );
        let source = AtomicPtr::new(table);
        let read = || {
            let mut hazard = domain.hazard();
            hazard.protect_table(table);
            // SAFETY: it is protected, and validated by this load.
            unsafe { source.load(Ordering::Acquire).as_ref() }.map(Payload::get);
            // The slot stays in use.
            hazard.protect_table(ptr::null::<u32>());
            hazard
        };
        let replace = || {
            source.store(ptr::null_mut(), Ordering::Release);
            // SAFETY: it is unlinked.
            unsafe { domain.retire_table(NonNull::new(table.cast()).unwrap(), free, 8) };
        };
        both(read, replace);
    });
}

#[test]
fn a_record_passes_from_thread_to_thread() {
    model(1, || {
        let (cells, witness) = one_value();
        let (first, second, ()) = three(|| cells.get(0), || cells.get(0), || cells.set(0, None));
        first
            .into_iter()
            .chain(second)
            .for_each(|value| read_and_drop(value)());
        assert!(witness.is_dropped());
    });
}

#[test]
fn a_counter_passes_from_thread_to_thread() {
    use nearside_rcu::raw::PerThread;
    use nearside_sync::atomic::{AtomicU32, Ordering::Relaxed};

    model(3, || {
        let counters = PerThread::<AtomicU32>::new();
        let count = || counters.with(|it| it.store(it.load(Relaxed) + 1, Relaxed));
        three(count, count, || ());
        assert_eq!(counters.iter().map(|it| it.load(Relaxed)).sum::<u32>(), 2);
    });
}
