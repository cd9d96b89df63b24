//! Waiting until everything that was retired has been dropped.
//!
//! The difficulty is garbage that another thread has in hand: it may be dropped or put back, and
//! once put back, picked up by a third. So a flush closes the shelves to passes, empties the
//! rings, waits for the threads that are at work, and only then empties the shelves. It now has
//! all the earlier garbage that is left. Flushes take turns, because each keeps what it has
//! gathered to itself.
//!
//! Models: `flush_takes_a_busy_writers_garbage`, `flush_races_another_reclaimer`,
//! `each_of_two_flushes_keeps_its_promise`.

use std::collections::VecDeque;
use std::io;
use std::time::{Duration, Instant};

use nearside_sync::atomic::{AtomicBool, Ordering};
use nearside_sync::{Backoff, Condvar, Mutex, const_unless_loom};

use crate::domain::domain;
use crate::garbage::Garbage;
use crate::guard::settle;
use crate::local;
use crate::pass::{self, Pass};
use crate::record::Record;

/// By this poll, a wait has lasted about a millisecond.
const LONG_WAIT: u64 = 16;

/// Why [`flush`] could not finish. Nothing is lost: the garbage stays pending.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum FlushError {
    /// The calling thread holds a guard, so it would wait for itself.
    #[error("cannot flush while this thread holds a guard")]
    GuardHeld,
    /// The caller is a deferred destructor, so it would wait for itself.
    #[error("cannot flush from a deferred destructor")]
    InDestructor,
    /// Another thread stayed in a guard or a deferred destructor for the whole time allowed.
    #[error("flush timed out waiting for another thread's guard or deferred destructor")]
    TimedOut,
    /// `membarrier` worked at first and fails now, so no grace period can begin. A program that
    /// installs a seccomp filter should allow the call, or call [`use_fences`] first.
    ///
    /// [`use_fences`]: crate::use_fences
    #[error("membarrier has stopped working; allow it, or set NEARSIDE_MEMBARRIER=off: {0}")]
    Membarrier(#[source] io::Error),
}

/// Drops everything that any thread retired before this call, except what a [`Ref`] still holds
/// or a load in progress is about to, and returns free memory to the operating system.
///
/// It waits for the guards that are open, and for deferred destructors that other threads are
/// running: do not call it while holding a lock that they need. What those destructors retire in
/// turn is left for later.
///
/// ```
/// use nearside_rcu::{FlushError, Rcu, flush, pending, pin};
///
/// let setting = Rcu::new(1);
/// let guard = pin();
/// setting.store(2);
/// assert!(matches!(flush(), Err(FlushError::GuardHeld)));
///
/// drop(guard);
/// flush()?;
/// assert_eq!(pending(), 0);
/// # Ok::<(), FlushError>(())
/// ```
///
/// # Errors
///
/// Fails instead of hanging if the caller holds a guard or is a deferred destructor, or if
/// `membarrier` has stopped working.
///
/// [`Ref`]: crate::Ref
pub fn flush() -> Result<(), FlushError> {
    flush_until(Deadline(None))
}

/// Like [`flush`], but waits for other threads for `limit` at most. The destructors that it runs
/// itself are not cut short.
///
/// # Errors
///
/// Those of [`flush`], and [`FlushError::TimedOut`].
pub fn flush_timeout(limit: Duration) -> Result<(), FlushError> {
    flush_until(Deadline(Instant::now().checked_add(limit)))
}

fn flush_until(deadline: Deadline) -> Result<(), FlushError> {
    let record = local::record();
    if record.reclaiming.get() {
        return Err(FlushError::InDestructor);
    }
    if record.reader.is_inside() {
        return Err(FlushError::GuardHeld);
    }
    record.reclaiming.set(true);
    let result = domain().flushes.in_turn(record.index, deadline, || {
        let mut garbage = Garbage::default();
        let result = gather(record, &mut garbage, deadline)
            .and_then(|()| wait_and_drop(record, &mut garbage, deadline));
        record.shelf.put(garbage);
        result
    });
    record.reclaiming.set(false);
    settle(record);
    nearside_numa::raw::trim();
    result
}

fn gather(own: &Record, garbage: &mut Garbage, deadline: Deadline) -> Result<(), FlushError> {
    let domain = domain();
    let gathering = &domain.flushes.gathering;
    // ORDERING: Acquire pairs with the Release in `is_gathering`: a pass sees the flag, or we see
    // that it is at work.
    gathering.swap(true, Ordering::Acquire);
    domain
        .records
        .iter()
        .for_each(|record| record.ring.take(garbage));
    let take_shelves =
        |garbage: &mut _| domain.records.iter().for_each(|it| it.shelf.take(garbage));
    let result = domain.records.iter().try_for_each(|record| {
        let Some(job) = record.work() else {
            return Ok(());
        };
        deadline.poll(|polls| {
            if polls >= LONG_WAIT {
                // A slow destructor is keeping the shelves closed, so reclaim in the passes' place.
                take_shelves(garbage);
                // SAFETY: `take_ready` says so.
                unsafe { pass::destroy(own, pass::take_ready(own, garbage, Pass::Full)) };
            }
            Ok(record.work() != Some(job))
        })
    });
    take_shelves(garbage);
    // ORDERING: Release pairs with the Acquire in `is_gathering`: a pass that finds the shelves
    // open again comes after our look at them.
    // UNCAUGHT(Release): without it a later pass could take a shelf ahead of that look, and loom
    // never lets a read-modify-write overtake an earlier one.
    gathering.swap(false, Ordering::Release);
    result
}

fn wait_and_drop(
    record: &Record,
    garbage: &mut Garbage,
    deadline: Deadline,
) -> Result<(), FlushError> {
    let domain = domain();
    let stamp = domain.periods.stamp();
    garbage.stamp(stamp);
    deadline.poll(|polls| {
        // Seize may need asking again, and keeps something for each time that it is asked.
        if polls.is_power_of_two() {
            domain.start(stamp).map_err(FlushError::Membarrier)?;
        }
        Ok(domain.ended() >= stamp)
    })?;
    // SAFETY: their period has ended, and the scan comes after that.
    unsafe { pass::destroy(record, garbage.take_ready(stamp, || domain.hazards())) };
    Ok(())
}

#[derive(Clone, Copy)]
struct Deadline(Option<Instant>);

impl Deadline {
    /// The time that is left, if there is a limit.
    fn left(self) -> Result<Option<Duration>, FlushError> {
        match self
            .0
            .map(|at| at.saturating_duration_since(Instant::now()))
        {
            Some(Duration::ZERO) => Err(FlushError::TimedOut),
            left => Ok(left),
        }
    }

    /// Calls `done`, with the number of the call from 1, until it returns true.
    fn poll(self, mut done: impl FnMut(u64) -> Result<bool, FlushError>) -> Result<(), FlushError> {
        let (mut backoff, mut polls) = (Backoff::new(), 1);
        while !done(polls)? {
            self.left()?;
            backoff.wait();
            polls += 1;
        }
        Ok(())
    }
}

/// The flushes that are under way.
pub(crate) struct Flushes {
    /// Their records' indices in order of arrival, so that none starves.
    queue: Mutex<VecDeque<usize>>,
    moved: Condvar,
    gathering: AtomicBool,
}

impl Flushes {
    const_unless_loom! {
        pub(crate) fn new() -> Self {
            Self {
                queue: Mutex::new(VecDeque::new()),
                moved: Condvar::new(),
                gathering: AtomicBool::new(false),
            }
        }
    }

    /// Whether a pass, which is already shown as at work, must leave the shelves alone.
    pub(crate) fn is_gathering(&self) -> bool {
        // A fence and a load would do too, but under loom that fence would stand in for the heavy
        // one, and no model could miss it.
        // ORDERING: Release pairs with the first swap in `gather`, and Acquire with the second.
        // UNCAUGHT(Acquire): as for that second swap.
        self.gathering.fetch_or(false, Ordering::AcqRel)
    }

    fn in_turn(
        &self,
        ticket: usize,
        deadline: Deadline,
        flush: impl FnOnce() -> Result<(), FlushError>,
    ) -> Result<(), FlushError> {
        let result = self.wait_for_turn(ticket, deadline).and_then(|()| flush());
        self.queue.lock().retain(|&waiting| waiting != ticket);
        self.moved.notify_all();
        result
    }

    fn wait_for_turn(&self, ticket: usize, deadline: Deadline) -> Result<(), FlushError> {
        let mut queue = self.queue.lock();
        queue.push_back(ticket);
        while queue.front() != Some(&ticket) {
            queue = match deadline.left()? {
                Some(left) => self.moved.wait_timeout(queue, left).0,
                None => self.moved.wait(queue),
            };
        }
        Ok(())
    }
}
