//! The command line.

use std::panic::resume_unwind;
use std::process::ExitCode;
use std::thread;

use clap::Parser;
use nearside_report::Output;

use crate::ledger::MOST_CPUS;
use crate::report::Results;
use crate::run::{Error, THREADS, measure, measure_here};
use crate::workloads::{Workload, workloads};

/// Measurements run side by side, and some take a few hundred megabytes.
const MOST_AT_ONCE: usize = 8;

/// A model of scaling: counts the cache lines that threads share on a made-up machine. It times
/// nothing.
#[derive(Debug, Parser)]
#[command(name = "cargo scaling", bin_name = "cargo scaling")]
struct Arguments {
    /// Run only the workloads whose names contain one of these, in any case
    #[arg(value_name = "FILTER")]
    filters: Vec<String>,

    /// The machines' CPUs, each with one thread: 2 to 256
    #[arg(long, value_name = "N,..", value_delimiter = ',', default_values_t = THREADS,
        value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(2..=MOST_CPUS as u64))]
    threads: Vec<usize>,

    /// Also show the next hottest lines of each workload
    #[arg(long)]
    lines: bool,

    /// Print the names of the workloads
    #[arg(long)]
    list: bool,

    #[command(flatten)]
    output: Output,

    /// Measure this workload in this process, and print that for the parent
    #[arg(long, hide = true)]
    measure: Option<String>,
}

/// Runs the command.
pub fn main() -> ExitCode {
    match run(&Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}

fn select(filters: &[String]) -> Result<Vec<Workload>, Error> {
    let fits =
        |it: &Workload, filter: &String| it.name().to_lowercase().contains(&filter.to_lowercase());
    if let Some(filter) = (filters.iter()).find(|filter| !workloads().any(|it| fits(&it, filter))) {
        return Err(format!("no workload's name contains `{filter}`; --list shows them").into());
    }
    let is_wanted = |it: &Workload| filters.iter().any(|filter| fits(it, filter));
    let wanted = workloads().filter(|it| filters.is_empty() || is_wanted(it));
    Ok(wanted.collect())
}

fn run(arguments: &Arguments) -> Result<(), Error> {
    if let Some(name) = &arguments.measure {
        let workload = workloads().find(|it| it.name() == *name);
        let measurement = measure_here(workload.ok_or("no such workload")?, arguments.threads[0]);
        println!("{}", serde_json::to_string(&measurement)?);
        return Ok(());
    }
    let workloads = select(&arguments.filters)?;
    if arguments.list {
        workloads.iter().for_each(|it| println!("{}", it.name()));
        return Ok(());
    }

    arguments.output.check(&[])?;
    let program = std::env::current_exe()?;
    let mut results = Results::new(arguments.lines);
    let on_each_machine = |it| arguments.threads.iter().map(move |&threads| (it, threads));
    let runs = Vec::from_iter(workloads.iter().flat_map(on_each_machine));
    let mut done = 0;
    for batch in runs.chunks(nearside_sync::host::cpus().min(MOST_AT_ONCE)) {
        eprintln!("[{}/{}] {}", done + 1, runs.len(), batch[0].0.name());
        let measurements: Vec<_> = thread::scope(|scope| {
            let program = &program;
            let start = |&(it, threads)| scope.spawn(move || measure(program, it, threads));
            let running = Vec::from_iter(batch.iter().map(start));
            running.into_iter().map(|it| it.join()).collect()
        });
        for (&(workload, threads), measurement) in batch.iter().zip(measurements) {
            let measurement = measurement.unwrap_or_else(|panic| resume_unwind(panic))?;
            results.add(workload, threads, &measurement);
        }
        done += batch.len();
        let unfinished = format!("{done} of {} measurements have been made.", runs.len());
        arguments.output.save(&results.report(Some(unfinished)))?;
    }
    Ok(arguments.output.finish(&results.report(None))?)
}
