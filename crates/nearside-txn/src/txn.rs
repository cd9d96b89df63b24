//! `Txn`: a running transaction and its savepoints.

use std::fmt;
use std::sync::Arc;

use crate::disk::{Fact, Record};
use crate::engine::{Engine, Request};
use crate::error::Error;
use crate::holds::{Handle, Hold};
use crate::log::undecided;
use crate::registry::{Children, ids_of};
use crate::snapshot::Snapshot;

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
    pub(crate) children: Children,
    pub(crate) on_drop: OnDrop,
}

/// What dropping a transaction has to do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnDrop {
    /// Its status is in the log.
    Commit,
    Abort,
    /// It aborts, but gets no final status, so that recovery can still replay a commit record.
    AbortUnrecorded,
    /// It aborts, and leaves the registry of prepared transactions.
    AbortRegistered,
    LeaveInDoubt,
    /// A request to the journal owns it, or it stays undecided.
    Nothing,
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
        let (id, hold) = handle.begin()?;
        Ok(Self {
            id,
            hold,
            children: None,
            on_drop: OnDrop::Abort,
        })
    }

    /// Stands for an entry of the registry that the caller has claimed.
    pub(crate) fn claimed(handle: &Handle<'_, Engine>, id: u64, children: Children) -> Self {
        Self {
            id,
            hold: handle.hold(),
            children,
            on_drop: OnDrop::LeaveInDoubt,
        }
    }

    #[inline]
    pub(crate) fn handle(&self) -> Handle<'_, Engine> {
        self.hold.handle()
    }

    #[inline]
    pub(crate) fn engine(&self) -> &Engine {
        self.handle().get()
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
        let (id, _) = self.handle().begin()?;
        Arc::make_mut(self.children.get_or_insert_default()).push(id);
        self.hold.link(id, self.id);
        Ok(Savepoint {
            id,
            engine: self.engine().serial,
        })
    }

    /// Aborts the subtransaction of `savepoint`, and those of all later savepoints.
    ///
    /// # Errors
    ///
    /// Fails, and changes nothing, if the savepoint is another transaction's or has been rolled
    /// back along with an earlier one.
    pub fn rollback_to(&mut self, savepoint: Savepoint) -> Result<(), Error> {
        let at = (self.children().binary_search(&savepoint.id).ok())
            .filter(|_| savepoint.engine == self.engine().serial)
            .ok_or(Error::NoSavepoint {
                id: savepoint.id,
                transaction: self.id,
            })?;
        // See `settle` for why an error does not matter.
        _ = self
            .engine()
            .log
            .abort(savepoint.id, &self.children()[at + 1..]);
        let undone = Arc::make_mut(self.children.get_or_insert_default()).split_off(at);
        // The latest goes first, so that no snapshot has it running without an earlier one.
        for &id in undone.iter().rev() {
            self.hold.end(id, false);
        }
        undone.iter().for_each(|&id| self.engine().wake(id));
        Ok(())
    }

    /// Commits. Every snapshot taken from now on sees the transaction.
    ///
    /// On disk, the commit is durable before any snapshot sees it, and threads that commit at once
    /// share a sync. With a [write-ahead hook](crate::Builder::write_ahead), or if commits
    /// [may be lost](crate::Builder::may_lose_commits), it does not wait for the disk.
    ///
    /// # Errors
    ///
    /// Fails if the journal cannot be written, or if the transaction's page of the log has left
    /// the pool and cannot be brought back. The transaction has then aborted, unless the error is
    /// [`Error::Undecided`].
    #[inline]
    pub fn commit(self) -> Result<(), Error> {
        self.commit_with_lsn(0)
    }

    /// Commits, like [`commit`](Self::commit), with the position of the commit record in your
    /// write-ahead log. The status will not reach the disk before the
    /// [write-ahead hook](crate::Builder::write_ahead) has been called with at least `lsn`.
    ///
    /// Prefer to [`prepare`](Self::prepare) before you append the record. Otherwise a panic or a
    /// cancellation in between aborts a transaction that your log commits, and a commit that a
    /// [redo point](crate::Transactions::checkpoint_with_lsn) has overtaken makes a checkpoint.
    ///
    /// # Errors
    ///
    /// Those of [`commit`](Self::commit). Your log then has a commit record for a transaction
    /// that others saw abort, so stop and recover.
    #[inline]
    pub fn commit_with_lsn(mut self, lsn: u64) -> Result<(), Error> {
        if self.engine().log.syncs_commits() {
            return self.hand_over(Fact::Commit, false);
        }
        self.hold.prefetch(self.id);
        let engine = self.hold.handle().get();
        self.on_drop = OnDrop::AbortUnrecorded;
        engine.log.mark_committed(self.id, self.children(), lsn)?;
        if let Err(error) = engine.catch_up(lsn) {
            return Err(self.leave_undecided(&error));
        }
        self.on_drop = OnDrop::Commit;
        Ok(())
    }

    /// Like [`commit`](Self::commit), on any executor.
    ///
    /// Tasks wait for a shared sync without blocking. The sync itself runs where
    /// [`Builder::spawn_blocking`](crate::Builder::spawn_blocking) says, or else in the poll of
    /// one of them. Dropping the future aborts the transaction, unless its sync has begun:
    /// [`wait`](crate::Transactions::wait) tells which.
    ///
    /// # Errors
    ///
    /// Those of [`commit`](Self::commit).
    pub async fn commit_async(self) -> Result<(), Error> {
        match self.engine().log.syncs_commits() {
            true => self.hand_over_async(Fact::Commit, false).await,
            false => self.commit(),
        }
    }

    /// Aborts. No snapshot but its own will ever see the transaction.
    pub fn abort(self) {}

    #[inline]
    fn children(&self) -> &[u64] {
        ids_of(&self.children)
    }

    pub(crate) fn request(&self, fact: Fact, is_prepared: bool) -> Request {
        let numbers = [&self.id].into_iter().chain(self.children());
        let numbers = numbers.copied().collect();
        Request {
            record: Record { fact, numbers },
            is_prepared,
        }
    }

    /// Has the journal decide the transaction.
    #[cold]
    pub(crate) fn hand_over(&mut self, fact: Fact, is_prepared: bool) -> Result<(), Error> {
        let request = self.request(fact, is_prepared);
        self.on_drop = OnDrop::Nothing;
        self.handle().request(request)
    }

    pub(crate) async fn hand_over_async(
        mut self,
        fact: Fact,
        is_prepared: bool,
    ) -> Result<(), Error> {
        let request = self.request(fact, is_prepared);
        self.on_drop = OnDrop::Nothing;
        self.handle().request_async(request).await
    }

    /// Its status says committed, and may or may not reach the disk.
    #[cold]
    fn leave_undecided(&mut self, cause: &Error) -> Error {
        self.on_drop = OnDrop::Nothing;
        let ids = [&[self.id], self.children()].concat();
        self.engine().leave_undecided(&ids, &cause.to_string());
        self.handle().synchronise();
        ids.iter().for_each(|&id| self.engine().wake(id));
        undecided(self.id, cause)
    }

    /// Drops a transaction that has not committed.
    fn settle(&mut self) {
        let engine = self.engine();
        match self.on_drop {
            OnDrop::Nothing => return,
            OnDrop::LeaveInDoubt if engine.log.check_process().is_err() => return,
            OnDrop::LeaveInDoubt => return engine.registry.release(self.id),
            // An id that has ended without a commit in the log counts as aborted, so nothing
            // depends on this succeeding.
            OnDrop::Abort | OnDrop::AbortRegistered => {
                _ = engine.log.abort(self.id, self.children())
            }
            _ => {}
        }
        if self.on_drop == OnDrop::AbortRegistered {
            engine.registry.remove(self.id, 0);
        }
        self.end(false);
    }

    /// Leaves the running set, and wakes the waiters. Its status is in the log.
    #[inline]
    fn end(&mut self, committed: bool) {
        self.hold.end(self.id, committed);
        self.engine().wake(self.id);
        self.children()
            .iter()
            .for_each(|&id| self.engine().wake(id));
    }
}

impl Drop for Txn {
    #[inline]
    fn drop(&mut self) {
        match self.on_drop {
            _ if cfg!(loom) && std::thread::panicking() => {}
            OnDrop::Commit => self.end(true),
            _ => self.settle(),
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
