//! Maps whose keys stay the same. A write replaces a value.

use nearside_map::{HashMap, WordMap};

use crate::subjects::maps::{Hasher, Map, Ours, Replicated, Unpinned, Words};
use crate::subjects::{collect_garbage, names};
use crate::sweep::Popularity::{Fresh, Skewed};
use crate::sweep::case::{Built, Case, Contender, Roles, Setup, Site, Suite, looping};
use crate::table::count;

/// The sizes of the grids, with their labels.
pub const SIZES: [(&str, u64); 3] = [("1k", 1_000), ("100k", 100_000), ("4M", 4_000_000)];

pub fn add(suite: &mut Suite, setup: &Setup) {
    placements(suite, setup.keys);
    for (label, keys) in SIZES {
        grid(suite, label, setup.size(keys));
    }
    strings(suite, setup.size(100_000));
}

fn placements(suite: &mut Suite, keys: u64) {
    let room = keys as usize;
    let mut contenders = Vec::new();
    contenders.extend(Contender::placed(Ours::<u64>::NAME, move |site, place| {
        let builder = HashMap::<u64, u64>::builder().capacity(room);
        let builder = builder.hasher(Hasher::default()).placement(place);
        fill(site, keys, builder.build()?)
    }));
    contenders.extend(Contender::placed(Words::NAME, move |site, place| {
        let builder = WordMap::<u64, u64>::builder().capacity(room);
        let builder = builder.hasher(Hasher::default()).placement(place);
        fill(site, keys, builder.build()?)
    }));
    contenders.push(contender!(ours, numbers::<Replicated<u64>>(keys)));
    contenders.extend(peers!(numbers::<u64>(keys)));
    let case = |name, what| Case::new(name, format!("{} {what}", count(room)));
    let skewed = case("map/skewed", "skewed keys, 10% writes").alias("workload/zipf");
    let cases = [
        case("map/read", "uniform keys, no writes"),
        case("map/mixed", "uniform keys, 2% writes").writes(0.02),
        skewed.keys(Skewed).writes(0.1),
        case("map/write", "uniform keys, 50% writes").writes(0.5),
    ];
    let family = suite.family(cases, contenders);
    (family.bytes, family.replica_bytes) = (400 * room, 40 * room);
}

fn grid(suite: &mut Suite, label: &str, keys: u64) {
    let all = format!("{} uniform keys", count(keys as usize));
    let cell = |percent: u32| {
        let name = format!("map/grid/{label}/{percent}%");
        let case = Case::new(name, format!("{all}, {percent}% writes"));
        case.writes(f64::from(percent) / 100.0).extra()
    };
    let mut cases = Vec::from([0, 2, 10, 50].map(cell));
    if label == "100k" {
        let absent = Case::new("map/absent", format!("lookups that miss {all}"));
        let bystander = format!("threads that only compute, while one overwrites {all}");
        let bystander = Case::new("map/bystander", bystander).roles(Roles::Bystanders);
        let crowded = Case::new("map/crowded", format!("{all}, 10% writes"));
        cases.extend([
            absent.keys(Fresh).alias("workload/absent").extra(),
            bystander.writes(1.0),
            crowded.writes(0.1).crowded(),
        ]);
    }
    let ours = [
        contender!(ours, numbers::<Ours<u64>>(keys)),
        contender!(ours, numbers::<Unpinned<Ours<u64>>>(keys)),
        contender!(ours, numbers::<Words>(keys)),
    ];
    let contenders = ours.into_iter().chain(peers!(numbers::<u64>(keys)));
    suite.family(cases, contenders).bytes = 350 * keys as usize;
}

/// A map of `keys` numbers, under the case's traffic.
pub fn numbers<M: Map<u64> + 'static>(site: &Site, keys: u64) -> Built {
    fill(site, keys, M::with_capacity(keys as usize))
}

fn fill(site: &Site, keys: u64, map: impl Map<u64> + 'static) -> Built {
    site.fill(keys, &|key| map.put(key, key));
    collect_garbage();
    looping((map, keys), |(map, keys), thread| {
        thread.drive(
            *keys,
            #[inline(always)]
            |key, is_write| {
                if is_write {
                    map.put(key, key);
                    0
                } else {
                    map.get(&key).unwrap_or(0)
                }
            },
        )
    })
}

fn strings(suite: &mut Suite, keys: u64) {
    let all = count(keys as usize);
    let about = format!("{all} uniform String keys and values, 10% writes");
    let case = Case::new("map/strings", about).alias("workload/strings");
    let ours = [contender!(ours, named::<Ours<String>>(keys))];
    let contenders = ours.into_iter().chain(peers!(named::<String>(keys)));
    suite.family([case.writes(0.1)], contenders);
}

fn named<M: Map<String> + 'static>(site: &Site, keys: u64) -> Built {
    let (names, map) = (names(keys), M::with_capacity(keys as usize));
    let name = |key: u64| names[key as usize].clone();
    site.fill(keys, &|key| map.put(name(key), name(key)));
    collect_garbage();
    looping((map, names), |(map, names), thread| {
        thread.drive(names.len() as u64, |key, is_write| {
            let name = &names[key as usize];
            if is_write {
                map.put(name.clone(), name.clone());
                0
            } else {
                map.get(name).unwrap_or(0)
            }
        })
    })
}
