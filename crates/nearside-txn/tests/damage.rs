//! Damage is an error or is repaired, and a torn write is not damage.

#![cfg(unix)]

mod common;

use std::fs;
use std::path::Path;

use common::{PAGE, SEGMENT, commit_one, crash_image, file_names};
use nearside_txn::Status::{Aborted, Committed, InProgress};
use nearside_txn::{CommitLog, Error, Transactions};
use tempfile::TempDir;

const FIRST_SEGMENT: &str = "000000000000000";

/// A crashed log. 3 and 4 are on its page, and the commit of 5 and the prepared 6 in its journal.
fn crashed() -> TempDir {
    let directory = tempfile::tempdir().unwrap();
    let txns = Transactions::open(&directory).unwrap();
    commit_one(&txns);
    txns.begin().unwrap().abort();
    txns.checkpoint().unwrap();
    commit_one(&txns);
    drop(txns.begin().unwrap().prepare().unwrap());
    crash_image(directory.path())
}

/// Whether the log opens and answers. An answer must be right.
fn survives(directory: &Path) -> Result<(), Error> {
    let expected = [
        (3, Committed),
        (4, Aborted),
        (5, Committed),
        (6, InProgress),
    ];
    let reader = CommitLog::open_read_only(directory);
    for (id, status) in expected {
        let found = reader.as_ref().ok().and_then(|it| it.status(id).ok());
        assert!(found.is_none_or(|it| it == status), "{id} is {found:?}");
    }
    let txns = Transactions::open(directory)?;
    expected
        .into_iter()
        .try_for_each(|(id, status)| txns.status(id).map(|it| assert_eq!(it, status)))
}

fn harmed(directory: &TempDir, name: &str, harm: impl FnOnce(&mut Vec<u8>)) -> TempDir {
    let image = crash_image(directory.path());
    let mut bytes = fs::read(image.path().join(name)).unwrap();
    harm(&mut bytes);
    fs::write(image.path().join(name), bytes).unwrap();
    image
}

#[test]
fn no_damage_to_one_file_changes_an_answer() {
    let directory = crashed();
    let harms: [fn(&mut Vec<u8>); 5] = [
        |bytes| bytes[0] ^= 0x40,
        |bytes| bytes.iter_mut().take(4096).for_each(|it| *it = 0),
        |bytes| bytes.iter_mut().take(4096).for_each(|it| *it = 0xFF),
        |bytes| bytes.truncate(bytes.len() / 2),
        Vec::clear,
    ];
    for name in file_names(directory.path()) {
        for harm in harms {
            let outcome = survives(harmed(&directory, &name, harm).path());
            assert!(name != FIRST_SEGMENT || outcome.unwrap_err().is_damaged());
        }
        let image = crash_image(directory.path());
        fs::remove_file(image.path().join(&name)).unwrap();
        _ = survives(image.path());
    }
}

#[test]
fn one_bad_copy_of_a_block_is_repaired_and_two_are_refused() {
    let directory = crashed();
    for (name, blocks) in [("nearside.control", 1), ("nearside.journal", 5)] {
        for (block, at) in (0..blocks).flat_map(|block| [0, 8, 45, 511].map(|at| (block, at))) {
            let [first, second] = [0, 512].map(|copy| block * 1024 + copy + at);
            let one = [first, second][at % 2];
            survives(harmed(&directory, name, |bytes| bytes[one] ^= 1).path()).unwrap();
            let both =
                |bytes: &mut Vec<u8>| [first, second].into_iter().for_each(|it| bytes[it] ^= 2);
            let image = harmed(&directory, name, both);
            assert_fails!(survives(image.path()), Error::Damaged { .. }, name);
        }
    }
}

#[test]
fn a_bare_log_does_not_make_a_lost_segment_anew() {
    let directory = tempfile::tempdir().unwrap();
    let log = CommitLog::open(&directory).unwrap();
    [7, SEGMENT]
        .into_iter()
        .for_each(|id| log.replay(id, Committed).unwrap());
    drop(log);
    fs::remove_file(directory.path().join(FIRST_SEGMENT)).unwrap();
    let log = CommitLog::open(&directory).unwrap();
    assert!(log.extend(7).unwrap_err().is_damaged());
    log.extend(3 * PAGE).unwrap();
    assert!(log.status(7).unwrap_err().is_damaged());
}

#[test]
fn a_torn_page_of_a_bare_log_is_not_damage() {
    let directory = tempfile::tempdir().unwrap();
    let segment = directory.path().join(FIRST_SEGMENT);
    let log = CommitLog::open(&directory).unwrap();
    log.replay(7, Committed).unwrap();
    // Its first write was cut short.
    let cut = harmed(&directory, FIRST_SEGMENT, |bytes| bytes.truncate(100));
    assert_fails!(
        CommitLog::open_read_only(&cut).unwrap().status(7),
        Error::NoPage { .. },
        "no page"
    );
    CommitLog::open(&cut).unwrap().replay(7, Committed).unwrap();

    let others = |range: std::ops::Range<u64>| range.map(|page| SEGMENT + page * PAGE);
    others(0..16).for_each(|id| log.extend(id).unwrap());
    drop(log);
    let old = fs::read(&segment).unwrap();

    // A scan pushes the page out, so it is written and not synced.
    let log = CommitLog::builder().frames(4).open(&directory).unwrap();
    others(0..8).for_each(|id| _ = log.status(id).unwrap());
    for id in [8, PAGE - 1] {
        log.set_status(id, Aborted).unwrap();
    }
    others(8..16).for_each(|id| _ = log.status(id).unwrap());
    let torn = harmed(&directory, FIRST_SEGMENT, |bytes| {
        assert!(bytes[..4096] != old[..4096] && bytes[4096..] != old[4096..]);
        bytes[4096..].copy_from_slice(&old[4096..]);
    });
    for log in [CommitLog::open_read_only(&torn), CommitLog::open(&torn)] {
        let log = log.unwrap();
        assert_eq!(
            [7, 8].map(|id| log.status(id).unwrap()),
            [Committed, Aborted]
        );
    }
}
