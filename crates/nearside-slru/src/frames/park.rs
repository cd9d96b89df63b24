//! Waiting for a frame's flags to clear.
//!
//! A sleeper enlists in its queue, and then sets `PARKED` and checks the flags in one step. Whoever
//! changes a flag also clears `PARKED`, and wakes the queue if that was set. So no wake-up is lost.
//! Model: `loom_two_misses_read_once`.

use std::time::Duration;

#[cfg(not(loom))]
use nearside_sync::WaitQueue;
use nearside_sync::atomic::Ordering;
use nearside_sync::time::Deadline;
use nearside_sync::{Backoff, spin_loop};

use super::announce::this_thread;
use super::state::{EXCLUSIVE, LOADING, MAPPED, PARKED, WRITER};
use super::{Found, FrameId, Frames};
use crate::Error;
use crate::patience::{LONGEST_PAUSE, Patience, Wait};

const MOST_QUEUES: usize = 64;
/// How often a waiter looks again before it sleeps.
const SPINS: u32 = if cfg!(loom) { 0 } else { 6 };
/// A waiter that is woken in vain after this long asks writers to let it in.
const STARVING_AFTER: Duration = Duration::from_millis(1);

/// Stays off a contended line for twice as long each round, so that its holder gets work done.
fn back_off(round: u32) {
    if !cfg!(loom) {
        (0..8 << round).for_each(|_| spin_loop());
    }
}

/// Stands for `nearside_sync::WaitQueue`, which has models of its own. That one takes six locks for
/// a sleep and its wake-up, and loom would try a switch at each. A model's frames share no queue.
#[cfg(loom)]
#[derive(Default)]
struct WaitQueue(nearside_sync::Mutex<()>, nearside_sync::Condvar);

#[cfg(loom)]
impl WaitQueue {
    fn wait(&self, _key: u64, _: Deadline, mut ready: impl FnMut() -> Option<()>) {
        let mut enlisted = self.0.lock();
        while ready().is_none() {
            enlisted = self.1.wait(enlisted);
        }
    }

    fn wake(&self, _key: u64) {
        let _lock = self.0.lock();
        self.1.notify_all();
    }
}

/// Places to sleep, shared among the frames.
pub(super) struct Parking(Box<[WaitQueue]>);

impl Parking {
    pub(super) fn new(frames: usize) -> Self {
        let queues = frames.min(MOST_QUEUES);
        Self((0..queues).map(|_| WaitQueue::default()).collect())
    }

    fn queue(&self, id: FrameId) -> &WaitQueue {
        &self.0[id % self.0.len()]
    }
}

impl Frames {
    /// Waits while the state `is_blocked`, then replaces it with what `step` makes of it, and
    /// returns that. Returns `None` if the frame does not hold `page`, or if `step` declines.
    ///
    /// The frame may have passed to another page and back to the same state meanwhile, so the
    /// caller checks the page again once its latch is in place (*checked under the latch*).
    pub(super) fn enter(
        &self,
        (id, page): (FrameId, u64),
        wait: &mut Wait,
        is_blocked: impl Fn(u64) -> bool,
        step: impl Fn(u64) -> Option<u64>,
    ) -> Result<Option<u64>, Error> {
        let frame = &self[id];
        let mut spins = 0;
        let mut is_starving = false;
        let entered = loop {
            let state = frame.state().0;
            if state & MAPPED == 0 || frame.page() != page {
                break None;
            }
            if !is_blocked(state) {
                let Some(next) = step(state) else { break None };
                if frame.acquire(state, next) {
                    break Some(next);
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
            if wait.is_allowed() && owner == this_thread().number() {
                return Err(Error::Deadlock { page });
            }
            // What is in the way and is no writer is a write-back.
            if state & LOADING != 0 || (state & EXCLUSIVE == 0 && is_blocked(state & !WRITER)) {
                wait.for_io(page)?;
            } else if wait.for_guard(page, self.guard_timeout)? > STARVING_AFTER {
                is_starving = true;
                frame.starving.store(true, Ordering::Relaxed);
            }
            self.park(id, page, &is_blocked);
        };
        if is_starving {
            frame.starving.store(false, Ordering::Relaxed);
        }
        Ok(entered)
    }

    /// Gives a waiter that was passed over the time to wake up. Otherwise a thread that takes the
    /// latch again as soon as it has released it would starve every sleeper.
    pub(super) fn defer_to_starving(&self, id: FrameId, wait: &Wait) {
        let starving = &self[id].starving;
        if starving.load(Ordering::Relaxed) && wait.is_allowed() {
            let (mut patience, mut backoff) = (Patience::default(), Backoff::new());
            while starving.load(Ordering::Relaxed) && patience.waited() < STARVING_AFTER {
                backoff.wait();
            }
            starving.store(false, Ordering::Relaxed);
        }
    }

    /// Sleeps for a while, if the frame still holds `page` and `is_blocked`.
    pub(super) fn park(&self, id: FrameId, page: u64, is_blocked: impl Fn(u64) -> bool) {
        let frame = &self[id];
        let deadline = match cfg!(loom) {
            true => Deadline::NEVER,
            false => Deadline::after(LONGEST_PAUSE),
        };
        let mut has_slept = false;
        self.parking.queue(id).wait(id as u64, deadline, || {
            if std::mem::replace(&mut has_slept, true) {
                return Some(());
            }
            // ORDERING: Acquire pairs with `change`, so that we see the page of the last `assign`.
            // Release pairs with it too, so that whoever sees `PARKED` finds us enlisted.
            // UNCAUGHT(Acquire, Release): with a stale page we only sleep through the next page's latch, and
            // under loom the queue's lock always sees the newest waiters.
            let state = frame.state.fetch_or(PARKED, Ordering::AcqRel);
            (!is_blocked(state) || frame.page() != page).then_some(())
        });
    }

    /// Clears and sets flags in one step, and wakes the frame's sleepers.
    #[inline]
    pub(super) fn change(&self, (id, frame): Found<'_>, clear: u64, set: u64) {
        // ORDERING: Release pairs with the acquire of every later latch, and of `Frame::state`.
        // UNCAUGHT(Acquire): it pairs with `park`; see there.
        let (Ok(before) | Err(before)) =
            frame
                .state
                .fetch_update(Ordering::AcqRel, Ordering::Relaxed, |state| {
                    Some(state & !(clear | PARKED) | set)
                });
        if before & PARKED != 0 {
            self.wake(id);
        }
    }

    #[cold]
    fn wake(&self, id: FrameId) {
        self.parking.queue(id).wake(id as u64);
    }
}
