//! When to reclaim. A heavy fence interrupts every running thread and takes microseconds, so
//! garbage is batched, but only up to a count, a size and an age.

use std::time::{Duration, Instant};

use nearside_sync::atomic::Ordering;
use nearside_sync::cell::Cell;
use nearside_sync::host;
use nearside_sync::unmodelled::AtomicU64;

use crate::domain::domain;

/// A thread makes a pass when it has retired this many bytes, or this many objects.
const BATCH_BYTES: usize = 256 << 10;
const BATCH_OBJECTS: usize = 2048;

/// It also makes one when its ring fills this long after its last pass. That bounds the values
/// that own far more memory than was declared, since those take time to make.
const BATCH_AGE: Duration = Duration::from_millis(1);

/// What a thread has retired since its last pass.
pub(crate) struct Pace {
    bytes: Cell<usize>,
    since: Cell<Instant>,
}

impl Pace {
    pub(crate) fn new() -> Self {
        Self {
            bytes: Cell::new(0),
            since: Cell::new(host::now()),
        }
    }

    /// Counts an object, and returns whether a pass is due.
    #[inline(always)]
    pub(crate) fn count(&self, bytes: usize) -> bool {
        let total = self
            .bytes
            .get()
            .saturating_add(bytes.max(BATCH_BYTES / BATCH_OBJECTS));
        self.bytes.set(total);
        total >= BATCH_BYTES
    }

    /// Never under loom, whose executions must repeat.
    pub(crate) fn is_old(&self) -> bool {
        !cfg!(loom) && host::now() - self.since.get() >= BATCH_AGE
    }

    pub(crate) fn restart(&self) {
        self.bytes.set(0);
        self.since.set(host::now());
    }
}

/// A value is written rarely up to this often, after a burst of this many writes.
const RARE_INTERVAL_MICROS: u64 = 1000;
const RARE_BURST: u64 = 64;
/// A pass visits every thread's record, so each this many records lengthen the interval by as much
/// again.
const RECORDS_PER_INTERVAL: usize = 64;

/// Tells the rare writes of one value, which get a heavy fence each, from the frequent ones.
pub(crate) struct WriteRate {
    /// When the rare writes so far will have been paid for, in microseconds.
    paid_at: AtomicU64,
}

impl WriteRate {
    pub(crate) fn new() -> Self {
        Self {
            paid_at: AtomicU64::new(0),
        }
    }

    /// Counts a write. Racing writers may lose a count, which only costs a fence.
    pub(crate) fn is_rare(&self) -> bool {
        let records = domain().records.count();
        let interval = RARE_INTERVAL_MICROS * (1 + records / RECORDS_PER_INTERVAL) as u64;
        let allowance = RARE_BURST * interval;
        // The wall clock fits a word without a shared origin, which would take a lock to set.
        let now = match cfg!(loom) {
            true => 0,
            false => host::wall_time().as_micros() as u64,
        };
        let debt = match self.paid_at.load(Ordering::Relaxed).saturating_sub(now) {
            // Only a clock that was set back leaves this much.
            debt if debt > 2 * allowance => 0,
            debt => debt,
        } + interval;
        if debt <= allowance {
            self.paid_at.store(now + debt, Ordering::Relaxed);
        }
        debt <= allowance
    }
}
