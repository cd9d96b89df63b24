//! Copies of pages that wait to be written, so that many share one sync of the intent log.
//!
//! # Invariants
//! - *Queued until written*: a page leaves the queue only after its file and its checksum have
//!   it. So a read that does not find a page here finds the two in agreement.
//!
//! Model: `loom_a_read_against_a_queued_write`.

// Models are given the queue.
#![cfg_attr(loom, expect(missing_docs, missing_debug_implementations))]

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use nearside_sync::Mutex;
use nearside_sync::atomic::{AtomicU32, Ordering};

use super::sum_table::checksum;
use crate::buffer::Buffer;
use crate::hash::GOLDEN;

const BYTES: usize = 4 << 20;
const MOST_PAGES: usize = 1024;
const COUNTERS: usize = if cfg!(loom) { 1 } else { 4096 };

pub struct Queued {
    pub(super) bytes: Buffer,
    pub(super) sum: u32,
}

pub(super) type Batch = Vec<(u64, Arc<Queued>)>;

#[derive(Default)]
struct Contents {
    pages: BTreeMap<u64, Arc<Queued>>,
    /// Buffers to use again, which spares the allocator from returning them to the system.
    spare: Vec<Buffer>,
}

pub struct Queue {
    contents: Mutex<Contents>,
    /// How many queued pages hash to each place, so that most reads take no lock.
    counters: Box<[AtomicU32]>,
    /// How many pages make a batch.
    pub(super) batch: usize,
}

impl Queue {
    pub fn new(page_size: usize) -> Self {
        Self {
            contents: Mutex::default(),
            counters: (0..COUNTERS).map(|_| AtomicU32::new(0)).collect(),
            batch: (BYTES / page_size).clamp(1, MOST_PAGES),
        }
    }

    #[inline]
    fn counter(&self, page: u64) -> &AtomicU32 {
        &self.counters[(page.wrapping_mul(GOLDEN) >> 48) as usize & (COUNTERS - 1)]
    }

    pub(super) fn len(&self) -> usize {
        self.contents.lock().pages.len()
    }

    #[inline]
    pub fn get(&self, page: u64) -> Option<Arc<Queued>> {
        // ORDERING: Acquire pairs with the Release in `remove`: if the page has just left, we see
        // its write and its checksum.
        if self.counter(page).load(Ordering::Acquire) == 0 {
            return None;
        }
        self.contents.lock().pages.get(&page).cloned()
    }

    /// Queues a copy of `page`, in place of any earlier one.
    pub fn push(&self, page: u64, contents: &[u8]) {
        let spare = self.contents.lock().spare.pop();
        let mut bytes = spare.unwrap_or_else(|| Buffer::new(contents.len()));
        bytes.copy_from_slice(contents);
        let sum = checksum(page, contents);
        let queued = Arc::new(Queued { bytes, sum });
        let mut contents = self.contents.lock();
        if contents.pages.insert(page, queued).is_none() {
            self.counter(page).fetch_add(1, Ordering::Relaxed);
        }
    }

    /// The queued pages in `range`, in order.
    pub fn pages(&self, range: RangeInclusive<u64>) -> Batch {
        let contents = self.contents.lock();
        let pages = contents.pages.range(range);
        pages.map(|(&page, it)| (page, it.clone())).collect()
    }

    /// Takes out these copies, but not newer ones of their pages.
    pub fn remove(&self, batch: Batch) {
        let mut contents = self.contents.lock();
        for (page, copy) in batch {
            if (contents.pages.get(&page)).is_some_and(|queued| Arc::ptr_eq(queued, &copy)) {
                contents.pages.remove(&page);
                // ORDERING: Release pairs with the load in `get`.
                self.counter(page).fetch_sub(1, Ordering::Release);
            }
            if contents.spare.len() < self.batch {
                contents
                    .spare
                    .extend(Arc::into_inner(copy).map(|it| it.bytes));
            }
        }
    }
}
