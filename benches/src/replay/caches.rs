//! The caches that the tool compares. All hash with foldhash.
//!
//! nearside and the private caches lend a row. quick_cache and moka return a clone of the value,
//! so they hold each row in an `Arc`, as their documentation advises.

use std::sync::Arc;

use foldhash::fast::RandomState;
use moka::sync::SegmentedCache;
use nearside_cache::Lookup;
use quick_cache::UnitWeighter;
use quick_cache::sync::DefaultLifecycle;

use super::{Answer, Budget, Entrant, Subject};
use crate::rounds::available_threads;

/// nearside, then its peers.
#[inline] // Only the programs that call this compile the replay loops.
pub fn lineup() -> [Entrant; 4] {
    [
        Entrant::of::<Nearside>(),
        Entrant::of::<Private>(),
        Entrant::of::<QuickCache>(),
        Entrant::of::<Moka>(),
    ]
}

/// One nearside cache for all connections.
#[derive(Debug)]
pub struct Nearside(nearside_cache::Cache<u64, Box<[u8]>>);

impl Subject for Nearside {
    const NAME: &'static str = "nearside";
    type Local = ();

    fn new(budget: Budget) -> Self {
        Self(nearside(budget))
    }

    #[inline(always)]
    fn get(&self, (): &(), key: u64) -> Option<Answer> {
        match self.0.get(&key) {
            Lookup::Found(row) => Some(Answer::of(Some(&row))),
            Lookup::Absent => Some(Answer::NoRow),
            Lookup::Unknown => None,
        }
    }

    #[inline]
    fn insert(&self, (): &mut (), key: u64, row: Option<&[u8]>) {
        match row {
            Some(row) => _ = self.0.insert(key, row.into()),
            None => _ = self.0.insert_absent(key),
        }
    }

    #[inline]
    fn invalidate(&self, (): &mut (), key: u64) {
        self.0.invalidate(&key);
    }

    fn settle(&self) {
        self.0.flush().expect("no guard is open");
        nearside_numa::raw::trim();
    }
}

/// A hashbrown map for each connection, unbounded like PostgreSQL's catalog cache.
#[derive(Debug)]
pub struct Private;

impl Subject for Private {
    const NAME: &'static str = "private";
    const SHARED: bool = false;
    type Local = hashbrown::HashMap<u64, Option<Box<[u8]>>, RandomState>;

    fn new(_: Budget) -> Self {
        Self
    }

    #[inline(always)]
    fn get(&self, map: &Self::Local, key: u64) -> Option<Answer> {
        map.get(&key).map(|row| Answer::of(row.as_deref()))
    }

    #[inline]
    fn insert(&self, map: &mut Self::Local, key: u64, row: Option<&[u8]>) {
        map.insert(key, row.map(Box::from));
    }

    #[inline]
    fn invalidate(&self, map: &mut Self::Local, key: u64) {
        map.remove(&key);
    }
}

/// One quick_cache for all connections.
#[derive(Debug)]
pub struct QuickCache(Quick<Option<Arc<[u8]>>>);

impl Subject for QuickCache {
    const NAME: &'static str = "quick_cache";
    type Local = ();

    fn new(budget: Budget) -> Self {
        // More shards than its default of four for each CPU make it faster, while each stays large.
        let shards = (budget.entries / 1024).min(64).max(4 * available_threads());
        Self(quick_cache(budget, Some(shards)))
    }

    #[inline(always)]
    fn get(&self, (): &(), key: u64) -> Option<Answer> {
        self.0.get(&key).map(|row| Answer::of(row.as_deref()))
    }

    #[inline]
    fn insert(&self, (): &mut (), key: u64, row: Option<&[u8]>) {
        self.0.insert(key, row.map(Arc::from));
    }

    #[inline]
    fn invalidate(&self, (): &mut (), key: u64) {
        self.0.remove(&key);
    }
}

/// One moka cache for all connections.
#[derive(Debug)]
pub struct Moka(SegmentedCache<u64, Option<Arc<[u8]>>, RandomState>);

impl Subject for Moka {
    const NAME: &'static str = "moka";
    type Local = ();

    fn new(budget: Budget) -> Self {
        // Segments make it faster, while each stays large.
        Self(moka(budget, (budget.entries / 4096).clamp(1, 16)))
    }

    #[inline(always)]
    fn get(&self, (): &(), key: u64) -> Option<Answer> {
        self.0.get(&key).map(|row| Answer::of(row.as_deref()))
    }

    #[inline]
    fn insert(&self, (): &mut (), key: u64, row: Option<&[u8]>) {
        self.0.insert(key, row.map(Arc::from));
    }

    #[inline]
    fn invalidate(&self, (): &mut (), key: u64) {
        self.0.invalidate(&key);
    }

    fn settle(&self) {
        self.0.run_pending_tasks();
    }
}

/// A nearside cache that splits `budget` between rows and negative entries.
pub fn nearside<V: Send + Sync + 'static>(budget: Budget) -> nearside_cache::Cache<u64, V> {
    nearside_cache::Cache::<u64, V>::builder()
        .max_entries(budget.entries - budget.negative)
        .max_negative_entries(budget.negative)
        .build()
        .expect("a budget has room for a row")
}

/// quick_cache's concurrent cache, on foldhash.
pub type Quick<V> = quick_cache::sync::Cache<u64, V, UnitWeighter, RandomState>;

/// A quick_cache of `budget` entries, with its default number of shards or with `shards`.
pub fn quick_cache<V: Clone>(budget: Budget, shards: Option<usize>) -> Quick<V> {
    let mut options = quick_cache::OptionsBuilder::new();
    options
        .estimated_items_capacity(budget.entries)
        .weight_capacity(budget.entries as u64);
    if let Some(shards) = shards {
        options.shards(shards);
    }
    let options = options.build().expect("the capacity is set");
    Quick::with_options(
        options,
        UnitWeighter,
        RandomState::default(),
        DefaultLifecycle::default(),
    )
}

/// A moka cache of `budget` entries, in `segments` independent parts.
pub fn moka<V: Clone + Send + Sync + 'static>(
    budget: Budget,
    segments: usize,
) -> SegmentedCache<u64, V, RandomState> {
    let builder = SegmentedCache::builder(segments).max_capacity(budget.entries as u64);
    builder.build_with_hasher(RandomState::default())
}
