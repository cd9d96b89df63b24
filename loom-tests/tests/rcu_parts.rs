//! The engine's parts, each alone: what its orderings promise to the others.

#![cfg(loom)]

use std::cell::Cell;
use std::ptr::NonNull;

use loom::sync::atomic::{AtomicBool, Ordering::Relaxed};
use nearside_loom_tests::{
    Plain, both, hands_over, model, orders, settle_threads_biased, settle_threads_first, three,
};
use nearside_rcu::raw::Domain;
use nearside_rcu::raw::model::{
    Batch, Budget, IndexSet, Listed, Overflow, Periods, Pile, Reader, Retired, Ring, Slot, Ticket,
    Waiting, bias_of, for_any_container, generation, seize, set_budget, start_biased, store_of,
};

fn piece() -> Retired {
    Retired::value(NonNull::<u64>::dangling().cast(), |_| {})
}

fn push(ring: &Ring) {
    // SAFETY: in each model, one thread pushes.
    unsafe { ring.push(piece()) };
}

fn drain(ring: &Ring) {
    ring.drain(ring.end(), 1, |_| {});
}

fn ring_of_one() -> Ring {
    let ring = Ring::default();
    push(&ring);
    ring
}

#[test]
fn a_consumer_follows_the_push_and_the_producer_the_claim() {
    hands_over(Ring::default, push, |ring| ring.end() == 1);
    hands_over(ring_of_one, drain, |ring| ring.len() == 0);
}

#[test]
fn an_old_buffer_outlives_its_consumers() {
    model(3, || {
        let ring = ring_of_one();
        both(|| drain(&ring), || (0..2).for_each(|_| push(&ring)));
        drain(&ring);
        assert_eq!(ring.len(), 0);
    });
}

#[test]
fn a_waiting_list_passes_from_collector_to_collector() {
    let put = |list: &Waiting| {
        let (batches, piles) = (vec![Batch::default()], Vec::new());
        list.put(Listed { batches, piles });
    };
    hands_over(Waiting::default, put, |list| !list.take().is_empty());

    // Whoever finds the list gone follows its taker, unless it has taken the list itself.
    let full = move || {
        let list = Waiting::default();
        put(&list);
        list
    };
    hands_over(full, |list| _ = list.take(), |list| list.take().is_empty());
}

#[test]
fn whoever_finds_a_pile_claimed_follows_its_claimants() {
    let pile = || Pile::new(vec![piece()]);
    let claim = |pile: &Pile| pile.drain(|_| {});
    hands_over(pile, claim, Pile::is_claimed);
    orders(pile, claim, claim);
}

#[test]
fn a_view_of_a_later_epoch_follows_the_unlinking() {
    let domain = || {
        let domain = Domain::for_memory(8);
        store_of(&domain);
        domain
    };
    let advance = |domain: &Domain| _ = store_of(domain).advance_epoch();
    hands_over(domain, advance, |it| store_of(it).epoch_for_view() != 0);
}

#[test]
fn a_guard_or_a_period_follows_the_periods_before_it() {
    let fenced = || {
        let periods = Periods::new();
        periods.start(9, || {}, || 1);
        periods
    };
    let enters_later = |periods: &Periods| {
        let reader = Reader::new();
        reader.enter(periods, false);
        periods.ended(|visit| visit(&reader)) == 1
    };
    hands_over(fenced, |periods| _ = periods.next(), enters_later);
    hands_over(Periods::new, |it| _ = it.next(), |it| it.next() == 2);
    hands_over(seize::Periods::new, |it| _ = it.next(), |it| it.next() == 2);
}

#[test]
fn the_end_of_a_period_follows_its_fence() {
    let start = |periods: &Periods| periods.start(1, || {}, || 1);
    hands_over(Periods::new, start, |periods| periods.ended(|_| {}) == 1);
}

#[test]
fn a_slots_flags_order_those_who_change_them() {
    let (slot, admit) = (|| Slot::in_record(0), |it: &Slot| it.set_token(1 << 32));
    orders(slot, Slot::revoke, admit);
    orders(slot, admit, |slot| assert!(slot.mark()));
}

#[test]
fn a_scan_that_skips_a_block_follows_its_last_holder() {
    model(2, || {
        let (overflow, value) = (Overflow::default(), Plain::default());
        // SAFETY: only this thread claims.
        let slot = unsafe { overflow.claim() };
        let is_unused = || {
            let mut is_unused = true;
            overflow.each_in_use(|_, _| is_unused = false);
            is_unused
        };
        let hold = || (value.read(), slot.empty());
        three(hold, is_unused, || is_unused().then(|| value.write()));
    });
}

#[test]
fn a_scan_that_skips_the_high_words_follows_their_last_removal() {
    let set = || {
        let set = IndexSet::new();
        set.insert(64);
        set
    };
    let is_empty = |set: &IndexSet| {
        let mut is_empty = true;
        set.for_each(|_| is_empty = false);
        is_empty
    };
    hands_over(set, |set| set.remove(64), is_empty);
}

#[test]
fn a_ticket_follows_the_earlier_ones() {
    orders(|| {}, |()| _ = Ticket::take(), |()| _ = Ticket::take());
}

/// Checks that whoever `learns` of another thread's barrier follows the readers that it has fenced.
fn passes_on_a_barrier<T: 'static>(budget: Budget, make: fn() -> T, learns: fn(&T) -> bool) {
    model(1, move || {
        set_budget(budget);
        settle_threads_biased();
        let (domain, data, has_read) = (Domain::for_memory(8), Plain::default(), Cell::new(false));
        let subject = make();
        let read = || {
            data.read();
            domain.reader_fence();
            has_read.set(true);
        };
        let run_barrier = || has_read.get().then(for_any_container);
        three(read, run_barrier, || learns(&subject).then(|| data.write()));
    });
}

#[test]
fn a_served_ticket_and_a_closed_generation_pass_their_barrier_on() {
    passes_on_a_barrier(Budget::Ample, Ticket::take, |ticket| ticket.is_served());
    passes_on_a_barrier(Budget::Spent, generation, |&open| generation() == open | 3);
}

#[test]
fn whoever_finds_a_container_fenced_finds_the_lanes_of_its_biased_readers() {
    model(2, || {
        set_budget(Budget::Low);
        settle_threads_biased();
        let domain = Domain::for_memory(8);
        let _hazard = domain.hazard();
        let scan = || assert_ne!(bias_of(&domain).lanes(), 0);
        both(|| domain.writer_fence(), scan);
    });
}

#[test]
fn a_new_threads_hazard_does_not_outlast_a_revocation_unflagged() {
    model(2, || {
        start_biased();
        set_budget(Budget::Low);
        let domain = Domain::for_memory(8);
        drop(nearside_rcu::pin());
        let (mut hazard, ()) = both(|| domain.hazard(), || domain.writer_fence());
        assert!(!hazard.try_protect(&domain));
    });
}

/// Checks that a reader's announcement and a writer's unlinking are not both missed. The reader
/// `prepares`, and the writer may scan if its `fence` returns true.
fn one_sees_the_other(prepares: fn(&Domain), fence: fn(&Domain) -> bool) {
    model(3, move || {
        let domain = Domain::for_memory(8);
        let [announced, unlinked] = [false; 2].map(AtomicBool::new);
        let announce = || {
            prepares(&domain);
            announced.store(true, Relaxed);
            domain.reader_fence();
            unlinked.load(Relaxed)
        };
        let scan = || {
            unlinked.store(true, Relaxed);
            !fence(&domain) || announced.load(Relaxed)
        };
        settle_threads_first();
        assert_ne!(both(announce, scan), (false, false));
    });
}

#[test]
fn each_kind_of_writers_fence_pairs_with_a_readers_whether_or_not_it_grants_the_bias() {
    let fences: [fn(&Domain) -> bool; 3] = [
        |domain| (domain.writer_fence(), true).1,
        |domain| bias_of(domain).ticket().is_served(),
        |_| (for_any_container(), true).1,
    ];
    for fence in fences {
        one_sees_the_other(|_| {}, fence);
        one_sees_the_other(Domain::grant_bias, fence);
    }
}
