//! Which of a shard's entries to evict: S3-FIFO, with an adaptive split and a test from LIRS.
//!
//! A new key waits in the *small* queue. A hit there earns it a place in the *main* queue, a CLOCK
//! with credits; otherwise it is evicted and leaves a stamped ghost. So a scan displaces nothing.
//!
//! A key that returns to its ghost skips the small queue only if it came back sooner than the main
//! queue's first or middle entry has been left alone, as in LIRS (Jiang and Zhang, 2002). In a loop
//! larger than the cache no ghost passes, so the main queue keeps its part of the loop.
//!
//! The small queue's share grows when a longer one would have turned a miss into a hit, and shrinks
//! when a longer main queue would have. The more room that would have taken, the less it counts.
//!
//! Everything is counted in entries, and time in admissions; weights decide only how many victims
//! the caller asks for. Each turn of the main queue spends a hit or a credit that a hit earned, so
//! eviction is amortised O(1).

mod ghosts;
mod queue;

use nearside_numa::raw::prefetch_to_write;
use nearside_sync::atomic::Ordering::Relaxed;

use self::ghosts::{Ghost, Ghosts};
use self::queue::Queue;
use crate::entry::Node;

/// How a full cache chooses what to evict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Eviction {
    /// Keeps what is used repeatedly, so that scans and loops do not flush it, and leans towards
    /// recency when that gives more hits.
    #[default]
    Adaptive,
    /// Evicts what has not been used for longest, as closely as CLOCK approximates LRU. It suits
    /// entries that are stored now and used once, later.
    Recency,
}

/// An entry's standing is one of these, above three bits of credit.
const SMALL: u8 = 0;
const MAIN: u8 = 1 << 3;
const PINNED: u8 = 2 << 3;
/// In no queue, because it is about to be replaced.
const ASIDE: u8 = 3 << 3;
/// How many turns of the main queue an entry survives without a hit, at most.
const MOST_CREDIT: u8 = 7;

/// Shares are fractions of this.
const WHOLE: u64 = 1 << 32;
const FIRST_SHARE: u64 = WHOLE / 50;
const LEAST_SHARE: u64 = WHOLE / 500;
const GREATEST_SHARE: u64 = WHOLE / 2;
/// A ghost moves the split by a whole entry if a queue longer by one part in this many of the shard
/// had kept it.
const NEAR: u64 = 32;
/// How many entries ahead of the main queue's front are being fetched.
const LOOKAHEAD: usize = 4;

#[inline]
fn list_of(node: Node) -> u8 {
    node.standing.load(Relaxed) & !MOST_CREDIT
}

#[repr(C)]
pub(crate) struct Policy {
    admissions: u32,
    /// Only for fetching ahead: it may have gone.
    likely_victim: Option<(Node, u32)>,
    small: Queue,
    main: Queue,
    main_evictions: u32,
    /// The stamp of the main queue's last victim.
    main_stamp: u32,
    /// The small queue's share of the entries.
    share: u64,
    ghosts: Ghosts,
    eviction: Eviction,
}

impl Policy {
    /// The most memory that the policy takes for each entry.
    pub(crate) const BYTES_PER_ENTRY: usize = Queue::BYTES_PER_ENTRY + Ghosts::BYTES_PER_ENTRY;

    /// How many bytes at its start most evictions write.
    pub(crate) const OFTEN_WRITTEN: usize = std::mem::offset_of!(Self, ghosts);

    pub(crate) fn new(eviction: Eviction) -> Self {
        Self {
            admissions: 0,
            main_evictions: 0,
            main_stamp: 0,
            likely_victim: None,
            small: Queue::default(),
            main: Queue::default(),
            share: FIRST_SHARE,
            ghosts: Ghosts::default(),
            eviction,
        }
    }

    #[inline]
    pub(crate) fn is_pinned(node: Node) -> bool {
        list_of(node) == PINNED
    }

    /// How many entries could be evicted.
    #[inline]
    pub(crate) fn evictable(&self) -> usize {
        self.small.len() + self.main.len()
    }

    #[inline]
    fn small_target(&self) -> usize {
        (self.evictable() as u64 * self.share / WHOLE) as usize
    }

    /// Whether the next victim should come from the small queue.
    #[inline]
    fn is_small_overdue(&self) -> bool {
        self.small.len() >= self.small_target().max(1)
    }

    /// Whether the small queue's first entry has had its time, as returning keys pass it by.
    #[inline]
    fn is_small_stagnant(&self) -> bool {
        (self.small.first()).is_some_and(|node| self.age(node) as usize > self.evictable() / 2 + 2)
    }

    /// Starts to fetch what admitting `hash` and evicting will touch, and returns the hash of the
    /// likely victim.
    #[inline(always)]
    pub(crate) fn prefetch(&self, hash: u32) -> Option<u32> {
        self.ghosts.prefetch(hash);
        self.small.prefetch();
        let (victim, hash) = self.likely_victim?;
        prefetch_to_write(victim.as_ptr().as_ptr());
        self.ghosts.prefetch(hash);
        Some(hash)
    }

    /// How long the main queue's next victim has been left alone, if it is that queue's turn.
    #[inline(always)]
    pub(crate) fn idleness_if_next(&self) -> Option<u32> {
        (self.main.first().filter(|_| !self.is_small_overdue())).map(|node| self.age(node))
    }

    /// The same whoever's turn it is, and zero if that entry has had a hit.
    pub(crate) fn idleness(&self) -> u32 {
        (self.main.first().filter(|node| !node.is_referenced())).map_or(0, |node| self.age(node))
    }

    /// An estimate of `idleness` that reads no entry.
    #[inline]
    pub(crate) fn rough_idleness(&self) -> u32 {
        self.admissions.wrapping_sub(self.main_stamp)
    }

    /// Forgets every entry and every ghost.
    pub(crate) fn clear(&mut self) {
        *self = Self {
            share: self.share,
            ..Self::new(self.eviction)
        };
    }

    #[inline]
    fn age(&self, node: Node) -> u32 {
        self.admissions.wrapping_sub(node.stamp.load(Relaxed))
    }

    /// Learns from the ghost of a new entry, and says whether the entry skips the small queue.
    fn has_proved_itself(&mut self, ghost: Ghost) -> bool {
        let entries = self.evictable().max(1) as u64;
        let step = |distance: u32| match u64::from(distance) {
            distance if distance < entries => WHOLE / entries.max(distance * NEAR),
            _ => 0,
        };
        match ghost {
            Ghost::Small { age } => {
                // A run of new entries at the front may hide idle ones behind it.
                let is_idler =
                    |(node, _): (Node, u32)| !node.is_referenced() && age < self.age(node);
                let proved = self.main.first().is_none_or(|next| age < self.age(next))
                    || self.main.peek(self.main.len() / 2).is_some_and(is_idler);
                let stay = self.small.first().map_or(0, |node| self.age(node));
                if proved {
                    self.share = (self.share + step(age.saturating_sub(stay))).min(GREATEST_SHARE);
                }
                proved
            }
            Ghost::Main { depth } => {
                self.share = self.share.saturating_sub(step(depth)).max(LEAST_SHARE);
                false
            }
        }
    }

    #[inline]
    fn enter_main(&mut self, node: Node, credit: u8) {
        node.standing.store(MAIN | credit, Relaxed);
        self.main.push(node);
    }

    /// Takes in a new entry. While the cache `has_room`, the small queue's surplus passes on to the
    /// main one.
    #[inline(always)]
    pub(crate) fn admit(&mut self, node: Node, is_pinned: bool, has_room: bool) {
        self.admissions = self.admissions.wrapping_add(1);
        node.stamp.store(self.admissions, Relaxed);
        let ghost = self
            .ghosts
            .take(node.hash, self.admissions, self.main_evictions);
        if is_pinned {
            node.standing.store(PINNED, Relaxed);
        } else if self.eviction == Eviction::Recency {
            node.reference();
            self.enter_main(node, 0);
        } else if ghost.is_some_and(|ghost| self.has_proved_itself(ghost)) {
            self.enter_main(node, 1);
        } else {
            node.standing.store(SMALL, Relaxed);
            self.small.push(node);
            if has_room
                && self.small.len() > self.small_target().max(1)
                && let Some(oldest) = self.small.pop()
            {
                self.enter_main(oldest, 0);
            }
        }
    }

    /// Gives `new` the standing of `old`, and counts that as a hit.
    #[inline]
    pub(crate) fn replace(&mut self, old: Node, new: Node) {
        new.standing.store(old.standing.load(Relaxed), Relaxed);
        new.stamp.store(old.stamp.load(Relaxed), Relaxed);
        new.reference();
        match list_of(old) {
            SMALL => self.small.replace(old, new),
            MAIN => self.main.replace(old, new),
            _ => self.take_back(new),
        }
    }

    /// Keeps an entry from being the victim, until it is replaced, removed or taken back.
    pub(crate) fn set_aside(&mut self, node: Node) {
        self.remove(node);
        node.standing.store(ASIDE, Relaxed);
    }

    pub(crate) fn take_back(&mut self, node: Node) {
        if list_of(node) == ASIDE {
            self.enter_main(node, 0);
        }
    }

    /// Advances to the next entry that should go, and leaves it listed. `was_hit` says whether an
    /// entry has had a hit since it was last asked.
    #[inline(always)]
    pub(crate) fn victim(&mut self, was_hit: impl Fn(Node) -> bool) -> Option<Node> {
        while self.is_small_overdue() || self.is_small_stagnant() {
            let node = self.small.first()?;
            if !was_hit(node) {
                return Some(node);
            }
            self.small.pop();
            node.stamp.store(self.admissions, Relaxed);
            self.enter_main(node, 0);
        }
        self.turn_main(was_hit)
    }

    fn turn_main(&mut self, was_hit: impl Fn(Node) -> bool) -> Option<Node> {
        let prefetch = |(node, _): (Node, u32)| prefetch_to_write(node.as_ptr().as_ptr());
        (1..LOOKAHEAD)
            .filter_map(|ahead| self.main.peek(ahead))
            .for_each(prefetch);
        let most_credit = if self.eviction == Eviction::Recency {
            0
        } else {
            MOST_CREDIT
        };
        // Without new hits no entry is passed more often than this. With them, one must go anyway.
        for _ in 0..self.main.len() * (usize::from(most_credit) + 1) {
            self.main.peek(LOOKAHEAD).map(prefetch);
            let node = self.main.first()?;
            let credit = node.standing.load(Relaxed) & MOST_CREDIT;
            let credit = if was_hit(node) {
                node.stamp.store(self.admissions, Relaxed);
                (credit + 1).min(most_credit)
            } else if credit > 0 {
                credit - 1
            } else {
                break;
            };
            node.standing.store(MAIN | credit, Relaxed);
            self.main.rotate();
        }
        self.main.first()
    }

    /// Removes the entry that `victim` has just returned, and keeps its ghost.
    #[inline(always)]
    pub(crate) fn evict(&mut self, node: Node) {
        let entries = self.evictable();
        let from_main = list_of(node) == MAIN;
        let (first, stamp) = if from_main {
            self.main_evictions = self.main_evictions.wrapping_add(1);
            self.main_stamp = node.stamp.load(Relaxed);
            (self.main.pop(), self.main_evictions)
        } else {
            (self.small.pop(), node.stamp.load(Relaxed))
        };
        assert!(first == Some(node), "the victim is first in its queue");
        self.likely_victim = if from_main { &self.main } else { &self.small }.peek(0);
        if self.eviction == Eviction::Adaptive {
            self.ghosts.shrink_to(entries);
            self.ghosts.add(node.hash, from_main, stamp, entries);
        }
    }

    /// Removes an entry that goes for some other reason than lack of room.
    #[inline]
    pub(crate) fn remove(&mut self, node: Node) {
        match list_of(node) {
            SMALL => self.small.remove(node),
            MAIN => self.main.remove(node),
            _ => {}
        }
        self.ghosts.shrink_to(self.evictable());
    }
}
