//! Grace periods detected by seize.
//!
//! A guard of ours is a guard of seize's. Starting a period retires a marker that holds the
//! stamp; seize reclaims it once every guard that was open has closed, and the marker then
//! records that the period has ended (G1). No garbage of ours goes to seize.
//!
//! Seize cannot be used once its thread-local has been destroyed. Ours is registered after it
//! and so destroyed before it, and from then on the thread's guards only raise a flag that
//! keeps every period from ending.
//!
//! Models: `rcu_seize`, over a stand-in for seize, which does not run under loom.

use std::cell::Cell;
use std::io;
use std::ptr;

use nearside_sync::atomic::{AtomicBool, AtomicU64, Ordering, fence};
use nearside_sync::unmodelled::OnceLock;
use nearside_sync::{const_unless_loom, global};
use seize::{Collector, Guard as _, LocalGuard};

use super::Entry;

global! {
    static ENDED: AtomicU64 = AtomicU64::new(0);
}

fn collector() -> &'static Collector {
    static COLLECTOR: OnceLock<Collector> = OnceLock::new();
    COLLECTOR.get_or_init(Collector::new)
}

/// What one thread announces.
pub(crate) struct Reader {
    // These two belong to the record's owner.
    inside: Cell<bool>,
    guard: Cell<Option<LocalGuard<'static>>>,
    /// The thread is inside a guard that seize does not know about.
    untracked: AtomicBool,
}

impl Reader {
    pub(crate) fn new() -> Self {
        Self {
            inside: Cell::new(false),
            guard: Cell::new(None),
            untracked: AtomicBool::new(false),
        }
    }

    pub(crate) fn is_inside(&self) -> bool {
        self.inside.get()
    }

    pub(crate) fn enter(&self, _periods: &Periods, entry: Entry) {
        if entry == Entry::Exiting {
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

    pub(crate) fn leave(&self) {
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
    pub(crate) fn thread_starts() -> bool {
        // Seize offers no other way to find out.
        std::panic::catch_unwind(|| drop(collector().enter())).is_ok()
    }

    /// Called from the exit hook. A guard that is still open must not outlive seize's id for
    /// this thread.
    pub(crate) fn thread_exits(&self) {
        if let Some(guard) = self.guard.take() {
            // Closing seize's guard publishes this store to whoever sees the period end.
            self.untracked.store(true, Ordering::Relaxed);
            drop(guard);
        }
    }
}

/// The process-wide side.
pub(crate) struct Periods {
    next: AtomicU64,
}

impl Periods {
    const_unless_loom! {
        pub(crate) fn new() -> Self {
            Self { next: AtomicU64::new(1) }
        }
    }

    pub(crate) fn stamp(&self) -> u64 {
        // ORDERING: pairs with other calls, so that a later marker follows earlier unlinking.
        // UNCAUGHT(Acquire): it matters when another thread starts the period, and loom lets that
        // thread's fence acquire what this call has read.
        self.next.fetch_add(1, Ordering::AcqRel)
    }

    /// Seize may keep a marker back without saying so, so only an ended period is known to have
    /// started.
    pub(crate) fn is_started(&self, stamp: u64) -> bool {
        ENDED.load(Ordering::Relaxed) >= stamp
    }

    pub(crate) fn start(&self, stamp: u64, readers: usize) -> io::Result<()> {
        unsafe fn end(marker: *mut u64, _: &Collector) {
            // SAFETY: `start` made the box, and seize hands it back once.
            let stamp = *unsafe { Box::from_raw(marker) };
            // ORDERING: Release pairs with the Acquire in `ended`.
            ENDED.fetch_max(stamp, Ordering::Release);
        }

        // ORDERING: pairs with the fence in `Reader::enter`.
        fence(Ordering::SeqCst);
        // An owned guard needs no thread-local.
        let guard = collector().enter_owned();
        // SAFETY: nobody else has the box, and `end` matches it.
        unsafe { guard.defer_retire(Box::into_raw(Box::new(stamp)), end) };
        // Seize hands a batch over only if it has an entry for every open guard, and each thread
        // may have an ordinary one and an owned one.
        for _ in 0..2 * readers {
            // SAFETY: the pointer is never used.
            unsafe { guard.defer_retire(ptr::dangling_mut::<u8>(), |_, _| {}) };
        }
        guard.flush();
        Ok(())
    }

    pub(crate) fn ended<'r, I>(&self, readers: impl FnOnce() -> I) -> u64
    where
        I: Iterator<Item = &'r Reader>,
    {
        // ORDERING: Acquire pairs with the Release in the marker's `end`, which seize runs after
        // its retiring. So the flags are read after the fence in `start`.
        let ended = ENDED.load(Ordering::Acquire);
        // ORDERING: Acquire pairs with the Release in `Reader::leave`.
        let held = readers().any(|reader| reader.untracked.load(Ordering::Acquire));
        if held { 0 } else { ended }
    }
}
