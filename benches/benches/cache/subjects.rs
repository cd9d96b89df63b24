//! The caches, from `u64` to `u64`. All hash with foldhash.

use std::convert::Infallible;

use foldhash::fast::RandomState;
use quick_cache::sync::DefaultLifecycle;
use quick_cache::{OptionsBuilder, UnitWeighter};

pub type Nearside = nearside_cache::Cache<u64, u64>;
pub type Quick = quick_cache::sync::Cache<u64, u64, UnitWeighter, RandomState>;
pub type Moka = moka::sync::Cache<u64, u64, RandomState>;

pub fn nearside(entries: usize) -> Nearside {
    let builder = Nearside::builder().max_entries(entries);
    builder.build().expect("it has a budget")
}

/// With its default number of shards, or with `shards`.
pub fn quick(entries: usize, shards: Option<usize>) -> Quick {
    let mut options = OptionsBuilder::new();
    options
        .estimated_items_capacity(entries)
        .weight_capacity(entries as u64);
    if let Some(shards) = shards {
        options.shards(shards);
    }
    let options = options.build().expect("it has a capacity");
    Quick::with_options(
        options,
        UnitWeighter,
        RandomState::default(),
        DefaultLifecycle::default(),
    )
}

pub fn moka(entries: usize) -> Moka {
    let builder = moka::sync::Cache::builder().max_capacity(entries as u64);
    builder.build_with_hasher(RandomState::default())
}

pub trait Subject: Sync {
    fn get(&self, key: u64) -> Option<u64>;

    fn insert(&self, key: u64);

    /// Gets the value, with the cache's own way to run one load for a key.
    fn load(&self, key: u64) -> u64;

    /// Inserts on a miss, and says whether it was a hit.
    #[inline]
    fn get_or_insert(&self, key: u64) -> bool {
        let is_hit = self.get(key).is_some();
        if !is_hit {
            self.insert(key);
        }
        is_hit
    }
}

impl Subject for Nearside {
    #[inline(always)]
    fn get(&self, key: u64) -> Option<u64> {
        self.get(&key).found().map(|value| *value)
    }

    #[inline]
    fn insert(&self, key: u64) {
        self.insert(key, key);
    }

    #[inline(always)]
    fn load(&self, key: u64) -> u64 {
        let value = self.get_or_load(&key, || Ok::<_, Infallible>(Some(key)));
        value.ok().flatten().map_or(0, |value| *value)
    }
}

impl Subject for Quick {
    #[inline(always)]
    fn get(&self, key: u64) -> Option<u64> {
        self.get(&key)
    }

    #[inline]
    fn insert(&self, key: u64) {
        self.insert(key, key);
    }

    #[inline(always)]
    fn load(&self, key: u64) -> u64 {
        let Ok(value) = self.get_or_insert_with(&key, || Ok::<_, Infallible>(key));
        value
    }
}

impl Subject for Moka {
    #[inline(always)]
    fn get(&self, key: u64) -> Option<u64> {
        self.get(&key)
    }

    #[inline]
    fn insert(&self, key: u64) {
        self.insert(key, key);
    }

    #[inline(always)]
    fn load(&self, key: u64) -> u64 {
        self.get_with(key, || key)
    }
}
