//! `Recovery`: a log that has been opened, and whose unfinished transactions are still undecided.

use std::collections::BTreeMap;
use std::fmt;

use nearside_sync::Mutex;

use crate::disk::{Fact, Records, Tree};
use crate::engine::{Engine, Spawner};
use crate::error::Error;
use crate::log::{self, CommitLog};
use crate::status::{IDS_PER_PAGE, Status};
use crate::transactions::Transactions;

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
/// let directory = tempfile::tempdir()?;
/// let recovery = Transactions::recover(&directory)?;
/// recovery.replay(7, Status::Committed)?;
/// recovery.replay(8, Status::InProgress)?;
/// let txns = recovery.finish()?;
/// assert_eq!([txns.status(7)?, txns.status(8)?], [Status::Committed, Status::Aborted]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "recovery does nothing until it is finished"]
pub struct Recovery {
    log: CommitLog,
    /// The tree of each id that has been prepared.
    prepared: Mutex<BTreeMap<u64, Tree>>,
    spawner: Option<Spawner>,
}

impl Recovery {
    pub(crate) fn new(log: CommitLog, prepared: Vec<Tree>, spawner: Option<Spawner>) -> Self {
        let members = (prepared.iter()).flat_map(|tree| tree.iter().map(|&id| (id, tree.clone())));
        Self {
            log,
            prepared: Mutex::new(members.collect()),
            spawner,
        }
    }

    /// Where to begin replaying your log: the highest position that
    /// [`checkpoint_with_lsn`](Transactions::checkpoint_with_lsn) has returned, or was about to,
    /// or else 0.
    pub fn redo_point(&self) -> u64 {
        self.log.control().redo
    }

    /// Records what your log says about `id`, as [`CommitLog::replay`] does. For a commit, replay
    /// each of its [ids](crate::Prepared::ids).
    ///
    /// **Sync your log before you replay it.** A killed process can leave records that are readable
    /// but not durable, and a replayed status may reach the disk without a call of the hook.
    ///
    /// Any status, [`Status::InProgress`] included, also keeps the id from being handed out
    /// again. That matters only if the directory is older than your log, as a backup is.
    ///
    /// # Errors
    ///
    /// Those of [`CommitLog::replay`]. An id more than 2³² past the reserved ones is refused.
    /// [`Error::Refused`] means that the record conflicts with the stored status: ignore it to
    /// keep that status, or call [`overrule`](Self::overrule).
    pub fn replay(&self, id: u64, status: Status) -> Result<(), Error> {
        self.reserve(id)?;
        self.log.replay(id, status)
    }

    /// Like [`replay`](Self::replay), but a final `status` replaces whatever is stored.
    ///
    /// A conflict arises if a [`Txn`](crate::Txn) was dropped after its commit record had been
    /// logged. Others then saw it abort and may have acted on that, so overrule it only if your
    /// log is the truth that you must follow, as for a replica.
    ///
    /// # Errors
    ///
    /// Those of [`replay`](Self::replay). Only the ids below 3 are refused.
    pub fn overrule(&self, id: u64, status: Status) -> Result<(), Error> {
        self.reserve(id)?;
        self.log.overrule(id, status)
    }

    /// Records that your log has a prepared transaction with these [ids](crate::Prepared::ids).
    /// Unless it has been decided, or is by a later replay, it will be
    /// [in doubt](Transactions::in_doubt).
    ///
    /// # Errors
    ///
    /// Those of [`replay`](Self::replay). It also fails if the first id is not the lowest, or if
    /// another prepared transaction has one of them.
    pub fn replay_prepared(&self, ids: &[u64]) -> Result<(), Error> {
        let Some((&root, children)) = ids.split_first() else {
            return Ok(());
        };
        let tree = log::tree(root, children)?;
        self.reserve(tree[tree.len() - 1])?;
        let mut prepared = self.prepared.lock();
        let other = |id: &u64| {
            prepared
                .get(id)
                .filter(|&it| *it != tree)
                .map(|it| (*id, it[0]))
        };
        if let Some((id, root)) = tree.iter().find_map(other) {
            return Err(Error::PreparedTwice { id, root });
        }
        prepared.extend(tree.iter().map(|&id| (id, tree.clone())));
        Ok(())
    }

    fn reserve(&self, id: u64) -> Result<(), Error> {
        let largest = self.log.control().reserved + LONGEST_LEAP;
        if id > largest {
            return Err(Error::OutOfRange { id, largest });
        }
        self.log.reserve(id + 1, REPLAY_BLOCK).map(drop)
    }

    /// The status of `id` so far. One that is not final will be aborted by
    /// [`finish`](Self::finish), unless it is prepared.
    ///
    /// # Errors
    ///
    /// Fails if the id cannot have begun or has been truncated, or if its page cannot be read.
    pub fn status(&self, id: u64) -> Result<Status, Error> {
        if id >= self.log.control().reserved {
            return Err(Error::NotBegun { id });
        }
        // Format version 1 reserved ids without writing their pages.
        self.log.extend(id)?;
        self.log.status(id)
    }

    /// Aborts every transaction that has no final status and is not prepared, and makes a
    /// checkpoint.
    ///
    /// # Errors
    ///
    /// Fails if a page of those transactions is missing or damaged, or as for
    /// [`Transactions::checkpoint`].
    pub fn finish(self) -> Result<Transactions, Error> {
        let (log, control) = (&self.log, self.log.control());
        log.extend_over(control.settled..control.reserved)?;
        let in_doubt = self.in_doubt()?;
        let mut spared = in_doubt.concat();
        spared.sort_unstable();
        let mut start = control.settled;
        for &end in spared.iter().chain([&control.reserved]) {
            log.abort_undecided(start..end)?;
            start = end + 1;
        }
        let carry = |records: &mut Records| {
            for tree in &in_doubt {
                records.push(Fact::Prepare, tree.iter().copied());
            }
        };
        log.checkpoint_with(carry, |control| {
            control.settled = spared.first().copied().unwrap_or(control.reserved);
            control.paged = control.paged.max(control.reserved);
        })?;
        let engine = Engine::new(self.log, &in_doubt, self.spawner);
        Ok(Transactions::new(engine))
    }

    /// Completes each prepared tree of which a part has been decided, and returns the others.
    fn in_doubt(&self) -> Result<Vec<Tree>, Error> {
        let control = self.log.control();
        let mut in_doubt = Vec::new();
        for (&id, tree) in self.prepared.lock().range(control.settled..) {
            if id == tree[0]
                && tree[tree.len() - 1] < control.reserved
                && !self.log.spread(tree, Status::Committed)?
                && !self.log.spread(tree, Status::Aborted)?
            {
                in_doubt.push(tree.clone());
            }
        }
        Ok(in_doubt)
    }
}

impl fmt::Debug for Recovery {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recovery")
            .field("log", &self.log)
            .finish_non_exhaustive()
    }
}
