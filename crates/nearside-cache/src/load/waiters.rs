//! Where threads and tasks wait for one load.
//!
//! The verdict wakes them all, so none has a duty to pass it on, and any may give up at any time.
//! When the leader has gone without an answer they all ask again, and the first becomes leader.
//!
//! Model: `loom_waiter_takes_over`.

use std::any::Any;
use std::collections::BTreeMap;
use std::mem;
use std::task::{Poll, Waker};
use std::time::Instant;

use nearside_sync::{Condvar, Mutex};

use crate::reference::Ref;

/// How a load ended.
pub(super) enum Verdict<V: 'static> {
    /// The reference really borrows the cache, as every holder of the `Waiters` does.
    Answer(Option<Ref<'static, V>>),
    Failed(std::sync::Arc<dyn Any + Send + Sync>),
    Abandoned,
}

impl<V> Clone for Verdict<V> {
    fn clone(&self) -> Self {
        match self {
            Self::Answer(answer) => Self::Answer(answer.clone()),
            Self::Failed(error) => Self::Failed(error.clone()),
            Self::Abandoned => Self::Abandoned,
        }
    }
}

struct Room<V: 'static> {
    verdict: Option<Verdict<V>>,
    tasks: BTreeMap<u64, Waker>,
    tickets: u64,
}

pub(super) struct Waiters<V: 'static> {
    room: Mutex<Room<V>>,
    decided: Condvar,
}

impl<V> Waiters<V> {
    pub(super) fn new() -> Self {
        let room = Room {
            verdict: None,
            tasks: BTreeMap::new(),
            tickets: 0,
        };
        Self {
            room: Mutex::new(room),
            decided: Condvar::new(),
        }
    }

    pub(super) fn announce(&self, verdict: Verdict<V>) {
        let mut room = self.room.lock();
        room.verdict = Some(verdict);
        let tasks = mem::take(&mut room.tasks);
        drop(room);
        self.decided.notify_all();
        for task in tasks.into_values() {
            // One task's waker must not strand the others, or unwind the leader.
            nearside_rcu::raw::contain(|| task.wake());
        }
    }

    /// Blocks until there is a verdict or the deadline has passed.
    pub(super) fn wait(&self, deadline: Option<Instant>) -> Option<Verdict<V>> {
        let mut room = self.room.lock();
        while room.verdict.is_none() {
            room = match deadline {
                None => self.decided.wait(room),
                Some(deadline) => {
                    let left = deadline.checked_duration_since(Instant::now())?;
                    self.decided.wait_timeout(room, left).0
                }
            };
        }
        room.verdict.clone()
    }

    pub(super) fn seat(&self) -> Seat<'_, V> {
        Seat {
            waiters: self,
            ticket: None,
        }
    }
}

/// A task's place among the waiters. Dropping it forgets the task's waker.
pub(super) struct Seat<'w, V: 'static> {
    waiters: &'w Waiters<V>,
    ticket: Option<u64>,
}

impl<V> Seat<'_, V> {
    pub(super) fn poll(&mut self, waker: &Waker) -> Poll<Verdict<V>> {
        // A waker's clone and drop are the runtime's code, and run outside the lock.
        let waker = waker.clone();
        let mut room = self.waiters.room.lock();
        if let Some(verdict) = &room.verdict {
            self.ticket = None;
            return Poll::Ready(verdict.clone());
        }
        let ticket = *self.ticket.get_or_insert_with(|| {
            room.tickets += 1;
            room.tickets
        });
        let stale = room.tasks.insert(ticket, waker);
        drop(room);
        drop(stale);
        Poll::Pending
    }
}

impl<V> Drop for Seat<'_, V> {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            let waker = self.waiters.room.lock().tasks.remove(&ticket);
            drop(waker);
        }
    }
}
