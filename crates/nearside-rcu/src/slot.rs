//! A hazard slot: where a reader shows writers what it is using.
//!
//! | `value` | `table` | The slot is |
//! |---|---|---|
//! | 0 | Anything | Empty |
//! | `CLAIMED` | A table's address, or 0 | A read that has found no value yet |
//! | A [`key`] | A table's address, or anything that is none | A read, or a `Ref` |
//! | A number, shifted over an odd [`Kind`] | A container's id | A view, or an announcement |
//!
//! `flags` has the *token* of the bias that the holder may rely on in its high half. Its low half is
//! zero unless a release has more to do than empty the slot.
//!
//! # Invariants
//! - One claimer: only the owner of the thread record fills a slot, and only one that it has seen
//!   empty. Whichever thread holds it then may change and empty it.
//! - Marks belong to collectors: whoever adds a mark removes it. So a thread that has emptied the
//!   slot still finds the mark afterwards, even if the slot is in use again.

use nearside_sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use nearside_sync::atomic::{AtomicU32, AtomicU64};
use nearside_sync::{const_unless_loom, one_step};

const EMPTY: u64 = 0;
pub(crate) const CLAIMED: u64 = 4;

/// The flag by which a revocation tells the holder to fence when it releases the slot.
const REVOKED: u64 = 1;
/// One unit of the count of marks. Each says that some garbage waits for this slot.
const MARK: u64 = 1 << 8;
const MARKS: u64 = 0xFFFF_FF00;

/// The `lane` of a slot that is in no thread record.
const NO_LANE: u8 = u8::MAX;

/// How a container at address `container` shows the value at `address`, which is a multiple of 4.
///
/// The container is part of the key because one `Arc` can be in two `Rcu`s, and a `Ref` of the one
/// must not delay the other. A container cannot move while it has readers.
#[inline(always)]
pub(crate) fn key(container: usize, address: usize) -> u64 {
    (address as u64).wrapping_add(((container as u64) << 24) + 2)
}

/// The address that [`key`] was given.
pub(crate) fn address_of(container: usize, key: u64) -> usize {
    key.wrapping_sub(self::key(container, 0)) as usize
}

/// Who shows a number instead of an address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A view that stays on its thread and is short, so that `flush` waits for it.
    Local = 1,
    /// One that may be kept as a `Ref` is.
    Owned = 3,
}

impl Kind {
    #[inline]
    pub(crate) fn show(self, number: u64) -> u64 {
        number << 2 | self as u64
    }

    /// The kind and the number in a slot's value, if it has them.
    #[inline]
    pub(crate) fn of(value: u64) -> Option<(Self, u64)> {
        match value & 3 {
            1 => Some((Self::Local, value >> 2)),
            3 => Some((Self::Owned, value >> 2)),
            _ => None,
        }
    }
}

#[repr(C)]
pub struct Slot {
    value: AtomicU64,
    table: AtomicU64,
    flags: AtomicU64,
    /// How many holders share the slot, less one. Only overflow slots are shared.
    clones: AtomicU32,
    /// The index of the slot's thread record, modulo 64.
    lane: u8,
}

impl Slot {
    const_unless_loom! {
        fn new(value: u64, lane: u8) -> Self {
            Self {
                value: AtomicU64::new(value),
                table: AtomicU64::new(0),
                flags: AtomicU64::new(REVOKED),
                clones: AtomicU32::new(0),
                lane,
            }
        }
    }

    pub fn in_record(index: usize) -> Self {
        Self::new(EMPTY, (index % 64) as u8)
    }

    pub(crate) fn in_overflow() -> Self {
        Self::new(EMPTY, NO_LANE)
    }

    /// A slot that nobody will find empty.
    #[cfg(not(loom))]
    pub(crate) const fn unavailable() -> Self {
        Self::new(CLAIMED, NO_LANE)
    }

    /// The bit of the slot's record in a container's mask of readers. Overflow slots have none.
    #[inline]
    pub(crate) fn lane(&self) -> Option<u64> {
        (self.lane != NO_LANE).then(|| 1 << (self.lane % 64))
    }

    #[inline(always)]
    pub(crate) fn value(&self) -> u64 {
        // ORDERING: Acquire pairs with the Release in `set_value`. What the last holder read comes
        // before a collector's drop, and before the next claim and so a scan that sees only that.
        self.value.load(Acquire)
    }

    #[inline(always)]
    pub(crate) fn set_value(&self, value: u64) {
        // ORDERING: Release pairs with the Acquire in `value`.
        self.value.store(value, Release);
    }

    #[inline]
    pub(crate) fn table(&self) -> u64 {
        // ORDERING: Acquire pairs with the Release in `set_table`.
        self.table.load(Acquire)
    }

    #[inline(always)]
    pub(crate) fn set_table(&self, table: u64) {
        // ORDERING: Release pairs with the Acquire in `table`: the reads of the table that was
        // here come before its freeing.
        self.table.store(table, Release);
    }

    #[inline(always)]
    pub(crate) fn is_empty(&self) -> bool {
        self.value() == EMPTY
    }

    #[inline(always)]
    pub fn empty(&self) {
        self.set_value(EMPTY);
    }

    #[inline(always)]
    pub(crate) fn flags(&self) -> u64 {
        one_step(|| self.flags.load(Relaxed))
    }

    /// Whether the slot has been neither revoked nor marked.
    #[inline(always)]
    pub(crate) fn is_undisturbed(&self) -> bool {
        self.flags() as u32 == 0
    }

    /// The token, with whatever makes it invalid.
    #[inline]
    pub(crate) fn token(&self) -> u64 {
        self.flags() & !MARKS
    }

    /// Replaces the token, and forgets a revocation. The caller holds the slot.
    pub fn set_token(&self, token: u64) {
        // ORDERING: Acquire pairs with the Release in `revoke`: we see what was revoked. Release
        // pairs with the Acquire in `mark`: if the last holder skips its fence because of this,
        // a later marker sees that it has left.
        _ = (self.flags).fetch_update(AcqRel, Relaxed, |flags| Some(flags & MARKS | token));
    }

    pub fn revoke(&self) {
        // ORDERING: Release pairs with the Acquire in `set_token`.
        self.flags.fetch_or(REVOKED, Release);
    }

    #[inline]
    pub(crate) fn is_marked(&self) -> bool {
        self.marks() != 0
    }

    #[inline]
    pub(crate) fn marks(&self) -> usize {
        ((self.flags() & MARKS) / MARK) as usize
    }

    /// Adds a mark, unless the slot has so many that another would tell nothing.
    pub fn mark(&self) -> bool {
        let has_room = self.flags() & MARKS < MARKS / 2;
        if has_room {
            // ORDERING: Acquire pairs with the Release in `set_token`.
            self.flags.fetch_add(MARK, Acquire);
        }
        has_room
    }

    pub(crate) fn unmark(&self) {
        self.flags.fetch_sub(MARK, Relaxed);
    }

    /// Adds a holder. The caller is one already.
    pub(crate) fn share(&self) {
        if self.clones.fetch_add(1, Relaxed) > u32::MAX / 2 {
            // Only forgetting clones gets here, and wrapping would free the value.
            std::process::abort();
        }
    }

    /// Removes a holder, and tells whether it was the last.
    #[inline]
    pub(crate) fn unshare(&self) -> bool {
        // ORDERING: Acquire pairs with the decrement below: the reads of the other holders come
        // before we empty the slot.
        if self.clones.load(Acquire) == 0 {
            return true;
        }
        // ORDERING: Release pairs with the Acquire, here or above, of the last holder.
        let was_last = self.clones.fetch_sub(1, AcqRel) == 0;
        if was_last {
            // The others left between our two looks at the count.
            self.clones.store(0, Relaxed);
        }
        was_last
    }
}
