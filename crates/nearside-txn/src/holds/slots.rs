//! Words in which threads announce what they hold, each thread on cache lines of its own.
//!
//! # Invariants
//! - W1: a slot belongs to one thread index. Only the thread that has the index fills it, and
//!   only after seeing it empty. Any thread may empty it.
//! - W2: slots, lanes and tables stay where they are until the whole is dropped.
//!
//! Progress: finding a slot takes amortised constant time, and the lock only to allocate.
//! Models: `txn_horizon`.

use std::ptr::{self, NonNull};
use std::{iter, mem};

use nearside_rcu::Guard;
use nearside_sync::atomic::{AtomicPtr, AtomicU64, Ordering};
use nearside_sync::cell::UnsafeCell;
use nearside_sync::{CachePadded, Mutex};

const SLOTS_PER_BLOCK: usize = if cfg!(loom) { 2 } else { 16 };
const FIRST_LANES: usize = if cfg!(loom) { 2 } else { 4 };

/// The first threads each have a block at a fixed place, whose first slots they try before their
/// lane. That saves three dependent loads.
const FRONT_BLOCKS: usize = if cfg!(loom) { 1 } else { 32 };
const FRONT_TRIES: usize = 2;

const EMPTY: u64 = 0;

#[derive(Default)]
pub(crate) struct Slot(AtomicU64);

impl Slot {
    /// Announces `mark`, which is not zero.
    #[inline(always)]
    pub(super) fn fill(&self, mark: u64) {
        debug_assert_ne!(mark, EMPTY);
        // ORDERING: Release pairs with the Acquire in `mark`. A scan may see this store and miss
        // the emptying before it, and must still come after the last holder's reads.
        self.0.store(mark, Ordering::Release);
    }

    #[inline(always)]
    pub(super) fn empty(&self) {
        // ORDERING: Release pairs with the Acquire in `mark`: the holder's reads come first.
        self.0.store(EMPTY, Ordering::Release);
    }

    #[inline(always)]
    pub(super) fn mark(&self) -> Option<u64> {
        // ORDERING: Acquire pairs with the Releases in `fill` and `empty`.
        Some(self.0.load(Ordering::Acquire)).filter(|&mark| mark != EMPTY)
    }
}

type Block = CachePadded<[Slot; SLOTS_PER_BLOCK]>;
type Lane = CachePadded<UnsafeCell<Cursor>>;

/// The lanes by thread index.
type Table = Box<[NonNull<Lane>]>;

/// Where one thread is in its round of its own slots.
#[derive(Default)]
struct Cursor {
    /// The slot that it used last. That one is usually empty again.
    latest: Option<NonNull<Slot>>,
    blocks: Vec<NonNull<Block>>,
    /// How many slots this round has passed, and how many of those were empty.
    passed: usize,
    found: usize,
}

impl Cursor {
    /// An empty slot, unless the lane needs more blocks.
    #[inline(always)]
    fn vacant(&mut self) -> Option<NonNull<Slot>> {
        // SAFETY: W2.
        let is_empty = |slot: &NonNull<Slot>| unsafe { slot.as_ref() }.mark().is_none();
        self.latest.filter(is_empty).or_else(|| self.advance())
    }

    /// Moves on to the next empty slot. A round in which no more than a quarter were empty asks
    /// for the lane to be doubled, so that each round is paid for by the slots that it finds.
    fn advance(&mut self) -> Option<NonNull<Slot>> {
        loop {
            let Some(block) = self.blocks.get(self.passed / SLOTS_PER_BLOCK) else {
                if self.found <= self.passed / 4 {
                    return None;
                }
                (self.passed, self.found) = (0, 0);
                continue;
            };
            // SAFETY: W2.
            let slot = &unsafe { block.as_ref() }[self.passed % SLOTS_PER_BLOCK];
            self.passed += 1;
            if slot.mark().is_none() {
                self.found += 1;
                self.latest = Some(slot.into());
                return self.latest;
            }
        }
    }
}

/// Everything that has been allocated. It is kept as raw pointers, since others point into it.
#[derive(Default)]
struct Supply {
    blocks: Vec<NonNull<[Block]>>,
    tables: Vec<NonNull<Table>>,
}

pub(crate) struct Slots {
    front: [Block; FRONT_BLOCKS],
    /// The newest table, or null.
    table: AtomicPtr<Table>,
    supply: CachePadded<Mutex<Supply>>,
}

// SAFETY: the pointers are to memory that `Slots` owns, and none of it is tied to a thread.
unsafe impl Send for Slots {}
// SAFETY: slots are atomic, tables never change, and a lane has one user at a time (W1).
unsafe impl Sync for Slots {}

fn leak<T: ?Sized>(boxed: Box<T>) -> NonNull<T> {
    NonNull::from(Box::leak(boxed))
}

impl Slots {
    pub(super) fn new() -> Self {
        Self {
            front: std::array::from_fn(|_| Block::default()),
            table: AtomicPtr::new(ptr::null_mut()),
            supply: CachePadded::default(),
        }
    }

    /// An empty slot of this thread's. The caller fills it before asking for another.
    #[inline(always)]
    pub(super) fn vacant(&self, guard: &Guard) -> &Slot {
        let index = nearside_rcu::raw::index(guard);
        let front = self.front.get(index).map(|block| &block[..FRONT_TRIES]);
        if let Some(slot) = front.and_then(|it| it.iter().find(|slot| slot.mark().is_none())) {
            return slot;
        }
        let lane = self.lane(index);
        loop {
            // SAFETY: no other thread has this index, its last user's writes are visible, and
            // nothing in here allocates, which could come back through the allocator.
            match lane.with_mut(|cursor| unsafe { (*cursor).vacant() }) {
                // SAFETY: W2.
                Some(slot) => return unsafe { slot.as_ref() },
                // SAFETY: the guard shows that the index is ours.
                None => unsafe { self.add_blocks(lane) },
            }
        }
    }

    #[inline(always)]
    fn lane(&self, index: usize) -> &Lane {
        // ORDERING: Acquire pairs with the Release in `add_lanes`.
        let table = self.table.load(Ordering::Acquire);
        // SAFETY: it is null or a table (W2).
        let known = unsafe { table.as_ref() }.and_then(|table| table.get(index).copied());
        // SAFETY: W2.
        unsafe { known.unwrap_or_else(|| self.add_lanes(index)).as_ref() }
    }

    #[cold]
    fn add_lanes(&self, index: usize) -> NonNull<Lane> {
        let mut supply = self.supply.lock();
        // SAFETY: W2.
        let newest = supply.tables.last().map(|table| unsafe { table.as_ref() });
        let old = newest.map_or(&[][..], |table| table);
        if let Some(&lane) = old.get(index) {
            return lane;
        }
        let new = iter::repeat_with(|| leak(Box::<Lane>::default()));
        let count = (index + 1).next_power_of_two().max(FIRST_LANES);
        let table: Table = old.iter().copied().chain(new).take(count).collect();
        let lane = table[index];
        let table = leak(Box::new(table));
        supply.tables.push(table);
        // ORDERING: Release pairs with the Acquire in `lane`.
        self.table.store(table.as_ptr(), Ordering::Release);
        lane
    }

    /// Doubles a lane. Its cursor is not borrowed while the allocator runs.
    ///
    /// # Safety
    /// `lane` is this thread's.
    #[cold]
    unsafe fn add_blocks(&self, lane: &Lane) {
        // SAFETY: the caller's promise, and nothing else runs meanwhile.
        let exchange = |new| lane.with_mut(|cursor| mem::replace(unsafe { &mut *cursor }, new));
        let mut cursor = exchange(Cursor::default());
        let count = cursor.blocks.len().max(1);
        let blocks: Box<[Block]> = iter::repeat_with(Block::default).take(count).collect();
        let blocks = leak(blocks);
        self.supply.lock().blocks.push(blocks);
        // SAFETY: they are in the supply now (W2).
        let blocks = unsafe { blocks.as_ref() };
        cursor.blocks.extend(blocks.iter().map(NonNull::from));
        exchange(cursor);
    }

    /// The slots of every lane, and their number.
    pub(super) fn all(&self) -> (impl Iterator<Item = &Slot>, usize) {
        let supply = self.supply.lock();
        // SAFETY: W2.
        let borrow = |run: &NonNull<[Block]>| unsafe { run.as_ref() };
        let runs: Vec<&[Block]> = supply.blocks.iter().map(borrow).collect();
        let blocks: usize = runs.iter().map(|run| run.len()).sum();
        let front = self.front.iter().flat_map(|block| &block[..FRONT_TRIES]);
        let rest = runs.into_iter().flatten().flat_map(|block| block.iter());
        let count = FRONT_BLOCKS * FRONT_TRIES + blocks * SLOTS_PER_BLOCK;
        (front.chain(rest), count)
    }

    /// What is announced, and how many slots that takes to find out.
    pub(crate) fn marks(&self) -> (impl Iterator<Item = u64>, usize) {
        let (slots, count) = self.all();
        (slots.filter_map(Slot::mark), count)
    }
}

impl Drop for Slots {
    fn drop(&mut self) {
        let supply = self.supply.get_mut();
        // SAFETY: each was boxed above and is listed once, and nothing borrows `self`. The newest
        // table names every lane.
        unsafe {
            if let Some(table) = supply.tables.last() {
                for lane in table.as_ref() {
                    drop(Box::from_raw(lane.as_ptr()));
                }
            }
            for table in &supply.tables {
                drop(Box::from_raw(table.as_ptr()));
            }
            for blocks in &supply.blocks {
                drop(Box::from_raw(blocks.as_ptr()));
            }
        }
    }
}
