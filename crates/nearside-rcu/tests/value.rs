//! `Rcu<T>` and `Ref`.

mod common;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;

use common::{Census, alone, park_after};
use nearside_rcu::{Rcu, Ref, flush, pending, pin};

#[test]
fn every_way_of_reading_sees_every_way_of_writing() {
    let _alone = alone();
    let rcu = Rcu::new(1);
    let all_see = |expected: i32| {
        assert_eq!(
            [*rcu.load(), *rcu.load_owned(), *rcu.get(&pin())],
            [expected; 3]
        );
    };
    all_see(1);
    rcu.store(2);
    all_see(2);
    assert_eq!(*rcu.swap(3), 2);
    rcu.update(|old| old + 1);
    all_see(4);
    assert_eq!(rcu.try_update(|_| Err("refused")), Err("refused"));
    all_see(4);
    let shared = Arc::new(5);
    rcu.store_arc(shared.clone());
    assert!(Arc::ptr_eq(&shared, &rcu.load_owned()));
    assert_eq!(format!("{rcu:?} {}", rcu.load()), "Rcu(5) 5");
}

#[test]
fn compare_and_swap_compares_identity() {
    let _alone = alone();
    let rcu = Rcu::new(7);
    let first = rcu.load_owned();
    assert_eq!(rcu.compare_and_swap(&7, 8), Err(8));
    assert_eq!(rcu.compare_and_swap(&first, 7), Ok(Arc::new(7)));
    assert_eq!(rcu.compare_and_swap(&first, 9), Err(9));
}

#[test]
fn a_rare_write_drops_the_old_value_at_once() {
    let _alone = alone();
    let census = Census::default();
    let rcu = Rcu::new(census.value(0));
    let _idle_reader = park_after(|| drop(pin()));
    for round in 1..=10 {
        rcu.store(census.value(round));
        assert_eq!(census.alive(), 1);
        rcu.update(|old| census.value(old.get()));
        assert_eq!(census.alive(), 1);
        drop(rcu.swap(census.value(round)));
        assert_eq!(census.alive(), 1);
    }
    drop(rcu);
    assert_eq!(census.alive(), 0);
}

#[test]
fn a_write_inside_a_guard_drops_the_old_value_when_it_closes() {
    let _alone = alone();
    let census = Census::default();
    let rcu = Rcu::new(census.value(1));
    let guard = pin();
    let old = rcu.get(&guard);
    rcu.store(census.value(2));
    assert_eq!((old.get(), census.alive()), (1, 2));
    drop(guard);
    assert_eq!(census.alive(), 1);
}

#[test]
fn a_store_does_not_wait_for_an_open_guard() {
    let _alone = alone();
    let census = Census::default();
    let rcu = Rcu::new(census.value(0));
    rcu.get(&pin());
    let reader = park_after(pin);
    (1..=5000).for_each(|number| rcu.store(census.value(number)));
    assert_eq!((census.alive(), pending()), (5001, 5000));
    drop(reader);
    rcu.store(census.value(0));
    assert_eq!((census.alive(), pending()), (1, 0));
}

#[test]
fn a_guard_does_not_delay_an_rcu_that_has_lent_nothing() {
    let _alone = alone();
    let census = Census::default();
    let rcu = Rcu::new(census.value(0));
    let (_theirs, _ours) = (park_after(pin), pin());
    rcu.store(census.value(1));
    assert_eq!(census.alive(), 1);
}

#[test]
fn a_guard_drops_the_old_values_of_the_rcus_that_it_read_and_of_no_other() {
    let _alone = alone();
    let (read, unread) = (Census::default(), Census::default());
    let rcus = Vec::from_iter((0..50).map(|number| Rcu::new(read.value(number))));
    let other = Rcu::new(unread.value(0));
    other.get(&pin());

    let guard = pin();
    for rcu in rcus.iter().chain(&rcus) {
        rcu.store(read.value(rcu.get(&guard).get()));
    }
    other.store(unread.value(1));
    assert_eq!((read.alive(), unread.alive()), (150, 2));
    drop(guard);
    assert_eq!((read.alive(), unread.alive()), (50, 2));
    (0..1000).for_each(|_| _ = other.get(&pin()));
    assert_eq!(unread.alive(), 1);
}

#[test]
fn a_parked_ref_keeps_one_value_and_drops_it() {
    let _alone = alone();
    let census = Census::default();
    let rcu = Rcu::new(census.value(0));
    let parked = rcu.load();
    for number in 1..=50_000 {
        rcu.store(census.value(number));
        assert_eq!(census.alive(), 2);
    }
    flush().unwrap();
    assert_eq!((parked.get(), census.alive()), (0, 2));
    drop(parked);
    assert_eq!(census.alive(), 1);
}

#[test]
fn one_arc_in_two_rcus_goes_with_its_last_ref() {
    let _alone = alone();
    let census = Census::default();
    let shared = Arc::new(census.value(0));
    let (first, second) = (Rcu::from_arc(shared.clone()), Rcu::from_arc(shared));
    let held = first.load();
    first.store(census.value(1));
    second.store(census.value(2));
    assert_eq!(census.alive(), 3);
    drop(held);
    assert_eq!(census.alive(), 2);
}

#[test]
fn arcs_are_swapped_in_and_taken_out() {
    let _alone = alone();
    let (first, second) = (Arc::new(1), Arc::new(2));
    let rcu = Rcu::from_arc(first.clone());
    assert!(Arc::ptr_eq(&rcu.swap_arc(second.clone()), &first));
    let refused = rcu.compare_and_swap_arc(&first, first.clone()).unwrap_err();
    assert!(Arc::ptr_eq(
        &rcu.compare_and_swap_arc(&second, refused).unwrap(),
        &second
    ));
    drop(first);
    assert_eq!(Arc::into_inner(rcu.into_inner()), Some(1));
    assert_eq!(Arc::strong_count(&second), 1);
}

#[test]
fn a_ref_hashes_sorts_and_borrows_as_its_value() {
    use std::collections::{BTreeSet, HashSet};

    let _alone = alone();
    let rcus = [3, 1, 2, 1].map(Rcu::new);
    let refs = || rcus.iter().map(Rcu::load);
    assert!(BTreeSet::from_iter(refs()).iter().map(|it| **it).eq(1..=3));
    let set = HashSet::<Ref<'_, i32>>::from_iter(refs());
    assert_eq!(
        (set.len(), set.contains(&2), set.contains(&4)),
        (3, true, false)
    );
}

#[cfg(feature = "serde")]
#[test]
fn serde_sees_only_the_value() {
    let _alone = alone();
    let rcu: Rcu<Vec<u8>> = serde_json::from_str("[1,2]").unwrap();
    let replicated: nearside_rcu::ReplicatedRcu<u8> = serde_json::from_str("3").unwrap();
    let json = serde_json::to_string(&(&rcu, rcu.load(), replicated)).unwrap();
    assert_eq!(json, "[[1,2],[1,2],3]");
}

#[test]
fn a_thread_holds_any_number_of_refs() {
    let _alone = alone();
    let census = Census::default();
    let rcu = Rcu::new(census.value(0));
    let mut held = Vec::new();
    // The second and third rounds reuse slots that were freed out of order.
    for _ in 0..3 {
        for number in 1..=1000 {
            held.push((rcu.load().get(), rcu.load()));
            rcu.store(census.value(number));
        }
        held.retain(|(number, _)| number % 3 == 1);
        flush().unwrap();
        assert_eq!(census.alive(), held.len() + 1);
        assert!(held.iter().all(|(number, value)| value.get() == *number));
    }
}

#[test]
fn a_value_lives_until_its_last_clone_or_projection_goes() {
    let _alone = alone();
    let census = Census::default();
    let rcu = Rcu::new((0u8, census.value(1)));
    let first = rcu.load();
    let part = Ref::map(first.clone(), |pair| &pair.1);
    let refused = Ref::filter_map(first.clone(), |_| None::<&u8>).unwrap_err();
    rcu.store((0, census.value(2)));
    drop((first, refused));
    flush().unwrap();
    assert_eq!((part.get(), census.alive()), (1, 2));
    drop(part);
    assert_eq!(census.alive(), 1);
}

#[test]
fn a_ref_outlives_the_thread_that_made_it() {
    let _alone = alone();
    let census = Census::default();
    let rcu = Rcu::new(census.value(0));
    let mut held = Vec::new();
    // Each thread takes over the last one's record, with its slots still filled.
    for number in 1..=20 {
        held.push(thread::scope(|scope| {
            scope.spawn(|| rcu.load()).join().unwrap()
        }));
        rcu.store(census.value(number));
    }
    flush().unwrap();
    assert!(held.iter().map(|value| value.get()).eq(0..20));
    drop(held);
    assert_eq!(census.alive(), 1);
}

#[test]
fn a_panic_in_update_or_map_leaves_nothing_behind() {
    let _alone = alone();
    let census = Census::default();
    let rcu = Rcu::new(census.value(1));
    assert!(catch_unwind(AssertUnwindSafe(|| rcu.update(|_| panic!("in update")))).is_err());
    let project = || drop(Ref::map::<u8>(rcu.load(), |_| panic!("in map")));
    assert!(catch_unwind(AssertUnwindSafe(project)).is_err());
    assert_eq!(rcu.load().get(), 1);
    rcu.store(census.value(2));
    assert_eq!(census.alive(), 1);
}

#[test]
fn zero_sized_and_over_aligned_values_work() {
    #[repr(align(512))]
    struct Wide(u8);

    let _alone = alone();
    let (unit, wide) = (Rcu::new(()), Rcu::new(Wide(1)));
    let (old_unit, old_wide) = (unit.load(), wide.load());
    unit.store(());
    wide.store(Wide(2));
    assert_eq!(unit.compare_and_swap(&old_unit, ()), Err(()));
    assert_eq!((old_wide.0, wide.load().0, pending()), (1, 2, 2));
    drop((old_unit, old_wide));
    assert_eq!(pending(), 0);
}

#[test]
fn concurrent_updates_are_all_kept_and_readers_never_go_back() {
    const WRITERS: u64 = 3;
    const UPDATES: u64 = 20_000;

    let _alone = alone();
    let census = Census::default();
    let rcu = Rcu::new(census.value(0));
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        for read in [
            |rcu: &Rcu<common::Counted>| rcu.load().get(),
            |rcu: &Rcu<_>| common::Counted::get(rcu.get(&pin())),
        ] {
            let (rcu, done) = (&rcu, &done);
            scope.spawn(move || {
                let mut last = 0;
                while !done.load(Relaxed) {
                    let now = read(rcu);
                    assert!(now >= last);
                    last = now;
                }
            });
        }
        let update = || (0..UPDATES).for_each(|_| rcu.update(|old| census.value(old.get() + 1)));
        let writers: Vec<_> = (0..WRITERS).map(|_| scope.spawn(update)).collect();
        let results: Vec<_> = writers.into_iter().map(|writer| writer.join()).collect();
        done.store(true, Relaxed);
        assert!(results.iter().all(Result::is_ok));
    });
    flush().unwrap();
    assert_eq!((rcu.load().get(), census.alive()), (WRITERS * UPDATES, 1));
}

#[cfg(feature = "arc-swap")]
#[test]
fn code_written_for_arc_swaps_access_takes_an_rcu() {
    use arc_swap::access::{Access, Map};

    fn read(port: &impl Access<u16>) -> u16 {
        *port.load()
    }

    let _alone = alone();
    let config = Arc::new(Rcu::new(("db1", 80u16)));
    let port = Map::new(config.clone(), |config: &(&str, u16)| &config.1);
    assert_eq!(read(&port), 80);
    config.store(("db1", 443));
    assert_eq!(read(&port), 443);
}

#[test]
fn storing_a_held_arc_again_and_again_keeps_one_count() {
    let _alone = alone();
    let shared = Arc::new(1);
    let rcu = Rcu::from_arc(shared.clone());
    let parked = rcu.load();
    (0..10_000).for_each(|_| rcu.store_arc(shared.clone()));
    assert!(Arc::strong_count(&shared) < 200);
    rcu.store(2);
    flush().unwrap();
    assert_eq!((*parked, Arc::strong_count(&shared), pending()), (1, 2, 1));
}
