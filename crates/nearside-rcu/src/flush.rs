//! Waiting until all garbage that no `Ref` holds has been dropped.
//!
//! The difficulty is garbage that another thread has in hand. So a flush collects everywhere and waits
//! for the threads that are at work: all earlier garbage is now dropped, or counted as waiting. Then it
//! waits for the guards and views that are open, and again for those who scanned before that. Whoever
//! takes a waiting list from here on finds only `Ref`s in the way. The flush takes those that it can, and
//! waits for the threads that have the others.
//!
//! Flushes take no lock, and hold nobody up but the drop of a container whose destructor they are running.
//!
//! Models: `rcu_engine::flush`.

use std::time::Duration;

use nearside_sync::Backoff;
use nearside_sync::time::Deadline;

use crate::garbage::{Store, each_slot, each_store, visit};
use crate::periods;
use crate::reclaimer::collect_everywhere;
use crate::slot::Kind;
use crate::threads::{Current, current, records};

/// Why [`flush`] could not finish. Nothing is lost: the garbage stays pending.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FlushError {
    /// The calling thread holds a guard or a map's view, so it would wait for itself.
    #[error("cannot flush while this thread holds a guard")]
    GuardHeld,
    /// The caller is a deferred destructor, so it would wait for itself.
    #[error("cannot flush from a deferred destructor")]
    InDestructor,
    /// Another thread stayed in a guard, a view or a deferred destructor for the whole time allowed.
    #[error("flush timed out waiting for another thread's guard or deferred destructor")]
    TimedOut,
}

/// Drops everything that was replaced, removed or deferred before this call, in any container, and
/// returns free memory to the operating system. It leaves only what a [`Ref`] or an owned guard of a map
/// still holds, or a read in progress is about to.
///
/// It waits for the guards and views that are open, and for deferred destructors that other threads are
/// running: do not call it while holding a lock that they need.
///
/// ```
/// use nearside_rcu::{FlushError, Rcu, flush, pending, pin};
///
/// let setting = Rcu::new(1);
/// let guard = pin();
/// let seen = setting.get(&guard);
/// setting.store(seen + 1);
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
/// Fails instead of hanging if the caller holds a guard or a view, or is a deferred destructor.
///
/// [`Ref`]: crate::Ref
pub fn flush() -> Result<(), FlushError> {
    flush_until(Deadline::NEVER)
}

/// Like [`flush`], but waits for other threads for `limit` at most. The destructors that it runs
/// itself are not cut short.
///
/// # Errors
///
/// Those of [`flush`], and [`FlushError::TimedOut`].
pub fn flush_timeout(limit: Duration) -> Result<(), FlushError> {
    flush_until(Deadline::after(limit))
}

fn flush_until(deadline: Deadline) -> Result<(), FlushError> {
    let thread = current();
    if thread.depth.get() != 0 {
        return Err(FlushError::InDestructor);
    }
    let is_view = |value| matches!(Kind::of(value), Some((Kind::Local, _)));
    if thread.reader.is_inside() || thread.slots.iter().any(|slot| is_view(slot.value())) {
        return Err(FlushError::GuardHeld);
    }
    let flush = Flush { thread, deadline };
    let result = flush.run();
    nearside_numa::raw::trim();
    result
}

struct Flush {
    thread: Current,
    deadline: Deadline,
}

impl Flush {
    fn run(&self) -> Result<(), FlushError> {
        collect_everywhere(&self.thread);
        self.wait_for_collectors()?;
        self.wait_for_guards()?;

        let mut epochs = Vec::new();
        each_store(|store| {
            if store.has_waiting_garbage() {
                epochs.push((store.id, store.advance_epoch()));
            }
        });
        if epochs.is_empty() {
            // A collector that has emptied a list may still be running the last destructor.
            return self.wait_for_collectors();
        }
        for (id, epoch) in epochs {
            self.poll(|| {
                let mut has_closed = Ok(true);
                visit(id, |store| {
                    has_closed = self.have_views_closed(store, epoch)
                });
                has_closed
            })?;
        }
        self.wait_for_collectors()?;
        collect_everywhere(&self.thread);
        self.wait_for_collectors()?;
        // Those may have shared a pile with others, who began later. All of it is claimed by now.
        self.wait_for_collectors()
    }

    fn wait_for_collectors(&self) -> Result<(), FlushError> {
        let mut jobs = Vec::new();
        records().each_active(u64::MAX, |record| {
            jobs.extend(record.work().map(|job| (record, job)))
        });
        (jobs.into_iter())
            .try_for_each(|(record, job)| self.poll(|| Ok(record.work() != Some(job))))
    }

    fn wait_for_guards(&self) -> Result<(), FlushError> {
        let (period, mut polls) = (periods::begin(), 0u64);
        self.poll(|| {
            polls += 1;
            // Seize keeps something for each time that it is asked.
            if polls > 1 && polls.is_power_of_two() {
                periods::restart(period);
            }
            Ok(periods::ended() >= period)
        })
    }

    /// Whether no view shows `epoch` or an earlier one. Those that hold garbage are visible already,
    /// since a writer's fence has followed all that is waiting.
    fn have_views_closed(&self, store: &Store, epoch: u64) -> Result<bool, FlushError> {
        let (mut is_open, mut is_ours) = (false, false);
        each_slot(
            None,
            || Some(store),
            |index, slot, value| {
                if Kind::of(value)
                    .is_some_and(|(kind, shown)| kind == Kind::Local && shown <= epoch)
                    && slot.table() == store.id
                    && !records().get(index).is_lost()
                {
                    is_open = true;
                    is_ours |= index == self.thread.index;
                }
            },
        );
        if is_ours {
            Err(FlushError::GuardHeld)
        } else {
            Ok(!is_open)
        }
    }

    fn poll(
        &self,
        mut is_done: impl FnMut() -> Result<bool, FlushError>,
    ) -> Result<(), FlushError> {
        let mut backoff = Backoff::new();
        while !is_done()? {
            if self.deadline.has_passed() {
                return Err(FlushError::TimedOut);
            }
            backoff.wait();
        }
        Ok(())
    }
}
