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
    let reader = park_after(pin);
    (1..=5000).for_each(|number| rcu.store(census.value(number)));
    assert_eq!((census.alive(), pending()), (5001, 5000));
    drop(reader);
    flush().unwrap();
    assert_eq!((census.alive(), pending()), (1, 0));
}

#[test]
fn a_parked_ref_keeps_one_value_and_little_else() {
    let _alone = alone();
    let census = Census::default();
    let rcu = Rcu::new(census.value(0));
    let parked = rcu.load();
    let mut most = 0;
    for number in 1..=50_000 {
        rcu.store(census.value(number));
        most = most.max(census.alive());
    }
    assert!(most < 300, "{most} values were alive at once");
    flush().unwrap();
    assert_eq!((parked.get(), census.alive()), (0, 2));
    drop(parked);
    flush().unwrap();
    assert_eq!(census.alive(), 1);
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
    flush().unwrap();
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
    flush().unwrap();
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
    flush().unwrap();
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
    rcu.store(2);
    flush().unwrap();
    assert_eq!((*parked, Arc::strong_count(&shared), pending()), (1, 2, 1));
}
