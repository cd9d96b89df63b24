//! `Snapshot`: which transactions had committed at one moment.

use std::fmt;
use std::num::NonZeroU64;
use std::sync::Arc;

use crate::Error;
use crate::engine::Engine;
use crate::holds::Handle;
use crate::running::{Fate, View};

/// The ids of a transaction's open savepoints, in ascending order. Its snapshots share the list.
pub(crate) type Children = Option<Arc<Vec<u64>>>;

/// Which transactions had committed at one moment.
///
/// It sees every transaction whose `commit` returned before it was taken, its answers never
/// change, and any two snapshots agree on the order of commits. While it lives it holds back the
/// [horizon](crate::Transactions::horizon), and keeps the log open.
///
/// It may be sent to another thread or held across an `.await`. To share one, put it in an `Arc`.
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
        match self.view.fate(id) {
            Fate::Open => Ok(self.is_own(id)),
            fate => self.view.get().had_committed(id, fate),
        }
    }

    #[inline(always)]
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
