//! A barrier that releases its threads within a microsecond of each other.
//!
//! std's barrier wakes sleepers one by one, which skews a turn of a few milliseconds, and it
//! hangs when a participant panics.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::Instant;

const SPINS: u32 = 1_000;

/// Another thread has panicked, so the gate will never open.
#[derive(Debug)]
pub(super) struct Abandoned;

pub(super) struct Gate {
    threads: usize,
    arrivals: AtomicUsize,
    openings: AtomicUsize,
    opened_at: Mutex<Instant>,
    abandoned: AtomicBool,
}

impl Gate {
    pub(super) fn new(threads: usize) -> Self {
        Self {
            threads,
            arrivals: AtomicUsize::new(0),
            openings: AtomicUsize::new(0),
            opened_at: Mutex::new(Instant::now()),
            abandoned: AtomicBool::new(false),
        }
    }

    /// Waits for every thread, and gives each the same starting time.
    pub(super) fn start(&self) -> Result<Instant, Abandoned> {
        // ORDERING: AcqRel pairs with the other arrivals, so the last one has seen all their work.
        let arrival = self.arrivals.fetch_add(1, Ordering::AcqRel);
        if (arrival + 1).is_multiple_of(self.threads) {
            *self.opened_at.lock().map_err(|_| Abandoned)? = Instant::now();
            // ORDERING: Release pairs with the waiters' Acquire below.
            self.openings.fetch_add(1, Ordering::Release);
        }
        let mut spins = 0;
        // ORDERING: Acquire pairs with the last arrival's Release above.
        while self.openings.load(Ordering::Acquire) <= arrival / self.threads {
            if self.abandoned.load(Ordering::Relaxed) {
                return Err(Abandoned);
            }
            if spins < SPINS {
                spins += 1;
                std::hint::spin_loop();
            } else {
                thread::yield_now();
            }
        }
        Ok(*self.opened_at.lock().map_err(|_| Abandoned)?)
    }

    /// Returns a guard that releases the other threads if this one unwinds.
    pub(super) fn abandon_on_panic(&self) -> impl Drop {
        struct Watch<'a>(&'a AtomicBool);
        impl Drop for Watch<'_> {
            fn drop(&mut self) {
                if thread::panicking() {
                    self.0.store(true, Ordering::Relaxed);
                }
            }
        }
        Watch(&self.abandoned)
    }
}
