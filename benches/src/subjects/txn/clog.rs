//! The baselines' commit log: banks of page buffers, each with a lock and a linear search.
//!
//! It does no I/O. A new page takes over the buffer of the oldest. A thread that has fallen so far
//! behind finds its id committed, at no cost.

use std::sync::RwLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crossbeam_utils::CachePadded;

use super::group::Group;

const PAGE_BYTES: usize = 8192;
/// The transactions whose status one page holds.
pub const IDS_PER_PAGE: u32 = 4 * PAGE_BYTES as u32;
const COMMITTED: u8 = 1;

struct Bank {
    numbers: Vec<u32>,
    last_used: Vec<AtomicU32>,
    dirty: Vec<bool>,
    pages: Vec<[u8; PAGE_BYTES]>,
    clock: AtomicU32,
}

impl Bank {
    /// Finds the buffer of `id`, and writes its recency only if another was used since.
    #[inline]
    fn find(&self, id: u32) -> Option<usize> {
        let found = self.numbers.iter().position(|&it| it == id / IDS_PER_PAGE);
        let buffer = found?;
        let now = self.clock.load(Relaxed);
        if self.last_used[buffer].load(Relaxed) != now {
            self.clock.store(now.wrapping_add(1), Relaxed);
            self.last_used[buffer].store(now.wrapping_add(1), Relaxed);
        }
        found
    }

    #[inline]
    fn commit(&mut self, id: u32) {
        let Some(buffer) = self.find(id) else { return };
        self.pages[buffer][(id % IDS_PER_PAGE / 4) as usize] |= COMMITTED << (id % 4 * 2);
        if !self.dirty[buffer] {
            self.dirty[buffer] = true;
        }
    }
}

/// A commit log of PostgreSQL's design. The classic one has one bank.
pub struct Clog<const BANKS: usize>([CachePadded<RwLock<Bank>>; BANKS]);

impl<const BANKS: usize> Default for Clog<BANKS> {
    /// A log that has its first page.
    fn default() -> Self {
        let buffers_per_bank = if BANKS == 1 { 32 } else { 16 };
        let log = Self(std::array::from_fn(|_| {
            CachePadded::new(RwLock::new(Bank {
                numbers: vec![u32::MAX; buffers_per_bank],
                last_used: (0..buffers_per_bank).map(|_| AtomicU32::new(0)).collect(),
                dirty: vec![false; buffers_per_bank],
                pages: vec![[0; PAGE_BYTES]; buffers_per_bank],
                clock: AtomicU32::new(0),
            }))
        }));
        log.zero_page(0);
        log
    }
}

impl<const BANKS: usize> Clog<BANKS> {
    #[inline]
    fn bank(&self, id: u32) -> &RwLock<Bank> {
        &self.0[(id / IDS_PER_PAGE) as usize % BANKS]
    }

    /// Adds the page that starts at `first_id`.
    pub fn zero_page(&self, first_id: u32) {
        let mut bank = self.bank(first_id).write().unwrap();
        let page = first_id / IDS_PER_PAGE;
        let buffer = page as usize / BANKS % bank.pages.len();
        bank.numbers[buffer] = page;
        bank.pages[buffer].fill(0);
    }

    /// Records a commit.
    #[inline]
    pub fn commit(&self, id: u32) {
        self.bank(id).write().unwrap().commit(id);
    }

    /// Records a commit with PostgreSQL's group update: a `member` that finds the lock busy joins
    /// the `group`, unless that is for another page.
    #[inline]
    pub(super) fn commit_in_group(&self, group: &Group, member: usize, id: u32) {
        if let Ok(mut bank) = self.bank(id).try_write() {
            return bank.commit(id);
        }
        let is_same_page = |other| other / IDS_PER_PAGE == id / IDS_PER_PAGE;
        let has_joined = group.join(member, id, is_same_page, |waiting| {
            let (mut lock, mut bank) = (self.bank(id), self.bank(id).write().unwrap());
            for (_, id) in waiting {
                // A race can let in a member with another page.
                if !std::ptr::eq(lock, self.bank(id)) {
                    drop(bank);
                    lock = self.bank(id);
                    bank = lock.write().unwrap();
                }
                bank.commit(id);
            }
        });
        if !has_joined {
            self.commit(id);
        }
    }

    /// Whether a commit has been recorded.
    #[inline]
    pub fn is_committed(&self, id: u32) -> bool {
        let bank = self.bank(id).read().unwrap();
        let Some(buffer) = bank.find(id) else {
            return true;
        };
        let byte = bank.pages[buffer][(id % IDS_PER_PAGE / 4) as usize];
        byte >> (id % 4 * 2) & 3 == COMMITTED
    }
}
