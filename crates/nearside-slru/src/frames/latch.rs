//! Taking a frame's latch. The invariants are in the parent module.

use std::time::Duration;

use nearside_sync::Backoff;
use nearside_sync::atomic::Ordering;

use super::announce::this_thread;
use super::holders::{Holder, Note};
use super::state::{
    BIASED, DIRTY, EXCLUSIVE, HIT, HITS_IN_A_WRAP, KEPT, LEAVING, LOADING, MAPPED, PARKED, PIN,
    PINS, POISONED, READER, READERS, SAVING, STREAK, STREAKS, UPGRADING, WAITING, WRITER, YIELDING,
};
use super::{Exclusive, Found, Frame, FrameId, Frames, Pinned, Saving, Shared};
use crate::Error;
use crate::patience::Wait;

/// How long a writer first keeps new readers out while it waits for the old ones.
const FIRST_TURN: Duration = Duration::from_millis(10);
/// How long it then lets them in.
const YIELD: Duration = Duration::from_millis(1);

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
    ///
    /// `on_hit` runs before the latch is a value, which keeps that in registers. It must not panic.
    #[inline(always)]
    pub(crate) fn share_at_once<'a>(
        &'a self,
        (id, frame): Found<'a>,
        page: u64,
        attach: bool,
        on_hit: impl FnOnce(&Frame),
    ) -> Option<Shared<'a>> {
        let is_open = |state| state & (BIASED | WRITER | POISONED) == BIASED;
        let state = frame.state.load(Ordering::Relaxed);
        if is_open(state)
            && let Some(slot) = self.announcements.announce(id)
        {
            // ORDERING: SeqCst: see `Announcements::announce`. It also acquires the last writer's
            // release.
            if !is_open(frame.state.load(Ordering::SeqCst)) || frame.page() != page {
                slot.withdraw();
                return None;
            }
            slot.count_hit();
            on_hit(frame);
            return Some(Shared::new((id, frame), Some(slot), None));
        }
        self.enter_at_once(frame, state, WRITER, |state| self.with_reader(state))?;
        if frame.page() != page {
            self.take_back(id, READER);
            return None;
        }
        on_hit(frame);
        let note = attach.then(|| self.note_holder(id)).flatten();
        Some(Shared::new((id, frame), None, note))
    }

    /// Latches `id` for writing and counts a hit, if it holds `page` and nobody can be in it or
    /// waiting for it.
    #[inline(always)]
    pub(crate) fn lock_at_once<'a>(
        &'a self,
        (id, frame): Found<'a>,
        page: u64,
        on_hit: impl FnOnce(&Frame),
    ) -> Option<Exclusive<'a>> {
        if frame.starving.load(Ordering::Relaxed) {
            return None;
        }
        let state = frame.state.load(Ordering::Relaxed);
        self.enter_at_once(frame, state, WRITER | BIASED | READERS, |s| s | EXCLUSIVE)?;
        if frame.page() != page {
            self.take_back(id, EXCLUSIVE);
            return None;
        }
        on_hit(frame);
        Some(Exclusive::granted(self, (id, frame)))
    }

    /// Undoes a latch, and its hit, on a frame that turned out to have another page.
    #[cold]
    fn take_back(&self, id: FrameId, latch: u64) {
        self.count_hits(1_u64.wrapping_neg());
        match latch {
            READER => drop(Shared::counted((id, &self[id]))),
            _ => self.change((id, &self[id]), EXCLUSIVE, 0),
        }
    }

    /// Makes one attempt at `step`, on a usable frame without `blockers`, and counts a hit.
    #[inline]
    fn enter_at_once(
        &self,
        frame: &Frame,
        state: u64,
        blockers: u64,
        step: impl FnOnce(u64) -> u64,
    ) -> Option<()> {
        if state & (MAPPED | POISONED | blockers) != MAPPED {
            return None;
        }
        let next = step(state).wrapping_add(HIT);
        frame.acquire(state, next).then_some(())?;
        if next < HIT {
            self.count_wrap();
        }
        Some(())
    }

    #[cold]
    #[inline(never)]
    fn count_wrap(&self) {
        self.count_hits(HITS_IN_A_WRAP);
    }

    /// Notes that the calling thread has a counted latch on `id`, if there is room.
    #[inline]
    pub(super) fn note_holder(&self, id: FrameId) -> Option<&Note> {
        self.holders.note(Holder::new(this_thread(), id))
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

    /// Whether the calling thread is known to have a shared latch on `id`, whose state this is.
    fn is_held_here(&self, id: FrameId, state: u64) -> bool {
        let holder = Holder::new(this_thread(), id);
        (state & READERS != 0 && self.holders.contains(holder))
            || (state & BIASED != 0 && self.announcements.has_holder(id, holder))
    }

    /// Latches `id` for reading, or returns `None` if it does not hold `page`.
    pub(crate) fn share(
        &self,
        id: FrameId,
        page: u64,
        wait: &mut Wait,
    ) -> Result<Option<Shared<'_>>, Error> {
        // A writer that waits for this thread's first latch cannot go before its second.
        let is_blocked = |state| {
            state & EXCLUSIVE != 0
                || (state & WRITER != 0 && state & YIELDING == 0 && !self.is_held_here(id, state))
        };
        let step = |state| Some(self.with_reader(state));
        let entered = self.enter((id, page), wait, is_blocked, step)?;
        let latch = entered.map(|_| Shared::counted((id, &self[id])));
        Ok(latch.filter(|latch| latch.frame().page() == page))
    }

    /// Pins `id`, or returns `None` if it does not hold `page`. It waits for no guard.
    pub(crate) fn pin(
        &self,
        id: FrameId,
        page: u64,
        wait: &mut Wait,
    ) -> Result<Option<Pinned<'_>>, Error> {
        let is_blocked = |state| state & (LOADING | LEAVING) != 0;
        let entered = self.enter((id, page), wait, is_blocked, |state| {
            assert!(state & PINS != PINS, "too many pins on one page");
            Some(state + PIN)
        })?;
        let pin = entered.map(|_| Pinned(&self[id]));
        Ok(pin.filter(|pin| pin.frame().page() == page))
    }

    /// Latches `id` for writing, or returns `None` if it does not hold `page`.
    pub(crate) fn lock(
        &self,
        id: FrameId,
        page: u64,
        wait: &mut Wait,
    ) -> Result<Option<Exclusive<'_>>, Error> {
        let frame = &self[id];
        if wait.is_allowed() && self.is_held_here(id, frame.state().0) && frame.page() == page {
            return Err(Error::Deadlock { page });
        }
        self.defer_to_starving(id, wait);
        let flag = |state| match state & (READERS | BIASED) {
            0 => EXCLUSIVE,
            _ => WAITING,
        };
        let is_blocked = |state| state & WRITER != 0;
        let Some(state) = self.enter((id, page), wait, is_blocked, |s| Some(s | flag(s)))? else {
            return Ok(None);
        };
        if frame.page() != page {
            self.change((id, frame), flag(state), 0);
            return Ok(None);
        }
        if flag(state) == WAITING {
            self.drain((id, page), wait, WAITING, 0)?;
        }
        Ok(Some(Exclusive::granted(self, (id, frame))))
    }

    /// Turns a shared latch into the exclusive one, with no writer between. If it cannot, the
    /// caller still has a shared latch.
    pub(crate) fn upgrade<'a>(
        &'a self,
        latch: Shared<'a>,
        wait: &mut Wait,
    ) -> Result<Exclusive<'a>, (Shared<'a>, Error)> {
        let (id, frame) = (latch.id(), latch.frame());
        let page = frame.page();
        // Only an eviction that is about to find our announcement can have set `EXCLUSIVE`.
        let is_blocked = |state| state & EXCLUSIVE != 0;
        let step = |state| (state & UPGRADING == 0).then(|| self.with_reader(state) | UPGRADING);
        let state = match self.enter((id, page), wait, is_blocked, step) {
            Ok(Some(state)) => state,
            Ok(None) => return Err((latch, Error::UpgradeConflict { page })),
            Err(error) => return Err((latch, error)),
        };
        drop(latch);
        let drained = if self.is_held_here(id, state) {
            self.change((id, frame), UPGRADING, 0);
            Err(Error::Deadlock { page })
        } else {
            self.drain((id, page), wait, UPGRADING, READER)
        };
        match drained {
            Ok(()) => Ok(Exclusive::granted(self, (id, frame))),
            Err(error) => Err((Shared::counted((id, frame)), error)),
        }
    }

    /// Waits until the only readers are the caller's `own`, and exchanges them and its `flag` for
    /// `EXCLUSIVE`. If it fails, it clears the flag. It polls, because an announced reader leaves
    /// with a plain store.
    fn drain(
        &self,
        (id, page): (FrameId, u64),
        wait: &mut Wait,
        flag: u64,
        own: u64,
    ) -> Result<(), Error> {
        let frame = &self[id];
        let (mut backoff, mut turn, mut began) = (Backoff::new(), FIRST_TURN, None);
        let mut may_be_announced = true;
        loop {
            let state = frame.state().0;
            // The flag keeps new announcements out. A reader that is announced can still become
            // counted, but that changes the state.
            may_be_announced =
                may_be_announced && state & BIASED != 0 && self.announcements.contains(id);
            if !may_be_announced && state & (EXCLUSIVE | READERS) == own {
                if frame.acquire(state, (state - own) & !flag | EXCLUSIVE) {
                    return Ok(());
                }
                continue;
            }
            let waited = (wait.for_guard(page, self.guard_timeout))
                .inspect_err(|_| self.change((id, frame), flag, 0))?;
            if waited - *began.get_or_insert(waited) <= turn {
                backoff.wait();
                continue;
            }
            // A reader that we wait for may be waiting for one that waits for us, or have got its
            // guard from another thread. Turns grow, so that slow readers cannot starve us.
            self.change((id, frame), 0, YIELDING);
            nearside_sync::time::sleep(YIELD);
            self.change((id, frame), YIELDING, 0);
            (turn, began) = (turn.saturating_mul(2), None);
        }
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
        let in_use = WRITER | READERS | PINS | SAVING | KEPT | POISONED;
        if state & in_use != 0 || (dirty && !may_save) {
            return Claim::Busy;
        }
        let claimed = match dirty {
            true => Saving::claim(state),
            false => state | EXCLUSIVE | LEAVING,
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
        let is_announced = state & BIASED != 0 && self.announcements.contains(id);
        if is_announced || frame.state().0 & (DIRTY | KEPT) != 0 {
            self.change((id, frame), EXCLUSIVE | LEAVING, 0);
            return Claim::Busy;
        }
        Claim::Clean(Exclusive::granted(self, (id, frame)))
    }
}
