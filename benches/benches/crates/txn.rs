//! Transactions and a commit log, in memory.

use nearside_txn::{CommitLog, Transactions};

use crate::{Group, time, time_keys};

const HISTORY: u64 = 10_000;

pub fn run(group: &mut Group) {
    let transactions = Transactions::in_memory();
    let commit = || transactions.begin().unwrap().commit().unwrap();
    let first = transactions.next_id();
    (0..HISTORY).for_each(|_| commit());
    time(group, "snapshot", || transactions.snapshot());
    let snapshot = transactions.snapshot();
    time_keys(group, "Snapshot/sees", HISTORY, |nth| {
        snapshot.sees(first + nth).unwrap()
    });
    drop(snapshot);
    time(group, "begin-and-commit", commit);
    time(group, "commit-and-horizon", || {
        commit();
        transactions.horizon()
    });

    let (log, mut next) = (CommitLog::in_memory(), first);
    let mut append = || {
        log.extend(next).unwrap();
        log.commit(next, &[], None).unwrap();
        next += 1;
    };
    (0..HISTORY).for_each(|_| append());
    time_keys(group, "CommitLog/status", HISTORY, |nth| {
        log.status(first + nth).unwrap()
    });
    time(group, "CommitLog/extend-and-commit", append);
}
