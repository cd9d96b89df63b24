//! The commit log: two bits for each transaction, in the format of PostgreSQL's `pg_xact`.
//!
//! # Invariants
//! - Forward only: a status moves from in progress through sub-committed to a final one. Only
//!   recovery may overrule it.
//! - Oldest first: the oldest id is raised, durably, before any page below it is removed.
//! - Never anew: a page that is known to have been durable is not made again if it is missing.
//!
//! Progress: that of a `WordPool`'s load and update. A sub-committed id, and a commit that spans
//! words, also take the mutex of the trees.
//! Models: `txn_log`, `txn_durable`.

mod durable;
mod open;
mod store;
mod trees;
mod update;
mod upkeep;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use nearside_numa::Homes;
use nearside_slru::{Error as PoolError, WordPool};
use nearside_sync::Mutex;
use nearside_sync::atomic::{AtomicU64, Ordering};

pub(crate) use durable::undecided;
use open::Hook;
pub(crate) use open::Settings;
use store::Store;
use trees::Trees;
pub(crate) use update::tree;

use crate::disk::{Control, Disk, Record};
use crate::error::Error;
use crate::group::Group;
use crate::status::{FIRST_ID, IDS_PER_PAGE, Status, locate};

/// The status of each transaction, in the format of PostgreSQL's `pg_xact`.
///
/// Use it on its own if you hand out the ids, or to read a server's directory;
/// [`Transactions`](crate::Transactions) has one inside. Any number of threads may read and set
/// statuses at once. Id 0 always reads as aborted, and 1 and 2 as committed.
///
/// ```
/// use nearside_txn::{CommitLog, Status};
///
/// let dir = tempfile::tempdir()?;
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
/// Dropping it makes a checkpoint, but cannot report an error.
pub struct CommitLog {
    pool: WordPool<Store>,
    /// The same as in `control`, for reading without a lock.
    oldest: AtomicU64,
    largest: u64,
    writable: bool,
    /// Set for a bare log once its journal has been replayed. `Transactions` see to their own.
    checkpoints_on_drop: bool,
    /// Whether a commit goes to the journal before it counts.
    syncs_commits: bool,
    /// Shared with the pool, which calls it before it writes a page.
    write_ahead: Option<Arc<Hook>>,
    /// The commits of a bare log that wait for a sync.
    group: Group<Record, Result<(), Error>>,
    /// `None` for a log in memory.
    directory: Option<PathBuf>,
    /// What the control file says. It is locked while that is written.
    control: Mutex<Control>,
    /// Serialises checkpoints and truncations. Locked before `control`.
    upkeep: Mutex<()>,
    /// Serialises the making of pages on disk. Locked before `control`.
    extending: Mutex<()>,
}

impl CommitLog {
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

    /// Where the pool of the log's pages was placed.
    pub fn homes(&self) -> Homes {
        self.pool.homes()
    }

    /// The two bits of `id`.
    #[inline]
    pub(crate) fn recorded(&self, id: u64) -> Result<Status, Error> {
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

    #[inline]
    fn covers(&self, id: u64) -> bool {
        self.oldest() <= id && id <= self.largest
    }

    /// Fails if `id`, which is not special, has been truncated.
    #[inline]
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

    #[inline]
    fn check_writable(&self) -> Result<(), Error> {
        match self.writable {
            true => Ok(()),
            false => Err(Error::ReadOnly),
        }
    }

    fn trees(&self) -> &Trees {
        &self.pool.store().trees
    }

    /// The files, if the log has any and may write them.
    fn disk(&self) -> Option<&Disk> {
        self.pool.store().disk()
    }
}

impl Drop for CommitLog {
    fn drop(&mut self) {
        if self.checkpoints_on_drop {
            _ = self.checkpoint();
        }
    }
}

#[cfg(all(test, not(loom)))]
impl CommitLog {
    pub(crate) fn pool(&self) -> &WordPool<impl nearside_slru::PageStore> {
        &self.pool
    }

    pub(crate) fn unfinished_trees(&self) -> usize {
        self.trees().unfinished().len()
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
