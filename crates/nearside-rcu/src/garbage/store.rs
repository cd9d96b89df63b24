//! All that one container keeps for reclamation outside itself. It is made on first need.
//!
//! # Invariant
//! - Active bags: a bag is in the active set while it has garbage or an overflow slot in use. Scans and
//!   sweeps visit only that set, and a sweep takes out the bags of threads that have ended.

use nearside_sync::CachePadded;
use nearside_sync::atomic::Ordering::{Acquire, Relaxed, Release};
use nearside_sync::atomic::{AtomicBool, AtomicU64};
use nearside_sync::{cold, one_step, unmodelled};

use super::bag::{Bag, Stamp};
use super::ring::LARGEST_CLAIM;
use super::waiting::Waiting;
use crate::collections::IndexSet;
use crate::lasting::{Keep, is_failed_model};
use crate::pace::Pace;
use crate::periods;
use crate::slot::Slot;
use crate::threads::{Current, PerThread, Records, records};

/// What a container's values are, which decides how soon they are dropped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Contents {
    /// One value, which is worth a scan each time that it is replaced.
    Published,
    /// Entries with a destructor, of this size. They are batched only while many go.
    Values(u32),
    /// Entries of this size that are only memory. They are always batched.
    Memory(u32),
}

impl Contents {
    #[inline]
    pub(crate) fn has_destructors(self) -> bool {
        !matches!(self, Self::Memory(_))
    }

    /// The size of one entry, which is the unit of weight.
    pub(crate) fn bytes_each(self) -> usize {
        match self {
            Self::Published => 64,
            Self::Values(bytes) | Self::Memory(bytes) => bytes.max(16) as usize,
        }
    }
}

/// The figures that decide when to collect. Races on them only move a collection a little.
pub(super) struct Schedule {
    /// About how many entries the container has, wrapping.
    pub(super) size: unmodelled::AtomicUsize,
    /// How many records, bags and slots the last scan visited.
    pub(super) scan_cost: unmodelled::AtomicUsize,
    /// How many nanoseconds it took, if it found very many hazards. Otherwise 0.
    pub(super) long_scan: unmodelled::AtomicU64,
    /// What each thread could keep at the time of the last sweep, and that time.
    pub(super) share_at_sweep: unmodelled::AtomicUsize,
    pub(super) swept_at: unmodelled::AtomicU64,
    /// While all threads count their garbage together, how much they may have. Otherwise 0.
    pub(super) pool_limit: unmodelled::AtomicUsize,
    /// The rate of lost values, and of the time spent on the waiting list.
    pub(super) losses: Pace,
    pub(super) revisits: Pace,
    /// The reader that has seen no loss since it put its index here, plus one. Otherwise 0.
    pub(super) watcher: unmodelled::AtomicUsize,
    /// Chances to revisit the waiting list that have been passed over.
    pub(super) skipped_revisits: unmodelled::AtomicUsize,
    /// The earliest period that garbage was found waiting for. Otherwise `u64::MAX`.
    pub(super) awaited_period: unmodelled::AtomicU64,
}

#[repr(C)]
pub struct Store {
    /// Odd, and the same in no other store. The registry finds the store by it.
    pub(crate) id: u64,
    pub(crate) contents: Contents,
    /// A view has been opened, or a value lent under a process-wide guard. Neither is ever undone.
    is_viewed: AtomicBool,
    is_lender: AtomicBool,
    epoch: AtomicU64,
    /// Where the container was when it last retired something. It is part of each hazard's key.
    container: unmodelled::AtomicUsize,
    pub(super) bags: PerThread<Bag>,
    pub(super) active: IndexSet,
    pub(super) schedule: Schedule,
    pub(super) waiting: Waiting,
    /// How many pooled pieces are in the rings.
    pub(super) pooled: CachePadded<unmodelled::AtomicUsize>,
    _records: Keep<Records>,
}

impl Store {
    pub(super) fn new(id: u64, contents: Contents) -> Self {
        Self {
            id,
            contents,
            is_viewed: AtomicBool::new(false),
            is_lender: AtomicBool::new(false),
            epoch: AtomicU64::new(0),
            container: 0.into(),
            bags: PerThread::new(),
            active: IndexSet::new(),
            schedule: Schedule {
                size: 0.into(),
                scan_cost: 0.into(),
                long_scan: 0.into(),
                share_at_sweep: 0.into(),
                swept_at: 0.into(),
                pool_limit: 0.into(),
                losses: Pace::new(),
                revisits: Pace::new(),
                watcher: 0.into(),
                skipped_revisits: 0.into(),
                awaited_period: u64::MAX.into(),
            },
            waiting: Waiting::default(),
            pooled: CachePadded::new(0.into()),
            _records: records().keep(),
        }
    }

    /// The calling thread's bag.
    #[inline]
    pub(super) fn bag(&self, thread: &Current) -> &Bag {
        let bag = self.bags.of(thread);
        if !bag.is_active.get() {
            self.activate(bag, thread.index);
        }
        bag
    }

    #[cold]
    fn activate(&self, bag: &Bag, index: usize) {
        one_step(|| self.active.insert(index));
        bag.is_active.set(true);
    }

    #[inline]
    pub(super) fn each_active_bag<'s>(&'s self, mut visit: impl FnMut(usize, &'s Bag)) {
        let bag = |index| self.bags.get(index).expect("an active bag exists");
        one_step(|| self.active.for_each(|index| visit(index, bag(index))));
    }

    /// Takes the bag at `index` out of the active set, if its thread has ended and it is unused.
    pub(super) fn deactivate_if_unused(&self, index: usize, bag: &Bag) {
        records().if_vacant(index, || {
            let mut is_unused = bag.ring.len() == 0;
            bag.overflow.each_in_use(|_, _| is_unused = false);
            if is_unused {
                self.report(bag);
                bag.is_active.set(false);
                bag.checkpoint.set(0);
                self.active.remove(index);
                // SAFETY: for now we own the record of the bag's index.
                unsafe { bag.ring.shrink(0) };
            }
        });
    }

    /// Claims one of the calling thread's overflow slots.
    #[inline]
    pub(crate) fn claim_overflow_slot(&self, thread: &Current) -> &Slot {
        // SAFETY: the thread owns the record of the bag's index.
        unsafe { self.bag(thread).overflow.claim() }
    }

    #[inline]
    pub(crate) fn add_len(&self, thread: &Current, change: isize) {
        let len = &self.bag(thread).len;
        len.store(len.load(Relaxed).wrapping_add_signed(change), Relaxed);
    }

    pub(crate) fn len(&self) -> usize {
        let lens = self.bags.iter().map(|bag| bag.len.load(Relaxed));
        lens.fold(0, usize::wrapping_add)
            .cast_signed()
            .max(0)
            .cast_unsigned()
    }

    /// Brings the schedule's size up to date with one bag.
    pub(super) fn report(&self, bag: &Bag) {
        let change = bag.report();
        if change != 0 {
            self.schedule.size.fetch_add(change, Relaxed);
        }
    }

    /// How many objects have been retired and not dropped.
    pub(crate) fn pending(&self) -> usize {
        let mut pending = self.waiting.pieces();
        self.each_active_bag(|_, bag| pending += bag.ring.len());
        pending
    }

    pub(crate) fn has_waiting_garbage(&self) -> bool {
        self.waiting.batches() != 0
    }

    /// The epoch for a view to show. The reader's fence follows, which also publishes the flag.
    #[inline]
    pub fn epoch_for_view(&self) -> u64 {
        if !self.is_viewed() {
            cold();
            self.is_viewed.store(true, Relaxed);
        }
        // ORDERING: Acquire pairs with the Release in `advance_epoch`: we see what was unlinked
        // before it.
        one_step(|| self.epoch.load(Acquire))
    }

    #[inline]
    pub(crate) fn is_viewed(&self) -> bool {
        one_step(|| self.is_viewed.load(Relaxed))
    }

    /// Returns the latest epoch that a view which is open now can show.
    pub fn advance_epoch(&self) -> u64 {
        // ORDERING: Release pairs with the Acquire in `epoch_for_view`.
        self.epoch.fetch_add(1, Release)
    }

    /// Makes garbage wait for process-wide guards. A full fence must follow before anything is lent.
    pub(crate) fn start_lending(&self) {
        self.is_lender.store(true, Relaxed);
    }

    #[inline]
    pub(crate) fn is_lender(&self) -> bool {
        self.is_lender.load(Relaxed)
    }

    /// Dates what has been unlinked. A full fence has followed the unlinking.
    pub(super) fn stamp(&self) -> Stamp {
        Stamp {
            epoch: self.advance_epoch(),
            period: if self.is_lender() {
                periods::begin()
            } else {
                0
            },
        }
    }

    /// Whoever later takes the caller's garbage sees this through the ring or the waiting list.
    #[inline]
    pub(crate) fn set_container(&self, address: usize) {
        if self.container() != address {
            self.container.store(address, Relaxed);
        }
    }

    #[inline]
    pub(super) fn container(&self) -> usize {
        self.container.load(Relaxed)
    }

    /// Drops all garbage without a scan.
    ///
    /// # Safety
    /// The container has no readers left.
    pub(super) unsafe fn destroy_all(&self) {
        for bag in self.bags.iter() {
            // SAFETY: the caller's promise.
            (bag.ring).drain(bag.ring.end(), LARGEST_CLAIM, |it| unsafe { it.destroy() });
        }
        let listed = self.waiting.take();
        for pile in listed.piles {
            // SAFETY: the caller's promise.
            pile.drain(|it| unsafe { it.destroy() });
        }
        for batch in listed.batches {
            drop(batch.mark);
            // SAFETY: the caller's promise.
            (batch.pieces.into_iter()).for_each(|it| unsafe { it.destroy() });
        }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if !is_failed_model() {
            // SAFETY: a store outlives its container, and readers borrow that.
            unsafe { self.destroy_all() };
        }
    }
}
