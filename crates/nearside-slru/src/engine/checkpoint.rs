//! Making changes durable: listing the dirty pages, writing them in steps, and syncing the store.
//!
//! A change that was complete when the list was made is in a frame that was unsaved then, or the
//! store had it (*unsaved until stored*, *clean to leave*).
//!
//! Models: `loom_checkpoint_against_eviction`, `loom_flush_against_eviction`,
//! `loom_the_oldest_position_covers_what_is_not_durable`.

use std::ops::RangeInclusive;

use nearside_sync::atomic::{Ordering, fence};

use super::write_back::Outcome;
use super::{Engine, count};
use crate::frames::FrameId;
use crate::memory::Memory;
use crate::store::Retriable;
use crate::{Error, PageStore};

/// The pages that a checkpoint has to write, and how far it is.
pub(crate) struct Plan {
    range: RangeInclusive<u64>,
    pages: Vec<(u64, FrameId)>,
    done: usize,
    outcome: Outcome,
}

impl Plan {
    pub(crate) fn total(&self) -> usize {
        self.pages.len()
    }

    pub(crate) fn remaining(&self) -> usize {
        self.pages.len() - self.done
    }
}

/// What a [`Checkpoint`](crate::Checkpoint) needs of its pool, whichever kind that is.
pub(crate) trait Checkpointer: Sync {
    /// Writes up to `limit` more pages.
    fn step(&self, plan: &mut Plan, limit: usize);

    /// Writes the rest and syncs. Returns the oldest log position that is still not durable.
    fn finish(&self, plan: Plan) -> Result<Option<u64>, Error>;
}

impl<S: PageStore, M: Memory> Checkpointer for Engine<S, M> {
    fn step(&self, plan: &mut Plan, limit: usize) {
        let pages = &plan.pages[plan.done..][..limit.min(plan.remaining())];
        self.write_all(pages, true, &mut plan.outcome);
        plan.done += pages.len();
    }

    fn finish(&self, mut plan: Plan) -> Result<Option<u64>, Error> {
        self.step(&mut plan, usize::MAX);
        // What is written after this look and before the sync only makes the answer too low.
        let oldest = self.oldest_dirty_lsn();
        self.complete(plan)?;
        count(&self.counters.checkpoints);
        Ok(oldest)
    }
}

impl<S: PageStore, M: Memory> Engine<S, M> {
    /// The pages of `range` with changes that the store has not taken, in order.
    pub(super) fn unsaved_pages(&self, range: &RangeInclusive<u64>) -> Vec<(u64, FrameId)> {
        let mut unsaved = self.pages_in(range, |state| state.is_unsaved());
        unsaved.sort_unstable();
        unsaved
    }

    pub(crate) fn plan(&self, range: &RangeInclusive<u64>) -> Plan {
        let mut outcome = Outcome::default();
        if M::IS_ATOMIC {
            (self.frames).mark_updates_under_way(range, |error| outcome.fail(error));
        }
        Plan {
            range: range.clone(),
            pages: self.unsaved_pages(range),
            done: 0,
            outcome,
        }
    }

    /// Writes the rest and syncs. Returns how many pages the plan wrote.
    fn complete(&self, mut plan: Plan) -> Result<usize, Error> {
        self.step(&mut plan, usize::MAX);
        if let Err(error) = self.await_removals(&plan.range) {
            plan.outcome.fail(error);
        }
        // ORDERING: pairs with the fence in `Exclusive::begin_refill`. If we skipped a frame because
        // it has a new page, the write of its old one comes before our sync.
        fence(Ordering::Acquire);
        let synced = self.sync()?;
        plan.outcome.into_result().and_then(|n| synced.map(|()| n))
    }

    pub(crate) fn flush(&self, range: &RangeInclusive<u64>) -> Result<usize, Error> {
        self.complete(self.plan(range))
    }

    pub(crate) fn checkpoint(&self) -> Result<(), Error> {
        self.flush(&(0..=u64::MAX))?;
        count(&self.counters.checkpoints);
        Ok(())
    }

    pub(crate) fn oldest_dirty_lsn(&self) -> Option<u64> {
        (0..self.frames.len())
            .filter_map(|id| self.frames.oldest_unsaved_lsn(id))
            .min()
    }

    /// A store may forget the writes that a failed sync covered, and report the failure only
    /// once. So syncs take turns, and such a failure, the outer one, is final.
    fn sync(&self) -> Result<Result<(), Error>, Error> {
        let mut failed = self.failed_sync.lock();
        if let Some(cause) = failed.clone() {
            return Err(Error::SyncFailedEarlier { cause });
        }
        *failed = Some("the store panicked".into());
        let result = self.store.sync();
        *failed = None;
        let Err(source) = result else {
            return Ok(Ok(()));
        };
        match Retriable::of(&source).map(|it| it.page) {
            Some(Some(page)) => Ok(Err(Error::Write { page, source })),
            Some(None) => Ok(Err(Error::Sync { source })),
            None => {
                *failed = Some(source.to_string());
                Err(Error::Sync { source })
            }
        }
    }
}
