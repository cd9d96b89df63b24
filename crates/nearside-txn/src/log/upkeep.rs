//! Growing the log, making it durable, and truncating it.

use std::io::ErrorKind;
use std::ops::Range;

use nearside_sync::atomic::Ordering;

use super::control::{Control, Kind};
use super::{CommitLog, FIRST_ID, IDS_PER_PAGE, locate};
use crate::{Error, PoolError};

fn is_cut_short(error: &PoolError) -> bool {
    matches!(error, PoolError::Read { source, .. }
        if source.kind() == ErrorKind::UnexpectedEof)
}

impl CommitLog {
    /// Gives `id` a page, of 32,768 ids that are all in progress, unless it has one.
    ///
    /// Call this when you hand out an id. On disk, the earlier pages of the same segment come to
    /// exist too.
    ///
    /// # Errors
    ///
    /// Fails if the id has been truncated or is out of range, if the log is read-only, or if the
    /// page cannot be read or given a frame.
    pub fn extend(&self, id: u64) -> Result<(), Error> {
        self.check_writable()?;
        if !self.covers(id) {
            return self.outside(id).map(drop);
        }
        let (page, _) = locate(id);
        if self.pool.try_load(page, 0).is_ok() {
            return Ok(());
        }
        let control = self.control();
        let ensured = if FIRST_ID.max(page * IDS_PER_PAGE) < control.paged {
            self.pool.load(page, 0).map(drop)
        } else {
            match self.pool.create_if_absent(page) {
                Err(error) if is_cut_short(&error) && control.kind == Kind::Transactions => {
                    self.replace_torn(page)
                }
                other => other.map(drop),
            }
        };
        ensured.map_err(|error| self.explain(id, error))
    }

    /// Zeroes a page whose first write a crash cut short. No checkpoint had covered it (L3).
    fn replace_torn(&self, page: u64) -> Result<(), PoolError> {
        let _alone = self.upkeep.lock();
        match self.pool.load(page, 0) {
            Err(error) if is_cut_short(&error) => self.pool.create(page),
            other => other.map(drop),
        }
    }

    pub(crate) fn extend_over(&self, mut ids: Range<u64>) -> Result<(), Error> {
        while !ids.is_empty() {
            self.extend(ids.start)?;
            ids.start = (ids.start + 1).next_multiple_of(IDS_PER_PAGE);
        }
        Ok(())
    }

    /// Makes durable every status that was set before this call.
    ///
    /// # Errors
    ///
    /// Fails if the log is read-only, if a file cannot be written or synced, or if the
    /// write-ahead hook fails. Nothing is lost from memory, and a later call tries again; but once
    /// a segment has failed to sync, no call succeeds.
    pub fn checkpoint(&self) -> Result<(), Error> {
        self.checkpoint_then(|_| ())
    }

    /// Makes a checkpoint, and only if that succeeds edits the control file.
    pub(crate) fn checkpoint_then(&self, edit: impl FnOnce(&mut Control)) -> Result<(), Error> {
        self.check_writable()?;
        let _alone = self.upkeep.lock();
        self.finish_trees()?;
        self.trees().around(|| Ok(self.pool.checkpoint()?))?;
        self.edit_control(edit)
    }

    /// Makes a checkpoint, and discards the statuses of the ids below `before`. Segments that
    /// hold no others are removed.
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

    /// Durably reserves the ids below `end`. If they were not yet, it reserves about `block` more,
    /// and returns true.
    pub(crate) fn reserve(&self, end: u64, block: u64) -> Result<bool, Error> {
        let (id, largest) = (end - 1, self.largest);
        if id > largest {
            return Err(Error::OutOfRange { id, largest });
        }
        let mut grew = false;
        self.edit_control(|control| {
            grew = control.reserved < end;
            if grew {
                control.reserved = (id - id % IDS_PER_PAGE + block).min(largest + 1);
            }
        })?;
        Ok(grew)
    }

    pub(crate) fn control(&self) -> Control {
        *self.control.lock()
    }

    fn edit_control(&self, edit: impl FnOnce(&mut Control)) -> Result<(), Error> {
        let mut control = self.control.lock();
        let mut edited = *control;
        edit(&mut edited);
        if let Some(directory) = self.directory.as_ref().filter(|_| edited != *control) {
            edited.write(directory)?;
        }
        *control = edited;
        Ok(())
    }

    pub(crate) fn is_on_disk(&self) -> bool {
        self.directory.is_some()
    }
}
