//! The `replay` command.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use nearside_bench::replay::{self, Progress, Script, Settings, caches, sections};
use nearside_bench::report::{Output, Report};
use nearside_bench::steal::Steal;
use nearside_bench::table::{bytes, count};
use nearside_bench::trace::{self, Hints, Trace, embedded};

use crate::Failure;
use crate::args::{Timing, spare_memory, within};
use crate::status::Status;

const MAX_SIZE: usize = 100_000_000;
const MAX_SIZES: usize = 64;
const DEFAULT_CONNECTIONS: usize = 16;
const DEFAULT_TIMED_SIZE: usize = 65_536;
/// Filling more than this with private caches would take longer than the rest of the run.
const MAX_TIMED_MEMORY: u64 = 4 << 30;

/// Shows how each cache would do on your own traffic.
///
/// It gives the hit ratios of nearside, quick_cache and moka at several sizes, beside LRU and the
/// optimum, and then their speed and memory at one size, beside a private cache for each
/// connection. Every answer is checked against the trace.
#[derive(clap::Args)]
#[command(after_help = limits())]
pub struct Options {
    /// The trace: plain, gzip or zstd [default: standard input, which is also `-`]
    file: Option<PathBuf>,

    /// Replay four built-in PostgreSQL traces in place of a file
    #[arg(long, conflicts_with_all = ["file", "Hints"])]
    embedded: bool,

    /// Cache sizes in entries, such as 500,10k,1M. The largest is timed [default: eight that suit
    /// the trace, and 65536 is timed]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = size)]
    sizes: Vec<usize>,

    /// Give hit ratios only, and time nothing
    #[arg(long, conflicts_with_all = ["connections", "rounds", "millis"])]
    no_speed: bool,

    /// Connections in the timed rounds [default: 16, or one for each thread if that is more]
    #[arg(long, value_name = "N", value_parser = within(1, 100_000))]
    connections: Option<usize>,

    #[command(flatten)]
    timing: Timing,

    #[command(flatten)]
    hints: Hints,
}

fn size(text: &str) -> Result<usize, String> {
    let text = text.trim();
    let scaled = |suffix, scale| Some((text.strip_suffix(suffix)?, scale));
    let (digits, scale) =
        (scaled(['k', 'K'], 1000).or(scaled(['m', 'M'], 1_000_000))).unwrap_or((text, 1));
    // `1,050` would otherwise be two sizes.
    let size = digits
        .parse::<usize>()
        .ok()
        .filter(|_| !digits.starts_with('0'));
    let size = size.and_then(|size| size.checked_mul(scale));
    size.filter(|size| (1..=MAX_SIZE).contains(size))
        .ok_or_else(|| {
            "expected a number of entries from 1 to 100M, with no separators, such as 500 or 10k"
                .into()
        })
}

fn limits() -> String {
    format!(
        "A trace may have {} events, lines of {} and rows of {}.",
        count(trace::MAX_EVENTS),
        bytes(trace::MAX_LINE_BYTES),
        bytes(trace::MAX_ROW_BYTES as usize),
    )
}

impl Options {
    /// Why these options cannot be met, if they cannot.
    pub fn contradiction(&self) -> Option<String> {
        if let (Some(threads), Some(connections)) = (self.timing.threads, self.connections)
            && connections < threads
        {
            Some(format!(
                "{threads} threads need at least {threads} connections, not {connections}"
            ))
        } else if let Some(cause) = self.hints.contradiction() {
            Some(cause.to_owned())
        } else if self.sizes.len() > MAX_SIZES {
            Some(format!("`--sizes` takes at most {MAX_SIZES} sizes"))
        } else if !self.embedded && self.file() == Path::new("-") && io::stdin().is_terminal() {
            Some("name a trace, pipe one in, or try `replay --embedded`".to_owned())
        } else {
            None
        }
    }

    fn file(&self) -> &Path {
        self.file.as_deref().unwrap_or(Path::new("-"))
    }

    fn traces(&self, status: &Status) -> Result<Vec<Trace>, trace::Error> {
        if self.embedded {
            return Ok(embedded::TRACES.iter().map(|it| it.load()).collect());
        }
        status.show("reading", 0.0);
        let mut trace = Trace::open(self.file(), Some(&self.hints))?;
        trace.notes.iter().for_each(|note| status.note(note));
        // A report may be passed on, and need not say where the file was kept.
        if let Some(name) = Path::new(&trace.name).file_name() {
            trace.name = name.display().to_string();
        }
        Ok(vec![trace])
    }

    fn sizes(&self, script: &Script, memory: usize) -> Vec<usize> {
        let mut sizes = self.sizes.clone();
        sizes.sort_unstable();
        sizes.dedup();
        match sizes.is_empty() {
            true => replay::default_sizes(script, memory),
            false => sizes,
        }
    }

    fn settings(&self, script: &Script, memory: usize) -> Settings {
        let threads = self.timing.threads();
        let connections = self.connections.unwrap_or(threads.max(DEFAULT_CONNECTIONS));
        let largest = self.sizes.iter().copied().max();
        Settings {
            threads: threads.min(connections),
            connections,
            budget: script.budget(largest.unwrap_or(DEFAULT_TIMED_SIZE)),
            rounds: self.timing.rounds(),
            turn: self.timing.turn(),
            memory: MAX_TIMED_MEMORY.min(memory as u64) as usize,
        }
    }
}

pub fn run(options: &Options, output: &Output, status: &Status) -> Result<(), Failure> {
    output.check(&[options.file()])?;
    let mut report = Report::new("Cache replay");
    let traces = options.traces(status)?;
    let scripts = Vec::from_iter(traces.iter().map(Script::new));
    let progress: Progress = &|stage, share| status.show(stage, share);
    let (threads, memory) = (options.timing.threads(), spare_memory());

    let mut curves = Vec::new();
    for (trace, script) in traces.iter().zip(&scripts) {
        status.begin(&format!("replaying {}", trace.name));
        let sizes = options.sizes(script, memory);
        let curve = replay::hit_ratios(script, &sizes, threads, memory, progress)?;
        curves.push((trace.name.as_str(), curve));
    }
    report.sections = vec![sections::traces(&scripts), sections::hit_ratios(&curves)];

    let (mut speeds, steal) = (Vec::new(), Steal::start());
    if !options.no_speed {
        status.warn_of_debug_build();
        for (trace, script) in traces.iter().zip(&scripts) {
            status.begin(&format!("timing {}", trace.name));
            let settings = options.settings(script, memory);
            match replay::compare(script, &caches::lineup(), &settings, progress) {
                Ok(comparison) => speeds.push((trace.name.as_str(), comparison)),
                // The hit ratios are still worth having.
                Err(error @ replay::Error::TooLarge { .. }) => {
                    report.notes.push(format!("Not timed: {error}."));
                }
                Err(error) => return Err(error.into()),
            }
        }
    }
    if !speeds.is_empty() {
        let settings = options.settings(&scripts[0], memory);
        report.sections.push(sections::speeds(&speeds, &settings));
        report.notes.extend(steal.warning());
    }
    report
        .notes
        .push("Every answer from every cache matched the trace.".to_owned());
    status.clear();
    Ok(output.finish(&report)?)
}
