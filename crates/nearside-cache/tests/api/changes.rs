//! The calls that read and write one key in one step.

use nearside_cache::Lookup::{Absent, Found, Unknown};
use nearside_cache::{Cache, Change, ManualClock};
use nearside_testkit::Census;

use crate::loading_async::paused;
use crate::support::{entries, ok, on_threads, seen};
use crate::until;

#[test]
fn contains_key_is_true_only_of_a_live_value_and_is_no_use() {
    let (clock, life) = (ManualClock::new(), std::time::Duration::from_secs(1));
    let builder = Cache::<u64, u64>::builder().max_entries(9);
    let cache = builder.clock(clock.clone()).build().unwrap();
    _ = cache.insert(1, 1);
    _ = cache.insert_absent(2);
    _ = cache.insert_with_ttl(3, 3, life);
    clock.advance(life);
    assert_eq!(
        [1, 2, 3, 4].map(|key| cache.contains_key(&key)),
        [true, false, false, false]
    );
    assert_eq!(cache.stats().hits + cache.stats().misses, 0);
    assert_eq!(
        [1, 2, 3].map(|key| cache.remove(&key).map(|it| *it)),
        [Some(1), None, None]
    );
    assert_eq!([1, 2, 3].map(|key| seen(&cache, key)), [Unknown; 3]);
}

#[test]
fn a_removed_value_goes_to_one_caller_and_is_dropped_with_its_ref() {
    let (cache, census) = (entries(100, 0), Census::default());
    (0..100).for_each(|key| _ = cache.insert(key, census.value(key)));
    let removed = on_threads(4, |_| {
        Vec::from_iter((0..100).filter_map(|key| cache.remove(&key)))
    });
    let mut values = Vec::from_iter(removed.iter().flatten().map(|it| it.get()));
    values.sort_unstable();
    assert_eq!((values, census.alive()), (Vec::from_iter(0..100), 100));
    drop(removed);
    cache.flush().unwrap();
    assert_eq!(census.alive(), 0);
}

#[test]
fn get_or_insert_with_makes_one_value_even_for_a_negative_entry() {
    let cache = entries(10, 10);
    _ = cache.insert_absent(1);
    let make = || {
        until(|| cache.stats().misses >= 16);
        7
    };
    assert_eq!(
        on_threads(16, |_| *cache.get_or_insert_with(&1, make)),
        [7; 16]
    );
    assert_eq!((cache.stats().loads, seen(&cache, 1)), (1, Found(7)));
}

#[test]
fn get_or_insert_with_has_a_value_whatever_happens() {
    let cache = entries(10, 10);
    let outer = cache.get_or_insert_with(&1, || *cache.get_or_insert_with(&1, || 5) + 1);
    assert_eq!((*outer, seen(&cache, 1)), (6, Found(6)));
    assert_eq!(*entries(0, 0).get_or_insert_with(&1, || 3), 3);
}

#[tokio::test]
async fn get_or_insert_with_async_loads_for_itself_after_a_failure_or_an_absence() {
    for first in [Err("down"), Ok(None)] {
        let cache = entries(10, 10);
        let (mut leader, resume) = paused(&cache, 1);
        let end_leader = async {
            resume(first);
            assert!(leader.run().is_some());
        };
        let (value, ()) =
            tokio::join!(biased; cache.get_or_insert_with_async(&1, async || 7), end_leader);
        assert_eq!((*value, seen(&cache, 1)), (7, Found(7)));
    }
}

#[test]
fn compute_sees_each_answer_and_makes_each_change() {
    let cache = entries(10, 10);
    let steps = [
        (Unknown, Change::Keep, None),
        (Unknown, Change::InsertAbsent, None),
        (Absent, Change::Insert(1), Some(1)),
        (Found(1), Change::Keep, Some(1)),
        (Found(1), Change::Invalidate, None),
        (Unknown, Change::Invalidate, None),
    ];
    for (before, change, after) in steps {
        let value = cache.compute(1, |current| {
            assert_eq!(current.map(|it| *it), before);
            change
        });
        assert_eq!(
            (value.map(|it| *it), seen(&cache, 1).found()),
            (after, after)
        );
    }
}

#[test]
fn compute_starts_again_after_a_write_and_overtakes_a_load() {
    let cache = entries(10, 10);
    let (mut leader, resume) = paused(&cache, 2);
    let value = cache.upsert(1, |old| {
        if old.is_none() {
            _ = cache.insert(1, 10);
        }
        old.map_or(0, |old| old + 1)
    });
    assert_eq!((*value, *cache.upsert(2, |_| 20)), (11, 20));
    resume(ok(2));
    assert!(leader.run().is_some());
    assert_eq!(seen(&cache, 2), Found(20));
}

#[test]
fn compute_on_a_missing_key_starts_again_after_any_invalidation() {
    let invalidations: [fn(&Cache<u64, u64>); 6] = [
        |cache| _ = cache.invalidate(&1),
        |cache| _ = cache.invalidate_tag(7),
        |cache| _ = cache.invalidate_if(|&key| key == 1),
        |cache| cache.invalidate_all(),
        |cache| drop(cache.withhold(&1)),
        |cache| drop(cache.withhold_tag(7)),
    ];
    for invalidate in invalidations {
        let builder = Cache::<u64, u64>::builder().max_entries(9);
        let (cache, mut source) = (builder.tags(|_, _| [7]).build().unwrap(), 1);
        let value = cache.upsert(1, |_| {
            let read = std::mem::replace(&mut source, 2);
            if read == 1 {
                invalidate(&cache);
            }
            read
        });
        assert_eq!((*value, seen(&cache, 1)), (2, Found(2)));
        assert_eq!(cache.stats().loads, 0);
    }
}

#[test]
fn compute_hears_of_a_tag_that_only_its_new_answer_has() {
    let builder = Cache::<u64, u64>::builder().max_entries(9);
    let (cache, mut source) = (builder.tags(|_, row| row.map(|_| 7)).build().unwrap(), 1);
    _ = cache.insert_absent(1);
    cache.upsert(1, |_| {
        let read = std::mem::replace(&mut source, 2);
        if read == 1 {
            cache.invalidate_tag(7);
        }
        read
    });
    assert_eq!(seen(&cache, 1), Found(2));
}

#[test]
fn a_computation_that_is_always_overtaken_ends_without_storing() {
    let cache = entries(10, 10);
    let value = cache.upsert(1, |_| u64::from(cache.invalidate(&1)) + 5);
    assert_eq!((*value, seen(&cache, 1)), (5, Unknown));
}

#[test]
fn what_was_computed_while_its_key_was_withheld_is_not_stored() {
    let cache = entries(10, 10);
    let mut guard = Some(cache.withhold(&1));
    let value = cache.upsert(1, |_| guard.take().map_or(2, |_| 1));
    assert_eq!((*value, seen(&cache, 1)), (1, Unknown));
}

#[test]
fn a_panic_in_compute_leaves_the_key_usable() {
    let cache = entries(10, 10);
    std::panic::catch_unwind(|| _ = cache.upsert(1, |_| panic!("planted"))).unwrap_err();
    assert!(!cache.invalidate(&1));
    assert_eq!(*cache.upsert(1, |_| 5), 5);
}

#[test]
fn upserts_lose_no_update_and_keep_a_pin() {
    let cache = entries(2, 0);
    _ = cache.insert_pinned(0, 0);
    on_threads(4, |thread| {
        for round in 1..=2_000 {
            cache.upsert(0, |count| count.unwrap() + 1);
            _ = cache.insert(thread << 32 | round, 0);
        }
    });
    assert_eq!(seen(&cache, 0), Found(8_000));
    assert_eq!(*entries(0, 0).upsert(1, |_| 3), 3);
}

#[test]
fn a_predicate_on_values_removes_what_matches_and_lets_no_load_through() {
    let cache = entries(100, 10);
    (0..10).for_each(|key| _ = cache.insert(key, key % 2));
    _ = cache.insert_absent(10);
    let (mut leader, resume) = paused(&cache, 11);
    assert_eq!(cache.invalidate_entries_if(|_, value| value != Some(&0)), 6);
    resume(ok(1));
    assert!(leader.run().is_some());
    assert_eq!(
        Vec::from_iter((0..12).filter(|&key| seen(&cache, key) != Unknown)),
        [0, 2, 4, 6, 8]
    );
}

#[test]
fn a_value_made_of_one_that_is_being_swept_is_swept_too() {
    // With three rounds, the entry is replaced in the walk, in catching up and in the last step.
    for rounds in 1..=3 {
        let cache = Cache::<u64, u64>::builder()
            .max_entries(100)
            .build()
            .unwrap();
        _ = cache.insert(1, 5);
        let mut left = rounds;
        cache.invalidate_if(|_| {
            if left > 0 {
                left -= 1;
                cache.upsert(1, |old| old.map_or(1, |old| old + 1));
            }
            true
        });
        assert_eq!(cache.peek(&1).found().map(|it| *it), None, "{rounds}");
    }
}

#[test]
fn a_sweep_judges_all_that_is_loaded_while_its_notes_are_pruned() {
    let builder = Cache::<u64, u64>::builder().max_entries(20).shards(1);
    let cache = builder.build().unwrap();
    _ = cache.insert(0, 0);
    let mut keys = 1..1000;
    cache.invalidate_if(|_| {
        keys.by_ref()
            .for_each(|key| _ = cache.get_or_insert_with(&key, || key));
        true
    });
    assert!(keys.is_empty());
    assert_eq!(cache.len(), 0);
}
