//! Writing pages to the store, and making them durable.
//!
//! A page is copied under a shared latch and written from the copy, so its users wait neither for
//! the hook nor for the store. Model: `loom_checkpoint_against_eviction`.

use nearside_sync::atomic::{Ordering, fence};

use super::{Engine, count};
use crate::frames::{FrameId, Saving, Shared, Wait};
use crate::memory::{Buffer, Memory};
use crate::{Error, PageStore};

/// How far into each queue the background writer looks while it holds a shard's lock.
const LOOK_AHEAD: usize = 256;

impl<S: PageStore, M: Memory> Engine<S, M> {
    pub(super) fn write_out(
        &self,
        saving: Saving<'_>,
        latch: Shared<'_>,
        copy: &mut [u8],
    ) -> Result<(), Error> {
        // SAFETY: the latch is one of `self.frames`.
        unsafe { self.memory.copy_out(&latch, copy) };
        // Words may change during the copy, so the position is read after it.
        let (page, lsn) = (latch.frame().page(), latch.frame().lsn());
        drop(latch);
        let hook = self.before_write.as_ref();
        hook.map_or(Ok(()), |hook| hook(page, lsn))
            .map_err(|source| Error::Hook { page, lsn, source })
            .and_then(|()| {
                let written = self.store.write(page, copy);
                written.map_err(|source| Error::Write { page, source })
            })
            .inspect_err(|_| count(&self.counters.failed_writes))?;
        count(&self.counters.writes);
        saving.succeed();
        Ok(())
    }

    /// Writes `page` if it is dirty in the frame `id`, and tells whether it did.
    fn save(
        &self,
        page: u64,
        id: FrameId,
        may_block: bool,
        copy: &mut [u8],
    ) -> Result<bool, Error> {
        match self.frames.save(id, page, &mut Wait::new(may_block)) {
            Ok(Some((saving, latch))) => self.write_out(saving, latch, copy).map(|()| true),
            Ok(None) | Err(Error::WouldBlock { .. }) => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// The pages with changes that the store has not taken, and their frames, in page order.
    pub(super) fn unsaved_pages(&self) -> Vec<(u64, FrameId)> {
        let mut unsaved: Vec<_> = (0..self.frames.len())
            .filter_map(|id| self.unsaved_page(id))
            .collect();
        unsaved.sort_unstable();
        unsaved
    }

    fn unsaved_page(&self, id: FrameId) -> Option<(u64, FrameId)> {
        let frame = &self.frames[id];
        frame.state().is_unsaved().then(|| (frame.page(), id))
    }

    pub(crate) fn checkpoint(&self) -> Result<(), Error> {
        let mut first_failure = None;
        if M::IS_ATOMIC {
            first_failure = self.frames.mark_updates_under_way().err();
        }
        // Any earlier change is in a frame that is unsaved now, or the store has it (W2, E4).
        let mut copy = Buffer::new(self.page_size);
        for (page, id) in self.unsaved_pages() {
            // One bad page must not keep the others from being saved.
            if let Err(error) = self.save(page, id, true, &mut copy) {
                first_failure.get_or_insert(error);
            }
        }
        // ORDERING: pairs with the fence in `Exclusive::begin_refill`. If we skipped a frame because
        // it has a new page, the write of its old one comes before our sync.
        fence(Ordering::Acquire);
        self.sync()?;
        first_failure.map_or(Ok(()), Err)?;
        count(&self.counters.checkpoints);
        Ok(())
    }

    /// A store may forget the writes that a failed sync covered, and report the failure only
    /// once. So syncs take turns, and a failure is final.
    fn sync(&self) -> Result<(), Error> {
        let mut failed = self.failed_sync.lock();
        if let Some(cause) = failed.clone() {
            return Err(Error::SyncFailedEarlier { cause });
        }
        *failed = Some("the store panicked".into());
        let result = self.store.sync();
        *failed = result.as_ref().err().map(ToString::to_string);
        result.map_err(|source| Error::Sync { source })
    }

    pub(crate) fn write_back(&self, limit: usize) -> Result<usize, Error> {
        let next_victims = self.shards.iter().flat_map(|shard| {
            let policy = shard.lock();
            let victims = policy.next_victims(&self.frames, LOOK_AHEAD);
            victims.collect::<Vec<_>>()
        });
        let (len, sweep) = (self.frames.len(), &self.counters.sweep);
        let start = sweep.load(Ordering::Relaxed);
        let others = (start..len).chain(0..start);
        let others = others.inspect(|id| sweep.store(id + 1, Ordering::Relaxed));
        let mut candidates = next_victims.chain(others);
        let mut copy = Buffer::new(self.page_size);
        let (mut written, mut failures, mut first_failure) = (0, 0, None);
        while written + failures < limit
            && let Some((page, id)) = candidates.find_map(|id| self.unsaved_page(id))
        {
            match self.save(page, id, false, &mut copy) {
                Ok(wrote) => written += usize::from(wrote),
                Err(error) => {
                    failures += 1;
                    first_failure.get_or_insert(error);
                }
            }
        }
        first_failure.map_or(Ok(written), Err)
    }
}
