//! Taking and releasing a frame's latch. The invariants are in the parent module.

use std::mem::ManuallyDrop;
use std::time::Duration;

use nearside_sync::Backoff;
use nearside_sync::atomic::{Ordering, fence};

use super::announce::Slot;
use super::park::this_thread;
use super::{
    BIASED, DIRTY, EXCLUSIVE, Found, Frame, FrameId, Frames, HIT, HITS_IN_A_WRAP, KEPT, LOADING,
    MAPPED, PARKED, READER, READERS, SAVING, STREAK, STREAKS, Saving, Wait,
};
use crate::Error;

/// How long a writer first keeps new readers out while it waits for the old ones.
const FIRST_TURN: Duration = Duration::from_millis(10);
/// How long it then stands back.
const STAND_BACK: Duration = Duration::from_millis(1);

/// A shared latch on a frame.
pub(crate) struct Shared<'a> {
    frame: &'a Frame,
    /// Where the reader is announced, unless it is counted.
    slot: Option<&'a Slot>,
    id: FrameId,
}

impl<'a> Shared<'a> {
    /// Takes over one count in the frame's `READERS`.
    #[inline]
    pub(super) fn counted(frame: &'a Frame, id: FrameId) -> Self {
        frame.contents.read();
        Self {
            frame,
            slot: None,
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

    pub(crate) fn keep_resident(&self) {
        self.frame.state.fetch_or(KEPT, Ordering::Relaxed);
    }

    /// Call this before a word is changed: the word's release carries the notice, and the log
    /// position, to whoever sees the change (W3).
    #[inline]
    pub(crate) fn begin_update(&self, lsn: u64) {
        self.frame.raise_lsn(lsn);
        if !self.frame.updated.load(Ordering::Relaxed) {
            self.frame.updated.store(true, Ordering::Relaxed);
        }
    }

    /// Records a change that was just made to a word, with a `SeqCst` read-modify-write.
    #[inline]
    pub(crate) fn mark_dirty(&self) {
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
        self.frame.contents.read();
        match self.slot {
            Some(slot) => slot.withdraw(),
            // ORDERING: Release pairs with the acquire of the writer that sees no readers.
            None => drop(self.frame.state.fetch_sub(READER, Ordering::Release)),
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
    /// The caller has set `EXCLUSIVE` and seen every reader leave.
    #[inline]
    fn granted(frames: &'a Frames, (id, frame): Found<'a>) -> Self {
        frame.owner.store(this_thread(), Ordering::Relaxed);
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

    /// Pages are marked before they are changed, so that a checkpoint waits for a change whose
    /// log record may already be out.
    #[inline]
    pub(crate) fn mark_dirty(&self) {
        if self.frame.state.load(Ordering::Relaxed) & DIRTY == 0 {
            self.frame.state.fetch_or(DIRTY, Ordering::Relaxed);
        }
    }

    /// Turns away loads that take no latch (F5).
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

    /// Lets loads that take no latch in again (F5).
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
        self.frame.updated.store(false, Ordering::Relaxed);
        // Threads that wait here for the old page must not sit out the new page's read.
        self.frames
            .change((self.id, self.frame), 0, MAPPED | LOADING);
    }

    /// Ends the read that `assign` began, keeping the latch.
    pub(crate) fn end_loading(&mut self) {
        self.frames.change((self.id, self.frame), LOADING, 0);
    }

    /// Drops the page, changed or not, and releases the frame. No write-back may be under way.
    pub(crate) fn vacate(mut self) {
        self.begin_refill();
        self.release(MAPPED | DIRTY | KEPT, 0);
        std::mem::forget(self);
    }

    /// Becomes a reader without letting a writer or an eviction in.
    #[inline]
    pub(crate) fn downgrade(self) -> Shared<'a> {
        let this = ManuallyDrop::new(self);
        this.release(0, READER);
        Shared::counted(this.frame, this.id)
    }

    /// Waits for a write-back that copied the page before this latch was taken.
    pub(crate) fn wait_until_saved(&self) {
        while self.frame.state().0 & SAVING != 0 {
            self.frames.park(self.id, self.frame.page(), SAVING);
        }
    }

    #[inline]
    fn release(&self, clear: u64, set: u64) {
        self.frame.contents.write();
        self.frame.owner.store(0, Ordering::Relaxed);
        let latch = EXCLUSIVE | LOADING | BIASED | STREAKS;
        self.frames
            .change((self.id, self.frame), latch | clear, set);
    }
}

impl Drop for Exclusive<'_> {
    #[inline]
    fn drop(&mut self) {
        self.release(0, 0);
    }
}

/// What came of trying to evict a frame.
pub(crate) enum Claim<'a> {
    /// The frame is clean and ours.
    Clean(Exclusive<'a>),
    /// The frame must be written first, and that is ours to do.
    Dirty(Saving<'a>, Shared<'a>),
    /// The frame is in use.
    Busy,
}

impl Frames {
    /// Latches `id` for reading and counts a hit, if it holds `page` and nothing is in the way.
    /// If the frame is biased and the CPU's slot is free, the frame's line is not written.
    #[inline(always)]
    pub(crate) fn share_at_once<'a>(
        &'a self,
        (id, frame): Found<'a>,
        page: u64,
    ) -> Option<Shared<'a>> {
        let is_open = |state| state & (BIASED | EXCLUSIVE) == BIASED;
        if is_open(frame.state.load(Ordering::Relaxed))
            && let Some(slot) = self.announcements.local().announce(id)
        {
            // ORDERING: SeqCst: see `Local::announce`. It also acquires the last writer's release.
            if !is_open(frame.state.load(Ordering::SeqCst)) || frame.page() != page {
                slot.withdraw();
                return None;
            }
            slot.count_hit();
            frame.contents.read();
            let slot = Some(slot);
            return Some(Shared { frame, slot, id });
        }
        let entered = self.enter_at_once(frame, EXCLUSIVE, |state| self.with_reader(state));
        let latch = entered.then(|| Shared::counted(frame, id));
        latch.filter(|_| self.confirm_hit(frame, page))
    }

    /// Latches `id` for writing and counts a hit, if it holds `page` and nobody can be in it or
    /// waiting for it.
    #[inline(always)]
    pub(crate) fn lock_at_once<'a>(
        &'a self,
        (id, frame): Found<'a>,
        page: u64,
    ) -> Option<Exclusive<'a>> {
        let entered = !frame.hungry.load(Ordering::Relaxed)
            && self.enter_at_once(frame, EXCLUSIVE | BIASED | READERS, |s| s | EXCLUSIVE);
        let latch = entered.then(|| Exclusive::granted(self, (id, frame)));
        latch.filter(|_| self.confirm_hit(frame, page))
    }

    /// Whether a frame that was just latched holds `page` (F2). If not, its hit is taken back.
    #[inline]
    fn confirm_hit(&self, frame: &Frame, page: u64) -> bool {
        let holds_page = frame.page() == page;
        if !holds_page {
            self.count_hits(1_u64.wrapping_neg());
        }
        holds_page
    }

    /// Makes one attempt at `step`, on a mapped frame without `blockers`, and counts a hit.
    #[inline]
    fn enter_at_once(&self, frame: &Frame, blockers: u64, step: impl FnOnce(u64) -> u64) -> bool {
        let state = frame.state.load(Ordering::Relaxed);
        if state & (MAPPED | blockers) != MAPPED {
            return false;
        }
        let (next, wrapped) = step(state).overflowing_add(HIT);
        let entered = frame.acquire(state, next);
        if entered && wrapped {
            self.count_hits(HITS_IN_A_WRAP);
        }
        entered
    }

    /// The state with one more counted reader.
    #[inline]
    fn with_reader(&self, state: u64) -> u64 {
        // The last count is left for `Saving::claim`.
        let has_room = state & READERS < READERS - READER;
        assert!(has_room, "too many guards on one page");
        if state & STREAKS < self.bias_after {
            state + READER + STREAK
        } else {
            (state + READER) | BIASED
        }
    }

    /// Latches `id` for reading, or returns `None` if it does not hold `page`.
    pub(crate) fn share(
        &self,
        id: FrameId,
        page: u64,
        wait: &mut Wait,
    ) -> Result<Option<Shared<'_>>, Error> {
        let entered = self.enter(id, page, wait, EXCLUSIVE, |state| {
            Some(self.with_reader(state))
        })?;
        let latch = entered.then(|| Shared::counted(&self[id], id));
        Ok(latch.filter(|latch| latch.frame.page() == page))
    }

    /// Latches `id` for writing, or returns `None` if it does not hold `page`.
    pub(crate) fn lock(
        &self,
        id: FrameId,
        page: u64,
        wait: &mut Wait,
    ) -> Result<Option<Exclusive<'_>>, Error> {
        let frame = &self[id];
        let mut turn = FIRST_TURN;
        self.defer_to_hungry(id, wait);
        while self.enter(id, page, wait, EXCLUSIVE, |state| Some(state | EXCLUSIVE))? {
            let drained = if frame.page() == page {
                self.drain(id, page, wait, turn)
            } else {
                self.change((id, frame), EXCLUSIVE, 0);
                break;
            };
            if let Ok(true) = drained {
                return Ok(Some(Exclusive::granted(self, (id, frame))));
            }
            // A reader that we wait for may itself be waiting, behind us, to read the page again.
            // So let readers in for a moment. Turns grow, so that slow readers cannot starve us.
            self.change((id, frame), EXCLUSIVE, 0);
            drained?;
            nearside_sync::host::sleep(STAND_BACK);
            turn = turn.saturating_mul(2);
        }
        Ok(None)
    }

    /// Waits for the readers to leave, and tells whether they did within `turn`. It polls,
    /// because an announced reader leaves with a plain store.
    fn drain(
        &self,
        id: FrameId,
        page: u64,
        wait: &mut Wait,
        turn: Duration,
    ) -> Result<bool, Error> {
        let mut backoff = Backoff::new();
        let mut began = None;
        while self.has_readers(id) {
            let waited = wait.for_guard(page, self.guard_timeout)?;
            if waited - *began.get_or_insert(waited) > turn {
                return Ok(false);
            }
            backoff.wait();
        }
        Ok(true)
    }

    /// The caller has set `EXCLUSIVE`, so no new reader stays.
    #[inline]
    fn has_readers(&self, id: FrameId) -> bool {
        // ORDERING: Acquire pairs with the release in `Shared::drop`.
        let state = self[id].state.load(Ordering::Acquire);
        state & READERS != 0 || (state & BIASED != 0 && self.announcements.contains(id))
    }

    /// Latches a frame that the caller took from the free list.
    pub(crate) fn lock_vacant(&self, id: FrameId) -> Exclusive<'_> {
        let frame = &self[id];
        // Only a mapped frame can be latched in any other way, so there is nobody to wait for.
        // ORDERING: Acquire pairs with the release in `Exclusive::vacate`.
        // UNCAUGHT(Acquire): the free list's lock also orders the two.
        let state = frame.state.fetch_or(EXCLUSIVE, Ordering::Acquire);
        assert_eq!((state % HIT) & !PARKED, 0, "a free frame is in use");
        Exclusive::granted(self, (id, frame))
    }

    /// Tries to take `id` from its page, without waiting. The caller holds the lock of the page's
    /// shard. A dirty frame counts as busy unless `may_save`.
    #[inline]
    pub(crate) fn claim(&self, id: FrameId, may_save: bool) -> Claim<'_> {
        let frame = &self[id];
        let state = frame.state.load(Ordering::Relaxed);
        let dirty = state & DIRTY != 0;
        if state & (EXCLUSIVE | SAVING | KEPT | READERS) != 0 || (dirty && !may_save) {
            return Claim::Busy;
        }
        let claimed = if dirty {
            Saving::claim(state)
        } else {
            state | EXCLUSIVE
        };
        if !frame.acquire(state, claimed) {
            return Claim::Busy;
        }
        if dirty {
            let (saving, latch) = Saving::begin(self, id);
            return Claim::Dirty(saving, latch);
        }
        // An announced reader may have changed a word or kept the page, and left, since the
        // swap. So the flags are read again, after the slots.
        if self.has_readers(id) || frame.state().0 & (DIRTY | KEPT) != 0 {
            self.change((id, frame), EXCLUSIVE, 0);
            return Claim::Busy;
        }
        Claim::Clean(Exclusive::granted(self, (id, frame)))
    }
}
