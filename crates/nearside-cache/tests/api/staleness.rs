use std::convert::Infallible;
use std::future::{pending, ready};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Weak};

use nearside_cache::Lookup::{self, Absent, Found, Unknown};
use nearside_cache::{Cache, EntryRef};

use crate::loading_async::{Call, paused};
use crate::support::{entries, ok, on_threads, seen};
use crate::until;

/// Each way to write key 1, with what it leaves.
type Write = (fn(&Cache<u64, u64>), Lookup<u64>);
const WRITES: [Write; 5] = [
    (|cache| _ = cache.invalidate(&1), Unknown),
    (|cache| _ = cache.invalidate_if(|&key| key == 1), Unknown),
    (|cache| cache.invalidate_all(), Unknown),
    (|cache| _ = cache.insert(1, 2), Found(2)),
    (|cache| _ = cache.insert_absent(1), Absent),
];

#[test]
fn a_load_that_a_write_overtakes_is_not_stored() {
    for (write, left) in WRITES {
        for old in [Some(1), None] {
            let cache = entries(10, 10);
            let (mut leader, resume) = paused::<()>(&cache, 1);
            let mut early = Call::<()>::start(&cache, 1, pending());
            write(&cache);
            resume(Ok(old));
            assert_eq!([leader.run(), early.run()], [Some(Ok(old)), Some(Ok(old))]);
            assert_eq!((seen(&cache, 1), cache.stats().superseded_loads), (left, 1));
        }
    }
}

#[test]
fn a_caller_who_comes_after_an_invalidation_does_not_join_the_old_load() {
    for (write, _) in &WRITES[..3] {
        let cache = entries(10, 10);
        let (mut old, resume_old) = paused(&cache, 1);
        write(&cache);
        let (mut new, resume_new) = paused(&cache, 1);
        let mut waiter = Call::start(&cache, 1, ready(ok(0)));
        resume_old(ok(1));
        assert_eq!(
            [old.run(), new.run(), waiter.run()],
            [Some(Ok(Some(1))), None, None]
        );
        resume_new(ok(2));
        assert_eq!(
            [new.run(), waiter.run()],
            [Some(Ok(Some(2))), Some(Ok(Some(2)))]
        );
        assert_eq!(seen(&cache, 1), Found(2));
    }
}

#[test]
fn a_refused_insert_still_overtakes_the_load() {
    let cache = entries(10, 0);
    let (mut leader, resume) = paused(&cache, 1);
    assert!(!cache.insert_absent(1).is_kept());
    resume(ok(1));
    assert!(leader.run().is_some());
    assert_eq!(seen(&cache, 1), Unknown);
}

#[test]
fn writing_one_key_leaves_the_loads_of_others_alone() {
    let cache = entries(100, 10);
    let loads: Vec<_> = (2..50)
        .map(|key| paused::<Infallible>(&cache, key))
        .collect();
    for nth in [0, 1, 3, 4] {
        WRITES[nth].0(&cache);
    }
    for ((mut call, resume), key) in loads.into_iter().zip(2..) {
        resume(ok(key));
        assert!(call.run().is_some());
        assert_eq!(seen(&cache, key), Found(key));
    }
}

#[test]
fn no_caller_gets_a_version_older_than_the_last_finished_write() {
    let cache = entries(10, 10);
    let (source, settled) = (AtomicU64::new(0), AtomicU64::new(0));
    on_threads(4, |thread| {
        while thread > 0 && settled.load(SeqCst) < 1_500 {
            let least = settled.load(SeqCst);
            let read = || {
                let version = source.load(SeqCst);
                std::thread::yield_now();
                ok(version)
            };
            assert!(*cache.get_or_load(&1, read).unwrap().unwrap() >= least);
        }
        for version in (1..=1_500).filter(|_| thread == 0) {
            source.store(version, SeqCst);
            match version as usize % 4 {
                3 => _ = cache.insert(1, version),
                nth => WRITES[nth].0(&cache),
            }
            settled.store(version, SeqCst);
            let until = std::time::Instant::now() + std::time::Duration::from_micros(50);
            while std::time::Instant::now() < until {}
        }
    });
}

#[test]
fn an_answer_made_from_entries_that_were_still_to_go_goes_too() {
    const OLD: u64 = 1;
    const NEW: u64 = 2;
    for shards in [1, 8] {
        let cache = Arc::new_cyclic(|cache: &Weak<Cache<u64, u64>>| {
            let (cache, next) = (cache.clone(), AtomicU64::new(100));
            // After each removal, a load copies an old value if one is left.
            let load = move |_: &u64, _: &u64, _| {
                let (cache, key) = (cache.upgrade().unwrap(), next.fetch_add(2, SeqCst));
                let is_old = |it: EntryRef<'_, _, _>| it.value() == Some(&OLD);
                let read = || ok(if cache.iter().any(is_old) { OLD } else { NEW });
                cache.get_or_load(&key, read).unwrap();
                cache.get_or_load(&(key + 1), || ok(0)).unwrap();
            };
            let builder = Cache::builder().max_entries(1_000).shards(shards);
            builder.removal_listener(load).build().unwrap()
        });
        _ = cache.insert(0, OLD);
        _ = cache.insert(2, OLD);
        assert!(cache.invalidate_if(|key| key % 2 == 0) >= 2);
        let count = |value| cache.iter().filter(|it| it.value() == Some(&value)).count();
        assert_eq!(count(OLD), 0);
        assert_eq!(count(0) as u64, cache.stats().loads / 2);
    }
}

#[test]
fn a_predicate_that_retires_something_runs_no_destructor_under_a_lock() {
    struct UsesTheCache(Arc<Cache<u64, u64>>);

    impl Drop for UsesTheCache {
        fn drop(&mut self) {
            self.0.invalidate(&2);
        }
    }

    let invalidator = std::thread::spawn(|| {
        let cache = Arc::new(entries(10, 10));
        let other = nearside_rcu::Rcu::new(UsesTheCache(cache.clone()));
        let (mut leader, resume) = paused(&cache, 1);
        cache.invalidate_if(|_| {
            other.store(UsesTheCache(cache.clone()));
            true
        });
        resume(ok(1));
        assert!(leader.run().is_some());
        seen(&cache, 1)
    });
    until(|| invalidator.is_finished());
    assert_eq!(invalidator.join().unwrap(), Unknown);
}
