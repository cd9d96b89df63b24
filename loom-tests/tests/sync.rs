//! The set-once cell and the wait queue.

#![cfg(loom)]

use std::task::{Context, Waker};

use nearside_loom_tests::{Payload, both, model, three};
use nearside_sync::atomic::Ordering::{Relaxed, SeqCst};
use nearside_sync::atomic::{AtomicBool, fence};
use nearside_sync::time::Deadline;
use nearside_sync::{OnceBox, WaitQueue};

#[test]
fn racing_makers_agree_on_one_value() {
    model(3, || {
        let cell = OnceBox::new();
        let make = |value| cell.get_or_init(|| Payload::new(value)).get();
        let (a, b) = both(|| make(1), || make(2));
        assert_eq!(a, b);
        let witness = cell.get().unwrap().witness();
        drop(cell);
        assert!(witness.is_dropped());
    });
}

#[derive(Default)]
struct Event {
    happened: AtomicBool,
    queue: WaitQueue,
}

impl Event {
    fn check(&self) -> Option<()> {
        self.happened.load(Relaxed).then_some(())
    }

    fn happen(&self) {
        self.happened.store(true, Relaxed);
        self.queue.wake(1);
    }

    fn wait(&self) {
        assert!(
            self.queue
                .wait(1, Deadline::NEVER, || self.check())
                .is_some()
        );
    }
}

#[test]
fn a_waiting_thread_is_always_woken() {
    model(3, || {
        let event = Event::default();
        let wake_early_and_again = || {
            event.queue.wake(1);
            event.happen();
        };
        both(|| event.wait(), wake_early_and_again);
        assert!(!event.queue.has_waiters());
    });
}

#[test]
fn a_waiting_task_is_always_woken() {
    model(3, || {
        let event = Event::default();
        let wait = || loom::future::block_on(event.queue.wait_async(1, || event.check()));
        both(wait, || event.happen());
    });
}

#[test]
fn a_waiter_that_gives_up_strands_nobody() {
    model(2, || {
        let event = Event::default();
        let fenced_check = || {
            fence(SeqCst);
            event.check()
        };
        let give_up = || {
            let task = std::pin::pin!(event.queue.wait_async(1, || event.check()));
            let _ = task.poll(&mut Context::from_waker(Waker::noop()));
        };
        let happen_and_wake_if_needed = || {
            event.happened.store(true, Relaxed);
            fence(SeqCst);
            if event.queue.has_waiters() {
                event.queue.wake(1);
            }
        };
        let wait = || event.queue.wait(1, Deadline::NEVER, fenced_check);
        three(wait, give_up, happen_and_wake_if_needed);
    });
}
