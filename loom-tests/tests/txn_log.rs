//! The commit log. Under loom a page has two words of 32 ids.

#![cfg(loom)]

mod txn_common;

use std::rc::Rc;

use nearside_txn::CommitLog;
use nearside_txn::Status::{Aborted, Committed};
use txn_common::each_way;

const PAGE: u64 = 64;

/// Three handles on one log. All of a model's threads run on one real thread.
fn log(pages: u64) -> [Rc<CommitLog>; 3] {
    let log = Rc::new(CommitLog::in_memory());
    (0..pages).for_each(|page| log.extend(page * PAGE + 3).unwrap());
    [(); 3].map(|()| log.clone())
}

#[test]
fn two_statuses_in_one_word_are_both_kept() {
    each_way(3, |race| {
        let [log, a, b] = log(1);
        race.run(
            move || a.set_status(3, Committed).unwrap(),
            move || b.set_status(4, Aborted).unwrap(),
        );
        assert_eq!(
            [3, 4].map(|id| log.status(id).unwrap()),
            [Committed, Aborted]
        );
    });
}

#[test]
fn one_of_two_final_statuses_is_refused() {
    each_way(3, |race| {
        let [log, a, b] = log(1);
        let (committed, aborted) = race.run(
            move || a.set_status(3, Committed).is_ok(),
            move || b.set_status(3, Aborted).is_ok(),
        );
        assert_ne!(committed, aborted);
        assert_eq!(log.status(3).unwrap() == Committed, committed);
    });
}

#[test]
fn a_tree_commits_at_once_across_pages() {
    const TREE: [u64; 3] = [3, 4, PAGE];
    for order in [[0, 2], [2, 0], [1, 2]] {
        each_way(3, move |race| {
            let [_log, writer, reader] = log(2);
            let ((), [first, second]) = race.run(
                move || writer.commit(TREE[0], &TREE[1..], None).unwrap(),
                move || order.map(|at| reader.status(TREE[at]).unwrap() == Committed),
            );
            assert!(second || !first);
        });
    }
}
