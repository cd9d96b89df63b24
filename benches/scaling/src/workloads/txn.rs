//! Transactions and their log, in memory.

use nearside::txn::{CommitLog, Status, Transactions};

use super::Promise::{Reported, WritesNothing};
use super::{Row, SHORT, length, on};

const FIRST_ID: u64 = 3;
/// More than a page of the log holds, and many generations.
const HISTORY: u64 = 40_000;

fn log(ids: u64) -> CommitLog {
    let log = CommitLog::in_memory();
    (FIRST_ID..FIRST_ID + ids).for_each(|id| log.extend(id).unwrap());
    log
}

pub(super) const LOG: &[Row] = &[
    ("status", WritesNothing, SHORT, || {
        let log = log(HISTORY);
        (FIRST_ID..FIRST_ID + HISTORY).for_each(|id| log.commit(id, &[], None).unwrap());
        on(log, |log, caller| {
            let status = log.status(FIRST_ID + caller.below(HISTORY));
            assert_eq!(status.unwrap(), Status::Committed);
        })
    }),
    ("commit", Reported, SHORT, || {
        on(log(0), |log, caller| {
            let id = FIRST_ID + caller.fresh();
            log.extend(id).unwrap();
            log.commit(id, &[], None).unwrap();
        })
    }),
];

fn commit(transactions: &Transactions) {
    transactions.begin().unwrap().commit().unwrap();
}

fn with_history() -> Transactions {
    let transactions = Transactions::in_memory();
    (0..HISTORY).for_each(|_| commit(&transactions));
    transactions
}

pub(super) const TRANSACTIONS: &[Row] = &[
    ("snapshot", WritesNothing, SHORT, || {
        on(with_history(), |transactions, _| {
            drop(transactions.snapshot())
        })
    }),
    ("sees", WritesNothing, SHORT, || {
        let transactions = with_history();
        let shared = transactions.snapshot();
        on((transactions, shared), |(transactions, shared), caller| {
            let id = FIRST_ID + caller.below(HISTORY + 1000);
            let expected = id < FIRST_ID + HISTORY;
            assert_eq!(transactions.snapshot().sees(id).unwrap(), expected);
            assert_eq!(shared.sees(id).unwrap(), expected);
        })
    }),
    ("status", WritesNothing, SHORT, || {
        on(with_history(), |transactions, caller| {
            let status = transactions.status(FIRST_ID + caller.below(HISTORY));
            assert_eq!(status.unwrap(), Status::Committed);
        })
    }),
    ("begin and commit", Reported, SHORT, || {
        on(with_history(), |transactions, _| commit(transactions))
    }),
    ("horizon", Reported, length(8, 32), || {
        on(with_history(), |transactions, _| {
            assert_eq!(transactions.horizon(), FIRST_ID + HISTORY);
        })
    }),
];
