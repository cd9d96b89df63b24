//! The caches that the tool compares. All hash with foldhash.
//!
//! nearside and the private caches lend a row. quick_cache and moka return a clone of the value,
//! so they hold each row in an `Arc`, as their documentation advises.

use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::fast::RandomState;
use nearside_cache::Lookup;

use super::{Answer, Budget, Entrant, Scope, Subject};
use crate::rounds::available_threads;
use crate::subjects::caches::{self, Quick, Segmented};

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
pub struct Nearside(nearside_cache::Cache<u64, Box<[u8]>, RandomState>);

impl Subject for Nearside {
    const NAME: &'static str = "nearside";
    type Local = ();

    fn new(budget: Budget) -> Self {
        Self(nearside(budget, RandomState::default()))
    }

    #[inline(always)]
    fn get(&self, (): &mut (), key: u64) -> Option<Answer> {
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
    const SCOPE: Scope = Scope::Unbounded;
    type Local = hashbrown::HashMap<u64, Option<Box<[u8]>>, RandomState>;

    fn new(_: Budget) -> Self {
        Self
    }

    #[inline(always)]
    fn get(&self, map: &mut Self::Local, key: u64) -> Option<Answer> {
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

/// An LRU cache for each connection: PostgreSQL's design, with a cap.
#[derive(Debug)]
pub struct PrivateLru(usize);

/// One connection's part of a [`PrivateLru`].
#[derive(Debug)]
pub struct Recent(lru::LruCache<u64, Option<Box<[u8]>>, RandomState>);

impl Default for Recent {
    fn default() -> Self {
        Self(lru::LruCache::unbounded_with_hasher(RandomState::default()))
    }
}

impl Subject for PrivateLru {
    const NAME: &'static str = "private LRU";
    const SCOPE: Scope = Scope::Private;
    type Local = Recent;

    fn new(budget: Budget) -> Self {
        Self(budget.entries)
    }

    #[inline(always)]
    fn get(&self, Recent(cache): &mut Recent, key: u64) -> Option<Answer> {
        cache.get(&key).map(|row| Answer::of(row.as_deref()))
    }

    #[inline]
    fn insert(&self, Recent(cache): &mut Recent, key: u64, row: Option<&[u8]>) {
        if cache.len() == self.0 && !cache.contains(&key) {
            cache.pop_lru();
        }
        cache.put(key, row.map(Box::from));
    }

    #[inline]
    fn invalidate(&self, Recent(cache): &mut Recent, key: u64) {
        cache.pop(&key);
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
        Self(caches::quick(budget.entries, Some(shards)))
    }

    #[inline(always)]
    fn get(&self, (): &mut (), key: u64) -> Option<Answer> {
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
pub struct Moka(Segmented<Option<Arc<[u8]>>>);

impl Subject for Moka {
    const NAME: &'static str = "moka";
    type Local = ();

    fn new(budget: Budget) -> Self {
        // Segments make it faster, while each stays large.
        let segments = (budget.entries / 4096).clamp(1, 16);
        Self(caches::segmented(budget.entries, segments))
    }

    #[inline(always)]
    fn get(&self, (): &mut (), key: u64) -> Option<Answer> {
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
pub(super) fn nearside<V: Send + Sync + 'static, S: BuildHasher + Clone + Send + Sync + 'static>(
    budget: Budget,
    hasher: S,
) -> nearside_cache::Cache<u64, V, S> {
    nearside_cache::Cache::<u64, V>::builder()
        .max_entries(budget.entries - budget.negative)
        .max_negative_entries(budget.negative)
        .hasher(hasher)
        .build()
        .expect("it has a budget")
}
