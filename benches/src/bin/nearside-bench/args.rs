//! The command line, and the options that several commands share.

use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand};
use nearside_bench::report::Output;
use nearside_bench::rounds::available_threads;
use nearside_bench::{memory, sweep};

use crate::{problems, replay};

/// Measures nearside beside its peers and baselines, on this machine.
///
/// With no command, it runs four problems of a database server with many connections, in under a
/// minute. Every answer is checked, and a wrong one fails the run.
#[derive(Parser)]
#[command(
    version,
    override_usage = "nearside-bench [OPTIONS]\n       nearside-bench <COMMAND> [OPTIONS]"
)]
pub struct Args {
    #[command(subcommand)]
    pub command: Option<Command>,

    #[command(flatten)]
    pub problems: problems::Options,

    #[command(flatten, next_help_heading = "Output")]
    pub output: Output,
}

#[derive(Subcommand)]
pub enum Command {
    Replay(replay::Options),
    Sweep(sweep::Args),
}

impl Args {
    /// Parses the process's arguments, or exits with a usage message.
    pub fn from_command_line() -> Self {
        let args = Self::parse();
        let problem = match &args.command {
            Some(_) if args.problems != problems::Options::default() => {
                Some("a command's options go after its name".to_owned())
            }
            Some(Command::Replay(options)) => options.contradiction(),
            _ => None,
        };
        match problem {
            Some(problem) => Self::command()
                .error(ErrorKind::ArgumentConflict, problem)
                .exit(),
            None => args,
        }
    }
}

#[derive(Clone, Copy, Default, PartialEq, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Timing {
    /// Worker threads [default: one for each CPU, and no more than there are connections]
    #[arg(long, value_name = "N", value_parser = within(1, 4096))]
    pub threads: Option<usize>,

    /// Timed rounds for each comparison [default: 7]
    #[arg(long, value_name = "N", value_parser = within(1, 100))]
    pub rounds: Option<usize>,

    /// Milliseconds that each contender is timed in a round [default: 30]
    #[arg(long, value_name = "N", value_parser = within(1, 1000))]
    pub millis: Option<usize>,
}

impl Timing {
    pub fn threads(&self) -> usize {
        self.threads.unwrap_or_else(available_threads)
    }

    pub fn rounds(&self) -> usize {
        self.rounds.unwrap_or(7)
    }

    pub fn turn(&self) -> Duration {
        Duration::from_millis(self.millis.unwrap_or(30) as u64)
    }
}

pub fn within(least: u64, most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least..=most)
}

/// How much a run may fill: three quarters of what is available, or 2 GiB if that is unknown.
pub fn spare_memory() -> usize {
    memory::available().map_or(2 << 30, |bytes| bytes / 4 * 3)
}
