//! Loads with `String` keys and values.

use std::convert::Infallible;
use std::sync::Arc;

use foldhash::fast::RandomState;

use crate::subjects::{Datum, caches, many_shards, names};
use crate::sweep::Popularity::Skewed;
use crate::sweep::case::{Built, Case, Contender, Setup, Site, Suite, looping};
use crate::table::count;

pub fn add(suite: &mut Suite, setup: &Setup) {
    let keys = setup.size(100_000);
    let (all, room) = (count(keys as usize), keys as usize / 10);
    let about = format!("{all} skewed String keys and values, room for a tenth, loading on a miss");
    let contenders = [
        Contender::ours("Cache", move |site| {
            let builder = nearside_cache::Cache::<String, String>::builder();
            let cache = builder.max_entries(room).build()?;
            loads(site, keys, move |name| {
                let value = cache.get_or_load(name, || Ok::<_, Infallible>(Some(name.clone())));
                value.ok().flatten().map_or(0, |value| value.word())
            })
        }),
        quick::<String>("quick_cache", keys, None),
        quick::<String>("quick_cache, 64 shards", keys, Some(64)),
        quick::<String>("quick_cache, more shards", keys, Some(many_shards())),
        // A hit then clones no string.
        quick::<Arc<str>>("quick_cache, 64 shards, Arc<str>", keys, Some(64)),
        Contender::peer("moka, Arc<str>", move |site| {
            let builder = moka::sync::Cache::<String, Arc<str>>::builder();
            let cache =
                (builder.max_capacity(room as u64)).build_with_hasher(RandomState::default());
            loads(site, keys, move |name| {
                cache.get_with_by_ref(name, || name.as_str().into()).word()
            })
        }),
    ];
    suite.family([Case::new("cache/strings", about).keys(Skewed)], contenders);
}

fn quick<V>(name: &str, keys: u64, shards: Option<usize>) -> Contender
where
    V: Datum + for<'a> From<&'a str>,
{
    Contender::peer(name, move |site| {
        let cache = caches::quick::<String, V>(keys as usize / 10, shards);
        loads(site, keys, move |name| {
            let load = || Ok::<_, Infallible>(name.as_str().into());
            let Ok(value) = cache.get_or_insert_with(name, load);
            value.word()
        })
    })
}

fn loads(site: &Site, keys: u64, load: impl Fn(&String) -> u64 + Sync + 'static) -> Built {
    let names = names(keys);
    site.fill(keys / 10, &|key| _ = load(&names[key as usize]));
    looping((load, names), |(load, names), thread| {
        thread.drive(names.len() as u64, |key, _| load(&names[key as usize]))
    })
}
