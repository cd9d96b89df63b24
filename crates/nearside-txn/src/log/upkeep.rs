//! Growing the log, making it durable, and truncating it.

use std::ops::Range;

use nearside_sync::atomic::Ordering;

use super::CommitLog;
use super::store::contain;
use crate::disk::{Control, Disk, Records};
use crate::error::Error;
use crate::status::{IDS_PER_PAGE, PAGES_PER_SEGMENT, locate};

/// How many new pages share a record, and so a sync.
const PAGES_PER_RECORD: usize = 1024;

impl CommitLog {
    /// Gives `id` a page, of 32,768 ids that are all in progress, unless it has one.
    ///
    /// Call this when you hand out an id. On disk the page takes its space at once, and so do the
    /// earlier pages of the same segment.
    ///
    /// # Errors
    ///
    /// Fails if the id has been truncated or is out of range, if the log is read-only, or if the
    /// page cannot be read, written or given a frame.
    pub fn extend(&self, id: u64) -> Result<(), Error> {
        self.check_writable()?;
        if !self.covers(id) {
            return self.outside(id).map(drop);
        }
        let (page, _) = locate(id);
        if self.pool.try_load(page, 0).is_ok() {
            return Ok(());
        }
        let Some(disk) = self.disk() else {
            let created = self.pool.create_if_absent(page);
            return created.map(drop).map_err(|error| self.explain(id, error));
        };
        match self.recorded(id) {
            Err(Error::NoPage { .. }) if !self.control().vouches_for(page) => {
                self.create_pages(disk, page..page + 1)
            }
            other => other.map(drop),
        }
    }

    /// Gives pages to `ids`.
    pub(crate) fn extend_over(&self, mut ids: Range<u64>) -> Result<(), Error> {
        while !ids.is_empty() {
            self.extend(ids.start)?;
            ids.start = (ids.start + 1).next_multiple_of(IDS_PER_PAGE);
        }
        Ok(())
    }

    /// Writes those of `pages` that are absent, and leaves no hole before them in their segment.
    fn create_pages(&self, disk: &Disk, pages: Range<u64>) -> Result<(), Error> {
        disk.check_process()?;
        let _alone = self.extending.lock();
        let control = self.control();
        let first = (pages.start - pages.start % PAGES_PER_SEGMENT).max(locate(control.oldest).0);
        let mut absent = Vec::new();
        for page in (first..pages.end).rev() {
            match self.recorded((page + 1) * IDS_PER_PAGE - 1) {
                _ if control.vouches_for(page) => break,
                Err(Error::NoPage { .. }) => absent.push(page),
                _ if page < pages.start => break,
                other => _ = other?,
            }
        }
        absent.reverse();
        let mut chunks = absent.chunks(PAGES_PER_RECORD);
        chunks.try_for_each(|pages| disk.pages.create(pages, &disk.journal))
    }

    /// Makes durable every status that was set before this call.
    ///
    /// # Errors
    ///
    /// Fails if the log is read-only, if a file cannot be written or synced, or if the
    /// write-ahead hook fails. Nothing is lost from memory, and a later call tries again; but once
    /// a segment has failed to sync, no call succeeds.
    pub fn checkpoint(&self) -> Result<(), Error> {
        self.checkpoint_with(|_| (), |_| ())
    }

    /// Makes a checkpoint. `carry` adds the records that must outlive it, as they stand after it
    /// has begun. `edit` changes the control file once the pages are durable.
    pub(crate) fn checkpoint_with(
        &self,
        carry: impl FnOnce(&mut Records),
        edit: impl FnOnce(&mut Control),
    ) -> Result<(), Error> {
        self.check_writable()?;
        self.check_process()?;
        let _alone = self.upkeep.lock();
        self.finish_trees()?;
        let Some(disk) = self.disk() else {
            self.pool.checkpoint()?;
            return self.edit_control(edit);
        };
        self.trees().save()?;
        let cut = disk.journal.cut()?;
        // Whatever is not carried has been applied by now, so the pool's checkpoint covers it.
        let mut carried = Records::default();
        carry(&mut carried);
        self.trees().carry(&mut carried);
        disk.pages.carry(&mut carried);
        self.pool.checkpoint()?;
        disk.journal.append_for_upkeep(&carried)?;
        self.edit_control(edit)?;
        disk.journal.erase(cut)
    }

    /// Makes a checkpoint, and discards the statuses of the ids below `before`. Segments that
    /// hold no others are removed. It needs no free space on the disk.
    ///
    /// # Errors
    ///
    /// Fails, discarding nothing, unless the log has a page for `before` or for the id just below
    /// it. Otherwise as for [`checkpoint`](Self::checkpoint), or if a segment cannot be removed.
    pub fn truncate(&self, before: u64) -> Result<(), Error> {
        self.check_writable()?;
        // A cutoff beyond the end would make the ids that are yet to come unusable.
        if before > self.oldest() {
            (self.recorded(before - 1)).or_else(|_| self.recorded(before))?;
        }
        self.checkpoint()?;
        self.discard_before(before)
    }

    /// Truncates after a checkpoint, which has left no tree depending on a root below `before`.
    pub(crate) fn discard_before(&self, before: u64) -> Result<(), Error> {
        let _alone = self.upkeep.lock();
        self.edit_control(|control| control.oldest = control.oldest.max(before))?;
        let oldest = self.oldest.fetch_max(before, Ordering::Relaxed).max(before);
        Ok(self.pool.truncate(locate(oldest).0)?)
    }

    /// Durably reserves the ids below `end`, with their pages if the log is on disk. If they were
    /// not reserved yet, it reserves about `block` more, and returns true.
    pub(crate) fn reserve(&self, end: u64, block: u64) -> Result<bool, Error> {
        let (id, largest) = (end - 1, self.largest);
        if id > largest {
            return Err(Error::OutOfRange { id, largest });
        }
        self.check_process()?;
        let control = self.control();
        if end <= control.reserved {
            return Ok(false);
        }
        let reserved = (id - id % IDS_PER_PAGE + block).min(largest + 1);
        if let Some(disk) = self.disk().filter(|_| control.paged < reserved) {
            // Together the full pages share their syncs, which they would not as they are evicted.
            // Any that fail stay dirty.
            _ = self.pool.write_back(usize::MAX);
            let first = locate(control.paged.max(control.oldest)).0;
            self.create_pages(disk, first..reserved.div_ceil(IDS_PER_PAGE))?;
            nearside_slru::PageStore::sync(&disk.pages).map_err(Error::store)?;
        }
        self.edit_control(|control| {
            control.reserved = control.reserved.max(reserved);
            control.paged = control.paged.max(reserved);
        })?;
        Ok(true)
    }

    /// Has the user's log made durable up to `lsn`, if there is a hook.
    pub(crate) fn flush_write_ahead(&self, lsn: u64) -> Result<(), Error> {
        let Some(flush) = &self.write_ahead else {
            return Ok(());
        };
        contain("the write-ahead hook", || flush(lsn)).map_err(|source| Error::Hook { lsn, source })
    }

    pub(crate) fn control(&self) -> Control {
        *self.control.lock()
    }

    fn edit_control(&self, edit: impl FnOnce(&mut Control)) -> Result<(), Error> {
        let mut control = self.control.lock();
        let mut edited = *control;
        edit(&mut edited);
        if let Some(disk) = self.disk().filter(|_| edited != *control) {
            disk.write_control(&edited)?;
        }
        *control = edited;
        Ok(())
    }

    #[inline]
    pub(crate) fn is_on_disk(&self) -> bool {
        self.disk().is_some()
    }

    /// Fails in a forked child, where a lock may be held by a thread that is not there.
    pub(crate) fn check_process(&self) -> Result<(), Error> {
        self.disk().map_or(Ok(()), Disk::check_process)
    }
}
