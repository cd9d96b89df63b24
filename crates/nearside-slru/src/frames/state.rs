//! The word that holds a frame's flags and counts.

/// The frame is in the table, under its page.
pub(super) const MAPPED: u64 = 1;
/// A thread has the exclusive latch, or an eviction is looking for announced readers.
pub(super) const EXCLUSIVE: u64 = 1 << 1;
/// The exclusive latch is held for a read from the store.
pub(super) const LOADING: u64 = 1 << 2;
/// The exclusive latch is held to take the frame from its page, so no pin may begin.
pub(super) const LEAVING: u64 = 1 << 3;
/// A writer waits for the readers to leave, and goes before new ones.
pub(super) const WAITING: u64 = 1 << 4;
/// A reader waits for the others to leave, and goes before a `WAITING` writer.
pub(super) const UPGRADING: u64 = 1 << 5;
/// Whoever waits lets new readers in for a moment.
pub(super) const YIELDING: u64 = 1 << 6;
/// The page has changed since the last write-back copied it.
pub(super) const DIRTY: u64 = 1 << 7;
/// A copy of the page is on its way to the store.
pub(super) const SAVING: u64 = 1 << 8;
/// The page's writer panicked, so it may be half changed.
pub(super) const POISONED: u64 = 1 << 9;
/// The page must not be evicted.
pub(super) const KEPT: u64 = 1 << 10;
/// Readers may announce themselves instead of being counted.
pub(super) const BIASED: u64 = 1 << 11;
/// A thread may be asleep until a flag changes.
pub(super) const PARKED: u64 = 1 << 12;
/// One in the field that counts reads since the last exclusive latch, until `BIASED` is set.
pub(super) const STREAK: u64 = 1 << 13;
pub(super) const STREAKS: u64 = READER - STREAK;
/// One in the field that counts readers.
pub(super) const READER: u64 = 1 << 20;
pub(super) const READERS: u64 = PIN - READER;
/// One in the field that counts pins.
pub(super) const PIN: u64 = 1 << 42;
pub(super) const PINS: u64 = HIT - PIN;
/// One in the field that counts hits along with their latch, to spare them a second atomic
/// operation. It wraps, and whoever wraps it adds `HITS_IN_A_WRAP` to a counter of its CPU.
pub(super) const HIT: u64 = 1 << 58;
pub(super) const HITS_IN_A_WRAP: u64 = 1 << 6;

/// Somebody has the exclusive latch, or is next to get it.
pub(super) const WRITER: u64 = EXCLUSIVE | WAITING | UPGRADING;

/// A frame's flags at one moment.
#[derive(Clone, Copy)]
pub(crate) struct State(pub(super) u64);

impl State {
    pub(crate) fn is_mapped(self) -> bool {
        self.0 & MAPPED != 0
    }

    /// Whether the page stays in its frame however long nobody uses it.
    pub(crate) fn is_stuck(self) -> bool {
        self.0 & (KEPT | PINS | POISONED) != 0
    }

    pub(crate) fn is_kept(self) -> bool {
        self.0 & KEPT != 0
    }

    pub(crate) fn is_poisoned(self) -> bool {
        self.0 & POISONED != 0
    }

    /// Whether the page has changes that the store has not taken yet.
    pub(crate) fn is_unsaved(self) -> bool {
        self.0 & (DIRTY | SAVING) != 0
    }

    pub(crate) fn is_in_io(self) -> bool {
        self.0 & (LOADING | SAVING) != 0
    }
}
