//! `Rcu<T>` against arc-swap and smr-swap: `cargo bench --bench rcu`.

use std::hint::black_box;

use nearside_bench::memory::Meter;
use nearside_bench::rounds::{Options, Race, Target};
use nearside_bench::subjects::values::{Cached, Published, Smr, Swapped};
use nearside_bench::table::{self, Table};
use nearside_rcu::Rcu;

/// Loads in one call, so that the harness's loop is a small part of a nanosecond's work.
const BATCH: u64 = 256;

fn add_loads<'a, P: Published>(race: &mut Race<'a>, name: &str, cell: &'a P) {
    race.add_batched(name, |_| {
        let mut load = cell.reader();
        move || {
            black_box((0..BATCH).fold(0, |sum: u64, _| sum.wrapping_add(load())));
            BATCH
        }
    });
}

fn loads(threads: usize, options: &Options, report: &mut Table) {
    let cells = (Rcu::new(1), Swapped::new(1), Cached::new(1), Smr::new(1));
    let mut race = Race::new(threads, options);
    add_loads(&mut race, "nearside", &cells.0);
    add_loads(&mut race, Swapped::NAME, &cells.1);
    add_loads(&mut race, Cached::NAME, &cells.2);
    add_loads(&mut race, Smr::NAME, &cells.3);
    let outcome = race.run();
    let targets = [
        (Swapped::NAME, Some(5.0)),
        (Cached::NAME, None),
        (Smr::NAME, Some(1.0)),
    ];
    for (peer, target) in targets {
        let ratio = outcome.ratio("nearside", peer);
        report.row([
            format!("load/{threads}"),
            peer.to_owned(),
            table::rate(outcome.rate("nearside")),
            ratio.to_string(),
            target.map_or_else(String::new, |it| Target::AtLeast(it).verdict(ratio.median)),
        ]);
    }
}

fn stores(options: &Options, report: &mut Table) {
    let (ours, arc_swap) = (&Rcu::new(1u64), &Swapped::new(1));
    let mut race = Race::new(1, options);
    race.add("nearside", |_| || ours.store(2));
    race.add("arc-swap", |_| || arc_swap.store(2));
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
