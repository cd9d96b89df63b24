//! The commit log: two bits for each transaction, in the format of PostgreSQL's `pg_xact`.
//!
//! # Invariants
//! - L1: a status moves only forward, from in progress through sub-committed to a final one.
//! - L2: the oldest id is raised, durably, before any page below it is removed.
//! - L3: a page that a checkpoint of `Transactions` wrote is never made anew.
//! - L4: whatever a writer finds on disk when it opens the log is durable from then on.
//!
//! Progress: that of a `WordPool`'s load and update. A sub-committed id, and a commit that spans
//! words, also take the mutex of the trees.
//! Models: `txn_log`.

mod control;
#[cfg(all(test, not(loom)))]
mod faults;
mod format;
mod journal;
mod open;
mod status;
mod store;
mod trees;
mod update;
mod upkeep;

use std::fmt;
use std::path::{Path, PathBuf};

use nearside_slru::WordPool;
use nearside_sync::Mutex;
use nearside_sync::atomic::{AtomicU64, Ordering};

use control::Control;
pub(crate) use control::Kind;
pub(crate) use open::Settings;
use status::IDS_PER_WORD;
pub use status::Status;
pub(crate) use status::{FIRST_ID, IDS_PER_PAGE};
use store::Store;
use trees::Trees;

use crate::{Builder, Error, PoolError};

/// The status of each transaction, in the format of PostgreSQL's `pg_xact`.
///
/// Use it on its own if you hand out the ids, or to read a server's directory;
/// [`Transactions`](crate::Transactions) has one inside. Any number of threads may read and set
/// statuses at once. Id 0 always reads as aborted, and 1 and 2 as committed.
///
/// ```
/// use nearside_txn::{CommitLog, Status};
///
/// # let dir = tempfile::tempdir()?;
/// let log = CommitLog::open(&dir)?;
/// log.extend(7)?;
/// log.set_status(7, Status::Committed)?;
/// assert!(log.set_status(7, Status::Aborted).is_err());
/// log.checkpoint()?;
///
/// assert_eq!(CommitLog::open_read_only(&dir)?.status(7)?, Status::Committed);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// Dropping it writes and syncs what has changed, but cannot report an error.
pub struct CommitLog {
    pool: WordPool<Store>,
    /// The same as in `control`, for reading without a lock.
    oldest: AtomicU64,
    largest: u64,
    writable: bool,
    /// `None` for a log in memory.
    directory: Option<PathBuf>,
    /// What the control file says. It is locked while that is written.
    control: Mutex<Control>,
    /// Serialises checkpoints, truncations and repairs. Locked before `control`.
    upkeep: Mutex<()>,
}

/// The page of `id`, and its word there.
#[inline(always)]
fn locate(id: u64) -> (u64, usize) {
    let word = id % IDS_PER_PAGE / IDS_PER_WORD;
    (id / IDS_PER_PAGE, word as usize)
}

impl CommitLog {
    /// Opens the log in `directory`, or starts one there. Its segments have long names, and its
    /// ids go up to 2⁶³ − 1 without wrapping.
    ///
    /// # Errors
    ///
    /// Fails if the directory cannot be read or written, is open for writing already, holds
    /// another kind of log, or has a file that is damaged or of a newer format.
    pub fn open(directory: impl AsRef<Path>) -> Result<Self, Error> {
        Self::builder().open(directory)
    }

    /// Opens a log, or a PostgreSQL `pg_xact` directory, without writing or locking anything.
    ///
    /// For `pg_xact`, ids are the server's raw 32-bit ones. The answers are what is on disk: a
    /// transaction that a crash cut short stays in progress, and a page is not read again while
    /// it is in the pool.
    ///
    /// # Errors
    ///
    /// Fails if the directory cannot be read, or has a control file that is damaged or of a newer
    /// format.
    pub fn open_read_only(directory: impl AsRef<Path>) -> Result<Self, Error> {
        Self::builder().open_read_only(directory)
    }

    /// A log that is kept in memory.
    pub fn in_memory() -> Self {
        let built = Self::builder().in_memory();
        built.expect("the default settings are valid")
    }

    /// Settings other than the defaults: the pool's size, and a write-ahead hook.
    pub fn builder() -> Builder<Self> {
        Builder::new()
    }

    /// The status of `id`.
    ///
    /// A subtransaction that [`commit`](Self::commit) is working on reads as committed from the
    /// same moment as its root.
    ///
    /// # Errors
    ///
    /// Fails if the id has no page, has been truncated or is out of range, or if its page cannot
    /// be read.
    #[inline]
    pub fn status(&self, id: u64) -> Result<Status, Error> {
        match self.recorded(id)? {
            Status::SubCommitted => self.follow_root(id),
            status => Ok(status),
        }
    }

    /// The oldest id that has not been truncated. For `pg_xact`, which does not say, it is 3.
    #[inline]
    pub fn oldest(&self) -> u64 {
        self.oldest.load(Ordering::Relaxed)
    }

    /// The two bits of `id`.
    #[inline(always)]
    fn recorded(&self, id: u64) -> Result<Status, Error> {
        if !self.covers(id) {
            return self.outside(id);
        }
        let (page, word) = locate(id);
        match self.pool.load(page, word) {
            Ok(word) => Ok(Status::read(word, id)),
            Err(error) => Err(self.explain(id, error)),
        }
    }

    #[cold]
    fn follow_root(&self, child: u64) -> Result<Status, Error> {
        match self.trees().root_of(child).map(|root| self.recorded(root)) {
            Some(Ok(Status::Committed)) => Ok(Status::Committed),
            // The tree may have landed since we read the child, and its root have been truncated.
            None | Some(Ok(_) | Err(Error::Truncated { .. })) => self.recorded(child),
            Some(error) => error,
        }
    }

    #[inline(always)]
    fn covers(&self, id: u64) -> bool {
        self.oldest() <= id && id <= self.largest
    }

    /// Fails if `id`, which is not special, has been truncated.
    #[inline(always)]
    pub(crate) fn check_kept(&self, id: u64) -> Result<(), Error> {
        match self.oldest() {
            oldest if id < oldest => Err(Error::Truncated { id, oldest }),
            _ => Ok(()),
        }
    }

    /// The answer for an id that the log does not cover.
    #[cold]
    fn outside(&self, id: u64) -> Result<Status, Error> {
        if id < FIRST_ID {
            return Ok(Status::of_special(id));
        }
        self.check_kept(id)?;
        let largest = self.largest;
        Err(Error::OutOfRange { id, largest })
    }

    /// What it means that the pool failed on the page of `id`.
    #[cold]
    fn explain(&self, id: u64, source: PoolError) -> Error {
        match (self.check_kept(id), source) {
            (Err(truncated), _) => truncated,
            (_, PoolError::Truncated { cutoff, .. }) => Error::Truncated {
                id,
                oldest: cutoff * IDS_PER_PAGE,
            },
            (_, source) if source.is_not_found() => Error::NoPage { id, source },
            (_, source) => Error::Pool(source),
        }
    }

    #[inline(always)]
    fn check_writable(&self) -> Result<(), Error> {
        match self.writable {
            true => Ok(()),
            false => Err(Error::ReadOnly),
        }
    }

    fn trees(&self) -> &Trees {
        &self.pool.store().trees
    }
}

impl fmt::Debug for CommitLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CommitLog")
            .field("directory", &self.directory)
            .field("writable", &self.writable)
            .field("oldest", &self.oldest())
            .finish_non_exhaustive()
    }
}
