use std::error::Error;
use std::panic::catch_unwind;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::channel;
use std::thread;
use std::time::Duration;

use nearside_cache::Lookup::{Absent, Found, Unknown};
use nearside_cache::{Cache, LoadError};

use crate::support::{entries, ok, on_threads, seen};
use crate::until;

/// Waits until `callers` have missed. Each then has only a lock between it and the load.
fn until_missed(cache: &Cache<u64, u64>, callers: u64) {
    until(|| cache.stats().misses >= callers);
}

#[test]
fn many_callers_share_one_load() {
    for answer in [Some(7), None] {
        let cache = entries(10, 10);
        let loader = || {
            until_missed(&cache, 32);
            Ok::<_, ()>(answer)
        };
        let answers = on_threads(32, |_| cache.get_or_load(&1, loader).unwrap().map(|it| *it));
        assert_eq!(answers, [answer; 32]);
        assert_eq!(cache.stats().loads, 1);
        assert_eq!(seen(&cache, 1), answer.map_or(Absent, Found));
    }
}

#[test]
fn an_error_is_not_cached() {
    let cache = entries(10, 10);
    let error = cache.get_or_load(&1, || Err("down")).unwrap_err();
    assert_eq!(error, LoadError::Failed("down".into()));
    assert_eq!(error.to_string(), "the loader failed: down");
    assert_eq!((seen(&cache, 1), cache.stats().failed_loads), (Unknown, 1));
    assert_eq!(*cache.get_or_load(&1, || ok(5)).unwrap().unwrap(), 5);
}

#[test]
fn a_panic_unwinds_only_its_own_caller_and_one_waiter_reloads() {
    let (cache, loads) = (entries(10, 10), AtomicU64::new(0));
    let loader = || {
        if loads.fetch_add(1, SeqCst) == 0 {
            until_missed(&cache, 32);
            std::panic::resume_unwind(Box::new("the first loader"));
        }
        ok(7)
    };
    let call = || *cache.get_or_load(&1, loader).unwrap().unwrap();
    let mut answers = on_threads(32, |_| catch_unwind(call).ok());
    answers.sort();
    assert_eq!((answers[0], &answers[1..]), (None, &[Some(7); 31][..]));
    assert_eq!(loads.into_inner(), 2);
}

#[test]
fn a_panic_in_the_weigher_ends_the_load() {
    let builder = Cache::<u64, u64>::builder().max_bytes(1 << 20);
    let cache = builder
        .weigher(|_, &value| 100 / value as usize)
        .build()
        .unwrap();
    assert!(catch_unwind(|| drop(cache.get_or_load(&1, || ok(0)))).is_err());
    assert_eq!(*cache.get_or_load(&1, || ok(5)).unwrap().unwrap(), 5);
}

#[test]
fn a_loader_may_use_the_cache_but_not_ask_for_its_own_key() {
    let (cache, other) = (entries(10, 10), entries(10, 10));
    let outer = cache.get_or_load(&1, || {
        assert_eq!(cache.get_or_load(&1, || ok(0)), Err(LoadError::Recursive));
        assert!(other.get_or_load(&1, || ok(0)).is_ok());
        let inner = cache.get_or_load(&2, || {
            assert_eq!(cache.get_or_load(&1, || ok(0)), Err(LoadError::Recursive));
            _ = cache.insert(3, 30);
            cache.flush().unwrap();
            ok(20)
        });
        ok(*inner.unwrap().unwrap() + 1)
    });
    assert_eq!(*outer.unwrap().unwrap(), 21);
    assert_eq!(
        [1, 2, 3].map(|key| seen(&cache, key)),
        [21, 20, 30].map(Found)
    );
}

#[test]
fn a_waiter_gives_up_at_its_deadline() {
    let cache = &entries(10, 10);
    let (resume, paused) = channel();
    thread::scope(|scope| {
        scope.spawn(move || cache.get_or_load(&1, || paused.recv().map(Some)));
        until(|| cache.stats().loads == 1);
        let late = cache
            .request(&1)
            .load_timeout(Duration::from_millis(5), || ok(0));
        assert_eq!(late, Err(LoadError::TimedOut));
        resume.send(7).unwrap();
    });
    assert_eq!(seen(cache, 1), Found(7));
}

#[test]
fn callers_who_reject_an_entry_together_share_one_reload() {
    let cache = entries(10, 10);
    _ = cache.insert(1, 1);
    let answers = on_threads(32, |_| {
        let request = cache
            .request(&1)
            .reject_if(|generation| generation == Some(&1));
        let answer = request.load(|| {
            until_missed(&cache, 32);
            assert_eq!(seen(&cache, 1), Found(1));
            ok(2)
        });
        *answer.unwrap().unwrap()
    });
    assert_eq!(answers, [2; 32]);
    assert_eq!((cache.stats().loads, seen(&cache, 1)), (1, Found(2)));
}

#[test]
fn a_request_does_not_test_its_own_answer() {
    let cache = entries(10, 10);
    _ = cache.insert_absent(1);
    let answer = cache.request(&1).reject_if(|_| true).load(|| ok(2));
    assert_eq!(*answer.unwrap().unwrap(), 2);
    assert_eq!(
        (cache.stats().misses, cache.stats().negative_entries),
        (1, 0)
    );
}

#[test]
fn a_failure_keeps_its_chain_of_causes() {
    #[derive(Debug, thiserror::Error)]
    #[error("query failed")]
    struct Query(#[source] std::io::Error);

    fn chain(error: &(dyn Error + 'static)) -> Vec<String> {
        let causes = std::iter::successors(Some(error), |&error| error.source());
        causes.map(ToString::to_string).collect()
    }
    let (cache, query) = (entries::<u64>(1, 1), || {
        Query(std::io::Error::other("disk full"))
    });
    let expected = [
        "the loader failed: query failed",
        "query failed",
        "disk full",
    ];
    let error = cache.get_or_load(&1, || Err(query())).unwrap_err();
    assert_eq!(chain(&error), expected);
    assert!(error.source().unwrap().is::<Query>());

    let error = cache.get_or_load(&1, || Err(Box::<dyn Error + Send + Sync>::from(query())));
    assert_eq!(chain(&*error.unwrap_err().boxed()), expected);
    let error = cache.get_or_load(&1, || Err("down")).unwrap_err();
    assert_eq!(chain(&*error.boxed()), ["the loader failed: down"]);
}
