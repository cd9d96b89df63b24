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

use nearside_sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize, Ordering};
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
        // ORDERING: Release pairs with the Acquire in `held`, which may see this store
        // and miss the emptying before it.
        self.address.store(address, Ordering::Release);
    }

    fn held(&self) -> Option<usize> {
        // ORDERING: Acquire pairs with the Releases in `release` and `fill`.
        Some(self.address.load(Ordering::Acquire)).filter(|&address| address != EMPTY)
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
            // ORDERING: Release pairs with the Acquires in `is_empty` and `held`.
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
    /// How often a slot here has been filled, and what that count was when a scan last found all
    /// of them empty. While the two agree, scans skip the block, so a burst of `Ref`s does not
    /// slow them for good.
    fills: AtomicU64,
    empty_at: AtomicU64,
}

impl Block {
    fn scan(&self, held: &mut Vec<usize>) {
        // ORDERING: Acquire pairs with the Release in `Slots::fill_another`: we see those fills.
        let fills = self.fills.load(Ordering::Acquire);
        // ORDERING: Acquire pairs with the Release below, which passes on what that scan saw.
        if self.empty_at.load(Ordering::Acquire) != fills {
            let before = held.len();
            held.extend(self.slots.iter().filter_map(Slot::held));
            if held.len() == before {
                // ORDERING: Release pairs with the Acquire above.
                self.empty_at.fetch_max(fills, Ordering::Release);
            }
        }
    }
}

/// One thread's slots.
#[repr(C)]
pub(crate) struct Slots {
    fast: [Slot; FAST_SLOTS],
    newest: AtomicPtr<Block>,
    /// Slots in the blocks that the owner has seen empty.
    spare: UnsafeCell<Spare>,
}

type Spare = Vec<(NonNull<Block>, usize)>;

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

    /// Puts `address` in an empty slot.
    ///
    /// # Safety
    /// The caller owns the record and is inside a guard, whose closing publishes the slot.
    #[inline(always)]
    pub(crate) unsafe fn fill(&self, address: usize) -> &Slot {
        match self.first_if_empty() {
            Some(slot) => {
                slot.fill(address);
                slot
            }
            // SAFETY: the caller's promise.
            None => unsafe { self.fill_another(address) },
        }
    }

    /// # Safety
    /// As for [`fill`](Self::fill).
    #[cold]
    unsafe fn fill_another(&self, address: usize) -> &Slot {
        if let Some(slot) = self.fast[1..].iter().find(|slot| slot.is_empty()) {
            slot.fill(address);
            return slot;
        }
        // SAFETY: the caller's promise.
        let (block, index) = unsafe { self.take_spare() };
        block.slots[index].fill(address);
        // ORDERING: Release pairs with the Acquire of `fills` in `Block::scan`.
        block
            .fills
            .store(block.fills.load(Ordering::Relaxed) + 1, Ordering::Release);
        &block.slots[index]
    }

    /// Finds an empty slot in the blocks.
    ///
    /// Restocking calls the global allocator, which may take `Ref`s of its own. So the list is not
    /// borrowed meanwhile, and a slot on it may have been filled since.
    ///
    /// # Safety
    /// The caller owns the record.
    unsafe fn take_spare(&self) -> (&Block, usize) {
        // SAFETY: only the owner touches `spare`, and these two borrows call nothing.
        let pop = || self.spare.with_mut(|spare| unsafe { (*spare).pop() });
        // SAFETY: as above.
        let replace = |new| self.spare.with_mut(|old| unsafe { old.replace(new) });
        loop {
            while let Some((block, index)) = pop() {
                // SAFETY: H3.
                let block = unsafe { block.as_ref() };
                if block.slots[index].is_empty() {
                    return (block, index);
                }
            }
            let mut spare = replace(Vec::new());
            self.restock(&mut spare);
            replace(spare);
        }
    }

    /// Lists empty slots, from the smallest block up, until they are over a quarter of those
    /// looked at; failing that, doubles the supply. So each sweep is paid for by the `Ref`s that
    /// it serves.
    fn restock(&self, spare: &mut Spare) {
        let mut list_empty = |block: &Block| {
            let empty = (0..block.slots.len()).filter(|&index| block.slots[index].is_empty());
            spare.extend(empty.map(|index| (NonNull::from(block), index)));
            spare.len()
        };
        let mut total = 0;
        for block in Vec::from_iter(self.blocks()).into_iter().rev() {
            total += block.slots.len();
            if list_empty(block) > total / 4 {
                return;
            }
        }
        let block = Box::into_raw(Box::new(Block {
            slots: iter::repeat_with(Slot::new)
                .take(total.max(FIRST_BLOCK))
                .collect(),
            older: ptr::null_mut(),
            fills: AtomicU64::new(0),
            empty_at: AtomicU64::new(0),
        }));
        // SAFETY: it is not shared yet. It is linked only now, as allocating may have added a block.
        unsafe { (*block).older = self.newest.load(Ordering::Relaxed) };
        // ORDERING: Release pairs with the Acquire in `blocks`.
        self.newest.store(block, Ordering::Release);
        // SAFETY: it is never freed while the record lives (H3).
        list_empty(unsafe { &*block });
    }

    fn blocks(&self) -> impl Iterator<Item = &Block> {
        // ORDERING: Acquire pairs with the Release in `restock`.
        let newest = self.newest.load(Ordering::Acquire);
        // SAFETY: published blocks are not freed while the record lives (H3).
        let block = |block: *mut Block| unsafe { block.as_ref() };
        iter::successors(block(newest), move |it| block(it.older))
    }

    /// Appends the addresses that are held.
    pub(crate) fn scan(&self, held: &mut Vec<usize>) {
        held.extend(self.fast.iter().filter_map(Slot::held));
        self.blocks().for_each(|block| block.scan(held));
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
