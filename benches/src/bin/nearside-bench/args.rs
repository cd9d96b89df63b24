//! The command line.

use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::RangedU64ValueParser;
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand};
use nearside_bench::replay::Settings;
use nearside_bench::rounds::available_threads;
use nearside_bench::table;
use nearside_bench::trace::{Hints, MAX_EVENTS, MAX_LINE_BYTES, MAX_ROW_BYTES};

const DEFAULT_CONNECTIONS: usize = 16;

/// Replays cache traffic through nearside, private caches, quick_cache and moka.
///
/// With no command, it replays catalog traffic recorded from PostgreSQL. Every answer is checked
/// against the trace, and a wrong one fails the run.
#[derive(Parser)]
#[command(version)]
pub struct Args {
    #[command(subcommand)]
    command: Option<Command>,

    /// Worker threads [default: one for each CPU, and no more than there are connections]
    #[arg(long, global = true, value_name = "N", value_parser = within(1, 4096))]
    threads: Option<usize>,

    /// Connections that replay the trace [default: 16, or one for each thread if that is more]
    #[arg(long, global = true, value_name = "N", value_parser = within(1, 100_000))]
    connections: Option<usize>,

    /// Entries that each shared cache may hold
    #[arg(long, global = true, value_name = "N", default_value_t = 65_536, value_parser = within(4, 100_000_000))]
    entries: usize,

    /// Timed rounds for each trace
    #[arg(long, global = true, value_name = "N", default_value_t = 11, value_parser = within(1, 10_000))]
    rounds: usize,

    /// Milliseconds that each cache runs in a round
    #[arg(long, global = true, value_name = "N", default_value_t = 50, value_parser = within(1, 60_000))]
    millis: usize,
}

#[derive(Subcommand)]
pub enum Command {
    /// Replay your own trace
    #[command(after_help = limits())]
    Replay {
        /// The trace, plain or compressed with gzip or zstd; `-` reads standard input
        file: PathBuf,

        #[command(flatten)]
        hints: Hints,
    },
}

fn within(least: u64, most: u64) -> RangedU64ValueParser<usize> {
    RangedU64ValueParser::new().range(least..=most)
}

fn limits() -> String {
    format!(
        "A trace may have {} events, lines of {} and rows of {}.",
        table::count(MAX_EVENTS),
        table::bytes(MAX_LINE_BYTES),
        table::bytes(MAX_ROW_BYTES as usize),
    )
}

impl Args {
    /// Parses the process's arguments, or exits with a usage message.
    pub fn from_command_line() -> (Settings, Option<Command>) {
        let args = Self::parse();
        let refuse = |message: String| {
            Self::command()
                .error(ErrorKind::ValueValidation, message)
                .exit()
        };
        let most_threads = args.connections.unwrap_or(usize::MAX);
        let threads = args
            .threads
            .unwrap_or_else(|| available_threads().min(most_threads));
        let connections = args.connections.unwrap_or(threads.max(DEFAULT_CONNECTIONS));
        if connections < threads {
            refuse(format!(
                "{threads} threads need at least {threads} connections, not {connections}"
            ));
        }
        if let Some(Command::Replay { file, .. }) = &args.command
            && file.as_os_str() == "-"
            && io::stdin().is_terminal()
        {
            refuse("standard input is a terminal; pipe a trace in, or name a file".to_owned());
        }
        let settings = Settings {
            threads,
            connections,
            entries: args.entries,
            rounds: args.rounds,
            turn: Duration::from_millis(args.millis as u64),
        };
        (settings, args.command)
    }
}
