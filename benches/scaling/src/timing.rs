//! Real timings of the model's workloads, on one thread and on two.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Instant;
use std::{hint, thread};

use clap::Parser;
use nearside::numa::{Topology, pin_to_cpu};
use nearside_sync::CachePadded;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::workloads::{Caller, SETTLING, Workload, select};

const ROUNDS: usize = 7;
const ROUND_TRIPS: u64 = 20_000;

/// What was timed on one machine. Each figure is a median of rounds.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Timings {
    /// The time for one CPU to see what another has written.
    pub move_nanos: f64,
    /// For each workload, its operations a second on one thread and on two.
    pub rates: BTreeMap<String, [f64; 2]>,
}

/// Times the workloads of the scaling model, for `cargo scaling --timings FILE`.
#[derive(Debug, Parser)]
#[command(after_help = "The model itself is `cargo scaling`, with RUSTFLAGS unset.")]
struct Arguments {
    /// Where to write the timings
    #[arg(long, value_name = "FILE")]
    save_timings: PathBuf,

    /// Time only the workloads whose names contain one of these, in any case
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,
}

/// Runs the command of an ordinary build.
pub fn run() -> Result<(), Error> {
    let arguments = Arguments::parse();
    let workloads = select(&arguments.filters)?;
    let mut nodes = Topology::current().nodes().iter();
    let cpus = nodes.find_map(|node| node.cpus().get(..2));
    let cpus = cpus.ok_or("timing needs two CPUs on one node")?;
    let save = |timings: &Timings| {
        let (path, json) = (
            &arguments.save_timings,
            serde_json::to_string_pretty(timings)?,
        );
        let written = std::fs::write(path, json);
        written.map_err(|cause| Error::from(format!("cannot write {}: {cause}", path.display())))
    };

    let mut timings = Timings {
        move_nanos: median([(); ROUNDS].map(|()| move_nanos(cpus))),
        rates: BTreeMap::new(),
    };
    for workload in workloads.iter().filter(|it| it.has_rate()) {
        eprintln!("{}", workload.name());
        let rounds = [(); ROUNDS].map(|()| [1, 2].map(|threads| rate(workload, &cpus[..threads])));
        let rates = [0, 1].map(|nth| median(rounds.map(|round| round[nth])));
        timings.rates.insert(workload.name(), rates);
        save(&timings)?;
    }
    Ok(())
}

fn median(mut rounds: [f64; ROUNDS]) -> f64 {
    rounds.sort_by(f64::total_cmp);
    rounds[ROUNDS / 2]
}

/// Runs a thread on each CPU. `prepare` returns its work, which all begin together. The result is
/// the seconds that the slowest took.
fn race<W: FnOnce()>(cpus: &[u32], prepare: impl Fn(usize) -> W + Sync) -> f64 {
    let ready = AtomicUsize::new(0);
    let run = |nth: usize| {
        // Where threads cannot be pinned, the system spreads them.
        let _ = pin_to_cpu(cpus[nth]);
        let work = prepare(nth);
        ready.fetch_add(1, Relaxed);
        while ready.load(Relaxed) < cpus.len() {
            hint::spin_loop();
        }
        let start = Instant::now();
        work();
        start.elapsed().as_secs_f64()
    };
    thread::scope(|scope| {
        let threads = Vec::from_iter((0..cpus.len()).map(|nth| scope.spawn(move || run(nth))));
        let times = threads
            .into_iter()
            .map(|it| it.join().expect("the workload's answers are right"));
        times.fold(0.0, f64::max)
    })
}

fn move_nanos(cpus: &[u32]) -> f64 {
    let turn = &CachePadded::new(AtomicU64::new(0));
    let seconds = race(cpus, |nth| {
        move || {
            for mine in (nth as u64..2 * ROUND_TRIPS).step_by(2) {
                while turn.load(Relaxed) != mine {}
                turn.store(mine + 1, Relaxed);
            }
        }
    });
    seconds * 1e9 / (2 * ROUND_TRIPS) as f64
}

/// Makes as many operations as the model does.
fn rate(workload: &Workload, cpus: &[u32]) -> f64 {
    let (operation, threads) = (&(workload.set_up)(), cpus.len());
    thread::sleep(SETTLING);
    let (warm_up, measured) = workload.length.in_all(threads);
    let seconds = race(cpus, |nth| {
        let mut caller = Caller::new(nth, threads);
        (0..warm_up / threads).for_each(|_| operation(&mut caller));
        move || (0..measured / threads).for_each(|_| operation(&mut caller))
    });
    measured as f64 / seconds
}
