//! The promises of snapshots, the horizon and waiting, under real threads.

mod common;

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use common::{MANY, PATIENCE, commit_many, commit_one};
use nearside_txn::{Error, Snapshot, Status, Transactions};

fn seen(snapshot: &Snapshot, ids: std::ops::Range<u64>) -> Vec<bool> {
    ids.map(|id| snapshot.sees(id).unwrap()).collect()
}

#[test]
fn snapshots_are_fresh_stable_ordered_and_above_the_horizon() {
    let txns = Transactions::in_memory();
    let returned = AtomicU64::new(commit_one(&txns));
    let write = || {
        for round in 0..25_000 {
            let mut txn = txns.begin().unwrap();
            let child = (round % 4 == 0).then(|| txn.savepoint().unwrap().id());
            let id = child.unwrap_or(txn.id());
            if round % 7 != 0 {
                txn.commit().unwrap();
                returned.store(id, SeqCst);
            }
        }
    };
    let read = || {
        let known = returned.load(SeqCst);
        let older = txns.snapshot();
        assert!(older.sees(known).unwrap());
        let ids = known.saturating_sub(20)..known + 20;
        let first = seen(&older, ids.clone());
        let horizon = txns.horizon();
        let newer = seen(&txns.snapshot(), ids.clone());
        for (id, (&then, &now)) in ids.clone().zip(first.iter().zip(&newer)) {
            assert!(then <= now && (id >= horizon || then == now), "{id}");
            assert!(id >= horizon || txns.status(id).unwrap().is_final());
        }
        assert_eq!(seen(&older, ids), first);
        horizon
    };
    thread::scope(|scope| {
        let writers = [scope.spawn(write), scope.spawn(write)];
        thread::scope(|scope| {
            for _ in 0..2 {
                scope.spawn(|| {
                    let mut before = 0;
                    while !writers.iter().all(|writer| writer.is_finished()) {
                        let horizon = read();
                        assert!(horizon >= std::mem::replace(&mut before, horizon));
                    }
                });
            }
        });
    });
    assert_eq!(txns.horizon(), 3 + 1 + 2 * (25_000 + 6250));
}

#[test]
fn idle_threads_hold_nothing_back() {
    let txns = Transactions::in_memory();
    let (done, all_done) = mpsc::channel();
    let gate = std::sync::RwLock::new(());
    thread::scope(|scope| {
        let _closed = gate.write();
        for _ in 0..40 {
            scope.spawn(|| {
                drop(txns.snapshot());
                done.send(commit_one(&txns)).unwrap();
                drop(gate.read());
            });
        }
        (0..40).for_each(|_| _ = all_done.recv_timeout(PATIENCE).unwrap());
        assert_eq!(txns.horizon(), 43);
    });
}

#[test]
fn every_kind_of_ending_wakes_its_waiters() {
    let txns = &Transactions::in_memory();
    let [mut committed, dropped] = [(); 2].map(|()| txns.begin().unwrap());
    let (kept, undone) = (
        committed.savepoint().unwrap(),
        committed.savepoint().unwrap(),
    );
    thread::scope(|scope| {
        let wait = |id| scope.spawn(move || txns.wait_timeout(id, PATIENCE).unwrap());
        let on_commit = [committed.id(), committed.id(), kept.id()].map(wait);
        let (on_drop, on_rollback) = (wait(dropped.id()), wait(undone.id()));
        let brief = txns.wait_timeout(kept.id(), Duration::from_millis(50));
        assert_fails!(brief, Error::TimedOut { .. }, "timed out");
        commit_many(txns, MANY);

        let start = std::time::Instant::now();
        committed.rollback_to(undone).unwrap();
        assert_eq!(on_rollback.join().unwrap(), Status::Aborted);
        drop(dropped);
        assert_eq!(on_drop.join().unwrap(), Status::Aborted);
        committed.commit().unwrap();
        assert_eq!(
            on_commit.map(|it| it.join().unwrap()),
            [Status::Committed; 3]
        );
        assert!(
            start.elapsed() < PATIENCE / 2,
            "a waiter slept until its limit"
        );
    });
    assert_eq!(
        txns.wait_timeout(kept.id(), Duration::MAX).unwrap(),
        Status::Committed
    );
    assert_fails!(
        txns.wait(txns.next_id()),
        Error::NotBegun { .. },
        "not begun"
    );
}

#[test]
fn a_panic_aborts_the_transaction() {
    let txns = Transactions::in_memory();
    let txn = txns.begin().unwrap();
    let id = txn.id();
    let worker = thread::spawn(move || panic!("in the middle of {txn:?}"));
    assert_eq!(txns.wait(id).unwrap(), Status::Aborted);
    assert!(worker.join().is_err());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn tasks_hold_transactions_across_awaits_and_may_stop_waiting() {
    let txns = Transactions::in_memory();
    let first = txns.begin().unwrap();
    let (mut previous, mut tasks) = (first.id(), Vec::new());
    for _ in 0..500 {
        let (txns, txn) = (txns.clone(), txns.begin().unwrap());
        let before = std::mem::replace(&mut previous, txn.id());
        tasks.push(tokio::spawn(async move {
            let snapshot = txn.snapshot();
            _ = tokio::time::timeout(Duration::ZERO, txns.wait_async(before)).await;
            let held = snapshot.sees(before).unwrap();
            assert_eq!(txns.wait_async(before).await.unwrap(), Status::Committed);
            assert_eq!(snapshot.sees(before).unwrap(), held);
            assert!(txn.snapshot().sees(before).unwrap());
            txn.commit().unwrap();
        }));
    }
    first.commit().unwrap();
    for task in tasks {
        tokio::time::timeout(PATIENCE, task).await.unwrap().unwrap();
    }
}

#[test]
fn handles_work_in_thread_local_destructors() {
    struct Late(Transactions, Option<Snapshot>);
    impl Drop for Late {
        fn drop(&mut self) {
            let id = commit_one(&self.0);
            assert!(self.0.snapshot().sees(id).unwrap());
        }
    }
    thread_local!(static LATE: std::cell::RefCell<Option<Late>> = const { std::cell::RefCell::new(None) });

    let txns = Transactions::in_memory();
    let theirs = txns.clone();
    let worker = thread::spawn(move || {
        LATE.with_borrow_mut(|late| {
            late.insert(Late(theirs.clone(), None)).1 = Some(theirs.snapshot())
        });
    });
    worker.join().unwrap();
    assert_eq!(txns.horizon(), 4);
}
