//! The command line that every benchmark target shares.

use std::time::Duration;

use clap::Parser;

/// Which cells to run, and for how long.
#[derive(Clone, Debug, Parser)]
#[command(about = "Runs this benchmark's cells in interleaved rounds", long_about = None)]
pub struct Options {
    /// Run only the cells whose name contains one of these
    pub filters: Vec<String>,

    /// Timed rounds for each cell
    #[arg(long, default_value_t = 15, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    pub rounds: u32,

    /// Milliseconds that each contender runs in a round
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..=60_000))]
    pub millis: u64,

    /// `cargo bench` passes this flag.
    #[arg(long, hide = true)]
    bench: bool,
}

impl Options {
    /// Parses the process's arguments, or exits with a usage message.
    ///
    /// A target with options of its own includes these with `#[command(flatten)]` instead.
    pub fn from_args() -> Self {
        Self::parse()
    }

    /// Whether the filters select the cell of this name.
    pub fn selects(&self, cell: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|filter| cell.contains(filter))
    }

    /// How long each contender runs in a round.
    pub fn turn(&self) -> Duration {
        Duration::from_millis(self.millis)
    }
}

impl Default for Options {
    fn default() -> Self {
        Self::parse_from(["bench"])
    }
}
