//! What one thread keeps for one container.

use std::cell::Cell;

use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::unmodelled::AtomicUsize;

use super::overflow::Overflow;
use super::ring::Ring;
use crate::fence::Ticket;

/// When some garbage was unlinked at the latest, on each of the two clocks that guards show.
#[derive(Clone, Copy)]
#[cfg_attr(loom, derive(Default))]
pub(super) struct Stamp {
    /// Views that show this epoch of the container's, or an earlier one, may have seen it.
    pub(super) epoch: u64,
    /// So may process-wide guards, until this period ends. It is 0 if they cannot.
    pub(super) period: u64,
}

/// The part of a ring that waits for a fence and for the views of its time to close.
#[derive(Clone, Copy)]
pub(super) struct Sealed {
    pub(super) end: u64,
    pub(super) stamp: Stamp,
    pub(super) ticket: Ticket,
}

#[derive(Default)]
#[repr(C)]
pub(super) struct Bag {
    pub(super) ring: Ring,
    /// How many entries this thread has added to the container, less those that it has removed, wrapping.
    pub(super) len: AtomicUsize,

    // The cells are the owner's.
    /// The bag is in its store's active set.
    pub(super) is_active: nearside_sync::cell::Cell<bool>,
    /// The weight of what has been pushed since the last seal, and how much calls for a look at it.
    pub(super) unsealed: Cell<usize>,
    pub(super) checkpoint: Cell<usize>,
    /// Values have been pushed that the store's pace has not been charged for.
    pub(super) uncharged: Cell<usize>,
    pub(super) sealed: Cell<Option<Sealed>>,

    /// How much of `len` the store's size includes.
    reported: AtomicUsize,
    pub(super) overflow: Overflow,
}

// SAFETY: the cells, and the producer's sides of the ring and the overflow, are used only by the owner
// of the thread record with the bag's index. The garbage may be dropped on any thread.
unsafe impl Sync for Bag {}
// SAFETY: as above.
unsafe impl Send for Bag {}

impl Bag {
    /// The change of `len` since the last call, wrapping.
    pub(super) fn report(&self) -> usize {
        let len = self.len.load(Relaxed);
        match self.reported.load(Relaxed) == len {
            true => 0,
            false => len.wrapping_sub(self.reported.swap(len, Relaxed)),
        }
    }
}
