//! `mem::forget` on everything that borrows a cache. A forgotten `Ref` may also leak the next object
//! at its address, whoever makes it, so each test has its own process.

use std::future::pending;
use std::mem::forget;
use std::task::Waker;
use std::time::Duration;

use nearside_cache::LoadError;
use nearside_testkit::{Census, in_own_process};

use crate::poll;
use crate::support::{entries, ok};

#[test]
fn forgotten_references_and_iterators_keep_only_their_values_until_the_cache_goes() {
    in_own_process(&[], || {
        let (cache, census) = (entries(8, 8), Census::default());
        (0..8).for_each(|key| _ = cache.insert(key, census.value(1)));
        forget(cache.get(&0));
        forget(cache.iter().find(|entry| *entry.key() == 1));
        let mut iter = cache.iter();
        assert!(iter.next().is_some());
        forget(iter);
        forget(cache.request(&2));

        cache.invalidate_all();
        cache.flush().unwrap();
        assert_eq!(census.alive(), 2);

        _ = cache.insert(9, census.value(1));
        forget(cache.get(&9));
        forget(cache.withhold(&8));
        drop(cache);
        assert_eq!(census.alive(), 0);
    });
}

#[test]
fn forgotten_loads_hold_up_only_their_key_and_may_outlive_the_cache() {
    in_own_process(&[], || {
        let cache = Box::new(entries::<u64>(8, 8));
        for key in [1, 1, 2] {
            let mut load = Box::pin(cache.get_or_load_async::<_, (), _>(&key, pending));
            assert!(poll(&mut load, Waker::noop()).is_pending());
            forget(load);
        }
        let attempt = || cache.request(&1).load_timeout(Duration::ZERO, || ok(7));
        assert_eq!(attempt(), Err(LoadError::TimedOut));
        cache.invalidate(&1);
        assert_eq!(attempt().unwrap().as_deref(), Some(&7));
        drop(cache);
    });
}

#[test]
fn a_forgotten_waiter_does_not_keep_the_answer_when_the_cache_goes() {
    in_own_process(&[], || {
        let (cache, census) = (entries(8, 8), Census::default());
        let (answer, answered) = tokio::sync::oneshot::channel();
        let mut leader = Box::pin(cache.get_or_load_async(&1, || answered));
        let mut waiter = Box::pin(cache.get_or_load_async::<_, (), _>(&1, pending));
        assert!(poll(&mut leader, Waker::noop()).is_pending());
        assert!(poll(&mut waiter, Waker::noop()).is_pending());
        answer.send(Some(census.value(1))).unwrap();
        assert!(poll(&mut leader, Waker::noop()).is_ready());
        drop(leader);
        forget(waiter);
        drop(cache);
        nearside_rcu::flush().unwrap();
        assert_eq!(census.alive(), 0);
    });
}
