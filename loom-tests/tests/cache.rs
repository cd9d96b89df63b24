//! The cache: loads against writes, hits against eviction, waiters, and the budget.

#![cfg(loom)]

use std::future::pending;
use std::sync::{Arc, Mutex};
use std::task::{Context, Waker};
use std::time::Duration;

use loom::sync::atomic::AtomicU64;
use loom::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use nearside_cache::{Builder, LoadError, Lookup, ManualClock, Withheld};
use nearside_loom_tests::{
    Payload, both, coarse, fine_and_coarse, long, model, settle_threads_biased,
    settle_threads_first, three,
};
use nearside_numa::Topology;
use nearside_rcu::Reclaimer;

type Cache = nearside_cache::Cache<u64, Payload>;

/// A cache, and the version of the data behind it.
struct World {
    cache: Cache,
    source: AtomicU64,
}

fn world(builder: Builder<u64, Payload>) -> World {
    settle_threads_first();
    let cache = builder.build().unwrap();
    // Every model has a table, and an entry that it should leave alone.
    _ = cache.insert_absent(u64::MAX);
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
fn load_against(preemptions: usize, old: u64, write: fn(&Cache)) {
    fine_and_coarse(preemptions, long(3, 5), move || {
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
    load_against(2, 1, |cache| _ = cache.invalidate(&0));
}

#[test]
fn loom_load_against_invalidate_if() {
    load_against(2, 0, |cache| _ = cache.invalidate_if(|&key| key == 0));
}

#[test]
fn loom_load_against_invalidate_all() {
    load_against(1, 1, Cache::invalidate_all);
}

#[test]
fn loom_load_from_another_entry_against_invalidate_all() {
    fine_and_coarse(1, 3, || {
        let world = entries(4);
        _ = world.cache.insert(1, Payload::new(1));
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
    load_against(2, 0, |cache| _ = cache.insert(0, Payload::new(2)));
}

#[test]
fn loom_a_third_caller_who_saw_the_invalidation_return_gets_no_old_answer() {
    fine_and_coarse(1, long(2, 3), || {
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
    fine_and_coarse(2, 5, || {
        let world = entries(4);
        assert_eq!(both(|| world.load(0), || world.load(0)), (1, 1));
        assert_eq!(world.cache.stats().loads, 1);
    });
}

/// A full cache stores what is loaded by a shorter way.
#[test]
fn loom_exchange_against_invalidate() {
    fine_and_coarse(1, 3, || {
        let world = entries(1);
        assert_eq!([8, 9].map(|key| world.load(key)), [1; 2]);
        let change = || {
            world.source.store(2, Relaxed);
            world.cache.invalidate(&0);
        };
        both(|| world.load(0), change);
        assert_ne!(world.cached(0), Lookup::Found(1));
        assert!(world.cache.len() <= 1);
    });
}

#[test]
fn loom_compute_against_invalidate() {
    fine_and_coarse(1, 3, || {
        let world = entries(4);
        let read = |_: Option<&Payload>| Payload::new(world.source.load(Relaxed));
        let change = || {
            world.source.store(2, Relaxed);
            world.cache.invalidate(&0);
        };
        both(|| world.cache.upsert(0, read).get(), change);
        assert_ne!(world.cached(0), Lookup::Found(1));
    });
}

/// A reader uses a value while its entry is evicted and its slot is used again.
#[test]
fn loom_hit_against_evict() {
    hit_against_evict(false);
    hit_against_evict(true);
}

fn hit_against_evict(has_evicted: bool) {
    fine_and_coarse(2, 3, move || {
        let world = entries(1);
        if has_evicted {
            world.load(9);
        }
        let first = Payload::new(10);
        let witness = first.witness();
        _ = world.cache.insert(0, first);
        let evict = || assert!(world.cache.insert(1, Payload::new(11)).is_kept());
        let read = || [0, 1].map(|key| world.cached(key).found());
        let (seen, ()) = both(read, evict);
        assert!(matches!(seen, [None | Some(10), None | Some(11)]));
        assert_eq!(read(), [None, Some(11)]);
        assert!(witness.is_dropped());
    });
}

/// The table is replaced, and then the entry that the old one still points to.
#[test]
fn loom_hit_against_growth() {
    fine_and_coarse(2, 3, || {
        let world = entries(4);
        _ = world.cache.insert(0, Payload::new(1));
        let write =
            || [(1, 0), (0, 2)].map(|(key, value)| world.cache.insert(key, Payload::new(value)));
        let (seen, _) = both(|| world.cached(0), write);
        assert!(matches!(seen, Lookup::Found(1 | 2)));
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
            _ = world.cache.insert(1, Payload::new(11));
        });
    });
}

/// The leader is cancelled while a thread and a task may be waiting for it.
#[test]
fn loom_waiter_takes_over() {
    fine_and_coarse(1, 2, || {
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
    fine_and_coarse(3, 5, || {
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

/// Writers of different shards compete for the one place, and neither is refused.
#[test]
fn loom_budget_holds_across_shards() {
    model(2, || {
        let world = world(Cache::builder().max_entries(1).shards(1 << 2));
        _ = world.cache.insert(0, Payload::new(0));
        let insert = |key| assert!(world.cache.insert(key, Payload::new(key)).is_kept());
        both(|| insert(1), || insert(2));
        assert_eq!(world.cache.stats().entries, 1);
    });
}

fn two_nodes() -> Topology {
    let machine = Topology::builder().node(0, [0]).node(1, [1]);
    machine.build().unwrap()
}

/// A cache with a replica on each node of the machine that the thread has entered.
fn replicated() -> Cache {
    let builder = Cache::builder().max_entries(8).replicated();
    builder.build().unwrap()
}

/// A writer replaces a value while a reader goes from node to node. The copy exists already, or else
/// the reader makes it.
#[test]
fn loom_replicated_write_against_reads_on_two_nodes() {
    replicated_write(true);
    replicated_write(false);
}

fn replicated_write(is_copied: bool) {
    let machine = two_nodes();
    fine_and_coarse(1, 2, move || {
        settle_threads_first();
        let _entered = machine.enter(0).unwrap();
        let cache = replicated();
        let read_on = |node| {
            let _entered = machine.enter(node).unwrap();
            cache.get(&0).found().unwrap().get()
        };
        _ = cache.insert(0, Payload::new(1));
        if is_copied {
            assert_eq!([0, 1].map(read_on), [1; 2]);
        }
        // The newest version that anyone has written or read.
        let newest = AtomicU64::new(1);
        let read = || {
            for node in [0, 1, 0] {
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
            _ = cache.insert(0, Payload::new(2));
            newest.store(2, Release);
        };
        both(read, write);
        assert_eq!([0, 1].map(read_on), [2; 2]);
    });
}

#[test]
fn loom_whoever_misses_an_original_misses_its_copies() {
    let removals: [fn(&Cache); 2] = [|cache| _ = cache.invalidate(&0), Cache::invalidate_all];
    for remove in removals {
        let machine = two_nodes();
        coarse(1, move || {
            settle_threads_first();
            let _entered = machine.enter(0).unwrap();
            let cache = replicated();
            let is_on = |node| {
                let _entered = machine.enter(node).unwrap();
                cache.get(&0).is_found()
            };
            _ = cache.insert(0, Payload::new(1));
            assert_eq!([0, 1].map(is_on), [true; 2]);
            both(
                || assert!(cache.contains_key(&0) || !is_on(1)),
                || remove(&cache),
            );
        });
    }
}

/// A lookup whose entry is replaced under it goes on under a view, and meets a third entry.
#[test]
fn loom_a_lookup_that_falls_back_on_a_view_sees_its_entry_whole() {
    model(2, || {
        settle_threads_biased();
        let world = entries(4);
        _ = world.cache.insert(0, Payload::new(1));
        // That keeps the writer's barriers out of the race.
        let write = || {
            let _delegated = Reclaimer::new();
            (2..=3).for_each(|value| _ = world.cache.insert(0, Payload::new(value)));
        };
        both(|| world.cache.peek(&0).found().unwrap().get(), write);
    });
}

/// Every answer has the tag 7.
fn tagged() -> World {
    world(
        Cache::builder()
            .max_entries(4)
            .tags(|&key, _| (key != u64::MAX).then_some(7)),
    )
}

#[test]
fn loom_load_against_invalidate_tag() {
    model(2, || {
        let world = tagged();
        let change = || {
            world.source.store(2, Relaxed);
            world.cache.invalidate_tag(7);
            assert_eq!(world.load(0), 2);
        };
        both(|| world.load(0), change);
        assert_eq!(world.cached(0), Lookup::Found(2));
    });
}

/// A writer commits under a guard, and a reader loads. The writer loads too, once it has committed.
fn across_a_commit(withhold: fn(&Cache) -> Withheld<'_, u64, Payload>) {
    for is_cached in [false, true] {
        fine_and_coarse(1, 2, move || {
            let world = tagged();
            if is_cached {
                world.load(0);
            }
            let read = || {
                let committed = world.source.load(Acquire);
                assert!(world.load(0) >= committed);
            };
            let commit = || {
                let guard = withhold(&world.cache);
                world.source.store(2, Release);
                read();
                drop(guard);
            };
            both(read, commit);
            assert_ne!(world.cached(0), Lookup::Found(1));
        });
    }
}

#[test]
fn loom_withheld_key_across_a_commit() {
    across_a_commit(|cache| cache.withhold(&0));
}

#[test]
fn loom_withheld_tag_across_a_commit() {
    across_a_commit(|cache| cache.withhold_tag(7));
}

#[test]
fn loom_upserts_lose_no_update() {
    fine_and_coarse(1, 2, || {
        let world = entries(4);
        let add = || {
            world
                .cache
                .upsert(0, |old| Payload::new(old.map_or(1, |it| it.get() + 1)))
                .get()
        };
        assert!(matches!(both(add, add), (1, 2) | (2, 1)));
        assert_eq!(world.cached(0), Lookup::Found(2));
    });
}

/// What the listener has heard. Loom runs one thread at a time, and never stops one inside this lock.
type Heard = Arc<Mutex<Vec<u64>>>;

fn listening(builder: Builder<u64, Payload>) -> (World, Heard) {
    let heard = Heard::default();
    let log = heard.clone();
    let listener = move |_: &u64, value: &Payload, _| log.lock().unwrap().push(value.get());
    (world(builder.removal_listener(listener)), heard)
}

#[test]
fn loom_listener_hears_each_key_in_order() {
    fine_and_coarse(1, 2, || {
        let (world, heard) = listening(Cache::builder().max_entries(4));
        _ = world.cache.insert(0, Payload::new(1));
        let advance = || {
            let version = world
                .cache
                .upsert(0, |old| Payload::new(old.unwrap().get() + 1))
                .get();
            assert!(heard.lock().unwrap().contains(&(version - 1)));
        };
        both(advance, advance);
        assert_eq!(*heard.lock().unwrap(), [1, 2]);
    });
}

const LIFE: Duration = Duration::from_secs(1);

/// A lookup and a load both find an entry that has expired. One removes it, before the loader runs.
#[test]
fn loom_expiry_against_reload() {
    model(2, || {
        let clock = ManualClock::new();
        let (world, heard) = listening(Cache::builder().max_entries(4).clock(clock.clone()));
        _ = world.cache.insert_with_ttl(0, Payload::new(1), LIFE);
        clock.advance(LIFE);
        let loader = || Payload::new(1 + heard.lock().unwrap().iter().sum::<u64>());
        let (seen, loaded) = both(
            || world.cached(0),
            || world.cache.get_or_insert_with(&0, loader).get(),
        );
        assert!(matches!(
            (seen, loaded),
            (Lookup::Unknown | Lookup::Found(2), 2)
        ));
        assert_eq!(
            (world.cached(0), world.cache.stats().expirations),
            (Lookup::Found(2), 1)
        );
    });
}

#[test]
fn loom_one_of_two_callers_refreshes() {
    fine_and_coarse(1, 2, || {
        let clock = ManualClock::new();
        let world = world(
            Cache::builder()
                .max_entries(4)
                .refresh_after(LIFE)
                .clock(clock.clone()),
        );
        _ = world.cache.insert(0, Payload::new(1));
        world.source.store(2, Relaxed);
        clock.advance(LIFE);
        assert_ne!(both(|| world.load(0), || world.load(0)), (1, 1));
        assert_eq!(
            (world.cached(0), world.cache.stats().loads),
            (Lookup::Found(2), 1)
        );
    });
}

/// There is room for the second pin or for the lower budget, and never for both.
#[test]
fn loom_pins_against_a_lowered_budget() {
    model(2, || {
        let world = world(Cache::builder().max_entries(2).shards(2));
        _ = world.cache.insert_pinned(0, Payload::new(0));
        _ = world.cache.insert(1, Payload::new(1));
        let pin = || world.cache.insert_pinned(2, Payload::new(2)).is_kept();
        let (is_pinned, is_lowered) = both(pin, || world.cache.set_max_entries(1).is_ok());
        assert_ne!(is_pinned, is_lowered);
        world.cache.upkeep();
        assert_eq!(
            (world.cached(0).is_found(), world.cached(2).is_found()),
            (true, is_pinned)
        );
        assert_eq!(world.cache.stats().used, if is_lowered { 1 } else { 2 });
    });
}
