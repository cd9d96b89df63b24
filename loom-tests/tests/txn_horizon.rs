//! Snapshots against the scan of their slots: the horizon, freeing generations, and closing.

#![cfg(loom)]

mod txn_common;

use loom::thread;
use nearside_loom_tests::{Payload, Witness, model};
use nearside_txn::Transactions;
use txn_common::each_way;

#[test]
fn the_horizon_never_passes_a_snapshot() {
    for renew in [false, true] {
        each_way(2, move |race| {
            let txns = Transactions::in_memory();
            let [txn, _second] = [(); 2].map(|()| txns.begin().unwrap());
            let (id, writer, reader) = (txn.id(), txns.clone(), txns.clone());
            let write = move || {
                let _third = renew.then(|| writer.begin().unwrap());
                txn.commit().unwrap();
                writer.horizon()
            };
            let (horizon, snapshot) = race.run(write, move || reader.snapshot());
            assert!(snapshot.sees(id).unwrap() || horizon <= id);
            assert!(txns.horizon() >= horizon);
            drop(snapshot);
            assert_eq!(txns.horizon(), id + 1);
        });
    }
}

/// Had its generation been retired, a later scan would not count the snapshot.
#[test]
fn a_snapshot_keeps_its_generation() {
    each_way(3, |race| {
        let txns = Transactions::in_memory();
        let [first, _second] = [(); 2].map(|()| txns.begin().unwrap());
        let (id, writer, reader) = (first.id(), txns.clone(), txns.clone());
        let renew = move || writer.begin().unwrap();
        let (_third, snapshot) = race.run(renew, move || reader.snapshot());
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
    model(2, || {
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
    each_way(3, |race| {
        let (txns, log) = watched();
        let txn = txns.begin().unwrap();
        let ((), snapshot) = race.run(|| drop(txns), move || txn.snapshot());
        assert!(!log.is_dropped());
        drop(snapshot);
        assert!(log.is_dropped());
    });
}
