//! What the policy keeps for each entry, in whichever of its lists the entry is.
//!
//! Slots lie side by side, so moving an entry never writes to other entries, which readers may be
//! using. A removal leaves a gap; a list squeezes its gaps out once they are a quarter of it.
//!
//! # Invariants
//! - Q1: a slot's entry is alive. Whoever retires one removes it before the list is next read.
//! - Q2: a listed entry's `place` is the list's tag and the entry's position.

use std::ptr::NonNull;

use nearside_numa::raw::prefetch_to_write;
use nearside_rcu::Guard;

use crate::entry::Entry;

const POSITION_BITS: u32 = 30;
pub(super) const POSITION: u32 = (1 << POSITION_BITS) - 1;
/// How many entries a list may hold: with its gaps, positions must stay distinct.
pub(super) const LONGEST: usize = 1 << (POSITION_BITS - 1);
/// Lists this short are not worth tidying.
const SHORT: usize = 8;

/// The tag of the list that holds `entry`.
#[inline]
pub(super) fn tag_of<K, V>(entry: &Entry<K, V>) -> u32 {
    entry.place() >> POSITION_BITS
}

#[inline]
pub(super) fn place(tag: u32, position: u32) -> u32 {
    tag << POSITION_BITS | position & POSITION
}

/// Whether a list of `entries`, with this many slots and this capacity, wastes too much.
#[inline]
pub(super) fn is_untidy(entries: usize, slots: usize, capacity: usize) -> bool {
    capacity > 2 * entries + SHORT || 3 * slots > 4 * entries + 3 * SHORT
}

/// The capacity to keep after tidying.
pub(super) fn tidy_capacity(entries: usize) -> usize {
    entries + entries / 2 + SHORT / 2
}

/// How much capacity to add to a list that is full.
pub(super) fn growth(slots: usize) -> usize {
    slots / 4 + SHORT / 2
}

/// What the policy remembers about an entry: a stamp of 30 bits, above two of credit.
#[derive(Clone, Copy, Debug)]
pub(super) struct Note(u32);

impl Note {
    pub(super) const MOST_CREDIT: u32 = 3;

    #[inline]
    pub(super) fn new(stamp: u32, credit: u32) -> Self {
        Self(stamp << 2 | credit.min(Self::MOST_CREDIT))
    }

    /// How long before `now` the entry was last known to be in use, in the shard's admissions.
    #[inline]
    pub(super) fn age(self, now: u32) -> u32 {
        now.wrapping_sub(self.0 >> 2) & u32::MAX >> 2
    }

    /// How many more turns of the clock it survives without a hit.
    #[inline]
    pub(super) fn credit(self) -> u32 {
        self.0 & Self::MOST_CREDIT
    }

    #[inline]
    pub(super) fn spend_credit(self) -> Option<Self> {
        (self.credit() > 0).then(|| Self(self.0 - 1))
    }
}

/// The bits of a hash that say where its ghost goes, so that the place can be fetched while the
/// entry itself is still on its way. They are not the top bits, which are alike across a shard.
#[derive(Clone, Copy, Debug)]
pub(super) struct Address(u32);

impl Address {
    #[inline]
    pub(super) fn of(hash: u64) -> Self {
        Self((hash >> 16) as u32)
    }

    #[inline]
    pub(super) fn bits(self) -> u32 {
        self.0
    }
}

pub(super) struct Slot<K, V> {
    entry: Option<NonNull<Entry<K, V>>>,
    pub(super) note: Note,
    address: Address,
}

// SAFETY: the pointer stands for a shared reference to an entry.
unsafe impl<K: Sync, V: Sync> Send for Slot<K, V> {}

impl<K, V> Slot<K, V> {
    /// The most that a list takes for each entry, with its gaps and its spare capacity.
    pub(super) const BYTES_PER_ENTRY: usize = 2 * size_of::<Self>();

    /// # Safety
    /// The caller keeps Q1 for `entry`.
    #[inline(always)]
    pub(super) unsafe fn new(entry: &Entry<K, V>, note: Note) -> Self {
        Self {
            entry: Some(entry.into()),
            note,
            address: Address::of(entry.hash),
        }
    }

    /// A gap that remembers a number.
    #[inline(always)]
    pub(super) fn gap(link: u32) -> Self {
        Self {
            entry: None,
            note: Note(link),
            address: Address(0),
        }
    }

    #[inline(always)]
    pub(super) fn link(&self) -> u32 {
        self.note.0
    }

    #[inline(always)]
    pub(super) fn is_gap(&self) -> bool {
        self.entry.is_none()
    }

    #[inline(always)]
    pub(super) fn holds(&self, entry: &Entry<K, V>) -> bool {
        self.entry == Some(entry.into())
    }

    #[inline(always)]
    pub(super) fn entry<'g>(&self, _: &'g Guard) -> Option<&'g Entry<K, V>> {
        // SAFETY: not retired yet (Q1), so the guard keeps it.
        self.entry.map(|entry| unsafe { entry.as_ref() })
    }

    /// Keeps Q2 for a slot that has moved.
    #[inline(always)]
    pub(super) fn set_place(&self, place: u32) {
        if let Some(entry) = self.entry {
            // SAFETY: Q1.
            unsafe { entry.as_ref() }.set_place(place);
        }
    }

    /// Starts to fetch the part of the entry that eviction needs, and returns its address.
    #[inline(always)]
    pub(super) fn prefetch(&self) -> Address {
        if let Some(entry) = self.entry {
            prefetch_to_write(entry.as_ptr());
            prefetch_to_write(entry.as_ptr().wrapping_byte_add(Entry::<K, V>::HEADER - 1));
        }
        self.address
    }
}
