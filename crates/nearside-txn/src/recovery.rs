//! `Recovery`: a log that has been opened, and whose unfinished transactions are still undecided.

use crate::log::{CommitLog, IDS_PER_PAGE};
use crate::{Error, Status, Transactions};

/// A replayed id may lie this far past the reserved ones, as after restoring a backup. Every id
/// in between needs a status, so a wild one would fill the disk.
const LONGEST_LEAP: u64 = 1 << 32;
const REPLAY_BLOCK: u64 = 8 * IDS_PER_PAGE;

/// A log that is open for replaying statuses from your write-ahead log.
///
/// Nothing is aborted until [`finish`](Self::finish). After a crash or a drop before that,
/// recover again from the same point.
///
/// ```
/// use nearside_txn::{Status, Transactions};
///
/// # let directory = tempfile::tempdir()?;
/// let recovery = Transactions::recover(&directory)?;
/// recovery.replay(7, Status::Committed)?;
/// recovery.replay(8, Status::InProgress)?;
/// let txns = recovery.finish()?;
/// assert_eq!([txns.status(7)?, txns.status(8)?], [Status::Committed, Status::Aborted]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
#[must_use = "recovery does nothing until it is finished"]
pub struct Recovery {
    log: CommitLog,
}

impl Recovery {
    pub(crate) fn new(log: CommitLog) -> Self {
        Self { log }
    }

    /// Records what your log says about `id`, as [`CommitLog::replay`] does. For a commit, replay
    /// the transaction and each savepoint that it kept.
    ///
    /// Any status, [`Status::InProgress`] included, also keeps the id from being handed out
    /// again. That matters only if the directory is older than your log, as a backup is.
    ///
    /// # Errors
    ///
    /// Those of [`CommitLog::replay`]. An id more than 2³² past the reserved ones is refused.
    pub fn replay(&self, id: u64, status: Status) -> Result<(), Error> {
        let largest = self.log.control().reserved + LONGEST_LEAP;
        if id > largest {
            return Err(Error::OutOfRange { id, largest });
        }
        self.log.reserve(id + 1, REPLAY_BLOCK)?;
        self.log.replay(id, status)
    }

    /// The status of `id` so far. One that is not final will be aborted by
    /// [`finish`](Self::finish).
    ///
    /// # Errors
    ///
    /// Fails if the id cannot have begun or has been truncated, or if its page cannot be read.
    pub fn status(&self, id: u64) -> Result<Status, Error> {
        if id >= self.log.control().reserved {
            return Err(Error::NotBegun { id });
        }
        // The crash may have come before or during the first write of its page.
        self.log.extend(id)?;
        self.log.status(id)
    }

    /// Aborts every transaction that has no final status, and makes a checkpoint.
    ///
    /// # Errors
    ///
    /// Fails if a page that a checkpoint wrote is missing, or as for
    /// [`Transactions::checkpoint`].
    pub fn finish(self) -> Result<Transactions, Error> {
        let control = self.log.control();
        let undecided = control.settled..control.reserved;
        self.log.extend_over(undecided.clone())?;
        self.log.abort_undecided(undecided)?;
        self.log.checkpoint_then(|control| {
            control.settled = control.reserved;
            control.paged = control.paged.max(control.reserved);
        })?;
        Ok(Transactions::new(self.log, control.reserved))
    }
}
