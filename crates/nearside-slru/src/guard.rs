//! Guards that lend a page's bytes.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use crate::Error;
use crate::PageStore;
use crate::engine::{Contents, Engine};
use crate::frames::{Exclusive, Shared};
use crate::memory::Bytes;

/// Shared access to a page, which stays in its frame, unchanged, until the guard is dropped.
///
/// It may be sent to another thread.
pub struct PageRef<'a> {
    latch: Shared<'a>,
    bytes: NonNull<[u8]>,
}

// SAFETY: the guard is a `&[u8]` and a latch, and any thread may release a shared latch.
unsafe impl Send for PageRef<'_> {}
// SAFETY: a shared guard lends only `&[u8]`.
unsafe impl Sync for PageRef<'_> {}

impl<'a> PageRef<'a> {
    #[inline(always)]
    pub(crate) fn new<S: PageStore>(
        engine: &'a Engine<S, Bytes>,
        page: u64,
        may_block: bool,
    ) -> Result<Self, Error> {
        let latch = engine.share(page, may_block)?;
        // SAFETY: the latch is one of this engine's.
        let bytes = unsafe { engine.memory.frame(latch.id()) };
        Ok(Self { latch, bytes })
    }

    /// The page's number.
    pub fn page(&self) -> u64 {
        self.latch.frame().page()
    }
}

impl Deref for PageRef<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes are those of the latched frame, in a pool borrowed for as long as the
        // guard lives, and nobody writes them while the latch is held (F1, M1).
        unsafe { self.bytes.as_ref() }
    }
}

/// Exclusive access to a page, which counts as changed.
///
/// Whatever the page holds when the guard is dropped will be written, even if a panic drops it.
///
/// The guard stays on its thread, which lets the pool answer that thread's other calls on the
/// page with [`Error::Deadlock`] instead of hanging.
pub struct PageMut<'a> {
    latch: Exclusive<'a>,
    bytes: NonNull<[u8]>,
}

// SAFETY: a shared guard lends only `&[u8]`.
unsafe impl Sync for PageMut<'_> {}

impl<'a> PageMut<'a> {
    #[inline(always)]
    pub(crate) fn new<S: PageStore>(
        engine: &'a Engine<S, Bytes>,
        page: u64,
        contents: Contents,
        may_block: bool,
    ) -> Result<Self, Error> {
        let is_plain = contents == Contents::Existing;
        let latch = match is_plain.then(|| engine.lock_at_once(page)).flatten() {
            Some(latch) => latch,
            None => engine.lock(page, contents, may_block)?,
        };
        // SAFETY: the latch is one of this engine's.
        let bytes = unsafe { engine.memory.frame(latch.id()) };
        Ok(Self { latch, bytes })
    }

    /// The page's number.
    pub fn page(&self) -> u64 {
        self.latch.frame().page()
    }

    /// Records that the log must be flushed to `lsn` before this change is written. The
    /// [`before_write`](crate::Builder::before_write) hook gets the highest position set. The
    /// position is not stored in the page.
    pub fn set_lsn(&mut self, lsn: u64) {
        self.latch.frame().raise_lsn(lsn);
    }

    /// Turns the guard into a shared one, without letting another writer in.
    pub fn downgrade(self) -> PageRef<'a> {
        PageRef {
            latch: self.latch.downgrade(),
            bytes: self.bytes,
        }
    }
}

impl Deref for PageMut<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes are those of the latched frame, in a pool borrowed for as long as the
        // guard lives, and only this guard can reach them (F1, M1).
        unsafe { self.bytes.as_ref() }
    }
}

impl DerefMut for PageMut<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `deref`, and the guard is borrowed mutably.
        unsafe { self.bytes.as_mut() }
    }
}

impl AsRef<[u8]> for PageRef<'_> {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl AsRef<[u8]> for PageMut<'_> {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl AsMut<[u8]> for PageMut<'_> {
    fn as_mut(&mut self) -> &mut [u8] {
        self
    }
}

impl fmt::Debug for PageRef<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PageRef").field(&self.page()).finish()
    }
}

impl fmt::Debug for PageMut<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PageMut").field(&self.page()).finish()
    }
}
