//! Visibility, savepoints, the horizon and ownership, on one thread.

mod common;

use common::{MANY, commit_many, commit_one};
use nearside_txn::{Error, Recovery, Savepoint, Snapshot, Status, Transactions, Txn};

#[test]
fn handles_are_owned_and_cross_threads() {
    fn check<T: Send + Sync + Unpin + 'static>() {}
    check::<(Transactions, Txn, Snapshot, Savepoint, Recovery, Error)>();
}

#[test]
fn a_snapshot_sees_what_had_committed_and_never_changes() {
    let txns = Transactions::in_memory();
    let committed = commit_one(&txns);
    let [aborted, dropped, running] = [(); 3].map(|()| txns.begin().unwrap());
    let ids = [
        0,
        1,
        2,
        committed,
        aborted.id(),
        dropped.id(),
        running.id(),
        7,
        u64::MAX,
    ];
    aborted.abort();
    drop(dropped);

    let sees = |snapshot: &Snapshot| ids.map(|id| u8::from(snapshot.sees(id).unwrap()));
    let (plain, own) = (txns.snapshot(), running.snapshot());
    running.commit().unwrap();
    for _ in 0..2 {
        commit_many(&txns, MANY);
        assert_eq!(sees(&plain), [0, 1, 1, 1, 0, 0, 0, 0, 0]);
        assert_eq!(sees(&own), [0, 1, 1, 1, 0, 0, 1, 0, 0]);
        assert_eq!(sees(&txns.snapshot()), [0, 1, 1, 1, 0, 0, 1, 1, 0]);
    }
    assert_eq!(txns.status(ids[5]).unwrap(), Status::Aborted);
    assert_eq!(txns.status(1).unwrap(), Status::Committed);
    assert_fails!(
        txns.status(txns.next_id()),
        Error::NotBegun { .. },
        "not begun"
    );
}

#[test]
fn savepoints_end_with_their_transaction_unless_rolled_back() {
    let txns = Transactions::in_memory();
    let mut txn = txns.begin().unwrap();
    let kept = txn.savepoint().unwrap().id();
    commit_many(&txns, MANY);
    let (outer, inner) = (txn.savepoint().unwrap(), txn.savepoint().unwrap());
    let ids = [txn.id(), kept, outer.id(), inner.id()];
    let sees = |snapshot: &Snapshot| ids.map(|id| snapshot.sees(id).unwrap());
    assert_eq!(txn.current_id(), inner.id());

    let before = txn.snapshot();
    txn.rollback_to(outer).unwrap();
    assert_fails!(
        txn.rollback_to(inner),
        Error::NoSavepoint { .. },
        "not open"
    );
    assert_eq!(txn.current_id(), kept);
    assert_eq!(txns.status(ids[3]).unwrap(), Status::Aborted);
    assert_eq!(txns.status(kept).unwrap(), Status::InProgress);
    assert_eq!(sees(&before), [true; 4]);
    assert_eq!(sees(&txn.snapshot()), [true, true, false, false]);
    assert_eq!(sees(&txns.snapshot()), [false; 4]);

    txn.commit().unwrap();
    for _ in 0..2 {
        assert_eq!(sees(&txns.snapshot()), [true, true, false, false]);
        commit_many(&txns, MANY);
    }
}

#[test]
fn a_foreign_savepoint_is_refused() {
    let (ours, theirs) = (Transactions::in_memory(), Transactions::in_memory());
    let [mut txn, mut twin] = [&ours, &theirs].map(|txns| txns.begin().unwrap());
    let (own, same_id) = (txn.savepoint().unwrap(), twin.savepoint().unwrap());
    assert_eq!(own.id(), same_id.id());
    let siblings = ours.begin().unwrap().savepoint().unwrap();
    for foreign in [same_id, siblings] {
        assert_fails!(
            txn.rollback_to(foreign),
            Error::NoSavepoint { .. },
            "not open"
        );
    }
    assert!(txn.owns(own.id()));
}

#[test]
fn the_horizon_is_held_only_by_what_is_live() {
    let txns = Transactions::in_memory();
    assert_eq!(txns.horizon(), 3);
    let txn = txns.begin().unwrap();
    let (id, snapshot) = (txn.id(), txns.snapshot());
    commit_many(&txns, MANY);
    txn.commit().unwrap();
    let (next, later) = (txns.next_id(), txns.snapshot());
    commit_many(&txns, MANY);

    assert_eq!(txns.horizon(), id);
    std::thread::spawn(|| drop(snapshot)).join().unwrap();
    assert_eq!(txns.horizon(), next);
    drop(later);
    // A guard protects memory, and has no say in this.
    let _guard = nearside_rcu::pin();
    assert_eq!(txns.horizon(), txns.next_id());
}

#[test]
fn truncation_stops_at_the_horizon() {
    let txns = Transactions::in_memory();
    let old = commit_one(&txns);
    let snapshot = txns.snapshot();
    let new = commit_one(&txns);
    assert_fails!(
        txns.truncate(new + 1),
        Error::PastHorizon { horizon: 4, .. },
        "horizon"
    );
    assert!(snapshot.sees(old).unwrap());

    txns.truncate(txns.horizon()).unwrap();
    assert_eq!(txns.oldest(), new);
    assert!(!snapshot.sees(new).unwrap());
    for _ in 0..2 {
        assert_fails!(snapshot.sees(old), Error::Truncated { .. }, "truncated");
        assert_fails!(
            txns.snapshot().sees(old),
            Error::Truncated { .. },
            "truncated"
        );
        assert_fails!(txns.status(old), Error::Truncated { .. }, "truncated");
        commit_many(&txns, MANY);
    }
}

#[test]
fn the_last_handle_of_any_kind_closes_the_log() {
    let alive = std::sync::Arc::new(());
    let witness = alive.clone();
    let builder = Transactions::builder().write_ahead(move |_| {
        let _kept = &witness;
        Ok(())
    });
    let txns = builder.in_memory().unwrap();
    let old = commit_one(&txns);
    commit_many(&txns, MANY);
    let mut txn = txns.begin().unwrap();
    let mut snapshots: Vec<_> = (0..1000).map(|_| txns.clone().snapshot()).collect();
    drop(txns);

    let child = txn.savepoint().unwrap().id();
    snapshots.truncate(1);
    let last = txn.snapshot();
    txn.commit().unwrap();
    snapshots.clear();
    assert!(last.sees(old).unwrap() && last.sees(child).unwrap());
    assert_eq!(std::sync::Arc::strong_count(&alive), 2);
    drop(last);
    assert_eq!(std::sync::Arc::strong_count(&alive), 1);
}

#[test]
fn a_clone_holds_the_horizon_until_the_last_is_dropped() {
    let txns = Transactions::in_memory();
    let txn = txns.begin().unwrap();
    let original = txn.snapshot();
    txn.abort();
    let mut clones = std::thread::scope(|scope| {
        let threads = [(); 4].map(|()| scope.spawn(|| original.clone().clone()));
        Vec::from(threads.map(|it| it.join().unwrap()))
    });
    drop(original);
    commit_many(&txns, MANY);
    while let Some(clone) = clones.pop() {
        assert_eq!((txns.horizon(), clone.lowest_running()), (3, 3));
        assert!(clone.sees(3).unwrap() && !clone.sees(4).unwrap());
    }
    assert_eq!(txns.horizon(), txns.next_id());
}
