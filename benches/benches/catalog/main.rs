//! Cache hits on catalog traffic: nearside against quick_cache and moka.
//!
//! | Cell | Measures |
//! |---|---|
//! | `pgbench-select/rows` | Two threads replay the trace's lookups; values are its rows |
//! | `pgbench-select/words` | The same with 8-byte values, which the peers copy without an `Arc` |
//! | `hot-key` | Hits on one key, two threads against one |
//!
//! Every lookup hits and reads its value. Each peer runs in several configurations, and the target
//! is judged against its best. A hashbrown map that nobody writes is the yardstick.

mod filled;

use std::sync::Arc;

use nearside_bench::rounds::{Options, Race, Target};
use nearside_bench::table::{self, Table};
use nearside_bench::trace::{Trace, embedded};

use filled::{BATCH, FROZEN, Filled, Value};

const LEADS: [(&str, Target); 2] = [
    ("quick_cache", Target::AtLeast(4.0)),
    ("moka", Target::AtLeast(20.0)),
];
const GAIN: Target = Target::AtLeast(1.8);

fn shared_hits<L: Value, C: Value + Clone>(cell: &str, trace: &Trace, options: &Options) {
    if !options.selects(cell) {
        return;
    }
    let (filled, keys) = (Filled::<L, C>::new(trace), trace.keys().collect());
    let mut race = Race::new(2, options);
    filled.enter(&mut race, &keys, "");
    let outcome = race.run();

    let mut report = Table::new([cell, "two threads", "nearside's lead", "target"]);
    report.row(["nearside", &table::rate(outcome.rate("nearside"))]);
    let yardstick = outcome.ratio("nearside", FROZEN).to_string();
    report.row([FROZEN, &table::rate(outcome.rate(FROZEN)), &yardstick]);
    for (peer, target) in LEADS {
        let configurations = || outcome.names().filter(|name| name.starts_with(peer));
        let best = outcome.best(configurations());
        for name in configurations() {
            let lead = outcome.ratio("nearside", name);
            let verdict = (name == best).then(|| target.verdict(lead.median));
            report.row([
                name,
                &table::rate(outcome.rate(name)),
                &lead.to_string(),
                &verdict.unwrap_or_default(),
            ]);
        }
    }
    report.print();
}

fn hot_key(cell: &str, trace: &Trace, options: &Options) {
    if !options.selects(cell) {
        return;
    }
    let filled = Filled::<Box<[u8]>, Arc<[u8]>>::new(trace);
    let keys = std::iter::repeat_n(trace.events[0].key, BATCH).collect();
    let mut race = Race::new(1, options);
    filled.enter(&mut race, &keys, "");
    filled.enter(race.threads(2), &keys, "/2");
    let outcome = race.run();

    let mut report = Table::new([cell, "one thread", "two threads", "gain", "target"]);
    for one in outcome.names().filter(|name| !name.ends_with("/2")) {
        let two = &format!("{one}/2");
        let gain = outcome.ratio(two, one);
        let verdict = (one == "nearside").then(|| GAIN.verdict(gain.median));
        report.row([
            one,
            &table::rate(outcome.rate(one)),
            &table::rate(outcome.rate(two)),
            &gain.to_string(),
            &verdict.unwrap_or_default(),
        ]);
    }
    report.print();
}

fn main() {
    let options = Options::from_args();
    let trace = embedded::PGBENCH_SELECT.load();
    shared_hits::<Box<[u8]>, Arc<[u8]>>("pgbench-select/rows", &trace, &options);
    shared_hits::<u64, u64>("pgbench-select/words", &trace, &options);
    hot_key("hot-key", &trace, &options);
}
