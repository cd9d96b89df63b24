//! The buffer pool against `page-db`, PostgreSQL 17's design, bare `pread` and `quick_cache`.
//!
//! Cells: `read_at/`, `read/`, `mixed/`, `words/`, `miss/`, `hit-ratio`, `scan` and `overhead`.
//! `hit-ratio` needs the published traces, in the directory that `NEARSIDE_TRACES` names.

mod hits;
mod misses;
mod replacement;

use nearside_bench::memory;
use nearside_bench::rounds::{Options, Target};
use nearside_bench::subjects::pool::Blank;
use nearside_bench::table::{self, Table};
use nearside_slru::Pool;

/// Everything that a full pool allocates beyond its pages.
fn overhead() {
    const PAGE_SIZE: usize = 512;
    let mut report = Table::new(["overhead, frames", "bytes a frame", "target"]);
    // The table doubles just above a power of two.
    for frames in [1_000, 1_025, 100_000, 1 << 20, (1 << 20) + 1] {
        let (_pool, bytes) = memory::measure(|| {
            let builder = Pool::builder().frames(frames).page_size(PAGE_SIZE);
            let pool = builder.build(Blank).unwrap();
            (0..2 * frames as u64).for_each(|page| drop(pool.read(page).unwrap()));
            pool
        });
        let each = (bytes - frames * PAGE_SIZE) as f64 / frames as f64;
        let verdict = Target::AtMost(128.0).verdict(each);
        report.row([table::count(frames), format!("{each:.1}"), verdict]);
    }
    report.print();
}

fn main() {
    let options = Options::from_args();
    hits::run(&options);
    misses::run(&options);
    if options.selects("hit-ratio") {
        replacement::hit_ratio();
    }
    if options.selects("scan") {
        replacement::scan();
    }
    if options.selects("overhead") {
        overhead();
    }
}
