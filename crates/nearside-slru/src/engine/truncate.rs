//! Dropping every page below a cutoff.
//!
//! The cutoff is raised first, so that no such page comes in again; then the resident ones are
//! dropped, each after its I/O; only then is the store told. So no write-back can bring back a
//! file that the store has removed. Model: `loom_truncate_against_write_back`.

use nearside_sync::atomic::Ordering;

use super::Engine;
use crate::frames::Wait;
use crate::memory::Memory;
use crate::{Error, PageStore};

impl<S: PageStore, M: Memory> Engine<S, M> {
    /// The answer is exact under the lock of the page's shard.
    pub(super) fn check_not_truncated(&self, page: u64) -> Result<(), Error> {
        match self.cutoff.load(Ordering::Relaxed) {
            cutoff if page < cutoff => Err(Error::Truncated { page, cutoff }),
            _ => Ok(()),
        }
    }

    pub(crate) fn truncate(&self, cutoff: u64) -> Result<(), Error> {
        let _alone = self.truncating.lock();
        let truncate_store = |below| {
            let result = self.store.truncate(below);
            result.map_err(|source| Error::Truncate { cutoff, source })
        };
        let doomed = || {
            self.frames.iter().filter_map(|(id, frame)| {
                let (state, page) = (frame.state(), frame.page());
                (state.is_mapped() && page < cutoff).then_some((id, page, state))
            })
        };

        // Both refusals come before anything is dropped.
        truncate_store(0)?;
        if let Some((_, page, _)) = doomed().find(|(_, _, state)| state.is_kept()) {
            return Err(Error::KeptResident { page, cutoff });
        }

        self.cutoff.fetch_max(cutoff, Ordering::Relaxed);
        // A miss that takes a shard's lock after us sees the cutoff. One that took it before has
        // labelled its frame, and we see that.
        for shard in &self.shards {
            drop(shard.lock());
        }
        for (id, page, _) in doomed() {
            if let Some(latch) = self.frames.lock(id, page, &mut Wait::new(true))? {
                latch.wait_until_saved();
                self.discard(latch);
            }
        }
        truncate_store(cutoff)
    }
}
