//! Collecting every container's garbage on request, and on a thread of the program's choosing.

use crate::delegation::{Delegation, is_delegated};
use crate::fence;
use crate::garbage::{Collector, Revisit, Seal, each_store, visit};
use crate::threads::{Current, current};

/// A visitor claims this many pieces at a time.
const AT_ONCE: usize = 1;

/// Drops all garbage that nobody holds, with one barrier at most for the rings, and returns how much.
pub(crate) fn collect_everywhere(thread: &Current) -> usize {
    thread.at_work(|| {
        let (mut dropped, mut seals) = (0, Vec::new());
        each_store(|store| {
            let collector = Collector::new(store, None, thread);
            collector.revisit(Revisit::Assured);
            dropped += collector.dropped();
            seals.extend(Some((store.id, Seal::of(store))).filter(|it| !it.1.is_empty()));
        });
        if !seals.is_empty() {
            fence::for_any_container();
        }
        for (id, seal) in seals {
            visit(id, |store| {
                let collector = Collector::new(store, None, thread);
                collector.collect_sealed(&seal, AT_ONCE, Revisit::Assured);
                collector.shrink_own_ring();
                dropped += collector.dropped();
            });
        }
        dropped
    })
}

/// Drops the garbage of every container that nobody holds, without waiting for anyone.
///
/// Containers do this by themselves as they are used, so a call is for a program that goes quiet after
/// a burst of writes. It does nothing while a [`Reclaimer`] exists, or inside a deferred destructor.
pub fn reclaim() {
    let thread = current();
    if thread.depth.get() == 0 && !is_delegated() {
        collect_everywhere(&thread);
    }
}

/// How many objects have been replaced, removed or deferred, in any container, and not dropped yet.
///
/// It is exact when no other thread is writing or collecting. A count that keeps growing means that a
/// guard or a view has been left open, or that a [`Reclaimer`] is falling behind.
pub fn pending() -> usize {
    let mut pending = 0;
    each_store(|store| pending += store.pending());
    pending
}

/// Takes the job of running destructors away from readers and writers, for as long as it lives.
///
/// Dead values then wait for [`Reclaimer::reclaim`], for a [`flush`](crate::flush), or for the drop of
/// their container. Nothing slows the writers down if those fall behind; [`pending`] shows it. Several
/// reclaimers may share the work. In the child of a `fork`, the parent's have no effect.
///
/// ```
/// use std::sync::mpsc::{RecvTimeoutError, channel};
/// use std::time::Duration;
///
/// let reclaimer = nearside_rcu::Reclaimer::new();
/// let (stop, stopped) = channel::<()>();
/// let thread = std::thread::spawn(move || {
///     while stopped.recv_timeout(Duration::from_millis(5)) == Err(RecvTimeoutError::Timeout) {
///         reclaimer.reclaim();
///     }
/// });
///
/// // Writes run no destructor here.
///
/// drop(stop);
/// thread.join().unwrap();
/// ```
#[derive(Debug)]
#[must_use = "writers go back to dropping values when this is dropped"]
pub struct Reclaimer(#[expect(dead_code, reason = "it acts by existing")] Delegation);

impl Reclaimer {
    /// Stops other threads from running destructors. One that has already begun finishes its batch.
    #[expect(clippy::new_without_default, reason = "it changes the whole process")]
    pub fn new() -> Self {
        Self(Delegation::new())
    }

    /// Drops what nobody holds, on this thread and without waiting. Returns how many objects it dropped.
    /// With no garbage it makes no system call.
    pub fn reclaim(&self) -> usize {
        let thread = current();
        match thread.depth.get() {
            0 => collect_everywhere(&thread),
            _ => 0,
        }
    }
}
