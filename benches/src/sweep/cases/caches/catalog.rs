//! Hits on the lookups of read-only pgbench. Every one reads its value.

use std::hint::black_box;
use std::sync::{Arc, LazyLock};

use foldhash::fast::RandomState;
use hashbrown::HashMap;
use nearside_cache::Lookup;

use crate::keys::Keys;
use crate::subjects::{Datum, caches};
use crate::sweep::case::{Built, Case, Contender, Suite, looping};
use crate::trace::{Action, embedded};

const ENTRIES: usize = 65_536;
/// The part of them that nearside keeps for negative entries.
const NEGATIVE: usize = 16_384;
const ALL_HIT: &str = "every key was inserted and the cache is far from full";

/// The trace's lookups, and each key's last answer: the size of its row, if it has one.
static TRACE: LazyLock<(Keys, HashMap<u64, Option<u32>>)> = LazyLock::new(|| {
    let trace = embedded::PGBENCH_SELECT.load();
    let answers = trace.events.iter().map(|event| match event.action {
        Action::Row(bytes) => (event.key, Some(bytes)),
        _ => (event.key, None),
    });
    (trace.keys().collect(), answers.collect())
});

pub fn add(suite: &mut Suite) {
    let case = |name, values| [Case::new(name, format!("hits, with {values}")).extra()];
    let rows = lineup::<Box<[u8]>, Arc<[u8]>>(row, row);
    suite.family(case("catalog/pgbench-select/rows", "catalog rows"), rows);
    let words = lineup::<u64, u64>(u64::from, u64::from);
    suite.family(
        case("catalog/pgbench-select/words", "values of 8 bytes"),
        words,
    );
}

fn row<P: From<Vec<u8>>>(bytes: u32) -> P {
    vec![1; bytes as usize].into()
}

fn answers<V>(make: fn(u32) -> V) -> impl Iterator<Item = (u64, Option<V>)> {
    (TRACE.1.iter()).map(move |(&key, bytes)| (key, bytes.map(make)))
}

/// nearside lends its values, of type `L`. The peers clone theirs, of type `C`.
fn lineup<L: Datum, C: Datum>(lent: fn(u32) -> L, cloned: fn(u32) -> C) -> [Contender; 7] {
    let read = |hit: Option<Option<C>>| hit.expect(ALL_HIT).as_ref().map_or(0, C::word);
    let quick = |name, shards| {
        Contender::peer(name, move |_| {
            let cache = caches::quick(ENTRIES, shards);
            answers(cloned).for_each(|(key, value)| cache.insert(key, value));
            hits(move |key| read(cache.get(key)))
        })
    };
    [
        Contender::ours("Cache", move |_| ours(lent)),
        quick("quick_cache", None),
        quick("quick_cache, 64 shards", Some(64)),
        quick("quick_cache, 1024 shards", Some(1024)),
        Contender::peer("moka", move |_| {
            let cache = caches::moka(ENTRIES);
            answers(cloned).for_each(|(key, value)| cache.insert(key, value));
            cache.run_pending_tasks();
            hits(move |key| read(cache.get(key)))
        }),
        Contender::peer("moka, segmented", move |_| {
            let cache = caches::segmented(ENTRIES, 16);
            answers(cloned).for_each(|(key, value)| cache.insert(key, value));
            cache.run_pending_tasks();
            hits(move |key| read(cache.get(key)))
        }),
        Contender::yardstick("read-only hashbrown", move |_| {
            let map = HashMap::<_, _, RandomState>::from_iter(answers(lent));
            hits(move |key| map[key].as_ref().map_or(0, L::word))
        }),
    ]
}

fn ours<V: Datum>(make: fn(u32) -> V) -> Built {
    let builder = nearside_cache::Cache::<u64, V>::builder().max_entries(ENTRIES - NEGATIVE);
    let cache = builder.max_negative_entries(NEGATIVE).build()?;
    for (key, value) in answers(make) {
        match value {
            Some(value) => _ = cache.insert(key, value),
            None => _ = cache.insert_absent(key),
        }
    }
    hits(move |key| match cache.get(key) {
        Lookup::Found(value) => value.word(),
        Lookup::Absent => 0,
        Lookup::Unknown => panic!("{ALL_HIT}"),
    })
}

fn hits(hit: impl Fn(&u64) -> u64 + Sync + 'static) -> Built {
    looping(hit, |hit, thread| {
        let mut cursor = crossbeam_utils::CachePadded::new(TRACE.0.cursor(thread.index));
        Box::new(move |mut left| {
            while left > 0 {
                let keys = cursor.next_batch(left as usize);
                black_box(keys.iter().map(hit).sum::<u64>());
                left -= keys.len() as u64;
            }
        })
    })
}
