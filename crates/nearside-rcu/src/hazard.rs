//! Hazard slots: each names one object that a `Ref` holds.
//!
//! # Invariants
//! - H1: only the record's owner fills a slot, and only one that it has seen empty. Whichever
//!   thread drops the last `Ref` that shares the slot empties it.
//! - H2: an object stays in the one slot that it was put in, so a scan cannot miss it.
//! - H3: slots are never freed, so a `Ref` may outlive the thread that made it.
//!
//! Progress: wait-free, given the allocator. Models: `rcu_refs`.

use std::ptr::{self, NonNull};
use std::{array, iter};

use nearside_sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use nearside_sync::cell::UnsafeCell;

const FAST_SLOTS: usize = if cfg!(loom) { 1 } else { 7 };
const FIRST_BLOCK: usize = if cfg!(loom) { 1 } else { 32 };

const EMPTY: usize = 0;

pub(crate) struct Slot {
    address: AtomicUsize,
    /// How many `Ref`s share the slot, less one. An unshared `Ref` never writes it.
    clones: AtomicUsize,
}

impl Slot {
    fn new() -> Self {
        Self {
            address: AtomicUsize::new(EMPTY),
            clones: AtomicUsize::new(0),
        }
    }

    #[inline(always)]
    fn is_empty(&self) -> bool {
        // ORDERING: Acquire pairs with the Release in `release`. The last holder's reads then
        // come before our `fill`, and so before a scan that sees the new address.
        self.address.load(Ordering::Acquire) == EMPTY
    }

    #[inline(always)]
    pub(crate) fn fill(&self, address: usize) {
        // ORDERING: Release pairs with the Acquire in `Slots::scan`, which may see this store
        // and miss the emptying before it.
        self.address.store(address, Ordering::Release);
    }

    /// Adds a holder. The caller is one already.
    #[inline]
    pub(crate) fn share(&self) {
        if self.clones.fetch_add(1, Ordering::Relaxed) > isize::MAX as usize {
            // Only forgetting clones gets here, and wrapping would free the object.
            std::process::abort();
        }
    }

    /// Removes a holder.
    #[inline(always)]
    pub(crate) fn release(&self) {
        // ORDERING: Acquire pairs with the decrement in `was_last`: the reads of the other
        // holders come before we empty the slot.
        if self.clones.load(Ordering::Acquire) == 0 || self.was_last() {
            // ORDERING: Release pairs with the Acquires in `is_empty` and `Slots::scan`.
            self.address.store(EMPTY, Ordering::Release);
        }
    }

    #[cold]
    fn was_last(&self) -> bool {
        // ORDERING: Release pairs with the Acquire, here or in `release`, of the last holder.
        let last = self.clones.fetch_sub(1, Ordering::AcqRel) == 0;
        if last {
            // The others left between our two looks at the count.
            self.clones.store(0, Ordering::Relaxed);
        }
        last
    }
}

/// More slots, for a thread that holds many `Ref`s.
struct Block {
    slots: Box<[Slot]>,
    older: *mut Block,
}

/// One thread's slots.
#[repr(C)]
pub(crate) struct Slots {
    fast: [Slot; FAST_SLOTS],
    newest: AtomicPtr<Block>,
    /// Slots in the blocks that the owner knows to be empty.
    spare: UnsafeCell<Vec<NonNull<Slot>>>,
}

impl Slots {
    pub(crate) fn new() -> Self {
        Self {
            fast: array::from_fn(|_| Slot::new()),
            newest: AtomicPtr::new(ptr::null_mut()),
            spare: UnsafeCell::new(Vec::new()),
        }
    }

    /// The first slot, if it is empty.
    #[inline(always)]
    pub(crate) fn first_if_empty(&self) -> Option<&Slot> {
        Some(&self.fast[0]).filter(|slot| slot.is_empty())
    }

    /// An empty slot.
    ///
    /// # Safety
    /// The caller owns the record.
    #[inline(always)]
    pub(crate) unsafe fn empty(&self) -> &Slot {
        match self.first_if_empty() {
            Some(slot) => slot,
            // SAFETY: the caller's promise.
            None => unsafe { self.search() },
        }
    }

    /// # Safety
    /// The caller owns the record.
    #[cold]
    unsafe fn search(&self) -> &Slot {
        if let Some(slot) = self.fast[1..].iter().find(|slot| slot.is_empty()) {
            return slot;
        }
        self.spare.with_mut(|spare| {
            // SAFETY: only the owner touches `spare`, and nothing here calls user code.
            let spare = unsafe { &mut *spare };
            loop {
                if let Some(slot) = spare.pop() {
                    // SAFETY: it is in a block (H3).
                    return unsafe { slot.as_ref() };
                }
                self.restock(spare);
            }
        })
    }

    /// Lists the empty slots, and doubles the supply unless a quarter are, so that each sweep
    /// is paid for by the `Ref`s that it serves.
    fn restock(&self, spare: &mut Vec<NonNull<Slot>>) {
        let total = self.in_blocks().count();
        spare.extend(
            self.in_blocks()
                .filter(|slot| slot.is_empty())
                .map(NonNull::from),
        );
        if spare.len() <= total / 4 {
            let slots = iter::repeat_with(Slot::new)
                .take(total.max(FIRST_BLOCK))
                .collect();
            let older = self.newest.load(Ordering::Relaxed);
            let block = Box::into_raw(Box::new(Block { slots, older }));
            // SAFETY: just allocated, and never freed while the record lives (H3).
            spare.extend(unsafe { &(*block).slots }.iter().map(NonNull::from));
            // ORDERING: Release pairs with the Acquire in `in_blocks`.
            self.newest.store(block, Ordering::Release);
        }
    }

    fn in_blocks(&self) -> impl Iterator<Item = &Slot> {
        // ORDERING: Acquire pairs with the Release in `restock`.
        let newest = self.newest.load(Ordering::Acquire);
        // SAFETY: published blocks are never changed, nor freed while the record lives (H3).
        let block = |block: *mut Block| unsafe { block.as_ref() };
        iter::successors(block(newest), move |it| block(it.older)).flat_map(|it| &it.slots)
    }

    /// The addresses that are held.
    pub(crate) fn scan(&self) -> impl Iterator<Item = usize> {
        self.fast
            .iter()
            .chain(self.in_blocks())
            // ORDERING: Acquire pairs with the Releases in `Slot::release` and `Slot::fill`.
            .map(|slot| slot.address.load(Ordering::Acquire))
            .filter(|&address| address != EMPTY)
    }
}

/// Records are freed only at the end of a model's execution.
#[cfg(loom)]
impl Drop for Slots {
    fn drop(&mut self) {
        let mut next = self.newest.load(Ordering::Relaxed);
        while !next.is_null() {
            // SAFETY: `restock` boxed it, and no thread is left to use it.
            next = unsafe { Box::from_raw(next) }.older;
        }
    }
}
