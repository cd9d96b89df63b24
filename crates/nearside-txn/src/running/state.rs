//! The current generation, and the chain of older ones that snapshots may still need.

use nearside_sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize, Ordering};
use nearside_sync::{CachePadded, Mutex};

use super::generation::Generation;

pub(crate) struct Running {
    pub(super) current: AtomicPtr<Generation>,
    pub(super) collector: CachePadded<Collector>,
}

pub(super) struct Collector {
    /// The lock of the scans. Only its holder frees generations, or follows their `older` pointers.
    pub(super) findings: Mutex<Findings>,
    /// What the last scan found. It is written under the lock.
    pub(super) horizon: AtomicU64,
    /// The size of the generations that have been replaced since the last full scan.
    pub(super) replaced: AtomicUsize,
}

pub(super) struct Findings {
    /// The position of the snapshot that held the horizon, if one did.
    pub(super) held_at: Option<u64>,
    /// How many marks the scan looked at.
    pub(super) marks: usize,
}

/// A value that has a running set inside.
///
/// # Safety
/// `running` always returns the same set, which is part of no other such value.
pub(crate) unsafe trait HasRunning: Send + Sync + 'static {
    fn running(&self) -> &Running;
}

impl Running {
    /// Only these trees, each a root and its children, are running. New ids begin at `next_id`.
    pub(crate) fn new(next_id: u64, trees: &[impl AsRef<[u64]>]) -> Self {
        let ids = trees.iter().flat_map(AsRef::as_ref).copied();
        let first = Generation::first(next_id, ids.collect());
        for tree in trees.iter().map(AsRef::as_ref) {
            tree[1..].iter().for_each(|&id| _ = first.link(id, tree[0]));
        }
        let horizon = first.first_open(first.positions().start, 0);
        let findings = Findings {
            held_at: None,
            marks: 0,
        };
        Self {
            current: AtomicPtr::new(Box::into_raw(Box::new(first))),
            collector: CachePadded::new(Collector {
                findings: Mutex::new(findings),
                horizon: AtomicU64::new(horizon),
                replaced: AtomicUsize::new(0),
            }),
        }
    }

    #[inline]
    pub(super) fn current_ptr(&self) -> *mut Generation {
        // ORDERING: Acquire pairs with the Release in `Current::replace`.
        self.current.load(Ordering::Acquire)
    }

    /// The lowest id that has not ended, and the lowest that has not been handed out. This needs no
    /// hold, and takes the lock of the scans.
    pub(crate) fn bounds(&self) -> (u64, u64) {
        let _no_scan = self.collector.findings.lock();
        // SAFETY: only a scan frees a generation.
        let current = unsafe { &*self.current_ptr() };
        let first_open = current.first_open(current.position(current.clock()), 0);
        (first_open, current.next_id())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let mut next = self.current.load(Ordering::Relaxed);
        while !next.is_null() {
            // SAFETY: it was boxed and is still linked, and no hold is left.
            let generation = unsafe { Box::from_raw(next) };
            next = generation.older.load(Ordering::Relaxed);
        }
    }
}
