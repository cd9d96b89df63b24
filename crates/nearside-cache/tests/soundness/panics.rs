//! A panic at each point where the cache runs the user's code.

use std::cell::Cell;
use std::future::pending;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::task::{Poll, Wake, Waker};
use std::time::Duration;

use nearside_cache::{Cache, Clock, ManualClock};
use nearside_numa::Topology;
use nearside_testkit::{Census, Counted};

use crate::support::{entries, ok};
use crate::{audit, blow_up, blows_up, on_drop, poll};

thread_local! {
    /// How many calls of `tick` return before one unwinds.
    static FUSE: Cell<Option<usize>> = const { Cell::new(None) };
}

fn tick<T>(value: T) -> T {
    let left = FUSE.get();
    FUSE.set(left.and_then(|left| left.checked_sub(1)));
    if left == Some(0) { blow_up() } else { value }
}

struct Key(u8);

impl Hash for Key {
    /// Pairs of keys collide, so that `eq` runs more often.
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        tick(self.0 / 2).hash(hasher);
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        tick(self.0 == other.0)
    }
}

impl Eq for Key {}

impl Clone for Key {
    fn clone(&self) -> Self {
        tick(Self(self.0))
    }
}

struct Value(
    Census,
    #[expect(dead_code, reason = "it is counted")] Counted,
);

impl Value {
    fn new(census: &Census) -> Self {
        tick(Self(census.clone(), census.value(1)))
    }
}

impl Clone for Value {
    fn clone(&self) -> Self {
        Self::new(&self.0)
    }
}

struct Ticking(ManualClock);

impl Clock for Ticking {
    fn now(&self) -> Duration {
        tick(self.0.now())
    }
}

/// Uses every kind of call, on a cache that evicts.
fn exercise(cache: &Cache<Key, Value>, clock: &ManualClock, census: &Census) {
    let load = || ok(Value::new(census));
    for key in [0, 1, 2, 1].map(Key) {
        cache.get_or_load(&key, load).unwrap();
        cache.get(&key);
        _ = cache.insert(Key(key.0 + 2), Value::new(census));
        clock.advance(Duration::from_secs(1));
    }
    let request = cache.request(&Key(1)).reject_if(|_| tick(true));
    request.load(load).unwrap();
    let mut task = Box::pin(cache.get_or_load_async(&Key(5), || async { load() }));
    assert!(poll(&mut task, Waker::noop()).is_ready());
    _ = cache.insert_absent(Key(3));
    _ = cache.insert(Key(TOO_LARGE), Value::new(census));
    cache.get_or_load(&Key(TOO_LARGE), load).unwrap();
    cache.iter().for_each(drop);
    cache.upsert(Key(1), |_| Value::new(census));
    cache.get_or_insert_with(&Key(0), || Value::new(census));
    cache.remove(&Key(0));
    drop(cache.withhold(&Key(2)));
    cache.invalidate_tag(1);
    cache.upkeep();
    cache.invalidate(&Key(1));
    cache.invalidate_if(|key| tick(key.0 % 2 == 0));
}

const TOO_LARGE: u8 = 4;

#[test]
fn whichever_call_of_the_users_code_panics_the_cache_goes_on() {
    let machine = Topology::builder().node(0, [0]).node(1, [1]);
    let machine = machine.build().unwrap();
    let _entered = machine.enter(0).unwrap();
    let (clock, census) = (ManualClock::new(), Census::default());
    for replicated in [false, true] {
        let panics_after = |&calls: &usize| {
            let builder = (Cache::<Key, Value>::builder().max_bytes(70_000))
                .weigher(|key, _| tick(if key.0 == TOO_LARGE { 99_000 } else { 11_000 }))
                .negative_weigher(|_| tick(0))
                .pin_if(|key, _| tick(key.0 == 3))
                .time_to_live_with(|_, _| tick(Some(Duration::from_secs(3))))
                .refresh_after(Duration::from_secs(2))
                .tags(|key, _| tick([u64::from(key.0 % 3)]))
                .clock(Ticking(clock.clone()))
                .removal_listener(|_, _, _| tick(()));
            let cache = match replicated {
                true => builder.replicated().build().unwrap(),
                false => builder.build().unwrap(),
            };
            FUSE.set(Some(calls));
            let panicked = blows_up(|| exercise(&cache, &clock, &census));
            FUSE.set(None);
            for key in (0..6).map(Key) {
                let request = cache.request(&key).reject_if(|_| true);
                let is_free = request.load_timeout(Duration::ZERO, || Ok::<_, ()>(None));
                assert!(is_free.is_ok(), "a load is stranded after {calls} calls");
            }
            exercise(&cache, &clock, &census);
            assert!(
                (0..6).all(|key| cache.insert_absent(Key(key)).is_kept()),
                "a hold is stranded"
            );
            audit(&cache);
            panicked
        };
        assert!((0..).take_while(panics_after).count() > 100);
    }
    nearside_rcu::flush().unwrap();
    assert_eq!(census.alive(), 0);
}

#[test]
fn a_destructor_that_panics_runs_once_and_stops_no_other() {
    static DROPS: AtomicUsize = AtomicUsize::new(0);
    let value = |panics| {
        on_drop(move || {
            DROPS.fetch_add(1, SeqCst);
            if panics {
                blow_up();
            }
        })
    };
    let cache = entries(4, 0);
    (0..20).for_each(|key| _ = cache.insert(key, value(true)));
    audit(&cache);
    cache.flush().unwrap();
    assert_eq!(DROPS.load(SeqCst), 20);

    (0..4).for_each(|key| _ = cache.insert(key, value(key == 1)));
    blows_up(|| drop(cache));
    assert_eq!(DROPS.load(SeqCst), 24);

    // A value that is refused is dropped by its writer.
    let cache = entries(0, 0);
    assert!(blows_up(|| cache.insert(1, value(true))));
    assert_eq!(DROPS.load(SeqCst), 25);
    audit(&cache);
}

#[test]
fn a_waker_that_panics_harms_neither_the_leader_nor_the_other_waiters() {
    struct Faulty(AtomicUsize);
    impl Wake for Faulty {
        fn wake(self: Arc<Self>) {
            self.0.fetch_add(1, SeqCst);
            blow_up();
        }
    }
    for cancels in [false, true] {
        let (cache, woken) = (entries(8, 8), Arc::new(Faulty(0.into())));
        let (answer, answered) = tokio::sync::oneshot::channel();
        let mut leader = Box::pin(cache.get_or_load_async(&1, || answered));
        assert!(poll(&mut leader, Waker::noop()).is_pending());
        let _waiters = [(); 3].map(|()| {
            let mut waiter = Box::pin(cache.get_or_load_async::<_, (), _>(&1, pending));
            assert!(poll(&mut waiter, &woken.clone().into()).is_pending());
            waiter
        });
        if !cancels {
            answer.send(Some(7)).unwrap();
            let loaded = poll(&mut leader, Waker::noop());
            assert!(matches!(loaded, Poll::Ready(Ok(Some(value))) if *value == 7));
        }
        drop(leader);
        assert_eq!(woken.0.load(SeqCst), 3);
    }
}
