//! Getting a latch on a page, resident or not.

use super::fault::{Fault, Loading};
use super::{Engine, count};
use crate::frames::{Exclusive, FrameId, Shared, Wait};
use crate::memory::Memory;
use crate::{Error, PageStore};

/// What a page should hold when the caller gets it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Contents {
    /// What it held.
    Existing,
    /// What it held, or zeros if the store does not have it.
    ExistingOrZeros,
    /// Zeros.
    Zeros,
}

/// A page that was found in its frame, or was just given one.
enum Latched<'a, L> {
    Resident(L),
    /// The flag tells whether the page was made of zeros.
    Loaded(Exclusive<'a>, bool),
}

impl<S: PageStore, M: Memory> Engine<S, M> {
    /// Latches `page` for reading.
    #[inline(always)]
    pub(crate) fn share(&self, page: u64, may_block: bool) -> Result<Shared<'_>, Error> {
        if let Some(found) = self.table.guess(&self.frames, page)
            && let Some(latch) = self.frames.share_at_once(found, page)
        {
            latch.frame().standing.touch();
            return Ok(latch);
        }
        let latch = self.share_slowly(page, may_block)?;
        // Were the result returned as it is, the hit above would have to go through memory too.
        Ok(latch)
    }

    #[inline(never)]
    pub(crate) fn share_slowly(&self, page: u64, may_block: bool) -> Result<Shared<'_>, Error> {
        let share = |id, wait: &mut Wait| self.frames.share(id, page, wait);
        match self.latch(page, Contents::Existing, may_block, share)? {
            Latched::Resident(latch) => {
                self.frames.count_hits(1);
                latch.frame().standing.touch();
                Ok(latch)
            }
            Latched::Loaded(latch, _) => Ok(latch.downgrade()),
        }
    }

    /// Runs `load` on the frame of `page` without a latch. It must touch only atomics.
    #[inline(always)]
    pub(crate) fn peek<T>(&self, page: u64, load: impl FnOnce(FrameId) -> T) -> Option<T> {
        let (id, frame) = self.table.guess(&self.frames, page)?;
        let value = frame.validated(page, || load(id))?;
        self.frames.count_hit_roughly();
        frame.standing.touch();
        Some(value)
    }

    /// Like [`lock`](Self::lock), if the page is resident and nothing is in the way.
    #[inline(always)]
    pub(crate) fn lock_at_once(&self, page: u64) -> Option<Exclusive<'_>> {
        self.check_writable(page).ok()?;
        let found = self.table.guess(&self.frames, page)?;
        let latch = self.frames.lock_at_once(found, page)?;
        latch.frame().standing.touch();
        latch.mark_dirty();
        Some(latch)
    }

    /// Latches `page` for writing and marks it dirty.
    #[inline(never)]
    pub(crate) fn lock(
        &self,
        page: u64,
        contents: Contents,
        may_block: bool,
    ) -> Result<Exclusive<'_>, Error> {
        self.check_writable(page)?;
        let lock = |id, wait: &mut Wait| self.frames.lock(id, page, wait);
        Ok(match self.latch(page, contents, may_block, lock)? {
            Latched::Resident(mut latch) => {
                self.frames.count_hits(1);
                latch.frame().standing.touch();
                // Loads that take no latch can see the zeros, so the mark goes first.
                latch.mark_dirty();
                if contents == Contents::Zeros {
                    latch.begin_refill();
                    // SAFETY: the latch is one of `self.frames`.
                    unsafe { self.memory.zero(&mut latch) };
                    latch.end_refill();
                }
                latch
            }
            Latched::Loaded(mut latch, _) => {
                latch.end_loading();
                latch.mark_dirty();
                latch
            }
        })
    }

    /// Makes a page of zeros unless `page` exists, and tells whether it did.
    pub(crate) fn create_if_absent(&self, page: u64) -> Result<bool, Error> {
        self.check_writable(page)?;
        let share = |id, wait: &mut Wait| self.frames.share(id, page, wait);
        let latched = self.latch(page, Contents::ExistingOrZeros, true, share)?;
        Ok(matches!(latched, Latched::Loaded(_, true)))
    }

    pub(crate) fn prefetch(&self, page: u64) -> Result<(), Error> {
        if let Fault::Vacant(loading) = self.fault(page, true, &mut Wait::new(true))? {
            self.load(loading, page, Contents::Existing)?;
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn check_writable(&self, page: u64) -> Result<(), Error> {
        self.store
            .check_writable(page)
            .map_err(|source| Error::NotWritable { page, source })
    }

    /// Applies `latch` to the page's frame, or brings the page in. `latch` returns `None` if the
    /// frame has lost the page.
    fn latch<L>(
        &self,
        page: u64,
        contents: Contents,
        may_block: bool,
        latch: impl Fn(FrameId, &mut Wait) -> Result<Option<L>, Error>,
    ) -> Result<Latched<'_, L>, Error> {
        let wait = &mut Wait::new(may_block);
        let mut found = self.table.guess(&self.frames, page).map(|(id, _)| id);
        loop {
            if let Some(id) = found
                && let Some(latch) = latch(id, wait)?
            {
                return Ok(Latched::Resident(latch));
            }
            found = Some(if may_block || contents == Contents::Zeros {
                match self.fault(page, false, wait)? {
                    Fault::Resident(id) => id,
                    Fault::Vacant(loading) => {
                        let (latch, zeroed) = self.load(loading, page, contents)?;
                        return Ok(Latched::Loaded(latch, zeroed));
                    }
                }
            } else {
                self.check_not_truncated(page)?;
                self.find(page).ok_or(Error::WouldBlock { page })?
            });
        }
    }

    /// Fills a frame, and tells whether it was with zeros, in which case it is dirty.
    fn load<'a>(
        &'a self,
        mut loading: Loading<'a, S, M>,
        page: u64,
        contents: Contents,
    ) -> Result<(Exclusive<'a>, bool), Error> {
        let latch = loading.latch();
        let zeroed = contents == Contents::Zeros || {
            // SAFETY: the latch is one of `self.frames`.
            let read = unsafe { self.memory.fill(latch, |buf| self.store.read(page, buf)) };
            match read.map_err(|source| Error::Read { page, source }) {
                Ok(()) => false,
                Err(error) if error.is_not_found() && contents == Contents::ExistingOrZeros => true,
                Err(error) => {
                    count(&self.counters.failed_reads);
                    return Err(error);
                }
            }
        };
        if zeroed {
            // SAFETY: the latch is one of `self.frames`.
            unsafe { self.memory.zero(latch) };
            latch.mark_dirty();
        }
        Ok((loading.finish(), zeroed))
    }
}
