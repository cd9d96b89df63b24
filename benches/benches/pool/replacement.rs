//! What the pool keeps: hit ratios on published traces, and a hot set across a scan.

use nearside_bench::rounds::Target;
use nearside_bench::subjects::pool::Blank;
use nearside_bench::table::{self, Table};
use nearside_bench::trace::public;
use nearside_slru::Pool;

fn pool(frames: usize) -> Pool<Blank> {
    let builder = Pool::builder().frames(frames).page_size(8);
    builder.build(Blank).unwrap()
}

fn use_pages(pool: &Pool<Blank>, pages: impl IntoIterator<Item = u64>) {
    pages
        .into_iter()
        .for_each(|page| drop(pool.read(page).unwrap()));
}

pub fn hit_ratio() {
    let Some(directory) = public::directory() else {
        return eprintln!(
            "hit-ratio: skipped, as {} is not set",
            public::DIRECTORY_VARIABLE
        );
    };
    let mut report = Table::new([
        "hit ratio",
        "frames",
        "nearside",
        "quick_cache",
        "points behind",
    ]);
    let mut points = Vec::new();
    for trace in public::TRACES {
        let keys = trace.load(&directory).unwrap();
        for &frames in trace.sizes {
            let pool = pool(frames);
            use_pages(&pool, keys.iter().copied());
            let cache = quick_cache::sync::Cache::new(frames);
            let is_hit =
                |&&key: &&u64| cache.get(&key).ok_or_else(|| cache.insert(key, ())).is_ok();
            let hits = [
                pool.stats().hits as usize,
                keys.iter().filter(is_hit).count(),
            ];
            let [own, peer] = hits.map(|hits| hits as f64 / keys.len() as f64);
            points.push([own, peer]);
            report.row([
                trace.name.into(),
                table::count(frames),
                table::percent(own),
                table::percent(peer),
            ]);
        }
    }
    let [own, peer] =
        [0, 1].map(|i| points.iter().map(|point| point[i]).sum::<f64>() / points.len() as f64);
    let behind = (peer - own) * 100.0;
    let verdict = format!("{behind:.1}, {}", Target::AtMost(2.0).verdict(behind));
    report.row([
        "mean".into(),
        String::new(),
        table::percent(own),
        table::percent(peer),
        verdict,
    ]);
    report.print();
}

pub fn scan() {
    let mut report = Table::new([
        "scan, frames",
        "pool at first",
        "stride",
        "hot set left",
        "target",
    ]);
    for frames in [16, 1_000, 100_000] {
        // Scattered page numbers collide in the page table, and dense ones do not.
        for (starts_full, stride) in [(false, 1), (true, 1), (true, 1 << 20)] {
            let (pool, len) = (pool(frames), frames as u64);
            use_pages(&pool, (100 * len..102 * len).filter(|_| starts_full));
            let hot = (0..len / 2).map(|nth| nth * stride);
            (0..3).for_each(|_| use_pages(&pool, hot.clone()));
            use_pages(&pool, (1 << 50..).take(10 * frames));
            let left =
                hot.filter(|&page| pool.is_resident(page)).count() as f64 / (frames / 2) as f64;
            report.row([
                table::count(frames),
                if starts_full { "full" } else { "empty" }.into(),
                stride.to_string(),
                table::percent(left),
                Target::AtLeast(90.0).verdict(left * 100.0),
            ]);
        }
    }
    report.print();
}
