//! A barrier that releases its threads within a microsecond of each other.
//!
//! std's barrier wakes sleepers one by one, which skews a turn of a few milliseconds, and it
//! hangs when a participant panics. This one sleeps only after a long wait, when the thread that it
//! waits for may well need the CPU.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex};
use std::thread;
use std::time::{Duration, Instant};

const SPINS: u32 = 1_000;
const SLEEP_AFTER: Duration = Duration::from_millis(2);

/// Another thread has panicked, so the gate will never open.
#[derive(Debug)]
pub(super) struct Abandoned;

pub(super) struct Gate {
    threads: usize,
    arrivals: AtomicUsize,
    openings: AtomicUsize,
    made_at: Instant,
    /// In nanoseconds since `made_at`.
    opened_at: AtomicU64,
    abandoned: AtomicBool,
    sleepers: (Mutex<()>, Condvar),
}

impl Gate {
    pub(super) fn new(threads: usize) -> Self {
        Self {
            threads,
            arrivals: AtomicUsize::new(0),
            openings: AtomicUsize::new(0),
            made_at: Instant::now(),
            opened_at: AtomicU64::new(0),
            abandoned: AtomicBool::new(false),
            sleepers: Default::default(),
        }
    }

    /// Waits for every thread, and gives each the same starting time.
    pub(super) fn start(&self) -> Result<Instant, Abandoned> {
        // ORDERING: AcqRel pairs with the other arrivals, so the last one has seen all their work.
        let arrival = self.arrivals.fetch_add(1, Ordering::AcqRel);
        if (arrival + 1).is_multiple_of(self.threads) {
            let now = self.made_at.elapsed().as_nanos() as u64;
            self.opened_at.store(now, Ordering::Relaxed);
            // ORDERING: Release pairs with the waiters' Acquire below.
            self.openings.fetch_add(1, Ordering::Release);
            self.wake();
        }
        // ORDERING: Acquire pairs with the last arrival's Release above.
        let is_open = || self.openings.load(Ordering::Acquire) > arrival / self.threads;
        self.wait_while(|| !is_open() && !self.abandoned.load(Ordering::Relaxed));
        let opened_at = || Duration::from_nanos(self.opened_at.load(Ordering::Relaxed));
        (is_open().then(|| self.made_at + opened_at())).ok_or(Abandoned)
    }

    fn wait_while(&self, must_wait: impl Fn() -> bool) {
        let (arrived, mut spins) = (Instant::now(), 0);
        while must_wait() {
            if spins < SPINS {
                spins += 1;
                std::hint::spin_loop();
            } else if arrived.elapsed() < SLEEP_AFTER {
                thread::yield_now();
            } else if let Ok(lock) = self.sleepers.0.lock() {
                drop(self.sleepers.1.wait_while(lock, |()| must_wait()));
            }
        }
    }

    fn wake(&self) {
        // A thread that checked before the change is asleep by the time the lock is free.
        drop(self.sleepers.0.lock());
        self.sleepers.1.notify_all();
    }

    /// Returns a guard that releases the other threads if this one unwinds.
    pub(super) fn abandon_on_panic(&self) -> impl Drop {
        struct Watch<'a>(&'a Gate);
        impl Drop for Watch<'_> {
            fn drop(&mut self) {
                if thread::panicking() {
                    self.0.abandoned.store(true, Ordering::Relaxed);
                    self.0.wake();
                }
            }
        }
        Watch(self)
    }
}
