//! Caches that start with the most popular keys, and load a key when they miss it.

use nearside_numa::Homes;

use super::Popularity::{OneKey, Skewed};
use super::{Batch, Built, Case, Contender, Family, Site, Subject, Traffic};
use crate::rounds::{available_threads, on_cpus};
use crate::subjects::caches::{self, Nearside, Subject as Cache};
use crate::subjects::{collect_garbage, many_shards};
use crate::table;

#[derive(Clone, Copy)]
struct Size {
    /// The keys that are asked for.
    keys: u64,
    /// The entries that a cache may hold.
    room: usize,
}

struct Filled<C> {
    cache: C,
    size: Size,
}

impl<C: Cache> Subject for Filled<C> {
    fn batch(&self, traffic: Traffic, _: usize, seed: u64) -> Batch<'_> {
        let (cache, Size { keys, room }) = (&self.cache, self.size);
        if keys > room as u64 {
            return traffic.drive(keys, seed, |key, _| cache.load(key));
        }
        traffic.drive(
            keys,
            seed,
            // A small shard can overflow although the cache has room.
            #[inline(always)]
            |key, _| cache.get(key).unwrap_or_else(|| reload(cache, key)),
        )
    }
}

#[cold]
fn reload(cache: &impl Cache, key: u64) -> u64 {
    cache.load(key)
}

fn fill(site: &Site, size: Size, cache: impl Cache + 'static) -> Built {
    let held = size.keys.min(size.room as u64);
    site.fill(held, &|key| cache.insert(key));
    // A replicated cache copies an entry to a node at that node's first hit. The nodes take
    // turns, because a hit that finds the shard locked makes no copy.
    for cpu in site.layout.one_on_each_node() {
        if site.stop.reason().is_none() {
            on_cpus(&[cpu], |_| (0..held).for_each(|key| _ = cache.get(key)));
        }
    }
    cache.settle();
    collect_garbage();
    Ok(Box::new(Filled { cache, size }))
}

fn family(size: Size, cases: Vec<Case>) -> Family {
    let room = size.room;
    let mut all = Vec::from(Contender::placed("Cache", move |site, placement| {
        let builder = Nearside::builder().max_entries(room).placement(placement);
        fill(site, size, builder.build()?)
    }));
    all.extend([
        Contender::ours("Cache, replicated", move |site| {
            // Each entry is charged once for each node.
            let builder = Nearside::builder().max_entries(room * Homes::default().nodes().len());
            fill(site, size, builder.replicated().build()?)
        }),
        Contender::peer("quick_cache", move |site| {
            fill(site, size, caches::quick(room, None))
        }),
        Contender::peer("quick_cache, more shards", move |site| {
            fill(site, size, caches::quick(room, Some(many_shards())))
        }),
        Contender::peer("moka", move |site| fill(site, size, caches::moka(room))),
        Contender::peer("moka, segmented", move |site| {
            let segments = available_threads().max(16).min(room.div_ceil(256));
            fill(site, size, caches::segmented(room, segments))
        }),
    ]);
    let held = room.min(size.keys as usize);
    Family {
        cases,
        contenders: all,
        bytes: 1000 * held,
        replica_bytes: 100 * held,
    }
}

pub fn hits(keys: u64) -> Family {
    let about = format!("hits on {} skewed keys", table::count(keys as usize));
    let cases = vec![
        Case::new("cache/hit", Skewed, 0.0, about),
        Case::new("cache/hot-key", OneKey, 0.0, "hits on one key".to_owned()),
    ];
    let room = 2 * keys as usize;
    family(Size { keys, room }, cases)
}

pub fn loads(entries: u64) -> Family {
    let (keys, room) = (10 * entries, entries as usize);
    let count = table::count(keys as usize);
    let about = format!("{count} skewed keys, room for a tenth, loading on a miss");
    let case = Case::new("cache/load", Skewed, 0.0, about);
    family(Size { keys, room }, vec![case])
}
