//! When a lock is biased towards its readers.
//!
//! Revoking a bias costs a look at the slots of every thread that has read the map. So a lock earns
//! it only by a streak of reads without a write, and the length that takes is steered by feedback:
//! revocations raise it, and reads that found no bias lower it. It settles where revoking costs a
//! small part of what those reads do.

use std::cell::Cell;

use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::unmodelled::AtomicU32;

use super::state::LONGEST_STREAK;

const FIRST_THRESHOLD: u32 = if cfg!(loom) { 1 } else { 8 };

/// How many counted reads balance a revocation, and how many more for each thread that it scans.
const READS_PER_REVOCATION: i32 = 64;
const READS_PER_THREAD: i32 = 16;
/// The imbalance at which a thread moves the threshold. All readers load that, so it moves seldom.
const STEP: i32 = 16_384;

nearside_sync::thread_local! {
    /// The thread's counted reads, less its revocations. Each map gets its share of the steps.
    static BALANCE: Cell<i32> = const { Cell::new(0) };
}

/// The streak that earns the locks of one map their bias. Racing changes may be lost.
pub(super) struct Threshold(AtomicU32);

impl Threshold {
    pub(super) fn new() -> Self {
        Self(AtomicU32::new(FIRST_THRESHOLD))
    }

    #[inline]
    pub(super) fn is_met_by(&self, streak: u32) -> bool {
        streak >= self.0.load(Relaxed)
    }

    #[inline]
    pub(super) fn note_counted_read(&self) {
        if add_to_balance(1) >= STEP {
            self.steer(|threshold| threshold - threshold.div_ceil(8));
        }
    }

    pub(super) fn note_revocation(&self, threads: usize) {
        let threads = threads.min(STEP as usize) as i32;
        if add_to_balance(-READS_PER_REVOCATION - READS_PER_THREAD * threads) <= -STEP {
            self.steer(|threshold| (threshold + threshold / 4 + 2).min(LONGEST_STREAK));
        }
    }

    #[cold]
    fn steer(&self, change: fn(u32) -> u32) {
        BALANCE.with(|balance| balance.set(0));
        let old = self.0.load(Relaxed);
        if change(old) != old {
            self.0.store(change(old), Relaxed);
        }
    }
}

#[inline]
fn add_to_balance(change: i32) -> i32 {
    BALANCE.with(|balance| {
        balance.set(balance.get() + change);
        balance.get()
    })
}
