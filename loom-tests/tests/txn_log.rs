//! The commit log. Under loom a page has two words of 32 ids.

#![cfg(loom)]

use std::sync::Arc;

use loom::thread;
use nearside_loom_tests::model;
use nearside_txn::CommitLog;
use nearside_txn::Status::{Aborted, Committed};

const PAGE: u64 = 64;

fn log(pages: u64) -> Arc<CommitLog> {
    let log = CommitLog::in_memory();
    (0..pages).for_each(|page| log.extend(page * PAGE + 3).unwrap());
    Arc::new(log)
}

#[test]
fn two_statuses_in_one_word_are_both_kept() {
    model(3, || {
        let log = log(1);
        let theirs = log.clone();
        let other = thread::spawn(move || theirs.set_status(4, Aborted).unwrap());
        log.set_status(3, Committed).unwrap();
        other.join().unwrap();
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
        let theirs = log.clone();
        let other = thread::spawn(move || theirs.set_status(3, Aborted).is_ok());
        let committed = log.set_status(3, Committed).is_ok();
        assert_ne!(other.join().unwrap(), committed);
        assert_eq!(log.status(3).unwrap() == Committed, committed);
    });
}

#[test]
fn a_tree_commits_at_once_across_pages() {
    const TREE: [u64; 3] = [3, 4, PAGE];
    for order in [[0, 2], [2, 0], [1, 2]] {
        model(3, move || {
            let log = log(2);
            let theirs = log.clone();
            let writer = thread::spawn(move || theirs.commit(TREE[0], &TREE[1..], None).unwrap());
            let [first, second] = order.map(|at| log.status(TREE[at]).unwrap() == Committed);
            assert!(second || !first);
            writer.join().unwrap();
        });
    }
}
