//! Hazard slots for a thread that holds more than its record has room for.
//!
//! They belong to one container, so however many there are, they cost other containers nothing. Only
//! these slots are shared between clones.
//!
//! # Invariant
//! - Blocks stay: a block is freed only with its container.
//!
//! Progress: wait-free, given the allocator. Models: `rcu_engine::refs`.

use std::iter;
use std::ptr::{self, NonNull};

use nearside_sync::atomic::Ordering::{Acquire, Relaxed, Release};
use nearside_sync::atomic::{AtomicPtr, AtomicU64};
use nearside_sync::cell::UnsafeCell;

use crate::slot::{CLAIMED, Slot};

const FIRST_BLOCK: usize = if cfg!(loom) { 1 } else { 8 };

struct Block {
    slots: Box<[Slot]>,
    older: *mut Block,
    /// How often a slot here has been claimed, and what that count was when a scan last found all of
    /// them empty. While the two agree, scans skip the block, so a burst of `Ref`s does not slow them
    /// for good.
    claims: AtomicU64,
    empty_at: AtomicU64,
}

impl Block {
    fn each_in_use<'b>(&'b self, visit: &mut impl FnMut(&'b Slot, u64)) {
        // ORDERING: Acquire pairs with the Release in `Overflow::claim`: we see those claims.
        let claims = self.claims.load(Acquire);
        // ORDERING: Acquire pairs with the Release below, which passes on what that scan saw.
        if self.empty_at.load(Acquire) == claims {
            return;
        }
        let mut is_empty = true;
        for slot in &self.slots {
            let value = slot.value();
            if value != 0 {
                is_empty = false;
                visit(slot, value);
            }
        }
        if is_empty {
            // This is `fetch_max`, which ThreadSanitizer does not see.
            let raise = |at| (at < claims).then_some(claims);
            // ORDERING: Release pairs with the Acquire above.
            _ = self.empty_at.fetch_update(Release, Relaxed, raise);
        }
    }
}

/// Slots that the owner has seen empty.
type Spare = Vec<(NonNull<Block>, usize)>;

#[derive(Default)]
pub struct Overflow {
    newest: AtomicPtr<Block>,
    spare: UnsafeCell<Spare>,
}

impl Overflow {
    /// Claims an empty slot.
    ///
    /// Restocking calls the global allocator, which may take `Ref`s of its own. So the list is not
    /// borrowed meanwhile, and a slot on it may have been claimed since.
    ///
    /// # Safety
    /// The caller owns the thread record that this belongs to.
    #[inline]
    pub unsafe fn claim(&self) -> &Slot {
        // SAFETY: only the owner touches `spare`, and these two borrows call nothing.
        let last = || self.spare.with(|spare| unsafe { (*spare).last().copied() });
        // SAFETY: as above.
        let pop = || self.spare.with_mut(|spare| unsafe { (*spare).pop() });
        loop {
            // A slot stays on the list until it is found in use, so that a `Ref` which comes and
            // goes keeps to one slot.
            while let Some((block, index)) = last() {
                // SAFETY: blocks live as long as `self`.
                let block = unsafe { block.as_ref() };
                let slot = &block.slots[index];
                if slot.is_empty() {
                    slot.set_value(CLAIMED);
                    // ORDERING: Release pairs with the Acquire in `Block::each_in_use`.
                    block.claims.store(block.claims.load(Relaxed) + 1, Release);
                    return slot;
                }
                pop();
            }
            // SAFETY: the caller's promise.
            unsafe { self.restock() };
        }
    }

    /// Lists empty slots, from the smallest block up, until they are over a quarter of those looked
    /// at; failing that, doubles the supply. So each sweep is paid for by the claims that it serves.
    ///
    /// # Safety
    /// As for [`claim`](Self::claim).
    #[cold]
    unsafe fn restock(&self) {
        // SAFETY: only the owner touches `spare`, and this borrow calls nothing.
        let replace = |new| self.spare.with_mut(|old| unsafe { old.replace(new) });
        let mut spare = replace(Vec::new());
        let mut list_empty = |block: &Block| {
            let empty = (0..block.slots.len()).filter(|&index| block.slots[index].is_empty());
            spare.extend(empty.map(|index| (NonNull::from(block), index)));
            spare.len()
        };
        let mut total = 0;
        let has_enough = Vec::from_iter(self.blocks())
            .into_iter()
            .rev()
            .any(|block| {
                total += block.slots.len();
                list_empty(block) > total / 4
            });
        if !has_enough {
            list_empty(self.add_block(total.max(FIRST_BLOCK)));
        }
        replace(spare);
    }

    fn add_block(&self, slots: usize) -> &Block {
        let mut block = Box::new(Block {
            slots: iter::repeat_with(Slot::in_overflow).take(slots).collect(),
            older: ptr::null_mut(),
            claims: AtomicU64::new(0),
            empty_at: AtomicU64::new(0),
        });
        // It is linked only now, as allocating may have added a block.
        block.older = self.newest.load(Relaxed);
        let block = Box::into_raw(block);
        // ORDERING: Release pairs with the Acquire in `blocks`.
        self.newest.store(block, Release);
        // SAFETY: blocks live as long as `self`.
        unsafe { &*block }
    }

    #[inline]
    fn blocks(&self) -> impl Iterator<Item = &Block> {
        // ORDERING: Acquire pairs with the Release in `add_block`.
        let newest = self.newest.load(Acquire);
        // SAFETY: blocks live as long as `self`.
        let block = |block: *mut Block| unsafe { block.as_ref() };
        iter::successors(block(newest), move |newer| block(newer.older))
    }

    /// Visits each slot that is not empty, with its value.
    #[inline]
    pub fn each_in_use<'o>(&'o self, mut visit: impl FnMut(&'o Slot, u64)) {
        self.blocks()
            .for_each(|block| block.each_in_use(&mut visit));
    }
}

impl Drop for Overflow {
    fn drop(&mut self) {
        let mut next = self.newest.load(Relaxed);
        while !next.is_null() {
            // SAFETY: `add_block` boxed it, and no reader of the container is left.
            next = unsafe { Box::from_raw(next) }.older;
        }
    }
}
