//! The command line.

use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::thread;

use clap::Parser;
use nearside::numa::raw::cpu_count;
use nearside_report::Output;

use crate::Error;
use crate::model::{Conditions, Measurement, THREADS, measure, measure_here};
use crate::report::Results;
use crate::timing::Timings;
use crate::workloads::{MOST_THREADS, Workload, select, workloads};

const CURVE: [usize; 9] = [1, 2, 4, 8, 16, 32, 64, 128, 256];
/// Measurements run side by side, and some take a few hundred megabytes.
const MOST_AT_ONCE: usize = 8;

/// A model of scaling: the cache lines that threads share on a synthetic machine, and the throughput
/// that follows. It times nothing.
#[derive(Debug, Parser)]
#[command(name = "cargo scaling", bin_name = "cargo scaling")]
struct Arguments {
    /// Run only the workloads whose names contain one of these, in any case
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,

    /// The machines' CPUs, each with one thread: 1 to 256 [default: 64,256; for a curve, 1,2,4,..,256]
    #[arg(long, value_name = "N,..", value_delimiter = ',',
        value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..=MOST_THREADS as u64))]
    threads: Vec<usize>,

    /// Model the throughput of threads that do nothing else
    #[arg(long)]
    curve: bool,

    /// Calibrate the curve with timings of one thread, and check it against those of two. They come
    /// from `cargo run --release -p nearside-scaling -- --save-timings FILE`
    #[arg(long, value_name = "FILE", requires = "curve")]
    timings: Option<PathBuf>,

    /// Take each thread off its CPU for a tenth of the time
    #[arg(long)]
    preempt: bool,

    /// Also show the next hottest lines of each workload
    #[arg(long)]
    lines: bool,

    /// Print the names of the workloads
    #[arg(long)]
    list: bool,

    #[command(flatten)]
    output: Output,

    /// Measure this workload in this process, and print that for the parent
    #[arg(long, hide = true, requires = "conditions")]
    measure: Option<String>,
    #[arg(long, hide = true)]
    conditions: Option<String>,
}

/// Runs the command.
pub fn run() -> Result<(), Error> {
    let arguments = Arguments::parse();
    if let (Some(name), Some(conditions)) = (&arguments.measure, &arguments.conditions) {
        let workload = workloads()
            .find(|it| it.name() == *name)
            .ok_or("no such workload")?;
        let measurement = measure_here(workload, serde_json::from_str(conditions)?);
        println!("{}", serde_json::to_string(&measurement)?);
        return Ok(());
    }
    let mut workloads = select(&arguments.filters)?;
    workloads.retain(|it| it.has_rate() || !arguments.curve);
    if arguments.list {
        workloads.iter().for_each(|it| println!("{}", it.name()));
        return Ok(());
    }

    arguments
        .output
        .check(arguments.timings.as_deref().as_slice())?;
    let timings = arguments
        .timings
        .as_deref()
        .map(|path| read_timings(path, &workloads))
        .transpose()?;
    let program = &std::env::current_exe()?;
    let runs = plan(&arguments, &workloads, timings.as_ref(), program)?;
    let mut results = Results::new(arguments.curve, arguments.lines, arguments.preempt, timings);
    let mut done = 0;
    for batch in runs.chunks(cpu_count().min(MOST_AT_ONCE)) {
        eprintln!("[{}/{}] {}", done + 1, runs.len(), batch[0].0.name());
        let measurements: Vec<_> = thread::scope(|scope| {
            let start = |&(it, conditions)| scope.spawn(move || measure(program, it, conditions));
            let running = Vec::from_iter(batch.iter().map(start));
            running.into_iter().map(|it| it.join()).collect()
        });
        for (&(workload, conditions), measurement) in batch.iter().zip(measurements) {
            let measurement = measurement.unwrap_or_else(|panic| resume_unwind(panic))?;
            results.add(workload, conditions.threads, &measurement);
        }
        done += batch.len();
        let unfinished = format!("{done} of {} measurements have been made.", runs.len());
        arguments.output.save(&results.report(Some(unfinished)))?;
    }
    Ok(arguments.output.finish(&results.report(None))?)
}

fn read_timings(path: &Path, workloads: &[Workload]) -> Result<Timings, Error> {
    let read = || -> Result<Timings, Error> {
        let timings: Timings = serde_json::from_slice(&std::fs::read(path)?)?;
        let is_timed = |it: &&Workload| {
            let rates = timings.rates.get(&it.name());
            rates.is_some_and(|rates| rates.iter().all(|&rate| rate >= 1.0))
        };
        match workloads.iter().find(|it| !is_timed(it)) {
            Some(missing) => Err(format!("`{}` is not among them", missing.name()).into()),
            None if !(1.0..1e6).contains(&timings.move_nanos) => {
                Err("`move_nanos` is out of range".into())
            }
            None => Ok(timings),
        }
    };
    read().map_err(|cause| format!("cannot use the timings in {}: {cause}", path.display()).into())
}

fn plan<'w>(
    arguments: &Arguments,
    workloads: &'w [Workload],
    timings: Option<&Timings>,
    program: &Path,
) -> Result<Vec<(&'w Workload, Conditions)>, Error> {
    let machines = match &arguments.threads[..] {
        [] if arguments.curve => &CURVE[..],
        [] => &THREADS,
        given => given,
    };
    let mut runs = Vec::new();
    for workload in workloads {
        let mut conditions = Conditions {
            is_back_to_back: arguments.curve,
            ..Conditions::of(1)
        };
        if let Some(timings) = timings {
            conditions.move_nanos = timings.move_nanos.round() as u64;
            let alone = measure(program, workload, conditions)?;
            conditions.access_picos =
                access_picos(conditions, &alone, timings.rates[&workload.name()][0]);
        }
        conditions.is_preempted = arguments.preempt;
        runs.extend(machines.iter().map(|&threads| {
            (
                workload,
                Conditions {
                    threads,
                    ..conditions
                },
            )
        }));
    }
    Ok(runs)
}

/// The cost of an access at which one modelled thread is as fast as the real one. The time of all
/// the instructions is thus spread over the accesses, inside critical sections too.
fn access_picos(assumed: Conditions, alone: &Measurement, timed_rate: f64) -> u64 {
    let missing = 1e12 / timed_rate - 1e12 / alone.rate;
    (assumed.access_picos as f64 + missing / alone.each(alone.accesses)).max(10.0) as u64
}
