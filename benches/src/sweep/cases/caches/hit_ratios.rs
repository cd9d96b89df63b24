//! What the cache keeps.

use std::num::NonZeroUsize;

use crate::keys::Keys;
use crate::report::Section;
use crate::subjects::caches::{Subject, moka, nearside, quick};
use crate::sweep::case::{Setup, Studied, Suite};
use crate::sweep::hit_ratios::{HitRatios, NewCache};

const CACHES: [(&str, NewCache); 4] = [
    ("nearside", |entries| uses(nearside(entries))),
    ("quick_cache", |entries| uses(quick(entries, None))),
    ("moka", |entries| uses(moka(entries))),
    ("LRU", |entries| {
        let mut lru = lru::LruCache::new(NonZeroUsize::new(entries).expect("sizes are positive"));
        Box::new(move |key| lru.put(key, ()).is_some())
    }),
];

fn uses(cache: impl Subject + 'static) -> Box<dyn FnMut(u64) -> bool> {
    Box::new(move |key| cache.get_or_insert(key))
}

pub fn add(suite: &mut Suite) {
    let about = "hit ratios on the published traces";
    suite.study("cache/ratio/published", about, |_, table| {
        HitRatios::new(table, &CACHES).published()
    });
    let about = "hit ratios on uniform keys, with room for four fifths";
    suite.study("cache/ratio/uniform", about, uniform);
    let about = "hit ratios in each pass over keys that have all just changed";
    suite.study("cache/ratio/shifting", about, shifting);
}

fn uniform(setup: &Setup, table: Section) -> Studied {
    let mut ratios = HitRatios::new(table, &CACHES);
    for entries in [1_000, 10_000, 100_000].map(|it| setup.size(it) as usize) {
        let keys = Keys::uniform(entries as u64 / 4 * 5, 20 * entries, 1);
        ratios.measure("uniform", keys.as_slice(), 5 * entries, entries);
    }
    Ok(ratios.finish())
}

fn shifting(setup: &Setup, table: Section) -> Studied {
    let (mut ratios, entries) = (HitRatios::new(table, &CACHES), setup.size(10_000));
    let length = entries as usize / 10 * 9;
    let passes = |first: u64, passes| (first..first + length as u64).cycle().take(passes * length);
    for pass in 2..=5 {
        let keys = Vec::from_iter(passes(0, 8).chain(passes(entries, pass)));
        ratios.measure(
            &format!("pass {pass}"),
            &keys,
            keys.len() - length,
            entries as usize,
        );
    }
    Ok(ratios.finish())
}
