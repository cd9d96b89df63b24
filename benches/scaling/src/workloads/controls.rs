//! Well-known ways not to scale, which the model must flag.

use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::unmodelled::AtomicU64;
use nearside_sync::{Arc, Mutex, RwLock};

use super::Promise::{Contends, WritesNothing};
use super::{MOST_THREADS, Row, SHORT, on};

pub(super) const CONTROLS: &[Row] = &[
    ("one counter", Contends, SHORT, || {
        on(AtomicU64::new(0), |count, _| {
            _ = count.fetch_add(1, Relaxed)
        })
    }),
    ("false sharing", Contends, SHORT, counters::<1>),
    ("padded counters", WritesNothing, SHORT, counters::<8>),
    ("RwLock read", Contends, SHORT, || {
        on(RwLock::new(7), |lock, _| assert_eq!(*lock.read(), 7))
    }),
    ("Mutex lock", Contends, SHORT, || {
        on(Mutex::new(7), |lock, _| assert_eq!(*lock.lock(), 7))
    }),
    ("Arc clone", Contends, SHORT, || {
        on(Arc::new(7), |value, _| assert_eq!(*Arc::clone(value), 7))
    }),
];

/// A counter for each thread, `STRIDE` words apart.
fn counters<const STRIDE: usize>() -> super::Operation {
    let counts = Vec::from_iter((0..MOST_THREADS * STRIDE).map(|_| AtomicU64::new(0)));
    on(counts, |counts, caller| {
        let own = &counts[caller.thread * STRIDE];
        own.store(own.load(Relaxed) + 1, Relaxed);
    })
}
