//! The command-line tool: the four problems, `replay` and `sweep`.

mod args;
mod problems;
mod replay;
mod status;

use std::process::ExitCode;

use nearside_bench::{memory, sweep};

use args::{Args, Command};
use status::Status;

type Failure = Box<dyn std::error::Error>;

fn main() -> ExitCode {
    let (args, status) = (Args::from_command_line(), Status::new());
    memory::exit_on_shortage(match &args.command {
        None => "run fewer problems with --only, or use fewer --threads",
        Some(Command::Replay(_)) => "replay the start of the trace, with `head`, or lower --sizes",
        Some(Command::Sweep(_)) => "give a smaller --keys or --pool-mib",
    });
    let succeeded = |()| ExitCode::SUCCESS;
    let ended = match &args.command {
        None => problems::run(&args.problems, &args.output, &status).map(succeeded),
        Some(Command::Replay(options)) => {
            replay::run(options, &args.output, &status).map(succeeded)
        }
        Some(Command::Sweep(options)) => sweep::run(options, &args.output).map_err(Failure::from),
    };
    ended.unwrap_or_else(|error| {
        status.clear();
        status.error(&error.to_string());
        ExitCode::FAILURE
    })
}
