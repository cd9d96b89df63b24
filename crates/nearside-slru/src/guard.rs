//! Guards that lend a page's bytes.

use std::fmt;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::thread::panicking;

use crate::engine::{Access, Contents, Engine};
use crate::frames::{Exclusive, Frame, FrameId, Shared};
use crate::memory::Bytes;
use crate::{Error, PageStore, model_has_failed};

/// Which contents a page had, from [`PageRef::version`]. See
/// [`Pool::is_current`](crate::Pool::is_current).
///
/// Two equal versions from one pool are of the same page, with the same bytes. A page gets a new
/// version with each [`PageMut`], and each time that it is read from the store.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PageVersion {
    /// Tells pools apart.
    address: usize,
    id: FrameId,
    number: u64,
}

impl PageVersion {
    fn of(id: FrameId, frame: &Frame) -> Self {
        Self {
            address: std::ptr::from_ref(frame).addr(),
            id,
            number: frame.version(),
        }
    }

    pub(crate) fn is_current<S: PageStore>(self, engine: &Engine<S, Bytes>) -> bool {
        (engine.frames.get(self.id)).is_some_and(|frame| Self::of(self.id, frame) == self)
    }
}

/// Shared access to a page, which stays in its frame, unchanged, until the guard is dropped.
///
/// The guard counts as held by the thread that took it: that thread gets further shared guards on
/// the page without waiting for writers, and [`Error::Deadlock`] if it asks to write the page.
/// Call [`detach`](Self::detach) before you send a guard to another thread.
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
        access: Access,
    ) -> Result<Self, Error> {
        Ok(Self::of(engine, engine.share(page, access, true)?))
    }

    /// A guard under which none of the user's code will run.
    #[inline(always)]
    fn brief<S: PageStore>(
        engine: &'a Engine<S, Bytes>,
        page: u64,
        access: Access,
    ) -> Result<Self, Error> {
        Ok(Self::of(engine, engine.share(page, access, false)?))
    }

    /// The latch must be one of `engine`'s.
    #[inline(always)]
    fn of<S: PageStore>(engine: &'a Engine<S, Bytes>, latch: Shared<'a>) -> Self {
        // Without a destructor to run on unwinding, the latch stays in registers.
        let latch = ManuallyDrop::new(latch);
        let bytes = engine.memory.frame(latch.id());
        let latch = ManuallyDrop::into_inner(latch).reassembled();
        Self { latch, bytes }
    }

    pub(crate) fn upgrade<S: PageStore>(
        self,
        engine: &'a Engine<S, Bytes>,
        access: Access,
    ) -> Result<PageMut<'a>, (Self, Error)> {
        let Self { latch, bytes } = self;
        let is_ours = |frame: &Frame| std::ptr::eq(frame, latch.frame());
        let is_ours = engine.frames.get(latch.id()).is_some_and(is_ours);
        assert!(is_ours, "the guard is of another pool");
        match engine.upgrade(latch, access) {
            Ok(latch) => Ok(PageMut::of(latch, bytes)),
            Err((mut latch, error)) => {
                latch.attach(&engine.frames);
                Err((Self { latch, bytes }, error))
            }
        }
    }

    /// Makes the guard no thread's own, so that the thread that took it waits for it like any
    /// other. Without this, a guard that was sent away still makes that thread's `write` of the
    /// page an [`Error::Deadlock`].
    #[must_use]
    pub fn detach(mut self) -> Self {
        self.latch.detach();
        self
    }

    /// The version of the page's contents.
    pub fn version(&self) -> PageVersion {
        PageVersion::of(self.latch.id(), self.latch.frame())
    }

    /// The page's number.
    pub fn page(&self) -> u64 {
        self.latch.frame().page()
    }
}

/// Fills `buf` from `page`, starting at `offset`.
#[inline(always)]
pub(crate) fn copy<S: PageStore>(
    engine: &Engine<S, Bytes>,
    page: u64,
    offset: usize,
    buf: &mut [u8],
    access: Access,
) -> Result<(), Error> {
    let (len, page_size) = (buf.len(), engine.page_size);
    if len > page_size || offset > page_size - len {
        return Err(Error::OutOfBounds {
            page,
            offset,
            len,
            page_size,
        });
    }
    let bytes = PageRef::brief(engine, page, access)?;
    buf.copy_from_slice(&bytes[offset..][..len]);
    Ok(())
}

impl Deref for PageRef<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes are those of the latched frame, in a pool borrowed for as long as the
        // guard lives, and nobody writes them while the latch is held.
        unsafe { self.bytes.as_ref() }
    }
}

/// Exclusive access to a page, which counts as changed.
///
/// If a panic drops the guard, the page may be half changed, and is *poisoned*: see
/// [`Pool::accept_poisoned`](crate::Pool::accept_poisoned).
///
/// The guard stays on its thread, which lets the pool answer that thread's other calls on the
/// page with [`Error::Deadlock`] instead of hanging.
pub struct PageMut<'a> {
    latch: Writing<'a>,
    bytes: NonNull<[u8]>,
}

/// The exclusive latch of a user, who may panic.
struct Writing<'a> {
    latch: Exclusive<'a>,
    /// Whether it was taken during a panic, which then did not interrupt the change.
    began_panicking: bool,
}

impl Drop for Writing<'_> {
    #[inline]
    fn drop(&mut self) {
        if panicking() && !self.began_panicking && !model_has_failed() {
            self.latch.poison();
        }
    }
}

impl<'a> Writing<'a> {
    fn into_latch(self) -> Exclusive<'a> {
        // SAFETY: `self` is never dropped or used again, so the latch has one owner.
        unsafe { std::ptr::read(&ManuallyDrop::new(self).latch) }
    }
}

impl<'a> Deref for Writing<'a> {
    type Target = Exclusive<'a>;

    #[inline]
    fn deref(&self) -> &Exclusive<'a> {
        &self.latch
    }
}

// SAFETY: a shared guard lends only `&[u8]`.
unsafe impl Sync for PageMut<'_> {}

impl<'a> PageMut<'a> {
    #[inline(always)]
    pub(crate) fn new<S: PageStore>(
        engine: &'a Engine<S, Bytes>,
        page: u64,
        contents: Contents,
        access: Access,
    ) -> Result<Self, Error> {
        let began_panicking = panicking();
        let is_plain = contents == Contents::Existing;
        let latch = match is_plain
            .then(|| engine.lock_at_once(page, access))
            .flatten()
        {
            Some(latch) => latch.reassembled(),
            None => engine.lock(page, contents, access)?.reassembled(),
        };
        // Without a destructor to run on unwinding, the latch stays in registers.
        let latch = ManuallyDrop::new(latch);
        let bytes = engine.memory.frame(latch.id());
        let latch = Writing {
            latch: ManuallyDrop::into_inner(latch).reassembled(),
            began_panicking,
        };
        Ok(Self { latch, bytes })
    }

    pub(crate) fn of_poisoned<S: PageStore>(
        engine: &'a Engine<S, Bytes>,
        page: u64,
    ) -> Result<Option<Self>, Error> {
        Ok(engine.accept_poisoned(page)?.map(|latch| {
            let bytes = engine.memory.frame(latch.id());
            Self::of(latch, bytes)
        }))
    }

    /// `bytes` must be those of the latch's frame.
    #[inline]
    fn of(latch: Exclusive<'a>, bytes: NonNull<[u8]>) -> Self {
        let latch = Writing {
            latch,
            began_panicking: panicking(),
        };
        Self { latch, bytes }
    }

    /// The page's number.
    pub fn page(&self) -> u64 {
        self.latch.frame().page()
    }

    /// The version that the page will have when this guard is dropped.
    pub fn version(&self) -> PageVersion {
        PageVersion::of(self.latch.id(), self.latch.frame())
    }

    /// Records that the log must be flushed to `lsn` before this change is written. The
    /// [`before_write`](crate::Builder::before_write) hook gets the highest position set, and
    /// a [`Checkpoint`](crate::Checkpoint) tells the lowest that is still dirty. Position 0 stands
    /// for none. It is not stored in the page.
    pub fn set_lsn(&mut self, lsn: u64) {
        self.latch.set_lsn(lsn);
    }

    /// Turns the guard into a shared one, without letting another writer in.
    pub fn downgrade(self) -> PageRef<'a> {
        PageRef {
            latch: self.latch.into_latch().downgrade_attached(),
            bytes: self.bytes,
        }
    }
}

impl Deref for PageMut<'_> {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes are those of the latched frame, in a pool borrowed for as long as the
        // guard lives, and only this guard can reach them.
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
