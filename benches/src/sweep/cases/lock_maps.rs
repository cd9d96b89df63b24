//! Maps of counters. A write increments one in place, as dashmap's `entry` does.

use super::maps::steady::SIZES;
use crate::subjects::collect_garbage;
use crate::subjects::maps::{Dashmap, Hasher, Map, Ours, Papaya, SccMap, ShardedDashmap};
use crate::sweep::Popularity::OneKey;
use crate::sweep::case::{Built, Case, Contender, Setup, Site, Suite, looping};
use crate::table::count;

trait Counters: Map<u64> + 'static {
    /// Adds one to the key's value, which starts at zero.
    fn increment(&self, key: u64);
}

type Locking = nearside_map::LockMap<u64, u64, Hasher>;

impl Map<u64> for Locking {
    const NAME: &str = "LockMap";

    fn with_capacity(capacity: usize) -> Self {
        Self::with_capacity_and_hasher(capacity, Hasher::default())
    }

    #[inline(always)]
    fn get(&self, key: &u64) -> Option<u64> {
        self.get(key).map(|value| *value)
    }

    #[inline(always)]
    fn put(&self, key: u64, value: u64) {
        self.insert(key, value);
    }

    #[inline(always)]
    fn remove(&self, key: &u64) {
        self.remove(key);
    }

    fn clear(&self) {
        self.clear();
    }
}

impl Counters for Locking {
    #[inline(always)]
    fn increment(&self, key: u64) {
        *self.entry(key).or_insert(0) += 1;
    }
}

impl Counters for Ours<u64> {
    #[inline(always)]
    fn increment(&self, key: u64) {
        self.pin().update_or_insert(key, |count| count + 1, 1);
    }
}

impl Counters for Papaya<u64> {
    #[inline(always)]
    fn increment(&self, key: u64) {
        self.pin().update_or_insert(key, |count| count + 1, 1);
    }
}

impl Counters for Dashmap<u64> {
    #[inline(always)]
    fn increment(&self, key: u64) {
        *self.entry(key).or_insert(0) += 1;
    }
}

impl Counters for ShardedDashmap<u64> {
    #[inline(always)]
    fn increment(&self, key: u64) {
        self.0.increment(key);
    }
}

impl Counters for SccMap<u64> {
    #[inline(always)]
    fn increment(&self, key: u64) {
        *self.entry_sync(key).or_insert(0).get_mut() += 1;
    }
}

pub fn add(suite: &mut Suite, setup: &Setup) {
    for (label, keys) in SIZES {
        let keys = setup.size(keys);
        let cell = |percent: u32| {
            let all = count(keys as usize);
            let about = format!("{all} uniform keys, {percent}% increments");
            let case = Case::new(format!("lockmap/counters/{label}/{percent}%"), about);
            match (label, percent) {
                ("100k", 10 | 100) => case,
                _ => case.extra(),
            }
            .writes(f64::from(percent) / 100.0)
        };
        let mut cases = Vec::from([0, 10, 50, 100].map(cell));
        if label == "1k" {
            cases.push(Case::new("lockmap/hot-key", "reads of one key").keys(OneKey));
        }
        let contenders = [
            Contender::ours(Locking::NAME, counters::<Locking>(keys)),
            Contender::ours(Ours::<u64>::NAME, counters::<Ours<u64>>(keys)),
            peer::<Papaya<u64>>(keys),
            peer::<Dashmap<u64>>(keys),
            peer::<ShardedDashmap<u64>>(keys),
            peer::<SccMap<u64>>(keys),
        ];
        suite.family(cases, contenders).bytes = 300 * keys as usize;
    }
}

fn peer<M: Counters>(keys: u64) -> Contender {
    Contender::peer(M::NAME, counters::<M>(keys))
}

fn counters<M: Counters>(keys: u64) -> impl Fn(&Site) -> Built {
    move |site| {
        let map = M::with_capacity(keys as usize);
        site.fill(keys, &|key| map.put(key, 0));
        collect_garbage();
        looping((map, keys), |(map, keys), thread| {
            thread.drive(
                *keys,
                #[inline(always)]
                |key, is_write| {
                    if is_write {
                        map.increment(key);
                        0
                    } else {
                        map.get(&key).unwrap_or(0)
                    }
                },
            )
        })
    }
}
