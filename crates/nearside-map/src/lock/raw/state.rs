//! The word that is an entry's lock.
//!
//! | Bits | Hold |
//! |---|---|
//! | 0 to 8 | The flags below |
//! | 9 to 20 | The *streak*: counted reads since the last write, saturating |
//! | 21 to 41 | The number of counted readers and of key pins |
//! | 42 to 63 | The wrapping sum of the holders of the write lock or the counted read locks |
//!
//! A *stake* is what one lock adds to the word, and subtracts when it is released.

use super::holder::Holder;

/// The write lock is held. A cell that is `GONE` has this flag too.
pub(super) const WRITER: u64 = 1;
/// A thread may be parked, so whoever unblocks it must wake the queue.
pub(super) const PARKED: u64 = 1 << 1;
/// Readers may hold the lock through their slots.
pub(super) const BIASED: u64 = 1 << 2;
/// One writer has taken the bias away, and is waiting for those slots.
pub(super) const REVOKING: u64 = 1 << 3;
/// A writer has waited long, and asks new readers to stay out.
pub(super) const STARVING: u64 = 1 << 4;
/// The writer is changing the key, which may not be pinned.
pub(super) const SEALED: u64 = 1 << 5;
/// The entry has been removed. Its cell may get another.
pub(super) const REMOVED: u64 = 1 << 6;
/// The entry has a key and no value. It is write-locked until it gets one or is removed.
pub(super) const VACANT: u64 = 1 << 7;
/// The entry is in another table: it has been moved from this cell, or is a stray.
pub(super) const AWAY: u64 = 1 << 8;

pub(super) const STREAK_STEP: u64 = 1 << 9;
pub(super) const LONGEST_STREAK: u32 = 0xFFF;
pub(super) const STREAK: u64 = LONGEST_STREAK as u64 * STREAK_STEP;

pub(super) const READER: u64 = 1 << 21;
pub(super) const READERS: u64 = 0x1F_FFFF * READER;
/// The top bit of the count. No reader is added while it is set, so the count cannot overflow.
pub(super) const CROWDED: u64 = 0x10_0000 * READER;

const HOLDER_SHIFT: u32 = u64::BITS - Holder::BITS;

/// The cell has no entry to lock.
pub(super) const GONE: u64 = REMOVED | AWAY;
/// What keeps a writer out.
pub(super) const TAKEN: u64 = WRITER | BIASED | REVOKING | READERS;

#[inline]
pub(super) fn streak(state: u64) -> u32 {
    ((state & STREAK) / STREAK_STEP) as u32
}

#[inline]
pub(super) fn readers(state: u64) -> u64 {
    (state & READERS) / READER
}

/// The holder's part of a stake.
#[inline]
pub(super) fn signature(holder: Holder) -> u64 {
    (holder.get() as u64) << HOLDER_SHIFT
}

/// Whether `holder` took the write lock, or each of the counted read locks.
pub(super) fn is_held_only_by(state: u64, holder: Holder) -> bool {
    let locks = match state & WRITER {
        0 => readers(state),
        _ => 1,
    };
    locks > 0 && state >> HOLDER_SHIFT << HOLDER_SHIFT == signature(holder).wrapping_mul(locks)
}
