//! Where threads and tasks wait for a condition.
//!
//! Every waiter is a [`Waker`] in one ordered map. A thread's waker signals a condition variable.
//!
//! # Invariants
//! - Enlist, then look: a waiter checks its condition after it has enlisted. Whoever makes the
//!   condition true takes the lock afterwards, so one of the two sees the other.
//! - Foreign code: wakers are cloned, woken and dropped outside the lock. One that panics as it is
//!   woken or dropped stops neither the others nor the caller.
//!
//! Progress: the queue has a mutex. Models: `a_waiting_thread_is_always_woken`,
//! `a_waiting_task_is_always_woken`, `a_waiter_that_gives_up_strands_nobody`.

use std::collections::BTreeMap;
use std::task::{Poll, Wake, Waker};
use std::{fmt, future};

use crate::atomic::AtomicBool;
use crate::atomic::Ordering::Relaxed;
use crate::time::Deadline;
use crate::{Condvar, Mutex, const_unless_loom, contain};

/// Threads and async tasks that wait, each under a key of the caller's choice.
///
/// [`wake`](Self::wake) wakes all the waiters of a key. So none has a duty to pass a signal on, and
/// any may give up at any time.
///
/// ```
/// use nearside_sync::time::Deadline;
/// use nearside_sync::{OnceBox, WaitQueue};
///
/// let (answer, queue) = (OnceBox::new(), WaitQueue::new());
/// std::thread::scope(|scope| {
///     scope.spawn(|| {
///         answer.set(42).unwrap();
///         queue.wake(0);
///     });
///     assert_eq!(queue.wait(0, Deadline::NEVER, || answer.get()), Some(&42));
/// });
/// ```
pub struct WaitQueue {
    /// Whether any waker is enlisted. It is written under the lock.
    is_occupied: AtomicBool,
    waiters: Mutex<Waiters>,
}

struct Waiters {
    /// By key, then by ticket.
    wakers: BTreeMap<(u64, u64), Waker>,
    tickets: u64,
}

impl WaitQueue {
    const_unless_loom! {
        /// Makes a queue that nobody waits in. It allocates nothing.
        pub fn new() -> Self {
            Self {
                is_occupied: AtomicBool::new(false),
                waiters: Mutex::new(Waiters { wakers: BTreeMap::new(), tickets: 0 }),
            }
        }
    }

    /// Blocks until `ready` has an answer, or returns `None` if it has none at the deadline.
    ///
    /// `ready` runs with no lock held, each time after the caller has enlisted. Check first, if the
    /// answer is usually there.
    pub fn wait<R>(
        &self,
        key: u64,
        deadline: Deadline,
        mut ready: impl FnMut() -> Option<R>,
    ) -> Option<R> {
        let signal = std::sync::Arc::new(Signal::default());
        let mut entry = Entry::new(self, key);
        loop {
            entry.enlist(signal.clone().into());
            if let Some(answer) = ready() {
                return Some(answer);
            }
            if !signal.wait(deadline) {
                return ready();
            }
        }
    }

    /// Like [`wait`](Self::wait), on any executor. Dropping the future gives up waiting, which is
    /// how a runtime's timeout ends it.
    pub async fn wait_async<R>(&self, key: u64, mut ready: impl FnMut() -> Option<R>) -> R {
        let mut entry = Entry::new(self, key);
        future::poll_fn(|context| {
            entry.enlist(context.waker().clone());
            ready().map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }

    /// Wakes all who wait under `key`. Call it after making their condition true.
    pub fn wake(&self, key: u64) {
        let woken: Vec<_> = self.edit(|waiters| {
            let theirs = (key, 0)..=(key, u64::MAX);
            waiters.wakers.extract_if(theirs, |_, _| true).collect()
        });
        for (_, waker) in woken {
            contain(|| waker.wake());
        }
    }

    /// Whether anyone waits, under any key. It is one relaxed load.
    ///
    /// To skip [`wake`](Self::wake) on its word, have a full fence between making the condition
    /// true and this call, and another at the start of `ready`, or an asymmetric pair of fences.
    #[inline]
    #[cfg_attr(nearside_lines, track_caller)]
    pub fn has_waiters(&self) -> bool {
        self.is_occupied.load(Relaxed)
    }

    fn edit<R>(&self, edit: impl FnOnce(&mut Waiters) -> R) -> R {
        let mut waiters = self.waiters.lock();
        let was_empty = waiters.wakers.is_empty();
        let result = edit(&mut waiters);
        if waiters.wakers.is_empty() != was_empty {
            self.is_occupied.store(was_empty, Relaxed);
        }
        result
    }
}

impl Default for WaitQueue {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for WaitQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WaitQueue").finish_non_exhaustive()
    }
}

/// One waiter's place, which it leaves when this is dropped.
struct Entry<'q> {
    queue: &'q WaitQueue,
    key: u64,
    ticket: Option<u64>,
}

impl<'q> Entry<'q> {
    fn new(queue: &'q WaitQueue, key: u64) -> Self {
        let ticket = None;
        Self { queue, key, ticket }
    }

    fn enlist(&mut self, waker: Waker) {
        let stale = self.queue.edit(|waiters| {
            let ticket = *self.ticket.get_or_insert_with(|| {
                waiters.tickets += 1;
                waiters.tickets
            });
            waiters.wakers.insert((self.key, ticket), waker)
        });
        contain(|| drop(stale));
    }
}

impl Drop for Entry<'_> {
    fn drop(&mut self) {
        if let Some(ticket) = self.ticket {
            let waker = (self.queue).edit(|waiters| waiters.wakers.remove(&(self.key, ticket)));
            contain(|| drop(waker));
        }
    }
}

/// What a thread sleeps on.
#[derive(Default)]
struct Signal {
    is_raised: Mutex<bool>,
    raised: Condvar,
}

impl Signal {
    /// Sleeps until the signal is raised, and lowers it. Returns false once the deadline has passed,
    /// raised or not, so that a stream of signals cannot keep a waiter beyond it.
    fn wait(&self, deadline: Deadline) -> bool {
        let mut is_raised = self.is_raised.lock();
        loop {
            is_raised = match deadline.remaining() {
                Some(left) if left.is_zero() => return false,
                _ if std::mem::take(&mut *is_raised) => return true,
                Some(left) => self.raised.wait_timeout(is_raised, left).0,
                None => self.raised.wait(is_raised),
            };
        }
    }
}

impl Wake for Signal {
    fn wake(self: std::sync::Arc<Self>) {
        *self.is_raised.lock() = true;
        self.raised.notify_one();
    }
}
