//! `cargo scaling`.

use std::process::ExitCode;

#[cfg(nearside_lines)]
fn main() -> ExitCode {
    nearside_scaling::command::main()
}

/// Otherwise `cargo scaling-test` would pass, having run no test.
#[cfg(not(nearside_lines))]
const _: () = assert!(
    option_env!("NEARSIDE_EXPECT_LINES").is_none(),
    "RUSTFLAGS has overridden `--cfg nearside_lines`: unset it, or add that flag to it"
);

#[cfg(not(nearside_lines))]
fn main() -> ExitCode {
    eprintln!(
        "error: the model needs `--cfg nearside_lines`. Run `cargo scaling`, with RUSTFLAGS unset."
    );
    ExitCode::FAILURE
}
