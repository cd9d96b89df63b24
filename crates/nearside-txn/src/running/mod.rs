//! The running set: which transactions have ended, and in what order.
//!
//! It is a series of [`Generation`]s. When one has no ids left it is closed, and its successor
//! takes over the transactions that are still running. A snapshot is one reading of one
//! generation's clock, so it keeps that generation and no other.
//!
//! # Invariants
//! - R1: `current` points to the only generation that can be open.
//! - R2: every running transaction has a seat in the current generation.
//! - R3: a transaction's status is in the commit log before it ends here.
//! - R4: a generation is freed only by retiring it, after it has been replaced (see `horizon`).
//!
//! Progress: lock-free, apart from reserving ids and from the scan that replacing a generation may
//! start, which lists the slots under their mutex. Whoever finds a generation closed waits briefly
//! for its successor, and then makes it too. Models: `txn_commit`.

mod generation;
mod horizon;
mod seats;
mod view;

use nearside_rcu::raw::Barrier;
use nearside_rcu::{Guard, pin};
use nearside_sync::atomic::{AtomicPtr, Ordering};
use nearside_sync::{CachePadded, spin_loop};

pub use generation::{Generation, Outcome};
use horizon::Collector;
pub(crate) use view::View;

use crate::holds::{Handle, Slots};

pub(crate) struct Running {
    current: AtomicPtr<Generation>,
    collector: CachePadded<Collector>,
}

/// A running set, with the slots in which its snapshots are announced.
#[derive(Clone, Copy)]
pub(crate) struct Set<'a> {
    running: &'a Running,
    slots: &'a Slots,
    barrier: Barrier,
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
        Self {
            current: AtomicPtr::new(Box::into_raw(Box::new(first))),
            collector: CachePadded::new(Collector::new(horizon)),
        }
    }

    #[inline(always)]
    fn current_ptr(&self) -> *mut Generation {
        // ORDERING: Acquire pairs with the Release in `Set::replace`.
        self.current.load(Ordering::Acquire)
    }

    #[inline(always)]
    fn current<'g>(&'g self, _: &'g Guard) -> &'g Generation {
        // SAFETY: it was current inside the guard (R4).
        unsafe { &*self.current_ptr() }
    }

    /// What has become of `id` by now, or `None` if it has not been handed out.
    pub(crate) fn outcome(&self, id: u64) -> Option<Outcome> {
        let guard = pin();
        let generation = self.current(&guard);
        (id < generation.next_id()).then(|| generation.outcome(id, generation.clock()))
    }

    /// Says that `id` is about to end, so that its seat arrives while the log is updated.
    #[inline(always)]
    pub(crate) fn prefetch(&self, id: u64) {
        self.current(&pin()).prefetch(id);
    }

    /// The lowest id that has not been handed out.
    pub(crate) fn next_id(&self) -> u64 {
        self.current(&pin()).next_id()
    }

    /// The lowest id that has not ended.
    pub(crate) fn first_open(&self) -> u64 {
        let guard = pin();
        let generation = self.current(&guard);
        generation.first_open(generation.position(generation.clock()), 0)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let mut next = self.current.load(Ordering::Relaxed);
        while !next.is_null() {
            // SAFETY: it was boxed and has not been retired, and no view is left.
            let generation = unsafe { Box::from_raw(next) };
            next = generation.older.load(Ordering::Relaxed);
        }
    }
}

impl<'a> Set<'a> {
    #[inline(always)]
    pub(crate) fn of<T: HasRunning>(handle: &Handle<'a, T>) -> Self {
        Self {
            running: handle.get().running(),
            slots: handle.slots(),
            barrier: handle.barrier(),
        }
    }

    /// Hands out an id. Before any of a new range is, `reserve` gets the end of that range.
    #[inline(always)]
    pub(crate) fn begin<E>(self, reserve: impl Fn(u64) -> Result<(), E>) -> Result<u64, E> {
        loop {
            if let Some(id) = self.running.current(&pin()).take_id() {
                return Ok(id);
            }
            self.renew(&reserve)?;
        }
    }

    /// Replaces the current generation if it has no ids left.
    #[cold]
    fn renew<E>(self, reserve: impl Fn(u64) -> Result<(), E>) -> Result<(), E> {
        let wanted = self.running.current(&pin()).next_ids();
        // This may do I/O, so there is no guard, and the clock still runs.
        reserve(wanted.end)?;
        let guard = pin();
        let generation = self.running.current(&guard);
        if generation.next_id() == wanted.start && generation.next_ids() == wanted {
            match generation.close() {
                true => self.replace(generation, &guard),
                false => self.await_successor(generation, &guard),
            }
        }
        Ok(())
    }

    /// Ends `id`, and the subtransactions that are linked to it.
    #[inline(always)]
    pub(crate) fn end(self, id: u64, committed: bool) {
        self.while_open(|generation| generation.end(id, committed));
    }

    /// Makes `child` end with `root`.
    pub(crate) fn link(self, child: u64, root: u64) {
        self.while_open(|generation| generation.link(child, root));
    }

    /// Orders the caller with every ending: either it will see the ending, or whoever ends the
    /// transaction sees what the caller has written.
    pub(crate) fn synchronise(self) {
        self.while_open(Generation::is_open);
    }

    /// Repeats `step` until it finds its generation open.
    #[inline(always)]
    fn while_open(self, step: impl Fn(&Generation) -> bool) {
        let guard = pin();
        loop {
            let generation = self.running.current(&guard);
            if step(generation) {
                return;
            }
            self.await_successor(generation, &guard);
        }
    }

    /// Gives the thread that closed a generation a few times as long as it should need.
    #[cold]
    fn await_successor(self, closed: &Generation, guard: &Guard) {
        let patience = if cfg!(loom) { 0 } else { closed.bytes() / 8 };
        for _ in 0..patience {
            if !std::ptr::eq(self.running.current_ptr(), closed) {
                return;
            }
            spin_loop();
        }
        self.replace(closed, guard);
    }

    /// Makes sure that `closed` is no longer current.
    fn replace(self, closed: &Generation, guard: &Guard) {
        let old = self.running.current_ptr();
        if !std::ptr::eq(old, closed) {
            return;
        }
        let new = Box::into_raw(Box::new(closed.successor(old)));
        // ORDERING: Release pairs with the Acquire in `current_ptr`, through which the loser too
        // reaches the new generation. Having seen that pointer, it cannot load `old` again.
        let swap =
            (self.running.current).compare_exchange(old, new, Ordering::Release, Ordering::Relaxed);
        match swap {
            Ok(_) => self.count_replaced(closed.bytes(), guard),
            // SAFETY: it was boxed above and never shared.
            Err(_) => drop(unsafe { Box::from_raw(new) }),
        }
    }
}
