//! A value for each thread index, found without waiting for any other thread.
//!
//! # Invariants
//! - T1: `blocks[i]` is null, or a boxed slice of `FIRST << i` values that stays until the drop.
//!
//! Model: `threads_that_race_to_add_a_block_share_one`.

use std::{ptr, slice};

use nearside_sync::atomic::AtomicPtr;
use nearside_sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// How many threads' values are inline. Each further block doubles the number.
pub(crate) const FIRST: usize = 8;
const BLOCKS: usize = if cfg!(loom) { 1 } else { 24 };

#[derive(Default)]
pub(crate) struct PerThread<T> {
    first: [T; FIRST],
    /// A `OnceLock` would make one thread wait for another.
    blocks: [AtomicPtr<T>; BLOCKS],
}

// `Send`, since one thread makes a block and another drops it.
impl<T: Default + Send> PerThread<T> {
    #[inline(always)]
    pub(crate) fn get(&self, thread: usize) -> &T {
        match self.first.get(thread) {
            Some(value) => value,
            None => self.later(thread),
        }
    }

    #[cold]
    fn later(&self, thread: usize) -> &T {
        let index = (thread.ilog2() - FIRST.ilog2()) as usize;
        if self.block(index).is_empty() {
            let block: Box<[T]> = (0..FIRST << index).map(|_| T::default()).collect();
            let (link, block) = (&self.blocks[index], Box::into_raw(block));
            // ORDERING: Release pairs with the Acquire in `block`, through which a loser reads too.
            let swap = link.compare_exchange(ptr::null_mut(), block.cast(), Release, Relaxed);
            if swap.is_err() {
                // SAFETY: it was boxed above and never shared.
                drop(unsafe { Box::from_raw(block) });
            }
        }
        &self.block(index)[thread - (FIRST << index)]
    }

    /// It is empty until one of its threads has asked for a value.
    fn block(&self, index: usize) -> &[T] {
        // ORDERING: Acquire pairs with the Release in `later`.
        let block = self.blocks[index].load(Acquire);
        if block.is_null() {
            return &[];
        }
        // SAFETY: T1.
        unsafe { slice::from_raw_parts(block, FIRST << index) }
    }

    /// Every value that has been handed out, among others.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        let later = (0..BLOCKS).flat_map(|index| self.block(index));
        self.first.iter().chain(later)
    }
}

impl<T> Drop for PerThread<T> {
    fn drop(&mut self) {
        for (index, link) in self.blocks.iter().enumerate() {
            let block = ptr::slice_from_raw_parts_mut(link.load(Relaxed), FIRST << index);
            if !block.is_null() {
                // SAFETY: T1, and nothing borrows `self`.
                drop(unsafe { Box::from_raw(block) });
            }
        }
    }
}
