//! Committing against snapshots, other commits and waiters. Under loom a generation has two ids.

#![cfg(loom)]

use loom::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use nearside_loom_tests::{both, coarse, fine_and_coarse, model, settle_threads_first};
use nearside_txn::{Snapshot, Status, Transactions, Txn};

fn sees<const N: usize>(snapshot: &Snapshot, ids: [u64; N]) -> [bool; N] {
    ids.map(|id| snapshot.sees(id).unwrap())
}

/// A snapshot, with its first answers.
fn look<const N: usize>(txns: &Transactions, ids: [u64; N]) -> (Snapshot, [bool; N]) {
    let snapshot = txns.snapshot();
    let seen = sees(&snapshot, ids);
    (snapshot, seen)
}

/// A generation whose two ids, 3 and 4, are running.
fn full() -> (Transactions, [Txn; 2]) {
    settle_threads_first();
    let txns = Transactions::in_memory();
    let running = [(); 2].map(|()| txns.begin().unwrap());
    (txns, running)
}

#[test]
fn a_snapshot_sees_a_returned_commit_and_its_work() {
    model(3, || {
        let (txns, [txn, _second]) = full();
        let shared = (AtomicU64::new(0), AtomicBool::new(false));
        let write = || {
            shared.0.store(7, Ordering::Relaxed);
            txn.commit().unwrap();
            shared.1.store(true, Ordering::Release);
        };
        let read = || {
            let returned = shared.1.load(Ordering::Acquire);
            let (snapshot, [seen]) = look(&txns, [3]);
            assert!(seen || !returned);
            assert!(!seen || shared.0.load(Ordering::Relaxed) == 7);
            (snapshot, seen)
        };
        let ((), (snapshot, seen)) = both(write, read);
        assert_eq!(snapshot.sees(3).unwrap(), seen);
    });
}

#[test]
fn a_snapshot_never_changes_while_the_clock_moves_on() {
    model(3, || {
        let (txns, running) = full();
        let write = || running.map(|txn| txn.commit().unwrap());
        let (_, (snapshot, seen)) = both(write, || look(&txns, [3, 4]));
        assert_ne!(seen, [false, true]);
        assert_eq!(sees(&snapshot, [3, 4]), seen);
    });
}

#[test]
fn snapshots_agree_on_the_order_of_commits() {
    model(2, || {
        let (txns, [first, second]) = full();
        let commit = |txn: Txn| txn.commit().map(|()| look(&txns, [3, 4])).unwrap();
        let (a, b) = both(|| commit(first), || commit(second));
        assert!(a.1[0] && b.1[1]);
        assert!(a.1[1] || b.1[0], "each saw its own commit first");
        assert_eq!([sees(&a.0, [3, 4]), sees(&b.0, [3, 4])], [a.1, b.1]);
        assert_eq!(look(&txns, [3, 4]).1, [true; 2]);
    });
}

#[test]
fn endings_race_a_new_generation() {
    coarse(2, || {
        let (txns, [first, second]) = full();
        let end = || {
            first.commit().unwrap();
            second.abort();
            assert_eq!(look(&txns, [3, 4]).1, [true, false]);
        };
        let renew = || (txns.begin().unwrap(), look(&txns, [3, 4]));
        let ((), (third, (snapshot, seen))) = both(end, renew);
        assert_eq!(sees(&snapshot, [3, 4]), seen);
        assert_eq!(look(&txns, [3, 4]).1, [true, false]);
        drop(snapshot);
        assert_eq!(txns.horizon(), third.id());
    });
}

#[test]
fn two_threads_that_run_out_of_ids_get_different_ones() {
    model(2, || {
        let (txns, _running) = full();
        let (a, b) = both(|| txns.begin().unwrap(), || txns.begin().unwrap());
        assert_eq!([a.id().min(b.id()), a.id().max(b.id())], [5, 6]);
    });
}

#[test]
fn a_savepoint_ends_with_its_root_across_generations() {
    model(2, || {
        let txns = Transactions::in_memory();
        let mut txn = txns.begin().unwrap();
        let write = || {
            let child = txn.savepoint().unwrap().id();
            txn.commit().map(|()| child).unwrap()
        };
        let renew = || (txns.begin().unwrap(), look(&txns, [3, 4, 5]));
        let (child, (_other, (_, seen))) = both(write, renew);
        assert_eq!(seen[0], seen[child as usize - 3]);
        assert_eq!(look(&txns, [3, child]).1, [true; 2]);
    });
}

#[test]
fn a_waiter_is_always_woken() {
    for renew in [false, true] {
        fine_and_coarse(1, 2, move || {
            let (txns, [txn, _second]) = full();
            let write = || {
                let _third = renew.then(|| txns.begin().unwrap());
                txn.commit().unwrap();
            };
            let ((), status) = both(write, || txns.wait(3).unwrap());
            assert_eq!(status, Status::Committed);
        });
    }
}
