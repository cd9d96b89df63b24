//! What can go wrong.

use std::io;
use std::path::{Path, PathBuf};

use nearside_slru::{BuildError as PoolBuildError, Error as PoolError};

use crate::status::Status;

/// An error from [`Transactions`](crate::Transactions) or a [`CommitLog`](crate::CommitLog).
///
/// A message includes its cause. So that a report gives the cause once,
/// [`source`](std::error::Error::source) does not repeat it.
// `r#source` is how thiserror is told that a field is not to be reported again.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The log has no page for the id. In a PostgreSQL directory that is also how a truncated
    /// id shows.
    #[error(
        "the commit log has no page for transaction {id} (not begun, truncated or lost): {source}"
    )]
    #[non_exhaustive]
    NoPage {
        /// The id that was asked for.
        id: u64,
        /// What is missing.
        r#source: PoolError,
    },
    /// The id's status has been discarded.
    #[error("the status of transaction {id} has been truncated; the log begins at {oldest}")]
    #[non_exhaustive]
    Truncated {
        /// The id that was asked for.
        id: u64,
        /// The oldest id that the log still has.
        oldest: u64,
    },
    /// The id is too large for this log.
    #[error("transaction id {id} is out of range; the largest allowed here is {largest}")]
    #[non_exhaustive]
    OutOfRange {
        /// The id that was asked for.
        id: u64,
        /// The largest id that the call would take.
        largest: u64,
    },
    /// No transaction has been given the id yet.
    #[error("transaction {id} has not begun")]
    #[non_exhaustive]
    NotBegun {
        /// The id that was asked for.
        id: u64,
    },
    /// A status may only move forward, and committed and aborted are final.
    #[error("transaction {id} is {current} and cannot become {wanted}")]
    #[non_exhaustive]
    Refused {
        /// The transaction.
        id: u64,
        /// The status that it has, and keeps.
        current: Status,
        /// The status that was asked for.
        wanted: Status,
    },
    /// A subtransaction's id is not above its root's.
    #[error("{child} cannot be a subtransaction of {root}, whose id must be the lower")]
    #[non_exhaustive]
    NotAChild {
        /// The id that was given as a subtransaction.
        child: u64,
        /// The id that was given as its root.
        root: u64,
    },
    /// The savepoint is another transaction's, or has been rolled back.
    #[error("savepoint {id} is not open in transaction {transaction}")]
    #[non_exhaustive]
    NoSavepoint {
        /// The savepoint's id.
        id: u64,
        /// The transaction that was asked to roll back.
        transaction: u64,
    },
    /// Truncating there would discard statuses that are still needed.
    #[error("cannot truncate before {before}, which is past the horizon, {horizon}")]
    #[non_exhaustive]
    PastHorizon {
        /// Where the log was to begin.
        before: u64,
        /// The horizon at the time.
        horizon: u64,
    },
    /// The transaction was still running when the time was up.
    #[error("timed out waiting for transaction {id} to end")]
    #[non_exhaustive]
    TimedOut {
        /// The transaction that was waited for.
        id: u64,
    },
    /// The disk failed at a moment that leaves the outcome to the next start. Until the log has
    /// been closed and opened again, the transaction stays in progress, and waiting for it fails.
    #[error("transaction {id} stays undecided until the log is opened again: {cause}")]
    #[non_exhaustive]
    Undecided {
        /// The transaction.
        id: u64,
        /// What went wrong.
        cause: String,
    },
    /// Two prepared transactions cannot share an id.
    #[error("transaction {id} has been replayed as a part of the prepared transaction {root}")]
    #[non_exhaustive]
    PreparedTwice {
        /// The id that they share.
        id: u64,
        /// The transaction that has it already.
        root: u64,
    },
    /// The log was opened by another process, of which this one is a forked child.
    #[error("the commit log belongs to the process that opened it, not to a forked child")]
    Forked,
    /// A log in memory was given a [store](crate::Builder::store) that has pages, which it would
    /// overwrite.
    #[error("a log in memory needs an empty store; to keep a log, open it in a directory")]
    StoreNotEmpty,
    /// The store of the pages failed while the log was being opened or extended.
    #[error("cannot access the pages of the commit log: {source}")]
    #[non_exhaustive]
    Store {
        /// The cause.
        r#source: io::Error,
    },
    /// The log was opened read-only.
    #[error("the commit log is open read-only")]
    ReadOnly,
    /// A file was written by a later version of this library.
    #[error("{} has format version {found}; this build reads up to {supported}", path.display())]
    #[non_exhaustive]
    NewerFormat {
        /// The file.
        path: PathBuf,
        /// Its version.
        found: u32,
        /// The latest version that this build reads.
        supported: u32,
    },
    /// A file fails its checks.
    #[error("{} is damaged: {problem}", path.display())]
    #[non_exhaustive]
    Damaged {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        problem: &'static str,
    },
    /// The directory holds something other than what the call opens.
    #[error("cannot open {}: {problem}", path.display())]
    #[non_exhaustive]
    WrongDirectory {
        /// The directory.
        path: PathBuf,
        /// What it holds.
        problem: &'static str,
    },
    /// The directory, or a file in it other than a segment, could not be read or written.
    #[error("cannot access {}: {source}", path.display())]
    #[non_exhaustive]
    Io {
        /// The file or directory.
        path: PathBuf,
        /// The cause.
        r#source: io::Error,
    },
    /// The write-ahead hook failed to make your log durable up to a new redo point.
    #[error("cannot flush the write-ahead log to {lsn}: {source}")]
    #[non_exhaustive]
    Hook {
        /// The redo point, which has not been stored.
        lsn: u64,
        /// The cause.
        r#source: io::Error,
    },
    /// The buffer pool cannot be built with these settings.
    #[error(transparent)]
    Settings(#[from] PoolBuildError),
    /// The buffer pool failed: it could not open, read, write or sync the segments, or the
    /// write-ahead hook failed.
    #[error(transparent)]
    Pool(#[from] PoolError),
}

impl Error {
    /// Whether a file or a page of the log has been damaged or lost.
    pub fn is_damaged(&self) -> bool {
        match self {
            Self::Pool(error) => error.is_damaged(),
            Self::Io { source, .. } | Self::Store { source } => {
                source.kind() == io::ErrorKind::InvalidData
            }
            other => matches!(other, Self::Damaged { .. }),
        }
    }

    /// Makes an I/O error name `path`.
    pub(crate) fn at(path: &Path) -> impl Fn(io::Error) -> Self {
        move |source| Self::Io {
            path: path.to_owned(),
            source,
        }
    }

    pub(crate) fn store(source: io::Error) -> Self {
        Self::Store { source }
    }

    pub(crate) fn damaged(path: &Path, problem: &'static str) -> Self {
        let path = path.to_owned();
        Self::Damaged { path, problem }
    }

    pub(crate) fn wrong_directory(path: &Path, problem: &'static str) -> Self {
        let path = path.to_owned();
        Self::WrongDirectory { path, problem }
    }

    /// A copy of a journal's error, for each of those whom it concerns.
    pub(crate) fn duplicate(&self) -> Self {
        match self {
            Self::Io { path, source } => Self::at(path)(match source.raw_os_error() {
                Some(code) => io::Error::from_raw_os_error(code),
                None => io::Error::new(source.kind(), source.to_string()),
            }),
            Self::Forked => Self::Forked,
            other => Self::store(io::Error::other(other.to_string())),
        }
    }

    pub(crate) fn is_out_of_space(&self) -> bool {
        use io::ErrorKind::{FileTooLarge, QuotaExceeded, StorageFull};
        matches!(self, Self::Io { source, .. }
            if matches!(source.kind(), StorageFull | QuotaExceeded | FileTooLarge))
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        use io::ErrorKind as Kind;
        let kind = match error {
            Error::Pool(error) => return error.into(),
            Error::Io { ref source, .. }
            | Error::Hook { ref source, .. }
            | Error::Store { ref source } => source.kind(),
            Error::NoPage { .. } | Error::Truncated { .. } | Error::NotBegun { .. } => {
                Kind::NotFound
            }
            Error::NewerFormat { .. } | Error::Damaged { .. } => Kind::InvalidData,
            Error::TimedOut { .. } => Kind::TimedOut,
            Error::ReadOnly | Error::Forked => Kind::PermissionDenied,
            Error::Undecided { .. } => Kind::Other,
            _ => Kind::InvalidInput,
        };
        Self::new(kind, error)
    }
}
