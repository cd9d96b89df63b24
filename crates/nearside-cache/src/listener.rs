//! Telling the user of removed values, in order for each key.
//!
//! A writer posts a notice under the shard's lock, and has it delivered after unlocking. Notices
//! with one hash form a queue. Whoever needs one delivered delivers those before it too, or waits
//! for the thread that is doing so.
//!
//! # Invariants
//! - IN_ORDER: only the first notice of a hash is delivered, by one thread, and it stays first
//!   until the listener has returned.
//! - NO_NESTING: a call from inside the listener leaves its notices to the delivery that it is in,
//!   so a chain of removals takes no more stack than one.
//! - NO_CYCLE: a thread inside a listener, a loader or a sweep's last step waits for no delivery. It
//!   leaves its notices to the thread that it would have waited for.
//!
//! Model: `loom_listener_hears_each_key_in_order`.

use std::collections::{BTreeMap, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr;

use nearside_sync::time::Deadline;
use nearside_sync::{CachePadded, Mutex, WaitQueue};

use crate::entry::Node;
use crate::nesting::{self, Scope};

/// Why a value left the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum RemovalCause {
    /// Its room was needed.
    Evicted,
    /// Its time to live or its time to idle ran out.
    Expired,
    /// Its key was given another answer, whether or not that was kept.
    Replaced,
    /// It was invalidated, removed or withheld.
    Invalidated,
}

/// An entry that has been unlinked, and not yet retired.
#[derive(Clone, Copy)]
pub(crate) struct Removed {
    pub(crate) node: Node,
    /// How many of its shard's average entries it weighs.
    pub(crate) heft: usize,
}

/// Stands for a notice, and for all earlier ones of its hash.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket {
    /// The shard, above the entry's half of the hash.
    queue: u64,
    number: u64,
}

struct Notice {
    entry: Removed,
    cause: RemovalCause,
    is_being_delivered: bool,
    /// What others have left to the thread that is delivering it.
    follow_ups: Vec<Ticket>,
}

/// One shard's notices.
#[derive(Default)]
struct Notices {
    by_ticket: BTreeMap<Ticket, Notice>,
    posted: u64,
}

impl Notices {
    /// The first notice that `ticket` stands for.
    fn first(&mut self, ticket: Ticket) -> Option<(&Ticket, &mut Notice)> {
        self.by_ticket
            .range_mut(
                Ticket {
                    number: 0,
                    ..ticket
                }..=ticket,
            )
            .next()
    }
}

#[derive(Default)]
struct Lane {
    notices: Mutex<Notices>,
    /// Those who wait for a delivery to end, by queue.
    waiters: WaitQueue,
}

pub(crate) type Callback = Box<dyn Fn(Node, RemovalCause) + Send + Sync>;

pub(crate) struct Listener {
    callback: Callback,
    lanes: Box<[CachePadded<Lane>]>,
}

fn queue_of(shard: usize, hash: u32) -> u64 {
    (shard as u64) << 32 | u64::from(hash)
}

/// How many calls of listeners the thread is inside, of any cache.
fn depth() -> usize {
    let mut depth = 0;
    nesting::find(|scope| {
        depth += usize::from(matches!(scope, Scope::Listener(..)));
        false
    });
    depth
}

impl Listener {
    pub(crate) fn new(callback: Callback, shards: usize) -> Self {
        let lanes = (0..shards).map(|_| CachePadded::default()).collect();
        Self { callback, lanes }
    }

    fn lane(&self, queue: u64) -> &Lane {
        &self.lanes[(queue >> 32) as usize]
    }

    fn name(&self) -> usize {
        ptr::from_ref(self).addr()
    }

    /// Queues a notice. The caller has the shard's lock, and later passes the ticket to `deliver`.
    pub(crate) fn post(&self, shard: usize, entry: Removed, cause: RemovalCause) -> Ticket {
        let queue = queue_of(shard, entry.node.hash);
        let mut notices = self.lane(queue).notices.lock();
        notices.posted += 1;
        let ticket = Ticket {
            queue,
            number: notices.posted,
        };
        let notice = Notice {
            entry,
            cause,
            is_being_delivered: false,
            follow_ups: Vec::new(),
        };
        notices.by_ticket.insert(ticket, notice);
        ticket
    }

    /// A ticket for the notices that this hash has now, if it has any.
    pub(crate) fn backlog(&self, shard: usize, hash: u32) -> Option<Ticket> {
        let queue = queue_of(shard, hash);
        let mut notices = self.lane(queue).notices.lock();
        let ticket = Ticket {
            queue,
            number: notices.posted,
        };
        notices.first(ticket).map(|_| ticket)
    }

    /// Sees to the delivery of the caller's own notices, and passes their entries to `retire`.
    /// Unless it `may_wait`, it leaves to another thread those that would need a wait.
    pub(crate) fn deliver(&self, tickets: Vec<Ticket>, may_wait: bool, retire: &dyn Fn(Removed)) {
        let is_ours = |scope| matches!(scope, Scope::Listener(name, _) if name == self.name());
        if let Some(Scope::Listener(_, queue)) = nesting::find(is_ours) {
            let mut notices = self.lane(queue).notices.lock();
            let current = notices.first(Ticket {
                queue,
                number: u64::MAX,
            });
            let (_, current) = current.expect("it stays until its listener returns");
            return current.follow_ups.extend(tickets);
        }
        // The other thread's listener may be waiting for our load or our sweep.
        let may_wait = may_wait && nesting::find(|_| true).is_none();
        self.drain(tickets.into(), may_wait, retire);
    }

    /// Delivers what it can of a backlog that is in a load's way. Says whether the load should wait
    /// for the rest.
    pub(crate) fn catch_up(&self, backlog: Ticket, retire: &dyn Fn(Removed)) -> bool {
        if depth() < 2 {
            self.drain([backlog].into(), false, retire);
        }
        // The other thread's listener may be waiting for our load or our sweep.
        nesting::find(|_| true).is_none()
    }

    fn drain(&self, mut tickets: VecDeque<Ticket>, may_wait: bool, retire: &dyn Fn(Removed)) {
        let mut panic = None;
        while let Some(&ticket) = tickets.front() {
            let lane = self.lane(ticket.queue);
            let mut notices = lane.notices.lock();
            let Some((&first, notice)) = notices.first(ticket) else {
                tickets.pop_front();
                continue;
            };
            if notice.is_being_delivered {
                if may_wait {
                    drop(notices);
                    self.wait(ticket, Deadline::NEVER);
                } else {
                    notice.follow_ups.extend(tickets.pop_front());
                }
                continue;
            }
            notice.is_being_delivered = true;
            let (entry, cause) = (notice.entry, notice.cause);
            drop(notices);

            let scope = Scope::Listener(self.name(), ticket.queue);
            let call = || nesting::within(scope, || (self.callback)(entry.node, cause));
            panic = panic.or(catch_unwind(AssertUnwindSafe(call)).err());

            let delivered = lane.notices.lock().by_ticket.remove(&first);
            if first == ticket {
                tickets.pop_front();
            }
            tickets.extend(delivered.into_iter().flat_map(|notice| notice.follow_ups));
            // A waiter enlists before it takes the lane's lock to look, so we see it or it sees us.
            if lane.waiters.has_waiters() {
                lane.waiters.wake(ticket.queue);
            }
            retire(entry);
        }
        if let Some(panic) = panic.filter(|_| !std::thread::panicking()) {
            resume_unwind(panic);
        }
    }

    fn is_idle(&self, ticket: Ticket) -> Option<()> {
        let mut notices = self.lane(ticket.queue).notices.lock();
        let is_busy = notices
            .first(ticket)
            .is_some_and(|(_, it)| it.is_being_delivered);
        (!is_busy).then_some(())
    }

    /// Waits until nobody is delivering a notice that `ticket` stands for. `None` if time ran out.
    pub(crate) fn wait(&self, ticket: Ticket, deadline: Deadline) -> Option<()> {
        (self.lane(ticket.queue).waiters).wait(ticket.queue, deadline, || self.is_idle(ticket))
    }

    pub(crate) async fn wait_async(&self, ticket: Ticket) {
        let waiters = &self.lane(ticket.queue).waiters;
        waiters
            .wait_async(ticket.queue, || self.is_idle(ticket))
            .await;
    }
}
