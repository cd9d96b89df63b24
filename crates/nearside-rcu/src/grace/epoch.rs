//! Grace periods from a global epoch that readers copy with a plain store.
//!
//! A reader announces the epoch that it saw, then runs the light fence. A reclaimer takes a
//! stamp `s` by advancing the epoch, then runs the heavy fence. A reader that announces more
//! than `s` saw the advance, and so the unlinking before it. A reader whose announcement is not
//! visible after the heavy fence sees the unlinking too. That leaves those who visibly announce
//! `s` or less, and the period ends when none is left (G1).
//!
//! One heavy fence serves every earlier stamp, whichever thread took it, so a process needs
//! about as many fences with a hundred writers as with one.
//!
//! Progress: entering and leaving are wait-free. Models: `rcu_engine`.

use std::io;

use nearside_sync::atomic::{AtomicU64, Ordering, fence};
use nearside_sync::{CachePadded, const_unless_loom};

use super::Entry;
use crate::barrier;

const OUTSIDE: u64 = 0;

/// What one thread announces.
pub(crate) struct Reader {
    epoch: AtomicU64,
}

impl Reader {
    pub(crate) fn new() -> Self {
        Self {
            epoch: AtomicU64::new(OUTSIDE),
        }
    }

    #[inline(always)]
    pub(crate) fn is_inside(&self) -> bool {
        self.epoch.load(Ordering::Relaxed) != OUTSIDE
    }

    #[inline(always)]
    pub(crate) fn enter(&self, periods: &Periods, entry: Entry) {
        // ORDERING: Acquire pairs with `Periods::stamp`: we see what was unlinked before it.
        let epoch = periods.epoch.load(Ordering::Acquire);
        // ORDERING: Release pairs with the Acquire in `Periods::ended`, which may see this
        // store and miss the `leave` before it, but must still come after the previous guard.
        self.epoch.store(epoch, Ordering::Release);
        if entry == Entry::Light {
            barrier::light();
        } else {
            // ORDERING: pairs with `barrier::heavy`, in place of the light fence.
            fence(Ordering::SeqCst);
        }
    }

    #[inline(always)]
    pub(crate) fn leave(&self) {
        // ORDERING: Release pairs with the Acquire in `Periods::ended`: the guard's reads, and
        // the hazard slots it filled, come before the reclaimer's scan and frees.
        self.epoch.store(OUTSIDE, Ordering::Release);
    }

    /// Called before a thread registers its exit hook. False means that it is exiting already.
    pub(crate) fn thread_starts() -> bool {
        true
    }

    /// Called from the exit hook.
    pub(crate) fn thread_exits(&self) {}
}

/// The process-wide side.
pub(crate) struct Periods {
    epoch: CachePadded<AtomicU64>,
    /// The latest stamp that a heavy fence has followed.
    fenced: AtomicU64,
}

impl Periods {
    const_unless_loom! {
        pub(crate) fn new() -> Self {
            Self { epoch: CachePadded::new(AtomicU64::new(1)), fenced: AtomicU64::new(0) }
        }
    }

    pub(crate) fn stamp(&self) -> u64 {
        // ORDERING: Release pairs with the Acquire in `Reader::enter`. Acquire pairs with
        // earlier calls, so that our heavy fence also follows what their callers unlinked.
        self.epoch.fetch_add(1, Ordering::AcqRel)
    }

    pub(crate) fn is_started(&self, stamp: u64) -> bool {
        self.fenced.load(Ordering::Relaxed) >= stamp
    }

    pub(crate) fn start(&self, stamp: u64, _readers: usize) -> io::Result<()> {
        barrier::heavy()?;
        // ORDERING: Release pairs with the Acquire in `ended`, whose scan relies on our fence.
        self.fenced.fetch_max(stamp, Ordering::Release);
        Ok(())
    }

    /// `readers` is called after the fence is known, so it lists every thread that matters.
    pub(crate) fn ended<'r, I>(&self, readers: impl FnOnce() -> I) -> u64
    where
        I: Iterator<Item = &'r Reader>,
    {
        // ORDERING: Acquire pairs with the Release in `start`.
        let fenced = self.fenced.load(Ordering::Acquire);
        readers()
            // ORDERING: Acquire pairs with the Releases in `Reader::leave` and `Reader::enter`.
            .map(|reader| reader.epoch.load(Ordering::Acquire))
            .filter(|&epoch| epoch != OUTSIDE)
            .fold(fenced, |ended, epoch| ended.min(epoch - 1))
    }
}
