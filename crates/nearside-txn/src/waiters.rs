//! Waking those who wait for a transaction to end.
//!
//! Waiters are spread over buckets by id, and a bucket shows whether it has any. So ending a
//! transaction that nobody waits for is one read of a line that is seldom written.
//!
//! # Invariants
//! - A1: a waiter enlists, then synchronises with the running set, then looks again. Either it
//!   sees the ending, or whoever ended the transaction sees it enlisted.
//! - A2: wakers are woken and dropped outside the lock. One that panics stops neither the others
//!   nor the transaction that is ending.
//!
//! Progress: a bucket has a mutex. Model: `a_waiter_is_always_woken`.

use std::collections::BTreeMap;
use std::task::{Wake, Waker};
use std::time::Instant;

use nearside_sync::atomic::{AtomicBool, Ordering};
use nearside_sync::unmodelled::AtomicU64;
use nearside_sync::{CachePadded, Condvar, Mutex};

const BUCKETS: usize = if cfg!(loom) { 2 } else { 64 };

/// The id that is waited for, and a number for the waiter.
type Key = (u64, u64);

pub(crate) struct Waiters {
    occupied: CachePadded<[AtomicBool; BUCKETS]>,
    buckets: Box<[Mutex<BTreeMap<Key, Waker>>]>,
}

/// One waiter's place, which it gives up when this is dropped.
pub(crate) struct Ticket<'a> {
    waiters: &'a Waiters,
    key: Key,
}

impl Waiters {
    pub(crate) fn new() -> Self {
        Self {
            occupied: std::array::from_fn(|_| AtomicBool::new(false)).into(),
            buckets: (0..BUCKETS).map(|_| Mutex::default()).collect(),
        }
    }

    pub(crate) fn ticket(&self, id: u64) -> Ticket<'_> {
        static TICKETS: AtomicU64 = AtomicU64::new(0);
        Ticket {
            waiters: self,
            key: (id, TICKETS.fetch_add(1, Ordering::Relaxed)),
        }
    }

    /// Wakes those who wait for `id`, which the caller has ended.
    #[inline(always)]
    pub(crate) fn wake(&self, id: u64) {
        if self.occupied[id as usize % BUCKETS].load(Ordering::Relaxed) {
            self.wake_bucket(id);
        }
    }

    #[cold]
    fn wake_bucket(&self, id: u64) {
        let woken: Vec<_> = self.edit(id, |bucket| {
            let theirs = bucket.extract_if((id, 0)..=(id, u64::MAX), |_, _| true);
            theirs.map(|(_, waker)| waker).collect()
        });
        for waker in woken {
            nearside_rcu::raw::contain(|| waker.wake());
        }
    }

    fn edit<R>(&self, id: u64, edit: impl FnOnce(&mut BTreeMap<Key, Waker>) -> R) -> R {
        let at = id as usize % BUCKETS;
        let mut bucket = self.buckets[at].lock();
        let was_empty = bucket.is_empty();
        let result = edit(&mut bucket);
        if bucket.is_empty() != was_empty {
            self.occupied[at].store(was_empty, Ordering::Relaxed);
        }
        result
    }
}

impl Ticket<'_> {
    pub(crate) fn enlist(&self, waker: Waker) {
        (self.waiters).edit(self.key.0, |bucket| bucket.insert(self.key, waker));
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        (self.waiters).edit(self.key.0, |bucket| bucket.remove(&self.key));
    }
}

/// A waker for a thread to sleep on.
#[derive(Default)]
pub(crate) struct Alarm {
    rung: Mutex<bool>,
    bell: Condvar,
}

impl Alarm {
    /// Sleeps until the alarm has rung or the deadline has passed.
    pub(crate) fn sleep(&self, deadline: Option<Instant>) {
        let mut rung = self.rung.lock();
        while !*rung {
            rung = match deadline.map(|at| at.saturating_duration_since(Instant::now())) {
                None => self.bell.wait(rung),
                Some(left) if left.is_zero() => return,
                Some(left) => self.bell.wait_timeout(rung, left).0,
            };
        }
    }
}

impl Wake for Alarm {
    fn wake(self: std::sync::Arc<Self>) {
        *self.rung.lock() = true;
        self.bell.notify_one();
    }
}
