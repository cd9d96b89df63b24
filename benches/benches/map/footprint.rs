//! Memory: for each entry, for small maps, under churn, and after shrinking.

use std::time::Instant;

use nearside_bench::memory::Meter;
use nearside_bench::rounds::{Options, Target};
use nearside_bench::subjects::maps::{Dashmap, Map, Ours, Papaya, Words};
use nearside_bench::table::Table;

const MILLION: u64 = 1_000_000;

/// Starts a meter on a heap that has no garbage.
fn meter() -> Meter {
    nearside_rcu::flush().unwrap();
    Meter::start()
}

fn settled(meter: &Meter) -> f64 {
    nearside_rcu::flush().unwrap();
    meter.bytes() as f64
}

fn grown<M: Map<u64>>(keys: u64) -> M {
    let map = M::with_capacity(0);
    (0..keys).for_each(|key| map.put(key, key));
    map
}

/// The bytes of one map of `keys` entries, with the struct itself, averaged over `maps` maps.
fn bytes_each<M: Map<u64>>(maps: usize, keys: u64) -> f64 {
    let meter = meter();
    let _maps = Vec::from_iter((0..maps).map(|_| grown::<M>(keys)));
    settled(&meter) / maps as f64
}

fn percent_returned<M: Map<u64>>(shrink: fn(&M)) -> f64 {
    let meter = meter();
    let map = grown::<M>(MILLION);
    let full = settled(&meter);
    (0..MILLION).for_each(|key| map.remove(&key));
    shrink(&map);
    100.0 * (1.0 - settled(&meter) / full)
}

/// Passes 50 million keys through a map of 10,000. Returns the memory and the speed of the last
/// ten million, as multiples of those of the first.
fn drift<M: Map<u64>>() -> (f64, f64) {
    const RESIDENTS: u64 = 10_000;
    let meter = meter();
    let map = grown::<M>(RESIDENTS);
    let stages = [0, 1, 2, 3, 4].map(|stage| {
        let began = Instant::now();
        for key in stage * 10 * MILLION..(stage + 1) * 10 * MILLION {
            map.put(key + RESIDENTS, key);
            map.remove(&key);
        }
        (began.elapsed().as_secs_f64(), settled(&meter))
    });
    (stages[4].1 / stages[0].1, stages[0].0 / stages[4].0)
}

fn row(report: &mut Table, what: &str, name: &str, figure: f64, target: Option<Target>) {
    let verdict = target.map_or(String::new(), |target| target.verdict(figure));
    report.row([what, name, &format!("{figure:.2}"), &verdict]);
}

fn ours<M: Map<u64>>(report: &mut Table, options: &Options, shrink: fn(&M)) {
    let mut row = |what, figure, target| row(report, what, M::NAME, figure, Some(target));
    if options.selects("memory") {
        let per_entry = bytes_each::<M>(1, MILLION) / MILLION as f64;
        row("bytes an entry, 1M pairs", per_entry, Target::AtMost(40.0));
        row(
            "bytes, empty",
            bytes_each::<M>(10_000, 0),
            Target::AtMost(256.0),
        );
        row(
            "bytes, ten entries",
            bytes_each::<M>(10_000, 10),
            Target::AtMost(2048.0),
        );
        row(
            "% returned after shrinking",
            percent_returned(shrink),
            Target::AtLeast(90.0),
        );
    }
    if options.selects("drift") {
        let (memory, speed) = drift::<M>();
        row("memory after 50M keys / 10M", memory, Target::AtMost(1.1));
        row("speed after 50M keys / 10M", speed, Target::AtLeast(0.9));
    }
}

pub fn run(options: &Options) {
    let mut report = Table::new(["footprint", "map", "figure", "target"]).left_aligned(2);
    ours(&mut report, options, Ours::<u64>::shrink_to_fit);
    ours(&mut report, options, Words::shrink_to_fit);
    if options.selects("memory") {
        let peers = [
            ("papaya", bytes_each::<Papaya<u64>>(1, MILLION)),
            ("dashmap", bytes_each::<Dashmap<u64>>(1, MILLION)),
        ];
        for (name, bytes) in peers {
            row(
                &mut report,
                "bytes an entry, 1M pairs",
                name,
                bytes / MILLION as f64,
                None,
            );
        }
    }
    if !report.is_empty() {
        report.print();
    }
}
