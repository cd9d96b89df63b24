//! Hit ratios: one thread, default settings, insert on a miss.

use std::num::NonZeroUsize;
use std::path::Path;

use nearside_bench::keys::Keys;
use nearside_bench::rounds::Target;
use nearside_bench::subjects::caches::{Subject, moka, nearside, quick};
use nearside_bench::table::{self, Table};
use nearside_bench::trace::{self, public};

const CACHES: [&str; 4] = ["nearside", "quick_cache", "moka", "LRU"];

/// In percent, not counting the first `warm_up` lookups.
fn hit_ratio(keys: &[u64], warm_up: usize, mut is_hit: impl FnMut(u64) -> bool) -> f64 {
    let lookups = keys.iter().enumerate();
    let hits = lookups.filter(|&(nth, &key)| is_hit(key) && nth >= warm_up);
    100.0 * hits.count() as f64 / (keys.len() - warm_up) as f64
}

/// The hit ratio of each of `CACHES`.
fn hit_ratios(keys: &[u64], warm_up: usize, entries: usize) -> [f64; 4] {
    let of = |cache: &dyn Subject| hit_ratio(keys, warm_up, |key| cache.get_or_insert(key));
    let mut lru = lru::LruCache::new(NonZeroUsize::new(entries).expect("sizes are positive"));
    [
        of(&nearside(entries)),
        of(&quick(entries, None)),
        of(&moka(entries)),
        hit_ratio(keys, warm_up, |key| lru.put(key, ()).is_some()),
    ]
}

fn table(last: &str) -> Table {
    Table::new(["trace", "entries"].into_iter().chain(CACHES).chain([last]))
}

fn row(
    name: &str,
    entries: String,
    ratios: [f64; 4],
    last: String,
) -> impl Iterator<Item = String> {
    let ratios = ratios.map(|ratio| format!("{ratio:.1}%"));
    [name.to_owned(), entries]
        .into_iter()
        .chain(ratios)
        .chain([last])
}

pub fn published(directory: &Path) -> Result<(), trace::Error> {
    let mut report = table("against the best");
    let (mut points, mut worst) = (Vec::new(), f64::MAX);
    for trace in public::TRACES {
        let keys = trace.load(directory)?;
        for &entries in trace.sizes {
            let ratios @ [ours, quick, moka, lru] = hit_ratios(&keys, 0, entries);
            let lead = ours - quick.max(moka).max(lru);
            report.row(row(
                trace.name,
                table::count(entries),
                ratios,
                format!("{lead:+.1}"),
            ));
            worst = worst.min(lead);
            points.push(ratios);
        }
    }
    let mean = |cache| points.iter().map(|it| it[cache]).sum::<f64>() / points.len() as f64;
    let means @ [ours, quick, moka, _] = [0_usize, 1, 2, 3].map(mean);
    let lead = ours - quick.max(moka);
    report.gap();
    report.row(row("mean", String::new(), means, format!("{lead:+.1}")));
    report.print();
    println!(
        "lead of the mean: {lead:+.1} ({})",
        Target::AtLeast(1.0).verdict(lead)
    );
    println!(
        "worst point: {worst:+.1} ({})",
        Target::AtLeast(-5.0).verdict(worst)
    );
    Ok(())
}

pub fn uniform() {
    let mut report = table("target");
    for entries in [1_000, 10_000, 100_000] {
        let keys = Keys::uniform(entries as u64 / 4 * 5, 100_000 + 15 * entries, 1);
        let ratios = hit_ratios(keys.as_slice(), 5 * entries, entries);
        let verdict = Target::AtLeast(78.0).verdict(ratios[0]);
        report.row(row("uniform", table::count(entries), ratios, verdict));
    }
    report.print();
}
