//! Prepared transactions, and a write-ahead log of the user's.

#![cfg(unix)]

mod common;

use std::path::Path;

use common::{MANY, commit_many, commit_one, crash_image};
use nearside_txn::Status::{Aborted, Committed, InProgress};
use nearside_txn::{Error, Prepared, Recovery, Transactions};

fn recover_with_hook(directory: impl AsRef<Path>) -> Recovery {
    let builder = Transactions::builder().write_ahead(|_| Ok(()));
    builder.recover(directory).unwrap()
}

fn with_hook(directory: impl AsRef<Path>) -> Transactions {
    recover_with_hook(directory).finish().unwrap()
}

fn ids_in_doubt(txns: &Transactions) -> Vec<Vec<u64>> {
    txns.in_doubt()
        .iter()
        .map(|it| it.ids().collect())
        .collect()
}

/// A prepared transaction that kept one savepoint, and the id of one that it rolled back.
fn prepare(txns: &Transactions) -> (Prepared, u64) {
    let mut txn = txns.begin().unwrap();
    let [_kept, undone] = [(); 2].map(|()| txn.savepoint().unwrap());
    let undone_id = undone.id();
    txn.rollback_to(undone).unwrap();
    (txn.prepare().unwrap(), undone_id)
}

#[test]
fn dropping_decides_nothing() {
    let txns = Transactions::in_memory();
    let [(first, undone), (second, _)] = [(); 2].map(|()| prepare(&txns));
    assert_eq!(Vec::from_iter(first.ids()), [3, 4]);
    assert!(first.snapshot().sees(4).unwrap() && txns.in_doubt().is_empty());
    drop((second, first));
    commit_many(&txns, MANY);
    assert_eq!((txns.status(4).unwrap(), txns.horizon()), (InProgress, 3));
    assert_eq!(ids_in_doubt(&txns), [[3, 4], [6, 7]]);

    let [first, second] = txns.in_doubt().try_into().unwrap();
    assert!(txns.in_doubt().is_empty());
    let before = txns.snapshot();
    first.commit().unwrap();
    second.abort().unwrap();
    assert!(!before.sees(3).unwrap() && txns.in_doubt().is_empty());
    let statuses = [3, 4, undone, 6, 7].map(|id| txns.wait(id).unwrap());
    assert_eq!(statuses, [Committed, Committed, Aborted, Aborted, Aborted]);
    drop(before);
    assert_eq!(txns.horizon(), txns.next_id());
}

#[test]
fn it_survives_restarts_checkpoints_and_truncation() {
    let mut directory = tempfile::tempdir().unwrap();
    let mut txns = Transactions::open(&directory).unwrap();
    commit_one(&txns);
    drop(prepare(&txns));
    for crashes in [true, false, true] {
        let image = crashes.then(|| crash_image(directory.path()));
        drop(txns);
        directory = image.unwrap_or(directory);
        txns = Transactions::open(&directory).unwrap();
        assert_eq!(ids_in_doubt(&txns), [[4, 5]]);
        assert!(commit_one(&txns) > 6);
        assert_eq!((txns.horizon(), txns.snapshot().lowest_running()), (4, 4));
        assert_fails!(txns.truncate(5), Error::PastHorizon { .. }, "horizon");
        txns.truncate(4).unwrap();
    }
    let before = txns.snapshot();
    txns.in_doubt().pop().unwrap().commit().unwrap();
    assert!(!before.sees(5).unwrap() && txns.snapshot().sees(5).unwrap());
    let image = crash_image(directory.path());
    let txns = Transactions::open(&image).unwrap();
    assert!(txns.in_doubt().is_empty());
    assert_eq!(
        [4, 5, 6].map(|id| txns.status(id).unwrap()),
        [Committed, Committed, Aborted]
    );
}

#[test]
fn a_cancellation_after_the_commit_record_leaves_recovery_to_commit() {
    let directory = tempfile::tempdir().unwrap();
    let txns = with_hook(&directory);
    let [logged, unlogged] = [(); 2].map(|()| Vec::from_iter(prepare(&txns).0.ids()));
    drop(txns);

    let recovery = recover_with_hook(&directory);
    logged
        .iter()
        .for_each(|&id| recovery.replay(id, Committed).unwrap());
    let txns = recovery.finish().unwrap();
    assert!(txns.snapshot().sees(logged[1]).unwrap());
    assert_eq!(ids_in_doubt(&txns), [unlogged]);
}

#[test]
fn a_record_that_conflicts_can_be_ignored_or_overrule() {
    let directory = tempfile::tempdir().unwrap();
    let txns = with_hook(&directory);
    let [ignored, overruling] = [(); 2].map(|()| txns.begin().unwrap().id());
    drop(txns);

    let recovery = recover_with_hook(&directory);
    for id in [ignored, overruling] {
        assert_fails!(
            recovery.replay(id, Committed),
            Error::Refused { .. },
            "aborted"
        );
    }
    recovery.overrule(overruling, Committed).unwrap();
    recovery.overrule(overruling, InProgress).unwrap();
    assert_fails!(
        recovery.overrule(2, Aborted),
        Error::Refused { .. },
        "committed"
    );
    let _txns = recovery.finish().unwrap();
    let image = crash_image(directory.path());
    let txns = with_hook(&image);
    assert_eq!(
        [ignored, overruling].map(|id| txns.status(id).unwrap()),
        [Aborted, Committed]
    );
}

#[test]
fn a_prepare_record_of_the_users_is_replayed() {
    let directory = tempfile::tempdir().unwrap();
    let recovery = recover_with_hook(&directory);
    for ids in [&[5, 9, 7][..], &[5, 7, 9], &[10, 11], &[12, 13], &[]] {
        recovery.replay_prepared(ids).unwrap();
    }
    assert_fails!(
        recovery.replay_prepared(&[6, 7]),
        Error::PreparedTwice { .. },
        "5"
    );
    assert_fails!(
        recovery.replay_prepared(&[20, 19]),
        Error::NotAChild { .. },
        "lower"
    );
    recovery.replay(10, Committed).unwrap();
    recovery.replay(12, Aborted).unwrap();
    let txns = recovery.finish().unwrap();
    assert_eq!(ids_in_doubt(&txns), [[5, 7, 9]]);
    assert_eq!(
        [6, 11, 13].map(|id| txns.status(id).unwrap()),
        [Aborted, Committed, Aborted]
    );
}

#[test]
fn the_redo_point_stays_behind_a_commit_in_flight() {
    let directory = tempfile::tempdir().unwrap();
    let txns = with_hook(&directory);
    assert_eq!(txns.checkpoint_with_lsn(100).unwrap(), 100);
    let commit = |lsn| {
        txns.begin()
            .unwrap()
            .prepare()
            .unwrap()
            .commit_with_lsn(lsn)
            .unwrap()
    };
    (100..200).for_each(commit);
    // Its record goes to 200.
    let slow = txns.begin().unwrap().prepare().unwrap();
    (201..300).for_each(commit);
    let redo = txns.checkpoint_with_lsn(300).unwrap();
    assert!((180..=200).contains(&redo), "{redo}");
    assert_eq!(txns.checkpoint_with_lsn(300).unwrap(), redo);

    let image = crash_image(directory.path());
    assert_eq!(recover_with_hook(&image).redo_point(), redo);
    assert_eq!(with_hook(&image).checkpoint_with_lsn(300).unwrap(), redo);
    slow.commit_with_lsn(200).unwrap();
    assert_eq!(txns.checkpoint_with_lsn(300).unwrap(), 300);
}

#[test]
fn an_unprepared_commit_that_the_redo_point_overtook_is_durable() {
    let directory = tempfile::tempdir().unwrap();
    let txns = with_hook(&directory);
    let txn = txns.begin().unwrap();
    let id = txn.id();
    assert_eq!(txns.checkpoint_with_lsn(60).unwrap(), 60);
    txn.commit_with_lsn(50).unwrap();
    let image = crash_image(directory.path());
    assert_eq!(with_hook(&image).status(id).unwrap(), Committed);
}
