//! What can go wrong.

use std::io;

use nearside_numa::PlacementError;

/// Why a call on a pool failed.
///
/// Messages include their cause, which for a [`SegmentStore`](crate::SegmentStore) names the file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Error {
    /// The store could not read `page`. Nothing was cached. See [`Error::is_not_found`].
    #[error("could not read page {page}: {source}")]
    #[non_exhaustive]
    Read { page: u64, source: io::Error },
    /// The store could not write `page`, which stays dirty.
    #[error("could not write page {page}: {source}")]
    #[non_exhaustive]
    Write { page: u64, source: io::Error },
    /// The [`before_write`](crate::Builder::before_write) hook failed for `page` and its log
    /// position `lsn`. The page was not written and stays dirty.
    #[error("could not flush the log to {lsn} before writing page {page}: {source}")]
    #[non_exhaustive]
    Hook {
        page: u64,
        lsn: u64,
        source: io::Error,
    },
    /// The store would never accept `page`, for instance because it is read-only. The page was
    /// not changed.
    #[error("page {page} cannot be changed: {source}")]
    #[non_exhaustive]
    NotWritable { page: u64, source: io::Error },
    /// The store could not make its writes durable. Every later checkpoint fails too.
    #[error("could not sync the store: {source}")]
    #[non_exhaustive]
    Sync { source: io::Error },
    /// An earlier sync failed with the message `cause`, so written pages may have been lost.
    #[error("an earlier sync failed, so written pages may be lost: {cause}")]
    #[non_exhaustive]
    SyncFailedEarlier { cause: String },
    /// The store could not remove the pages below `cutoff`, or does not support truncation.
    #[error("could not truncate below page {cutoff}: {source}")]
    #[non_exhaustive]
    Truncate { cutoff: u64, source: io::Error },
    /// Truncating below `cutoff` would remove `page`, which is kept resident. Nothing was removed.
    #[error("cannot truncate below page {cutoff}: page {page} is kept resident")]
    #[non_exhaustive]
    KeptResident { page: u64, cutoff: u64 },
    /// `page` is below `cutoff`, where the pool was truncated.
    #[error("page {page} is gone: the pool was truncated below page {cutoff}")]
    #[non_exhaustive]
    Truncated { page: u64, cutoff: u64 },
    /// The store could not list its pages, or does not support that.
    #[error("could not list the store's pages: {source}")]
    #[non_exhaustive]
    List { source: io::Error },
    /// None of the pool's `frames` came free for `page` within
    /// [`frame_timeout`](crate::Builder::frame_timeout).
    #[error("no frame for page {page}: all {frames} frames are in use")]
    #[non_exhaustive]
    NoFreeFrame { page: u64, frames: usize },
    /// A guard on `page` was held for longer than
    /// [`guard_timeout`](crate::Builder::guard_timeout).
    #[error("timed out waiting for a guard on page {page} to be dropped")]
    #[non_exhaustive]
    TimedOut { page: u64 },
    /// The call would wait for ever, because the calling thread holds `page` exclusively.
    #[error("page {page} is held exclusively by the calling thread")]
    #[non_exhaustive]
    Deadlock { page: u64 },
    /// A `try_` call would have had to do I/O or wait for `page`.
    #[error("page {page} is not available without blocking")]
    #[non_exhaustive]
    WouldBlock { page: u64 },
    /// The `len` bytes at `offset` do not fit in `page`, which has `page_size` bytes.
    #[error("{len} bytes at offset {offset} are outside page {page}, which has {page_size} bytes")]
    #[non_exhaustive]
    OutOfBounds {
        page: u64,
        offset: usize,
        len: usize,
        page_size: usize,
    },
    /// There is no word `index` in `page`, which has `words` of them.
    #[error("word {index} is outside page {page}, which has {words} words")]
    #[non_exhaustive]
    WordOutOfBounds {
        page: u64,
        index: usize,
        words: usize,
    },
}

impl Error {
    /// Whether a read failed because the store has no such page.
    pub fn is_not_found(&self) -> bool {
        matches!(self, Self::Read { source, .. } if source.kind() == io::ErrorKind::NotFound)
    }

    /// Whether a `try_` call declined to block.
    pub fn is_would_block(&self) -> bool {
        matches!(self, Self::WouldBlock { .. })
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        use io::ErrorKind as Kind;
        let kind = match &error {
            Error::Read { source, .. }
            | Error::Write { source, .. }
            | Error::Hook { source, .. }
            | Error::NotWritable { source, .. }
            | Error::Sync { source }
            | Error::Truncate { source, .. }
            | Error::List { source } => source.kind(),
            Error::SyncFailedEarlier { .. } => Kind::Other,
            Error::KeptResident { .. } | Error::NoFreeFrame { .. } => Kind::ResourceBusy,
            Error::Truncated { .. } => Kind::NotFound,
            Error::TimedOut { .. } => Kind::TimedOut,
            Error::Deadlock { .. } => Kind::Deadlock,
            Error::WouldBlock { .. } => Kind::WouldBlock,
            Error::OutOfBounds { .. } | Error::WordOutOfBounds { .. } => Kind::InvalidInput,
        };
        Self::new(kind, error)
    }
}

/// Why a pool could not be built.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// The number of frames is out of range.
    #[error("a pool has from 4 to 2^28 frames, not {0}")]
    Frames(usize),
    /// The page size is out of range or not a multiple of 8.
    #[error("a page has a multiple of 8 bytes, from 8 to 2^30, not {0}")]
    PageSize(usize),
    /// The machine cannot give the placement.
    #[error(transparent)]
    Placement(#[from] PlacementError),
    /// The memory could not be allocated.
    #[error("could not allocate {frames} frames of {page_size} bytes")]
    #[non_exhaustive]
    OutOfMemory {
        /// The number of frames asked for.
        frames: usize,
        /// The size of each.
        page_size: usize,
    },
}
