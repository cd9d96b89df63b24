//! Times every structure beside its peers, from one thread to all: the `sweep` command.
//!
//! A *case* is a workload for a family of contenders, and a [`Point`] is a number of threads on
//! certain CPUs. A [`Plan`] orders a case's points so that the sweep can stop at any time.
//!
//! Each workload is written once, under `cases/`, in the terms of `case.rs`. The targets of
//! `cargo bench --bench NAME` are filters over the same cases: see [`compare`].

mod args;
mod case;
mod cases;
mod heat;
mod hit_ratios;
mod listing;
mod method;
mod plan;
mod progress;
mod results;
mod schedule;
mod select;
mod session;
mod stop;
mod traffic;
mod verdict;

use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use clap::Parser;
use nearside_numa::{Homes, pin_to_cpu};

pub use args::Args;
pub use plan::{Pass, Pinning, Plan, Point};
pub use select::NoSuchCase;
pub use traffic::{Popularity, Traffic};

use crate::report::{Output, OutputError, Report};
use crate::rounds::{Layout, on_threads};
use crate::steal::Steal;
use crate::trace::{self, Trace};
use crate::{memory, table};
use case::{FULL_KEYS, Setup, Site, Suite};
use schedule::Schedule;
use session::Session;
use stop::{Reason, Stop};

/// Why a sweep could not run, or could not be written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A filter selects nothing.
    #[error(transparent)]
    NoSuchCase(#[from] NoSuchCase),
    /// The structures would not fit.
    #[error(
        "{case} needs about {}, and {} is available; give a smaller --keys or --pool-mib",
        table::bytes(*needed),
        table::bytes(*available)
    )]
    TooLarge {
        /// The case that needs the most.
        case: String,
        /// An estimate, in bytes.
        needed: usize,
        /// What the kernel says it can give.
        available: usize,
    },
    /// No files can be made in the directory that `--dir` names.
    #[error("cannot make files in {}: {}", .0.display(), .1.kind())]
    Directory(PathBuf, #[source] io::Error),
    /// The trace that `--temp-tables` names cannot be read.
    #[error(transparent)]
    Trace(#[from] trace::Error),
    /// Signals cannot be caught.
    #[error("cannot catch signals: {0}")]
    Signals(#[source] io::Error),
    /// The report cannot be written.
    #[error(transparent)]
    Output(#[from] OutputError),
}

/// Runs the sweep that `args` describe, shows its progress on standard error, and writes its
/// report. Returns the status for the process to exit with.
///
/// It catches SIGINT and SIGTERM for the rest of the process's life.
///
/// # Errors
/// If the arguments cannot be met, which it finds out first, or if the report cannot be written.
pub fn run(args: &Args, output: &Output) -> Result<ExitCode, Error> {
    sweep(args, &[""], &[], output)
}

/// The whole of a comparison target: the sweep of all cases whose names start with one of `areas`,
/// on one thread and on two. It takes the sweep's arguments from the process's.
pub fn compare(areas: &[&str]) -> ExitCode {
    let mut target = args::Target::parse();
    target.args.all = true;
    sweep(&target.args, areas, &[1, 2], &target.output).unwrap_or_else(|error| {
        progress::say(&format!("error: {error}"));
        ExitCode::FAILURE
    })
}

fn sweep(
    args: &Args,
    areas: &[&str],
    usual_threads: &[usize],
    output: &Output,
) -> Result<ExitCode, Error> {
    let setup = &setup(args)?;
    let mut suite = cases::all(setup);
    suite.retain(|case| areas.iter().any(|area| case.name.starts_with(area)));
    suite.select(&args.filters, args.all)?;
    output.check(args.temp_tables.as_deref().as_slice())?;
    let (layout, mut report) = (Layout::current(), Report::new("Scaling sweep"));
    let refusal = refusal_to_pin(layout);
    let schedule = Schedule::new(&suite, args, usual_threads, refusal.is_none());
    let plan = &schedule.swept;
    report.notes.extend(refusal);
    report.notes.extend(method::warnings(layout, plan));
    if args.list {
        report.sections = vec![listing::points(plan), listing::cases(&suite)];
        report.notes.push(schedule.estimate(&suite));
        output.finish(&report)?;
        return Ok(ExitCode::SUCCESS);
    }

    check_memory(&suite)?;
    let stop = &Stop::watch(args.time_limit).map_err(Error::Signals)?;
    report.notes.iter().for_each(|note| progress::say(note));
    progress::say(&schedule.estimate(&suite));
    if !suite.families.is_empty() {
        (report.notes).extend(method::notes(layout, plan, schedule.turn));
    }
    let site = Site {
        setup,
        layout,
        threads: plan.most_threads(),
        stop,
    };
    let mut session = Session::new(&suite, &schedule, site, output, report);
    let steal = Steal::start();
    // The hook has printed the panic, and the results from before it are sound.
    let ended = panic::catch_unwind(AssertUnwindSafe(|| session.run()));
    let stopped = ended.unwrap_or(Err(Reason::Panic)).err();
    let status = stopped.map_or(session.has_failed_study().into(), Reason::status);
    let mut report = session.finish(stopped);
    report.notes.extend(steal.warning());
    output.finish(&report)?;
    Ok(status.into())
}

fn setup(args: &Args) -> Result<Setup, Error> {
    let usual_pool = || {
        let bytes = (args.keys.min(FULL_KEYS) << 30) / FULL_KEYS;
        // Four pools exist together.
        (bytes as usize).min(memory::available().map_or(usize::MAX, |it| it / 16))
    };
    let temp_tables = args.temp_tables.as_ref().map(|it| Trace::open(it, None));
    let setup = Setup {
        keys: args.keys,
        pool_bytes: (args.pool_mib).map_or_else(usual_pool, |mib| mib.saturating_mul(1 << 20)),
        directory: args.dir.clone().unwrap_or_else(std::env::temp_dir),
        temp_tables: temp_tables.transpose()?.map(Arc::new),
    };
    if let Some(given) = &args.dir {
        (setup.scratch()).map_err(|cause| Error::Directory(given.clone(), cause))?;
    }
    Ok(setup)
}

/// Tries every CPU, so that no point claims pins that it did not have.
fn refusal_to_pin(layout: &Layout) -> Option<String> {
    let try_all = |_| layout.packed().into_iter().try_for_each(pin_to_cpu);
    let error = on_threads(1, try_all).pop()?.err()?;
    Some(format!("Threads are not pinned: {error}."))
}

/// Refuses a size that the kernel would kill the process for. One family exists at a time.
fn check_memory(suite: &Suite) -> Result<(), Error> {
    let nodes = Homes::default().nodes().len();
    let families = suite.families.iter();
    let needs = families.map(|it| (it.bytes + nodes * it.replica_bytes, &it.cases[0].name));
    match (needs.max(), memory::available()) {
        (Some((needed, case)), Some(available)) if needed > available => Err(Error::TooLarge {
            case: case.clone(),
            needed,
            available,
        }),
        _ => Ok(()),
    }
}
