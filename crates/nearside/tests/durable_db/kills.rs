//! Killing the database at random moments, in recovery too.

use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use super::wal::FAULT;
use super::workload::{self, WORKERS};

const DIRECTORY: &str = "NEARSIDE_TEST_DIRECTORY";
const SEED: &str = "NEARSIDE_TEST_SEED";
const VICTIM: &str = "kills::every_acknowledged_commit_survives";

/// What became of one process.
struct Life {
    /// How long its recovery took, if it finished.
    recovery: Option<Duration>,
    /// Each worker's last commit.
    acknowledged: [Option<i64>; WORKERS],
}

/// Kills a process some time after it has begun to recover, or has acknowledged that many commits.
fn live_and_die(
    directory: &Path,
    fault: &str,
    seed: u64,
    commits: usize,
    delay: Duration,
) -> Result<Life, String> {
    // Not `current_exe`, which would leave out an emulator.
    let mut child = Command::new(env::args_os().next().unwrap())
        .args([VICTIM, "--exact", "--nocapture"])
        .env(DIRECTORY, directory)
        .envs([(FAULT, fault), (SEED, &seed.to_string())])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    lines.find(|line| line == "recovering");
    let (began, mut said) = (Instant::now(), Vec::new());
    said.extend(lines.by_ref().take(commits.min(1)));
    let waited = began.elapsed();
    said.extend(lines.by_ref().take(commits));
    thread::sleep(delay);
    child.kill().unwrap();
    if child.wait().unwrap().signal().is_none() {
        return Err("the process failed by itself".to_owned());
    }
    said.extend(lines);

    let mut life = Life {
        recovery: (!said.is_empty()).then_some(waited),
        acknowledged: [None; WORKERS],
    };
    for line in said.iter().filter_map(|it| it.strip_prefix("committed ")) {
        let (worker, number) = line.split_once(' ').unwrap();
        life.acknowledged[worker.parse::<usize>().unwrap()] = Some(number.parse().unwrap());
    }
    Ok(life)
}

fn copy(from: &Path, to: &Path) {
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let target = to.join(entry.file_name());
        if entry.path().is_dir() {
            fs::create_dir(&target).unwrap();
            copy(&entry.path(), &target);
        } else {
            fs::copy(entry.path(), target).unwrap();
        }
    }
}

/// Goes on until that many processes have been killed at work, and as many in recovery.
fn kill_and_check(fault: &str, kills: usize) -> Result<(), String> {
    let directory = tempfile::tempdir().unwrap();
    workload::create(directory.path()).unwrap();
    let mut random = fastrand::Rng::with_seed(17);
    let (mut numbers, mut recovery) = ([0; WORKERS], Duration::ZERO);
    let (mut at_work, mut in_recovery) = (0, 0);
    while at_work < kills || in_recovery < kills {
        let (commits, delay) = match at_work > in_recovery {
            true => (0, recovery.mul_f64(random.f64())),
            false => (
                random.usize(1..120),
                Duration::from_micros(random.u64(..3000)),
            ),
        };
        let life = live_and_die(
            directory.path(),
            fault,
            random.u64(..1 << 60),
            commits,
            delay,
        )?;
        match life.recovery {
            None => in_recovery += 1,
            Some(_) if commits == 0 => recovery /= 2,
            Some(took) => (at_work, recovery) = (at_work + 1, took),
        }
        // The check opens a copy, so that the next process has to recover for itself.
        let image = tempfile::tempdir().unwrap();
        copy(directory.path(), image.path());
        let acknowledged = std::array::from_fn(|it| life.acknowledged[it].unwrap_or(numbers[it]));
        numbers = workload::check(image.path(), acknowledged)?;
    }
    Ok(())
}

/// `NEARSIDE_KILLS` sets the number of kills of each kind.
#[test]
fn every_acknowledged_commit_survives() {
    if let Some(directory) = env::var_os(DIRECTORY) {
        workload::run(directory.as_ref(), env::var(SEED).unwrap().parse().unwrap());
    }
    let kills = env::var("NEARSIDE_KILLS").map_or(8, |it| it.parse().unwrap());
    kill_and_check("", kills).unwrap();
}

#[test]
fn a_planted_fault_is_found() {
    for fault in ["no flush", "no page records"] {
        let complaint = kill_and_check(fault, 30).expect_err(fault);
        assert!(!complaint.contains("by itself"), "{complaint}");
    }
}
