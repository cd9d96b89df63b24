//! Memory: for each entry, for small maps, after shrinking, under churn and under many threads.

use std::hint::black_box;
use std::sync::Barrier;
use std::time::Instant;

use crate::memory::Meter;
use crate::report::{Section, Unit, Value};
use crate::rounds::on_threads;
use crate::subjects::collect_garbage;
use crate::subjects::maps::{Dashmap, Map, Ours, Papaya, Unpinned, Words};
use crate::sweep::case::{Setup, Studied, Suite};

pub fn add(suite: &mut Suite) {
    suite.study("map/memory", "what a map takes at rest", at_rest);
    let about = "the last fifth of many keys that pass through a small map, against the first";
    suite.study("map/drift", about, drift);
    let about = "the most memory while hundreds of threads share a map, with 10% writes";
    suite.study("map/peak", about, peaks);
}

/// Starts a meter on a heap that has no garbage.
fn meter() -> Meter {
    collect_garbage();
    Meter::start()
}

fn settled(meter: &Meter) -> f64 {
    collect_garbage();
    meter.bytes() as f64
}

fn grown<M: Map<u64>>(keys: u64) -> M {
    let map = M::with_capacity(0);
    (0..keys).for_each(|key| map.put(key, key));
    map
}

/// The bytes of one map of `keys` entries, with the struct itself, averaged over `maps` maps.
fn bytes_each<M: Map<u64>>(maps: u64, keys: u64) -> f64 {
    let meter = meter();
    let _maps = Vec::from_iter((0..maps).map(|_| grown::<M>(keys)));
    settled(&meter) / maps as f64
}

fn footprint<M: Map<u64>>(setup: &Setup, shrink: Option<fn(&M)>) -> [Value; 5] {
    let (keys, maps) = (setup.size(1_000_000), setup.size(10_000));
    let (meter, map) = (meter(), grown::<M>(keys));
    let full = settled(&meter);
    let returned = shrink.map(|shrink| {
        (0..keys).for_each(|key| map.remove(&key));
        shrink(&map);
        1.0 - settled(&meter) / full
    });
    drop(map);
    [
        M::NAME.into(),
        (full / keys as f64).into(),
        bytes_each::<M>(maps, 0).into(),
        bytes_each::<M>(maps, 10).into(),
        returned.into(),
    ]
}

fn at_rest(setup: &Setup, table: Section) -> Studied {
    let mut table = table
        .column("map", "map", Unit::Text)
        .column("entry", "bytes for each of many pairs", Unit::Number)
        .column("empty", "empty", Unit::Bytes)
        .column("ten", "ten pairs", Unit::Bytes)
        .column("returned", "returned by shrinking", Unit::Share);
    table.row(footprint(setup, Some(Ours::<u64>::shrink_to_fit)));
    table.row(footprint(setup, Some(Words::shrink_to_fit)));
    table.row(footprint::<Papaya<u64>>(setup, None));
    table.row(footprint(setup, Some(Dashmap::<u64>::shrink_to_fit)));
    Ok(table)
}

fn drift_of<M: Map<u64>>(setup: &Setup) -> [Value; 4] {
    let (residents, stage_keys) = (setup.size(10_000), setup.size(10_000_000));
    let (meter, map) = (meter(), grown::<M>(residents));
    let [first, .., last] = [0, 1, 2, 3, 4].map(|stage| {
        let began = Instant::now();
        for key in stage * stage_keys..(stage + 1) * stage_keys {
            map.put(key + residents, key);
            map.remove(&key);
        }
        (began.elapsed().as_secs_f64(), settled(&meter))
    });
    let (keys, memory, speed) = (5 * stage_keys, last.1 / first.1, first.0 / last.0);
    [M::NAME.into(), keys.into(), memory.into(), speed.into()]
}

fn drift(setup: &Setup, table: Section) -> Studied {
    let mut table = table
        .column("map", "map", Unit::Text)
        .column("keys", "keys", Unit::Count)
        .column("memory", "memory", Unit::Ratio)
        .column("speed", "speed", Unit::Ratio);
    table.row(drift_of::<Ours<u64>>(setup));
    table.row(drift_of::<Words>(setup));
    Ok(table)
}

/// The values take 1 KiB each, so that those which wait to be freed show.
fn peak_of<M: Map<Vec<u8>>>(setup: &Setup) -> [Value; 4] {
    let (keys, threads) = (setup.size(10_000), setup.size(512) as usize);
    let (meter, map, calls) = (meter(), M::with_capacity(0), setup.size(40_000));
    let put = |key: u64| map.put(key.to_le_bytes().into(), vec![1; 1024]);
    (0..keys).for_each(put);
    let (at_rest, start) = (settled(&meter), Barrier::new(threads));
    let peaks = on_threads(threads, |thread| {
        let (mut random, mut peak) = (fastrand::Rng::with_seed(thread as u64), 0);
        let mut wanted = vec![0; 8];
        start.wait();
        for call in 0..calls {
            let key = random.u64(..keys);
            if random.u8(..10) == 0 {
                put(key);
            } else {
                wanted.copy_from_slice(&key.to_le_bytes());
                black_box(map.get(&wanted));
            }
            if call % 256 == 0 {
                peak = peak.max(meter.bytes());
            }
        }
        peak
    });
    let peak = peaks.into_iter().max();
    [M::NAME.into(), threads.into(), at_rest.into(), peak.into()]
}

fn peaks(setup: &Setup, table: Section) -> Studied {
    let mut table = table
        .column("map", "map", Unit::Text)
        .column("threads", "threads", Unit::Count)
        .column("at_rest", "at rest", Unit::Bytes)
        .column("peak", "most memory", Unit::Bytes);
    table.row(peak_of::<Unpinned<Ours<_>>>(setup));
    table.row(peak_of::<Dashmap<_>>(setup));
    Ok(table)
}
