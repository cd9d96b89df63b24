//! A trace whose negative entries are never invalidated, with and without a bound on them.

use std::convert::Infallible;
use std::hint::black_box;

use nearside_bench::memory::Meter;
use nearside_bench::rounds::{Options, Race, Target};
use nearside_bench::table::{self, Table};
use nearside_bench::trace::{Action, Event, Trace};

type Cache = nearside_cache::Cache<u64, Box<[u8]>>;

const BOUNDS: [(&str, usize); 2] = [("1,000", 1_000), ("no bound", usize::MAX)];
const SAMPLES: usize = 10;

fn cache(negative_entries: usize) -> Cache {
    let builder = Cache::builder().max_entries(100_000);
    let builder = builder.max_negative_entries(negative_entries);
    builder.build().expect("it has a budget")
}

fn replay(cache: &Cache, events: &[Event]) {
    for &Event { key, action } in events {
        let row = || match action {
            Action::Row(bytes) => Some(vec![1; bytes as usize].into()),
            _ => None,
        };
        match action {
            Action::Invalidate => _ = cache.invalidate(&key),
            _ => _ = black_box(cache.get_or_load(&key, || Ok::<_, Infallible>(row()))),
        }
    }
}

/// The heap after each tenth of the trace. Garbage, which comes and goes, is freed first.
pub fn memory(trace: &Trace) {
    let parts = || trace.events.chunks(trace.events.len().div_ceil(SAMPLES));
    let tenths = (1..=parts().len()).map(|part| format!("{}%", 100 * part / SAMPLES));
    let ends = ["negative entries", "hit ratio"].map(String::from);
    let mut report = Table::new(
        ["negative budget".into()]
            .into_iter()
            .chain(tenths)
            .chain(ends),
    );
    for (name, bound) in BOUNDS {
        nearside_rcu::flush().expect("no guard is open");
        let (meter, cache) = (Meter::start(), cache(bound));
        let sample = |part| {
            replay(&cache, part);
            cache.flush().expect("no guard is open");
            table::bytes(meter.bytes())
        };
        let mut row: Vec<_> = [name.to_owned()]
            .into_iter()
            .chain(parts().map(sample))
            .collect();
        let stats = cache.stats();
        row.push(table::count(stats.negative_entries as usize));
        row.push(table::percent(stats.hit_ratio()));
        report.row(row);
    }
    report.print();
}

pub fn speed(trace: &Trace, options: &Options) {
    let mut race = Race::new(1, options);
    for (name, bound) in BOUNDS {
        let work = |cache: &Cache, _| {
            replay(cache, &trace.events);
            trace.events.len() as u64
        };
        race.add_fresh(name, move || cache(bound), work);
    }
    let outcome = race.run();
    let [bounded, unbounded] = BOUNDS.map(|(name, _)| name);
    let ratio = outcome.ratio(bounded, unbounded);
    let mut report = Table::new(["events/s, bounded", "unbounded", "ratio", "target"]);
    report.row([
        table::rate(outcome.rate(bounded)),
        table::rate(outcome.rate(unbounded)),
        ratio.to_string(),
        Target::AtLeast(1.0).verdict(ratio.median),
    ]);
    report.print();
}
