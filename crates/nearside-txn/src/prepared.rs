//! `Prepared`: a transaction that only an explicit decision can end.

use std::fmt;

use crate::disk::Fact;
use crate::error::Error;
use crate::registry::ids_of;
use crate::snapshot::Snapshot;
use crate::txn::{OnDrop, Txn};

/// A transaction whose work is complete and whose outcome is yet to be decided.
///
/// **Dropping it decides nothing.** It stays in progress, holds back the
/// [horizon](crate::Transactions::horizon), and is returned by
/// [`in_doubt`](crate::Transactions::in_doubt), also after a restart. Use it for two-phase commit,
/// and around the commit record in a write-ahead log of your own.
///
/// ```
/// use nearside_txn::{Status, Transactions};
///
/// let directory = tempfile::tempdir()?;
/// let id = Transactions::open(&directory)?.begin()?.prepare()?.id();
///
/// let txns = Transactions::open(&directory)?;
/// assert_eq!(txns.status(id)?, Status::InProgress);
/// for prepared in txns.in_doubt() {
///     prepared.commit()?; // Or abort, as the coordinator says.
/// }
/// assert_eq!(txns.status(id)?, Status::Committed);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "a prepared transaction stays in doubt until it is committed or aborted"]
pub struct Prepared(pub(crate) Txn);

impl Txn {
    /// Ends the transaction's work, and leaves its outcome to the [`Prepared`].
    ///
    /// It is as durable as a commit: at once by default, and otherwise after the next checkpoint.
    /// With a [write-ahead hook](crate::Builder::write_ahead) it does no I/O.
    ///
    /// # Errors
    ///
    /// Fails if the journal cannot be written. The transaction has then aborted.
    #[inline]
    pub fn prepare(mut self) -> Result<Prepared, Error> {
        self.register();
        if self.engine().log.syncs_commits() {
            self.handle().request(self.request(Fact::Prepare, false))?;
        }
        self.on_drop = OnDrop::LeaveInDoubt;
        Ok(Prepared(self))
    }

    /// Like [`prepare`](Self::prepare), in the way of [`commit_async`](Self::commit_async).
    /// Dropping the future aborts the transaction.
    ///
    /// # Errors
    ///
    /// Those of [`prepare`](Self::prepare).
    pub async fn prepare_async(mut self) -> Result<Prepared, Error> {
        self.register();
        if self.engine().log.syncs_commits() {
            let request = self.request(Fact::Prepare, false);
            self.handle().request_async(request).await?;
        }
        self.on_drop = OnDrop::LeaveInDoubt;
        Ok(Prepared(self))
    }

    fn register(&mut self) {
        (self.engine().registry).insert(self.id(), self.children.clone());
        self.on_drop = OnDrop::AbortRegistered;
    }
}

impl Prepared {
    /// The transaction's id.
    #[inline]
    pub fn id(&self) -> u64 {
        self.0.id()
    }

    /// The ids to put in a commit record: the transaction's, and then those of the savepoints that
    /// it kept, in ascending order.
    pub fn ids(&self) -> impl Iterator<Item = u64> + Clone {
        let children = ids_of(&self.0.children).iter().copied();
        [self.id()].into_iter().chain(children)
    }

    /// Takes a snapshot that also sees this transaction's own work.
    pub fn snapshot(&self) -> Snapshot {
        self.0.snapshot()
    }

    /// Commits, as durably as [`Txn::commit`] does.
    ///
    /// # Errors
    ///
    /// Fails if the journal cannot be written, or if the transaction's page of the log cannot be
    /// read. It is then in doubt, unless the error is [`Error::Undecided`].
    #[inline]
    pub fn commit(self) -> Result<(), Error> {
        self.commit_with_lsn(0)
    }

    /// Commits, with the position of the commit record in your write-ahead log. The status will
    /// not reach the disk before the [hook](crate::Builder::write_ahead) has been called with at
    /// least `lsn`.
    ///
    /// # Errors
    ///
    /// Those of [`commit`](Self::commit).
    #[inline]
    pub fn commit_with_lsn(mut self, lsn: u64) -> Result<(), Error> {
        if self.0.engine().log.syncs_commits() {
            return self.0.hand_over(Fact::Commit, true);
        }
        let engine = self.0.engine();
        (engine.log).mark_committed(self.id(), ids_of(&self.0.children), lsn)?;
        engine.registry.remove(self.id(), lsn);
        self.0.on_drop = OnDrop::Commit;
        Ok(())
    }

    /// Aborts, as durably as a commit would be. If a crash undoes that, the transaction is in doubt
    /// again.
    ///
    /// # Errors
    ///
    /// Those of [`commit`](Self::commit).
    pub fn abort(mut self) -> Result<(), Error> {
        if self.0.engine().log.syncs_commits() {
            return self.0.hand_over(Fact::Abort, true);
        }
        // Once the root has aborted so has the tree, whatever becomes of the children's statuses.
        self.0.engine().log.abort(self.id(), &[])?;
        self.0.on_drop = OnDrop::AbortRegistered;
        Ok(())
    }

    /// Like [`commit`](Self::commit), in the way of [`Txn::commit_async`]. Dropping the future
    /// leaves the transaction in doubt, unless its sync has begun.
    ///
    /// # Errors
    ///
    /// Those of [`commit`](Self::commit).
    pub async fn commit_async(self) -> Result<(), Error> {
        match self.0.engine().log.syncs_commits() {
            true => self.0.hand_over_async(Fact::Commit, true).await,
            false => self.commit(),
        }
    }

    /// Like [`abort`](Self::abort), in the way of [`commit_async`](Self::commit_async).
    ///
    /// # Errors
    ///
    /// Those of [`commit`](Self::commit).
    pub async fn abort_async(self) -> Result<(), Error> {
        match self.0.engine().log.syncs_commits() {
            true => self.0.hand_over_async(Fact::Abort, true).await,
            false => self.abort(),
        }
    }
}

impl fmt::Debug for Prepared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Prepared")
            .field("id", &self.id())
            .field("savepoints", &ids_of(&self.0.children))
            .finish_non_exhaustive()
    }
}
