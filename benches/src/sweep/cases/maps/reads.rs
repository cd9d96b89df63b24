//! Reads, one by one and in batches, beside maps that allow one writer or none.

use std::hint::black_box;

use super::steady::{SIZES, numbers};
use crate::rounds::Batch;
use crate::subjects::maps::{Hasher, Map, Ours, Words};
use crate::sweep::case::{Built, Case, Contender, Setup, Suite, Thread, looping};
use crate::table::count;

const BATCH: usize = 1024;

pub fn add(suite: &mut Suite, setup: &Setup) {
    for (label, keys) in SIZES {
        let keys = setup.size(keys);
        let about = format!("{} uniform keys, no writes", count(keys as usize));
        let case = Case::new(format!("map/reads/{label}"), about).extra();
        let contenders = [
            contender!(ours, numbers::<Ours<u64>>(keys)).against("hashbrown"),
            contender!(ours, numbers::<Words>(keys)).against("hashbrown"),
            Contender::ours("HashMap, get_many", move |_| many(keys)).against("HashMap"),
            Contender::ours("WordMap, get_many", move |_| many_words(keys)).against("WordMap"),
            Contender::yardstick("hashbrown", move |_| hashbrown(keys)),
            Contender::yardstick("horde", move |_| horde(keys)),
        ];
        suite.family([case], contenders).bytes = 250 * keys as usize;
    }
}

fn filled<M: Map<u64>>(keys: u64) -> (M, u64) {
    (M::filled((0..keys as usize).map(|key| key as u64)), keys)
}

/// Draws keys ahead, and hands them to `look_up` together.
fn batched<'a>(thread: Thread, keys: u64, look_up: impl Fn(&[u64]) -> u64 + 'a) -> Batch<'a> {
    let mut drawn = Vec::with_capacity(BATCH);
    thread.drive(keys, move |key, _| {
        drawn.push(key);
        if drawn.len() == BATCH {
            black_box(look_up(&drawn));
            drawn.clear();
        }
        0
    })
}

fn many(keys: u64) -> Built {
    looping(filled::<Ours<u64>>(keys), |(map, keys), thread| {
        batched(thread, *keys, |keys| {
            map.pin().get_many(keys).flatten().sum()
        })
    })
}

fn many_words(keys: u64) -> Built {
    looping(filled::<Words>(keys), |(map, keys), thread| {
        batched(thread, *keys, |keys| {
            map.get_many(keys.iter().copied()).flatten().sum()
        })
    })
}

fn hashbrown(keys: u64) -> Built {
    let map = hashbrown::HashMap::<_, _, Hasher>::from_iter((0..keys).map(|key| (key, 1)));
    looping(map, |map, thread| {
        thread.drive(
            map.len() as u64,
            #[inline(always)]
            |key, _| map.get(&key).copied().unwrap_or(0),
        )
    })
}

fn horde(keys: u64) -> Built {
    let mut map = horde::SyncTable::new_with(Hasher::default(), keys as usize);
    let mut writer = map.write();
    (0..keys).for_each(|key| _ = writer.insert(key, 1u64, None));
    looping((map, keys), |(map, keys), thread| {
        thread.drive(
            *keys,
            #[inline(always)]
            |key, _| horde::collect::pin(|pin| map.read(pin).get(&key, None).map_or(0, |it| *it.1)),
        )
    })
}
