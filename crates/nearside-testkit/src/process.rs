//! For tests that change the whole process.

use std::process::Command;
use std::{env, thread};

/// Runs the calling test again in a process of its own, with these variables, and `body` there.
pub fn in_own_process(variables: &[(&str, &str)], body: fn()) {
    if env::var_os("NEARSIDE_TEST_CHILD").is_some() {
        return body();
    }
    // Not `current_exe`, which would leave out an emulator.
    let output = Command::new(env::args_os().next().unwrap())
        .args(["--exact", thread::current().name().unwrap()])
        .env("NEARSIDE_TEST_CHILD", "1")
        .envs(variables.iter().copied())
        .output()
        .unwrap();
    let stdout = String::from_utf8_lossy(&output.stdout);
    assert!(stdout.contains("1 passed"), "{}\n{stdout}", output.status);
}
