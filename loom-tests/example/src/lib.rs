//! Prices behind a cache, and a discount that is published whole. Each change comes in two forms,
//! of which one has a bug that a stress test would seldom meet.

use std::collections::BTreeMap;
use std::convert::Infallible;
#[cfg(not(loom))]
use std::sync::Mutex;

// Under `--cfg loom` nearside changes over by itself. Your own locks and atomics must too.
#[cfg(loom)]
use loom::sync::Mutex;
use nearside::cache::Cache;
use nearside::rcu::Rcu;

pub struct PriceList {
    database: Mutex<BTreeMap<u32, u64>>,
    cache: Cache<u32, u64>,
    discount: Rcu<u64>,
}

impl PriceList {
    pub fn new(prices: BTreeMap<u32, u64>) -> Self {
        Self {
            database: Mutex::new(prices),
            cache: Cache::builder().max_entries(4).build().unwrap(),
            discount: Rcu::new(0),
        }
    }

    pub fn price(&self, item: u32) -> Option<u64> {
        let query = || Ok::<_, Infallible>(self.database.lock().unwrap().get(&item).copied());
        let price = self.cache.get_or_load(&item, query).unwrap()?;
        Some(price.saturating_sub(*self.discount.load()))
    }

    pub fn set_price(&self, item: u32, price: u64) {
        self.database.lock().unwrap().insert(item, price);
        self.cache.invalidate(&item);
    }

    /// A reader between the two steps caches the old price for good.
    pub fn set_price_with_bug(&self, item: u32, price: u64) {
        self.cache.invalidate(&item);
        self.database.lock().unwrap().insert(item, price);
    }

    pub fn add_discount(&self, amount: u64) {
        self.discount.update(|discount| discount + amount);
    }

    /// A writer between the two steps loses its change.
    pub fn add_discount_with_bug(&self, amount: u64) {
        let discount = *self.discount.load();
        self.discount.store(discount + amount);
    }
}
