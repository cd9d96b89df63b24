//! The word that holds a value, and the states that it must also express.
//!
//! A word whose top byte is not `RESERVED` is the value itself. One in 256 bit patterns is
//! reserved, none of them a small integer of either sign or an ordinary float. The rest of such
//! a word is an address and flags:
//!
//! | Address | Flags | Meaning |
//! |---|---|---|
//! | null | | No value yet |
//! | null | `EMPTIED` | No value any more |
//! | a box | | A value that is itself in the reserved range. The word owns the box |
//! | any of those | `FROZEN` | The same, in a shard that is being rebuilt. The successor gets the box |
//! | a cell | `FROZEN`, `PARKED` | An ordinary value, in a shard that is being rebuilt |
//!
//! An ordinary value has no bit to spare for freezing, so it is first copied to a cell that lives
//! as long as the shard.

use std::alloc::{Layout, handle_alloc_error};
use std::ptr::{self, NonNull};

use nearside_numa::raw::{self, Home};
use nearside_rcu::Guard;
use nearside_sync::atomic::{AtomicU64, Ordering};

use crate::hint::cold;

const RESERVED: u64 = 0xF9;
const FROZEN: u64 = 1;
const PARKED: u64 = 2;
const EMPTIED: u64 = 4;
const ADDRESS: u64 = (1 << 56) - 8;

const BOX: Layout = Layout::new::<AtomicU64>();

/// The contents of a [`ValueWord`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Stored(u64);

impl Stored {
    const ABSENT: Self = Self(RESERVED << 56);
    pub(super) const REMOVED: Self = Self(Self::ABSENT.0 | EMPTIED);

    /// Encodes a value. The caller owns the box, if it takes one.
    #[inline(always)]
    pub(super) fn new(value: u64, home: impl FnOnce() -> Home) -> Self {
        if Self(value).is_inline() {
            Self(value)
        } else {
            Self::boxed(value, home())
        }
    }

    #[cold]
    fn boxed(value: u64, home: Home) -> Self {
        let cell = raw::alloc(BOX, home)
            .unwrap_or_else(|| handle_alloc_error(BOX))
            .cast();
        // SAFETY: it was allocated for this type.
        unsafe { Self::written(cell, value) }
    }

    /// Writes `value` to `cell` and refers to it.
    ///
    /// # Safety
    /// The caller may write the cell.
    unsafe fn written(cell: NonNull<AtomicU64>, value: u64) -> Self {
        let address = cell.as_ptr().expose_provenance() as u64;
        assert!(address & !ADDRESS == 0, "addresses must fit 56 bits");
        // SAFETY: the caller's promise.
        unsafe { cell.write(AtomicU64::new(value)) };
        Self(Self::ABSENT.0 | address)
    }

    #[inline(always)]
    fn is_inline(self) -> bool {
        self.0 >> 56 != RESERVED
    }

    #[inline(always)]
    pub(super) fn is_frozen(self) -> bool {
        !self.is_inline() && self.0 & FROZEN != 0
    }

    #[inline(always)]
    pub(super) fn is_removed(self) -> bool {
        self.0 & !FROZEN == Self::REMOVED.0
    }

    #[inline(always)]
    fn cell(self) -> Option<NonNull<AtomicU64>> {
        let address = if self.is_inline() {
            0
        } else {
            self.0 & ADDRESS
        };
        NonNull::new(ptr::with_exposed_provenance_mut(address as usize))
    }

    /// # Safety
    /// The box or cell, if any, is still allocated: this was loaded inside a guard that is still
    /// open, or the caller owns the map.
    #[inline(always)]
    pub(super) unsafe fn value(self) -> Option<u64> {
        if self.is_inline() {
            return Some(self.0);
        }
        cold();
        // SAFETY: the caller's promise. It is never written again once it is published.
        self.cell()
            .map(|cell| unsafe { cell.as_ref() }.load(Ordering::Relaxed))
    }

    /// What a successor should hold for this, or `None` if there is no value.
    ///
    /// # Safety
    /// As for [`value`](Self::value).
    #[inline]
    pub(super) unsafe fn thawed(self) -> Option<Self> {
        match self.0 {
            _ if self.is_inline() => Some(self),
            // SAFETY: the caller's promise.
            word if word & PARKED != 0 => unsafe { self.value() }.map(Self),
            word => self.cell().map(|_| Self(word & !FROZEN)),
        }
    }

    /// Frees the box, if there is one.
    ///
    /// # Safety
    /// This is not frozen, and nobody can reach the box.
    #[inline(always)]
    pub(super) unsafe fn free(self) {
        if let Some(cell) = self.cell() {
            // SAFETY: the caller's promise; `boxed` allocated it.
            unsafe { raw::free(cell.cast(), BOX) };
        }
    }

    /// Frees the box, if there is one, when readers are done with it.
    ///
    /// # Safety
    /// The caller's exchange has just taken this out of the map.
    #[inline(always)]
    pub(super) unsafe fn retire(self, guard: &Guard) {
        unsafe fn free(cell: *mut ()) {
            // SAFETY: `boxed` allocated it, and its grace period has ended.
            unsafe { raw::free(NonNull::new_unchecked(cell).cast(), BOX) };
        }
        if let Some(cell) = self.cell() {
            cold();
            // SAFETY: the caller's promise; no predecessor of the shard is reachable (D2).
            unsafe { nearside_rcu::raw::retire(guard, cell.as_ptr().cast(), free, BOX.size()) };
        }
    }
}

/// The place of one key's value.
pub(super) struct ValueWord(AtomicU64);

impl ValueWord {
    pub(super) fn absent() -> Self {
        Self(AtomicU64::new(Stored::ABSENT.0))
    }

    #[inline(always)]
    pub(super) fn load(&self) -> Stored {
        // ORDERING: Acquire pairs with the Release in `exchange`: we see the slot's key, the box
        // or cell, and what the writer did before.
        Stored(self.0.load(Ordering::Acquire))
    }

    #[inline(always)]
    pub(super) fn exchange(&self, old: Stored, new: Stored) -> bool {
        // ORDERING: Release pairs with the Acquire in `load`. Acquire pairs with the last
        // exchange, which may have stored the same word again since the caller's `load`.
        self.0
            .compare_exchange(old.0, new.0, Ordering::AcqRel, Ordering::Relaxed)
            .is_ok()
    }

    /// Sets a word that is not shared yet.
    #[inline]
    pub(super) fn initialise(&self, stored: Stored) {
        self.0.store(stored.0, Ordering::Relaxed);
    }

    /// Makes every later exchange fail, and returns the last contents.
    ///
    /// # Safety
    /// `cell` is the caller's to write, lives as long as the shard, and is passed to no other call.
    #[inline]
    pub(super) unsafe fn freeze(&self, cell: NonNull<AtomicU64>) -> Stored {
        loop {
            let seen = self.load();
            let frozen = if seen.is_inline() {
                // SAFETY: the caller's promise; a failed exchange has not published the cell.
                let parked = unsafe { Stored::written(cell, seen.0) };
                Stored(parked.0 | FROZEN | PARKED)
            } else {
                Stored(seen.0 | FROZEN)
            };
            if seen == frozen || self.exchange(seen, frozen) {
                return seen;
            }
        }
    }
}
