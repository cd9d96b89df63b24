//! One value with a copy on each node, replaced whole.
//!
//! A writer makes its copies first. Then it takes the lock, swaps each node's pointer and unlocks.
//!
//! # Invariants
//! - Owned copies: each cell's pointer came from `NodeBox::into_raw` and owns that box. Whoever replaces
//!   it retires it.
//! - One version: cells change only under the lock. While it is free, all hold copies of the version
//!   whose number it guards.
//! - No user code runs under the lock, so old copies are retired after it.
//!
//! Progress: loads are wait-free. Writers wait for each other's swaps. Models: `replicated`.

use std::convert::Infallible;
use std::fmt;
use std::marker::PhantomData;
use std::ptr::NonNull;

use nearside_numa::raw::{NodeBox, replicate};
use nearside_numa::{Homes, PerNode};
use nearside_sync::atomic::{AtomicPtr, Ordering};
use nearside_sync::{Arc, CachePadded, Mutex, MutexGuard};

use crate::guard::Guard;
use crate::lender::Lender;
use crate::reference::Ref;

/// Like [`Rcu`](crate::Rcu), with a copy of the value in the memory of each NUMA node.
///
/// A load reads the copy nearest to its thread. A write clones the value for each other node, so
/// this suits values that are read far more often than they are written.
///
/// ```
/// use nearside_rcu::ReplicatedRcu;
///
/// let limits = ReplicatedRcu::new([100, 200]);
/// let before = limits.load();
/// limits.update(|&[soft, hard]| [soft, hard * 2]);
///
/// assert_eq!(*before, [100, 200]);
/// assert_eq!(*limits.load(), [100, 400]);
/// ```
///
/// # Guarantees
///
/// - Once a write has returned, no node gives the old value, and all nodes see the writes in the
///   same order.
/// - **While a write is under way, nodes may disagree.** A thread that moves to another node just
///   then can see the new value and after it the old.
/// - A writer waits only for other writers to swap one pointer for each node. It never waits for a
///   reader, nor for anyone's `Clone`, `Drop` or closure, which may all use this value again.
/// - If `Clone` or a closure panics, every node keeps the value that it had.
///
/// Copies are made with `Clone`. So a change through interior mutability reaches one node only,
/// and what an `Arc` points to is shared, not replicated. What a clone allocates, such as the
/// elements of a `Vec`, is on its copy's node if the program's global allocator is a
/// [`NodeAllocator`](nearside_numa::NodeAllocator), and otherwise usually on the writer's.
///
/// Old copies are dropped [as in an `Rcu`](crate::Rcu#when-an-old-value-is-dropped).
pub struct ReplicatedRcu<T> {
    cells: Cells<T>,
    homes: Homes,
    domain: Lender,
    /// The number of the latest version. Padded, so that locking leaves alone the line through which
    /// readers find their cell.
    latest: CachePadded<Mutex<u64>>,
}

enum Cells<T> {
    /// Inline, so that on one node a load follows no more pointers than an `Rcu`'s.
    One(Cell<T>),
    Many(PerNode<Cell<T>>),
}

/// One node's copy of one write.
#[repr(C)]
struct Version<T> {
    value: T,
    /// The same in all copies. It also gives a value of no size an address of its own.
    number: u64,
}

/// Alone on its cache lines.
type Replica<T> = CachePadded<Version<T>>;

struct Cell<T> {
    current: AtomicPtr<Replica<T>>,
    /// Invariant in `T`, through `current`, and `Send` and `Sync` as an `Arc` is.
    owns: PhantomData<Arc<T>>,
}

impl<T> Cell<T> {
    fn new(copy: NodeBox<Replica<T>>) -> Self {
        Self {
            current: AtomicPtr::new(copy.into_raw().as_ptr()),
            owns: PhantomData,
        }
    }

    /// Returns the old copy, which the caller must retire.
    fn replace(&self, copy: NodeBox<Replica<T>>) -> NonNull<Replica<T>> {
        // ORDERING: Release pairs with readers' Acquire: they see the copy whole. The lock orders
        // us after the write of the old one.
        let old = self
            .current
            .swap(copy.into_raw().as_ptr(), Ordering::Release);
        NonNull::new(old).expect("a cell always has a copy")
    }
}

/// # Safety
/// `copy` came from `NodeBox::<Replica<T>>::into_raw`, and nobody can reach it.
unsafe fn free<T>(copy: *mut ()) {
    // SAFETY: the caller's promise.
    drop(unsafe { NodeBox::<Replica<T>>::from_raw(NonNull::new_unchecked(copy.cast())) });
}

impl<T> Drop for Cell<T> {
    fn drop(&mut self) {
        // SAFETY: the cell owns its copy. Every reader borrows the cell, so none is left.
        unsafe { free::<T>(self.current.load(Ordering::Relaxed).cast()) };
    }
}

/// Lays the branch that calls it out of the way. A jump is nothing beside what a replica saves.
#[cold]
#[inline]
fn out_of_line() {}

/// A copy on each home, in their order.
fn copies<T: Clone>(value: T, homes: Homes) -> Vec<NodeBox<Replica<T>>> {
    let values = replicate(value, homes).into_iter().zip(homes.iter());
    let place = |(value, home)| NodeBox::new(CachePadded::new(Version { value, number: 0 }), home);
    values.map(place).collect()
}

impl<T> ReplicatedRcu<T> {
    /// Publishes `value` on each node that serves a CPU.
    pub fn new(value: T) -> Self
    where
        T: Clone,
    {
        let homes = Homes::for_replicas();
        let mut cells = copies(value, homes).into_iter().map(Cell::new);
        let mut next = || cells.next().expect("there is a copy for each home");
        // `Clone` has run since, so the default homes may be others by now.
        let Ok(cells) = match homes.iter().len() {
            1 => Ok(Cells::One(next())),
            _ => PerNode::on(homes, |_| Ok::<_, Infallible>(next())).map(Cells::Many),
        };
        Self {
            cells,
            homes,
            domain: Lender::new(),
            latest: CachePadded::new(Mutex::new(0)),
        }
    }

    /// Returns the nearest copy of the value. Later writes do not change what the [`Ref`] shows.
    #[inline(always)]
    pub fn load(&self) -> Ref<'_, T> {
        Ref::map(self.load_copy(), |copy| &copy.value)
    }

    #[inline(always)]
    fn load_copy(&self) -> Ref<'_, Replica<T>> {
        // SAFETY: it is never null, the only write is the Release in `Cell::replace`, and whoever
        // replaces a copy retires it.
        unsafe { self.domain.load(&self.local().current) }
    }

    /// Returns the nearest copy of the value for as long as `guard` is open, at the cost that
    /// [`Rcu::get`](crate::Rcu::get) has.
    #[inline]
    pub fn get<'g>(&'g self, guard: &'g Guard) -> &'g T {
        self.domain.lend_to(guard);
        // ORDERING: Acquire pairs with the Release in `Cell::replace`.
        // SAFETY: it is valid, the guard keeps it, and borrowing `self` rules out its drop.
        let copy = unsafe { &*self.local().current.load(Ordering::Acquire) };
        &copy.value
    }

    /// The NUMA nodes that have a copy.
    pub fn homes(&self) -> Homes {
        self.homes
    }

    #[inline(always)]
    fn local(&self) -> &Cell<T> {
        match &self.cells {
            Cells::One(cell) => cell,
            Cells::Many(cells) => {
                out_of_line();
                cells.local()
            }
        }
    }
}

impl<T: Clone + Send + Sync + 'static> ReplicatedRcu<T> {
    /// Replaces the value on every node.
    pub fn store(&self, value: T) {
        let copies = copies(value, self.homes);
        self.retire(self.publish(copies, self.lock()));
    }

    /// Replaces the value on every node, and returns the nearest copy of the old one.
    pub fn swap(&self, value: T) -> Ref<'_, T> {
        let copies = copies(value, self.homes);
        let latest = self.lock();
        let nearest = self.local().current.load(Ordering::Relaxed);
        let mut old = self.publish(copies, latest);
        old.retain(|copy| copy.as_ptr() != nearest);
        // SAFETY: it is one of the copies that we have unlinked, and is not retired with the others.
        let nearest =
            unsafe { (self.domain).hold_and_retire(NonNull::new_unchecked(nearest), free::<T>) };
        self.retire(old);
        Ref::map(nearest, |copy| &copy.value)
    }

    /// Replaces the value with `change(&value)`, losing no concurrent write.
    ///
    /// If another write comes first, `change` runs again on the newer value. It runs outside any
    /// guard or lock, so it may be slow.
    pub fn update(&self, mut change: impl FnMut(&T) -> T) {
        let Ok(()) = self.try_update(|old| Ok::<T, Infallible>(change(old)));
    }

    /// Like [`update`](Self::update), for a change that may be refused.
    ///
    /// # Errors
    ///
    /// Returns the error of `change`, and leaves the value as it was. By then no node has an older
    /// value than the one that `change` refused.
    pub fn try_update<E>(&self, mut change: impl FnMut(&T) -> Result<T, E>) -> Result<(), E> {
        loop {
            // Our own `Ref` must be gone by the time that the old copy could be dropped.
            let (changed, based_on) = {
                let seen = self.load_copy();
                (change(&seen.value), seen.number)
            };
            let wait_for_writer = |_: &E| drop(self.lock());
            let copies = copies(changed.inspect_err(wait_for_writer)?, self.homes);
            // Declared last, so it is unlocked before `copies` is dropped.
            let latest = self.lock();
            if *latest == based_on {
                self.retire(self.publish(copies, latest));
                return Ok(());
            }
        }
    }

    fn lock(&self) -> MutexGuard<'_, u64> {
        self.domain.check_copy();
        self.latest.lock()
    }

    /// Moves `copies` into the cells, unlocks, and returns the old copies.
    fn publish(
        &self,
        copies: Vec<NodeBox<Replica<T>>>,
        mut latest: MutexGuard<'_, u64>,
    ) -> Vec<NonNull<Replica<T>>> {
        *latest += 1;
        let replace = |(cell, mut copy): (&Cell<T>, NodeBox<Replica<T>>)| {
            copy.number = *latest;
            cell.replace(copy)
        };
        match &self.cells {
            Cells::One(cell) => [cell].into_iter().zip(copies).map(replace).collect(),
            Cells::Many(cells) => cells.values().zip(copies).map(replace).collect(),
        }
    }

    /// `old` came from `publish`.
    fn retire(&self, old: Vec<NonNull<Replica<T>>>) {
        // SAFETY: we have unlinked them, and `T` is `Send + Sync + 'static`.
        unsafe { (self.domain).retire_together(old.into_iter().map(NonNull::cast), free::<T>) };
    }
}

impl<T: Clone + Default> Default for ReplicatedRcu<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T: Clone> From<T> for ReplicatedRcu<T> {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

impl<T: fmt::Debug> fmt::Debug for ReplicatedRcu<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ReplicatedRcu").field(&self.load()).finish()
    }
}
