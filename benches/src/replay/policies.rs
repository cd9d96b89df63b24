//! Which lookups hit, for each eviction policy: one connection, from an empty cache.
//!
//! The caches are the real ones with default settings, but they hold each row's stamp and size in
//! its place. Their hashes have a fixed seed, so the same trace always gives the same figures.

use std::cell::Cell;
use std::collections::BTreeSet;

use foldhash::fast::FixedState;
use nearside_cache::Lookup;
use quick_cache::UnitWeighter;
use quick_cache::sync::DefaultLifecycle;

use super::script::{Kind, Script};
use super::{Answer, Budget, WrongAnswer, caches};

/// Returns the number of hits.
pub(super) type Pass = fn(&Script, Budget) -> Result<usize, WrongAnswer>;

/// The policies' names, in the order of a [`Point`](super::Point)'s ratios.
pub const POLICIES: [&str; 5] = ["nearside", "quick_cache", "moka", "LRU", "optimum"];
pub(super) const PASSES: [Pass; 5] = [nearside, quick_cache, moka, lru, optimum];

const HASHER: FixedState = FixedState::with_seed(0);

fn pass<C>(
    script: &Script,
    mut cache: C,
    get: impl Fn(&mut C, u64) -> Option<Answer>,
    insert: impl Fn(&mut C, u64, Answer),
    invalidate: impl Fn(&mut C, u64),
) -> Result<usize, WrongAnswer> {
    let mut hits = 0;
    for (event, step) in script.events().iter().enumerate() {
        let key = step.key(0);
        if step.kind == Kind::Invalidate {
            invalidate(&mut cache, key);
            continue;
        }
        let expected = step.answer(key);
        let is_lookup = step.kind != Kind::Write;
        match is_lookup.then(|| get(&mut cache, key)).flatten() {
            Some(found) => hits += expected.check(found, event).map(|()| 1)?,
            None => insert(&mut cache, key, expected),
        }
    }
    Ok(hits)
}

fn nearside(script: &Script, budget: Budget) -> Result<usize, WrongAnswer> {
    pass(
        script,
        caches::nearside(budget, HASHER),
        |cache, key| match cache.get(&key) {
            Lookup::Found(row) => Some(*row),
            Lookup::Absent => Some(Answer::NoRow),
            Lookup::Unknown => None,
        },
        |cache, key, answer| match answer {
            Answer::NoRow => _ = cache.insert_absent(key),
            row => _ = cache.insert(key, row),
        },
        |cache, key| _ = cache.invalidate(&key),
    )
}

fn quick_cache(script: &Script, Budget { entries, .. }: Budget) -> Result<usize, WrongAnswer> {
    let lifecycle = DefaultLifecycle::default();
    pass(
        script,
        quick_cache::sync::Cache::with(entries, entries as u64, UnitWeighter, HASHER, lifecycle),
        |cache, key| cache.get(&key),
        |cache, key, answer| cache.insert(key, answer),
        |cache, key| _ = cache.remove(&key),
    )
}

fn moka(script: &Script, budget: Budget) -> Result<usize, WrongAnswer> {
    let builder = moka::sync::Cache::builder().max_capacity(budget.entries as u64);
    // moka evicts after every 64 writes, and meanwhile exceeds its size. A small cache is made to
    // evict sooner, or its size would mean nothing.
    let (batch, writes) = ((budget.entries / 10).max(1), Cell::new(0));
    let wrote = |cache: &moka::sync::Cache<u64, Answer, FixedState>| {
        writes.update(|writes| writes + 1);
        if batch < 64 && writes.get() % batch == 0 {
            cache.run_pending_tasks();
        }
    };
    pass(
        script,
        builder.build_with_hasher(HASHER),
        |cache, key| cache.get(&key),
        |cache, key, answer| {
            cache.insert(key, answer);
            wrote(cache);
        },
        |cache, key| {
            if cache.remove(&key).is_some() {
                wrote(cache);
            }
        },
    )
}

fn lru(script: &Script, budget: Budget) -> Result<usize, WrongAnswer> {
    pass(
        script,
        lru::LruCache::unbounded_with_hasher(HASHER),
        |cache, key| cache.get(&key).copied(),
        |cache, key, answer| {
            if cache.len() == budget.entries && !cache.contains(&key) {
                cache.pop_lru();
            }
            cache.put(key, answer);
        },
        |cache, key| _ = cache.pop(&key),
    )
}

/// Belady's rule: drop the entry whose next lookup is farthest away. That may be the new one,
/// since real caches may refuse an entry too. So no cache of this size has more hits.
fn optimum(script: &Script, budget: Budget) -> Result<usize, WrongAnswer> {
    // A key's next lookup, unless a write or an invalidation comes first.
    const NEVER: u32 = u32::MAX;
    let events = script.events();
    let (mut upcoming, mut next) = (vec![NEVER; script.ids()], vec![NEVER; events.len()]);
    for (event, step) in events.iter().enumerate().rev() {
        let upcoming = &mut upcoming[step.id as usize];
        match step.kind {
            Kind::Invalidate => *upcoming = NEVER,
            Kind::Write => next[event] = std::mem::replace(upcoming, NEVER),
            Kind::Row | Kind::NoRow => next[event] = std::mem::replace(upcoming, event as u32),
        }
    }
    // An entry stands in the cache as the lookup that it is being kept for.
    let (mut awaited, mut hits) = (BTreeSet::new(), 0);
    for (event, next) in (0..).zip(next) {
        if awaited.first() == Some(&event) {
            awaited.pop_first();
            hits += 1;
        }
        if next != NEVER && awaited.insert(next) && awaited.len() > budget.entries {
            awaited.pop_last();
        }
    }
    Ok(hits)
}
