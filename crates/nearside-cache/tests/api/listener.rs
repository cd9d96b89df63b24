use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Barrier, Mutex, Weak};
use std::thread;
use std::time::Duration;

use nearside_cache::{Builder, Cache, LoadError, ManualClock};

use crate::support::{ok, on_threads};
use crate::until;

type Numbers = Cache<u64, u64>;

/// A cache whose listener is given the cache.
fn listening(
    builder: Builder<u64, u64>,
    listener: impl Fn(&Numbers, u64, u64) + Send + Sync + 'static,
) -> Arc<Numbers> {
    Arc::new_cyclic(|cache: &Weak<Numbers>| {
        let cache = cache.clone();
        let listener =
            move |key: &u64, value: &u64, _| listener(&cache.upgrade().unwrap(), *key, *value);
        builder.removal_listener(listener).build().unwrap()
    })
}

fn room(entries: usize) -> Builder<u64, u64> {
    Cache::builder().max_entries(entries)
}

#[test]
fn a_long_chain_of_removals_takes_no_more_stack_than_a_short_one() {
    let steps: [fn(&Numbers, u64); 3] = [
        |cache, next| _ = cache.invalidate(&next),
        |cache, next| _ = cache.invalidate_tag(next),
        |cache, next| {
            _ = (
                cache.invalidate(&next),
                cache.get_or_load(&next, || Ok::<_, ()>(None)),
            )
        },
    ];
    for step in steps {
        let builder = room(30_000).shards(1).tags(|&key, _| [key]);
        let cache = listening(builder, move |cache, _, next| step(cache, next));
        (0..30_000).for_each(|key| _ = cache.insert(key, key + 1));
        let small = thread::Builder::new().stack_size(256 << 10);
        let left = small.spawn(move || (cache.invalidate(&0), cache.len()));
        assert_eq!(left.unwrap().join().unwrap(), (true, 0));
    }
}

#[test]
fn it_hears_of_an_expired_value_before_the_next_load_runs() {
    let (clock, heard) = (ManualClock::new(), Arc::new(AtomicU64::new(0)));
    let (log, life) = (heard.clone(), Duration::from_nanos(1));
    let builder = room(9).time_to_live(life).clock(clock.clone());
    let cache = listening(builder, move |_, _, version| log.store(version, SeqCst));
    for version in 1..9 {
        assert_eq!(
            *cache.get_or_insert_with(&1, || heard.load(SeqCst) + 1),
            version
        );
        clock.advance(life);
    }
}

#[test]
fn a_load_waits_for_the_listener_on_another_thread_but_only_of_its_own_key() {
    let (gate, has_heard) = (Arc::new(Barrier::new(2)), Arc::new(AtomicBool::new(false)));
    let (inside, heard) = (gate.clone(), has_heard.clone());
    let cache = listening(room(9), move |_, _, _| {
        inside.wait();
        inside.wait();
        heard.store(true, SeqCst);
    });
    _ = cache.insert(1, 1);
    thread::scope(|scope| {
        scope.spawn(|| cache.invalidate(&1));
        gate.wait();
        let attempt = |key| {
            cache
                .request(&key)
                .load_timeout(Duration::ZERO, || ok(0))
                .err()
        };
        assert_eq!([attempt(1), attempt(2)], [Some(LoadError::TimedOut), None]);
        cache.upkeep();
        let load = scope.spawn(|| *cache.get_or_insert_with(&1, || has_heard.load(SeqCst).into()));
        until(|| cache.stats().misses == 3);
        gate.wait();
        assert_eq!(load.join().unwrap(), 1);
    });
}

#[test]
fn it_hears_each_keys_values_in_order_before_their_removal_returns() {
    let heard = Arc::new([0, 0, 0].map(AtomicU64::new));
    let last = heard.clone();
    let cache = listening(room(9), move |_, key, version| {
        thread::yield_now();
        assert_eq!(last[key as usize].swap(version, SeqCst), version - 1);
    });
    on_threads(4, |_| {
        for key in (0..3).cycle().take(600) {
            let version = *cache.upsert(key, |old| old.map_or(1, |old| old + 1));
            assert!(heard[key as usize].load(SeqCst) >= version - 1);
        }
    });
    assert_eq!(heard.each_ref().map(|it| it.load(SeqCst)), [799; 3]);
}

#[test]
fn listeners_that_write_and_load_each_others_keys_do_not_deadlock() {
    let (meet, heard) = (Barrier::new(2), Arc::new(Mutex::new(Vec::new())));
    let log = heard.clone();
    let cache = listening(room(9), move |cache, key, version| {
        if version == 1 {
            meet.wait();
            cache.get_or_insert_with(&(1 - key), || 2);
            cache.invalidate(&(1 - key));
            meet.wait();
        }
        log.lock().unwrap().push((key, version));
    });
    (0..2).for_each(|key| _ = cache.insert(key, 1));
    on_threads(2, |key| cache.invalidate(&key));
    let mut heard = heard.lock().unwrap().clone();
    heard.sort_by_key(|&(key, _)| key);
    assert_eq!(heard, [(0, 1), (0, 2), (1, 1), (1, 2)]);
}

#[test]
fn a_panic_in_it_loses_no_other_notice_of_that_write() {
    let heard = Arc::new(AtomicU64::new(0));
    let count = heard.clone();
    let builder = Cache::builder()
        .max_weight(9)
        .weigher(|_, &weight| weight as usize);
    let cache = listening(builder, move |_, _, _| {
        count.fetch_add(1, SeqCst);
        std::panic::resume_unwind(Box::new(()));
    });
    (0..9).for_each(|key| _ = cache.insert(key, 1));
    assert!(std::panic::catch_unwind(|| cache.insert(9, 9)).is_err());
    assert_eq!((heard.load(SeqCst), cache.contains_key(&9)), (9, true));
}

#[test]
fn a_loader_does_not_wait_for_a_listener_that_waits_for_it() {
    let is_listening = Arc::new(AtomicBool::new(false));
    let flag = is_listening.clone();
    let cache = listening(Cache::builder().max_entries(100), move |cache, _, _| {
        flag.store(true, SeqCst);
        assert_eq!(*cache.get_or_insert_with(&1, || 0), 21);
    });
    _ = cache.insert(2, 2);
    let other = cache.clone();
    let loader = thread::spawn(move || {
        thread::scope(|scope| {
            *other.get_or_insert_with(&1, || {
                scope.spawn(|| other.invalidate(&2));
                until(|| is_listening.load(SeqCst));
                *other.get_or_insert_with(&2, || 20) + 1
            })
        })
    });
    until(|| loader.is_finished());
    assert_eq!(loader.join().unwrap(), 21);
}
