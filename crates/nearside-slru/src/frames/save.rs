//! The right to write one frame's page to the store.
//!
//! # Invariants
//! - *One write at a time*: at most one [`Saving`] exists for a frame, and while it does the frame
//!   keeps its page. So writes of one page reach the store in the order of their copies.
//! - *Unsaved until stored*: `DIRTY` is cleared before the copy is taken, and set again unless the
//!   write succeeds. So once a change is complete, the frame is `DIRTY` or `SAVING` until the store
//!   has it, and until then `first_lsn` or the frame's `saving_lsns` is at most its log position.
//! - *Updates are noticed*: a word's change can be seen before its frame is `DIRTY`. Until then the
//!   frame is `updated` and has a reader.
//! - *Poison stays in*: a `POISONED` frame is `DIRTY`, and is never copied.
//!
//! Models: `loom_dirtying_against_write_back`, `loom_word_update_against_write_back`,
//! `loom_checkpoint_covers_a_word_that_was_seen`,
//! `loom_the_oldest_position_covers_what_is_not_durable`.

use std::cell::Cell;
use std::ops::RangeInclusive;

use nearside_sync::atomic::{Ordering, fence};

use super::state::{DIRTY, EXCLUSIVE, POISONED, READER, READERS, SAVING};
use super::{FrameId, Frames, NO_LSN, Shared};
use crate::patience::Wait;
use crate::{Error, model_has_failed};

/// A write-back under way. Dropping it before [`succeed`](Self::succeed) leaves the page dirty.
pub(crate) struct Saving<'a> {
    frames: &'a Frames,
    id: FrameId,
    still_dirty: u64,
}

impl<'a> Saving<'a> {
    /// The state in which a dirty frame is being saved, with one reader to take the copy. No other
    /// reader takes the last count, so the field cannot wrap.
    pub(super) fn claim(state: u64) -> u64 {
        (state & !DIRTY | SAVING) + READER
    }

    /// The caller has just stored the result of [`claim`](Self::claim).
    pub(super) fn begin(frames: &'a Frames, id: FrameId) -> (Self, Shared<'a>) {
        let (frame, saving_lsn) = (&frames[id], &frames.saving_lsns[id]);
        let hand_over = |first| {
            (first != NO_LSN).then(|| {
                saving_lsn.fetch_min(first, Ordering::Relaxed);
                NO_LSN
            })
        };
        // ORDERING: Release pairs with `oldest_unsaved_lsn`, which finds the position in one
        // place or the other.
        let _ = (frame.first_lsn).fetch_update(Ordering::Release, Ordering::Relaxed, hand_over);
        // ORDERING: pairs with the loads in `Shared::mark_dirty`.
        fence(Ordering::SeqCst);
        let saving = Self {
            frames,
            id,
            still_dirty: DIRTY,
        };
        (saving, Shared::counted((id, frame)))
    }

    pub(crate) fn succeed(mut self) {
        // ORDERING: Release pairs with `oldest_unsaved_lsn`, so that a sync after it covers us.
        self.frames.saving_lsns[self.id].store(NO_LSN, Ordering::Release);
        self.still_dirty = 0;
    }
}

impl Drop for Saving<'_> {
    fn drop(&mut self) {
        if !model_has_failed() {
            (self.frames).change((self.id, &self.frames[self.id]), SAVING, self.still_dirty);
        }
    }
}

impl Frames {
    /// Marks dirty every page of `range` in which a word may have changed without that mark yet
    /// (*updates are noticed*). It does not wait for the updates, and goes on after an error.
    pub(crate) fn mark_updates_under_way(
        &self,
        range: &RangeInclusive<u64>,
        mut fail: impl FnMut(Error),
    ) {
        let counted = self.iter().filter(|(_, f)| f.state().0 & READERS != 0);
        let in_use = self.announcements.frames().chain(counted.map(|(id, _)| id));
        let is_updated = |id: FrameId| self[id].updated.load(Ordering::Relaxed);
        let updated = in_use.filter(|&id| is_updated(id));
        let pages = updated.map(|id| (id, self[id].page()));
        for (id, page) in pages.filter(|(_, page)| range.contains(page)) {
            match self.share(id, page, &mut Wait::new(true)) {
                Ok(Some(latch)) if is_updated(id) => latch.mark_dirty(0),
                // The page has left, so the store has it.
                Ok(_) => {}
                Err(error) => fail(error),
            }
        }
    }

    /// The lowest log position of the changes in `id` that the store has not taken.
    pub(crate) fn oldest_unsaved_lsn(&self, id: FrameId) -> Option<u64> {
        let frame = Some(&self[id]).filter(|frame| frame.state().is_unsaved())?;
        // ORDERING: Acquire pairs with the hand-over in `Saving::begin`.
        let first = frame.first_lsn.load(Ordering::Acquire);
        // ORDERING: Acquire pairs with `Saving::succeed`.
        let saving = self.saving_lsns[id].load(Ordering::Acquire);
        Some(first.min(saving)).filter(|&lsn| lsn != NO_LSN)
    }

    /// Begins a write-back of `id`, after any that is under way. Returns `None` if the frame does
    /// not hold `page` or is clean. The copy is short, so it goes before a writer that waits.
    pub(crate) fn save(
        &self,
        id: FrameId,
        page: u64,
        wait: &mut Wait,
    ) -> Result<Option<(Saving<'_>, Shared<'_>)>, Error> {
        if !self[id].state().is_unsaved() {
            return Ok(None);
        }
        let is_poisoned = Cell::new(false);
        let is_blocked = |state| state & (EXCLUSIVE | SAVING) != 0;
        let entered = self.enter((id, page), wait, is_blocked, |state| {
            is_poisoned.set(state & POISONED != 0);
            (state & (DIRTY | POISONED) == DIRTY).then(|| Saving::claim(state))
        })?;
        if is_poisoned.get() {
            return Err(Error::Poisoned { page });
        }
        // Should the frame have passed to another dirty page just now, saving that does no harm.
        Ok(entered.map(|_| Saving::begin(self, id)))
    }
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};
    use std::time::Duration;

    use nearside_numa::{Homes, Placement};

    use super::*;

    #[test]
    fn leaked_guards_and_a_write_back_do_not_wrap_the_count_of_readers() {
        let homes = Homes::resolve(Placement::Interleaved).unwrap();
        let frames = Frames::new(4, homes, Duration::ZERO).unwrap();
        let wait = || Wait::new(false);
        let mut latch = frames.lock_vacant(0);
        latch.assign(7);
        latch.mark_dirty();
        drop(latch);

        let leaked = READERS - 3 * READER;
        frames[0].state.fetch_add(leaked, Ordering::Relaxed);
        let share = || frames.share(0, 7, &mut wait()).unwrap();
        let _held: Vec<_> =
            std::iter::from_fn(|| catch_unwind(AssertUnwindSafe(share)).ok()?).collect();
        let _saving = frames.save(0, 7, &mut wait()).unwrap().unwrap();
        assert!(frames.lock(0, 7, &mut wait()).is_err());
    }
}
