//! Making ids safe to hand out: reserved on disk, and with a page in the log.
//!
//! # Invariants
//! - Reserved first: no id is handed out until the control file durably says that it may have been.
//! - Paged first: every id that is handed out has a page, so ending a transaction creates none.
//!
//! Progress: a mutex, held across I/O, is taken once for each page of ids.

use std::ops::Range;

use nearside_sync::Mutex;
use nearside_sync::atomic::{AtomicU64, Ordering};

use crate::status::IDS_PER_PAGE;

/// Blocks double from one page up to this, so a crash wastes few ids in a quiet system, and a
/// busy one seldom waits for the disk.
const LARGEST_BLOCK: u64 = 1 << 21;

/// The end of the ids that may be handed out.
#[derive(Debug)]
pub struct Ids {
    /// The ids below this are reserved and have pages.
    ready: AtomicU64,
    next_block: Mutex<u64>,
}

impl Ids {
    /// The ids below `next_id` have pages.
    pub fn new(next_id: u64) -> Self {
        Self {
            ready: AtomicU64::new(next_id),
            next_block: Mutex::new(IDS_PER_PAGE),
        }
    }

    /// The end of the ids that are ready.
    fn ready(&self) -> u64 {
        // ORDERING: Acquire pairs with the Release in `prepare`: their pages exist.
        self.ready.load(Ordering::Acquire)
    }

    /// Makes the ids below `end` ready. `provide` reserves a range and gives it pages. It is told
    /// how many more to reserve if the range is not reserved yet, and says whether it did.
    pub fn prepare<E>(
        &self,
        end: u64,
        provide: impl FnOnce(Range<u64>, u64) -> Result<bool, E>,
    ) -> Result<(), E> {
        if end <= self.ready() {
            return Ok(());
        }
        let mut block = self.next_block.lock();
        let ready = self.ready();
        if end > ready {
            let end = end.next_multiple_of(IDS_PER_PAGE);
            if provide(ready..end, *block)? {
                *block = LARGEST_BLOCK.min(*block * 2);
            }
            // ORDERING: Release pairs with the Acquire in `ready`.
            self.ready.store(end, Ordering::Release);
        }
        Ok(())
    }
}
