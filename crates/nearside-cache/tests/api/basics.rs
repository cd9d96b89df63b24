use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use nearside_cache::Lookup::{Absent, Found, Unknown};
use nearside_cache::{Admission, BudgetError, Cache, LoadError, Parts, RemovalCause};
use nearside_testkit::Census;

use crate::support::{entries, ok, on_threads, seen};

#[test]
fn a_key_moves_between_found_absent_and_unknown() {
    let cache = entries(10, 10);
    assert_eq!(seen(&cache, 1), Unknown);
    _ = cache.insert_absent(1);
    assert_eq!(seen(&cache, 1), Absent);
    _ = cache.insert(1, 10);
    assert_eq!(seen(&cache, 1), Found(10));
    assert_eq!((cache.len(), cache.stats().negative_entries), (1, 0));
    _ = cache.insert_absent(1);
    assert!(cache.is_empty());
    assert!(cache.invalidate(&1));
    assert!(!cache.invalidate(&1));
    assert_eq!(seen(&cache, 1), Unknown);
}

#[test]
fn a_reader_never_sees_a_gap_between_absent_and_found() {
    let cache = entries(10, 10);
    _ = cache.insert_absent(0);
    on_threads(2, |thread| {
        for round in 0..2_000 {
            if thread == 0 {
                _ = cache.insert(0, round);
                _ = cache.insert_absent(0);
            } else {
                (0..10).for_each(|_| assert!(!cache.get(&0).is_unknown()));
            }
        }
    });
}

#[test]
fn tiny_budgets_hold_exactly_that_many_whatever_the_shards() {
    for (budget, shards) in [(0, 1), (1, 1), (3, 1), (0, 8), (1, 8), (3, 64), (700, 16)] {
        let builder = Cache::builder().shards(shards).max_entries(budget);
        let cache = builder.max_negative_entries(budget).build().unwrap();
        for key in 0..1_000 {
            assert_eq!(cache.insert(key, key).is_kept(), budget > 0);
            assert_eq!(cache.insert_absent(!key).is_kept(), budget > 0);
            assert_eq!(seen(&cache, key).is_found(), budget > 0);
            let (stats, expected) = (cache.stats(), (key + 1).min(budget as u64));
            assert_eq!(
                (stats.entries, stats.negative_entries),
                (expected, expected)
            );
        }
    }
}

#[test]
fn with_no_budget_a_load_is_served_and_counted() {
    let cache = entries(0, 0);
    assert_eq!(*cache.get_or_load(&1, || ok(7)).unwrap().unwrap(), 7);
    assert_eq!(seen(&cache, 1), Unknown);
    assert_eq!(cache.stats().refused_too_large, 1);
}

#[test]
fn a_refused_insert_removes_the_old_answer() {
    let builder = Cache::<u64, u64>::builder().max_bytes(1 << 20);
    let builder = builder.weigher(|_, &value| value as usize);
    let cache = builder.max_negative_entries(0).build().unwrap();
    for key in 0..3 {
        _ = cache.insert(key, 100);
    }
    assert_eq!(cache.insert(0, u64::MAX), Admission::TooLarge);
    assert_eq!(cache.insert_absent(1), Admission::TooLarge);
    let left = [0, 1, 2].map(|key| seen(&cache, key));
    assert_eq!(left, [Unknown, Unknown, Found(100)]);
}

#[test]
fn pinned_entries_are_never_evicted_and_count_against_the_budget() {
    let builder = Cache::builder().max_entries(4).shards(4);
    let cache = builder.pin_if(|&key, _| key == 0).build().unwrap();
    cache.get_or_load(&0, || ok(0)).unwrap();
    _ = cache.insert_pinned(1, 1);
    for key in 10..500 {
        _ = cache.insert(key, key);
    }
    assert_eq!([seen(&cache, 0), seen(&cache, 1)], [Found(0), Found(1)]);

    assert!(cache.insert_pinned(2, 2).is_kept() && cache.insert_pinned(3, 3).is_kept());
    assert_eq!(cache.insert(4, 4), Admission::TooLarge);
    assert!(cache.insert_pinned(3, 30).is_kept());
    let error = cache.set_max_entries(3).unwrap_err();
    assert!(matches!(error, BudgetError::BelowPinned { pinned: 4, .. }));

    _ = cache.insert(3, 31);
    cache.invalidate(&2);
    cache.set_max_entries(2).unwrap();
    cache.flush().unwrap();
    assert_eq!((cache.len(), seen(&cache, 3)), (2, Unknown));
}

#[test]
fn the_listener_hears_each_cause_and_may_use_the_cache() {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let own = Arc::new(OnceLock::<Weak<Cache<u64, u64>>>::new());
    let listener = {
        let (heard, own) = (heard.clone(), own.clone());
        move |&key: &u64, &value: &u64, cause| {
            heard.lock().unwrap().push((key, value, cause));
            let cache = own.get().unwrap().upgrade().unwrap();
            _ = cache.insert_absent(100 + value);
            cache.flush().unwrap();
        }
    };
    let builder = Cache::builder().max_entries(1).removal_listener(listener);
    let cache = Arc::new(builder.build().unwrap());
    own.set(Arc::downgrade(&cache)).unwrap();

    _ = cache.insert(1, 10);
    _ = cache.insert(1, 11);
    cache.get_or_load(&2, || ok(20)).unwrap();
    cache.invalidate(&2);
    use RemovalCause::{Evicted, Invalidated, Replaced};
    let expected = [(1, 10, Replaced), (1, 11, Evicted), (2, 20, Invalidated)];
    assert_eq!(*heard.lock().unwrap(), expected);
    assert_eq!(seen(&cache, 120), Absent);
}

#[test]
fn a_held_value_outlives_its_entry_and_all_are_dropped_once() {
    let (cache, census) = (entries(2, 2), Census::default());
    _ = cache.insert(0, census.value(100));
    let held = cache.get(&0).found().unwrap();
    cache.invalidate(&0);
    for key in 1..50 {
        _ = cache.insert(key, census.value(1));
    }
    cache.flush().unwrap();
    assert_eq!((held.get(), census.alive()), (100, 3));
    drop(held);
    assert_eq!(census.alive(), 2);
    drop(cache);
    assert_eq!(census.alive(), 0);
}

#[test]
fn iteration_visits_each_lasting_key_once_while_the_cache_changes() {
    let cache = entries(4_000, 100);
    for key in 0..500 {
        _ = cache.insert(key, key);
    }
    _ = cache.insert_absent(500);
    let mut visits = BTreeMap::new();
    for entry in &cache {
        let key = *entry.key();
        assert_eq!(entry.value(), (key != 500).then_some(&key));
        *visits.entry(key).or_insert(0) += 1;
        _ = cache.insert(key * 7 % 500, key * 7 % 500);
        _ = cache.insert(1_000 + key % 1_000, 1_000 + key % 1_000);
    }
    assert!(visits.values().all(|&count| count == 1));
    assert_eq!(visits.range(..=500).count(), 501);
}

#[test]
fn borrowed_parts_work_for_every_lookup() {
    let cache = Cache::<(String, u32), u64>::builder().max_entries(9);
    let cache = cache.build().unwrap();
    let key = Parts(("pg_class", 11));
    let load = cache.get_or_load_with(&key, || ("pg_class".into(), 11), || ok(1));
    assert_eq!(*load.unwrap().unwrap(), 1);
    let hit = cache.get_or_load_with(&key, || unreachable!(), || ok(2));
    assert_eq!(*hit.unwrap().unwrap(), 1);
    assert!(cache.get(&Parts(("pg_class", &11))).is_found());
    assert!(cache.get(&Parts(("pg_class", 12))).is_unknown());
    assert!(cache.invalidate(&key));

    let wrong = cache.get_or_load_with(&key, || ("pg_type".into(), 11), || ok(3));
    assert_eq!(wrong, Err(LoadError::KeyMismatch));
    assert!(cache.is_empty());
}

#[test]
fn no_lookup_goes_uncounted() {
    let cache = entries(1, 1);
    _ = cache.insert(0, 0);
    _ = cache.insert_absent(1);
    let all_running = std::sync::Barrier::new(40);
    on_threads(40, |_| {
        for round in 0..600 {
            cache.get(&[0, 0, 0, 1, 1, 2][round % 6]);
            if round == 0 {
                all_running.wait();
            }
        }
    });
    cache.peek(&0);
    _ = cache.insert(3, 3);
    let stats = cache.stats();
    let counts = (
        stats.hits,
        stats.negative_hits,
        stats.misses,
        stats.evictions,
    );
    assert_eq!(counts, (12_000, 8_000, 4_000, 1));
    assert_eq!(stats.hit_ratio(), 5.0 / 6.0);
}
