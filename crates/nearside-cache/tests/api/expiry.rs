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
    cache.insert_absent(1);
    cache.insert(2, 0);
    cache.get_or_load(&3, || ok(0)).unwrap();
    cache.insert_with_ttl(4, 0, 4 * SECOND);
    cache.insert_with_ttl(5, 0, Duration::MAX);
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
    cache.insert_absent(1);
    assert_eq!(seen(&cache, 1), Absent);
    clock.advance(SECOND);
    assert_eq!(seen(&cache, 1), Unknown);
    assert!(!cache.invalidate(&1));
}

#[test]
fn use_puts_off_the_time_to_idle_but_not_the_time_to_live() {
    let (cache, clock) = timed(|it| it.time_to_idle(2 * SECOND).time_to_live(5 * SECOND));
    cache.insert(1, 1);
    cache.insert(2, 2);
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
        cache.insert_with_ttl(1, round, SECOND);
        cache.insert_with_ttl(2, round, 9 * SECOND);
    }
    cache.insert(1, 7);
    cache.insert_with_ttl(2, 0, SECOND);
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
        cache.insert(key, key);
        cache.insert_with_ttl(50 + key, key, SECOND);
        cache.get(&(50 + key));
    }
    clock.advance(SECOND);
    for key in 100..150 {
        cache.insert(key, key);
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
    cache.insert_with_ttl(1, 1, Duration::from_millis(2));
    crate::until(|| cache.get(&1).is_unknown());
}
