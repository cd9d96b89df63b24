//! The cache: loads against writes, hits against eviction, waiters, and the budget.

#![cfg(loom)]

use std::future::pending;
use std::task::{Context, Waker};

use loom::sync::atomic::AtomicU64;
use loom::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use nearside_cache::{Builder, LoadError, Lookup};
use nearside_loom_tests::{Payload, both, model, settle_threads_first, three};
use nearside_numa::Topology;

type Cache = nearside_cache::Cache<u64, Payload>;

/// A cache, and the version of the data behind it.
struct World {
    cache: Cache,
    source: AtomicU64,
}

fn world(builder: Builder<u64, Payload>) -> World {
    settle_threads_first();
    let cache = builder.build().unwrap();
    // The table is made by its first write, which the map's models cover.
    cache.insert_absent(u64::MAX);
    let source = AtomicU64::new(1);
    World { cache, source }
}

fn entries(entries: usize) -> World {
    world(Cache::builder().max_entries(entries))
}

impl World {
    /// Loads the source's version, of which 0 means "absent".
    fn load(&self, key: u64) -> u64 {
        let read = || Ok::<_, ()>(Some(self.source.load(Relaxed)).filter(|&it| it > 0));
        let answer = self
            .cache
            .get_or_load(&key, || Ok::<_, ()>(read()?.map(Payload::new)));
        answer.unwrap().map_or(0, |value| value.get())
    }

    fn cached(&self, key: u64) -> Lookup<u64> {
        self.cache.get(&key).map(|value| value.get())
    }
}

/// One thread loads while another changes the source from `old` to 2, calls `write` and loads.
fn load_against(old: u64, write: fn(&Cache)) {
    model(5, move || {
        let world = entries(4);
        world.source.store(old, Relaxed);
        let change = || {
            world.source.store(2, Relaxed);
            write(&world.cache);
            assert_eq!(world.load(0), 2);
        };
        both(|| assert!([old, 2].contains(&world.load(0))), change);
        assert_eq!(world.cached(0), Lookup::Found(2));
        let stats = world.cache.stats();
        let unrelated = world.cached(u64::MAX).is_absent().into();
        assert_eq!((stats.entries, stats.negative_entries), (1, unrelated));
    });
}

#[test]
fn loom_load_against_invalidate() {
    load_against(1, |cache| _ = cache.invalidate(&0));
}

#[test]
fn loom_load_against_invalidate_if() {
    load_against(0, |cache| _ = cache.invalidate_if(|&key| key == 0));
}

#[test]
fn loom_load_against_invalidate_all() {
    load_against(1, Cache::invalidate_all);
}

#[test]
fn loom_load_from_another_entry_against_invalidate_all() {
    model(3, || {
        let world = entries(4);
        world.cache.insert(1, Payload::new(1));
        let copy = || world.cached(1).found().unwrap_or(2);
        let loader = || Ok::<_, ()>(Some(Payload::new(copy())));
        let load = || _ = world.cache.get_or_load(&0, loader).unwrap();
        both(load, || {
            world.cache.invalidate_all();
            assert_ne!(world.cached(0), Lookup::Found(1));
        });
        assert_ne!(world.cached(0), Lookup::Found(1));
    });
}

#[test]
fn loom_load_against_insert() {
    load_against(0, |cache| _ = cache.insert(0, Payload::new(2)));
}

#[test]
fn loom_a_third_caller_who_saw_the_invalidation_return_gets_no_old_answer() {
    model(3, || {
        let (world, returned) = (entries(4), AtomicU64::new(1));
        let late = || {
            let least = returned.load(Acquire);
            assert!(world.load(0) >= least);
        };
        let invalidate = || {
            world.source.store(2, Relaxed);
            world.cache.invalidate(&0);
            returned.store(2, Release);
        };
        three(|| world.load(0), late, invalidate);
    });
}

#[test]
fn loom_one_load_for_two_callers() {
    model(5, || {
        let world = entries(4);
        assert_eq!(both(|| world.load(0), || world.load(0)), (1, 1));
        assert_eq!(world.cache.stats().loads, 1);
    });
}

/// A reader uses a value while its entry is evicted and garbage is freed. With a byte budget of
/// one entry, each eviction also uses up the slack.
#[test]
fn loom_hit_against_evict() {
    model(2, || {
        let world = world(Cache::builder().max_bytes(1_500).weigher(|_, _| 1_000));
        let first = Payload::new(10);
        let witness = first.witness();
        world.cache.insert(0, first);
        let evict = || {
            let kept = world.cache.insert(1, Payload::new(11)).is_kept();
            nearside_rcu::reclaim();
            kept
        };
        let (lookup, kept) = both(|| world.cached(0), evict);
        assert!([Lookup::Found(10), Lookup::Unknown].contains(&lookup));
        assert_eq!(world.cached(1).is_found(), kept);
        assert_eq!(world.cached(0).is_found(), !kept);
        world.cache.flush().unwrap();
        assert_eq!(witness.is_dropped(), kept);
    });
}

/// The value that a waiter is handed is evicted, and the leader lets go of it.
#[test]
fn loom_handed_over_value_against_evict() {
    model(2, || {
        let world = entries(1);
        let load = || assert_eq!(world.load(0), 1);
        both(load, || {
            load();
            world.cache.insert(1, Payload::new(11));
            nearside_rcu::reclaim();
        });
    });
}

/// The leader is cancelled while a thread and a task may be waiting for it.
#[test]
fn loom_waiter_takes_over() {
    model(2, || {
        let world = entries(4);
        let never = pending::<Result<Option<Payload>, ()>>;
        let mut leader = Box::pin(world.cache.get_or_load_async(&0, never));
        let poll = leader
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop()));
        assert!(poll.is_pending());
        drop(poll);
        let task = || {
            let loader = async || Ok::<_, ()>(Some(Payload::new(1)));
            let answer = loom::future::block_on(world.cache.get_or_load_async(&0, loader));
            answer.unwrap().unwrap().get()
        };
        assert_eq!(three(|| world.load(0), task, || drop(leader)), (1, 1, ()));
        assert_eq!(world.cache.stats().loads, 2);
    });
}

#[test]
fn loom_an_error_is_shared_or_else_the_load_is_repeated() {
    model(5, || {
        let world = entries(4);
        let fail = || match world.cache.get_or_load(&0, || Err(())) {
            Err(LoadError::Failed(error)) => error,
            other => panic!("{other:?}"),
        };
        let (first, second) = both(fail, fail);
        let is_shared = std::sync::Arc::ptr_eq(&first, &second);
        assert_eq!(world.cache.stats().loads, if is_shared { 1 } else { 2 });
        assert_eq!(world.cached(0), Lookup::Unknown);
    });
}

/// Writers of different shards compete for the one place.
#[test]
fn loom_budget_holds_across_shards() {
    model(2, || {
        let world = world(Cache::builder().max_entries(1).shards(1 << 2));
        world.cache.insert(0, Payload::new(0));
        let insert = |key| {
            let kept = world.cache.insert(key, Payload::new(key)).is_kept();
            assert!(world.cache.len() <= 1);
            kept
        };
        assert_ne!(both(|| insert(1), || insert(2)), (false, false));
        assert_eq!(world.cache.len(), 1);
    });
}

/// A writer replaces a value while each node reads it twice. The copy exists already, or else
/// one of the readers makes it.
#[test]
fn loom_replicated_write_against_reads_on_two_nodes() {
    replicated_write(true);
    replicated_write(false);
}

fn replicated_write(is_copied: bool) {
    let machine = Topology::builder().node(0, [0]).node(1, [1]).build();
    let machine = machine.unwrap();
    model(2, move || {
        settle_threads_first();
        let _entered = machine.enter(0).unwrap();
        let cache = Cache::builder()
            .max_entries(8)
            .replicated()
            .build()
            .unwrap();
        let read_on = |node| {
            let _entered = machine.enter(node).unwrap();
            cache.get(&0).found().unwrap().get()
        };
        cache.insert(0, Payload::new(1));
        if is_copied {
            assert_eq!([0, 1].map(read_on), [1; 2]);
        }
        // The newest version that anyone has written or read.
        let newest = AtomicU64::new(1);
        let read_twice = |node| {
            for _ in 0..2 {
                let least = newest.load(Acquire);
                let version = read_on(node);
                assert!(version >= least);
                if version > least {
                    newest.store(version, Release);
                }
            }
        };
        let write = || {
            let _entered = machine.enter(0).unwrap();
            cache.insert(0, Payload::new(2));
            newest.store(2, Release);
        };
        three(|| read_twice(0), || read_twice(1), write);
        assert_eq!([0, 1].map(read_on), [2; 2]);
    });
}
