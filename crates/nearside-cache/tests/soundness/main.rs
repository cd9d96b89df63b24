//! What safe code can do to a cache: odd types, leaks, and functions that panic, lie or re-enter.
//! What must not compile is in `src/compile_fail.rs`.

mod leaks;
mod lies;
mod panics;
mod reentry;
#[path = "../support/mod.rs"]
#[allow(dead_code, reason = "the other test programs use the rest")]
mod support;
mod types;

use std::hash::{BuildHasher, Hash};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::Pin;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::Duration;

use nearside_cache::Cache;
use nearside_testkit::{OnDrop, on_drop};

/// Unwinds without a message.
fn blow_up() -> ! {
    resume_unwind(Box::new("planted"))
}

/// Whether `work` called `blow_up`. Any other panic fails the test.
fn blows_up<R>(work: impl FnOnce() -> R) -> bool {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(_) => false,
        Err(payload) if payload.downcast_ref() == Some(&"planted") => true,
        Err(payload) => resume_unwind(payload),
    }
}

/// Turns a hang into a failure.
fn finishes(work: impl FnOnce() + Send + 'static) {
    let (running, ended) = channel::<()>();
    let worker = thread::spawn(move || {
        let _running = running;
        work();
    });
    let outcome = ended.recv_timeout(Duration::from_secs(200));
    assert_eq!(outcome, Err(RecvTimeoutError::Disconnected), "it hangs");
    worker.join().unwrap();
}

fn poll<F: Future + ?Sized>(future: &mut Pin<Box<F>>, waker: &Waker) -> Poll<F::Output> {
    future.as_mut().poll(&mut Context::from_waker(waker))
}

/// Checks that the books of a cache agree with what is in it, by emptying it.
fn audit<K, V, S>(cache: &Cache<K, V, S>)
where
    K: Hash + Eq + Send + Sync,
    V: Send + Sync,
    S: BuildHasher,
{
    cache.invalidate_all();
    let stats = cache.stats();
    assert_eq!([stats.entries, stats.negative_entries], [0, 0]);
    assert_eq!([stats.used, stats.negative_used], [0, 0]);
    assert_eq!(cache.iter().count(), 0);
}
