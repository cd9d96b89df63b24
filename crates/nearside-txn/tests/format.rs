//! Directories in each released format, which must stay readable.
//!
//! `data/v1` was written by the two functions below. Never change it: a new layout gets a new
//! version, and a new directory beside that one.

#![cfg(unix)]

mod common;

use std::fs;
use std::path::Path;

use common::{PAGE, commit_many, crash_image, file_names};
use nearside_txn::Status::{Aborted, Committed, InProgress, SubCommitted};
use nearside_txn::{CommitLog, Error, Transactions};
use tempfile::TempDir;

fn fixture(name: &str) -> TempDir {
    crash_image(
        &Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("tests/data")
            .join(name),
    )
}

/// The directory after a crash in a checkpoint that had written the pages, and not yet emptied
/// the journal.
fn crash_in(directory: &Path, checkpoint: impl FnOnce() -> Result<(), Error>) -> TempDir {
    let obstacle = directory.join("nearside.trees.new");
    fs::create_dir(&obstacle).unwrap();
    checkpoint().unwrap_err();
    fs::remove_dir(obstacle).unwrap();
    crash_image(directory)
}

fn write_transactions() -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    let txns = Transactions::open(&directory).unwrap();
    commit_many(&txns, 4);
    txns.begin().unwrap().abort();
    txns.truncate(5).unwrap();
    let [mut root, _running] = [(); 2].map(|()| txns.begin().unwrap());
    commit_many(&txns, 30);
    root.savepoint().unwrap();
    root.commit().unwrap();
    crash_in(directory.path(), || txns.checkpoint())
}

fn write_bare_log() -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    let log = CommitLog::open(&directory).unwrap();
    for (id, status) in [(10, Committed), (11, Aborted), (12, SubCommitted)] {
        log.replay(id, status).unwrap();
    }
    log.truncate(10).unwrap();
    log.extend(33 * PAGE).unwrap();
    log.commit(20, &[33 * PAGE], None).unwrap();
    let image = crash_in(directory.path(), || log.checkpoint());
    // The child's page never reached the disk, so only the journal says that it committed.
    fs::write(image.path().join("000000000000001"), []).unwrap();
    image
}

#[test]
fn version_1_of_transactions_is_opened() {
    let directory = fixture("v1/transactions");
    let txns = Transactions::open(&directory).unwrap();
    assert_fails!(txns.status(4), Error::Truncated { .. }, "begins at 5");
    let statuses = [5, 7, 8, 9, 40, 41].map(|id| txns.status(id).unwrap());
    assert_eq!(
        statuses,
        [Committed, Aborted, Committed, Aborted, Committed, Aborted]
    );
    assert_eq!(txns.next_id(), PAGE);
}

#[test]
fn version_1_of_a_bare_log_is_opened_and_repaired() {
    let directory = fixture("v1/bare");
    let reader = CommitLog::open_read_only(&directory).unwrap();
    let log = CommitLog::open(&directory).unwrap();
    for log in [&reader, &log] {
        assert_eq!(log.oldest(), 10);
        let statuses = [10, 11, 12, 13, 20].map(|id| log.status(id).unwrap());
        assert_eq!(
            statuses,
            [Committed, Aborted, SubCommitted, InProgress, Committed]
        );
    }
    assert_eq!(log.status(33 * PAGE).unwrap(), Committed);
}

#[test]
fn what_is_written_is_the_latest_version() {
    for (name, written) in [
        ("v1/transactions", write_transactions()),
        ("v1/bare", write_bare_log()),
    ] {
        let recorded = fixture(name);
        assert_eq!(file_names(written.path()), file_names(recorded.path()));
        for file in file_names(recorded.path()) {
            let read = |directory: &TempDir| fs::read(directory.path().join(&file)).unwrap();
            assert!(read(&written) == read(&recorded), "{name}/{file} differs");
        }
    }
}

#[test]
fn a_later_version_is_refused_by_every_way_in() {
    let directory = fixture("v1/transactions");
    let control = directory.path().join("nearside.control");
    fs::write(&control, b"NSXACTCF\x02\0\0\0laid out in some other way").unwrap();
    let message = "nearside.control has format version 2; this build reads up to 1";
    assert_fails!(
        Transactions::open(&directory),
        Error::NewerFormat { .. },
        message
    );
    assert_fails!(
        CommitLog::open(&directory),
        Error::NewerFormat { .. },
        message
    );
    assert_fails!(
        CommitLog::open_read_only(&directory),
        Error::NewerFormat { .. },
        message
    );
}
