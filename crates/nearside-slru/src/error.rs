//! What can go wrong.

use std::io;

use nearside_numa::PlacementError;

/// Why a call on a pool failed.
///
/// A message includes its cause, which for a file store names the file. So that a report gives the
/// cause once, [`source`](std::error::Error::source) does not repeat it: it is in the variant's
/// field, and in [`io_error`](Self::io_error).
// `r#source` is how thiserror is told that a field is not to be reported again.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant describes its fields")]
pub enum Error {
    /// The store could not read `page`. Nothing was cached. See [`Error::is_not_found`] and
    /// [`Error::is_damaged`].
    #[error("could not read page {page}: {source}")]
    #[non_exhaustive]
    Read { page: u64, r#source: io::Error },
    /// The store could not write `page`, which stays dirty.
    #[error("could not write page {page}: {source}")]
    #[non_exhaustive]
    Write { page: u64, r#source: io::Error },
    /// The [`before_write`](crate::Builder::before_write) hook failed for `page` and its log
    /// position `lsn`. The page was not written and stays dirty.
    #[error("could not flush the log to {lsn} before writing page {page}: {source}")]
    #[non_exhaustive]
    Hook {
        page: u64,
        lsn: u64,
        r#source: io::Error,
    },
    /// The store would never accept `page`, for instance because it is read-only. The page was
    /// not changed.
    #[error("page {page} cannot be changed: {source}")]
    #[non_exhaustive]
    NotWritable { page: u64, r#source: io::Error },
    /// The store could not make its writes durable. Every later checkpoint fails too, unless the
    /// store is a file store that has lost nothing, as when it lacked a descriptor or room.
    #[error("could not sync the store: {source}")]
    #[non_exhaustive]
    Sync { r#source: io::Error },
    /// An earlier sync failed with the message `cause`, so written pages may have been lost.
    #[error("an earlier sync failed, so written pages may be lost: {cause}")]
    #[non_exhaustive]
    SyncFailedEarlier { cause: String },
    /// The store could not remove the pages below `cutoff`, or does not support truncation.
    #[error("could not truncate below page {cutoff}: {source}")]
    #[non_exhaustive]
    Truncate { cutoff: u64, r#source: io::Error },
    /// Truncating below `cutoff` would remove `page`, which is kept resident. Nothing was removed.
    #[error("cannot truncate below page {cutoff}: page {page} is kept resident")]
    #[non_exhaustive]
    KeptResident { page: u64, cutoff: u64 },
    /// `page` is below `cutoff`, where the pool was truncated.
    #[error("page {page} is gone: the pool was truncated below page {cutoff}")]
    #[non_exhaustive]
    Truncated { page: u64, cutoff: u64 },
    /// The store could not remove a relation's pages from `first` on, or a checkpoint found that
    /// [their removal](crate::Pool::truncate_relation) had failed and not been repeated.
    #[error("could not remove the pages from {first} on: {source}")]
    #[non_exhaustive]
    Remove { first: u64, r#source: io::Error },
    /// A panic dropped the exclusive guard on `page`, which may be half changed. See
    /// [`Pool::accept_poisoned`](crate::Pool::accept_poisoned).
    #[error("page {page} may be half changed: its writer panicked")]
    #[non_exhaustive]
    Poisoned { page: u64 },
    /// Another thread was upgrading its guard on `page` already, and waiting for ours.
    #[error("another thread is upgrading its guard on page {page}")]
    #[non_exhaustive]
    UpgradeConflict { page: u64 },
    /// The store could not list its pages, or does not support that.
    #[error("could not list the store's pages: {source}")]
    #[non_exhaustive]
    List { r#source: io::Error },
    /// None of the pool's `frames` came free for `page` within
    /// [`frame_timeout`](crate::Builder::frame_timeout).
    #[error("no frame for page {page}: all {frames} frames are in use")]
    #[non_exhaustive]
    NoFreeFrame { page: u64, frames: usize },
    /// A guard or pin on `page` was held for longer than
    /// [`guard_timeout`](crate::Builder::guard_timeout).
    #[error("timed out waiting for a guard on page {page} to be dropped")]
    #[non_exhaustive]
    TimedOut { page: u64 },
    /// The call would wait for ever, because the calling thread holds a guard on `page`.
    #[error("page {page} is held by the calling thread, which would wait for itself")]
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

    /// Whether a read failed because the store has the page, but not whole: it fails its checksum,
    /// is cut short, or is lost. Creating the page replaces it.
    pub fn is_damaged(&self) -> bool {
        use io::ErrorKind::{InvalidData, UnexpectedEof};
        matches!(self, Self::Read { source, .. } if matches!(source.kind(), InvalidData | UnexpectedEof))
    }

    /// Whether a `try_` call declined to block.
    pub fn is_would_block(&self) -> bool {
        matches!(self, Self::WouldBlock { .. })
    }

    /// What the store or the hook reported, if one of them failed.
    pub fn io_error(&self) -> Option<&io::Error> {
        match self {
            Self::Read { source, .. }
            | Self::Write { source, .. }
            | Self::Hook { source, .. }
            | Self::NotWritable { source, .. }
            | Self::Sync { source }
            | Self::Truncate { source, .. }
            | Self::Remove { source, .. }
            | Self::List { source } => Some(source),
            _ => None,
        }
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        use io::ErrorKind as Kind;
        let kind = match &error {
            Error::KeptResident { .. } | Error::NoFreeFrame { .. } => Kind::ResourceBusy,
            Error::Truncated { .. } => Kind::NotFound,
            Error::TimedOut { .. } => Kind::TimedOut,
            Error::Deadlock { .. } | Error::UpgradeConflict { .. } => Kind::Deadlock,
            Error::WouldBlock { .. } => Kind::WouldBlock,
            Error::OutOfBounds { .. } | Error::WordOutOfBounds { .. } => Kind::InvalidInput,
            Error::Poisoned { .. } => Kind::InvalidData,
            error => error.io_error().map_or(Kind::Other, Self::kind),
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
    /// The store refused the page size, or could not record it or compute its checksums.
    #[error("the store cannot serve this pool: {message}")]
    #[non_exhaustive]
    Store {
        /// The kind of the store's error.
        kind: io::ErrorKind,
        /// Its message.
        message: String,
    },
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
