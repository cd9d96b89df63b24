//! Dropping ranges of pages, and having the store remove them.
//!
//! The range is barred first, so that none of its pages comes in again; then the resident ones are
//! dropped, each after its I/O; only then is the store told. So no write-back can bring back a
//! file that the store has removed, and no read finds one half gone.
//!
//! # Invariants
//! - *No way back*: a removal drops changes while the store still has the older contents. So until
//!   it has succeeded its range stays barred, and no checkpoint of that range succeeds. A checkpoint
//!   repeats a truncation itself.
//!
//! Models: `loom_truncate_against_write_back`, `loom_truncate_against_miss`,
//! `loom_discard_against_write_back`, `loom_discard_against_a_reader`, `loom_discard_against_a_pin`.

use std::io;
use std::ops::RangeInclusive;

use nearside_sync::Backoff;
use nearside_sync::atomic::Ordering;

use super::Engine;
use super::shard::Shard;
use crate::frames::FrameId;
use crate::memory::Memory;
use crate::patience::Wait;
use crate::{Error, PageStore};

impl<S: PageStore, M: Memory> Engine<S, M> {
    /// Fails if `page`, which is in this shard, must not come in.
    #[inline]
    pub(super) fn check_not_barred(&self, shard: &Shard, page: u64) -> Result<(), Error> {
        match self.cutoff.load(Ordering::Relaxed) {
            cutoff if page < cutoff => Err(Error::Truncated { page, cutoff }),
            _ if shard.barred.iter().any(|it| it.contains(&page)) => {
                let source = io::Error::new(io::ErrorKind::NotFound, "it is being removed");
                Err(Error::Read { page, source })
            }
            _ => Ok(()),
        }
    }

    /// A miss that takes a shard's lock after this sees the bar. One that took it before has
    /// labelled its frame, and the caller sees that.
    fn bar(&self, ranges: &[RangeInclusive<u64>]) {
        for shard in &self.shards {
            shard.lock().barred = ranges.into();
        }
    }

    /// Drops `page` once it has no guard, pin or write-back, and tells whether `id` held it.
    fn drop_page(&self, page: u64, id: FrameId) -> Result<bool, Error> {
        let (mut wait, mut for_pins) = (Wait::new(true), Wait::new(true));
        let mut backoff = Backoff::new();
        while let Some(latch) = self.frames.lock(id, page, &mut wait)? {
            if latch.prepare_to_leave() {
                self.vacate(latch);
                return Ok(true);
            }
            // Whoever has the pin may want the latch before letting go.
            drop(latch);
            for_pins.for_guard(page, self.frames.guard_timeout)?;
            backoff.wait();
        }
        Ok(false)
    }

    fn drop_pages(&self, range: &RangeInclusive<u64>) -> Result<usize, Error> {
        let resident = self.pages_in(range, |state| state.is_mapped());
        let drop_page = |(page, id)| self.drop_page(page, id).map(usize::from);
        resident.into_iter().map(drop_page).sum()
    }

    pub(crate) fn discard(&self, range: &RangeInclusive<u64>) -> Result<usize, Error> {
        let dropped = self.drop_pages(range)?;
        // The caller may remove the file next, so earlier victims must not be written after this.
        // A store that cannot write them keeps them, and its next sync says so.
        let _ = self.store.submit();
        Ok(dropped)
    }

    /// Drops `range`, and calls `remove` while none of its pages can come in. After an error or a
    /// panic they stay out, until later calls have removed them from the end backwards.
    #[cfg(unix)]
    pub(crate) fn remove(
        &self,
        range: &RangeInclusive<u64>,
        remove: impl FnOnce() -> io::Result<()>,
    ) -> Result<(), Error> {
        let first = *range.start();
        self.check_writable(first)?;
        let mut unfinished = self.removing.lock();
        if !unfinished.contains(range) {
            unfinished.push(range.clone());
        }
        self.bar(&unfinished);
        self.drop_pages(range)?;
        remove().map_err(|source| Error::Remove { first, source })?;
        unfinished.retain_mut(|other| {
            let is_left = *other.start() < first;
            if !range.contains(other.end()) {
                return true;
            } else if is_left {
                *other = *other.start()..=first - 1;
            }
            is_left
        });
        self.bar(&unfinished);
        Ok(())
    }

    /// Waits for a removal or truncation that is under way, and fails if a removal of some of
    /// `range` is unfinished (*no way back*).
    pub(super) fn await_removals(&self, range: &RangeInclusive<u64>) -> Result<(), Error> {
        let overlaps =
            |it: &&RangeInclusive<u64>| it.start().max(range.start()) <= it.end().min(range.end());
        let mut unfinished = self.removing.lock();
        let cutoff = self.cutoff.load(Ordering::Relaxed);
        if (unfinished.iter().filter(overlaps)).any(|it| *it.end() < cutoff) {
            self.drop_below(cutoff, &mut unfinished)?;
        }
        match unfinished.iter().find(overlaps) {
            Some(unfinished) => Err(Error::Remove {
                first: *unfinished.start(),
                source: io::Error::other("their removal failed, and must be repeated"),
            }),
            None => Ok(()),
        }
    }

    pub(crate) fn truncate(&self, cutoff: u64) -> Result<(), Error> {
        let mut unfinished = self.removing.lock();
        let refusal = |source| Error::Truncate { cutoff, source };
        // Both refusals come before anything is dropped.
        self.store.check_truncate(cutoff).map_err(refusal)?;
        if let Some(doomed) = cutoff.checked_sub(1).map(|last| 0..=last) {
            if let Some(&(page, _)) = self.pages_in(&doomed, |state| state.is_kept()).first() {
                return Err(Error::KeptResident { page, cutoff });
            }
            self.cutoff.fetch_max(cutoff, Ordering::Relaxed);
            // The cutoff is the bar, and passing through the shards publishes it.
            self.bar(&unfinished);
        }
        self.drop_below(cutoff, &mut unfinished)
    }

    /// Drops the pages below `cutoff`, which are barred, and has the store remove them. They are
    /// `unfinished` until that has succeeded, since the store may drop changes of its own too.
    fn drop_below(
        &self,
        cutoff: u64,
        unfinished: &mut Vec<RangeInclusive<u64>>,
    ) -> Result<(), Error> {
        if let Some(doomed) = cutoff.checked_sub(1).map(|last| 0..=last) {
            if !unfinished.contains(&doomed) {
                unfinished.push(doomed.clone());
            }
            self.drop_pages(&doomed)?;
        }
        (self.store.truncate(cutoff)).map_err(|source| Error::Truncate { cutoff, source })?;
        unfinished.retain(|it| *it.end() >= cutoff);
        Ok(())
    }
}
