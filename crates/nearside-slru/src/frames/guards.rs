//! What a thread holds of a frame: a shared latch, the exclusive latch, or a pin.

use std::mem::ManuallyDrop;

use nearside_sync::atomic::{Ordering, fence};

use super::announce::{Slot, this_thread};
use super::holders::Note;
use super::state::{
    BIASED, DIRTY, EXCLUSIVE, KEPT, LEAVING, LOADING, MAPPED, PIN, PINS, POISONED, READER, SAVING,
    STREAKS,
};
use super::{Found, Frame, FrameId, Frames, NO_LSN};
use crate::model_has_failed;

/// A shared latch on a frame.
pub(crate) struct Shared<'a> {
    frame: &'a Frame,
    /// Where the reader is announced, unless it is counted.
    slot: Option<&'a Slot>,
    /// Where a counted reader's thread is noted.
    note: Option<&'a Note>,
    id: FrameId,
}

impl<'a> Shared<'a> {
    /// Takes over one count in the frame's `READERS`.
    #[inline]
    pub(super) fn counted(found: Found<'a>) -> Self {
        Self::new(found, None, None)
    }

    /// Takes over a valid announcement, or else a count and perhaps a note.
    #[inline]
    pub(super) fn new(
        (id, frame): Found<'a>,
        slot: Option<&'a Slot>,
        note: Option<&'a Note>,
    ) -> Self {
        frame.contents.read();
        Self {
            frame,
            slot,
            note,
            id,
        }
    }

    #[inline]
    pub(crate) fn id(&self) -> FrameId {
        self.id
    }

    #[inline]
    pub(crate) fn frame(&self) -> &'a Frame {
        self.frame
    }

    /// Notes that the calling thread holds the latch, which a user's code may then ask for again.
    #[inline]
    pub(crate) fn attach(&mut self, frames: &'a Frames) {
        if self.slot.is_none() && self.note.is_none() {
            self.note = frames.note_holder(self.id);
        }
    }

    /// The same latch, field by field. One that is moved whole out of a call's result stays in
    /// memory, and so does the latch of any faster path that joins it.
    #[inline(always)]
    pub(crate) fn reassembled(self) -> Self {
        let Self {
            frame,
            slot,
            note,
            id,
        } = *ManuallyDrop::new(self);
        Self {
            frame,
            slot,
            note,
            id,
        }
    }

    /// Makes the latch no thread's.
    pub(crate) fn detach(&mut self) {
        self.slot.inspect(|slot| slot.disown(self.id));
        self.note.take().inspect(|note| note.erase());
    }

    pub(crate) fn keep_resident(&self) {
        self.frame.state.fetch_or(KEPT, Ordering::Relaxed);
    }

    /// Call this before a word is changed: the word's release carries the notice, and the log
    /// position, to whoever sees the change (*updates are noticed*).
    #[inline]
    pub(crate) fn begin_update(&self, lsn: u64) {
        self.frame.raise_lsn(lsn);
        if !self.frame.updated.load(Ordering::Relaxed) {
            self.frame.updated.store(true, Ordering::Relaxed);
        }
    }

    /// Records a change that was just made to a word, with a `SeqCst` read-modify-write.
    #[inline]
    pub(crate) fn mark_dirty(&self, lsn: u64) {
        self.frame.lower_first_lsn(lsn);
        // ORDERING: SeqCst pairs with the fence in `Saving::begin`: either we see that it has
        // cleared `DIRTY`, or its copy sees our word.
        if self.frame.state.load(Ordering::SeqCst) & DIRTY == 0 {
            // ORDERING: Release pairs with the acquire of the write-back that clears the flag.
            // UNCAUGHT(Release): the load above and that write-back's fence also order the word
            // before the copy.
            self.frame.state.fetch_or(DIRTY, Ordering::Release);
        }
    }
}

impl Drop for Shared<'_> {
    #[inline]
    fn drop(&mut self) {
        if model_has_failed() {
            return;
        }
        self.frame.contents.read();
        match self.slot {
            Some(slot) => slot.withdraw(),
            None => {
                if let Some(note) = self.note {
                    note.erase();
                }
                // ORDERING: Release pairs with the acquire of the writer that sees no readers.
                self.frame.state.fetch_sub(READER, Ordering::Release);
            }
        }
    }
}

/// The exclusive latch on a frame.
pub(crate) struct Exclusive<'a> {
    frames: &'a Frames,
    frame: &'a Frame,
    id: FrameId,
}

impl<'a> Exclusive<'a> {
    /// The caller has set `EXCLUSIVE`, and no reader is left.
    #[inline]
    pub(super) fn granted(frames: &'a Frames, (id, frame): Found<'a>) -> Self {
        frame.owner.store(this_thread().number(), Ordering::Relaxed);
        frame.contents.write();
        Self { frames, frame, id }
    }

    #[inline]
    pub(crate) fn id(&self) -> FrameId {
        self.id
    }

    #[inline]
    pub(crate) fn frame(&self) -> &'a Frame {
        self.frame
    }

    /// Makes the page dirty, and gives it a new version. Pages are marked before they are changed,
    /// so that a checkpoint waits for a change whose log record may already be out.
    #[inline]
    pub(crate) fn mark_dirty(&self) {
        let version = self.frame.version.load(Ordering::Relaxed);
        // ORDERING: Release pairs with the first load in `Frame::validated`, as in `end_refill`.
        self.frame.version.store(version + 2, Ordering::Release);
        if self.frame.state.load(Ordering::Relaxed) & DIRTY == 0 {
            self.frame.state.fetch_or(DIRTY, Ordering::Relaxed);
        }
    }

    /// As [`Shared::reassembled`].
    #[inline(always)]
    pub(crate) fn reassembled(self) -> Self {
        let Self { frames, frame, id } = *ManuallyDrop::new(self);
        Self { frames, frame, id }
    }

    #[inline]
    pub(crate) fn set_lsn(&self, lsn: u64) {
        self.frame.raise_lsn(lsn);
        self.frame.lower_first_lsn(lsn);
    }

    /// Marks the page as half changed. Releasing the latch publishes the mark.
    #[inline]
    pub(crate) fn poison(&self) {
        self.frame.state.fetch_or(POISONED, Ordering::Relaxed);
    }

    /// Removes that mark, and tells whether the page had it.
    pub(crate) fn clear_poison(&self) -> bool {
        self.frame.state.fetch_and(!POISONED, Ordering::Relaxed) & POISONED != 0
    }

    /// Turns away loads that take no latch (*odd is whole*).
    #[inline]
    pub(crate) fn begin_refill(&mut self) {
        let version = self.frame.version.load(Ordering::Relaxed);
        if version % 2 == 1 {
            // ORDERING: SeqCst pairs with the last load in `Frame::validated`: a load that passes
            // comes, in the single order, before every update of the page in its next frame.
            self.frame.version.store(version + 1, Ordering::SeqCst);
        }
        // ORDERING: pairs with the fence in `Frame::validated`.
        fence(Ordering::Release);
    }

    /// Lets loads that take no latch in again.
    #[inline]
    pub(crate) fn end_refill(&mut self) {
        let version = self.frame.version.load(Ordering::Relaxed);
        // ORDERING: Release pairs with the first load in `Frame::validated`.
        self.frame.version.store(version | 1, Ordering::Release);
    }

    /// Gives a clean frame to `page`, whose contents are still to come.
    #[inline]
    pub(crate) fn assign(&mut self, page: u64) {
        self.begin_refill();
        self.frame.page.store(page, Ordering::Relaxed);
        self.frame.lsn.store(0, Ordering::Relaxed);
        self.frame.first_lsn.store(NO_LSN, Ordering::Relaxed);
        self.frame.updated.store(false, Ordering::Relaxed);
        // Threads that wait here for the old page must not sit out the new page's read.
        (self.frames).change((self.id, self.frame), LEAVING, MAPPED | LOADING);
    }

    /// Ends the read that `assign` began, keeping the latch.
    pub(crate) fn end_loading(&mut self) {
        self.frames.change((self.id, self.frame), LOADING, 0);
    }

    /// Keeps new pins out, unless the page has one, and waits for a write-back that copied it
    /// before this latch was taken. Tells whether the page can now be dropped.
    pub(crate) fn prepare_to_leave(&self) -> bool {
        let leave = |state| (state & PINS == 0).then_some(state | LEAVING);
        let state = &self.frame.state;
        let may_leave = (state.fetch_update(Ordering::Relaxed, Ordering::Relaxed, leave)).is_ok();
        let is_saving = |state| state & SAVING != 0;
        while may_leave && is_saving(self.frame.state().0) {
            self.frames.park(self.id, self.frame.page(), is_saving);
        }
        may_leave
    }

    /// Drops the page, changed or not, and releases the frame. It must have no pin or write-back.
    pub(crate) fn vacate(mut self) {
        self.begin_refill();
        self.frames.saving_lsns[self.id].store(NO_LSN, Ordering::Relaxed);
        self.release(MAPPED | LEAVING | DIRTY | POISONED | KEPT, 0);
        std::mem::forget(self);
    }

    /// Becomes a reader without letting a writer or an eviction in.
    #[inline]
    pub(crate) fn downgrade(self) -> Shared<'a> {
        let this = ManuallyDrop::new(self);
        this.release(0, READER);
        Shared::counted((this.id, this.frame))
    }

    /// Like [`downgrade`](Self::downgrade), for a latch that a user holds.
    pub(crate) fn downgrade_attached(self) -> Shared<'a> {
        let frames = self.frames;
        let mut latch = self.downgrade();
        latch.attach(frames);
        latch
    }

    /// Pins a page that has just been read, and so has no pin yet.
    pub(crate) fn into_pin(self) -> Pinned<'a> {
        let this = ManuallyDrop::new(self);
        this.release(0, PIN);
        Pinned(this.frame)
    }

    #[inline]
    fn release(&self, clear: u64, set: u64) {
        self.frame.contents.write();
        self.frame.owner.store(0, Ordering::Relaxed);
        let latch = EXCLUSIVE | LOADING | BIASED | STREAKS;
        (self.frames).change((self.id, self.frame), latch | clear, set);
    }
}

impl Drop for Exclusive<'_> {
    #[inline]
    fn drop(&mut self) {
        if !model_has_failed() {
            self.release(0, 0);
        }
    }
}

/// One count in a frame's `PINS`, which keeps the page in the frame and nothing else.
pub(crate) struct Pinned<'a>(pub(super) &'a Frame);

impl<'a> Pinned<'a> {
    pub(crate) fn frame(&self) -> &'a Frame {
        self.0
    }
}

impl Drop for Pinned<'_> {
    fn drop(&mut self) {
        if !model_has_failed() {
            self.0.state.fetch_sub(PIN, Ordering::Relaxed);
        }
    }
}
