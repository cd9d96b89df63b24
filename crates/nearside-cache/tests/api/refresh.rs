use std::time::Duration;

use nearside_cache::Lookup::{Found, Unknown};
use nearside_cache::{Cache, LoadError, ManualClock};

use crate::loading_async::paused;
use crate::support::{ok, seen};

const SECOND: Duration = Duration::from_secs(1);

/// Key 1 has the value 1, which is due for a refresh and has nine seconds to live.
fn ripe() -> (Cache<u64, u64>, ManualClock) {
    let clock = ManualClock::new();
    let builder = Cache::builder().max_entries(2).clock(clock.clone());
    let cache = builder.refresh_after(SECOND).time_to_live(10 * SECOND);
    let cache = cache.build().unwrap();
    _ = cache.insert_pinned(1, 1);
    clock.advance(SECOND - Duration::from_nanos(1));
    assert_eq!(*cache.get_or_insert_with(&1, || unreachable!()), 1);
    clock.advance(Duration::from_nanos(1));
    (cache, clock)
}

#[test]
fn one_caller_reloads_while_the_others_get_the_old_value() {
    let (cache, clock) = ripe();
    assert_eq!(cache.get(&1).map(|it| *it), Found(1));
    let (mut leader, resume) = paused(&cache, 1);
    assert_eq!(*cache.get_or_insert_with(&1, || unreachable!()), 1);
    resume(ok(2));
    assert_eq!(leader.run(), Some(Ok(Some(2))));
    assert_eq!(*cache.get_or_insert_with(&1, || unreachable!()), 2);
    let stats = cache.stats();
    assert_eq!((stats.loads, stats.refreshes, stats.misses), (1, 1, 0));

    // It has a new life, and is still pinned.
    clock.advance(9 * SECOND);
    (2..50).for_each(|key| _ = (cache.insert(key, key), cache.get(&key)));
    assert_eq!(seen(&cache, 1), Found(2));
}

#[test]
fn a_refresh_that_fails_panics_or_is_cancelled_keeps_the_old_value() {
    let (cache, _) = ripe();
    assert_eq!(
        cache.get_or_load(&1, || Err(())).unwrap().as_deref(),
        Some(&1)
    );
    let panics = || drop(cache.get_or_insert_with(&1, || std::panic::resume_unwind(Box::new(()))));
    assert!(std::panic::catch_unwind(panics).is_err());
    drop(paused::<()>(&cache, 1));
    assert_eq!((seen(&cache, 1), cache.stats().failed_loads), (Found(1), 3));
    assert_eq!(*cache.get_or_insert_with(&1, || 2), 2);
}

#[test]
fn a_failed_refresh_does_not_serve_what_has_expired_meanwhile() {
    let (cache, clock) = ripe();
    let slow_failure = || {
        clock.advance(9 * SECOND);
        Err(())
    };
    assert_eq!(
        cache.get_or_load(&1, slow_failure),
        Err(LoadError::Failed(().into()))
    );
}

#[test]
fn a_refresh_that_an_invalidation_overtakes_is_not_stored() {
    let (cache, _) = ripe();
    let (mut leader, resume) = paused(&cache, 1);
    cache.invalidate(&1);
    resume(ok(2));
    assert!(leader.run().is_some());
    assert_eq!(seen(&cache, 1), Unknown);
}

#[test]
fn a_key_can_be_refreshed_to_absent_and_back() {
    let (cache, clock) = ripe();
    assert_eq!(cache.get_or_load(&1, || Ok::<_, ()>(None)), Ok(None));
    assert_eq!(cache.get_or_load(&1, || ok(2)), Ok(None));
    clock.advance(SECOND);
    assert_eq!(
        cache.get_or_load(&1, || ok(3)).unwrap().as_deref(),
        Some(&3)
    );
}
