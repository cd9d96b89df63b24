//! The user's code calling back into the cache that runs it.

use std::future::pending;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock, Mutex, OnceLock, Weak};
use std::task::{Wake, Waker};
use std::thread;
use std::time::Duration;

use nearside_cache::{Cache, Clock, LoadError};
use nearside_numa::Topology;

use crate::support::{entries, ok};
use crate::{OnDrop, audit, blow_up, blows_up, finishes, on_drop, poll};

type Value = Option<OnDrop>;

#[test]
fn a_cancelled_loader_cannot_wait_for_its_own_key() {
    static CACHE: LazyLock<Cache<u64, u64>> = LazyLock::new(|| entries(8, 8));
    let (cache, (report, outcome)) = (&*CACHE, std::sync::mpsc::channel());
    let ask = on_drop(move || {
        let asked = cache.request(&1).load_timeout(Duration::ZERO, || ok(7));
        report.send(asked.err()).unwrap();
    });
    let mut load = Box::pin(cache.get_or_load_async::<_, (), _>(&1, || async move {
        let _ask = ask;
        pending().await
    }));
    assert!(poll(&mut load, Waker::noop()).is_pending());
    drop(load);
    assert_eq!(outcome.try_recv().unwrap(), Some(LoadError::Recursive));
    assert_eq!(*cache.get_or_load(&1, || ok(8)).unwrap().unwrap(), 8);
}

#[test]
fn an_answer_that_a_panic_drops_does_not_wait_for_its_own_load() {
    static CACHE: LazyLock<Cache<u64, Value>> = LazyLock::new(|| {
        let builder = Cache::builder().max_entries(8).clock(Failing);
        builder.build().unwrap()
    });
    static FAILS: AtomicBool = AtomicBool::new(false);
    static RELOADED: AtomicBool = AtomicBool::new(false);
    struct Failing;
    impl Clock for Failing {
        fn now(&self) -> Duration {
            match FAILS.swap(false, SeqCst) {
                true => blow_up(),
                false => Duration::ZERO,
            }
        }
    }
    fn reload() {
        let request = CACHE.request(&1).reject_if(|_| true);
        let loaded = request.load_timeout(Duration::ZERO, || ok(None));
        RELOADED.store(loaded.is_ok(), SeqCst);
    }
    // Replacing a timed entry reads the clock, with the answer in hand.
    _ = CACHE.insert_with_ttl(1, None, Duration::from_secs(1));
    let request = CACHE.request(&1).reject_if(|_| true);
    assert!(blows_up(|| request.load(|| {
        FAILS.store(true, SeqCst);
        ok(Some(on_drop(reload)))
    })));
    assert!(RELOADED.load(SeqCst));
}

#[test]
fn a_hit_inside_a_predicate_runs_no_clone_and_no_destructor_under_the_lock() {
    /// Its clones write to the cache when they come and go.
    struct Row(Option<Weak<Cache<u64, Row>>>, bool);
    impl Row {
        fn write(&self) {
            if let Some(cache) = self.0.as_ref().and_then(Weak::upgrade) {
                cache.invalidate(&u64::MAX);
            }
        }
    }
    impl Clone for Row {
        fn clone(&self) -> Self {
            self.write();
            Self(self.0.clone(), true)
        }
    }
    impl Drop for Row {
        fn drop(&mut self) {
            if self.1 {
                self.write();
            }
        }
    }
    finishes(|| {
        let machine = Topology::builder().node(0, [0]).node(1, [1]);
        let machine = machine.build().unwrap();
        let _entered = machine.enter(0).unwrap();
        let builder = Cache::builder().max_entries(900).shards(1).replicated();
        let cache = Arc::new(builder.build().unwrap());
        (0..64).for_each(|key| _ = cache.insert(key, Row(Some(Arc::downgrade(&cache)), false)));
        // The predicate sees the key of a load with the shards closed.
        let loaded = cache.get_or_load(&99, || {
            cache.invalidate_if(|key| *key == 99 && (0..64).any(|key| !cache.get(&key).is_found()));
            ok(Row(None, false))
        });
        assert!(loaded.is_ok());
        assert_eq!(cache.len(), 65);
        let is_copy = |key| cache.get(&key).is_found() && cache.get(&key).found().unwrap().1;
        assert!((0..64).any(is_copy));
    });
}

#[test]
fn rules_and_destructors_may_write_to_the_cache() {
    static CACHE: OnceLock<Cache<u64, Value>> = OnceLock::new();
    static DROPS: AtomicUsize = AtomicUsize::new(0);
    fn meddle(key: u64) {
        let cache = CACHE.get().unwrap();
        if key < 1000 {
            _ = cache.insert(key + 1000, None);
            _ = cache.request(&key).load_timeout(Duration::ZERO, || Err(()));
            cache.invalidate_if(|other| *other == key + 1001);
            _ = cache.flush();
        }
    }
    fn count_and_meddle() {
        meddle(DROPS.fetch_add(1, SeqCst) as u64);
    }
    finishes(|| {
        let builder = Cache::builder().max_bytes(2000).weigher(|key, _| {
            meddle(*key);
            0
        });
        let cache = CACHE.get_or_init(|| builder.build().unwrap());
        let value = || Some(on_drop(count_and_meddle));
        for key in 0..25 {
            _ = cache.insert(2 * key, value());
            cache.get_or_load(&(2 * key + 1), || ok(value())).unwrap();
        }
        cache.invalidate_all();
        cache.flush().unwrap();
        assert_eq!(DROPS.load(SeqCst), 50);
        audit(cache);
    });
}

#[test]
fn a_waker_may_poll_its_task_on_the_spot() {
    static CACHE: LazyLock<Cache<u64, u64>> = LazyLock::new(|| entries(8, 8));
    struct Inline(Mutex<std::pin::Pin<Box<dyn Future<Output = ()> + Send>>>);
    impl Wake for Inline {
        fn wake(self: Arc<Self>) {
            _ = poll(&mut self.0.lock().unwrap(), &self.clone().into());
        }
    }
    finishes(|| {
        let mut leader = Box::pin(CACHE.get_or_load_async::<_, (), _>(&1, pending));
        assert!(poll(&mut leader, Waker::noop()).is_pending());
        let task = async { drop(CACHE.get_or_load_async(&1, || async { ok(7) }).await) };
        Arc::new(Inline(Mutex::new(Box::pin(task)))).wake();
        assert!(CACHE.get(&1).is_unknown());
        drop(leader);
        assert_eq!(CACHE.get(&1).found().as_deref(), Some(&7));
    });
}

#[test]
fn thread_local_destructors_may_use_the_cache() {
    static CACHE: LazyLock<Cache<u64, u64>> = LazyLock::new(|| entries(8, 8));
    fn count() {
        let seen = *CACHE.get_or_load(&1, || ok(0)).unwrap().unwrap();
        _ = CACHE.insert(1, seen + 1);
    }
    thread_local! {
        static EARLY: OnDrop = on_drop(count);
        static LATE: OnDrop = on_drop(count);
    }
    // One of the two runs after the library's own thread-locals are gone.
    let worker = thread::spawn(|| {
        EARLY.with(|_| count());
        LATE.with(|_| ());
    });
    worker.join().unwrap();
    assert_eq!(CACHE.get(&1).found().as_deref(), Some(&3));
}

#[test]
fn a_predicate_may_use_the_cache_in_any_way() {
    finishes(|| {
        let builder = Cache::<u64, u64>::builder().max_entries(2).shards(4);
        let cache = builder.build().unwrap();
        let meddle = |&key: &u64| {
            if key == 0 {
                assert_eq!(*cache.get_or_insert_with(&1, || 1), 1);
                (2..9).for_each(|key| assert!(cache.insert(key, key).is_kept()));
                assert_eq!(cache.stats().entries, 2);
                cache.invalidate_if(|&key| key == 8);
            }
            false
        };
        cache.get_or_insert_with(&0, || cache.invalidate_if(meddle) as u64);
        assert!(cache.contains_key(&0) && !cache.contains_key(&8));
        audit(&cache);
    });
}
