//! Times every structure beside its peers, from one thread to all: the `sweep` command.
//!
//! A *case* is a kind of [`Traffic`] for a family of contenders, and a [`Point`] is a number of
//! threads on certain CPUs. A [`Plan`] orders the points so that the sweep can stop at any time.

mod args;
mod cases;
mod listing;
mod method;
mod plan;
mod progress;
mod results;
mod session;
mod stop;
mod traffic;

use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::process::ExitCode;
use std::time::Duration;

use nearside_numa::{Homes, pin_to_cpu};

pub use args::Args;
pub use plan::{Pass, Pinning, Plan, Point};
pub use traffic::{Popularity, Traffic};

use crate::report::{Output, OutputError, Report};
use crate::rounds::{Latencies, Layout, on_threads};
use crate::steal::Steal;
use crate::{memory, table};
use cases::{Family, Site};
use session::Session;
use stop::{Reason, Stop};

/// Why a sweep could not run, or could not be written.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A filter selects nothing.
    #[error("no case has {filter:?} in its name; the cases are {}", cases.join(", "))]
    NoSuchCase {
        /// The filter.
        filter: String,
        /// The names of all cases.
        cases: Vec<&'static str>,
    },
    /// The structures would not fit.
    #[error(
        "these cases need about {}, and {} is available; give fewer --keys",
        table::bytes(*needed),
        table::bytes(*available)
    )]
    TooLarge {
        /// An estimate, in bytes.
        needed: usize,
        /// What the kernel says it can give.
        available: usize,
    },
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
    let families = select(cases::families(args.keys), &args.filters)?;
    output.check(&[])?;
    let (layout, mut report) = (Layout::current(), Report::new("Scaling sweep"));
    let refusal = refusal_to_pin(layout);
    let plan = Plan::new(layout, refusal.is_none(), &args.threads, args.rounds);
    let fitted = || plan.turn(contenders(&families), args.time_limit);
    let turn = args.millis.map_or_else(fitted, Duration::from_millis);
    report.sections.push(listing::points(&plan));
    report.notes.extend(refusal);
    report.notes.extend(method::warnings(layout, &plan));
    if args.list {
        report.sections.push(listing::cases(&families));
        report.notes.push(estimate(&families, &plan, turn));
        output.finish(&report)?;
        return Ok(ExitCode::SUCCESS);
    }

    check_memory(&families)?;
    let stop = &Stop::watch(args.time_limit).map_err(Error::Signals)?;
    report.notes.iter().for_each(|note| progress::say(note));
    progress::say(&estimate(&families, &plan, turn));
    report.notes.extend(method::notes(layout, &plan, turn));
    let site = Site {
        layout,
        threads: plan.most_threads(),
        stop,
    };
    let mut session = Session::new(&families, &plan, site, turn, output, report);
    let steal = Steal::start();
    // The hook has printed the panic, and the results from before it are sound.
    let ended = panic::catch_unwind(AssertUnwindSafe(|| session.run()));
    let stopped = ended.unwrap_or(Err(Reason::Panic)).err();
    let mut report = session.finish(stopped);
    report.notes.extend(steal.warning());
    output.finish(&report)?;
    Ok(stopped.map_or(0, Reason::status).into())
}

fn select(mut families: Vec<Family>, filters: &[String]) -> Result<Vec<Family>, Error> {
    let cases = Vec::from_iter(families.iter().flat_map(|it| &it.cases).map(|it| it.name));
    let selects = |filter: &String, name: &str| name.contains(filter.as_str());
    let is_idle = |filter: &&String| !cases.iter().any(|name| selects(filter, name));
    if let Some(filter) = filters.iter().find(is_idle).cloned() {
        return Err(Error::NoSuchCase { filter, cases });
    }
    let is_wanted = |name| filters.is_empty() || filters.iter().any(|it| selects(it, name));
    for family in &mut families {
        family.cases.retain(|case| is_wanted(case.name));
    }
    families.retain(|family| !family.cases.is_empty());
    Ok(families)
}

/// The turns in one round of every case.
fn contenders(families: &[Family]) -> usize {
    let turns = |family: &Family| family.cases.len() * family.contenders.len();
    families.iter().map(turns).sum()
}

fn estimate(families: &[Family], plan: &Plan, turn: Duration) -> String {
    let turns = contenders(families) * plan.rounds();
    let seconds = (turn.as_secs_f64() * Latencies::TURN * turns as f64).ceil();
    format!(
        "Timing {} at {} takes about {}, and filling the structures takes more.",
        table::counted(families.iter().map(|it| it.cases.len()).sum(), "case"),
        table::counted(plan.points.len(), "point"),
        humantime::format_duration(Duration::from_secs(seconds as u64)),
    )
}

/// Tries every CPU, so that no point claims pins that it did not have.
fn refusal_to_pin(layout: &Layout) -> Option<String> {
    let try_all = |_| layout.packed().into_iter().try_for_each(pin_to_cpu);
    let error = on_threads(1, try_all).pop()?.err()?;
    Some(format!("Threads are not pinned: {error}."))
}

/// Refuses a size that the kernel would kill the process for. One family exists at a time.
fn check_memory(families: &[Family]) -> Result<(), Error> {
    let nodes = Homes::default().nodes().len();
    let needed = families
        .iter()
        .map(|it| it.bytes + nodes * it.replica_bytes);
    match (needed.max(), memory::available()) {
        (Some(needed), Some(available)) if needed > available => {
            Err(Error::TooLarge { needed, available })
        }
        _ => Ok(()),
    }
}
