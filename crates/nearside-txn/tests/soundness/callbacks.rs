//! Wakers and write-ahead hooks that panic or call back.

use std::panic::resume_unwind;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::task::{Poll, Wake, Waker};

use nearside_txn::{Status, Transactions, Txn};

use crate::common::commit_one;
use crate::poll;

struct OnWake<F>(F);

impl<F: Fn()> Wake for OnWake<F> {
    fn wake(self: Arc<Self>) {
        self.0();
    }
}

fn waker(on_wake: impl Fn() + Send + Sync + 'static) -> Waker {
    Arc::new(OnWake(on_wake)).into()
}

#[test]
fn a_waker_that_panics_harms_neither_the_transaction_nor_the_other_waiters() {
    let endings: [(fn(Txn), _); 2] = [
        (|txn| txn.commit().unwrap(), Status::Committed),
        (Txn::abort, Status::Aborted),
    ];
    for (end, status) in endings {
        let (txns, woken) = (Transactions::in_memory(), Arc::new(AtomicUsize::new(0)));
        let count = woken.clone();
        let faulty = waker(move || {
            count.fetch_add(1, SeqCst);
            resume_unwind(Box::new(()));
        });
        let mut txn = txns.begin().unwrap();
        let [kept, undone] = [(); 2].map(|()| txn.savepoint().unwrap());
        let ids = [txn.id(), txn.id(), kept.id(), undone.id(), undone.id()];
        let mut waits = ids.map(|id| Box::pin(txns.wait_async(id)));
        assert!(waits.iter_mut().all(|it| poll(it, &faulty).is_pending()));

        txn.rollback_to(undone).unwrap();
        assert_eq!(woken.load(SeqCst), 2);
        end(txn);
        assert_eq!(woken.load(SeqCst), 5);
        assert!(matches!(poll(&mut waits[0], &faulty), Poll::Ready(Ok(it)) if it == status));
    }
}

#[test]
fn a_waker_may_use_the_transactions() {
    let txns = Transactions::in_memory();
    let txn = txns.begin().unwrap();
    let (id, inside) = (txn.id(), txns.clone());
    let busy = waker(move || {
        assert_eq!(inside.wait(id).unwrap(), Status::Committed);
        // Some of these share the waiter's bucket.
        (0..100).for_each(|_| _ = commit_one(&inside));
        inside.truncate(inside.horizon()).unwrap();
    });
    let mut wait = Box::pin(txns.wait_async(id));
    assert!(poll(&mut wait, &busy).is_pending());
    txn.commit().unwrap();
    assert_eq!(txns.oldest(), id + 101);
}

#[test]
fn a_hook_whose_panic_panics_again_only_fails_the_write() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            resume_unwind(Box::new(()));
        }
    }
    let armed = AtomicBool::new(true);
    let builder = Transactions::builder().write_ahead(move |_| match armed.swap(false, SeqCst) {
        true => resume_unwind(Box::new(Bomb)),
        false => Ok(()),
    });
    let txns = builder.in_memory().unwrap();
    txns.begin().unwrap().commit_with_lsn(7).unwrap();
    let error = txns.checkpoint().unwrap_err();
    assert!(error.to_string().contains("hook panicked"), "{error}");
    txns.checkpoint().unwrap();
}
