//! The cache's lookups, while its writers are stopped with shards locked.

use std::convert::Infallible;
use std::hint::black_box;
use std::sync::{Barrier, Mutex};
use std::thread;
use std::time::Duration;

use nearside::cache::{Builder, Cache};
use nearside::rcu::pin;
use nearside_stress_tests::{Machine, Rng, Value, alone};

use crate::{Renewed, blocks, finishes};

const KEYS: u64 = 24;

fn builder() -> Builder<u64, Value> {
    Cache::builder()
        .max_entries(32)
        .max_negative_entries(4)
        .tags(|key, _| [key % 8])
        .shards(2)
}

fn look_up(cache: &Cache<u64, Value>, rng: &mut Rng) {
    let key = rng.u64(..KEYS);
    let lookup = if rng.u8(..4) == 0 {
        cache.peek(&key)
    } else {
        cache.get(&key)
    };
    assert!(lookup.found().is_none_or(|value| value.get() == key));
}

fn any_call(cache: &Cache<u64, Value>, rng: &mut Rng) {
    let key = rng.u64(..4 * KEYS);
    match rng.u8(..64) {
        0 => _ = cache.invalidate_if(|other| other % 8 == key % 8),
        1 => _ = black_box(cache.stats()),
        2..6 => _ = cache.invalidate(&key),
        6..10 => _ = cache.insert_absent(key),
        10..24 => _ = cache.insert(key, Value::new(key)),
        40 => _ = cache.invalidate_tag(key % 8),
        41 => _ = cache.withhold(&key),
        42 => _ = cache.upsert(key, |_| Value::new(key)),
        43..46 => _ = cache.insert_with_ttl(key, Value::new(key), Duration::from_micros(20)),
        46 => cache.invalidate_all(),
        24..40 => _ = cache.get_or_load(&key, || Ok::<_, Infallible>(Some(Value::new(key)))),
        _ => look_up(cache, rng),
    }
}

fn trial(machine: Machine, make: fn() -> Cache<u64, Value>) {
    let cache = Renewed::new(machine, make);
    let victim = |rng: &mut Rng| {
        cache.age(1_000, rng);
        any_call(&cache.get(), rng);
    };
    finishes(machine, &victim, &|rng| look_up(&cache.get(), rng));
}

#[test]
fn cache_lookups_wait_for_nobody() {
    let _alone = alone();
    trial(Machine::Real, || builder().build().unwrap());
}

#[test]
#[cfg_attr(
    nearside_seize,
    ignore = "a first hit writes, and seize takes a lock to reclaim"
)]
fn replicated_cache_lookups_wait_for_nobody() {
    let _alone = alone();
    trial(Machine::SEVERAL, || builder().replicated().build().unwrap());
}

/// Runs `work` while idle threads have the first places in every table of threads.
fn in_a_crowd(work: impl FnOnce()) {
    const CROWD: usize = 8;
    let (seated, stay) = (Barrier::new(CROWD + 1), Mutex::new(()));
    thread::scope(|scope| {
        let _staying = stay.lock();
        for _ in 0..CROWD {
            scope.spawn(|| {
                drop(pin());
                seated.wait();
                drop(stay.lock());
            });
        }
        seated.wait();
        work();
    });
}

/// A cache makes room for the counters of later threads at their first lookup.
#[test]
fn first_cache_lookups_wait_for_nobody() {
    let _alone = alone();
    let cache = Renewed::new(Machine::Real, || builder().shards(1).build().unwrap());
    let witness = |rng: &mut Rng| look_up(&cache.get(), rng);
    let victim = |rng: &mut Rng| {
        cache.renew();
        witness(rng);
    };
    in_a_crowd(|| finishes(Machine::Real, &victim, &witness));
}

#[test]
fn blocks_writers_of_a_cache() {
    let _alone = alone();
    let cache = builder().build().unwrap();
    blocks(Machine::Real, &|rng| any_call(&cache, rng));
}
