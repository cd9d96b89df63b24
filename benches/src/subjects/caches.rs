//! Bounded caches, and one interface over those whose keys and values are `u64`.

use std::convert::Infallible;
use std::hash::Hash;

use foldhash::fast::RandomState;
use quick_cache::sync::DefaultLifecycle;
use quick_cache::{OptionsBuilder, UnitWeighter};

/// nearside's cache.
pub type Nearside = nearside_cache::Cache<u64, u64>;
/// quick_cache's concurrent cache.
pub type Quick<V = u64, K = u64> = quick_cache::sync::Cache<K, V, UnitWeighter, RandomState>;
/// moka's cache.
pub type Moka<V = u64> = moka::sync::Cache<u64, V, RandomState>;
/// moka's cache in independent parts, which contend less.
pub type Segmented<V = u64> = moka::sync::SegmentedCache<u64, V, RandomState>;

/// A cache of `entries` entries, with default settings.
pub fn nearside(entries: usize) -> Nearside {
    let builder = Nearside::builder().max_entries(entries);
    builder.build().expect("it has a budget")
}

/// A quick_cache of `entries` entries, with its default number of shards or with `shards`.
pub fn quick<K: Hash + Eq, V: Clone>(entries: usize, shards: Option<usize>) -> Quick<V, K> {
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

/// A moka cache of `entries` entries.
pub fn moka<V: Clone + Send + Sync + 'static>(entries: usize) -> Moka<V> {
    let builder = moka::sync::Cache::builder().max_capacity(entries as u64);
    builder.build_with_hasher(RandomState::default())
}

/// A moka cache of `entries` entries, in `segments` parts.
pub fn segmented<V: Clone + Send + Sync + 'static>(
    entries: usize,
    segments: usize,
) -> Segmented<V> {
    let builder = moka::sync::SegmentedCache::builder(segments).max_capacity(entries as u64);
    builder.build_with_hasher(RandomState::default())
}

/// A cache in which each key's value is the key itself.
pub trait Subject: Sync {
    /// Copies the value out.
    fn get(&self, key: u64) -> Option<u64>;

    /// Stores the key.
    fn insert(&self, key: u64);

    /// Removes the key.
    fn invalidate(&self, key: u64);

    /// Finishes the upkeep that it has put off.
    fn settle(&self) {}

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
        _ = self.insert(key, key);
    }

    fn invalidate(&self, key: u64) {
        self.invalidate(&key);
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

    fn invalidate(&self, key: u64) {
        self.remove(&key);
    }

    #[inline(always)]
    fn load(&self, key: u64) -> u64 {
        let Ok(value) = self.get_or_insert_with(&key, || Ok::<_, Infallible>(key));
        value
    }
}

macro_rules! moka_subject {
    ($cache:ty) => {
        impl Subject for $cache {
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

            fn invalidate(&self, key: u64) {
                self.invalidate(&key);
            }

            fn settle(&self) {
                self.run_pending_tasks();
            }
        }
    };
}
moka_subject!(Moka);
moka_subject!(Segmented);
