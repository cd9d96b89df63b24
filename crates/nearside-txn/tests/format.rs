//! Directories in each released format, which must stay readable.
//!
//! `data/v1` was written by release 0.1, in the middle of a checkpoint, and `data/v2` by the
//! function below. Never change them: a new layout gets a new version, and a new directory.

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

/// Release 0.1 could leave a page's first write cut short, and had its users pad the file.
#[test]
fn version_1_with_a_torn_page_is_migrated_and_then_checked() {
    let directory = fixture("v1/bare");
    let segment = directory.path().join("000000000000002");
    fs::write(&segment, [0x55; 100]).unwrap();
    let log = CommitLog::open(&directory).unwrap();
    let statuses = [399, 400].map(|it| log.status(64 * PAGE + it).unwrap());
    assert_eq!(statuses, [Committed, InProgress]);
    assert!(!directory.path().join("nearside.trees").exists());
    drop(log);
    fs::write(&segment, [0xAA; 8192]).unwrap();
    let log = CommitLog::open(&directory).unwrap();
    assert!(log.status(64 * PAGE).unwrap_err().is_damaged());
}

#[test]
fn a_migration_that_a_crash_cut_short_starts_again() {
    let (migrated, original) = (fixture("v1/bare"), fixture("v1/bare"));
    drop(CommitLog::open(&migrated).unwrap());
    for (name, copy) in [
        ("control", "control.new"),
        ("images", "images"),
        ("journal", "journal"),
    ] {
        let bytes = fs::read(migrated.path().join(format!("nearside.{name}"))).unwrap();
        fs::write(
            original.path().join(format!("nearside.{copy}")),
            &bytes[..700],
        )
        .unwrap();
        let image = crash_image(original.path());
        assert_eq!(
            CommitLog::open(&image).unwrap().status(33 * PAGE).unwrap(),
            Committed
        );
    }
}

#[test]
fn version_1_that_was_killed_before_it_made_its_trees_file_is_opened() {
    let with_only_control = |kind: u64| {
        let directory = tempfile::tempdir().unwrap();
        let mut bytes = b"NSXACTCF\x01\0\0\0".to_vec();
        bytes.extend([kind, 3, 3, 3, 3].map(u64::to_le_bytes).as_flattened());
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        fs::write(directory.path().join("nearside.control"), bytes).unwrap();
        directory
    };
    let (bare, transactions) = (with_only_control(0), with_only_control(1));
    assert_eq!(CommitLog::open(&bare).unwrap().oldest(), 3);
    assert_eq!(Transactions::open(&transactions).unwrap().next_id(), 3);

    // With a segment, the file has been lost.
    let used = with_only_control(0);
    fs::write(used.path().join("000000000000000"), [0; 8192]).unwrap();
    assert_fails!(CommitLog::open(&used), Error::Io { .. }, "nearside.trees");
}

#[test]
fn damage_to_version_1_is_refused_and_left_as_it_is() {
    let directory = fixture("v1/transactions");
    let names = file_names(directory.path());
    for name in ["nearside.control", "nearside.trees"] {
        let path = directory.path().join(name);
        let good = fs::read(&path).unwrap();
        for at in 0..good.len() {
            let mut flipped = good.clone();
            flipped[at] ^= 0x10;
            for bad in [&flipped, &good[..at]] {
                fs::write(&path, bad).unwrap();
                assert_fails!(
                    Transactions::open(&directory),
                    Error::Damaged { .. } | Error::NewerFormat { .. },
                    name
                );
            }
        }
        fs::remove_file(&path).unwrap();
        assert_fails!(Transactions::open(&directory), _, name);
        fs::write(&path, good).unwrap();
    }
    assert_eq!(file_names(directory.path()), names);
}

/// A crashed directory, with a commit and a prepared transaction in its journal.
fn write_version_2() -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    let txns = Transactions::open(&directory).unwrap();
    commit_many(&txns, 4);
    txns.truncate(5).unwrap();
    txns.checkpoint_with_lsn(77).unwrap();
    let [mut committed, mut prepared, _running] = [(); 3].map(|()| txns.begin().unwrap());
    committed.savepoint().unwrap();
    prepared.savepoint().unwrap();
    committed.commit().unwrap();
    drop(prepared.prepare().unwrap());
    crash_image(directory.path())
}

#[test]
fn version_2_is_opened() {
    let directory = fixture("v2");
    let recovery = Transactions::recover(&directory).unwrap();
    assert_eq!(recovery.redo_point(), 77);
    let txns = recovery.finish().unwrap();
    assert_fails!(txns.status(4), Error::Truncated { .. }, "begins at 5");
    let statuses = [5, 7, 8, 9, 10, 11].map(|id| txns.status(id).unwrap());
    assert_eq!(
        statuses,
        [
            Committed, Committed, InProgress, Aborted, Committed, InProgress
        ]
    );
    assert_eq!(Vec::from_iter(txns.in_doubt()[0].ids()), [8, 11]);
}

#[test]
fn what_is_written_is_the_latest_version() {
    let (written, recorded) = (write_version_2(), fixture("v2"));
    assert_eq!(file_names(written.path()), file_names(recorded.path()));
    for file in [
        "000000000000000",
        "nearside.control",
        "nearside.journal",
        "nearside.images",
    ] {
        let read = |directory: &TempDir| fs::read(directory.path().join(file)).unwrap();
        assert!(read(&written) == read(&recorded), "{file} differs");
    }
}

#[test]
fn a_later_version_is_refused_by_every_way_in() {
    let directory = fixture("v1/transactions");
    let control = directory.path().join("nearside.control");
    fs::write(&control, b"NSXACTCF\x03\0\0\0laid out in some other way").unwrap();
    let message = "nearside.control has format version 3; this build reads up to 2";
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
