//! One value with a copy on each node, replaced whole.
//!
//! A writer makes its copies first. Then it takes the lock, swaps each node's pointer and unlocks.
//!
//! # Invariants
//! - N1: each cell's pointer came from `Placed::into_raw` and owns that box. Whoever replaces it
//!   retires it.
//! - N2: cells change only under the lock. While it is free, all hold copies of the version whose
//!   number it guards.
//! - N3: no user code runs under the lock. A guard is open around it, so no destructor does.
//!
//! Progress: loads are wait-free. Writers wait for each other's swaps. Models: `replicated`.

use std::convert::Infallible;
use std::fmt;
use std::marker::PhantomData;
use std::ptr::NonNull;

use nearside_numa::raw::{Placed, replicate};
use nearside_numa::{Homes, PerNode};
use nearside_sync::atomic::{AtomicPtr, Ordering};
use nearside_sync::{Arc, CachePadded, Mutex};

use crate::guard::{Guard, PROMPT_PASS, pin};
use crate::pace::WriteRate;
use crate::rcu::ASSUMED_HEAP_BYTES;
use crate::reference::{Ref, hold, hold_current};
use crate::retire::{request, retire};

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
    /// Padded, so that a write leaves alone the line through which readers find their cell.
    writers: CachePadded<Writers>,
}

struct Writers {
    /// The number of the latest version.
    latest: Mutex<u64>,
    rate: WriteRate,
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

struct Cell<T> {
    current: AtomicPtr<CachePadded<Version<T>>>,
    /// Invariant in `T`, through `current`, and `Send` and `Sync` as an `Arc` is.
    owns: PhantomData<Arc<T>>,
}

impl<T> Cell<T> {
    fn new(copy: Placed<Version<T>>) -> Self {
        Self {
            current: AtomicPtr::new(copy.into_raw()),
            owns: PhantomData,
        }
    }

    #[inline(always)]
    fn hold(&self) -> Ref<'_, CachePadded<Version<T>>> {
        // SAFETY: N1, and the only write is the Release in `replace`.
        unsafe { hold_current(&self.current) }
    }
}

impl<T: Send + Sync + 'static> Cell<T> {
    fn replace(&self, copy: Placed<Version<T>>, guard: &Guard) {
        unsafe fn release<T>(object: *mut ()) {
            // SAFETY: this is the box that was retired below.
            drop(unsafe { Placed::<Version<T>>::from_raw(object.cast()) });
        }
        // ORDERING: Release pairs with readers' Acquire: they see the copy whole. The lock orders
        // us after the write of the old one.
        let old = self.current.swap(copy.into_raw(), Ordering::Release);
        let bytes = size_of::<T>() + ASSUMED_HEAP_BYTES;
        // SAFETY: we unlinked it (N1), and `T` is `Send + Sync + 'static`.
        unsafe { retire(guard, old.cast(), release::<T>, bytes) };
    }
}

impl<T> Drop for Cell<T> {
    fn drop(&mut self) {
        // SAFETY: N1. Every reader borrows the cell, so none is left.
        drop(unsafe { Placed::from_raw(self.current.load(Ordering::Relaxed)) });
    }
}

/// Lays the branch that calls it out of the way. A jump is nothing beside what a replica saves.
#[cold]
#[inline]
fn out_of_line() {}

/// A copy on each home, in their order.
fn copies<T: Clone>(value: T, homes: Homes) -> Vec<Placed<Version<T>>> {
    let values = replicate(value, homes).into_iter().zip(homes.iter());
    let place = |(value, home)| Placed::new(Version { value, number: 0 }, home);
    values.map(place).collect()
}

impl<T> ReplicatedRcu<T> {
    /// Publishes `value` on each node that serves a CPU.
    pub fn new(value: T) -> Self
    where
        T: Clone,
    {
        let homes = Homes::default();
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
            writers: CachePadded::new(Writers {
                latest: Mutex::new(0),
                rate: WriteRate::new(),
            }),
        }
    }

    /// Returns the nearest copy of the value. Later writes do not change what the [`Ref`] shows.
    #[inline(always)]
    pub fn load(&self) -> Ref<'_, T> {
        Ref::map(self.local().hold(), |copy| &copy.value)
    }

    /// Returns the nearest copy of the value for as long as `guard` is open.
    #[inline(always)]
    pub fn get<'g>(&'g self, _guard: &'g Guard) -> &'g T {
        // ORDERING: Acquire pairs with the Release in `Cell::replace`.
        // SAFETY: valid and kept by the guard (N1); borrowing `self` rules out its drop.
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
        let mut copies = copies(value, self.homes);
        let guard = pin();
        self.publish(&mut copies, &mut self.writers.latest.lock(), &guard);
    }

    /// Replaces the value on every node, and returns the nearest copy of the old one.
    pub fn swap(&self, value: T) -> Ref<'_, T> {
        let mut copies = copies(value, self.homes);
        let guard = pin();
        let mut latest = self.writers.latest.lock();
        let old = self.local().current.load(Ordering::Relaxed);
        // SAFETY: it is not null and was loaded inside the guard, the lock orders us after its
        // write, and it is freed only by retiring it (N1).
        let old = unsafe { hold(&guard, NonNull::new_unchecked(old)) };
        self.publish(&mut copies, &mut latest, &guard);
        drop(latest);
        Ref::map(old, |copy| &copy.value)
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
                let seen = self.local().hold();
                (change(&seen.value), seen.number)
            };
            let wait_for_writer = |_: &E| drop(self.writers.latest.lock());
            let mut copies = copies(changed.inspect_err(wait_for_writer)?, self.homes);
            let guard = pin();
            // Declared last, so it is unlocked before the guard closes or `copies` is dropped (N3).
            let mut latest = self.writers.latest.lock();
            if *latest == based_on {
                self.publish(&mut copies, &mut latest, &guard);
                return Ok(());
            }
        }
    }

    /// Moves `copies` into the cells. `latest` is what the lock guards.
    fn publish(&self, copies: &mut Vec<Placed<Version<T>>>, latest: &mut u64, guard: &Guard) {
        *latest += 1;
        let mut copies = copies.drain(..);
        let mut replace = |cell: &Cell<T>| {
            let mut copy = copies.next().expect("there is a copy for each home");
            copy.get_mut().number = *latest;
            cell.replace(copy, guard);
        };
        match &self.cells {
            Cells::One(cell) => replace(cell),
            Cells::Many(cells) => cells.values().for_each(replace),
        }
        if self.writers.rate.is_rare() {
            request(guard.record(), PROMPT_PASS);
        }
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
