//! A status, and where its two bits are.

use std::fmt;

/// Ids below this are not in the log: 0 reads as aborted, and 1 and 2 as committed.
pub(crate) const FIRST_ID: u64 = 3;
/// Leaves room to add to an id without overflow.
pub(crate) const LAST_ID: u64 = (1 << 63) - 1;

/// Under loom every word of a page is a modelled atomic, so pages are tiny.
pub(crate) const PAGE_BYTES: usize = if cfg!(loom) { 16 } else { 8192 };
pub(crate) const IDS_PER_PAGE: u64 = PAGE_BYTES as u64 * 4;
pub(crate) const PAGES_PER_SEGMENT: u64 = 32;
pub(crate) const IDS_PER_WORD: u64 = 32;

/// What the commit log records about a transaction.
///
/// These are all the values that two bits can take, so there will be no more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Status {
    /// Nothing is recorded: it is running, has not begun, or was cut short by a crash.
    InProgress = 0,
    /// It has committed. This is final.
    Committed = 1,
    /// It has aborted. This is final.
    Aborted = 2,
    /// It is a subtransaction that commits if its root does.
    SubCommitted = 3,
}

#[inline]
fn shift(id: u64) -> u64 {
    id % IDS_PER_WORD * 2
}

impl Status {
    /// Whether the status can never change again.
    pub fn is_final(self) -> bool {
        matches!(self, Self::Committed | Self::Aborted)
    }

    /// The status of an id below [`FIRST_ID`].
    pub(crate) fn of_special(id: u64) -> Self {
        match id {
            0 => Self::Aborted,
            _ => Self::Committed,
        }
    }

    /// The status of `id` in its word of the log.
    #[inline]
    pub(crate) fn read(word: u64, id: u64) -> Self {
        match word >> shift(id) & 3 {
            0 => Self::InProgress,
            1 => Self::Committed,
            2 => Self::Aborted,
            _ => Self::SubCommitted,
        }
    }

    /// `word`, with this as the status of `id`.
    #[inline]
    pub(crate) fn write(self, word: u64, id: u64) -> u64 {
        word & !(3 << shift(id)) | (self as u64) << shift(id)
    }

    #[inline]
    pub(crate) fn may_become(self, next: Self) -> bool {
        self == next || !(self.is_final() || next == Self::InProgress)
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::InProgress => "in progress",
            Self::Committed => "committed",
            Self::Aborted => "aborted",
            Self::SubCommitted => "sub-committed",
        })
    }
}

/// The page of `id`, and its word there.
#[inline]
pub(crate) fn locate(id: u64) -> (u64, usize) {
    let word = id % IDS_PER_PAGE / IDS_PER_WORD;
    (id / IDS_PER_PAGE, word as usize)
}
