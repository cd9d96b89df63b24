//! A replay's results, as sections of a report.

use super::{Comparison, POLICIES, Point, Script, Settings, TURN};
use crate::report::{Chart, Section, Unit, Value};
use crate::table::{self, counted};
use crate::trace::Action;

/// The keys of the columns for [`POLICIES`].
const POLICY_KEYS: [&str; POLICIES.len()] = ["nearside", "quick_cache", "moka", "lru", "optimum"];

/// What was read from each trace.
pub fn traces(scripts: &[Script]) -> Section {
    let mut section = Section::new("traces", "What was read")
        .column("trace", "trace", Unit::Text)
        .column("read_as", "read as", Unit::Text)
        .column("events", "events", Unit::Count)
        .column("lookups", "lookups", Unit::Count)
        .column("keys", "keys", Unit::Count)
        .column("writes", "writes", Unit::Count)
        .column("deletes", "deletes", Unit::Count);
    for script in scripts {
        let trace = script.trace;
        let all = |action| trace.events.iter().filter(|it| it.action == action).count();
        section.row([
            trace.name.as_str().into(),
            trace.description.as_str().into(),
            trace.events.len().into(),
            trace.keys().count().into(),
            script.keys().into(),
            all(Action::Write).into(),
            all(Action::Invalidate).into(),
        ]);
    }
    section
}

/// The hit ratio of each policy, at each size of each named curve.
pub fn hit_ratios(curves: &[(&str, Vec<Point>)]) -> Section {
    let mut section = Section::new("hit_ratios", "Hit ratio")
        .column("trace", "trace", Unit::Text)
        .column("entries", "entries", Unit::Count);
    for (key, label) in POLICY_KEYS.into_iter().zip(POLICIES) {
        section = section.column(key, label, Unit::Share);
    }
    let chart = Chart::columns("entries", "hit ratio", &POLICY_KEYS);
    section = section
        .column("negative_entries", "negative", Unit::Count)
        .chart(chart.for_each("trace").log_x())
        .note(
            "One connection replays the trace once into an empty cache, and inserts on a miss or a \
             write. The optimum is Belady's, which knows the future. moka evicts in batches, so it holds up \
             to a tenth more than its size.",
        );
    let points = curves.iter().flat_map(|(_, curve)| curve);
    if points.into_iter().any(|point| point.budget.negative > 0) {
        section = section.note(
            "nearside keeps \"no such row\" answers apart from rows. `negative` is how many of its \
             entries are for them.",
        );
    }
    for (name, curve) in curves {
        for Point { budget, ratios } in curve {
            let start = [Value::from(*name), budget.entries.into()];
            let negative = (budget.negative > 0).then_some(budget.negative).into();
            let ratios = ratios.map(Value::from);
            section.row(start.into_iter().chain(ratios).chain([negative]));
        }
    }
    section
}

/// The speed and memory of each cache, in comparisons that differ only in their trace and budget.
pub fn speeds(comparisons: &[(&str, Comparison)], settings: &Settings) -> Section {
    let title = format!(
        "Speed and memory at {} entries",
        table::count(settings.budget.entries)
    );
    let mut section = Section::new("speed", title)
        .column("trace", "trace", Unit::Text)
        .column("cache", "cache", Unit::Text)
        .column("rate", "lookups", Unit::Rate)
        .column("lead", "nearside's lead", Unit::Ratio)
        .column("hit_ratio", "hits", Unit::Share)
        .column("memory", "memory", Unit::Bytes)
        .note(format!(
            "{} on {} loop over the trace from different places, and take turns every {TURN} \
             events. A private cache belongs to one connection and has no limit.",
            counted(settings.connections, "connection"),
            counted(settings.threads, "thread"),
        ))
        .note(format!(
            "The lead is nearside's speed over that cache's: the median of {} of {} ms, with its \
             quartiles. A miss costs only a copy and an insert here, so in a real server the hit \
             ratio counts for more.",
            counted(settings.rounds, "round"),
            settings.turn.as_millis(),
        ));
    for (name, comparison) in comparisons {
        for note in left_out(comparison, settings) {
            section = section.note(format!("{name}: {note}"));
        }
        for cache in &comparison.caches {
            section.row([
                Value::from(*name),
                cache.name.into(),
                cache.rate.into(),
                cache.lead.into(),
                cache.hit_ratio.into(),
                cache.bytes.into(),
            ]);
        }
    }
    section
}

/// Says why each cache that did not run was left out.
pub fn left_out(comparison: &Comparison, settings: &Settings) -> impl Iterator<Item = String> {
    comparison.left_out.iter().map(|&(cache, bytes)| {
        format!(
            "`{cache}` is left out at {}, where it could need {}. This run may use {}.",
            counted(settings.connections, "connection"),
            table::bytes(bytes),
            table::bytes(settings.memory),
        )
    })
}
