//! Entries with a time to live.

use std::time::{Duration, Instant};

use foldhash::fast::RandomState;

use super::lookups::{Call, Shape, fill};
use crate::subjects::caches::{self, Nearside};
use crate::subjects::many_shards;
use crate::sweep::Popularity::Skewed;
use crate::sweep::case::{Built, Case, Contender, Setup, Site, Suite, looping};
use crate::table::count;

pub fn add(suite: &mut Suite, setup: &Setup) {
    let shape = Shape::all_fit(setup.size(100_000), Call::Load);
    let lives = [
        ("cache/ttl", "a day", Duration::from_secs(86_400)),
        ("cache/expiry", "5 ms", Duration::from_millis(5)),
    ];
    for (name, words, life) in lives {
        let keys = count(shape.keys as usize);
        let about = format!("{keys} skewed keys that live for {words}, loading on a miss");
        let contenders = [
            Contender::ours("Cache", move |site| {
                let builder = Nearside::builder().max_entries(shape.room);
                fill(site, shape, builder.time_to_live(life).build()?)
            }),
            Contender::peer("moka", move |site| {
                let builder = moka::sync::Cache::builder().max_capacity(shape.room as u64);
                let cache = builder.time_to_live(life);
                fill(site, shape, cache.build_with_hasher(RandomState::default()))
            }),
            Contender::peer("quick_cache, with deadlines", move |site| {
                with_deadlines(site, shape, life)
            }),
        ];
        suite.family([Case::new(name, about).keys(Skewed)], contenders);
    }
}

/// quick_cache has no expiry, so its users keep a deadline in the value.
fn with_deadlines(site: &Site, Shape { keys, room, .. }: Shape, life: Duration) -> Built {
    let cache = caches::quick(room, Some(many_shards()));
    site.fill(keys, &|key| cache.insert(key, (key, Instant::now() + life)));
    looping((cache, keys, life), |(cache, keys, life), thread| {
        thread.drive(*keys, |key, _| match (cache.get(&key), Instant::now()) {
            (Some((value, deadline)), now) if now < deadline => value,
            (_, now) => (cache.insert(key, (key, now + *life)), key).1,
        })
    })
}
