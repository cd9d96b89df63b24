//! Running one model once, and telling a catch from a run that proves nothing.

use std::io::{self, Read, Seek};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::models::Model;

/// A run that sleeps is stopped after this many times its limit, by the wall clock.
const WALL_CLOCK_FACTOR: u32 = 20;

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    Passed,
    /// The model found a fault, with this message.
    Failed(String),
    /// It neither passed nor found a fault, for this reason.
    Inconclusive(String),
}

#[derive(Debug)]
pub struct Run {
    pub ending: Ending,
    /// Processor time, which other work on the machine hardly changes.
    pub cost: Duration,
    /// The sites that it executed.
    pub reached: Vec<String>,
}

/// Runs `model` with the mutants of these ids, for `limit` seconds of processor time at most.
pub fn run(model: &Model, mutants: &[String], limit: u32) -> Result<Run> {
    let mut command = Command::new(&model.program);
    command.args(["--exact", &model.test]);
    // These would make a result depend on more than the program, under which it is remembered.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if (["LOOM_", "NEARSIDE_", "RUST_"].iter()).any(|prefix| text.starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command.env("NEARSIDE_MUTANTS", mutants.join("\n"));
    observe(command, limit).with_context(|| format!("cannot run {}", model.name))
}

fn observe(mut command: Command, limit: u32) -> io::Result<Run> {
    let mut log = tempfile::tempfile()?;
    command.stdin(Stdio::null());
    command.stdout(log.try_clone()?).stderr(log.try_clone()?);
    let set_limits = move || {
        let both = |rlim_cur, rlim_max| libc::rlimit { rlim_cur, rlim_max };
        let seconds = libc::rlim_t::from(limit);
        // SAFETY: the pointers are valid. If a limit is refused, a lower one is in force.
        unsafe {
            libc::setrlimit(libc::RLIMIT_CORE, &both(0, 0));
            libc::setrlimit(libc::RLIMIT_CPU, &both(seconds, seconds + 1));
            libc::alarm(limit.saturating_mul(WALL_CLOCK_FACTOR));
        }
        Ok(())
    };
    // SAFETY: the closure only makes system calls.
    let child = unsafe { command.pre_exec(set_limits) }.spawn()?.id();

    // SAFETY: zero is valid for every field.
    let (mut status, mut usage) = (0, unsafe { std::mem::zeroed::<libc::rusage>() });
    // SAFETY: the pointers are valid, and nothing else waits for this child.
    while unsafe { libc::wait4(child.cast_signed(), &mut status, 0, &mut usage) } < 0 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    let time = |it: libc::timeval| Duration::new(it.tv_sec as u64, it.tv_usec as u32 * 1000);

    let mut output = Vec::new();
    log.rewind()?;
    log.read_to_end(&mut output)?;
    let output = String::from_utf8_lossy(&output);
    let reached = (output.lines()).filter_map(|line| line.strip_prefix("reached "));
    Ok(Run {
        ending: ending(ExitStatus::from_raw(status), &output),
        cost: time(usage.ru_utime) + time(usage.ru_stime),
        reached: reached.map(String::from).collect(),
    })
}

fn ending(status: ExitStatus, output: &str) -> Ending {
    let report = (output.split_once("\nmodel `"))
        .and_then(|(_, rest)| rest.split_once("` failed: "))
        .map(|(_, report)| report);
    let Some(report) = report else {
        return match status.signal() {
            None if status.success() && output.contains(" 1 passed;") => Ending::Passed,
            Some(libc::SIGXCPU | libc::SIGALRM) => Ending::Inconclusive("timed out".into()),
            _ => Ending::Inconclusive(format!("ended without a report ({status})")),
        };
    };
    let is_message = |line: &&str| !line.is_empty() && !line.starts_with("panicked at ");
    let message = report.lines().find(is_message).unwrap_or_default();
    if message.contains("exceeded maximum number of branches") {
        Ending::Inconclusive("hung in a loop".into())
    } else if message.contains("fully deterministic") || message.contains("loom internal bug") {
        Ending::Inconclusive(format!("loom gave up: {message}"))
    } else {
        Ending::Failed(message.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str) -> Run {
        let mut command = Command::new("sh");
        command.args(["-c", script]);
        observe(command, 1).unwrap()
    }

    fn failing_with(message: &str) -> Ending {
        let report = format!("\nmodel `m` failed: panicked at a.rs:1:1:\n\n{message}");
        shell(&format!("echo '{report}' >&2; exit 101")).ending
    }

    #[test]
    fn a_pass_says_what_it_reached() {
        let run = shell("echo 'reached a.rs#0#' >&2; echo 'test result: ok. 1 passed; 0 failed'");
        assert_eq!(run.ending, Ending::Passed);
        assert_eq!(run.reached, ["a.rs#0#"]);
    }

    #[test]
    fn only_a_models_own_report_is_a_catch() {
        assert_eq!(failing_with("stale"), Ending::Failed("stale".into()));
        for ending in [
            failing_with("Model exceeded maximum number of branches."),
            failing_with("Is the model fully deterministic?"),
            shell("echo 'test result: ok. 0 passed; 0 failed'").ending,
            shell("exit 101").ending,
            shell("kill -KILL $$").ending,
        ] {
            assert!(matches!(ending, Ending::Inconclusive(_)), "{ending:?}");
        }
    }

    #[test]
    fn a_run_that_never_ends_times_out() {
        let ending = shell("while :; do :; done").ending;
        assert_eq!(ending, Ending::Inconclusive("timed out".into()));
    }
}
