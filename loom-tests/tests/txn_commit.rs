//! Committing against snapshots, other commits and waiters. Under loom a generation has two ids.

#![cfg(loom)]

use loom::sync::Arc;
use loom::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use loom::thread;
use nearside_loom_tests::model;
use nearside_txn::{Snapshot, Status, Transactions};

fn sees<const N: usize>(snapshot: &Snapshot, ids: [u64; N]) -> [bool; N] {
    ids.map(|id| snapshot.sees(id).unwrap())
}

#[test]
fn a_snapshot_sees_a_returned_commit_and_its_work() {
    model(3, || {
        let txns = Transactions::in_memory();
        let txn = txns.begin().unwrap();
        let id = txn.id();
        let shared = Arc::new((AtomicU64::new(0), AtomicBool::new(false)));
        let theirs = shared.clone();
        let writer = thread::spawn(move || {
            theirs.0.store(7, Ordering::Relaxed);
            txn.commit().unwrap();
            theirs.1.store(true, Ordering::Release);
        });

        let returned = shared.1.load(Ordering::Acquire);
        let snapshot = txns.snapshot();
        let seen = snapshot.sees(id).unwrap();
        assert!(seen || !returned);
        assert!(!seen || shared.0.load(Ordering::Relaxed) == 7);
        writer.join().unwrap();
        assert_eq!(snapshot.sees(id).unwrap(), seen);
    });
}

#[test]
fn snapshots_agree_on_the_order_of_commits_and_never_change() {
    model(2, || {
        let txns = Transactions::in_memory();
        let pair = [(); 2].map(|()| txns.begin().unwrap());
        let ids = [pair[0].id(), pair[1].id()];
        let [first, second] = pair;
        let theirs = txns.clone();
        let other = thread::spawn(move || {
            let before = theirs.snapshot();
            let seen = sees(&before, ids);
            second.commit().unwrap();
            (before, seen, sees(&theirs.snapshot(), ids))
        });
        first.commit().unwrap();
        let ours = txns.snapshot();
        let seen = sees(&ours, ids);

        let (before, seen_before, seen_after) = other.join().unwrap();
        assert!(seen[0] && seen_after[1] && !seen_before[1]);
        assert!(seen[1] || seen_after[0], "each saw its own commit first");
        assert_eq!((sees(&ours, ids), sees(&before, ids)), (seen, seen_before));
        assert_eq!(sees(&txns.snapshot(), ids), [true; 2]);
    });
}

#[test]
fn endings_race_a_new_generation() {
    model(2, || {
        let txns = Transactions::in_memory();
        let [first, second] = [(); 2].map(|()| txns.begin().unwrap());
        let ids = [first.id(), second.id()];
        let theirs = txns.clone();
        let other = thread::spawn(move || {
            first.commit().unwrap();
            second.abort();
            assert_eq!(sees(&theirs.snapshot(), ids), [true, false]);
        });
        let third = txns.begin().unwrap();
        let snapshot = txns.snapshot();
        let seen = sees(&snapshot, ids);

        other.join().unwrap();
        assert_eq!(sees(&snapshot, ids), seen);
        assert_eq!(sees(&txns.snapshot(), ids), [true, false]);
        drop(snapshot);
        assert_eq!(txns.horizon(), third.id());
    });
}

#[test]
fn two_threads_that_run_out_of_ids_get_different_ones() {
    model(2, || {
        let txns = Transactions::in_memory();
        let _used_up = [(); 2].map(|()| txns.begin().unwrap());
        let theirs = txns.clone();
        let other = thread::spawn(move || theirs.begin().unwrap());
        let ours = txns.begin().unwrap();
        let theirs = other.join().unwrap();
        assert_eq!(
            [ours.id().min(theirs.id()), ours.id().max(theirs.id())],
            [5, 6]
        );
    });
}

#[test]
fn a_savepoint_ends_with_its_root_across_generations() {
    model(2, || {
        let txns = Transactions::in_memory();
        let mut txn = txns.begin().unwrap();
        let root = txn.id();
        let writer = thread::spawn(move || {
            let child = txn.savepoint().unwrap().id();
            txn.commit().unwrap();
            child
        });
        let _other = txns.begin().unwrap();
        let snapshot = txns.snapshot();
        let seen = sees(&snapshot, [root, root + 1, root + 2]);

        let child = writer.join().unwrap();
        assert_eq!(seen[0], seen[(child - root) as usize]);
        assert_eq!(sees(&txns.snapshot(), [root, child]), [true; 2]);
    });
}

#[test]
fn a_waiter_is_always_woken() {
    for renew in [false, true] {
        model(2, move || {
            let txns = Transactions::in_memory();
            let [txn, _second] = [(); 2].map(|()| txns.begin().unwrap());
            let (id, theirs) = (txn.id(), txns.clone());
            let writer = thread::spawn(move || {
                let _third = renew.then(|| theirs.begin().unwrap());
                txn.commit().unwrap();
            });
            assert_eq!(txns.wait(id).unwrap(), Status::Committed);
            writer.join().unwrap();
        });
    }
}
