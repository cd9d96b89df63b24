use std::collections::BTreeSet;

use foldhash::fast::FixedState;
use nearside_cache::{Cache, Eviction};

use crate::alone;
use crate::support::ok;

fn with(entries: usize, shards: usize, eviction: Eviction) -> Cache<u64, u64, FixedState> {
    let builder = Cache::builder()
        .hasher(FixedState::with_seed(1))
        .eviction(eviction);
    builder.max_entries(entries).shards(shards).build().unwrap()
}

fn cache(entries: usize) -> Cache<u64, u64, FixedState> {
    with(entries, 2, Eviction::Adaptive)
}

fn hit_ratio(cache: &Cache<u64, u64, FixedState>, keys: impl Iterator<Item = u64>) -> f64 {
    let (loads, mut lookups) = (cache.stats().loads, 0.0);
    for key in keys {
        cache.get_or_load(&key, || ok(key)).unwrap();
        lookups += 1.0;
    }
    1.0 - (cache.stats().loads - loads) as f64 / lookups
}

#[test]
fn a_loop_larger_than_the_cache_keeps_its_share() {
    let _alone = alone();
    for length in [1_050, 1_250, 2_000, 5_000] {
        let ratio = hit_ratio(
            &cache(1_000),
            (0..length).cycle().take(20 * length as usize),
        );
        assert!(ratio > 0.85 * 1_000.0 / length as f64, "{length}: {ratio}");
    }
}

#[test]
fn a_scan_leaves_the_working_set_alone() {
    let _alone = alone();
    let cache = cache(1_000);
    hit_ratio(&cache, (0..800).chain(0..800));
    hit_ratio(&cache, 10_000..30_000);
    assert!(hit_ratio(&cache, 0..800) > 0.99);
}

#[test]
fn a_new_working_set_displaces_the_old_by_its_fourth_pass() {
    let _alone = alone();
    for length in [2_000, 3_200, 3_800] {
        let cache = with(4_000, 16, Eviction::Adaptive);
        for start in [0, 10_000, 20_000] {
            let pass = || hit_ratio(&cache, start..start + length);
            let passes = [(); 6].map(|()| pass());
            assert!(passes[3] > 0.9 && passes[5] > 0.95, "{length}: {passes:?}");
        }
    }
}

/// The share of hits among entries that are stored now and used once, `lag` keys later.
fn used_once(cache: &Cache<u64, u64, FixedState>, lag: u64, stores_again: bool) -> f64 {
    let is_hit = |&key: &u64| {
        _ = cache.insert(key + lag, 0);
        let is_hit = cache.get(&key).is_found();
        if !is_hit && stores_again {
            _ = cache.insert(key, 0);
        }
        is_hit && key >= 20_000
    };
    (0..30_000).filter(is_hit).count() as f64 / 10_000.0
}

#[test]
fn entries_that_are_used_once_and_later_are_kept_until_then() {
    let _alone = alone();
    for lag in [50, 150, 200] {
        let ratio = used_once(&cache(1_000), lag, true);
        assert!(ratio > 0.9, "{lag}: {ratio}");
    }
    assert_eq!(
        used_once(&with(1_000, 2, Eviction::Recency), 300, false),
        1.0
    );
}

#[test]
fn with_plain_recency_a_new_working_set_hits_from_its_second_pass() {
    let _alone = alone();
    let cache = with(1_000, 1, Eviction::Recency);
    for start in [0, 10_000, 20_000] {
        let passes = [(); 3].map(|()| hit_ratio(&cache, start..start + 900));
        assert_eq!(passes, [0.0, 1.0, 1.0]);
    }
}

#[test]
fn the_small_queue_grows_when_keys_are_used_twice_and_never_again() {
    let _alone = alone();
    let cache = cache(1_000);
    let mut random = fastrand::Rng::with_seed(1);
    let mut pairs = (1_000..).flat_map(|key| [key, key - random.u64(..300)]);
    hit_ratio(&cache, pairs.by_ref().take(30_000));
    let ratio = hit_ratio(&cache, pairs.take(10_000));
    assert!(ratio > 0.48, "{ratio}");
}

#[test]
fn uniform_keys_hit_in_proportion_to_the_room() {
    let _alone = alone();
    let (cache, mut random) = (cache(1_000), fastrand::Rng::with_seed(1));
    let ratio = hit_ratio(&cache, (0..100_000).map(|_| random.u64(..1_250)));
    assert!(ratio > 0.78, "{ratio}");
}

#[test]
fn the_policy_keeps_track_of_entries_through_waves_of_invalidation() {
    let _alone = alone();
    let (cache, mut random) = (cache(600), fastrand::Rng::with_seed(1));
    for wave in 0..30 {
        let invalidations = [0, 3, 8][wave % 3];
        for _ in 0..2_000 {
            let key = random.u64(..1_000);
            match random.u8(..10) {
                roll if roll < invalidations => _ = cache.invalidate(&key),
                9 if key < 100 => _ = cache.insert_pinned(key, key),
                9 => _ = cache.insert(key, key),
                _ => _ = cache.get_or_load(&key, || ok(key)),
            }
        }
        let listed: BTreeSet<u64> = cache.iter().map(|entry| *entry.key()).collect();
        let found = (0..1_000).filter(|key| cache.peek(key).is_found());
        assert!(found.eq(listed.iter().copied()));
        assert_eq!(cache.stats().used, listed.len() as u64);
    }
}
