//! What a reader must know about this run's method and conditions.

use std::time::Duration;
use std::{fs, thread};

use super::plan::{Pinning, Plan};
use super::traffic::{Popularity, Traffic};
use crate::rounds::{Latencies, Layout, Length, Race, available_threads};
use crate::table;

/// What makes the figures unsound or incomplete.
pub fn warnings(layout: &Layout, plan: &Plan) -> Vec<String> {
    let mut warnings = Vec::new();
    if available_threads() < plan.most_threads().min(layout.cpus()) {
        warnings.push(format!(
            "A quota allows this process the time of {}, so more threads are throttled.",
            table::counted(available_threads(), "CPU")
        ));
    }
    if plan.most_threads() > layout.cpus() {
        warnings.push(format!(
            "This process may use {}. More threads than that share them, and are not pinned.",
            table::counted(layout.cpus(), "CPU")
        ));
    }
    if let Some(others @ 1..) = other_running_threads() {
        warnings.push(format!(
            "The machine was not idle at the start: it was running {}. Those that share a CPU \
             with the sweep disturb its figures.",
            table::counted(others, "other thread")
        ));
    }
    warnings
}

/// The fewest of several counts. The load average would still include the build.
fn other_running_threads() -> Option<usize> {
    let count = |_| {
        thread::sleep(Duration::from_millis(10));
        let load = fs::read_to_string("/proc/loadavg").ok()?;
        let (running, _) = load.split(' ').nth(3)?.split_once('/')?;
        running.parse::<usize>().ok()?.checked_sub(1)
    };
    (0..5).map(count).min()?
}

pub fn notes(layout: &Layout, plan: &Plan, turn: Duration) -> Vec<String> {
    let floor = clock_cost().map_or("unknown".to_owned(), |it| table::nanos(it as f64));
    let mut notes = vec![
        format!(
            "Throughput is all threads' operations a second: the median of interleaved rounds of \
             {} ms. A lead is the median of the per-round ratios, with their quartiles.",
            turn.as_millis()
        ),
        format!(
            "Latency is that of single operations under the same load. It includes a reading of \
             the clock, which is not subtracted: the p50 of an empty operation is {floor}. A \
             percentile with too few samples is left blank."
        ),
        "Memory is what a structure held once filled, from the global allocator and in nearside's \
         own mappings."
            .to_owned(),
    ];
    notes.push(match layout.one_on_each_node().len() {
        1 => "The threads run on one NUMA node, so this says nothing about placement.".to_owned(),
        _ => format!(
            "\"One node\" is node {}, which packed threads fill first.",
            layout.first_node()
        ),
    });
    if plan.pinnings().contains(&Pinning::Packed) && !plan.pinnings().contains(&Pinning::Spread) {
        notes.push("Spread threads would get the same CPUs as packed ones.".to_owned());
    }
    notes
}

/// The median latency of an operation that does nothing, in nanoseconds.
fn clock_cost() -> Option<u64> {
    let (popularity, writes) = (Popularity::Uniform, 0.0);
    let nothing = |_| Traffic { popularity, writes }.drive(1000, 0, |key, _| key);
    let latencies = Latencies::default();
    Race::new(1)
        .rounds(3)
        .length(Length::Time(Duration::from_millis(2)))
        .add_sampled("nothing", &latencies, nothing)
        .run();
    latencies.quantile(0.5)
}
