//! A writer that is killed at random moments.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, ErrorKind};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use nearside_slru::{Pool, SegmentStore};

use crate::support::{get, put};

const THIS_TEST: &str = "crash::checkpointed_pages_survive_a_kill";
const DIRECTORY: &str = "NEARSIDE_TEST_CRASH_DIRECTORY";
const FIRST_ROUND: &str = "NEARSIDE_TEST_CRASH_ROUND";

/// The pages that a round stamps with its number, before it takes a checkpoint.
fn pages_of(round: u64) -> Vec<u64> {
    let mut rng = fastrand::Rng::with_seed(round);
    (0..12).map(|_| rng.u64(..128)).collect()
}

fn open(dir: &Path) -> Pool<SegmentStore> {
    let store = SegmentStore::options().max_open_files(3).open(dir).unwrap();
    Pool::builder().frames(4).build(store).unwrap()
}

/// Printing fails, and ends the process, if the parent has gone.
fn write_until_killed(dir: &Path, first_round: u64) {
    let pool = open(dir);
    for round in first_round.. {
        pages_of(round)
            .into_iter()
            .for_each(|page| put(&pool, page, round));
        pool.checkpoint().unwrap();
        println!("\ncheckpointed {round}");
    }
}

#[test]
fn checkpointed_pages_survive_a_kill() {
    if let (Some(dir), Ok(round)) = (std::env::var_os(DIRECTORY), std::env::var(FIRST_ROUND)) {
        return write_until_killed(dir.as_ref(), round.parse().unwrap());
    }
    let dir = tempfile::tempdir().unwrap();
    let (mut intact, mut next_round) = (BTreeMap::new(), 1);
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..10 {
        // Not `current_exe`, which would leave out an emulator.
        let mut child = Command::new(std::env::args_os().next().unwrap())
            .args(["--exact", THIS_TEST, "--nocapture"])
            .env(DIRECTORY, dir.path())
            .env(FIRST_ROUND, next_round.to_string())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let mut rounds =
            lines.filter_map(|line| line.unwrap().strip_prefix("checkpointed ")?.parse().ok());
        let first: u64 = rounds.next().expect("the writer failed");
        let second_writer = SegmentStore::open(&dir).map(drop);
        std::thread::sleep(Duration::from_micros(rng.u64(..20_000)));
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(second_writer.unwrap_err().kind(), ErrorKind::ResourceBusy);

        let last = rounds.last().unwrap_or(first);
        for round in next_round..=last {
            intact.extend(pages_of(round).into_iter().map(|page| (page, round)));
        }
        intact.retain(|page, _| !pages_of(last + 1).contains(page));
        next_round = last + 2;
        let pool = open(dir.path());
        for (&page, &round) in &intact {
            assert_eq!(get(&pool, page), round, "page {page}");
        }
    }
    assert!(intact.len() > 20);
}
