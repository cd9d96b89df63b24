//! Committing against snapshots, other commits and waiters. Under loom a generation has two ids.

#![cfg(loom)]

mod txn_common;

use std::rc::Rc;

use loom::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use nearside_txn::{Snapshot, Status, Transactions, Txn};
use txn_common::each_way;

fn sees<const N: usize>(snapshot: &Snapshot, ids: [u64; N]) -> [bool; N] {
    ids.map(|id| snapshot.sees(id).unwrap())
}

/// A snapshot, with its first answers.
fn look<const N: usize>(txns: &Transactions, ids: [u64; N]) -> (Snapshot, [bool; N]) {
    let snapshot = txns.snapshot();
    let seen = sees(&snapshot, ids);
    (snapshot, seen)
}

/// Three handles on a generation whose two ids, 3 and 4, are running.
fn full() -> ([Transactions; 3], [Txn; 2]) {
    let txns = Transactions::in_memory();
    let running = [(); 2].map(|()| txns.begin().unwrap());
    ([(); 3].map(|()| txns.clone()), running)
}

#[test]
fn a_snapshot_sees_a_returned_commit_and_its_work() {
    each_way(3, |race| {
        let ([_txns, reader, _], [txn, _second]) = full();
        let shared = Rc::new((AtomicU64::new(0), AtomicBool::new(false)));
        let writers = shared.clone();
        let write = move || {
            writers.0.store(7, Ordering::Relaxed);
            txn.commit().unwrap();
            writers.1.store(true, Ordering::Release);
        };
        let read = move || {
            let returned = shared.1.load(Ordering::Acquire);
            let (snapshot, [seen]) = look(&reader, [3]);
            assert!(seen || !returned);
            assert!(!seen || shared.0.load(Ordering::Relaxed) == 7);
            (snapshot, seen)
        };
        let ((), (snapshot, seen)) = race.run(write, read);
        assert_eq!(snapshot.sees(3).unwrap(), seen);
    });
}

#[test]
fn a_snapshot_never_changes_while_the_clock_moves_on() {
    each_way(3, |race| {
        let ([_txns, reader, _], running) = full();
        let write = || running.map(|txn| txn.commit().unwrap());
        let (_, (snapshot, seen)) = race.run(write, move || look(&reader, [3, 4]));
        assert_ne!(seen, [false, true]);
        assert_eq!(sees(&snapshot, [3, 4]), seen);
    });
}

#[test]
fn snapshots_agree_on_the_order_of_commits() {
    each_way(3, |race| {
        let ([txns, a, b], [first, second]) = full();
        let commit = |txns: Transactions, txn: Txn| {
            move || txn.commit().map(|()| look(&txns, [3, 4])).unwrap()
        };
        let (a, b) = race.run(commit(a, first), commit(b, second));
        assert!(a.1[0] && b.1[1]);
        assert!(a.1[1] || b.1[0], "each saw its own commit first");
        assert_eq!([sees(&a.0, [3, 4]), sees(&b.0, [3, 4])], [a.1, b.1]);
        assert_eq!(look(&txns, [3, 4]).1, [true; 2]);
    });
}

#[test]
fn endings_race_a_new_generation() {
    each_way(2, |race| {
        let ([txns, a, b], [first, second]) = full();
        let end = move || {
            first.commit().unwrap();
            second.abort();
            assert_eq!(look(&a, [3, 4]).1, [true, false]);
        };
        let renew = move || (b.begin().unwrap(), look(&b, [3, 4]));
        let ((), (third, (snapshot, seen))) = race.run(end, renew);
        assert_eq!(sees(&snapshot, [3, 4]), seen);
        assert_eq!(look(&txns, [3, 4]).1, [true, false]);
        drop(snapshot);
        assert_eq!(txns.horizon(), third.id());
    });
}

#[test]
fn two_threads_that_run_out_of_ids_get_different_ones() {
    each_way(2, |race| {
        let ([_txns, a, b], _running) = full();
        let (a, b) = race.run(move || a.begin().unwrap(), move || b.begin().unwrap());
        assert_eq!([a.id().min(b.id()), a.id().max(b.id())], [5, 6]);
    });
}

#[test]
fn a_savepoint_ends_with_its_root_across_generations() {
    each_way(2, |race| {
        let txns = Transactions::in_memory();
        let (mut txn, other) = (txns.begin().unwrap(), txns.clone());
        let write = move || {
            let child = txn.savepoint().unwrap().id();
            txn.commit().map(|()| child).unwrap()
        };
        let renew = move || (other.begin().unwrap(), look(&other, [3, 4, 5]));
        let (child, (_other, (_, seen))) = race.run(write, renew);
        assert_eq!(seen[0], seen[child as usize - 3]);
        assert_eq!(look(&txns, [3, child]).1, [true; 2]);
    });
}

#[test]
fn a_waiter_is_always_woken() {
    for renew in [false, true] {
        each_way(2, move |race| {
            let ([_txns, a, b], [txn, _second]) = full();
            let write = move || {
                let _third = renew.then(|| a.begin().unwrap());
                txn.commit().unwrap();
            };
            let ((), status) = race.run(write, move || b.wait(3).unwrap());
            assert_eq!(status, Status::Committed);
        });
    }
}
