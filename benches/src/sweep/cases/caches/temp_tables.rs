//! A trace whose negative entries are never invalidated, with and without a bound on them.

use std::convert::Infallible;
use std::hint::black_box;
use std::sync::Arc;

use crate::memory::Meter;
use crate::report::{Chart, Section, Unit};
use crate::subjects::collect_garbage;
use crate::sweep::case::{Built, Case, Contender, Setup, Studied, Suite, once};
use crate::trace::{Action, Event, Trace, embedded};

type Cache = nearside_cache::Cache<u64, Box<[u8]>>;

const BOUNDED: (&str, usize) = ("1,000 negative entries", 1_000);
const UNBOUNDED: (&str, usize) = ("no bound", usize::MAX);
const SAMPLES: usize = 10;

pub fn add(suite: &mut Suite) {
    let about = "events that create and drop temporary tables";
    let case = Case::new("cache/temp-tables/speed", about).threads(&[1]);
    let contenders = [
        Contender::ours(BOUNDED.0, |site| speed(site.setup, BOUNDED.1)),
        Contender::peer(UNBOUNDED.0, |site| speed(site.setup, UNBOUNDED.1)),
    ];
    suite.family([case.extra()], contenders);
    suite.study("cache/temp-tables/memory", about, memory);
}

fn trace(setup: &Setup) -> Arc<Trace> {
    (setup.temp_tables.clone()).unwrap_or_else(|| embedded::TEMP_TABLES.load().into())
}

fn cache(negative_entries: usize) -> Cache {
    let builder = Cache::builder().max_entries(100_000);
    let builder = builder.max_negative_entries(negative_entries);
    builder.build().expect("it has a budget")
}

fn replay(cache: &Cache, events: &[Event]) -> u64 {
    for &Event { key, action } in events {
        let row = || match action {
            Action::Row(bytes) => Some(vec![1; bytes as usize].into()),
            _ => None,
        };
        match action {
            Action::Row(_) | Action::NoRow => {
                _ = black_box(cache.get_or_load(&key, || Ok::<_, Infallible>(row())));
            }
            _ => _ = cache.invalidate(&key),
        }
    }
    events.len() as u64
}

fn speed(setup: &Setup, bound: usize) -> Built {
    let trace = trace(setup);
    once(move || {
        let (cache, trace) = (cache(bound), Arc::clone(&trace));
        move |_| replay(&cache, &trace.events)
    })
}

/// The heap after each tenth of the trace. Garbage, which comes and goes, is freed first.
fn memory(setup: &Setup, table: Section) -> Studied {
    let mut table = table
        .column("budget", "budget", Unit::Text)
        .column("events", "events", Unit::Count)
        .column("memory", "memory", Unit::Bytes)
        .column("negative", "negative entries", Unit::Count)
        .column("hit_ratio", "hits", Unit::Share)
        .chart(Chart::lines("events", "memory", "budget"));
    let trace = trace(setup);
    for (name, bound) in [BOUNDED, UNBOUNDED] {
        collect_garbage();
        let (meter, cache, mut events) = (Meter::start(), cache(bound), 0);
        for part in trace.events.chunks(trace.events.len().div_ceil(SAMPLES)) {
            events += replay(&cache, part);
            collect_garbage();
            let stats = cache.stats();
            table.row([
                name.into(),
                events.into(),
                meter.bytes().into(),
                stats.negative_entries.into(),
                stats.hit_ratio().into(),
            ]);
        }
    }
    Ok(table)
}
