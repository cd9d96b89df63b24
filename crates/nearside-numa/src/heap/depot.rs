//! Slots in which one thread parks boxes, and from which any thread may steal them.
//!
//! # Invariants
//! - D1: a slot is null, or owns a box. Whoever swaps the pointer out owns the box.
//! - D2: only the keeper fills slots, and only those that it has itself seen empty since.
//! - D3: once `park` has returned, the box is gone or `stocked` is set, or a thief that cleared
//!   it is still at work.
//!
//! Stores would do for the keeper's swaps, but loom does not order a store after a racing swap
//! that missed it, and reports boxes as lost.
//!
//! Progress: wait-free. Models: `a_parked_box_goes_to_its_keeper_or_to_one_thief`,
//! `a_thief_finds_what_was_parked_during_the_last_theft`, `a_depot_has_one_keeper_at_a_time`.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::ptr;

use nearside_sync::atomic::Ordering::{Acquire, Relaxed, Release};
use nearside_sync::atomic::{AtomicBool, AtomicPtr};

/// The shared side: room for `N` boxes.
#[derive(Debug)]
pub struct Depot<T, const N: usize> {
    kept: AtomicBool,
    stocked: AtomicBool,
    slots: [AtomicPtr<T>; N],
    boxes: PhantomData<*mut T>,
}

// SAFETY: a depot owns its boxes.
unsafe impl<T: Send, const N: usize> Send for Depot<T, N> {}
// SAFETY: boxes pass through it whole, from one thread to another, and are never shared (D1).
unsafe impl<T: Send, const N: usize> Sync for Depot<T, N> {}

impl<T, const N: usize> Default for Depot<T, N> {
    fn default() -> Self {
        Self {
            kept: AtomicBool::new(false),
            stocked: AtomicBool::new(false),
            slots: std::array::from_fn(|_| AtomicPtr::new(ptr::null_mut())),
            boxes: PhantomData,
        }
    }
}

impl<T, const N: usize> Depot<T, N> {
    /// Becomes the depot's keeper, unless it has one.
    pub fn keep(&self) -> Option<Keeper<'_, T, N>> {
        // ORDERING: Acquire pairs with the Release in the last keeper's `drop`, so that its
        // emptying of the slots comes before our filling them (D2).
        let taken = self.kept.load(Relaxed) || self.kept.swap(true, Acquire);
        (!taken).then(|| Keeper {
            depot: self,
            parked: VecDeque::with_capacity(N),
            vacant: (0..N as u32).rev().collect(),
        })
    }

    /// Takes every box.
    pub fn steal(&self, mut loot: impl FnMut(Box<T>)) {
        // ORDERING: Acquire pairs with the Release on `stocked` in `park`: if this clears the flag
        // that a box set, it sees the box (D3).
        if self.stocked.load(Relaxed) && self.stocked.swap(false, Acquire) {
            let filled = (0..N).filter(|&slot| !self.slots[slot].load(Relaxed).is_null());
            filled
                .filter_map(|slot| self.empty(slot))
                .for_each(&mut loot);
        }
    }

    fn empty(&self, slot: usize) -> Option<Box<T>> {
        // ORDERING: Acquire pairs with the Release on the slot in `park`.
        let parked = self.slots[slot].swap(ptr::null_mut(), Acquire);
        // SAFETY: the pointer came from a box, and the swap made it ours (D1).
        (!parked.is_null()).then(|| unsafe { Box::from_raw(parked) })
    }
}

/// The private side: which slot holds what. Dropping it drops the boxes that are still parked.
#[derive(Debug)]
pub struct Keeper<'a, T, const N: usize> {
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
        debug_assert!(before.is_null(), "a vacant slot held a box (D2)");
        // ORDERING: Release pairs with the Acquire in `steal`.
        self.depot.stocked.swap(true, Release);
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
