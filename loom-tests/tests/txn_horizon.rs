//! Snapshots against the scan of their slots: the horizon, freeing generations, and closing.

#![cfg(loom)]

use loom::thread;
use nearside_loom_tests::{Payload, Witness, model};
use nearside_txn::Transactions;

#[test]
fn the_horizon_never_passes_a_snapshot() {
    for renew in [false, true] {
        model(3, move || {
            let txns = Transactions::in_memory();
            let [txn, _second] = [(); 2].map(|()| txns.begin().unwrap());
            let (id, theirs) = (txn.id(), txns.clone());
            let reader = thread::spawn(move || theirs.snapshot());

            let _third = renew.then(|| txns.begin().unwrap());
            txn.commit().unwrap();
            let horizon = txns.horizon();
            let snapshot = reader.join().unwrap();
            let seen = snapshot.sees(id).unwrap();
            assert!(seen || horizon <= id);
            assert!(txns.horizon() >= horizon);
            drop(snapshot);
            assert_eq!(txns.horizon(), id + 1);
        });
    }
}

/// Had its generation been retired, a later scan would not count the snapshot.
#[test]
fn a_snapshot_keeps_its_generation() {
    model(3, || {
        let txns = Transactions::in_memory();
        let [first, _second] = [(); 2].map(|()| txns.begin().unwrap());
        let (id, theirs) = (first.id(), txns.clone());
        let reader = thread::spawn(move || theirs.snapshot());

        let _third = txns.begin().unwrap();
        let snapshot = reader.join().unwrap();
        first.commit().unwrap();
        assert_eq!(txns.horizon(), id);
        nearside_rcu::flush().unwrap();
        assert!(!snapshot.sees(id).unwrap());
    });
}

/// `Transactions` whose log tells when it is dropped.
fn watched() -> (Transactions, Witness) {
    let payload = Payload::new(0);
    let witness = payload.witness();
    let builder = Transactions::builder().write_ahead(move |_| {
        payload.get();
        Ok(())
    });
    (builder.in_memory().unwrap(), witness)
}

#[test]
fn the_last_handle_closes_the_log() {
    model(3, || {
        let (txns, log) = watched();
        let readers = [(); 2].map(|()| {
            let snapshot = txns.snapshot();
            thread::spawn(move || assert!(snapshot.sees(1).unwrap()))
        });
        drop(txns);
        readers.into_iter().for_each(|it| it.join().unwrap());
        assert!(log.is_dropped());
    });
}

#[test]
fn a_snapshot_taken_while_the_owner_goes() {
    model(3, || {
        let (txns, log) = watched();
        let txn = txns.begin().unwrap();
        let other = thread::spawn(move || txn.snapshot());
        drop(txns);
        let snapshot = other.join().unwrap();
        assert!(!log.is_dropped());
        drop(snapshot);
        assert!(log.is_dropped());
    });
}
