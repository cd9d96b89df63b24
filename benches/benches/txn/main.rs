//! `Transactions` against PostgreSQL's classic and current designs, on two threads.

mod workloads;

use nearside_bench::rounds::{Options, Outcome, Race, Ratio, Target};
use nearside_bench::subjects::txn::{Classic, Current};
use nearside_bench::table::{self, Table};
use nearside_txn::Transactions;

use workloads::{THREADS, Workload, manager};

const NAMES: [&str; 3] = ["nearside", "classic", "current"];

const fn mix(write_percent: u8, overlap: bool) -> Workload {
    Workload::Mix {
        write_percent,
        overlap,
    }
}

/// Each with its connections, and how many times faster than the better baseline it should be.
const SPEED: [(&str, Workload, usize, Option<f64>); 7] = [
    ("idle/check", Workload::Idle { check: true }, 88, Some(5.0)),
    ("idle/no-check", Workload::Idle { check: false }, 88, None),
    ("mixed/1000/busy", mix(10, true), 1000, Some(3.0)),
    ("mixed/1000/short", mix(10, false), 1000, Some(3.0)),
    ("writing/88/busy", mix(100, true), 88, Some(1.6)),
    ("writing/88/short", mix(100, false), 88, Some(1.6)),
    ("writing/2/short", mix(100, false), 2, None),
];

const FEW: usize = 100;

/// Each with its connections, and how many times longer it may take than with `FEW`.
const GROWTH: [(&str, Workload, usize, Option<f64>); 5] = [
    (
        "held/still",
        Workload::Held { turnover: false },
        100_000,
        Some(1.5),
    ),
    (
        "held/turnover",
        Workload::Held { turnover: true },
        100_000,
        Some(1.5),
    ),
    ("held/horizon", Workload::Horizon, 100_000, None),
    (
        "open/still",
        Workload::Open { turnover: false },
        10_000,
        Some(3.0),
    ),
    (
        "open/turnover",
        Workload::Open { turnover: true },
        10_000,
        Some(3.0),
    ),
];

fn label(name: &str, connections: usize) -> String {
    format!("{name}/{connections}")
}

/// Races all three managers, with each number of connections.
fn race(options: &Options, workload: Workload, sizes: &[usize]) -> Outcome {
    let build = |&size: &usize| (size, manager(size), manager(size), manager(size));
    let managers: Vec<(usize, Transactions, Classic, Current)> = sizes.iter().map(build).collect();
    let mut race = Race::new(THREADS, options);
    for (size, ours, classic, current) in &managers {
        let names = NAMES.map(|name| label(name, *size));
        workload.enter(&mut race, &names[0], ours, *size);
        workload.enter(&mut race, &names[1], classic, *size);
        workload.enter(&mut race, &names[2], current, *size);
    }
    race.run()
}

fn verdict(target: Option<Target>, ratio: Ratio) -> String {
    target.map_or_else(String::new, |target| target.verdict(ratio.median))
}

fn speed(options: &Options) -> Table {
    let mut report = Table::new([&["cell"], &NAMES[..], &["to the better", "target"]].concat());
    for (cell, workload, size, target) in SPEED.into_iter().filter(|it| options.selects(it.0)) {
        let outcome = race(options, workload, &[size]);
        let (_, ratio) = outcome.ratio_to_best(&label(NAMES[0], size));
        let mut row = vec![cell.to_owned()];
        row.extend(outcome.names().map(|name| table::rate(outcome.rate(name))));
        row.extend([
            ratio.to_string(),
            verdict(target.map(Target::AtLeast), ratio),
        ]);
        report.row(row);
    }
    report
}

fn growth(options: &Options) -> Table {
    let header = [
        "cell",
        "design",
        "with 100",
        "many",
        "with many",
        "time",
        "target",
    ];
    let mut report = Table::new(header).left_aligned(2);
    for (cell, workload, size, target) in GROWTH.into_iter().filter(|it| options.selects(it.0)) {
        let outcome = race(options, workload, &[FEW, size]);
        for name in NAMES {
            let (few, many) = (label(name, FEW), label(name, size));
            let ratio = outcome.ratio(&few, &many);
            let target = target.filter(|_| name == NAMES[0]).map(Target::AtMost);
            report.row([
                cell.to_owned(),
                name.to_owned(),
                table::rate(outcome.rate(&few)),
                table::count(size),
                table::rate(outcome.rate(&many)),
                ratio.to_string(),
                verdict(target, ratio),
            ]);
        }
    }
    report
}

fn main() {
    let options = Options::from_args();
    speed(&options).print();
    growth(&options).print();
}
