//! The commit log. Under loom a page has two words of 32 ids.

#![cfg(loom)]

use nearside_loom_tests::{both, model};
use nearside_txn::CommitLog;
use nearside_txn::Status::{Aborted, Committed};

const PAGE: u64 = 64;

/// A log with this many pages.
fn log(pages: u64) -> CommitLog {
    let log = CommitLog::in_memory();
    (0..pages).for_each(|page| log.extend(page * PAGE + 3).unwrap());
    log
}

#[test]
fn two_statuses_in_one_word_are_both_kept() {
    model(3, || {
        let log = log(1);
        both(
            || log.set_status(3, Committed).unwrap(),
            || log.set_status(4, Aborted).unwrap(),
        );
        assert_eq!(
            [3, 4].map(|id| log.status(id).unwrap()),
            [Committed, Aborted]
        );
    });
}

#[test]
fn one_of_two_final_statuses_is_refused() {
    model(3, || {
        let log = log(1);
        let (committed, aborted) = both(
            || log.set_status(3, Committed).is_ok(),
            || log.set_status(3, Aborted).is_ok(),
        );
        assert_ne!(committed, aborted);
        assert_eq!(log.status(3).unwrap() == Committed, committed);
    });
}

#[test]
fn a_tree_commits_at_once_across_pages() {
    const TREE: [u64; 3] = [3, 4, PAGE];
    for order in [[0, 2], [2, 0], [1, 2]] {
        model(3, move || {
            let log = log(2);
            let ((), [first, second]) = both(
                || log.commit(TREE[0], &TREE[1..], None).unwrap(),
                || order.map(|at| log.status(TREE[at]).unwrap() == Committed),
            );
            assert!(second || !first);
        });
    }
}
