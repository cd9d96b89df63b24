//! `cargo scaling`, or in an ordinary build the timings that calibrate it.

use std::process::ExitCode;

#[cfg(nearside_lines)]
use nearside_scaling::command::run;
#[cfg(not(nearside_lines))]
use nearside_scaling::timing::run;

/// Otherwise `cargo scaling-test` would pass, having run no test.
#[cfg(not(nearside_lines))]
const _: () = assert!(
    option_env!("NEARSIDE_EXPECT_LINES").is_none(),
    "RUSTFLAGS has overridden `--cfg nearside_lines`: unset it, or add that flag to it"
);

fn main() -> ExitCode {
    match run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
