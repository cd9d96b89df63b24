//! One generation: the order in which a fixed set of transactions end.
//!
//! A generation has a *seat* for each transaction that was still running when it was made, and
//! for each of a range of new ids. Its [`Clock`], one word, counts the transactions that have
//! ended in it, and names the latest with its outcome. Ending is one compare-and-swap on that
//! word, and a copy of the word is a snapshot.
//!
//! # Invariants
//! - N1: before the clock moves on, its stamp is copied to the seat that it names. So a reading
//!   of the clock, with the seats, gives the stamp of everything that had ended by then. If the
//!   committer has not said that it has done the copying, the next one does it, and nobody waits.
//! - N2: a seat that has a stamp keeps it.
//! - N3: a subtransaction's seat links to its root's, and so ends with it in the same step. Only
//!   rolling back gives it a stamp of its own, and that happens before the root ends.
//! - N4: a closed clock never changes. The successor is a function of that last reading.
//!
//! Progress: lock-free. Models: `txn_clock`, `txn_commit`.

use std::ops::Range;

use nearside_sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, Ordering};
use nearside_sync::{CachePadded, spin_loop};

use super::seats::Seats;

/// A generation has this many new ids, or twice the number that its predecessor carried over.
/// Making one therefore costs each transaction a constant, however many are running.
const FEWEST_IDS: u64 = if cfg!(loom) { 2 } else { 1024 };
const MOST_SEATS: usize = (1 << 30) - 1;

/// A committer that loses the clock more often than this pauses, for this many spins at first.
const QUICK_RETRIES: u64 = 1;
const SHORTEST_PAUSE: u32 = 32;
const PAUSE_DOUBLINGS: u64 = 8;

/// A seat holds this, or a link, or a stamp: a count of endings shifted left, and `COMMITTED`.
const RUNNING: u32 = 0;
const LINK: u32 = 1 << 31;
const COMMITTED: u32 = 1;

/// From the top: whether it is closed, the latest stamp, and that transaction's seat.
#[derive(Clone, Copy, Debug)]
pub struct Clock(u64);

impl Clock {
    const CLOSED: u64 = 1 << 63;
    /// Nothing has ended, and no seat is named.
    const START: Self = Self(u32::MAX as u64);

    #[inline(always)]
    pub fn is_closed(self) -> bool {
        self.0 & Self::CLOSED != 0
    }

    #[inline(always)]
    fn stamp(self) -> u32 {
        ((self.0 & !Self::CLOSED) >> 32) as u32
    }

    #[inline(always)]
    fn seat(self) -> usize {
        self.0 as u32 as usize
    }

    #[inline(always)]
    fn endings(self) -> u32 {
        self.stamp() >> 1
    }

    #[inline(always)]
    fn after(self, seat: usize, committed: bool) -> Self {
        let stamp = (self.endings() + 1) << 1 | u32::from(committed);
        Self(u64::from(stamp) << 32 | seat as u64)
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
    /// A stamp that is known to be in its seat; usually the clock's.
    copied: AtomicU32,
}

#[allow(missing_docs, missing_debug_implementations, reason = "only models name it")]
pub struct Generation {
    counters: CachePadded<Counters>,
    ids: Range<u64>,
    /// The transactions below `ids` that have seats, in order. Theirs come first.
    carried: Box<[u64]>,
    seats: Seats,
    /// The position of its first reading. Positions order all readings of all generations.
    start: u64,
    /// The newest earlier generation that has not been retired, or null.
    pub(super) older: AtomicPtr<Self>,
}

impl Generation {
    /// A generation without new ids, whose successor begins at `next_id`.
    pub fn first(next_id: u64, mut running: Vec<u64>) -> Self {
        running.sort_unstable();
        Self::new(next_id..next_id, running, 1, std::ptr::null_mut())
    }

    fn new(ids: Range<u64>, carried: Vec<u64>, start: u64, older: *mut Self) -> Self {
        let seats = carried.len() + (ids.end - ids.start) as usize;
        assert!(seats <= MOST_SEATS, "too many transactions are open");
        Self {
            counters: CachePadded::new(Counters {
                clock: AtomicU64::new(Clock::START.0),
                next_id: AtomicU64::new(ids.start),
                copied: AtomicU32::new(Clock::START.stamp()),
            }),
            ids,
            carried: carried.into(),
            seats: Seats::new(seats),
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
        let open: Vec<usize> = (0..self.seats.len())
            .filter(|&seat| self.outcome_of_seat(seat, last, last.endings()) == Outcome::Open)
            .collect();
        let carried = open.iter().map(|&seat| self.id_at(seat)).collect();
        let next = Self::new(self.next_ids(), carried, self.positions().end, this);
        for (new, &old) in open.iter().enumerate() {
            let word = self.seats[old].load(Ordering::Relaxed);
            if word & LINK != 0
                && let Ok(root) = open.binary_search(&((word & !LINK) as usize))
            {
                next.seats[new].store(LINK | root as u32, Ordering::Relaxed);
            }
        }
        next
    }

    #[inline(always)]
    /// Reads the clock.
    pub fn clock(&self) -> Clock {
        // ORDERING: Acquire pairs with the Releases in `end` and `is_open`: we see the seats
        // (N1, N3), and whatever the ended transactions wrote.
        Clock(self.counters.clock.load(Ordering::Acquire))
    }

    /// Hands out an id, unless they are used up. Its seat shows it running already.
    #[inline(always)]
    pub fn take_id(&self) -> Option<u64> {
        Some(self.counters.next_id.fetch_add(1, Ordering::Relaxed)).filter(|&id| id < self.ids.end)
    }

    /// Asks for the seat of a running transaction, unless finding it takes a search.
    #[inline(always)]
    pub fn prefetch(&self, id: u64) {
        if let Some(offset) = id.checked_sub(self.ids.start) {
            self.seats.prefetch(self.carried.len() + offset as usize);
        }
    }

    /// The lowest id that has not been handed out.
    pub fn next_id(&self) -> u64 {
        (self.counters.next_id.load(Ordering::Relaxed)).min(self.ids.end)
    }

    /// Ends a running transaction, unless the generation is closed.
    #[inline]
    pub fn end(&self, id: u64, committed: bool) -> bool {
        let seat = self.seat_of_running(id);
        let (mut clock, mut losses) = (self.clock(), 0);
        while !clock.is_closed() {
            // ORDERING: Acquire pairs with the Release below: we see that seat, and pass it on.
            let copied = self.counters.copied.load(Ordering::Acquire);
            if copied != clock.stamp() && clock.endings() > 0 {
                self.seats[clock.seat()].store(clock.stamp(), Ordering::Relaxed);
            }
            let next = clock.after(seat, committed);
            // ORDERING: Release pairs with the Acquires in `clock` and `close`, and publishes
            // the seat (N1) and the transaction's work. Acquire pairs with the Release in
            // `is_open`, so that we see its caller waiting, and with other calls of this.
            match self.counters.clock.compare_exchange(
                clock.0,
                next.0,
                Ordering::AcqRel,
                Ordering::Acquire,
            ) {
                Ok(_) => {
                    self.seats[seat].store(next.stamp(), Ordering::Relaxed);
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
        let link = LINK | self.seat_of_running(root) as u32;
        self.seats[self.seat_of_running(child)].store(link, Ordering::Relaxed);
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
    #[inline(always)]
    pub fn outcome(&self, id: u64, clock: Clock) -> Outcome {
        if id >= self.ids.end {
            return Outcome::Open;
        }
        match self.seat_of(id) {
            Some(seat) => self.outcome_of_seat(seat, clock, clock.endings()),
            None => Outcome::Logged,
        }
    }

    /// What had become of a seat after `endings`, which are no more than `clock` has counted.
    #[inline(always)]
    fn outcome_of_seat(&self, seat: usize, clock: Clock, endings: u32) -> Outcome {
        let read = |seat: usize| match seat == clock.seat() {
            true => clock.stamp(),
            false => self.seats[seat].load(Ordering::Relaxed),
        };
        let mut word = read(seat);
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
        (skipped..self.seats.len())
            .find(|&seat| self.outcome_of_seat(seat, clock, endings) == Outcome::Open)
            .map_or(self.ids.end.max(floor), |seat| self.id_at(seat))
    }

    #[inline(always)]
    fn seat_of(&self, id: u64) -> Option<usize> {
        match id.checked_sub(self.ids.start) {
            Some(offset) => Some(self.carried.len() + offset as usize),
            None if self.carried.first().is_none_or(|&oldest| id < oldest) => None,
            None => self.carried.binary_search(&id).ok(),
        }
    }

    #[inline(always)]
    fn seat_of_running(&self, id: u64) -> usize {
        self.seat_of(id).expect("a running transaction has a seat")
    }

    fn id_at(&self, seat: usize) -> u64 {
        match seat.checked_sub(self.carried.len()) {
            Some(offset) => self.ids.start + offset as u64,
            None => self.carried[seat],
        }
    }

    /// Where a reading of this generation's clock stands among all readings. Never zero.
    #[inline(always)]
    pub fn position(&self, clock: Clock) -> u64 {
        self.start + u64::from(clock.endings())
    }

    /// The positions that its readings can have.
    pub fn positions(&self) -> Range<u64> {
        self.start..self.start + self.seats.len() as u64 + 1
    }

    pub(super) fn bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.carried) + self.seats.bytes()
    }
}
