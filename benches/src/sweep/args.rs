//! The sweep's command line.

use std::path::PathBuf;
use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use clap::value_parser;

use super::case::FULL_KEYS;
use crate::report::Output;

/// Times every structure beside its peers, from one thread to all.
///
/// Threads are pinned packed (node by node) and spread (over all nodes). The most telling points
/// of every case come first, so a run that is cut short by Ctrl-C or by the time limit is still
/// useful. It prints and saves what it has.
#[derive(Clone, Debug, clap::Args)]
pub struct Args {
    /// Run only the case of this name, or the cases whose names contain it
    #[arg(value_name = "FILTER")]
    pub filters: Vec<String>,

    /// Include the extra cases: whole grids, hit ratios and memory
    #[arg(long)]
    pub all: bool,

    /// Show the cases, their contenders and the CPUs of each point, and time nothing
    #[arg(long)]
    pub list: bool,

    /// Stop after this long, such as 90s or 10m
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub time_limit: Option<Duration>,

    /// Numbers of threads, such as 1,8,64 [default: from 1 to every CPU]
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = RangedU64ValueParser::<usize>::new().range(1..=4096))]
    pub threads: Vec<usize>,

    /// Entries in each map; a cache holds a tenth as many, and a pool a thousandth as many pages
    #[arg(long, value_name = "N", default_value_t = FULL_KEYS, value_parser = value_parser!(u64).range(1_000..=1_000_000_000))]
    pub keys: u64,

    /// The size of the pools in `pool/large` [default: 1024, or less with fewer keys or little memory]
    #[arg(long, value_name = "MIB", value_parser = RangedU64ValueParser::<usize>::new().range(1..=65_536))]
    pub pool_mib: Option<usize>,

    /// Where the cases that use files make them [default: the temporary directory]
    #[arg(long, value_name = "DIR")]
    pub dir: Option<PathBuf>,

    /// A catalog trace for `cache/temp-tables`, in place of the embedded one
    #[arg(long, value_name = "FILE")]
    pub temp_tables: Option<PathBuf>,

    /// Timed rounds at each point
    #[arg(long, value_name = "N", default_value_t = 7, value_parser = RangedU64ValueParser::<usize>::new().range(1..=10_000))]
    pub rounds: usize,

    /// Milliseconds that each contender is timed in a round [default: 20, or less to fit the time limit]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=60_000))]
    pub millis: Option<u64>,
}

/// Runs one area of the sweep, with its extra cases, on one thread and on two.
#[derive(clap::Parser)]
pub struct Target {
    #[command(flatten)]
    pub args: Args,

    #[command(flatten, next_help_heading = "Output")]
    pub output: Output,

    /// `cargo bench` passes this flag.
    #[arg(long, hide = true)]
    bench: bool,
}

/// A bare number is seconds.
fn duration(text: &str) -> Result<Duration, String> {
    let seconds = (text.parse().ok()).and_then(|it| Duration::try_from_secs_f64(it).ok());
    (seconds.or_else(|| humantime::parse_duration(text).ok()))
        .filter(|time| !time.is_zero())
        .ok_or_else(|| "expected a time above zero, such as 90s, 10m or 1h30m".to_owned())
}
