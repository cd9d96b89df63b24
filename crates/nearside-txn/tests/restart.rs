//! Closing, crashing and recovering.

#![cfg(unix)]

mod common;

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::{fs, thread};

use common::{PAGE, commit_many, commit_one, crash_image};
use nearside_txn::Status::{Aborted, Committed, InProgress};
use nearside_txn::{CommitLog, Error, Transactions};

const SEGMENT: &str = "000000000000000";

#[test]
fn a_clean_close_keeps_everything_and_skips_no_id() {
    let root = tempfile::tempdir().unwrap();
    let directory = root.path().join("new/log");
    for round in 0..3 {
        let txns = Transactions::open(&directory).unwrap();
        assert_eq!(txns.horizon(), 3 + 2 * round);
        for id in 3..txns.next_id() {
            assert_eq!(txns.snapshot().sees(id).unwrap(), id % 2 == 1);
        }
        assert_eq!(commit_one(&txns), 3 + 2 * round);
        let last = txns.begin().unwrap();
        drop(txns);
        assert_fails!(Transactions::open(&directory), Error::Io { .. }, "locked");
        drop(last);
    }
}

#[test]
fn a_crash_keeps_the_checkpoint_and_aborts_the_rest() {
    let directory = tempfile::tempdir().unwrap();
    let txns = Transactions::builder()
        .may_lose_commits(true)
        .open(&directory)
        .unwrap();
    let mut running = txns.begin().unwrap();
    let child = running.savepoint().unwrap().id();
    let early = crash_image(directory.path());
    let kept = commit_one(&txns);
    txns.checkpoint().unwrap();
    commit_many(&txns, PAGE);

    assert!(Transactions::open(&early).unwrap().next_id() > child);
    let image = crash_image(directory.path());
    let reopened = Transactions::open(&image).unwrap();
    assert!(reopened.next_id() >= txns.next_id());
    assert_eq!(reopened.horizon(), reopened.next_id());
    let ids = [running.id(), child, kept, reopened.next_id() - 1];
    let expected = [Aborted, Aborted, Committed, Aborted];
    assert_eq!(ids.map(|id| reopened.status(id).unwrap()), expected);
    let on_disk = CommitLog::open_read_only(&image).unwrap();
    assert_eq!(ids.map(|id| on_disk.status(id).unwrap()), expected);
}

#[test]
fn recovery_aborts_nothing_until_it_is_finished() {
    let directory = tempfile::tempdir().unwrap();
    let flushed = Arc::new(AtomicU64::new(0));
    let hook = flushed.clone();
    let builder = Transactions::builder().write_ahead(move |lsn| {
        hook.store(lsn, SeqCst);
        Ok(())
    });
    let txns = builder.open(&directory).unwrap();
    let [first, second, lost] = [(); 3].map(|()| txns.begin().unwrap());
    let ids = [first.id(), second.id(), lost.id()];
    first.commit_with_lsn(41).unwrap();
    second.commit_with_lsn(42).unwrap();
    let image = crash_image(directory.path());
    txns.checkpoint().unwrap();
    assert_eq!(flushed.load(SeqCst), 42);

    let interrupted = Transactions::recover(&image).unwrap();
    assert_eq!(interrupted.status(ids[0]).unwrap(), InProgress);
    interrupted.replay(ids[0], Committed).unwrap();
    drop(interrupted);

    let recovery = Transactions::recover(&image).unwrap();
    ids[..2]
        .iter()
        .for_each(|&id| recovery.replay(id, Committed).unwrap());
    assert_fails!(
        recovery.replay(ids[0], Aborted),
        Error::Refused { .. },
        "committed"
    );
    assert_fails!(
        recovery.replay(1 << 40, Committed),
        Error::OutOfRange { .. },
        "range"
    );
    assert_fails!(
        recovery.status(3 * PAGE),
        Error::NotBegun { .. },
        "not begun"
    );
    // The directory is a backup, and the write-ahead log goes further.
    recovery.replay(3 * PAGE, Committed).unwrap();
    let txns = recovery.finish().unwrap();
    assert_eq!(
        ids.map(|id| txns.status(id).unwrap()),
        [Committed, Committed, Aborted]
    );
    assert_eq!(txns.status(2 * PAGE).unwrap(), Aborted);
    assert!(txns.snapshot().sees(3 * PAGE).unwrap());
    assert!(commit_one(&txns) > 3 * PAGE);
}

/// Writing a later page would turn the lost ones into a hole, which reads as zeros.
#[test]
fn a_lost_segment_is_not_papered_over() {
    let directory = tempfile::tempdir().unwrap();
    let txns = Transactions::open(&directory).unwrap();
    let id = commit_one(&txns);
    txns.checkpoint().unwrap();
    // Recovering leaves the next id at the start of a page that does not exist yet.
    let image = crash_image(directory.path());
    assert_eq!(Transactions::open(&image).unwrap().next_id(), PAGE);
    let segment = image.path().join(SEGMENT);
    let good = fs::read(&segment).unwrap();

    fs::remove_file(&segment).unwrap();
    assert_fails!(Transactions::open(&image), Error::Pool(_), "is lost");
    assert_fails!(Transactions::recover(&image), Error::Pool(_), SEGMENT);
    fs::write(&segment, &good[..100]).unwrap();
    assert_fails!(Transactions::recover(&image), Error::Pool(_), "short page");

    fs::write(&segment, good).unwrap();
    let txns = Transactions::open(&image).unwrap();
    assert_eq!(txns.status(id).unwrap(), Committed);
}

/// The null device refuses to sync, so an error shows that the sync was tried.
#[cfg(target_os = "linux")]
#[test]
fn opening_syncs_what_a_killed_process_wrote() {
    const LATER: &str = "00000000000000A";
    let [bare, full] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    drop(CommitLog::open(&bare).unwrap());
    drop(Transactions::open(&full).unwrap());
    for directory in [&bare, &full] {
        std::os::unix::fs::symlink("/dev/null", directory.path().join(LATER)).unwrap();
    }
    assert_fails!(CommitLog::open(&bare), Error::Io { .. }, LATER);
    assert_fails!(Transactions::recover(&full), Error::Io { .. }, LATER);
    CommitLog::open_read_only(&bare).unwrap();
}

#[test]
fn the_two_kinds_of_log_are_not_mixed_up() {
    let [bare, full] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    drop((
        CommitLog::open(&bare).unwrap(),
        Transactions::open(&full).unwrap(),
    ));
    assert_fails!(
        Transactions::open(&bare),
        Error::WrongDirectory { .. },
        "bare"
    );
    assert_fails!(
        CommitLog::open(&full),
        Error::WrongDirectory { .. },
        "Transactions"
    );
}

#[test]
fn no_id_is_handed_out_until_it_is_reserved() {
    let directory = tempfile::tempdir().unwrap();
    let txns = Transactions::open(&directory).unwrap();
    let obstacle = directory.path().join(SEGMENT);
    fs::create_dir(&obstacle).unwrap();
    assert_fails!(txns.begin(), _, SEGMENT);
    assert!(!txns.snapshot().sees(3).unwrap());
    fs::remove_dir(obstacle).unwrap();
    assert_eq!(commit_one(&txns), 3);
}

#[test]
fn a_panic_elsewhere_loses_no_commit() {
    let directory = tempfile::tempdir().unwrap();
    let txns = Transactions::builder()
        .may_lose_commits(true)
        .open(&directory)
        .unwrap();
    let worker = thread::spawn(move || {
        commit_one(&txns);
        std::panic::resume_unwind(Box::new(()));
    });
    assert!(worker.join().is_err());
    assert_eq!(
        Transactions::open(&directory).unwrap().status(3).unwrap(),
        Committed
    );
}

const VICTIM: &str = "NEARSIDE_TEST_VICTIM";
const MAY_LOSE: &str = "NEARSIDE_TEST_MAY_LOSE";

/// Runs until it is killed, or its output is closed, and says what it has done.
fn victim(directory: &Path, may_lose: bool) -> ! {
    let txns = Transactions::builder()
        .frames(4)
        .may_lose_commits(may_lose)
        .open(directory)
        .unwrap();
    let forever = txns.begin().unwrap();
    println!("\nopen {}", forever.id());
    let checkpointer = txns.clone();
    thread::spawn(move || {
        loop {
            let id = commit_one(&checkpointer);
            checkpointer.checkpoint().unwrap();
            println!("durable {id}");
        }
    });
    loop {
        let mut txn = txns.begin().unwrap();
        (0..40).for_each(|_| txns.begin().unwrap().abort());
        let (id, child) = (txn.id(), txn.savepoint().unwrap().id());
        println!("tree {id} {child}");
        txn.commit().unwrap();
        if !may_lose {
            println!("durable {child}");
        }
    }
}

#[test]
fn a_process_can_be_killed_at_any_moment() {
    if let Some(directory) = std::env::var_os(VICTIM) {
        victim(
            Path::new(&directory),
            std::env::var(MAY_LOSE).unwrap() == "true",
        );
    }
    let directory = tempfile::tempdir().unwrap();
    let mut random = fastrand::Rng::with_seed(9);
    let mut said: Vec<String> = Vec::new();
    for round in 0..6 {
        // Not `current_exe`, which would leave out an emulator.
        let mut child = Command::new(std::env::args_os().next().unwrap())
            .args([
                "a_process_can_be_killed_at_any_moment",
                "--exact",
                "--nocapture",
            ])
            .env(VICTIM, directory.path())
            .env(MAY_LOSE, (round % 3 == 0).to_string())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap())
            .lines()
            .map(Result::unwrap);
        let used = said.iter().flat_map(|line| ids(line)).max().unwrap_or(0);
        let start = said.len();
        for word in ["open", "durable"] {
            said.push(lines.find(|line| line.starts_with(word)).unwrap());
        }
        said.extend(lines.by_ref().take(random.usize(..200)));
        child.kill().unwrap();
        child.wait().unwrap();
        said.extend(lines);
        assert!(
            said[start..]
                .iter()
                .flat_map(|line| ids(line))
                .all(|id| id > used)
        );

        // Every other time, the next victim is the one to recover.
        if round % 2 == 1 {
            check(&Transactions::open(&directory).unwrap(), &said);
        }
    }
}

fn ids(line: &str) -> impl Iterator<Item = u64> {
    line.split(' ').skip(1).map(|id| id.parse().unwrap())
}

fn check(txns: &Transactions, said: &[String]) {
    for line in said {
        let statuses: Vec<_> = ids(line).map(|id| txns.status(id).unwrap()).collect();
        match line.split(' ').next().unwrap() {
            "open" => assert_eq!(statuses, [Aborted]),
            "durable" => assert_eq!(statuses, [Committed]),
            _ => assert!(
                statuses == [Committed; 2] || statuses == [Aborted; 2],
                "{line}"
            ),
        }
    }
}
