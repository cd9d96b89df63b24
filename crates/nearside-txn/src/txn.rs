//! `Txn`: a running transaction and its savepoints.
//!
//! A transaction ends in three steps: its status goes to the log, it leaves the running set, and
//! its waiters are woken. The second is the moment at which it becomes visible.

use std::fmt;
use std::sync::Arc;

use crate::engine::{self, Engine};
use crate::holds::{ANCHOR, Handle, Hold};
use crate::running::Set;
use crate::snapshot::Children;
use crate::{Error, Snapshot};

/// A running transaction. Dropping it aborts it.
///
/// It may be sent to another thread or held across an `.await`. While it lives it holds back the
/// [horizon](crate::Transactions::horizon), and keeps the log open.
///
/// ```
/// let txns = nearside_txn::Transactions::in_memory();
/// let mut txn = txns.begin()?;
/// let attempt = txn.savepoint()?;
/// let (id, undone) = (txn.id(), txn.current_id());
/// txn.rollback_to(attempt)?;
/// txn.commit()?;
///
/// let snapshot = txns.snapshot();
/// assert!(snapshot.sees(id)? && !snapshot.sees(undone)?);
/// # Ok::<(), nearside_txn::Error>(())
/// ```
#[must_use = "a transaction aborts when it is dropped"]
pub struct Txn {
    hold: Hold<Engine>,
    id: u64,
    children: Children,
    ending: Ending,
}

/// What dropping a transaction has to do.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    Abort,
    /// It aborts, but gets no final status, so that recovery can still replay a commit record.
    FailedCommit,
    Commit,
}

/// A point in a [`Txn`] to which it can [roll back](Txn::rollback_to).
///
/// Dropping it releases it: the work since then stays part of the transaction.
#[derive(Debug)]
pub struct Savepoint {
    id: u64,
    /// Tells the savepoints of different `Transactions` apart.
    engine: u64,
}

impl Savepoint {
    /// The id of the subtransaction that began at this point.
    pub fn id(&self) -> u64 {
        self.id
    }
}

impl Txn {
    #[inline]
    pub(crate) fn begin(handle: &Handle<'_, Engine>) -> Result<Self, Error> {
        Ok(Self {
            id: engine::begin(handle)?,
            hold: handle.hold(&nearside_rcu::pin(), ANCHOR),
            children: None,
            ending: Ending::Abort,
        })
    }

    /// The transaction's id.
    #[inline]
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The id to mark new work with: that of the latest savepoint that has not been rolled back,
    /// or else the transaction's own.
    #[inline]
    pub fn current_id(&self) -> u64 {
        self.children().last().copied().unwrap_or(self.id)
    }

    /// Whether `id` is this transaction's, or that of a savepoint of its that has not been rolled
    /// back.
    pub fn owns(&self, id: u64) -> bool {
        id == self.id || self.children().binary_search(&id).is_ok()
    }

    /// Takes a snapshot that also sees this transaction's own work: every id that it
    /// [owns](Self::owns) now.
    ///
    /// Since answers never change, take a new one after making or rolling back a savepoint.
    #[inline]
    pub fn snapshot(&self) -> Snapshot {
        Snapshot::new(&self.hold.handle(), Some(self.id), &self.children)
    }

    /// Begins a subtransaction, whose id becomes the [current one](Self::current_id). Unless it
    /// is rolled back, it ends at the same moment and in the same way as the transaction.
    ///
    /// # Errors
    ///
    /// Those of [`begin`](crate::Transactions::begin). The transaction is unaffected.
    pub fn savepoint(&mut self) -> Result<Savepoint, Error> {
        let handle = self.hold.handle();
        let id = engine::begin(&handle)?;
        Arc::make_mut(self.children.get_or_insert_default()).push(id);
        Set::of(&handle).link(id, self.id);
        Ok(Savepoint {
            id,
            engine: handle.get().serial,
        })
    }

    /// Aborts the subtransaction of `savepoint`, and those of all later savepoints.
    ///
    /// # Errors
    ///
    /// Fails, and changes nothing, if the savepoint is another transaction's or has been rolled
    /// back along with an earlier one.
    pub fn rollback_to(&mut self, savepoint: Savepoint) -> Result<(), Error> {
        let handle = self.hold.handle();
        let at = (self.children().binary_search(&savepoint.id).ok())
            .filter(|_| savepoint.engine == handle.get().serial)
            .ok_or(Error::NoSavepoint {
                id: savepoint.id,
                transaction: self.id,
            })?;
        // See `drop` for why an error does not matter.
        _ = handle
            .get()
            .log
            .abort(savepoint.id, &self.children()[at + 1..]);
        let undone = Arc::make_mut(self.children.get_or_insert_default()).split_off(at);
        // The latest goes first, so that no snapshot has it running without an earlier one.
        for &id in undone.iter().rev() {
            Set::of(&handle).end(id, false);
        }
        undone.iter().for_each(|&id| handle.get().waiters.wake(id));
        Ok(())
    }

    /// Commits. Every snapshot taken from now on sees the transaction.
    ///
    /// The commit is durable once a later [`checkpoint`](crate::Transactions::checkpoint) returns.
    ///
    /// # Errors
    ///
    /// Fails if the transaction's page of the log has left the pool and cannot be brought back.
    /// The transaction has then aborted.
    #[inline]
    pub fn commit(self) -> Result<(), Error> {
        self.decide(None)
    }

    /// Commits, like [`commit`](Self::commit), with the position of the commit record in your
    /// write-ahead log. The status will not reach the disk before the
    /// [write-ahead hook](crate::Builder::write_ahead) has been called with at least `lsn`.
    ///
    /// # Errors
    ///
    /// Those of [`commit`](Self::commit). Your log then has a commit record for a transaction
    /// that others saw abort, so stop and recover.
    #[inline]
    pub fn commit_with_lsn(self, lsn: u64) -> Result<(), Error> {
        self.decide(Some(lsn))
    }

    #[inline]
    fn decide(mut self, lsn: Option<u64>) -> Result<(), Error> {
        let Engine { running, log, .. } = self.hold.handle().get();
        running.prefetch(self.id);
        self.ending = Ending::FailedCommit;
        log.commit(self.id, self.children(), lsn)?;
        self.ending = Ending::Commit;
        Ok(())
    }

    /// Aborts. No snapshot but its own will ever see the transaction.
    pub fn abort(self) {}

    #[inline]
    fn children(&self) -> &[u64] {
        self.children.as_deref().map_or(&[], Vec::as_slice)
    }
}

impl Drop for Txn {
    #[inline]
    fn drop(&mut self) {
        if cfg!(loom) && std::thread::panicking() {
            return;
        }
        let handle = self.hold.handle();
        let engine = handle.get();
        if self.ending == Ending::Abort {
            // An id that has ended without a commit in the log counts as aborted, so nothing
            // depends on this succeeding.
            _ = engine.log.abort(self.id, self.children());
        }
        Set::of(&handle).end(self.id, self.ending == Ending::Commit);
        engine.waiters.wake(self.id);
        for &child in self.children() {
            engine.waiters.wake(child);
        }
    }
}

impl fmt::Debug for Txn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Txn")
            .field("id", &self.id)
            .field("savepoints", &self.children())
            .finish_non_exhaustive()
    }
}
