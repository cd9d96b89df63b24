//! Whether a `Reclaimer` has taken the destructors away from everyone else.

use nearside_sync::atomic::AtomicU64;
use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::global;

use crate::threads::{current, forks};

global! {
    /// How many exist, in the low half. The high half has the `forks()` at which they were made,
    /// because the thread that was to call them does not exist in a child.
    static RECLAIMERS: AtomicU64 = AtomicU64::new(0);
}

fn count(word: u64, forks: u32) -> u64 {
    if word >> 32 == u64::from(forks) {
        word as u32 as u64
    } else {
        0
    }
}

#[inline]
pub(crate) fn is_delegated() -> bool {
    let word = RECLAIMERS.load(Relaxed);
    word as u32 != 0 && count(word, forks()) != 0
}

/// Delegates for as long as it lives.
#[derive(Debug)]
pub(crate) struct Delegation {
    forks: u32,
}

impl Delegation {
    pub(crate) fn new() -> Self {
        // Taking a record starts the counting of forks.
        drop(current());
        let forks = forks();
        let add = |word| Some(u64::from(forks) << 32 | (count(word, forks) + 1));
        _ = RECLAIMERS.fetch_update(Relaxed, Relaxed, add);
        Self { forks }
    }
}

impl Drop for Delegation {
    fn drop(&mut self) {
        if self.forks == forks() && !crate::lasting::is_failed_model() {
            RECLAIMERS.fetch_sub(1, Relaxed);
        }
    }
}
