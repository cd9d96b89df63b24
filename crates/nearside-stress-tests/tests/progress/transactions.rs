//! Transactions, snapshots and the commit log, apart from the steps that are said to take a mutex.

use std::hint::black_box;

use nearside::rcu::Ref;
use nearside::txn::{CommitLog, Status, Transactions};
use nearside_stress_tests::{Machine, Rng, alone};

use crate::{Renewed, finishes};

/// Half of the log's first page. Adding a page takes a mutex, so no test gets that far.
const IDS: u64 = 16_384;

fn with_first_page() -> Transactions {
    let txns = Transactions::builder().frames(4).in_memory().unwrap();
    txns.begin().unwrap().abort();
    txns
}

fn young(txns: &Renewed<Transactions>) -> Ref<'_, Transactions> {
    if txns.get().next_id() > IDS {
        txns.renew();
    }
    txns.get()
}

fn lock_free_call(txns: &Transactions, rng: &mut Rng) {
    let old = rng.u64(..txns.next_id());
    match rng.u8(..8) {
        0 => _ = black_box(txns.snapshot().clone().sees(old).unwrap()),
        1 => _ = black_box(txns.status(old.max(3)).unwrap()),
        2 => txns.begin().unwrap().abort(),
        3 => {
            let mut txn = txns.begin().unwrap();
            let savepoint = txn.savepoint().unwrap();
            txn.rollback_to(savepoint).unwrap();
            txn.commit().unwrap();
        }
        _ => {
            let txn = txns.begin().unwrap();
            assert!(txn.snapshot().sees(txn.id()).unwrap());
            txn.commit().unwrap();
        }
    }
}

#[test]
#[cfg_attr(nearside_seize, ignore = "seize takes a lock to reclaim")]
fn begin_snapshot_and_commit_are_lock_free() {
    let _alone = alone();
    let txns = Renewed::new(Machine::Real, with_first_page);
    let victim = |rng: &mut Rng| {
        let txns = young(&txns);
        match rng.u8(..) {
            0 => txns.checkpoint().unwrap(),
            1..4 => _ = black_box(txns.horizon()),
            4..8 => txns.begin().unwrap().prepare().unwrap().commit().unwrap(),
            8..16 => {
                let mut txn = txns.begin().unwrap();
                (0..8).for_each(|_| _ = txn.savepoint().unwrap());
                txn.commit().unwrap();
            }
            _ => lock_free_call(&txns, rng),
        }
    };
    finishes(Machine::Real, &victim, &|rng| {
        lock_free_call(&young(&txns), rng)
    });
}

#[test]
fn statuses_on_a_resident_page_are_lock_free() {
    let _alone = alone();
    let log = Renewed::new(Machine::Real, || {
        let log = CommitLog::builder().frames(4).in_memory().unwrap();
        log.extend(3).unwrap();
        log
    });
    let witness = |rng: &mut Rng| {
        let id = rng.u64(3..512);
        let fate = [Status::Committed, Status::Aborted][id as usize % 2];
        match rng.bool() {
            true => log.get().set_status(id, fate).unwrap(),
            false => assert!([fate, Status::InProgress].contains(&log.get().status(id).unwrap())),
        }
    };
    let victim = |rng: &mut Rng| {
        log.age(1_000, rng);
        match rng.u8(..) {
            0 => log.get().checkpoint().unwrap(),
            _ => witness(rng),
        }
    };
    finishes(Machine::Real, &victim, &witness);
}
