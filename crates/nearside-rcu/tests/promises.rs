//! When a container's values are dropped, and by whom, on the bare engine.

mod common;

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Barrier, Weak};
use std::thread;
use std::time::Duration;

use common::{Cells, Census, Counted, OnDrop, alone, on_drop, park_after};
use nearside_rcu::raw::Domain;
use nearside_rcu::{FlushError, flush, flush_timeout, pin};

fn filled(census: &Census, len: usize) -> Cells<Counted> {
    let cells = Cells::new(len);
    (0..len).for_each(|index| cells.set(index, Some(census.value(0))));
    cells
}

/// Runs `test` on a container that is fenced, and on one that is biased.
fn in_both_modes(len: usize, test: impl Fn(&Census, &'static Cells<Counted>)) {
    let _alone = alone();
    for is_biased in [false, true] {
        let census = Census::default();
        let cells = Box::into_raw(Box::new(filled(&census, len)));
        // SAFETY: no test keeps the reference, or a thread that has it.
        let lent = unsafe { &*cells };
        if is_biased {
            lent.domain.grant_bias();
        }
        test(&census, lent);
        // SAFETY: as above.
        drop(unsafe { Box::from_raw(cells) });
        assert_eq!(census.alive(), 0);
    }
}

fn overwrite(census: &Census, cells: &Cells<Counted>, len: usize, writes: usize) {
    (0..writes).for_each(|nth| cells.set(nth % len, Some(census.value(1))));
}

#[test]
fn a_rare_loss_is_dropped_by_the_write_or_by_its_last_holder() {
    in_both_modes(10, |census, cells| {
        cells.set(0, None);
        assert_eq!(census.alive(), 9);

        let (first, second) = (cells.get(1).unwrap(), park_after(|| cells.get(1)));
        let (clone, removed) = (first.clone(), cells.swap(1, None));
        drop((removed, first, second));
        assert_eq!(census.alive(), 9);
        drop(clone);
        assert_eq!(census.alive(), 8);

        let (view, held) = (cells.domain.view(), cells.get(2));
        cells.set(2, None);
        cells.set(3, None);
        let _later = cells.domain.owned_view();
        assert_eq!(census.alive(), 8);
        drop(view);
        assert_eq!(census.alive(), 7);
        drop(held);
        assert_eq!(census.alive(), 6);
    });
}

#[test]
fn a_pause_puts_drops_off_until_it_ends() {
    in_both_modes(2, |census, cells| {
        let held = cells.get(0);
        cells.set(0, None);
        let pause = cells.domain.defer_collection();
        cells.set(1, None);
        drop(held);
        assert_eq!(census.alive(), 2);
        drop(pause);
        assert_eq!(census.alive(), 0);
    });
}

#[test]
fn drops_are_prompt_again_after_a_burst() {
    in_both_modes(1000, |census, cells| {
        overwrite(census, cells, 1000, 20_000);
        thread::sleep(Duration::from_millis(60));
        for removed in 1..=30 {
            cells.set(removed, None);
            assert_eq!(census.alive(), 1000 - removed);
            thread::sleep(Duration::from_millis(1));
        }
    });
}

#[test]
fn a_busy_container_keeps_under_a_quarter_dead_as_it_shrinks() {
    in_both_modes(20_000, |census, cells| {
        for nth in 0..40_000 {
            cells.set(nth % 20_000, Some(census.value(1)));
            assert!(census.alive() < 25_000);
        }
        for left in (0..20_000).rev() {
            cells.set(left, None);
            assert!(census.alive() - left < (left / 4).max(10), "at {left}");
        }
    });
}

#[test]
fn many_writers_keep_a_small_container_within_its_bound() {
    const THREADS: usize = 24;
    in_both_modes(32, |census, cells| {
        let (most, start) = (AtomicUsize::new(0), Barrier::new(THREADS));
        let write = || {
            start.wait();
            for nth in 0..3000 {
                cells.set(nth % 32, Some(census.value(1)));
                most.fetch_max(census.alive(), SeqCst);
            }
        };
        thread::scope(|scope| (0..THREADS).for_each(|_| _ = scope.spawn(write)));
        // The census also counts the value that each other thread is about to store.
        assert!(most.into_inner() < 32 + (THREADS - 1) + 8 + 2 * THREADS);
    });
}

#[test]
fn reads_drop_what_a_burst_leaves() {
    in_both_modes(5000, |census, cells| {
        let burst = || {
            let census = census.clone();
            park_after(move || overwrite(&census, cells, 5000, 5123))
        };
        let _idle = burst();
        (0..1000).for_each(|_| drop(cells.get(0)));
        assert_eq!(census.alive(), 5000);

        let _idle = burst();
        thread::sleep(Duration::from_millis(20));
        (0..20).for_each(|_| drop(cells.get(0)));
        assert_eq!(census.alive(), 5000);
    });
}

#[test]
fn a_view_holds_back_only_its_own_container_and_drops_it_all_as_it_closes() {
    in_both_modes(100, |census, cells| {
        let others = Census::default();
        let (other, _guard) = (filled(&others, 1), park_after(pin));
        let view = park_after(|| cells.domain.view());
        overwrite(census, cells, 100, 10_000);
        other.set(0, None);
        assert_eq!((census.alive(), others.alive()), (10_100, 0));
        drop(view);
        assert!(census.alive() < 125);
    });
}

#[test]
fn a_view_of_another_container_is_not_taken_for_the_holder() {
    in_both_modes(1, |census, cells| {
        let (other, reclaimer) = (Domain::for_memory(8), nearside_rcu::Reclaimer::new());
        let view = cells.domain.owned_view();
        cells.set(0, None);
        reclaimer.reclaim();
        drop(view);
        // It has the same slot and the same epoch.
        let _view = other.owned_view();
        assert_eq!((reclaimer.reclaim(), census.alive()), (1, 0));
    });
}

#[test]
fn a_view_that_outlives_its_thread_is_not_the_next_threads() {
    let _alone = alone();
    let domain = Domain::for_memory(8);
    thread::scope(|scope| {
        scope
            .spawn(|| std::mem::forget(domain.view()))
            .join()
            .unwrap();
        assert_eq!(scope.spawn(flush).join().unwrap(), Ok(()));
    });
}

#[test]
fn flush_waits_for_a_view_and_not_for_an_owned_one() {
    in_both_modes(2, |census, cells| {
        let view = park_after(|| cells.domain.view());
        cells.set(0, None);
        assert_eq!(
            flush_timeout(Duration::from_millis(20)),
            Err(FlushError::TimedOut)
        );
        drop(view);

        let owned = cells.domain.owned_view();
        cells.set(1, None);
        assert_eq!((flush(), census.alive()), (Ok(()), 1));
        // The second view is in an overflow slot.
        let refs = Vec::from_iter((0..10).map(|_| cells.domain.hazard()));
        let view = cells.domain.view();
        assert_eq!(flush(), Err(FlushError::GuardHeld));
        drop((owned, refs, view));
        assert_eq!(census.alive(), 0);
    });
}

#[test]
fn many_refs_of_dead_values_are_released_one_by_one() {
    in_both_modes(5000, |census, cells| {
        let mut held = Vec::from_iter((0..5000).map(|index| cells.get(index)));
        (0..5000).for_each(|index| cells.set(index, None));
        cells.domain.collect();
        assert_eq!(census.alive(), 5000);
        while held.pop().is_some() {
            assert!(census.alive() - held.len() <= held.len() / 4 + 8);
        }
        assert_eq!(census.alive(), 0);
    });
}

/// A value whose destructor tells the receiver that it has begun, and waits until the sender is dropped.
fn stall() -> (OnDrop, Receiver<()>, Sender<()>) {
    let ((entered, has_entered), (release, released)) = (channel(), channel::<()>());
    let stall = on_drop(move || _ = (entered.send(()), released.recv()));
    (stall, has_entered, release)
}

#[test]
fn a_stalled_destructor_holds_back_few_others() {
    let _alone = alone();
    let (census, cells) = (
        Census::default(),
        Cells::<(Counted, Option<OnDrop>)>::new(6000),
    );
    let write = |nth: usize, stall| cells.set(nth % 6000, Some((census.value(0), stall)));
    let (stall, has_entered, release) = stall();
    thread::scope(|scope| {
        scope.spawn(|| {
            write(3000, Some(stall));
            (0..3000)
                .chain(3001..12_000)
                .for_each(|nth| write(nth, None));
            cells.domain.collect();
        });
        has_entered.recv().unwrap();
        cells.domain.collect();
        let dead = census.alive() - cells.domain.len();
        drop(release);
        assert!(dead <= 32, "{dead} values are held back");
    });
}

#[test]
fn a_destructor_that_stalls_as_a_long_view_closes_holds_back_few_others() {
    let _alone = alone();
    let (census, cells) = (
        Census::default(),
        Cells::<(Counted, Option<OnDrop>)>::new(1000),
    );
    let write = |index, stall| cells.set(index, Some((census.value(0), stall)));
    let (stall, has_entered, release) = stall();
    (0..1000).for_each(|index| write(index, None));
    write(500, Some(stall));
    let held = Vec::from_iter((0..100).map(|index| cells.get(index)));
    thread::scope(|scope| {
        scope.spawn(|| {
            let _view = cells.domain.view();
            (0..5000).for_each(|nth| write(nth % 1000, None));
            cells.domain.collect();
        });
        has_entered.recv().unwrap();
        drop(held);
        // Nothing but reads, which have to notice the backlog.
        let dead = || census.alive() - cells.domain.len();
        let mut reads = (0..1_000_000).map(|_| drop(cells.get(0)));
        let has_shrunk = reads.any(|()| dead() <= 32);
        let dead = dead();
        drop(release);
        assert!(has_shrunk, "{dead} values are held back");
    });
    assert_eq!((census.alive(), cells.domain.pending()), (1000, 0));
}

#[test]
fn a_destructor_that_stalls_in_a_batch_holds_back_few_that_were_held() {
    let _alone = alone();
    let (census, cells) = (
        Census::default(),
        Cells::<(Counted, Option<OnDrop>)>::new(1000),
    );
    let write = |index, stall| cells.set(index, Some((census.value(0), stall)));
    let (stall, has_entered, release) = stall();
    (0..999).for_each(|index| write(index, None));
    write(999, Some(stall));
    let held = Vec::from_iter((0..999).map(|index| cells.get(index)));
    let delegated = nearside_rcu::Reclaimer::new();
    (0..1000).for_each(|index| write(index, None));
    drop(delegated);
    thread::scope(|scope| {
        scope.spawn(|| cells.domain.collect());
        has_entered.recv().unwrap();
        drop(held);
        cells.domain.collect();
        let dead = census.alive() - cells.domain.len();
        drop(release);
        assert!(dead <= 64, "{dead} values are held back");
    });
    assert_eq!((census.alive(), cells.domain.pending()), (1000, 0));
}

#[test]
fn a_chain_of_destructors_does_not_exhaust_the_stack() {
    const LINKS: usize = 50_000;
    let _alone = alone();
    let cells = Arc::new(Cells::<OnDrop>::new(LINKS + 1));
    for index in 0..LINKS {
        let weak = Arc::downgrade(&cells);
        let remove_next = move || _ = weak.upgrade().map(|cells| cells.set(index + 1, None));
        cells.set(index, Some(on_drop(remove_next)));
    }
    cells.set(0, None);
    assert_eq!((cells.domain.len(), cells.domain.pending()), (0, 0));
}

#[test]
fn a_flush_may_drop_the_value_that_owns_its_own_container() {
    let _alone = alone();
    let (census, delegated) = (Census::default(), nearside_rcu::Reclaimer::new());
    let cells = Arc::new(Cells::<(Option<OnDrop>, Counted)>::new(1));
    let (owner, weak): (_, Weak<_>) = (cells.clone(), Arc::downgrade(&cells));
    cells.set(0, Some((Some(on_drop(|| drop(owner))), census.value(0))));
    (0..3).for_each(|_| cells.set(0, Some((None, census.value(0)))));
    drop((cells, delegated));
    flush().unwrap();
    assert_eq!((weak.strong_count(), census.alive()), (0, 0));
}

#[test]
fn plain_data_waits_in_bounded_memory() {
    let _alone = alone();
    let cells = Cells::<[u8; 1024]>::new(10);
    cells.domain.grant_bias();
    for nth in 0..20_000 {
        cells.set(nth % 10, Some([0; 1024]));
        assert!(cells.domain.pending() <= 1024.max(16 * nearside_numa::raw::cpu_count()));
    }
    cells.domain.collect();
    assert_eq!(cells.domain.pending(), 0);
}

#[test]
fn announcements_are_found_until_they_go() {
    let _alone = alone();
    let (ours, theirs) = (Domain::for_memory(8), Domain::for_memory(8));
    let found = || {
        let mut found = Vec::new();
        ours.writer_fence();
        ours.announcements(|number| found.push(number));
        found.sort_unstable();
        found
    };
    let (_other, mut made) = (
        theirs.announce(99),
        Vec::from_iter((0..20).map(|n| ours.announce(n))),
    );
    assert_eq!(found(), Vec::from_iter(0..20));
    made.drain(1..19).for_each(|it| it.withdraw());
    made[1].set(7);
    assert_eq!(found(), [0, 7]);
    drop(made);
    assert_eq!(found(), []);
}
