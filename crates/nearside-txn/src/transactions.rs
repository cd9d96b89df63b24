//! `Transactions`: the entry point.

use std::path::Path;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};
use std::{fmt, future};

use nearside_sync::CachePadded;

use crate::engine::Engine;
use crate::holds::{Handle, Owner};
use crate::log::CommitLog;
use crate::running::Set;
use crate::waiters::{Alarm, Ticket};
use crate::{Builder, Error, Recovery, Snapshot, Status, Txn};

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
/// # let directory = tempfile::tempdir()?;
/// let txns = Transactions::open(&directory)?;
/// let txn = txns.begin()?;
/// let id = txn.id();
/// txn.commit()?;
/// txns.checkpoint()?; // The commit is now durable.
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
    pub(crate) fn new(log: CommitLog, next_id: u64) -> Self {
        Self {
            owner: Arc::new(Owner::new(Engine::new(log, next_id)).into()),
        }
    }

    /// Transactions whose log is kept in memory, at two bits each until it is truncated.
    pub fn in_memory() -> Self {
        let built = Self::builder().in_memory();
        built.expect("the default settings are valid")
    }

    /// Opens the log in `directory`, or starts one there.
    ///
    /// After a crash, no id is used again, every commit that was checkpointed is kept, and
    /// whatever was running is aborted. **Any subset of the commits after the last checkpoint
    /// may survive.** If you have a write-ahead log, use [`recover`](Self::recover) instead.
    ///
    /// # Errors
    ///
    /// Fails if the directory cannot be read or written, is open for writing already, holds
    /// another kind of log, has a file that is damaged or of a newer format, or has lost the
    /// last page that a checkpoint wrote.
    pub fn open(directory: impl AsRef<Path>) -> Result<Self, Error> {
        Self::builder().open(directory)
    }

    /// Opens the log in `directory`, or starts one there, so that statuses can be replayed from
    /// your write-ahead log before the rest is aborted.
    ///
    /// # Errors
    ///
    /// Those of [`open`](Self::open).
    pub fn recover(directory: impl AsRef<Path>) -> Result<Recovery, Error> {
        Self::builder().recover(directory)
    }

    /// Settings other than the defaults: the pool's size, and a write-ahead hook.
    pub fn builder() -> Builder<Self> {
        Builder::new()
    }

    #[inline(always)]
    fn handle(&self) -> Handle<'_, Engine> {
        self.owner.handle()
    }

    #[inline(always)]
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

    /// What has become of `id` by now. It is never [`Status::SubCommitted`], and is
    /// [`Status::Committed`] exactly when a new snapshot would see the id.
    ///
    /// # Errors
    ///
    /// Fails if the id has not begun or has been truncated, or if its page cannot be read.
    pub fn status(&self, id: u64) -> Result<Status, Error> {
        self.engine().status(id)
    }

    /// Blocks until `id` has ended, and returns how.
    ///
    /// Deadlocks are not detected. Where transactions may wait for each other, use
    /// [`wait_timeout`](Self::wait_timeout).
    ///
    /// # Errors
    ///
    /// Those of [`status`](Self::status).
    pub fn wait(&self, id: u64) -> Result<Status, Error> {
        self.wait_until(id, None)
    }

    /// Like [`wait`](Self::wait), for `limit` at most.
    ///
    /// # Errors
    ///
    /// Those of [`status`](Self::status), and [`Error::TimedOut`].
    pub fn wait_timeout(&self, id: u64, limit: Duration) -> Result<Status, Error> {
        self.wait_until(id, Instant::now().checked_add(limit))
    }

    /// Like [`wait`](Self::wait), on any executor. Dropping the future gives up waiting.
    ///
    /// # Errors
    ///
    /// Those of [`status`](Self::status).
    pub async fn wait_async(&self, id: u64) -> Result<Status, Error> {
        let mut ticket = None;
        future::poll_fn(|context| self.poll_end(id, &mut ticket, || context.waker().clone())).await
    }

    fn wait_until(&self, id: u64, deadline: Option<Instant>) -> Result<Status, Error> {
        let (mut ticket, alarm) = (None, Arc::new(Alarm::default()));
        if let Poll::Ready(result) = self.poll_end(id, &mut ticket, || alarm.clone().into()) {
            return result;
        }
        alarm.sleep(deadline);
        match self.status(id)? {
            Status::InProgress => Err(Error::TimedOut { id }),
            status => Ok(status),
        }
    }

    /// Returns how `id` ended, or sees to it that the waker is woken when it does (A1).
    fn poll_end<'a>(
        &'a self,
        id: u64,
        ticket: &mut Option<Ticket<'a>>,
        waker: impl FnOnce() -> Waker,
    ) -> Poll<Result<Status, Error>> {
        let mut status = self.status(id)?;
        if status == Status::InProgress {
            let ticket = ticket.get_or_insert_with(|| self.engine().waiters.ticket(id));
            ticket.enlist(waker());
            Set::of(&self.handle()).synchronise();
            status = self.status(id)?;
        }
        match status {
            Status::InProgress => Poll::Pending,
            status => Poll::Ready(Ok(status)),
        }
    }

    /// An id below which every transaction has ended, and looks the same to every live and future
    /// snapshot. It never decreases.
    ///
    /// It is the lowest id that was running, or had not begun, when the oldest live snapshot was
    /// taken, or now if there is none. A call that can advance it fences every core and reads one
    /// word for each snapshot, so call it once for a round of vacuuming, not once for a row.
    pub fn horizon(&self) -> u64 {
        Set::of(&self.handle()).horizon()
    }

    /// Makes every commit that has returned durable.
    ///
    /// # Errors
    ///
    /// Fails if a file cannot be written or synced, or if the write-ahead hook fails. Nothing is
    /// lost from memory, and a later call tries again; but once a segment has failed to sync, no
    /// call succeeds.
    pub fn checkpoint(&self) -> Result<(), Error> {
        self.engine().checkpoint()
    }

    /// Makes a checkpoint, and discards the statuses of the ids below `before`. Asking about one
    /// is an error from then on, so first remove those ids from your data.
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

    /// The id that the next transaction or savepoint will get.
    pub fn next_id(&self) -> u64 {
        self.engine().running.next_id()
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
