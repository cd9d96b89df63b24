//! The right to write one frame's page to the store.
//!
//! # Invariants
//! - W1: at most one [`Saving`] exists for a frame, and while it does the frame keeps its page.
//!   So writes of one page reach the store in the order of their copies.
//! - W2: `DIRTY` is cleared before the copy is taken, and set again unless the write succeeds.
//!   So once a change is complete, the frame is `DIRTY` or `SAVING` until the store has it.
//! - W3: a word's change can be seen before its frame is `DIRTY`. Until then the frame is
//!   `updated` and has a reader.
//!
//! Models: `loom_dirtying_against_write_back`, `loom_word_update_against_write_back`,
//! `loom_checkpoint_covers_a_word_that_was_seen`.

use nearside_sync::atomic::{Ordering, fence};

use super::{DIRTY, EXCLUSIVE, FrameId, Frames, READER, READERS, SAVING, Shared, Wait};
use crate::Error;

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
        // ORDERING: pairs with the load in `Shared::mark_dirty` (W2).
        fence(Ordering::SeqCst);
        let saving = Self {
            frames,
            id,
            still_dirty: DIRTY,
        };
        (saving, Shared::counted(&frames[id], id))
    }

    pub(crate) fn succeed(mut self) {
        self.still_dirty = 0;
    }
}

impl Drop for Saving<'_> {
    fn drop(&mut self) {
        self.frames
            .change((self.id, &self.frames[self.id]), SAVING, self.still_dirty);
    }
}

impl Frames {
    /// Marks dirty every frame in which a word may have changed without that mark yet (W3). It
    /// does not wait for the updates, and goes on after an error.
    pub(crate) fn mark_updates_under_way(&self) -> Result<(), Error> {
        let counted = self.iter().filter(|(_, f)| f.state().0 & READERS != 0);
        let in_use = self.announcements.frames().chain(counted.map(|(id, _)| id));
        let is_updated = |id: FrameId| self[id].updated.load(Ordering::Relaxed);
        let mut result = Ok(());
        for id in in_use.filter(|&id| is_updated(id)) {
            match self.share(id, self[id].page(), &mut Wait::new(true)) {
                Ok(Some(latch)) if is_updated(id) => latch.mark_dirty(),
                // The page has left, so the store has it.
                Ok(_) => {}
                Err(error) => result = result.and(Err(error)),
            }
        }
        result
    }

    /// Begins a write-back of `id`, after any that is under way. Returns `None` if the frame does
    /// not hold `page` or is clean.
    pub(crate) fn save(
        &self,
        id: FrameId,
        page: u64,
        wait: &mut Wait,
    ) -> Result<Option<(Saving<'_>, Shared<'_>)>, Error> {
        let entered = self[id].state().is_unsaved()
            && self.enter(id, page, wait, EXCLUSIVE | SAVING, |state| {
                (state & DIRTY != 0).then(|| Saving::claim(state))
            })?;
        // Should the frame have passed to another dirty page just now, saving that does no harm.
        Ok(entered.then(|| Saving::begin(self, id)))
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
