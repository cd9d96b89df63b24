//! Caches that start with the most popular keys, and load a key when they miss it.

use std::time::Duration;

use nearside_numa::Homes;

use crate::rounds::{available_threads, on_cpus};
use crate::subjects::caches::{self, Nearside, Subject as Cache};
use crate::subjects::{collect_garbage, many_shards};
use crate::sweep::Popularity::{Fresh, OneKey, Skewed};
use crate::sweep::case::{Built, Case, Contender, Roles, Setup, Site, Suite, looping};
use crate::table::count;

/// What an operation calls.
#[derive(Clone, Copy)]
pub enum Call {
    Get,
    Load,
    /// The same from a second call site, which the compiler may treat otherwise. A write invalidates.
    LoadOrInvalidate,
    /// It may load a key twice at once, and may store a stale answer.
    GetThenInsert,
}

#[derive(Clone, Copy)]
pub struct Shape {
    /// The keys that are asked for.
    pub keys: u64,
    /// The entries that a cache may hold.
    pub room: usize,
    pub call: Call,
    /// Whether other keys pass through first.
    pub is_churned: bool,
}

impl Shape {
    /// With room to spare, hardly any shard of a peer overflows.
    pub fn all_fit(keys: u64, call: Call) -> Self {
        let room = 2 * keys as usize;
        Self {
            keys,
            room,
            call,
            is_churned: false,
        }
    }

    pub fn a_tenth_fits(keys: u64) -> Self {
        let (room, call) = (keys as usize / 10, Call::Load);
        Self {
            keys,
            room,
            call,
            is_churned: false,
        }
    }

    fn calling(self, call: Call) -> Self {
        Self { call, ..self }
    }

    fn held(self) -> usize {
        self.room.min(self.keys as usize)
    }
}

pub fn add(suite: &mut Suite, setup: &Setup) {
    let skewed = |keys: u64| format!("{} skewed keys", count(keys as usize));
    let (keys, loads) = (setup.keys / 10, "room for a tenth, loading on a miss");
    let hit = Case::new("cache/hit", format!("hits on {}", skewed(keys)));
    let hot_key = Case::new("cache/hot-key", "hits on one key").keys(OneKey);
    let cases = [hit.keys(Skewed).alias("speed/hits"), hot_key];
    placements(suite, cases, Shape::all_fit(keys, Call::Get));
    let load = Case::new("cache/load", format!("{}, {loads}", skewed(10 * keys)));
    placements(suite, [load.keys(Skewed)], Shape::a_tenth_fits(10 * keys));

    let keys = setup.size(100_000);
    let case = |name, what| Case::new(name, format!("{}, {what}", skewed(keys))).keys(Skewed);
    let all_fit = case("cache/speed/all-fit", "`get_or_load` with room for all");
    suite.family([all_fit.extra()], lineup(Shape::all_fit(keys, Call::Load)));

    let invalidate = case("cache/invalidate", "loading on a miss, 1% invalidations");
    let shape = Shape::all_fit(keys, Call::LoadOrInvalidate);
    suite.family([invalidate.writes(0.01)], lineup(shape));

    let shape = Shape::a_tenth_fits(keys);
    let plain = shape.calling(Call::GetThenInsert);
    let yardsticks = [
        Contender::yardstick("Cache, get then insert", move |site| {
            fill(site, plain, caches::nearside(plain.room))
        }),
        Contender::yardstick("quick_cache, get then insert", move |site| {
            fill(site, plain, caches::quick(plain.room, Some(64)))
        }),
    ];
    let contenders = lineup(shape).into_iter().chain(yardsticks);
    suite.family([case("cache/speed/loads", loads).extra()], contenders);
    suite.family([case("cache/crowded", loads).crowded()], lineup(shape));

    let calls = case(
        "cache/speed/calls",
        "hits through other calls than a plain `get`",
    );
    suite.family([calls.extra()], ways_to_hit(keys));

    for (label, entries) in [("10k", 10_000), ("100k", 100_000), ("1M", 1_000_000)] {
        let shape = Shape {
            is_churned: true,
            ..Shape::a_tenth_fits(10 * setup.size(entries))
        };
        let about = format!("loads of new keys into {} entries", count(shape.room));
        let name = format!("cache/speed/evictions/{label}");
        let cases = if label == "100k" {
            let bystander = format!("threads that only compute, beside one thread's {about}");
            let bystander = Case::new("cache/bystander", bystander).roles(Roles::Bystanders);
            vec![Case::new("cache/fresh", about).alias(name), bystander]
        } else {
            vec![Case::new(name, about).extra()]
        };
        let cases = cases.into_iter().map(|case| case.keys(Fresh));
        suite.family(cases, lineup(shape)).bytes = 1000 * shape.room;
    }
}

pub fn fill(site: &Site, shape: Shape, cache: impl Cache + 'static) -> Built {
    let held = shape.held() as u64;
    // That brings the ghosts and the table to their steady state.
    if shape.is_churned {
        site.fill(3 * held, &|key| _ = cache.load(!key));
    }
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
    looping((cache, shape), |(cache, shape), thread| match shape.call {
        Call::Get => thread.drive(
            shape.keys,
            // A small shard can overflow although the cache has room.
            #[inline(always)]
            |key, _| cache.get(key).unwrap_or_else(|| reload(cache, key)),
        ),
        Call::Load => thread.drive(shape.keys, |key, _| cache.load(key)),
        Call::LoadOrInvalidate => thread.drive(shape.keys, |key, is_write| {
            if is_write {
                cache.invalidate(key);
                0
            } else {
                cache.load(key)
            }
        }),
        Call::GetThenInsert => thread.drive(shape.keys, |key, _| cache.get_or_insert(key).into()),
    })
}

#[cold]
fn reload(cache: &impl Cache, key: u64) -> u64 {
    cache.load(key)
}

fn peers(shape: Shape) -> [Contender; 5] {
    let room = shape.room;
    let quick = |name, shards| {
        Contender::peer(name, move |site| {
            fill(site, shape, caches::quick(room, shards))
        })
    };
    [
        quick("quick_cache", None),
        quick("quick_cache, 64 shards", Some(64)),
        quick("quick_cache, more shards", Some(many_shards())),
        Contender::peer("moka", move |site| fill(site, shape, caches::moka(room))),
        Contender::peer("moka, segmented", move |site| {
            let segments = available_threads().max(16).min(room.div_ceil(256));
            fill(site, shape, caches::segmented(room, segments))
        }),
    ]
}

fn ours(name: &str, shape: Shape) -> Contender {
    Contender::ours(name, move |site| {
        fill(site, shape, caches::nearside(shape.room))
    })
}

fn lineup(shape: Shape) -> Vec<Contender> {
    Vec::from_iter([ours("Cache", shape)].into_iter().chain(peers(shape)))
}

fn placements(suite: &mut Suite, cases: impl IntoIterator<Item = Case>, shape: Shape) {
    let room = shape.room;
    let mut all = Vec::from(Contender::placed("Cache", move |site, placement| {
        let builder = Nearside::builder().max_entries(room).placement(placement);
        fill(site, shape, builder.build()?)
    }));
    all.push(Contender::ours("Cache, replicated", move |site| {
        // Each entry is charged once for each node.
        let builder = Nearside::builder().max_entries(room * Homes::default().nodes().len());
        fill(site, shape, builder.replicated().build()?)
    }));
    all.extend(peers(shape));
    let family = suite.family(cases, all);
    (family.bytes, family.replica_bytes) = (1000 * shape.held(), 100 * shape.held());
}

fn ways_to_hit(keys: u64) -> [Contender; 4] {
    let shape = Shape::all_fit(keys, Call::Get);
    [
        Contender::peer("get", move |site| {
            fill(site, shape, caches::nearside(shape.room))
        }),
        ours("get_or_load", shape.calling(Call::Load)),
        ours(
            "get_or_load, elsewhere",
            shape.calling(Call::LoadOrInvalidate),
        ),
        Contender::ours("get, with a time to live", move |site| {
            let builder = Nearside::builder().max_entries(shape.room);
            fill(
                site,
                shape,
                builder.time_to_live(Duration::from_secs(86_400)).build()?,
            )
        }),
    ]
}
