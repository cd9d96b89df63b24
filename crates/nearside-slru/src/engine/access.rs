//! Getting a latch on a page, resident or not.

use super::fault::{Fault, Loading, Need};
use super::{Engine, count};
use crate::frames::{Exclusive, Frame, FrameId, Pinned, Shared};
use crate::memory::Memory;
use crate::patience::Wait;
use crate::policy::{Use, touch};
use crate::{Error, PageStore};

/// How a call goes about getting a page.
#[derive(Clone, Copy)]
pub(crate) struct Access {
    may_block: bool,
    usage: Use,
}

impl Access {
    pub(crate) const BLOCKING: Self = Self {
        may_block: true,
        usage: Use::Ordinary,
    };
    pub(crate) const TRY: Self = Self {
        may_block: false,
        usage: Use::Ordinary,
    };

    pub(crate) const fn once(self) -> Self {
        let usage = Use::Once;
        Self { usage, ..self }
    }
}

fn check_not_poisoned(frame: &Frame) -> Result<(), Error> {
    match frame.state().is_poisoned() {
        true => Err(Error::Poisoned { page: frame.page() }),
        false => Ok(()),
    }
}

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
    /// Latches `page` for reading. A latch that a user will hold must be [attached](Shared::attach).
    #[inline(always)]
    pub(crate) fn share(
        &self,
        page: u64,
        access: Access,
        attach: bool,
    ) -> Result<Shared<'_>, Error> {
        let on_hit = |frame: &Frame| touch(frame, access.usage);
        if let Some(found) = self.table.guess(&self.frames, page)
            && let Some(latch) = self.frames.share_at_once(found, page, attach, on_hit)
        {
            return Ok(latch);
        }
        let latch = match attach {
            true => self.share_attached(page, access)?,
            false => self.share_slowly(page, access)?,
        };
        // Were the result returned as it is, the hit above would have to go through memory too.
        Ok(latch.reassembled())
    }

    #[inline(never)]
    fn share_attached(&self, page: u64, access: Access) -> Result<Shared<'_>, Error> {
        let mut latch = self.share_slowly(page, access)?;
        latch.attach(&self.frames);
        Ok(latch)
    }

    #[inline(never)]
    pub(crate) fn share_slowly(&self, page: u64, access: Access) -> Result<Shared<'_>, Error> {
        let share = |id, wait: &mut Wait| self.frames.share(id, page, wait);
        match self.latch(page, Contents::Existing, access, share)? {
            Latched::Resident(latch) => {
                check_not_poisoned(latch.frame())?;
                self.frames.count_hits(1);
                touch(latch.frame(), access.usage);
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
        touch(frame, Use::Ordinary);
        Some(value)
    }

    /// Like [`lock`](Self::lock), if the page is resident and nothing is in the way.
    #[inline(always)]
    pub(crate) fn lock_at_once(&self, page: u64, access: Access) -> Option<Exclusive<'_>> {
        self.check_writable(page).ok()?;
        let found = self.table.guess(&self.frames, page)?;
        let on_hit = |frame: &Frame| touch(frame, access.usage);
        let latch = self.frames.lock_at_once(found, page, on_hit)?;
        latch.mark_dirty();
        Some(latch)
    }

    /// Latches `page` for writing and marks it dirty.
    #[inline(never)]
    pub(crate) fn lock(
        &self,
        page: u64,
        contents: Contents,
        access: Access,
    ) -> Result<Exclusive<'_>, Error> {
        self.check_writable(page)?;
        let lock = |id, wait: &mut Wait| self.frames.lock(id, page, wait);
        Ok(match self.latch(page, contents, access, lock)? {
            Latched::Resident(mut latch) => {
                match contents {
                    Contents::Zeros => _ = latch.clear_poison(),
                    _ => check_not_poisoned(latch.frame())?,
                }
                self.frames.count_hits(1);
                touch(latch.frame(), access.usage);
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

    /// Turns a shared latch into the exclusive one, and marks the page dirty.
    pub(crate) fn upgrade<'a>(
        &'a self,
        latch: Shared<'a>,
        access: Access,
    ) -> Result<Exclusive<'a>, (Shared<'a>, Error)> {
        if let Err(error) = self.check_writable(latch.frame().page()) {
            return Err((latch, error));
        }
        let latch = (self.frames).upgrade(latch, &mut Wait::new(access.may_block))?;
        latch.mark_dirty();
        Ok(latch)
    }

    pub(crate) fn pin(&self, page: u64, access: Access) -> Result<Pinned<'_>, Error> {
        let pin = |id, wait: &mut Wait| self.frames.pin(id, page, wait);
        Ok(match self.latch(page, Contents::Existing, access, pin)? {
            Latched::Resident(pinned) => {
                self.frames.count_hits(1);
                touch(pinned.frame(), access.usage);
                pinned
            }
            Latched::Loaded(latch, _) => latch.into_pin(),
        })
    }

    /// Latches `page` for writing if it is poisoned, and removes that mark.
    pub(crate) fn accept_poisoned(&self, page: u64) -> Result<Option<Exclusive<'_>>, Error> {
        let is_poisoned = |&id: &FrameId| self.frames[id].state().is_poisoned();
        let Some(id) = self.find(page).filter(is_poisoned) else {
            return Ok(None);
        };
        let latch = self.frames.lock(id, page, &mut Wait::new(true))?;
        Ok(latch
            .filter(Exclusive::clear_poison)
            .inspect(Exclusive::mark_dirty))
    }

    /// Makes a page of zeros unless `page` exists, and tells whether it did.
    pub(crate) fn create_if_absent(&self, page: u64) -> Result<bool, Error> {
        self.check_writable(page)?;
        let share = |id, wait: &mut Wait| self.frames.share(id, page, wait);
        let latched = self.latch(page, Contents::ExistingOrZeros, Access::BLOCKING, share)?;
        Ok(matches!(latched, Latched::Loaded(_, true)))
    }

    pub(crate) fn prefetch(&self, page: u64) -> Result<(), Error> {
        if let Fault::Vacant(loading) =
            self.fault(page, Need::of(Use::Ahead), &mut Wait::new(true))?
        {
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
        access: Access,
        latch: impl Fn(FrameId, &mut Wait) -> Result<Option<L>, Error>,
    ) -> Result<Latched<'_, L>, Error> {
        let wait = &mut Wait::new(access.may_block);
        let mut found = self.table.guess(&self.frames, page).map(|(id, _)| id);
        loop {
            if let Some(id) = found
                && let Some(latch) = latch(id, wait)?
            {
                return Ok(Latched::Resident(latch));
            }
            found = Some(if access.may_block || contents == Contents::Zeros {
                match self.fault(page, Need::of(access.usage), wait)? {
                    Fault::Resident(id) => id,
                    Fault::Vacant(loading) => {
                        let (latch, zeroed) = self.load(loading, page, contents)?;
                        return Ok(Latched::Loaded(latch, zeroed));
                    }
                }
            } else {
                let shard = self.lock_shard(page);
                self.check_not_barred(&shard, page)?;
                (self.table.find(&self.frames, page)).ok_or(Error::WouldBlock { page })?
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
