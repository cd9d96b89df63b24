//! Directories in each released format, which must stay readable.
//!
//! `data/v1` was written by the two functions below. Never change it: a new layout gets a new
//! version, and a new directory beside that one.

#![cfg(unix)]

mod common;

use std::fs;
use std::path::Path;

use common::{PAGE, crash_image};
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
