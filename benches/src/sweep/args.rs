//! The sweep's command line.

use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use clap::value_parser;

/// Times every structure beside its peers, from one thread to all.
///
/// Threads are pinned packed (node by node) and spread (over all nodes). The most telling points
/// of every case come first, so a run that is cut short by Ctrl-C or by the time limit is still
/// useful. It prints and saves what it has.
#[derive(Clone, Debug, clap::Args)]
pub struct Args {
    /// Run only the cases whose name contains one of these
    #[arg(value_name = "FILTER")]
    pub filters: Vec<String>,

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
    #[arg(long, value_name = "N", default_value_t = 1_000_000, value_parser = value_parser!(u64).range(1_000..=1_000_000_000))]
    pub keys: u64,

    /// Timed rounds at each point
    #[arg(long, value_name = "N", default_value_t = 7, value_parser = RangedU64ValueParser::<usize>::new().range(1..=10_000))]
    pub rounds: usize,

    /// Milliseconds that each contender is timed in a round [default: 20, or less to fit the time limit]
    #[arg(long, value_name = "N", value_parser = value_parser!(u64).range(1..=1_000))]
    pub millis: Option<u64>,
}

/// A bare number is seconds.
fn duration(text: &str) -> Result<Duration, String> {
    let seconds = (text.parse().ok()).and_then(|it| Duration::try_from_secs_f64(it).ok());
    (seconds.or_else(|| humantime::parse_duration(text).ok()))
        .filter(|time| !time.is_zero())
        .ok_or_else(|| "expected a time above zero, such as 90s, 10m or 1h30m".to_owned())
}
