//! A shard's record of the loads in progress, or *flights*.
//!
//! A flight is known by its pending entry, which has the key. `compute` has flights too, only to hear
//! of invalidations.
//!
//! # Invariants
//! - ONE_WANTED: a key has at most one flight that is wanted. Only that one is waited for, and only
//!   that one may store its answer.
//! - SUPERSEDED: a write or an invalidation of the key supersedes its flights for good. A
//!   flight stays here until its leader ends it, and still answers those who were already waiting.
//! - TAG_LOG: an answer's tags are known only when its flight ends. So every tag that is invalidated
//!   during a flight is remembered until then, or else the flight counts as having all tags.
//!
//! Models: `loom_load_against_invalidate`, `loom_load_against_invalidate_tag`.

use std::any::Any;
use std::collections::BTreeMap;

use hashbrown::HashTable;
use nearside_sync::atomic::Ordering::SeqCst;
use nearside_sync::atomic::fence;
use nearside_sync::time::Deadline;
use nearside_sync::{Arc, OnceBox, WaitQueue};

use crate::entry::{Held, Node};

/// The most tags that a shard remembers for its flights.
const LONGEST_LOG: usize = 1 << 16;
/// The table keeps room for this many flights when it is empty.
const KEPT: usize = 16;

/// How a flight ended.
pub(crate) enum Verdict {
    Answer {
        /// Without its types and its lifetime, which the waiters know.
        entry: Held<'static, (), ()>,
        /// One of its tags was invalidated or withheld during the flight, perhaps before a waiter came.
        is_stale: bool,
    },
    Failed(std::sync::Arc<dyn Any + Send + Sync>),
    /// The loader panicked or was cancelled.
    Abandoned,
}

/// Where a flight's waiters meet its leader.
#[derive(Default)]
pub(crate) struct Waiters {
    verdict: OnceBox<Verdict>,
    queue: WaitQueue,
}

impl Waiters {
    pub(crate) fn announce(&self, verdict: Verdict) {
        _ = self.verdict.set(verdict);
        self.queue.wake(0);
    }

    /// `None` if time ran out.
    pub(crate) fn wait(&self, deadline: Deadline) -> Option<&Verdict> {
        self.queue.wait(0, deadline, || self.verdict.get())
    }

    pub(crate) async fn wait_async(&self) -> &Verdict {
        self.queue.wait_async(0, || self.verdict.get()).await
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    Wanted,
    /// It belongs to a `compute`, for which nobody waits.
    Computing,
    Superseded,
}

/// Call it between starting a flight and reading the source, with the shard unlocked.
#[inline(always)]
pub(crate) fn order_start() {
    // ORDERING: pairs with the fence in `Cache::is_unknown`: it sees the flight, or the loader sees
    // what was changed before the invalidation.
    fence(SeqCst);
}

pub(crate) struct Flight {
    pub(crate) node: Node,
    /// How many flights the shard had started, with this one.
    number: u64,
    /// Made by the first waiter.
    waiters: Option<Arc<Waiters>>,
    /// The entry's, whose line belongs to the leader's core.
    hash: u32,
    pub(crate) standing: Standing,
    /// Whether the key had an entry when the flight began. If not, it has none while this is wanted.
    pub(crate) found_an_entry: bool,
}

impl Flight {
    pub(crate) fn join(&mut self) -> Arc<Waiters> {
        self.waiters
            .get_or_insert_with(|| Arc::new(Waiters::default()))
            .clone()
    }
}

/// The table takes its fingerprints from the top bits.
#[inline]
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

/// The rest of `Flights`, which most shards never write.
#[derive(Default)]
struct Crowd {
    flights: HashTable<Flight>,
    /// For each tag, how many flights had started when it was last invalidated.
    tag_log: BTreeMap<u64, u64>,
    /// The log is pruned when it is this long.
    prune_at: usize,
    /// The log is incomplete for the flights up to this one.
    forgotten: u64,
}

#[derive(Default)]
#[repr(C)]
pub(crate) struct Flights {
    started: u64,
    /// Most of the time a shard has one load at most, which then needs no other memory.
    first: Option<Flight>,
    crowd: Option<Box<Crowd>>,
}

impl Flights {
    pub(crate) fn started(&self) -> u64 {
        self.started
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.first.is_none()
            && self
                .crowd
                .as_ref()
                .is_none_or(|crowd| crowd.flights.is_empty())
    }

    pub(crate) fn iter(&mut self) -> impl Iterator<Item = &mut Flight> {
        let rest = self.crowd.iter_mut().flat_map(|crowd| &mut crowd.flights);
        self.first.iter_mut().chain(rest)
    }

    #[inline]
    fn find(&mut self, hash: u32, mut is_it: impl FnMut(&Flight) -> bool) -> Option<&mut Flight> {
        match &mut self.first {
            Some(flight) if flight.hash == hash && is_it(flight) => Some(flight),
            _ => {
                let rest = &mut self
                    .crowd
                    .as_mut()
                    .filter(|it| !it.flights.is_empty())?
                    .flights;
                rest.find_mut(widen(hash), |it| it.hash == hash && is_it(it))
            }
        }
    }

    /// The flight to wait for, if the key has one.
    #[inline]
    pub(crate) fn wanted(
        &mut self,
        hash: u32,
        mut is_it: impl FnMut(Node) -> bool,
    ) -> Option<&mut Flight> {
        self.find(hash, |flight| {
            flight.standing == Standing::Wanted && is_it(flight.node)
        })
    }

    /// A flight that `is_it`, wanted or not.
    pub(crate) fn any(
        &mut self,
        hash: u32,
        mut is_it: impl FnMut(Node) -> bool,
    ) -> Option<&mut Flight> {
        self.find(hash, |flight| is_it(flight.node))
    }

    #[inline]
    pub(crate) fn supersede(&mut self, hash: u32, mut is_it: impl FnMut(Node) -> bool) {
        while let Some(flight) = self.find(hash, |it| {
            it.standing != Standing::Superseded && is_it(it.node)
        }) {
            flight.standing = Standing::Superseded;
        }
    }

    /// Records a flight. It may be wanted only if no other of its key is.
    #[inline(always)]
    pub(crate) fn start(&mut self, node: Node, standing: Standing, found_an_entry: bool) {
        self.started += 1;
        let (number, hash) = (self.started, node.hash);
        let flight = Flight {
            node,
            number,
            waiters: None,
            hash,
            standing,
            found_an_entry,
        };
        match &mut self.first {
            first @ None => *first = Some(flight),
            Some(_) => self.crowd_in(flight),
        }
    }

    #[cold]
    fn crowd_in(&mut self, flight: Flight) {
        let rest = &mut self.crowd.get_or_insert_default().flights;
        rest.insert_unique(widen(flight.hash), flight, |it| widen(it.hash));
    }

    /// The flight of `node`, which has not ended.
    #[inline]
    pub(crate) fn of(&mut self, node: Node) -> &Flight {
        self.find(node.hash, |it| it.node == node)
            .expect("a flight ends once")
    }

    /// Whether the flight of `node` is wanted, is for a key without an entry, and has no waiter. It may
    /// deny that if the shard has other flights.
    #[inline]
    pub(crate) fn is_unnoticed(&self, node: Node) -> bool {
        (self.first.as_ref()).is_some_and(|it| {
            it.node == node
                && it.standing == Standing::Wanted
                && !it.found_an_entry
                && it.waiters.is_none()
        })
    }

    /// Forgets the flight of `node`, and returns its waiters.
    #[inline(always)]
    pub(crate) fn end(&mut self, node: Node) -> Option<Arc<Waiters>> {
        match self.first.take_if(|it| it.node == node) {
            Some(flight) => flight.waiters,
            None => self.end_in_crowd(node),
        }
    }

    #[cold]
    fn end_in_crowd(&mut self, node: Node) -> Option<Arc<Waiters>> {
        let rest = &mut self.crowd.as_mut()?.flights;
        let (flight, _) = rest
            .find_entry(widen(node.hash), |it| it.node == node)
            .ok()?
            .remove();
        if rest.is_empty() && rest.capacity() > KEPT {
            *rest = HashTable::new();
        }
        flight.waiters
    }

    /// Keeps TAG_LOG.
    pub(crate) fn note_invalidation(&mut self, tag: u64) {
        if self.is_empty() {
            self.crowd = None;
            return;
        }
        let crowd = self.crowd.get_or_insert_default();
        if crowd.tag_log.len() >= crowd.prune_at {
            let numbers = self.first.iter().chain(&crowd.flights).map(|it| it.number);
            let oldest = numbers.filter(|&it| it > crowd.forgotten).min();
            crowd
                .tag_log
                .retain(|_, started| Some(*started) >= oldest && oldest.is_some());
            if crowd.tag_log.len() >= LONGEST_LOG {
                crowd.tag_log.clear();
                crowd.forgotten = self.started;
            }
            crowd.prune_at = 2 * crowd.tag_log.len() + KEPT;
        }
        crowd.tag_log.insert(tag, self.started);
    }

    /// Whether a tag of `node` has been invalidated since its flight began.
    pub(crate) fn has_invalidated_tag(&mut self, node: Node) -> bool {
        let number = self.of(node).number;
        self.crowd.as_ref().is_some_and(|crowd| {
            let is_invalidated = |tag| crowd.tag_log.get(tag).is_some_and(|&at| at >= number);
            number <= crowd.forgotten || node.tags().iter().any(is_invalidated)
        })
    }
}
