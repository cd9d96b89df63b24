//! Grace periods detected by seize.
//!
//! A guard of ours is a guard of seize's. Starting a period retires a marker that holds its
//! number; seize reclaims it once every guard that was open has closed, and the marker then
//! records that the period has ended. No garbage of ours goes to seize.
//!
//! Seize cannot be used once its thread-local has been destroyed. Ours is registered after it
//! and so destroyed before it, and from then on the thread's guards only raise a flag that
//! keeps every period from ending.
//!
//! Models: `rcu_engine::seize`, over a stand-in for seize, which does not run under loom.

#![allow(
    missing_docs,
    missing_debug_implementations,
    clippy::new_without_default
)]

use std::cell::Cell;
use std::ptr;

use nearside_sync::atomic::{AtomicBool, AtomicU64, Ordering, fence};
use nearside_sync::unmodelled::OnceBox;
use nearside_sync::{const_unless_loom, global};
#[cfg(not(loom))]
use seize::{Collector, Guard as _, LocalGuard};

#[cfg(loom)]
use super::seize_stand_in::{Collector, LocalGuard};

global! {
    static ENDED: AtomicU64 = AtomicU64::new(0);
}

fn collector() -> &'static Collector {
    static COLLECTOR: OnceBox<Collector> = OnceBox::new();
    COLLECTOR.get_or_init(Collector::new)
}

/// What one thread announces.
pub struct Reader {
    // These two belong to the record's owner.
    inside: Cell<bool>,
    guard: Cell<Option<LocalGuard<'static>>>,
    /// The thread is inside a guard that seize does not know about.
    untracked: AtomicBool,
}

impl Reader {
    pub fn new() -> Self {
        Self {
            inside: Cell::new(false),
            guard: Cell::new(None),
            untracked: AtomicBool::new(false),
        }
    }

    pub fn is_inside(&self) -> bool {
        self.inside.get()
    }

    pub fn enter(&self, _periods: &Periods, is_exiting: bool) {
        if is_exiting {
            self.untracked.store(true, Ordering::Relaxed);
        } else {
            self.guard.set(Some(collector().enter()));
        }
        // ORDERING: pairs with the fence in `Periods::start`: whatever follows that sees this
        // guard, or the guard sees what was unlinked. Seize alone orders only the loads that go
        // through its own `protect`, and ours are plain Acquire loads.
        fence(Ordering::SeqCst);
        self.inside.set(true);
    }

    pub fn leave(&self) {
        self.inside.set(false);
        let guard = self.guard.take();
        // Seize orders a guard that it finds closed by a fence, which ThreadSanitizer cannot see.
        if guard.is_none() || cfg!(nearside_sanitize) {
            // ORDERING: Release pairs with the Acquire of this flag in `Periods::ended`.
            self.untracked.store(false, Ordering::Release);
        }
        drop(guard);
    }

    /// Called before a thread registers its exit hook, so that seize registers first. False means
    /// that the thread used seize for something else, and has destroyed its thread-local already.
    pub fn thread_starts() -> bool {
        // Seize offers no other way to find out.
        std::panic::catch_unwind(|| drop(collector().enter())).is_ok()
    }

    /// Called from the exit hook. A guard that is still open must not outlive seize's id for
    /// this thread.
    pub fn thread_exits(&self) {
        if let Some(guard) = self.guard.take() {
            // Closing seize's guard publishes this store to whoever sees the period end.
            self.untracked.store(true, Ordering::Relaxed);
            drop(guard);
        }
    }

    /// Called in the child of a `fork`. Seize cannot be told that the thread is gone.
    pub fn forget(&self) {
        self.untracked.store(false, Ordering::Relaxed);
    }
}

/// The process-wide side.
pub struct Periods {
    next: AtomicU64,
}

impl Periods {
    const_unless_loom! {
        pub fn new() -> Self {
            Self { next: AtomicU64::new(1) }
        }
    }

    pub fn next(&self) -> u64 {
        // ORDERING: pairs with other calls, so that a later marker follows earlier unlinking.
        self.next.fetch_add(1, Ordering::AcqRel)
    }

    /// Seize may keep a marker back without saying so, so a period that has not ended is started again.
    /// The fences are this module's own.
    pub fn start(&self, period: u64, _fence: impl FnOnce(), readers: impl Fn() -> usize) {
        unsafe fn end(marker: *mut u64, _: &Collector) {
            // SAFETY: `start` made the box, and seize hands it back once.
            let period = *unsafe { Box::from_raw(marker) };
            // ORDERING: Release pairs with the Acquire in `ended`.
            ENDED.fetch_max(period, Ordering::Release);
        }

        if ENDED.load(Ordering::Relaxed) >= period {
            return;
        }
        // ORDERING: pairs with the fence in `Reader::enter`.
        fence(Ordering::SeqCst);
        // An owned guard needs no thread-local.
        let guard = collector().enter_owned();
        // SAFETY: nobody else has the box, and `end` matches it.
        unsafe { guard.defer_retire(Box::into_raw(Box::new(period)), end) };
        // Seize hands a batch over only if it has an entry for every open guard, and each thread
        // may have an ordinary one and an owned one.
        for _ in 0..2 * readers() {
            // SAFETY: the pointer is never used.
            unsafe { guard.defer_retire(ptr::dangling_mut::<u8>(), |_, _| {}) };
        }
        guard.flush();
    }

    pub fn ended(&self, each_reader: impl FnOnce(&mut dyn FnMut(&Reader))) -> u64 {
        // ORDERING: Acquire pairs with the Release in the marker's `end`, which seize runs after
        // its retiring. So the flags are read after the fence in `start`.
        let ended = ENDED.load(Ordering::Acquire);
        let mut held = false;
        // ORDERING: Acquire pairs with the Release in `Reader::leave`.
        each_reader(&mut |reader| held |= reader.untracked.load(Ordering::Acquire));
        if held { 0 } else { ended }
    }
}
