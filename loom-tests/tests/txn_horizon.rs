//! Snapshots against the scan of their slots: the horizon, freeing generations, and closing.

#![cfg(loom)]

use std::cell::Cell;

use nearside_loom_tests::{
    Payload, Plain, Witness, both, fine_and_coarse, orders, settle_threads_biased, three,
};
use nearside_txn::Transactions;

/// Runs `body` with holders that fence for themselves, and with those that rely on `membarrier`.
fn model(preemptions: usize, body: impl Fn() + Clone + Send + Sync + 'static) {
    nearside_loom_tests::model(preemptions, body.clone());
    nearside_loom_tests::model(preemptions.min(2), move || {
        nearside_rcu::raw::model::start_biased();
        body();
    });
}

#[test]
fn the_horizon_never_passes_a_snapshot() {
    for renew in [false, true] {
        model(2, move || {
            let txns = Transactions::in_memory();
            let [txn, _second] = [(); 2].map(|()| txns.begin().unwrap());
            let id = txn.id();
            let write = || {
                let _third = renew.then(|| txns.begin().unwrap());
                txn.commit().unwrap();
                txns.horizon()
            };
            let (horizon, snapshot) = both(write, || txns.snapshot());
            assert!(snapshot.sees(id).unwrap() || horizon <= id);
            assert!(txns.horizon() >= horizon);
            drop(snapshot);
            assert_eq!(txns.horizon(), id + 1);
        });
    }
}

/// Had its generation been freed, a later scan would not count the snapshot.
#[test]
fn a_snapshot_keeps_its_generation() {
    model(3, || {
        let txns = Transactions::in_memory();
        let [first, _second] = [(); 2].map(|()| txns.begin().unwrap());
        let id = first.id();
        let renew = || txns.begin().unwrap();
        let (_third, snapshot) = both(renew, || txns.snapshot());
        first.commit().unwrap();
        assert_eq!(txns.horizon(), id);
        assert!(!snapshot.sees(id).unwrap());
    });
}

#[test]
fn a_clone_keeps_what_its_original_kept() {
    model(3, || {
        let txns = Transactions::in_memory();
        let original = txns.snapshot();
        txns.begin().unwrap().commit().unwrap();
        let clones = both(|| original.clone(), || original.clone());
        let pass_on = move || {
            drop(original);
            clones.0.clone()
        };
        let (last, horizon) = both(pass_on, || (drop(clones.1), txns.horizon()).1);
        assert!(horizon == 3 && !last.sees(3).unwrap());
        drop(last);
        assert_eq!(txns.horizon(), 4);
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
    fine_and_coarse(1, 2, || {
        let (txns, log) = watched();
        let [a, b] = [(); 2].map(|()| {
            let snapshot = txns.snapshot();
            move || assert!(snapshot.sees(1).unwrap())
        });
        three(a, b, || drop(txns));
        assert!(log.is_dropped());
    });
}

#[test]
fn a_snapshot_taken_while_the_owner_goes() {
    model(3, || {
        let (txns, log) = watched();
        let txn = txns.begin().unwrap();
        let ((), snapshot) = both(|| drop(txns), move || txn.snapshot());
        assert!(!log.is_dropped());
        drop(snapshot);
        assert!(log.is_dropped());
    });
}

#[test]
fn the_last_of_two_clones_follows_the_other() {
    let clones = || {
        settle_threads_biased();
        let txns = Transactions::in_memory();
        let snapshot = txns.snapshot();
        (
            [snapshot.clone(), snapshot].map(|it| Cell::new(Some(it))),
            txns,
        )
    };
    orders(clones, |it| drop(it.0[0].take()), |it| drop(it.0[1].take()));
}

/// The third thread takes no lock if it finds the horizon at a running id.
#[test]
fn whoever_reads_the_horizon_follows_the_snapshots_that_it_has_passed() {
    nearside_loom_tests::model(1, || {
        settle_threads_biased();
        let (txns, row) = (Transactions::in_memory(), Plain::default());
        let [ended, running] = [(); 2].map(|()| txns.begin().unwrap());
        let snapshot = txns.snapshot();
        ended.commit().unwrap();
        let vacuum = || (txns.horizon() == running.id()).then(|| row.write());
        three(|| (row.read(), drop(snapshot)), || txns.horizon(), vacuum);
    });
}
