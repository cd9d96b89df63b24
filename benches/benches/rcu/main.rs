//! `Rcu<T>` against arc-swap and smr-swap: `cargo bench --bench rcu`.

use std::hint::black_box;
use std::sync::{Arc, Mutex};

use arc_swap::ArcSwap;
use nearside_bench::memory::Meter;
use nearside_bench::rounds::{Options, Race, Target};
use nearside_bench::table::{self, Table};
use nearside_rcu::Rcu;
use smr_swap::SmrSwap;

/// Loads in one call, so that the harness's loop is a small part of a nanosecond's work.
const BATCH: u64 = 256;

#[inline(always)]
fn batch(mut load: impl FnMut() -> u64) -> u64 {
    black_box((0..BATCH).fold(0, |sum: u64, _| sum.wrapping_add(load())));
    BATCH
}

fn loads(threads: usize, options: &Options, report: &mut Table) {
    let (ours, arc_swap) = (&Rcu::new(1u64), &ArcSwap::from_pointee(1u64));
    let smr_swap = &Mutex::new(SmrSwap::new_read_preferred(1u64));
    let mut race = Race::new(threads, options);
    race.add_batched("nearside", |_| || batch(|| *ours.load()));
    race.add_batched("arc-swap", |_| || batch(|| **arc_swap.load()));
    race.add_batched("smr-swap", |_| {
        let reader = smr_swap.lock().unwrap().local_reader();
        move || batch(|| *reader.load())
    });
    let outcome = race.run();
    for (peer, target) in [("arc-swap", 5.0), ("smr-swap", 1.0)] {
        let ratio = outcome.ratio("nearside", peer);
        report.row([
            format!("load/{threads}"),
            peer.to_owned(),
            table::rate(outcome.rate("nearside")),
            ratio.to_string(),
            Target::AtLeast(target).verdict(ratio.median),
        ]);
    }
}

fn stores(options: &Options, report: &mut Table) {
    let (ours, arc_swap) = (&Rcu::new(1u64), &ArcSwap::from_pointee(1u64));
    let mut race = Race::new(1, options);
    race.add("nearside", |_| || ours.store(2));
    race.add("arc-swap", |_| || arc_swap.store(Arc::new(2)));
    let outcome = race.run();
    let (rate, ratio) = (
        outcome.rate("nearside"),
        outcome.ratio("nearside", "arc-swap"),
    );
    report.row([
        "store/1",
        "arc-swap",
        &table::rate(rate),
        &ratio.to_string(),
        "",
    ]);
}

/// The most memory that is alive at once while a reader keeps the first value.
fn parked(report: &mut Table) {
    let rcu = Rcu::new(vec![0u8; 1024]);
    let _parked = rcu.load();
    nearside_rcu::flush().unwrap();
    let meter = Meter::start();
    let after_a_store = |_| {
        rcu.store(vec![1; 1024]);
        meter.bytes()
    };
    let peak = (0..200_000).map(after_a_store).max().unwrap();
    let verdict = Target::AtMost(1.0).verdict(peak as f64 / f64::from(1 << 20));
    report.row([
        "parked",
        "",
        &table::bytes(peak),
        "",
        &format!("MiB {verdict}"),
    ]);
}

fn main() {
    let options = Options::from_args();
    let mut report = Table::new(["cell", "peer", "nearside", "ratio", "target"]).left_aligned(2);
    for threads in [1, 2]
        .into_iter()
        .filter(|n| options.selects(&format!("load/{n}")))
    {
        loads(threads, &options, &mut report);
    }
    if options.selects("store/1") {
        stores(&options, &mut report);
    }
    if options.selects("parked") {
        parked(&mut report);
    }
    report.print();
}
