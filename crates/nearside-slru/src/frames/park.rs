//! Waiting for a frame's flags to clear.
//!
//! A sleeper sets `PARKED` and checks the flags in one step, while it holds its bay's mutex.
//! Whoever clears a flag also clears `PARKED`, and if that was set, passes through the mutex and
//! wakes the bay. So no wake-up is lost. Model: `loom_two_misses_read_once`.

use std::time::Duration;

use nearside_sync::atomic::Ordering;
use nearside_sync::{Backoff, Condvar, Mutex, spin_loop};

use super::{EXCLUSIVE, Found, FrameId, Frames, LOADING, MAPPED, PARKED};
use crate::Error;
use crate::patience::{LONGEST_PAUSE, Patience};

const MOST_BAYS: usize = 64;
/// How often a waiter looks again before it sleeps.
const SPINS: u32 = if cfg!(loom) { 0 } else { 6 };
/// A waiter that is woken in vain after this long asks writers to let it in.
const HUNGRY_AFTER: Duration = Duration::from_millis(1);

/// Stays off a contended line for twice as long each round, so that its holder gets work done.
fn back_off(round: u32) {
    if !cfg!(loom) {
        (0..8 << round).for_each(|_| spin_loop());
    }
}

/// Places to sleep, shared among the frames.
pub(super) struct Parking(Box<[(Mutex<()>, Condvar)]>);

impl Parking {
    pub(super) fn new(frames: usize) -> Self {
        let bays = frames.min(MOST_BAYS);
        Self((0..bays).map(|_| Default::default()).collect())
    }

    fn bay(&self, id: FrameId) -> &(Mutex<()>, Condvar) {
        &self.0[id % self.0.len()]
    }
}

/// Whether a call may wait or do I/O, and how long it has waited for guards.
#[derive(Debug)]
pub(crate) struct Wait(Option<Patience>);

impl Wait {
    #[inline]
    pub(crate) fn new(allowed: bool) -> Self {
        Self(allowed.then(Patience::default))
    }

    #[inline]
    pub(crate) fn is_allowed(&self) -> bool {
        self.0.is_some()
    }

    /// Asks to do I/O for `page`, or to wait for another thread's. That has no time limit.
    pub(crate) fn for_io(&mut self, page: u64) -> Result<(), Error> {
        *self.0.as_mut().ok_or(Error::WouldBlock { page })? = Patience::default();
        Ok(())
    }

    /// Asks to wait for a guard on `page`, and returns the time waited so far.
    pub(super) fn for_guard(&mut self, page: u64, limit: Duration) -> Result<Duration, Error> {
        match self.0.as_mut().ok_or(Error::WouldBlock { page })?.waited() {
            waited if waited >= limit => Err(Error::TimedOut { page }),
            waited => Ok(waited),
        }
    }
}

nearside_sync::thread_local! {
    static MARKER: u8 = const { 0 };
}

/// A number that no other live thread has. It is not 0, unless the thread's locals are gone.
#[inline]
pub(super) fn this_thread() -> usize {
    MARKER
        .try_with(|marker| std::ptr::from_ref(marker).addr())
        .unwrap_or(0)
}

impl Frames {
    /// Waits until none of `blockers` is set, then replaces the state with what `step` makes of
    /// it. Returns `false` if the frame does not hold `page`, or if `step` declines.
    ///
    /// The frame may have passed to another page and back to the same state meanwhile, so the
    /// caller checks the page again once its latch is in place (F2).
    pub(super) fn enter(
        &self,
        id: FrameId,
        page: u64,
        wait: &mut Wait,
        blockers: u64,
        step: impl Fn(u64) -> Option<u64>,
    ) -> Result<bool, Error> {
        let frame = &self[id];
        let mut spins = 0;
        let mut hungry = false;
        let entered = loop {
            let state = frame.state().0;
            if state & MAPPED == 0 || frame.page() != page {
                break false;
            }
            if state & blockers == 0 {
                let Some(next) = step(state) else { break false };
                if frame.acquire(state, next) {
                    break true;
                }
                back_off(spins);
                spins += u32::from(spins != SPINS);
                continue;
            }
            if spins != SPINS && state & LOADING == 0 {
                back_off(spins);
                spins += 1;
                continue;
            }
            let owner = frame.owner.load(Ordering::Relaxed);
            if wait.is_allowed() && owner != 0 && owner == this_thread() {
                return Err(Error::Deadlock { page });
            }
            if state & (EXCLUSIVE | LOADING) != EXCLUSIVE {
                wait.for_io(page)?;
            } else if wait.for_guard(page, self.guard_timeout)? > HUNGRY_AFTER {
                hungry = true;
                frame.hungry.store(true, Ordering::Relaxed);
            }
            self.park(id, page, blockers);
        };
        if hungry {
            frame.hungry.store(false, Ordering::Relaxed);
        }
        Ok(entered)
    }

    /// Gives a waiter that was passed over the time to wake up. Otherwise a thread that takes the
    /// latch again as soon as it has released it would starve every sleeper.
    pub(super) fn defer_to_hungry(&self, id: FrameId, wait: &Wait) {
        let hungry = &self[id].hungry;
        if hungry.load(Ordering::Relaxed) && wait.is_allowed() {
            let (mut patience, mut backoff) = (Patience::default(), Backoff::new());
            while hungry.load(Ordering::Relaxed) && patience.waited() < HUNGRY_AFTER {
                backoff.wait();
            }
            hungry.store(false, Ordering::Relaxed);
        }
    }

    /// Sleeps for a while, if the frame still holds `page` and has one of `blockers` set.
    pub(super) fn park(&self, id: FrameId, page: u64, blockers: u64) {
        let frame = &self[id];
        let (mutex, sleepers) = self.parking.bay(id);
        let guard = mutex.lock();
        // ORDERING: Acquire pairs with `change`, so that we see the page of the last `assign`.
        // UNCAUGHT(Acquire): with a stale page we only sleep through the next page's latch.
        let state = frame.state.fetch_or(PARKED, Ordering::Acquire);
        if state & blockers != 0 && frame.page() == page {
            drop(sleepers.wait_timeout(guard, LONGEST_PAUSE));
        }
    }

    /// Clears and sets flags in one step, and wakes the frame's sleepers.
    #[inline]
    pub(super) fn change(&self, (id, frame): Found<'_>, clear: u64, set: u64) {
        // ORDERING: Release pairs with the acquire of every later latch, and of `Frame::state`.
        let (Ok(before) | Err(before)) =
            frame
                .state
                .fetch_update(Ordering::Release, Ordering::Relaxed, |state| {
                    Some(state & !(clear | PARKED) | set)
                });
        if before & PARKED != 0 {
            self.wake(id);
        }
    }

    #[cold]
    fn wake(&self, id: FrameId) {
        let (mutex, sleepers) = self.parking.bay(id);
        drop(mutex.lock());
        sleepers.notify_all();
    }
}
