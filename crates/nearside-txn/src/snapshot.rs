//! `Snapshot`: which transactions had committed at one moment.

use std::fmt;
use std::num::NonZeroU64;

use crate::engine::Engine;
use crate::error::Error;
use crate::holds::Handle;
use crate::registry::Children;
use crate::running::{Outcome, View};

/// Which transactions had committed at one moment.
///
/// It sees every transaction whose `commit` returned before it was taken, its answers never
/// change, and any two snapshots agree on the order of commits. While it lives it holds back the
/// [horizon](crate::Transactions::horizon), and keeps the log open.
///
/// It may be sent to another thread or held across an `.await`. A clone gives the same answers,
/// and shares a count with its original.
#[derive(Clone)]
#[must_use = "a snapshot protects nothing once it is dropped"]
pub struct Snapshot {
    view: View<Engine>,
    /// The transaction that it was taken from.
    owner: Option<NonZeroU64>,
    children: Children,
}

impl Snapshot {
    #[inline(always)]
    pub(crate) fn new(
        handle: &Handle<'_, Engine>,
        owner: Option<u64>,
        children: &Children,
    ) -> Self {
        Self {
            view: View::take(handle),
            owner: owner.and_then(NonZeroU64::new),
            children: children.clone(),
        }
    }

    /// Whether the work of transaction `id` is visible: it had committed when the snapshot was
    /// taken, or it is the snapshot's own transaction or a savepoint that was open there.
    ///
    /// An id that has not begun is not visible. Neither is 0, and 1 and 2 always are.
    ///
    /// # Errors
    ///
    /// Fails if the id has been truncated, or if its page of the log cannot be read.
    #[inline]
    pub fn sees(&self, id: u64) -> Result<bool, Error> {
        match self.view.outcome(id) {
            Outcome::Open => Ok(self.is_own(id)),
            outcome => self.view.get().had_committed(id, outcome),
        }
    }

    /// The lowest id that was running, or had not begun, when the snapshot was taken: PostgreSQL's
    /// `xmin`. Every lower id had ended.
    ///
    /// That makes hint bits safe: a version that is marked as committed, by an id below this, is
    /// visible without a call of [`sees`](Self::sees). Finding it may take a thousand loads, so
    /// ask once for a scan.
    ///
    /// ```
    /// let txns = nearside_txn::Transactions::in_memory();
    /// txns.begin()?.commit()?;
    /// let running = txns.begin()?;
    /// txns.begin()?.commit()?;
    /// assert_eq!(txns.snapshot().lowest_running(), running.id());
    /// # Ok::<(), nearside_txn::Error>(())
    /// ```
    pub fn lowest_running(&self) -> u64 {
        self.view.first_open()
    }

    #[inline]
    fn is_own(&self, id: u64) -> bool {
        self.owner.is_some_and(|owner| owner.get() == id)
            || (self.children.as_ref()).is_some_and(|ids| ids.binary_search(&id).is_ok())
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot")
            .field("transaction", &self.owner)
            .finish_non_exhaustive()
    }
}
