//! One generation: the order in which a fixed set of transactions end.
//!
//! A generation has a *slot* for each transaction that was still running when it was made, and
//! for each of a range of new ids. Its [`Clock`], one word, has the latest *stamp*, which is a
//! commit sequence number with an outcome, and names that transaction's slot. Ending is one
//! compare-and-swap on that word, and a copy of the word is a snapshot.
//!
//! # Invariants
//! - Copied before passed: before the clock moves on, its stamp is copied to the slot that it names. So a reading
//!   of the clock, with the slots, gives the stamp of everything that had ended by then. If the
//!   committer has not said that it has done the copying, the next one does it, and nobody waits.
//! - Stamps stay: a slot that has a stamp keeps it.
//! - Linked children: a subtransaction's slot links to its root's, and so ends with it in the same step. Only
//!   rolling back gives it a stamp of its own, and that happens before the root ends.
//! - Closed for good: a closed clock never changes. The successor is a function of that last reading.
//!
//! Progress: lock-free. Models: `txn_clock`, `txn_commit`.

use std::ops::Range;

use nearside_sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, Ordering};
use nearside_sync::{CachePadded, spin_loop};

use super::slots::Slots;

/// A generation has this many new ids, or twice the number that its predecessor carried over.
/// Making one therefore costs each transaction a constant, however many are running.
const FEWEST_IDS: u64 = if cfg!(loom) { 2 } else { 1024 };
const MOST_SLOTS: usize = (1 << 30) - 1;

/// A committer that loses the clock more often than this pauses, for this many spins at first.
const QUICK_RETRIES: u64 = 1;
const SHORTEST_PAUSE: u32 = 32;
const PAUSE_DOUBLINGS: u64 = 8;

/// A slot holds this, or a link, or a stamp: a count of endings shifted left, and `COMMITTED`.
const RUNNING: u32 = 0;
const LINK: u32 = 1 << 31;
const COMMITTED: u32 = 1;

/// From the top: whether it is closed, the latest stamp, and that transaction's slot.
#[derive(Clone, Copy, Debug)]
pub struct Clock(u64);

impl Clock {
    const CLOSED: u64 = 1 << 63;
    /// Nothing has ended, and no slot is named.
    const START: Self = Self(u32::MAX as u64);

    #[inline]
    pub fn is_closed(self) -> bool {
        self.0 & Self::CLOSED != 0
    }

    #[inline]
    fn stamp(self) -> u32 {
        ((self.0 & !Self::CLOSED) >> 32) as u32
    }

    #[inline]
    fn slot(self) -> usize {
        self.0 as u32 as usize
    }

    #[inline]
    fn endings(self) -> u32 {
        self.stamp() >> 1
    }

    #[inline]
    fn after(self, slot: usize, committed: bool) -> Self {
        let stamp = (self.endings() + 1) << 1 | u32::from(committed);
        Self(u64::from(stamp) << 32 | slot as u64)
    }
}

/// What had become of a transaction at one reading of the clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "only models name it")]
pub enum Outcome {
    /// It was running, or had not begun.
    Open,
    Committed,
    Aborted,
    /// It ended in an earlier generation, so the commit log has its final status.
    Logged,
}

/// The words that every writer updates, on one line so that they travel together.
struct Counters {
    clock: AtomicU64,
    next_id: AtomicU64,
    /// A stamp that is known to be in its slot; usually the clock's.
    copied: AtomicU32,
}

#[allow(
    missing_docs,
    missing_debug_implementations,
    reason = "only models name it"
)]
pub struct Generation {
    counters: CachePadded<Counters>,
    ids: Range<u64>,
    /// The transactions below `ids` that have slots, in order. Theirs come first.
    carried: Box<[u64]>,
    slots: Slots,
    /// The position of its first reading. Positions order all readings of all generations.
    start: u64,
    /// The newest earlier generation that has not been freed, or null.
    pub(super) older: AtomicPtr<Self>,
}

impl Generation {
    /// A generation without new ids, whose successor begins at `next_id`.
    pub fn first(next_id: u64, mut running: Vec<u64>) -> Self {
        running.sort_unstable();
        Self::new(next_id..next_id, running, 1, std::ptr::null_mut())
    }

    fn new(ids: Range<u64>, carried: Vec<u64>, start: u64, older: *mut Self) -> Self {
        let slots = carried.len() + (ids.end - ids.start) as usize;
        assert!(slots <= MOST_SLOTS, "too many transactions are open");
        Self {
            counters: CachePadded::new(Counters {
                clock: AtomicU64::new(Clock::START.0),
                next_id: AtomicU64::new(ids.start),
                copied: AtomicU32::new(Clock::START.stamp()),
            }),
            ids,
            carried: carried.into(),
            slots: Slots::new(slots),
            start,
            older: AtomicPtr::new(older),
        }
    }

    /// The new ids that the successor will have.
    pub fn next_ids(&self) -> Range<u64> {
        self.ids.end..self.ids.end + FEWEST_IDS.max(2 * self.carried.len() as u64)
    }

    /// The generation that follows this closed one. `this` is its owning pointer.
    pub fn successor(&self, this: *mut Self) -> Self {
        let last = self.clock();
        debug_assert!(last.is_closed());
        let open: Vec<usize> = (0..self.slots.len())
            .filter(|&slot| self.outcome_of_slot(slot, last, last.endings()) == Outcome::Open)
            .collect();
        let carried = open.iter().map(|&slot| self.id_at(slot)).collect();
        let next = Self::new(self.next_ids(), carried, self.positions().end, this);
        for (new, &old) in open.iter().enumerate() {
            let word = self.slots[old].load(Ordering::Relaxed);
            if word & LINK != 0
                && let Ok(root) = open.binary_search(&((word & !LINK) as usize))
            {
                next.slots[new].store(LINK | root as u32, Ordering::Relaxed);
            }
        }
        next
    }

    #[inline]
    /// Reads the clock.
    pub fn clock(&self) -> Clock {
        // ORDERING: Acquire pairs with the Releases in `end` and `is_open`: we see the slots
        //, and whatever the ended transactions wrote.
        Clock(self.counters.clock.load(Ordering::Acquire))
    }

    /// Hands out an id, unless they are used up. Its slot shows it running already.
    #[inline]
    pub fn take_id(&self) -> Option<u64> {
        Some(self.counters.next_id.fetch_add(1, Ordering::Relaxed)).filter(|&id| id < self.ids.end)
    }

    /// Asks for the slot of a running transaction, unless finding it takes a search.
    #[inline]
    pub fn prefetch(&self, id: u64) {
        if let Some(offset) = id.checked_sub(self.ids.start) {
            self.slots.prefetch(self.carried.len() + offset as usize);
        }
    }

    /// The lowest id that has not been handed out.
    pub fn next_id(&self) -> u64 {
        (self.counters.next_id.load(Ordering::Relaxed)).min(self.ids.end)
    }

    /// Ends a running transaction, unless the generation is closed.
    #[inline]
    pub fn end(&self, id: u64, committed: bool) -> bool {
        let slot = self.slot_of_running(id);
        let (mut clock, mut losses) = (self.clock(), 0);
        while !clock.is_closed() {
            // ORDERING: Acquire pairs with the Release below: we see that slot, and pass it on.
            let copied = self.counters.copied.load(Ordering::Acquire);
            if copied != clock.stamp() && clock.endings() > 0 {
                self.slots[clock.slot()].store(clock.stamp(), Ordering::Relaxed);
            }
            let next = clock.after(slot, committed);
            // ORDERING: Release pairs with the Acquires in `clock` and `close`, and publishes
            // the slot and the transaction's work. Acquire pairs with the Release in
            // `is_open`, so that we see its caller waiting, and with other calls of this.
            match self.counters.clock.compare_exchange(
                clock.0,
                next.0,
                Ordering::AcqRel,
                Ordering::Acquire,
            ) {
                Ok(_) => {
                    self.slots[slot].store(next.stamp(), Ordering::Relaxed);
                    // ORDERING: Release pairs with the Acquire above.
                    self.counters.copied.store(next.stamp(), Ordering::Release);
                    return true;
                }
                Err(now) if cfg!(loom) || losses < QUICK_RETRIES => clock = Clock(now),
                Err(_) => clock = self.clock_after_a_pause(losses - QUICK_RETRIES),
            }
            losses += 1;
        }
        false
    }

    /// Stays off the clock's line, for twice as long each round. Otherwise, among many committers,
    /// each loses the line while it copies a stamp for the last, and every commit costs a move of
    /// the line for each of them.
    #[cold]
    fn clock_after_a_pause(&self, round: u64) -> Clock {
        (0..SHORTEST_PAUSE << round.min(PAUSE_DOUBLINGS)).for_each(|_| spin_loop());
        self.clock()
    }

    /// Makes `child` end with `root`, unless the generation is closed. Both are running.
    pub fn link(&self, child: u64, root: u64) -> bool {
        let link = LINK | self.slot_of_running(root) as u32;
        self.slots[self.slot_of_running(child)].store(link, Ordering::Relaxed);
        self.is_open()
    }

    /// Whether the generation is open. If so, whoever ends a transaction from now on, or makes
    /// the successor, sees what the caller has written.
    pub fn is_open(&self) -> bool {
        // ORDERING: Release pairs with the Acquires in `end` and `close`. Acquire pairs with the
        // Release in `end`.
        !Clock(self.counters.clock.fetch_add(0, Ordering::AcqRel)).is_closed()
    }

    /// Stops the clock, once the ids are used up. Returns whether this call did it.
    pub fn close(&self) -> bool {
        // ORDERING: Acquire pairs with the Releases in `end` and `is_open`. Release pairs with
        // the Acquire in `clock`: a helper sees that the successor's ids have been reserved.
        let before = (self.counters.clock).fetch_or(Clock::CLOSED, Ordering::AcqRel);
        !Clock(before).is_closed()
    }

    /// What had become of `id` when the clock read `clock`.
    #[inline]
    pub fn outcome(&self, id: u64, clock: Clock) -> Outcome {
        if id >= self.ids.end {
            return Outcome::Open;
        }
        match self.slot_of(id) {
            Some(slot) => self.outcome_of_slot(slot, clock, clock.endings()),
            None => Outcome::Logged,
        }
    }

    /// What had become of a slot after `endings`, which are no more than `clock` has counted.
    #[inline]
    fn outcome_of_slot(&self, slot: usize, clock: Clock, endings: u32) -> Outcome {
        let read = |slot: usize| match slot == clock.slot() {
            true => clock.stamp(),
            false => self.slots[slot].load(Ordering::Relaxed),
        };
        let mut word = read(slot);
        if word & LINK != 0 {
            word = read((word & !LINK) as usize);
        }
        if word == RUNNING || word >> 1 > endings {
            Outcome::Open
        } else if word & COMMITTED != 0 {
            Outcome::Committed
        } else {
            Outcome::Aborted
        }
    }

    /// The lowest id from `floor` up that had not ended at `position`, a reading already made.
    pub fn first_open(&self, position: u64, floor: u64) -> u64 {
        let (clock, endings) = (self.clock(), (position - self.start) as u32);
        let skipped = self.carried.partition_point(|&id| id < floor)
            + floor.saturating_sub(self.ids.start) as usize;
        (skipped..self.slots.len())
            .find(|&slot| self.outcome_of_slot(slot, clock, endings) == Outcome::Open)
            .map_or(self.ids.end.max(floor), |slot| self.id_at(slot))
    }

    #[inline]
    fn slot_of(&self, id: u64) -> Option<usize> {
        match id.checked_sub(self.ids.start) {
            Some(offset) => Some(self.carried.len() + offset as usize),
            None if self.carried.first().is_none_or(|&oldest| id < oldest) => None,
            None => self.carried.binary_search(&id).ok(),
        }
    }

    #[inline]
    fn slot_of_running(&self, id: u64) -> usize {
        self.slot_of(id).expect("a running transaction has a slot")
    }

    fn id_at(&self, slot: usize) -> u64 {
        match slot.checked_sub(self.carried.len()) {
            Some(offset) => self.ids.start + offset as u64,
            None => self.carried[slot],
        }
    }

    /// Where a reading of this generation's clock stands among all readings. Never zero.
    #[inline]
    pub fn position(&self, clock: Clock) -> u64 {
        self.start + u64::from(clock.endings())
    }

    /// The positions that its readings can have.
    pub fn positions(&self) -> Range<u64> {
        self.start..self.start + self.slots.len() as u64 + 1
    }

    pub(super) fn bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.carried) + self.slots.bytes()
    }
}
