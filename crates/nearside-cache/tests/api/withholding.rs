use std::future::ready;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use nearside_cache::Lookup::{Found, Unknown};
use nearside_cache::{Admission, Cache, Withheld};

use crate::loading_async::{Call, paused};
use crate::support::{ok, on_threads, seen};

/// Each key is its own tag.
fn cache() -> Cache<u64, u64> {
    let builder = Cache::builder().max_entries(100).shards(4);
    builder.tags(|&key, _| [key]).build().unwrap()
}

type Way = fn(&Cache<u64, u64>) -> Withheld<'_, u64, u64>;

/// The two ways to withhold key 1.
const WAYS: [Way; 2] = [|cache| cache.withhold(&1), |cache| cache.withhold_tag(1)];

#[test]
fn what_is_withheld_misses_and_is_not_cached_until_the_last_guard_goes() {
    for withhold in WAYS {
        let cache = cache();
        _ = cache.insert_pinned(1, 1);
        let [first, second] = [(); 2].map(|()| withhold(&cache));
        drop(first);
        assert_eq!(*cache.get_or_insert_with(&1, || 2), 2);
        assert_eq!(
            [cache.insert(1, 3), cache.insert_absent(1)],
            [Admission::Withheld; 2]
        );
        assert_eq!(*cache.upsert(1, |old| old.map_or(4, |_| 0)), 4);
        cache.get_or_insert_with(&2, || 2);
        assert_eq!([seen(&cache, 1), seen(&cache, 2)], [Unknown, Found(2)]);
        drop(second);
        cache.get_or_insert_with(&1, || 5);
        assert_eq!(
            (seen(&cache, 1), cache.stats().refused_withheld),
            (Found(5), 3)
        );
    }
}

#[test]
fn a_load_that_overlaps_the_guard_in_any_way_is_not_stored() {
    for withhold in WAYS {
        for (begins_before, ends_after) in [(true, true), (true, false), (false, true)] {
            let cache = cache();
            let early = begins_before.then(|| paused(&cache, 1));
            let mut guard = Some(withhold(&cache));
            let (mut leader, resume) = early.unwrap_or_else(|| paused(&cache, 1));
            guard.take_if(|_| ends_after);
            resume(ok(1));
            assert_eq!(
                (leader.run(), seen(&cache, 1)),
                (Some(Ok(Some(1))), Unknown)
            );
        }
    }
}

#[test]
fn a_caller_who_begins_after_the_commit_gets_no_answer_from_before_it() {
    let cache = cache();
    let guard = cache.withhold(&1);
    let _before = paused::<()>(&cache, 1);
    assert_eq!(*cache.get_or_insert_with(&1, || 2), 2);
    drop(guard);

    let _guard = cache.withhold_tag(1);
    let (mut before, resume) = paused(&cache, 1);
    let mut after = Call::start(&cache, 1, ready(ok(2)));
    resume(ok(1));
    assert_eq!(
        [before.run(), after.run()],
        [Some(Ok(Some(1))), Some(Ok(Some(2)))]
    );
}

#[test]
fn one_guard_takes_many_keys_and_tags_and_may_end_on_another_thread() {
    let cache = cache();
    (0..4).for_each(|key| _ = cache.insert(key, key));
    let mut guard = cache.withholding();
    assert_eq!(
        (
            guard.add(&0),
            guard.add(&0),
            guard.add_tag(1),
            guard.add_tag(9)
        ),
        (true, false, 1, 0)
    );
    assert_eq!(
        [0, 1, 2].map(|key| cache.insert(key, 0).is_kept()),
        [false, false, true]
    );
    std::thread::scope(|scope| drop(scope.spawn(move || drop(guard))));
    assert!((0..10).all(|key| cache.insert(key, 0).is_kept()));
}

#[test]
fn no_caller_gets_a_version_older_than_the_last_commit() {
    for withhold in WAYS {
        let (cache, committed) = (cache(), AtomicU64::new(0));
        on_threads(4, |thread| {
            while thread > 0 && committed.load(SeqCst) < 300 {
                let least = committed.load(SeqCst);
                let read = || (committed.load(SeqCst), std::thread::yield_now()).0;
                assert!(*cache.get_or_insert_with(&1, read) >= least);
                std::thread::yield_now();
            }
            for version in (1..=300).filter(|_| thread == 0) {
                let guard = withhold(&cache);
                committed.store(version, SeqCst);
                std::thread::yield_now();
                drop(guard);
                std::thread::yield_now();
            }
        });
    }
}

#[test]
fn a_loader_that_asks_for_its_own_withheld_key_is_told_so() {
    for withhold in WAYS {
        let cache = cache();
        let _guard = withhold(&cache);
        let outer = cache.get_or_load(&1, || {
            let inner = cache.get_or_load(&1, || ok(2));
            assert!(matches!(inner, Err(nearside_cache::LoadError::Recursive)));
            ok(1)
        });
        assert_eq!(outer.unwrap().as_deref(), Some(&1));
    }
}
