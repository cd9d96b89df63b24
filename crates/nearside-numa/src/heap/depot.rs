//! Slots in which one thread parks boxes, and from which any thread may steal them.
//!
//! A thief visits only the depots that were stocked since the last theft. They are on a stack that
//! is always taken whole, so threads that have ended, or that sit idle, cost it nothing.
//!
//! # Invariants
//! - Owned slots: a slot is null, or owns a box. Whoever swaps the pointer out owns the box.
//! - One filler: only the keeper fills slots, and only those that it has itself seen empty since.
//! - Stacked once: whoever sets `stocked` pushes the depot, and only the thief that has taken it
//!   off the stack clears the flag. So once `park` has returned, the box is gone, or the depot is on
//!   the stack, or a thief that has taken it off is still at work.
//!
//! Stores would do for the keeper's swaps, but loom does not order a store after a racing swap
//! that missed it, and reports boxes as lost.
//!
//! Progress: lock-free. Models: `a_parked_box_goes_to_its_keeper_or_to_one_thief`,
//! `a_thief_finds_what_was_parked_during_the_last_theft`, `a_thief_finds_every_stocked_depot`,
//! `a_depot_has_one_keeper_at_a_time`.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::ptr;

use nearside_sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use nearside_sync::atomic::{AtomicBool, AtomicPtr};
use nearside_sync::const_unless_loom;

use crate::list::List;

/// A depot with room for `N` boxes for each thread that wants one. Depots are used again, not freed.
#[derive(Debug)]
pub struct Depots<T, const N: usize> {
    all: List<Depot<T, N>>,
    /// The top of the stack: null, or one of `all`.
    stocked: AtomicPtr<Depot<T, N>>,
}

#[derive(Debug)]
struct Depot<T, const N: usize> {
    kept: AtomicBool,
    stocked: AtomicBool,
    /// The next on the stack.
    below: AtomicPtr<Depot<T, N>>,
    slots: [AtomicPtr<T>; N],
    boxes: PhantomData<*mut T>,
}

// SAFETY: a depot owns its boxes.
unsafe impl<T: Send, const N: usize> Send for Depot<T, N> {}
// SAFETY: boxes pass through it whole, from one thread to another, and are never shared.
unsafe impl<T: Send, const N: usize> Sync for Depot<T, N> {}

impl<T, const N: usize> Depots<T, N> {
    const_unless_loom! {
        /// Starts without a depot.
        pub fn new() -> Self {
            Self { all: List::new(), stocked: AtomicPtr::new(ptr::null_mut()) }
        }
    }

    /// Becomes the keeper of the first depot that has none. The search passes only those that have.
    pub fn keep(&self) -> Keeper<'_, T, N> {
        // ORDERING: Acquire pairs with the Release in the last keeper's `drop`, so that its
        // emptying of the slots comes before our filling them.
        let claim = |it: &&Depot<T, N>| !(it.kept.load(Relaxed) || it.kept.swap(true, Acquire));
        loop {
            if let Some(depot) = self.all.iter().find(claim) {
                return Keeper {
                    depots: self,
                    depot,
                    parked: VecDeque::with_capacity(N),
                    vacant: (0..N as u32).rev().collect(),
                };
            }
            self.all.push(Depot {
                kept: AtomicBool::new(false),
                stocked: AtomicBool::new(false),
                below: AtomicPtr::new(ptr::null_mut()),
                slots: std::array::from_fn(|_| AtomicPtr::new(ptr::null_mut())),
                boxes: PhantomData,
            });
        }
    }

    /// Takes every box of every depot, and returns how many depots it visited.
    pub fn steal(&self, mut loot: impl FnMut(Box<T>)) -> usize {
        if self.stocked.load(Relaxed).is_null() {
            return 0;
        }
        // ORDERING: Acquire pairs with the Release in `push`, of every depot on the stack: each
        // change of the top is a read-modify-write.
        let mut next = self.stocked.swap(ptr::null_mut(), Acquire);
        let mut visited = 0;
        // SAFETY: the stack holds only depots of `all`, which live as long as `self` and never move.
        while let Some(depot) = unsafe { next.as_ref() } {
            next = depot.below.load(Relaxed);
            // ORDERING: Acquire pairs with the Release on `stocked` in `park`, and so sees each box
            // that found the flag set. Release pairs with the Acquire there: `below` is read before
            // the next push writes it.
            depot.stocked.swap(false, AcqRel);
            let filled = (0..N).filter(|&slot| !depot.slots[slot].load(Relaxed).is_null());
            filled
                .filter_map(|slot| depot.empty(slot))
                .for_each(&mut loot);
            visited += 1;
        }
        visited
    }

    fn push(&self, depot: &Depot<T, N>) {
        let stack_on = |top| {
            depot.below.store(top, Relaxed);
            Some(ptr::from_ref(depot).cast_mut())
        };
        // ORDERING: Release pairs with the Acquire in `steal`, and publishes `below`.
        let _ = self.stocked.fetch_update(Release, Relaxed, stack_on);
    }
}

impl<T, const N: usize> Default for Depots<T, N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, const N: usize> Depot<T, N> {
    fn empty(&self, slot: usize) -> Option<Box<T>> {
        // ORDERING: Acquire pairs with the Release on the slot in `park`.
        let parked = self.slots[slot].swap(ptr::null_mut(), Acquire);
        // SAFETY: the pointer came from a box, and the swap made it ours.
        (!parked.is_null()).then(|| unsafe { Box::from_raw(parked) })
    }
}

/// The private side: which slot holds what. Dropping it drops the boxes that are still parked.
#[derive(Debug)]
pub struct Keeper<'a, T, const N: usize> {
    depots: &'a Depots<T, N>,
    depot: &'a Depot<T, N>,
    /// Labels and slots, oldest first. Any of them may have been robbed.
    parked: VecDeque<(u32, u32)>,
    vacant: Vec<u32>,
}

impl<T, const N: usize> Keeper<'_, T, N> {
    /// Parks a box. If there is no room, the oldest makes way and is returned.
    pub fn park(&mut self, label: u32, item: Box<T>) -> Option<Box<T>> {
        let evicted = self.vacant.is_empty().then(|| self.remove(0)).flatten();
        let slot = self.vacant.pop().expect("a slot was just vacated");
        self.parked.push_back((label, slot));
        // ORDERING: Release pairs with the Acquire in `empty`, and publishes the contents.
        let before = self.depot.slots[slot as usize].swap(Box::into_raw(item), Release);
        debug_assert!(before.is_null(), "a vacant slot held a box");
        // ORDERING: both halves pair with the swap that clears the flag in `steal`.
        if !self.depot.stocked.swap(true, AcqRel) {
            self.depots.push(self.depot);
        }
        evicted
    }

    /// Takes back the newest box with this label.
    pub fn fetch(&mut self, label: u32) -> Option<Box<T>> {
        loop {
            let at = self.parked.iter().rposition(|entry| entry.0 == label)?;
            if let Some(item) = self.remove(at) {
                return Some(item);
            }
        }
    }

    /// Where its depot comes among all of them.
    #[cfg(any(loom, test))]
    pub fn position(&self) -> Option<usize> {
        self.depots
            .all
            .iter()
            .position(|it| ptr::eq(it, self.depot))
    }

    /// Takes back any box.
    pub fn fetch_any(&mut self) -> Option<Box<T>> {
        (0..self.parked.len()).find_map(|_| self.remove(0))
    }

    fn remove(&mut self, at: usize) -> Option<Box<T>> {
        let (_, slot) = self.parked.remove(at)?;
        self.vacant.push(slot);
        self.depot.empty(slot as usize)
    }
}

impl<T, const N: usize> Drop for Keeper<'_, T, N> {
    fn drop(&mut self) {
        while self.fetch_any().is_some() {}
        // ORDERING: Release pairs with the Acquire in `keep`.
        self.depot.kept.swap(false, Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thief_pays_nothing_for_keepers_that_have_left() {
        let depots = Depots::<u32, 2>::new();
        let mut keepers: Vec<_> = (0..1000).map(|_| depots.keep()).collect();
        keepers
            .iter_mut()
            .for_each(|keeper| _ = keeper.park(0, Box::new(1)));
        drop(keepers);
        assert_eq!(
            depots.steal(|_| panic!("the keepers took their boxes")),
            1000
        );

        let (mut keeper, mut loot) = (depots.keep(), Vec::new());
        assert_eq!(keeper.position(), Some(0));
        keeper.park(0, Box::new(7));
        assert_eq!([(); 2].map(|()| depots.steal(|it| loot.push(*it))), [1, 0]);
        assert_eq!(loot, [7]);
    }
}
