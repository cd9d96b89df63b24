//! Large caches as a whole: their memory, and calls that visit every entry.

use std::time::Duration;

use crate::memory::Meter;
use crate::report::{Section, Unit, Value};
use crate::subjects::caches::{self, Nearside, Quick, Subject as Cache};
use crate::subjects::collect_garbage;
use crate::sweep::case::{Built, Case, Contender, Setup, Studied, Suite, once};
use crate::table::count;

pub fn add(suite: &mut Suite, setup: &Setup) {
    let entries = setup.size(1_000_000);
    let case = |name, what| {
        let about = format!("entries visited by {what} of {}", count(entries as usize));
        [Case::new(name, about).threads(&[1]).most_rounds(3).extra()]
    };
    let ours = move |call: fn(&Nearside)| {
        Contender::ours("Cache", move |_| walk(entries, caches::nearside, call))
    };
    let retain = move |call: fn(&Quick)| {
        Contender::peer("quick_cache, retain", move |_| {
            walk(entries, |room| caches::quick(room, None), call)
        })
    };
    let contenders = [
        ours(|cache| _ = cache.invalidate_if(|key| key % 1000 == 0)),
        retain(|cache| cache.retain(|key, _| key % 1000 != 0)),
    ];
    suite.family(
        case("cache/invalidate_if", "invalidating a thousandth"),
        contenders,
    );
    let contenders = [
        ours(Nearside::invalidate_all),
        retain(|cache| cache.retain(|_, _| false)),
    ];
    suite.family(case("cache/invalidate_all", "invalidating all"), contenders);

    let contenders = [
        Contender::ours("Cache, invalidate_tag", move |_| {
            walk(entries, tagged, |cache| _ = cache.invalidate_tag(0))
        }),
        retain(|cache| cache.retain(|key, _| key % 1000 != 0)),
    ];
    suite.family(
        case("cache/invalidate_tag", "dropping one of 1,000 tags"),
        contenders,
    );

    let about = format!("a cache of {} pairs of u64", count(entries as usize));
    suite.study("cache/memory", about, move |_, table| {
        memory(entries, table)
    });
}

fn tagged(room: usize) -> Nearside {
    let builder = Nearside::builder().tags(|key, _| [key % 1000]);
    builder.max_entries(room).build().expect("it has a budget")
}

fn walk<C: Cache + Send + 'static>(entries: u64, new: fn(usize) -> C, call: fn(&C)) -> Built {
    once(move || {
        let cache = new(2 * entries as usize);
        (0..entries).for_each(|key| cache.insert(key));
        move |thread| match thread.index {
            0 => (call(&cache), entries).1,
            _ => 0,
        }
    })
}

/// The memory when the cache has just filled, and the most while three times as many keys follow.
fn footprint(name: &str, entries: u64, new: &dyn Fn() -> Box<dyn Cache>) -> [Value; 3] {
    collect_garbage();
    let (meter, cache) = (Meter::start(), new());
    (0..entries).for_each(|key| cache.insert(key));
    cache.settle();
    let full = meter.bytes();
    let keys = (entries..4 * entries).inspect(|&key| _ = cache.load(key));
    let churning = keys
        .filter(|key| key % 64 == 0)
        .map(|_| meter.bytes())
        .max();
    [name.into(), full.into(), churning.into()]
}

fn memory(entries: u64, table: Section) -> Studied {
    let mut table = table
        .column("cache", "cache", Unit::Text)
        .column("full", "full", Unit::Bytes)
        .column("churning", "most while new keys pass", Unit::Bytes);
    let room = entries as usize;
    table.row(footprint("Cache", entries, &|| {
        Box::new(caches::nearside(room))
    }));
    table.row(footprint("Cache, with a time to live", entries, &|| {
        let builder = Nearside::builder().time_to_live(Duration::from_secs(86_400));
        Box::new(builder.max_entries(room).build().expect("it has a budget"))
    }));
    table.row(footprint("quick_cache", entries, &|| {
        Box::new(caches::quick(room, None))
    }));
    Ok(table)
}
