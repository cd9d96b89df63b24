//! What single calls cost on one thread, crate by crate: `cargo bench`.
//!
//! These are for following a change with criterion's baselines. The other targets and the sweep
//! compare nearside with its peers.

mod cache;
mod map;
mod numa;
mod rcu;
mod slru;
mod sync;
mod txn;

use std::time::Duration;

use criterion::measurement::WallTime;
use criterion::{BenchmarkGroup, Criterion};
use nearside_bench::keys::Keys;

type Group<'a> = BenchmarkGroup<'a, WallTime>;

/// Times `call`. Criterion consumes its result, and drops it on the clock.
fn time<T>(group: &mut Group, name: &str, mut call: impl FnMut() -> T) {
    group.bench_function(name, |bencher| bencher.iter(&mut call));
}

/// Times `call` on uniform keys below `universe`.
fn time_keys<T>(group: &mut Group, name: &str, universe: u64, mut call: impl FnMut(u64) -> T) {
    let keys = Keys::uniform(universe, 2 * universe as usize, 1);
    let mut cursor = keys.cursor(0);
    time(group, name, || call(cursor.next_key()));
}

fn main() {
    let mut criterion = Criterion::default()
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(1))
        .nresamples(10_000)
        .configure_from_args();
    sync::run(&mut criterion.benchmark_group("nearside-sync"));
    numa::run(&mut criterion.benchmark_group("nearside-numa"));
    rcu::run(&mut criterion.benchmark_group("nearside-rcu"));
    map::run(&mut criterion.benchmark_group("nearside-map"));
    cache::run(&mut criterion.benchmark_group("nearside-cache"));
    slru::run(&mut criterion.benchmark_group("nearside-slru"));
    txn::run(&mut criterion.benchmark_group("nearside-txn"));
    criterion.final_summary();
}
