//! Maps in which every key is present. A write replaces a value.

use nearside_map::{HashMap, WordMap};

use super::Popularity::{Skewed, Uniform};
use super::{Batch, Built, Case, Contender, Family, Site, Subject, Traffic};
use crate::subjects::collect_garbage;
use crate::subjects::maps::{
    Dashmap, Hasher, Map, Ours, Papaya, Replicated, SccIndex, SccMap, ShardedDashmap, Words,
};
use crate::table;

struct Filled<M> {
    map: M,
    keys: u64,
}

impl<M: Map<u64>> Subject for Filled<M> {
    fn batch(&self, traffic: Traffic, _: usize, seed: u64) -> Batch<'_> {
        traffic.drive(
            self.keys,
            seed,
            #[inline(always)]
            |key, is_write| {
                if is_write {
                    self.map.put(key, key);
                    0
                } else {
                    self.map.get(&key).unwrap_or(0)
                }
            },
        )
    }
}

fn fill(site: &Site, keys: u64, map: impl Map<u64> + 'static) -> Built {
    site.fill(keys, &|key| map.put(key, key));
    collect_garbage();
    Ok(Box::new(Filled { map, keys }))
}

fn peer<M: Map<u64> + 'static>(keys: u64) -> Contender {
    Contender::peer(M::NAME, move |site| {
        fill(site, keys, M::with_capacity(keys as usize))
    })
}

pub fn family(keys: u64) -> Family {
    let (room, count) = (keys as usize, table::count(keys as usize));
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
    contenders.extend([
        Contender {
            is_ours: true,
            ..peer::<Replicated<u64>>(keys)
        },
        peer::<Papaya<u64>>(keys),
        peer::<Dashmap<u64>>(keys),
        peer::<ShardedDashmap<u64>>(keys),
        peer::<SccMap<u64>>(keys),
        peer::<SccIndex<u64>>(keys),
    ]);
    let cases = [
        ("map/read", Uniform, 0.0, "uniform keys, no writes"),
        ("map/mixed", Uniform, 0.02, "uniform keys, 2% writes"),
        ("map/skewed", Skewed, 0.1, "skewed keys, 10% writes"),
        ("map/write", Uniform, 0.5, "uniform keys, 50% writes"),
    ];
    let case =
        |(name, keys, writes, what)| Case::new(name, keys, writes, format!("{count} {what}"));
    Family {
        cases: cases.map(case).into(),
        contenders,
        bytes: 400 * room,
        replica_bytes: 40 * room,
    }
}
