//! Where the readers of a biased lock show themselves, as in BRAVO (Dice and Kogan, 2019).
//!
//! Such a reader leaves the lock unwritten, and puts its address in a slot of the reader's own
//! thread. It fences as it comes, which touches no shared line and makes revoking cheap.
//!
//! # Invariants
//! - Fill, then look: a reader fills its slot and checks the bias, both `SeqCst`. A writer clears
//!   the bias, fences and checks the slots. One of them sees the other.
//! - Empty, then look: the same handshake between a reader that leaves its slot and a writer that
//!   parks on it. That is rare, so it has the domain's asymmetric fences.
//!
//! Models: `lock_map_bias`.

use std::ptr::{self, NonNull};

use nearside_rcu::raw::{Domain, PerThread};
use nearside_sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use nearside_sync::atomic::{AtomicBool, AtomicUsize, fence};
use nearside_sync::unmodelled::{self, AtomicPtr};

use super::holder::Holder;
use super::waiter::wake;

/// A thread that holds more biased locks of one map is counted in the others.
const SLOTS: usize = if cfg!(loom) { 1 } else { 4 };
const EMPTY: usize = 0;

/// Shows that a thread reads one entry. Any thread may empty it.
#[derive(Default)]
pub(super) struct Slot {
    lock: AtomicUsize,
    /// For the reader alone. It is here to keep a guard at two words, which fit in registers.
    domain: AtomicPtr<Domain>,
    /// Slots outlive their threads, so one of ours may have been filled by another.
    holder: unmodelled::AtomicUsize,
    is_awaited: AtomicBool,
}

impl Slot {
    pub(super) fn address(&self) -> usize {
        ptr::from_ref(self).addr()
    }

    #[inline]
    fn fill(&self, lock: usize) -> bool {
        // ORDERING: SeqCst pairs with the fence in `Slots::scan`. It also follows the Release in
        // `leave`, and passes that on to a scan that misses the emptying.
        (self.lock.compare_exchange(EMPTY, lock, SeqCst, Relaxed)).is_ok()
    }

    fn lock(&self) -> usize {
        // ORDERING: Acquire pairs with the Release in `leave`: the last reader is done with its entry.
        self.lock.load(Acquire)
    }

    pub(super) fn holds(&self, lock: usize) -> bool {
        self.lock() == lock
    }

    /// # Safety
    /// It is the one call for a result of `Slots::enter`, whose domain is still borrowed.
    #[inline(always)]
    pub(super) unsafe fn leave(&self) {
        // SAFETY: `enter` stored it, and the slot is not filled again until it is emptied below.
        let domain = unsafe { &*self.domain.load(Relaxed) };
        // ORDERING: Release pairs with the Acquire in `lock`.
        self.lock.store(EMPTY, Release);
        domain.reader_fence();
        if self.is_awaited.load(Relaxed) {
            self.wake_writers();
        }
    }

    #[cold]
    fn wake_writers(&self) {
        self.is_awaited.store(false, Relaxed);
        wake(self.address());
    }

    /// Whether the reader of `lock` has left. If not, it will wake those parked on this slot.
    pub(super) fn has_left_or_will_wake(&self, lock: usize, domain: &Domain) -> bool {
        if self.holds(lock) {
            self.is_awaited.store(true, Relaxed);
            domain.writer_fence();
        }
        !self.holds(lock)
    }
}

#[cold]
fn fill_any(slots: &[Slot], lock: usize) -> Option<&Slot> {
    slots.iter().find(|slot| slot.fill(lock))
}

/// One map's slots. A thread gets its own when it first reads a biased lock.
pub(super) struct Slots(PerThread<[Slot; SLOTS]>);

impl Slots {
    pub(super) fn new() -> Self {
        Self(PerThread::new())
    }

    /// Fills one of the thread's slots, unless all are taken.
    #[inline(always)]
    pub(super) fn enter(&self, lock: usize, domain: &Domain) -> Option<&Slot> {
        // SAFETY: a `PerThread` keeps its values in place until it is dropped, and slots are made of
        // atomics, which any thread may use.
        let slots = unsafe { self.0.with(|slots| NonNull::from(slots)).as_ref() };
        let slot = match slots[0].fill(lock) {
            true => &slots[0],
            false => fill_any(&slots[1..], lock)?,
        };
        slot.domain.store(ptr::from_ref(domain).cast_mut(), Relaxed);
        slot.holder.store(Holder::current().get(), Relaxed);
        Some(slot)
    }

    /// Each thread's slots, for a caller that has just cleared a bias.
    pub(super) fn scan(&self) -> impl Iterator<Item = &[Slot; SLOTS]> {
        // ORDERING: pairs with the SeqCst in `Slot::fill` and in `Header::is_still_biased`.
        fence(SeqCst);
        self.0.iter()
    }

    /// The addresses of the locks that are held, sorted.
    pub(super) fn held(&self) -> Vec<usize> {
        let locks = self.scan().flatten().map(Slot::lock);
        let mut locks = Vec::from_iter(locks.filter(|&lock| lock != EMPTY));
        locks.sort_unstable();
        locks
    }

    pub(super) fn is_read_by_this_thread(&self, lock: usize) -> bool {
        let holder = Holder::current().get();
        let mut slots = self.0.iter().flatten();
        slots.any(|slot| slot.holds(lock) && slot.holder.load(Relaxed) == holder)
    }
}
