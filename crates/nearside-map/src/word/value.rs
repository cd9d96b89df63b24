//! The word that holds a value, and the states that it must also express.
//!
//! A word whose top byte is not `RESERVED` is the value itself. One in 256 bit patterns is
//! reserved, none of them a small integer of either sign or an ordinary float. The rest of such
//! a word is a payload, a kind, and the flag `FROZEN`:
//!
//! | Kind | Payload | Meaning |
//! |---|---|---|
//! | `VACANT` | Which of three | The slot is unused, is being given its key, or has been freed |
//! | `CLAIM` | A nonce | The key is being inserted |
//! | `BOXED` | An address | A value that is itself in the reserved range. The word owns the box |
//! | `PARKED` | An address | An ordinary value, in a shard that is being rebuilt |
//!
//! An ordinary value has no bit to spare for freezing, so it is first copied to a cell that lives
//! as long as the shard.

use std::ptr::{self, NonNull};

use nearside_numa::raw::{Home, NodeBox};
use nearside_sync::atomic::{AtomicU64, Ordering};

const RESERVED: u64 = 0xF9 << 56;
const FROZEN: u64 = 1;
const KIND: u64 = 6;
const VACANT: u64 = 0;
const CLAIM: u64 = 2;
const BOXED: u64 = 4;
const PARKED: u64 = 6;
const PAYLOAD: u64 = (1 << 56) - 8;

/// Fits an address into a payload. No system gives out more than 48 bits unasked, but some
/// allocators put a tag in the top byte, which moves down by one.
fn pack(address: u64) -> u64 {
    assert!(
        address & (0xFF << 48 | 7) == 0,
        "an address has more than 48 bits and a tag"
    );
    (address >> 56) << 48 | address & PAYLOAD
}

fn unpack(payload: u64) -> u64 {
    (payload >> 48) << 56 | payload & ((1 << 48) - 1)
}

/// The second word of a slot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stored(pub(super) u64);

impl Stored {
    pub(super) const UNUSED: Self = Self(RESERVED | VACANT);
    pub(super) const AWAITS_KEY: Self = Self(RESERVED | VACANT | 8);
    pub(super) const FREED: Self = Self(RESERVED | VACANT | 16);

    #[inline(always)]
    pub(super) fn claim(nonce: u64) -> Self {
        Self(RESERVED | CLAIM | nonce << 3 & PAYLOAD)
    }

    /// Encodes a value. The caller owns the box, if it takes one.
    #[inline]
    pub(super) fn new(value: u64, home: impl FnOnce() -> Home) -> Self {
        match Self(value).is_inline() {
            true => Self(value),
            false => Self::boxed(value, home()),
        }
    }

    #[cold]
    fn boxed(value: u64, home: Home) -> Self {
        Self::at(NodeBox::new(AtomicU64::new(value), home).into_raw(), BOXED)
    }

    #[inline]
    fn at(cell: NonNull<AtomicU64>, kind: u64) -> Self {
        Self(RESERVED | kind | pack(cell.as_ptr().expose_provenance() as u64))
    }

    #[inline(always)]
    pub(super) fn is_inline(self) -> bool {
        self.0 >> 56 != RESERVED >> 56
    }

    #[inline]
    fn is(self, kind: u64) -> bool {
        !self.is_inline() && self.0 & KIND == kind
    }

    #[inline]
    pub(super) fn is_frozen(self) -> bool {
        !self.is_inline() && self.0 & FROZEN != 0
    }

    #[inline]
    pub(super) fn is_claim(self) -> bool {
        self.is(CLAIM)
    }

    #[inline]
    pub(super) fn is_freed(self) -> bool {
        self.0 & !FROZEN == Self::FREED.0
    }

    /// Whether it stands for a value.
    #[inline]
    pub(super) fn is_live(self) -> bool {
        self.is_inline() | (self.0 & BOXED != 0)
    }

    /// The box or cell. There must be one.
    #[inline]
    fn cell(self) -> NonNull<AtomicU64> {
        let cell = ptr::with_exposed_provenance_mut(unpack(self.0 & PAYLOAD) as usize);
        NonNull::new(cell).expect("it has an address")
    }

    /// The box, if there is one.
    #[inline]
    pub(super) fn as_box(self) -> Option<NonNull<()>> {
        self.is(BOXED).then(|| self.cell().cast())
    }

    /// The value of a word that is live.
    ///
    /// # Safety
    /// Its shard is allocated, and so is its box if it has one.
    #[inline]
    pub(super) unsafe fn value(self) -> u64 {
        match self.is_inline() {
            true => self.0,
            // SAFETY: the caller keeps it, and it is never written again once it is published.
            false => unsafe { self.cell().as_ref() }.load(Ordering::Relaxed),
        }
    }

    /// The frozen form of this word.
    ///
    /// # Safety
    /// `cell` is the caller's to write.
    #[inline]
    pub(super) unsafe fn frozen(self, cell: NonNull<AtomicU64>) -> Self {
        // SAFETY: the caller owns it.
        unsafe { cell.write(AtomicU64::new(self.0)) };
        let word = std::hint::select_unpredictable(self.is_inline(), Self::at(cell, PARKED), self);
        Self(word.0 | FROZEN)
    }

    /// What a successor should hold for a word that is live.
    ///
    /// # Safety
    /// Its shard is allocated.
    #[inline]
    pub(super) unsafe fn thawed(self) -> Self {
        match self.is(BOXED) {
            true => Self(self.0 & !FROZEN),
            // SAFETY: the caller keeps the shard, and there is no box.
            false => Self(unsafe { self.value() }),
        }
    }
}

/// # Safety
/// `cell` came from [`Stored::as_box`], and nobody can reach it any more.
pub(super) unsafe fn free_box(cell: *mut ()) {
    // SAFETY: `boxed` made it, and the caller owns it.
    drop(unsafe { NodeBox::from_raw(NonNull::new_unchecked(cell.cast::<AtomicU64>())) });
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn an_address_keeps_the_tag_in_its_top_byte() {
        for tag in 0..=0xFF {
            for address in [8, 0x7FFF_1234_5678, 0xFFFF_FFFF_FFF8].map(|it| tag << 56 | it) {
                let word = Stored(RESERVED | BOXED | pack(address));
                assert!(word.is(BOXED) && word.is_live() && !word.is_frozen());
                assert_eq!(unpack(word.0 & PAYLOAD), address);
            }
        }
    }
}
