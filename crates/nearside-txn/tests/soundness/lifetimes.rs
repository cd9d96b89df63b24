//! Handles that are forgotten, or that outlive their `Transactions` or their thread.

use std::cell::RefCell;
use std::mem::forget;
use std::sync::Arc;
use std::task::{Wake, Waker};
use std::thread;

use nearside_txn::{
    Builder, CommitLog, Error, Prepared, Recovery, Savepoint, Snapshot, Status, Transactions, Txn,
};

use crate::common::{MANY, commit_many, commit_one};
use crate::poll;

/// Transactions, and a count that falls to 1 when their log is dropped.
fn watched() -> (Transactions, Arc<()>) {
    let alive = Arc::new(());
    let inside = alive.clone();
    let builder = Transactions::builder().write_ahead(move |_| {
        _ = &inside;
        Ok(())
    });
    (builder.in_memory().unwrap(), alive)
}

#[test]
fn a_forgotten_handle_holds_the_horizon_and_the_log_and_harms_nothing_else() {
    let leaks: [fn(&Transactions); 2] = [
        |txns| forget(txns.begin().unwrap()),
        |txns| forget(txns.snapshot()),
    ];
    for leak in leaks {
        let (txns, alive) = watched();
        let first = txns.next_id();
        leak(&txns);
        commit_many(&txns, MANY);
        assert_eq!(txns.horizon(), first);
        let (id, snapshot) = (commit_one(&txns), txns.snapshot());
        drop(txns);
        nearside_rcu::flush().unwrap();
        assert!(snapshot.sees(id).unwrap());
        drop(snapshot);
        assert_eq!(Arc::strong_count(&alive), 2);
    }
}

#[test]
fn a_forgotten_wait_is_woken_or_else_dropped_with_the_log() {
    struct Task;
    impl Wake for Task {
        fn wake(self: Arc<Self>) {}
    }
    let ((txns, alive), task) = (watched(), Arc::new(Task));
    let txn = txns.begin().unwrap();
    let mut wait = Box::pin(txns.wait_async(txn.id()));
    assert!(poll(&mut wait, &Waker::from(task.clone())).is_pending());
    forget(wait);
    drop(txns);
    assert_eq!(Arc::strong_count(&task), 2);
    txn.commit().unwrap();
    assert_eq!(
        [Arc::strong_count(&task), Arc::strong_count(&alive)],
        [1, 1]
    );
}

#[test]
fn a_savepoint_is_refused_by_transactions_that_have_the_address_of_its_own() {
    let start = || {
        let mut txn = Transactions::in_memory().begin().unwrap();
        (txn.savepoint().unwrap(), txn)
    };
    let stale: Vec<_> = (0..20)
        .map(|_| {
            let (savepoint, _) = start();
            nearside_rcu::flush().unwrap();
            savepoint
        })
        .collect();
    for savepoint in stale {
        nearside_rcu::flush().unwrap();
        let (own, mut txn) = start();
        assert_eq!(own.id(), savepoint.id());
        let result = txn.rollback_to(savepoint);
        assert!(matches!(result, Err(Error::NoSavepoint { .. })));
    }
}

/// Uses and ends a transaction when it is dropped.
struct Late(Option<Txn>);

impl Drop for Late {
    fn drop(&mut self) {
        let mut txn = self.0.take().unwrap();
        let child = txn.savepoint().unwrap().id();
        assert!(txn.snapshot().sees(child).unwrap());
        txn.commit().unwrap();
    }
}

#[test]
fn thread_local_and_deferred_destructors_may_end_transactions_and_close_the_log() {
    thread_local! {
        static EARLY: RefCell<Option<Late>> = const { RefCell::new(None) };
        static LATE: RefCell<Option<Late>> = const { RefCell::new(None) };
    }
    let (txns, alive) = watched();
    let [first, second, third, last] = [(); 4].map(|()| Late(txns.begin().ok()));
    // One of the two runs after the library's own thread-locals are gone.
    let worker = thread::spawn(|| {
        EARLY.set(Some(first));
        nearside_rcu::defer_drop(second);
        LATE.set(Some(third));
    });
    worker.join().unwrap();
    nearside_rcu::flush().unwrap();
    (3..6).for_each(|id| assert_eq!(txns.status(id).unwrap(), Status::Committed));
    drop(txns);
    nearside_rcu::defer_drop(last);
    nearside_rcu::flush().unwrap();
    assert_eq!(Arc::strong_count(&alive), 1);
}

#[test]
fn no_id_is_too_large_to_ask_about() {
    let (txns, log) = (Transactions::in_memory(), CommitLog::in_memory());
    let txn = txns.begin().unwrap();
    for id in [1 << 32, (1 << 63) - 1, 1 << 63, u64::MAX] {
        assert!(!txn.snapshot().sees(id).unwrap());
        assert!(txns.status(id).is_err() && txns.wait(id).is_err() && txns.truncate(id).is_err());
        assert!(log.status(id).is_err() && log.truncate(id).is_err());
        assert!(log.commit(1, &[id], None).is_err() && log.abort(0, &[id]).is_err());
    }
}

#[test]
fn the_auto_traits_are_kept() {
    fn shared<T: Send + Sync + Unpin + 'static>() {}
    shared::<(Transactions, Txn, Snapshot, Savepoint, CommitLog)>();
    shared::<(Prepared, Recovery, Builder<Transactions>, Error)>();
    fn send(_: impl Send) {}
    send(Transactions::in_memory().wait_async(3));
    let begin = || Transactions::in_memory().begin().unwrap();
    send((begin().commit_async(), begin().prepare_async()));
    send(begin().prepare().unwrap().commit_async());
}
