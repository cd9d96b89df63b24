//! The design of PostgreSQL 17's SLRU: banks of 16 slots, with one reader-writer lock each.
//!
//! A hit takes its bank's lock shared, searches the slots in turn and updates recency without
//! synchronisation, unless the slot is already the most recent. Each bank has lines of its own,
//! and the pages are in the same kind of memory as ours. Only hits are timed, so a miss just
//! takes the least recent slot and does no I/O.

use std::sync::RwLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crossbeam_utils::CachePadded;
use nearside_numa::{Buffer, BufferError, Placement};
use self_cell::{MutBorrow, self_cell};

use super::{PAGE_SIZE, Pages, increment, word_at};

const SLOTS: usize = 16;
const EMPTY: u64 = u64::MAX;

struct Slots<'a> {
    pages: [u64; SLOTS],
    dirty: [bool; SLOTS],
    bytes: &'a mut [[u8; PAGE_SIZE]],
}

/// The lock and the recency counters are written by readers, so they are kept off the lines that
/// are only searched.
struct Bank<'a> {
    slots: RwLock<CachePadded<Slots<'a>>>,
    clock: AtomicU32,
    last_used: [AtomicU32; SLOTS],
}

impl Bank<'_> {
    #[inline]
    fn touch(&self, slot: usize) {
        let now = self.clock.load(Relaxed);
        if self.last_used[slot].load(Relaxed) != now {
            self.clock.store(now.wrapping_add(1), Relaxed);
            self.last_used[slot].store(now.wrapping_add(1), Relaxed);
        }
    }
}

self_cell! {
    /// A pool of the design of PostgreSQL 17's SLRU, which holds its commit log. Its main buffer
    /// manager is another design.
    pub struct Banked {
        owner: MutBorrow<Buffer>,
        #[not_covariant]
        dependent: Banks,
    }
}

impl Banked {
    /// A pool of `frames` frames, which must be a power of two and 16 at least.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn with_frames(frames: usize) -> Result<Self, BufferError> {
        let memory = MutBorrow::new(Buffer::zeroed(frames * PAGE_SIZE, Placement::Interleaved)?);
        Ok(Self::new(memory, |memory| Banks::new(memory.borrow_mut())))
    }
}

impl Pages for Banked {
    fn create(&self, page: u64) {
        self.with_dependent(|_, banks| banks.write(page, |bytes| bytes.fill(0)));
    }

    #[inline(always)]
    fn read(&self, page: u64, offset: usize) -> u64 {
        self.with_dependent(|_, banks| banks.read(page, |bytes| word_at(bytes, offset)))
    }

    #[inline(always)]
    fn increment(&self, page: u64, offset: usize) {
        self.with_dependent(|_, banks| banks.write(page, |bytes| increment(bytes, offset)));
    }
}

struct Banks<'a>(Vec<Bank<'a>>);

impl<'a> Banks<'a> {
    fn new(memory: &'a mut [u8]) -> Self {
        let banks = memory.as_chunks_mut().0.chunks_exact_mut(SLOTS);
        assert!(banks.len().is_power_of_two());
        let bank = |bytes| Bank {
            slots: RwLock::new(CachePadded::new(Slots {
                pages: [EMPTY; SLOTS],
                dirty: [false; SLOTS],
                bytes,
            })),
            clock: AtomicU32::new(1),
            last_used: Default::default(),
        };
        Self(banks.map(bank).collect())
    }

    #[inline]
    fn bank(&self, page: u64) -> &Bank<'a> {
        &self.0[page as usize & (self.0.len() - 1)]
    }

    /// Panics unless the page is resident.
    #[inline]
    fn read<T>(&self, page: u64, read: impl FnOnce(&[u8]) -> T) -> T {
        let bank = self.bank(page);
        let slots = bank.slots.read().unwrap();
        let slot = slots.pages.iter().position(|&held| held == page).unwrap();
        bank.touch(slot);
        read(&slots.bytes[slot])
    }

    #[inline]
    fn write(&self, page: u64, write: impl FnOnce(&mut [u8])) {
        let bank = self.bank(page);
        let mut slots = bank.slots.write().unwrap();
        let found = slots.pages.iter().position(|&held| held == page);
        let slot = found.unwrap_or_else(|| {
            let age = |&slot: &usize| {
                (
                    slots.pages[slot] != EMPTY,
                    bank.last_used[slot].load(Relaxed),
                )
            };
            let victim = (0..SLOTS).min_by_key(age).unwrap();
            slots.pages[victim] = page;
            slots.bytes[victim].fill(0);
            victim
        });
        bank.touch(slot);
        slots.dirty[slot] = true;
        write(&mut slots.bytes[slot]);
    }
}
