//! Epoch-based grace periods (Fraser, 2004), in which a reader copies the epoch with a plain store.
//!
//! A writer takes period `p` by advancing the epoch, and then runs its fence. A reader that shows more
//! than `p` saw the advance, and so the unlinking before it. So did a reader whose epoch is not visible
//! after the fence. That leaves those who visibly show `p` or less, and the period ends with the last.
//!
//! Progress: entering and leaving are wait-free. Models: `rcu_engine::guards`.

use nearside_sync::atomic::{AtomicU64, Ordering};
use nearside_sync::{CachePadded, const_unless_loom};

const OUTSIDE: u64 = 0;

/// What one thread announces.
pub struct Reader {
    epoch: AtomicU64,
}

impl Reader {
    pub fn new() -> Self {
        Self {
            epoch: AtomicU64::new(OUTSIDE),
        }
    }

    #[inline(always)]
    pub(crate) fn is_inside(&self) -> bool {
        self.epoch.load(Ordering::Relaxed) != OUTSIDE
    }

    #[inline(always)]
    pub fn enter(&self, periods: &Periods, _is_exiting: bool) {
        // ORDERING: Acquire pairs with `Periods::next`: we see what was unlinked before it.
        let epoch = periods.epoch.load(Ordering::Acquire);
        // ORDERING: Release pairs with the Acquire in `Periods::ended`, which may see this
        // store and miss the `leave` before it, but must still come after the previous guard.
        self.epoch.store(epoch, Ordering::Release);
    }

    #[inline(always)]
    pub(crate) fn leave(&self) {
        // ORDERING: Release pairs with the Acquire in `Periods::ended`: the guard's reads come
        // before the collector's drops.
        self.epoch.store(OUTSIDE, Ordering::Release);
    }

    /// Called before a thread registers its exit hook. False means that it is exiting already.
    pub(crate) fn thread_starts() -> bool {
        true
    }

    /// Called from the exit hook.
    pub(crate) fn thread_exits(&self) {}

    /// Called in the child of a `fork`, for a thread that stayed behind.
    pub(crate) fn forget(&self) {
        self.leave();
    }
}

/// The process-wide side.
pub struct Periods {
    epoch: CachePadded<AtomicU64>,
    /// The latest period that a writer's fence has followed.
    fenced: AtomicU64,
}

impl Periods {
    const_unless_loom! {
        pub fn new() -> Self {
            Self { epoch: CachePadded::new(AtomicU64::new(1)), fenced: AtomicU64::new(0) }
        }
    }

    pub fn next(&self) -> u64 {
        // ORDERING: Release pairs with the Acquire in `Reader::enter`. Acquire pairs with
        // earlier calls, so that our fence also follows what their callers unlinked.
        self.epoch.fetch_add(1, Ordering::AcqRel)
    }

    pub fn start(&self, period: u64, fence: impl FnOnce(), _readers: impl Fn() -> usize) {
        if self.fenced.load(Ordering::Relaxed) < period {
            fence();
            // ORDERING: Release pairs with the Acquire in `ended`, whose scan relies on our fence.
            self.fenced.fetch_max(period, Ordering::Release);
        }
    }

    /// `each_reader` is called after the fence is known, so it finds every thread that matters.
    pub fn ended(&self, each_reader: impl FnOnce(&mut dyn FnMut(&Reader))) -> u64 {
        // ORDERING: Acquire pairs with the Release in `start`.
        let mut ended = self.fenced.load(Ordering::Acquire);
        each_reader(&mut |reader| {
            // ORDERING: Acquire pairs with the Releases in `Reader::leave` and `Reader::enter`.
            match reader.epoch.load(Ordering::Acquire) {
                OUTSIDE => {}
                epoch => ended = ended.min(epoch - 1),
            }
        });
        ended
    }
}
