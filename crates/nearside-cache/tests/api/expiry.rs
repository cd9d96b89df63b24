use std::sync::{Arc, Mutex};
use std::time::Duration;

use nearside_cache::Lookup::{Absent, Found, Unknown};
use nearside_cache::{Builder, Cache, ManualClock, RemovalCause};

use crate::support::{ok, seen};

const SECOND: Duration = Duration::from_secs(1);
const TICK: Duration = Duration::from_nanos(1);

fn timed(
    set: impl FnOnce(Builder<u64, u64>) -> Builder<u64, u64>,
) -> (Cache<u64, u64>, ManualClock) {
    let clock = ManualClock::new();
    let builder = Cache::builder().max_entries(100).clock(clock.clone());
    (set(builder).build().unwrap(), clock)
}

#[test]
fn each_time_to_live_ends_on_the_nanosecond() {
    let (cache, clock) = timed(|it| {
        it.negative_time_to_live(SECOND)
            .time_to_live(2 * SECOND)
            .time_to_live_with(|&key, _| (key == 3).then_some(3 * SECOND))
    });
    _ = cache.insert_absent(1);
    _ = cache.insert(2, 0);
    cache.get_or_load(&3, || ok(0)).unwrap();
    _ = cache.insert_with_ttl(4, 0, 4 * SECOND);
    _ = cache.insert_with_ttl(5, 0, Duration::MAX);
    for key in 1..=4 {
        clock.advance(SECOND - TICK);
        assert!(!cache.get(&key).is_unknown());
        clock.advance(TICK);
        assert!(cache.get(&key).is_unknown());
        assert_eq!(cache.iter().count() as u64, 5 - key);
    }
    assert_eq!(*cache.get_or_load(&4, || ok(9)).unwrap().unwrap(), 9);
}

#[test]
fn negative_entries_fall_back_on_the_time_to_live_of_values() {
    let (cache, clock) = timed(|it| it.time_to_live(SECOND));
    _ = cache.insert_absent(1);
    assert_eq!(seen(&cache, 1), Absent);
    clock.advance(SECOND);
    assert_eq!(seen(&cache, 1), Unknown);
    assert!(!cache.invalidate(&1));
}

#[test]
fn use_puts_off_the_time_to_idle_but_not_the_time_to_live() {
    let (cache, clock) = timed(|it| it.time_to_idle(2 * SECOND).time_to_live(5 * SECOND));
    _ = cache.insert(1, 1);
    _ = cache.insert(2, 2);
    for second in 1..=5 {
        clock.advance(SECOND);
        cache.flush().unwrap();
        assert_eq!(cache.get(&1).is_found(), second < 5);
        assert_eq!(cache.peek(&2).is_found(), second < 2);
        assert_eq!(
            cache.len(),
            usize::from(second < 5) + usize::from(second < 2)
        );
    }
}

#[test]
fn a_replacement_is_not_removed_at_its_predecessors_deadline() {
    let (cache, clock) = timed(|it| it);
    for round in 0..1_000 {
        _ = cache.insert_with_ttl(1, round, SECOND);
        _ = cache.insert_with_ttl(2, round, 9 * SECOND);
    }
    _ = cache.insert(1, 7);
    _ = cache.insert_with_ttl(2, 0, SECOND);
    clock.advance(SECOND);
    cache.flush().unwrap();
    assert_eq!((cache.len(), seen(&cache, 1)), (1, Found(7)));
}

#[test]
fn expired_entries_make_room_before_live_ones_do() {
    let causes = Arc::new(Mutex::new(Vec::new()));
    let heard = causes.clone();
    let listener = move |_: &u64, _: &u64, cause| heard.lock().unwrap().push(cause);
    let (cache, clock) = timed(|it| it.removal_listener(listener));
    for key in 0..50 {
        _ = cache.insert(key, key);
        _ = cache.insert_with_ttl(50 + key, key, SECOND);
        cache.get(&(50 + key));
    }
    clock.advance(SECOND);
    for key in 100..150 {
        _ = cache.insert(key, key);
    }
    assert!(
        (0..50)
            .chain(100..150)
            .all(|key| seen(&cache, key) == Found(key))
    );
    assert_eq!(*causes.lock().unwrap(), [RemovalCause::Expired; 50]);
    assert_eq!(cache.stats().expirations, 50);
}

#[test]
fn the_default_clock_runs() {
    let cache = Cache::<u64, u64>::builder().max_entries(1).build().unwrap();
    _ = cache.insert_with_ttl(1, 1, Duration::from_millis(2));
    crate::until(|| cache.get(&1).is_unknown());
}

fn with_log(shards: usize) -> (Cache<u64, u64>, ManualClock, Arc<Mutex<Vec<u64>>>) {
    let log = Arc::new(Mutex::new(Vec::new()));
    let heard = log.clone();
    let listener = move |&key: &u64, _: &u64, cause| {
        assert_eq!(cause, RemovalCause::Expired);
        heard.lock().unwrap().push(key);
    };
    let (cache, clock) = timed(|it| {
        it.max_entries(9_000)
            .shards(shards)
            .removal_listener(listener)
    });
    (cache, clock, log)
}

#[test]
fn a_lookup_removes_the_expired_entry_that_it_finds() {
    let (cache, clock, heard) = with_log(4);
    for key in 1..=20 {
        _ = cache.insert_with_ttl(key, 0, key as u32 * TICK);
    }
    for key in 1..=20 {
        clock.advance(TICK);
        assert!(cache.get(&key).is_unknown());
        assert_eq!(
            (heard.lock().unwrap().pop(), cache.len() as u64),
            (Some(key), 20 - key)
        );
    }
}

#[test]
fn hits_or_misses_on_one_key_remove_all_that_has_expired() {
    for looked_up in [0, u64::MAX] {
        let (cache, clock, heard) = with_log(16);
        _ = cache.insert_with_ttl(0, 0, 9 * SECOND);
        (1..=5_000).for_each(|key| _ = cache.insert_with_ttl(key, 0, SECOND));
        clock.advance(SECOND);
        cache.get(&looked_up);
        assert!(
            (1..1_000).contains(&heard.lock().unwrap().len()),
            "one lookup does a little"
        );
        (0..100).for_each(|_| _ = cache.get(&looked_up));
        assert_eq!((heard.lock().unwrap().len(), cache.len()), (5_000, 1));
    }
}

#[test]
fn upkeep_removes_what_is_due_whatever_the_order_of_deadlines() {
    let (cache, clock, heard) = with_log(2);
    let mut lives = Vec::from_iter(1..=3_000);
    fastrand::Rng::with_seed(1).shuffle(&mut lives);
    (lives.iter()).for_each(|&life| _ = cache.insert_with_ttl(life, 0, life as u32 * SECOND));
    for step in 0..30 {
        clock.advance(100 * SECOND);
        cache.upkeep();
        let mut heard = std::mem::take(&mut *heard.lock().unwrap());
        heard.sort_unstable();
        assert_eq!(heard, Vec::from_iter(100 * step + 1..=100 * step + 100));
    }
}

#[test]
fn the_default_clock_serves_nothing_late() {
    let cache = Cache::<u64, u64>::builder().max_entries(1).build().unwrap();
    for life in [1, 3, 7, 300].map(Duration::from_millis) {
        _ = cache.insert_with_ttl(1, 1, life);
        let stored = std::time::Instant::now();
        loop {
            let is_over = stored.elapsed() >= life;
            match cache.get(&1).is_found() {
                true => assert!(!is_over),
                false => break,
            }
        }
    }
}
