//! Much garbage that nobody holds any more, as when a long view has closed.
//!
//! A pile stays on the waiting list while it is dropped, and each collector that meets it there claims a
//! few pieces at a time. So one that stalls in a destructor holds back only its claim.
//!
//! Progress: wait-free. Models: `two_collectors_share_a_pile`, `flush_waits_for_whoever_shares_a_pile`.

use nearside_sync::atomic::AtomicUsize;
use nearside_sync::atomic::Ordering::{AcqRel, Acquire};

use super::retired::Retired;
use super::ring::LARGEST_CLAIM;

/// How many pieces a collector drops without sharing them.
pub(super) const CLAIM: usize = if cfg!(loom) { 2 } else { LARGEST_CLAIM };

pub struct Pile {
    pieces: Vec<Retired>,
    /// The first piece that is not claimed, or beyond the last.
    next: AtomicUsize,
}

// SAFETY: the pieces never change, each is claimed once, and any thread may destroy garbage.
unsafe impl Send for Pile {}
// SAFETY: as above.
unsafe impl Sync for Pile {}

impl Pile {
    pub fn new(pieces: Vec<Retired>) -> Self {
        let next = AtomicUsize::new(0);
        Self { pieces, next }
    }

    pub fn is_claimed(&self) -> bool {
        // ORDERING: Acquire pairs with the Release in `drain`: a flush that finds nothing left sees that
        // the claimants are at work.
        self.next.load(Acquire) >= self.pieces.len()
    }

    /// Claims pieces for `take`, until none is left.
    pub fn drain(&self, mut take: impl FnMut(Retired)) {
        loop {
            // ORDERING: Release pairs with the Acquire here and in `is_claimed`, for the reason given there.
            let start = self.next.fetch_add(CLAIM, AcqRel);
            if start >= self.pieces.len() {
                return;
            }
            for &Retired { object, destructor } in self.pieces[start..].iter().take(CLAIM) {
                take(Retired { object, destructor });
            }
        }
    }
}
