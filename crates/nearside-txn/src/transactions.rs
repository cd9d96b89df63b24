//! `Transactions`: the entry point.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use nearside_numa::Homes;
use nearside_sync::CachePadded;
use nearside_sync::time::Deadline;

use crate::engine::Engine;
use crate::error::Error;
use crate::holds::{Handle, Owner};
use crate::prepared::Prepared;
use crate::snapshot::Snapshot;
use crate::status::Status;
use crate::txn::Txn;

/// Hands out transactions and snapshots, and records how each transaction ended.
///
/// There are no connections: any thread or task may begin a transaction or take a snapshot, and
/// one that has neither costs nothing. Clones share the same state.
///
/// A directory stays open, and locked, until the last clone, [`Txn`] and [`Snapshot`] has been
/// dropped. That drop makes a checkpoint but cannot report an error: call
/// [`checkpoint`](Self::checkpoint) first if you need to know.
///
/// ```
/// use nearside_txn::{Status, Transactions};
///
/// let directory = tempfile::tempdir()?;
/// let txns = Transactions::open(&directory)?;
/// let txn = txns.begin()?;
/// let id = txn.id();
/// txn.commit()?; // It is now durable.
/// drop(txns);
///
/// assert_eq!(Transactions::open(&directory)?.status(id)?, Status::Committed);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Transactions {
    /// Padded, so that cloning does not write the line that taking a snapshot reads.
    owner: Arc<CachePadded<Owner<Engine>>>,
}

impl Transactions {
    pub(crate) fn new(engine: Engine) -> Self {
        Self {
            owner: Arc::new(Owner::new(engine).into()),
        }
    }

    #[inline]
    fn handle(&self) -> Handle<'_, Engine> {
        self.owner.handle()
    }

    #[inline]
    pub(crate) fn engine(&self) -> &Engine {
        self.handle().get()
    }

    /// Begins a transaction. Ids ascend from 3, and skip ahead after a crash.
    ///
    /// Work that only reads needs no transaction: take a [`snapshot`](Self::snapshot).
    ///
    /// # Errors
    ///
    /// Fails if more ids cannot be reserved on disk, or if the log cannot be given a page for
    /// them. A later call tries again.
    #[inline]
    pub fn begin(&self) -> Result<Txn, Error> {
        Txn::begin(&self.handle())
    }

    /// Takes a snapshot, in constant time and without writing memory that another thread uses.
    #[inline]
    pub fn snapshot(&self) -> Snapshot {
        Snapshot::new(&self.handle(), None, &None)
    }

    /// The transactions that are prepared, undecided, and held by no [`Prepared`], in the order of
    /// their ids. The caller now holds them; dropping one puts it in doubt again.
    ///
    /// Call it after opening a directory, and whenever a `Prepared` may have been dropped.
    pub fn in_doubt(&self) -> Vec<Prepared> {
        let claimed = self.engine().registry.claim_all().into_iter();
        let hold = |(id, children)| Prepared(Txn::claimed(&self.handle(), id, children));
        claimed.map(hold).collect()
    }

    /// What has become of `id` by now. It is never [`Status::SubCommitted`], and is
    /// [`Status::Committed`] exactly when a new snapshot would see the id.
    ///
    /// # Errors
    ///
    /// Fails if the id has not begun or has been truncated, or if its page cannot be read.
    pub fn status(&self, id: u64) -> Result<Status, Error> {
        self.handle().status(id)
    }

    /// Blocks until `id` has ended, and returns how.
    ///
    /// Deadlocks are not detected. Where transactions may wait for each other, use
    /// [`wait_timeout`](Self::wait_timeout).
    ///
    /// # Errors
    ///
    /// Those of [`status`](Self::status), and [`Error::Undecided`].
    pub fn wait(&self, id: u64) -> Result<Status, Error> {
        self.wait_until(id, Deadline::NEVER)
    }

    /// Like [`wait`](Self::wait), for `limit` at most.
    ///
    /// # Errors
    ///
    /// Those of [`wait`](Self::wait), and [`Error::TimedOut`].
    pub fn wait_timeout(&self, id: u64, limit: Duration) -> Result<Status, Error> {
        self.wait_until(id, Deadline::after(limit))
    }

    /// Like [`wait`](Self::wait), on any executor. Dropping the future gives up waiting.
    ///
    /// # Errors
    ///
    /// Those of [`wait`](Self::wait).
    pub async fn wait_async(&self, id: u64) -> Result<Status, Error> {
        match self.status(id)? {
            Status::InProgress => {
                let ending = || self.handle().ending(id);
                self.engine().waiters(id).wait_async(id, ending).await
            }
            status => Ok(status),
        }
    }

    fn wait_until(&self, id: u64, deadline: Deadline) -> Result<Status, Error> {
        match self.status(id)? {
            Status::InProgress => (self.engine().waiters(id))
                .wait(id, deadline, || self.handle().ending(id))
                .unwrap_or(Err(Error::TimedOut { id })),
            status => Ok(status),
        }
    }

    /// An id below which every transaction has ended, and looks the same to every live and future
    /// snapshot. It never decreases.
    ///
    /// It is the lowest id that was running, or had not begun, when the oldest live snapshot was
    /// taken, or now if there is none. A call that can advance it looks at every snapshot, and
    /// while calls are frequent snapshots cost a fence. So call it once for a round of vacuuming.
    pub fn horizon(&self) -> u64 {
        self.handle().horizon()
    }

    /// Makes durable every commit and every `prepare` that has returned, where they are not already.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be written or synced, or if the write-ahead hook fails. Nothing is
    /// lost from memory, and a later call tries again; but once a segment has failed to sync, no
    /// call succeeds.
    pub fn checkpoint(&self) -> Result<(), Error> {
        self.engine().checkpoint()
    }

    /// Makes a checkpoint, and returns the *redo point*: the position from which your write-ahead
    /// log must be replayed after a crash. [`Recovery`](crate::Recovery::redo_point) remembers it.
    ///
    /// Read `end`, the position of the next record, from your log; make your own data durable up to
    /// there; then call this. Commits go on meanwhile. The result is `end`, unless a transaction is
    /// prepared and undecided: then it is an earlier `end`, or an earlier commit's position. The
    /// positions of a directory's log must never start again from a lower one.
    ///
    /// The [hook](crate::Builder::write_ahead) is called with a new redo point before that is
    /// stored. Without a hook, make your log durable up to `end` yourself first.
    ///
    /// # Errors
    ///
    /// Those of [`checkpoint`](Self::checkpoint).
    pub fn checkpoint_with_lsn(&self, end: u64) -> Result<u64, Error> {
        self.engine().checkpoint_with_lsn(end)
    }

    /// Makes a checkpoint, and discards the statuses of the ids below `before`. Asking about one
    /// is an error from then on, so first remove those ids from your data, and make that durable.
    /// It needs no free space on the disk.
    ///
    /// # Errors
    ///
    /// Fails, discarding nothing, if `before` is past the [horizon](Self::horizon). Otherwise as
    /// for [`checkpoint`](Self::checkpoint), or if a segment cannot be removed.
    pub fn truncate(&self, before: u64) -> Result<(), Error> {
        let horizon = self.horizon();
        if before > horizon {
            return Err(Error::PastHorizon { before, horizon });
        }
        self.checkpoint()?;
        self.engine().log.discard_before(before)
    }

    /// The oldest id that has not been truncated.
    pub fn oldest(&self) -> u64 {
        self.engine().log.oldest()
    }

    /// Where the pool of the log's pages was placed.
    pub fn homes(&self) -> Homes {
        self.engine().log.homes()
    }

    /// The id that the next transaction or savepoint will get.
    pub fn next_id(&self) -> u64 {
        self.handle().next_id()
    }
}

impl fmt::Debug for Transactions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transactions")
            .field("next_id", &self.next_id())
            .field("log", &self.engine().log)
            .finish_non_exhaustive()
    }
}
