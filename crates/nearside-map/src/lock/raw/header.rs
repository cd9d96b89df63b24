//! The start of a cell: its lock's word, and which entry it has.
//!
//! A lookup may reach a cell after its entry has gone, and even after another has come. So all of
//! a header is atomic, and it stays valid for as long as its table.
//!
//! # Invariants
//! - No lost wake-up: a waiter sets `PARKED` in a word that blocks it, after it has enlisted.
//!   Whoever clears the flag, or unblocks a word that has it, wakes the queue afterwards.
//! - Gone words are still: only its remover and pins change a word that is `GONE`, so its cell can
//!   be started again with a store.
//! - Last touch: after subtracting its stake, a holder uses only the word's address. The table may
//!   have been freed.

use std::ptr;

use nearside_sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use nearside_sync::atomic::{AtomicU32, AtomicU64};

use super::holder::Holder;
use super::state::{
    AWAY, BIASED, GONE, PARKED, REMOVED, REVOKING, SEALED, STREAK, VACANT, WRITER, readers,
    signature,
};
use super::waiter::{GRACE, end_of_round, park, wake};

/// Tells an entry from all others with its shard and tag, wherever it is moved.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Identity {
    /// The part of the hash that chooses the bucket.
    pub(super) position: u32,
    /// Differs among the entries that have one position and tag.
    pub(super) serial: u32,
}

/// What a cell's word starts as.
#[derive(Clone, Copy)]
pub(super) struct Start(u64);

impl Start {
    /// A cell that stands for a stray.
    pub(super) const FORWARDING: Self = Self(WRITER | AWAY);

    /// A new entry, write-locked by `holder`.
    #[inline]
    pub(super) fn vacant(holder: Holder) -> Self {
        Self(WRITER | VACANT | signature(holder))
    }

    #[inline]
    pub(super) fn is_biased(self) -> bool {
        self.0 & BIASED != 0
    }
}

/// All zeros is a valid header, of a cell that has never been used.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Header {
    /// See `state` for its bits, and `rwlock` for the protocol.
    pub(super) word: AtomicU64,
    position: AtomicU32,
    serial: AtomicU32,
}

impl Header {
    #[inline]
    pub(super) fn address(&self) -> usize {
        ptr::from_ref(self).addr()
    }

    #[inline]
    pub(super) fn state(&self) -> u64 {
        // ORDERING: Acquire pairs with the Releases in `start`, `release` and `try_change`:
        // a biased reader sees the last write, a sealing writer that the pins are done, a waiter the
        // serial of a new entry, and whoever finds one removed what its remover did before.
        self.word.load(Acquire)
    }

    /// For a reader that has just filled its slot.
    #[inline]
    pub(super) fn is_still_biased(&self) -> bool {
        // ORDERING: SeqCst pairs with the fence in `Slots::scan`, and acquires as in `state`.
        self.word.load(SeqCst) & BIASED != 0
    }

    #[inline]
    pub(super) fn acquire(&self, seen: u64, new: u64) -> bool {
        // ORDERING: Acquire pairs with the Releases in `start`, `release` and `try_change`.
        let exchange = self.word.compare_exchange(seen, new, Acquire, Relaxed);
        exchange.is_ok()
    }

    #[inline]
    pub(super) fn position(&self) -> u32 {
        self.position.load(Relaxed)
    }

    #[inline]
    pub(super) fn serial(&self) -> u32 {
        self.serial.load(Relaxed)
    }

    #[inline]
    pub(super) fn identity(&self) -> Identity {
        Identity {
            position: self.position(),
            serial: self.serial(),
        }
    }

    /// Opens a cell that has no entry, or whose entry was evicted, once its contents are written.
    #[inline]
    pub(super) fn start(&self, identity: Identity, start: Start) {
        self.position.store(identity.position, Relaxed);
        self.serial.store(identity.serial, Relaxed);
        // ORDERING: Release pairs with the Acquires in `state` and `acquire`.
        self.word.store(start.0, Release);
    }

    /// Turns lookups away so that the entry can be moved, unless its word shows a holder. If it was
    /// biased, the caller must still look for readers, and `start` it again here if there are any.
    #[inline]
    pub(super) fn evict(&self) -> Option<Start> {
        // Whoever is parked on a word without holders is about to be woken.
        let state = self.word.load(Relaxed);
        let is_free = state & !(STREAK | BIASED | PARKED) == 0;
        (is_free && self.acquire(state, WRITER | AWAY)).then_some(Start(state & !PARKED))
    }

    /// Like `evict`, for the map's owner. The locks of forgotten guards move with the entry.
    pub(super) fn evict_by_force(&self) -> Start {
        Start(self.word.swap(WRITER | AWAY, Relaxed))
    }

    #[inline]
    pub(super) fn is_away(&self) -> bool {
        self.word.load(Relaxed) & AWAY != 0
    }

    /// Only the writer, or the owner of the map, gets an answer that lasts.
    #[inline]
    pub(super) fn is_vacant(&self) -> bool {
        self.word.load(Relaxed) & VACANT != 0
    }

    /// Waits for something that no guard of the user's can prolong.
    #[cold]
    pub(super) fn park_while(&self, bits: u64) {
        let blocks = |state| state & bits != 0;
        while blocks(self.state()) {
            let is_ready = || self.passes_or_will_wake(blocks);
            park(self.address(), end_of_round(GRACE), is_ready);
        }
    }

    /// Whether `blocks` lets the word pass. If not, it is marked `PARKED`.
    pub(super) fn passes_or_will_wake(&self, blocks: impl Fn(u64) -> bool) -> bool {
        loop {
            let state = self.state();
            if !blocks(state) {
                return true;
            }
            if state & PARKED != 0 || self.acquire(state, state | PARKED) {
                return false;
            }
        }
    }

    /// Changes the word, unless it is gone, and wakes whoever is parked on it.
    #[inline]
    pub(super) fn change(&self, change: impl Fn(u64) -> u64) {
        self.try_change(|state| (state & GONE == 0).then(|| change(state)));
    }

    #[inline]
    fn try_change(&self, change: impl Fn(u64) -> Option<u64>) {
        let (word, address) = (&self.word, self.address());
        let change = |state| Some(change(state)? & !PARKED);
        // ORDERING: Release pairs with the Acquires in `state` and `acquire`.
        let changed = word.fetch_update(Release, Relaxed, change);
        if changed.is_ok_and(|old| old & PARKED != 0) {
            wake(address);
        }
    }

    /// Subtracts a stake.
    #[inline(always)]
    pub(super) fn release(&self, stake: u64) {
        let must_wake = |state| state & PARKED != 0 && (stake & WRITER != 0 || is_last(state));
        let (word, address) = (&self.word, self.address());
        if must_wake(word.load(Relaxed)) {
            return self.release_and_wake(stake);
        }
        // ORDERING: Release pairs with the Acquires in `state` and `acquire`.
        if must_wake(word.fetch_sub(stake, Release)) {
            // It is too late to clear the flag. The next release will.
            wake(address);
        }
    }

    #[cold]
    fn release_and_wake(&self, stake: u64) {
        self.try_change(|state| Some(state.wrapping_sub(stake)));
    }
}

/// Whether a reader or a pin that leaves this word may unblock someone.
#[inline]
fn is_last(state: u64) -> bool {
    readers(state) == 1 && (state & (WRITER | REVOKING) == 0 || state & (SEALED | REMOVED) != 0)
}
