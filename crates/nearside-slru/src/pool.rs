//! The pool that lends pages as bytes.

use crate::common::common_methods;
use crate::engine::{Access, Contents, Engine};
use crate::guard::copy;
use crate::memory::Bytes;
use crate::{Error, Once, PageMut, PagePin, PageRef, PageStore, PageVersion};

/// A fixed number of frames that cache the pages of a [`PageStore`].
///
/// Each page has a reader-writer latch, held by its guards. As with any locks, threads that hold
/// several guards must take them in one order; a wait that outlasts the
/// [`guard_timeout`](crate::Builder::guard_timeout) is an error. A thread may hold many
/// shared guards on one page, and only its first waits for writers.
///
/// The `try_` methods never do I/O or sleep until a guard is dropped. They fail with
/// [`Error::WouldBlock`] instead, so async code can take hits inline and send the rest to a
/// blocking thread.
///
/// Dropping the pool takes a last [`checkpoint`](Self::checkpoint), even during a panic, and
/// ignores its errors. [`close`](Self::close) reports them. A forked child's drop writes nothing.
///
/// ```
/// use nearside_slru::{MemoryStore, Pool};
///
/// let pool = Pool::builder().frames(4).page_size(512).build(MemoryStore::new())?;
/// for page in 0..10 {
///     pool.create(page)?[0] = page as u8;
/// }
/// pool.write(3)?[0] += 100;
/// assert_eq!(pool.read(3)?[0], 103);
/// assert!(pool.read(10).is_err_and(|error| error.is_not_found()));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// Any call that may read a page fails if the store cannot read it, if it is truncated or
/// poisoned, if no frame can be freed for it, or if a conflicting guard is not dropped in time. A call that
/// changes a page also fails if the store would never accept it. See [`Error`].
pub struct Pool<S: PageStore> {
    pub(crate) engine: Engine<S, Bytes>,
}

impl<S: PageStore> Pool<S> {
    /// Gives shared access to `page`, reading it from the store if need be.
    #[inline]
    pub fn read(&self, page: u64) -> Result<PageRef<'_>, Error> {
        PageRef::new(&self.engine, page, Access::BLOCKING)
    }

    /// Like [`read`](Self::read), if the page is resident and no writer has it.
    #[inline]
    pub fn try_read(&self, page: u64) -> Result<PageRef<'_>, Error> {
        PageRef::new(&self.engine, page, Access::TRY)
    }

    /// Fills `buf` from `page`, starting at `offset`. The copy is consistent: it has all of a
    /// [`PageMut`]'s changes or none.
    ///
    /// Once a page has been read some tens of times since it last changed or came in, this writes
    /// no cache line that another CPU uses.
    ///
    /// ```
    /// use nearside_slru::{MemoryStore, Pool};
    ///
    /// let pool = Pool::builder().build(MemoryStore::new())?;
    /// pool.create(7)?[..5].copy_from_slice(b"hello");
    /// let mut bytes = [0; 4];
    /// match pool.try_read_at(7, 1, &mut bytes) {
    ///     // In async code, make this call in `spawn_blocking` or its like.
    ///     Err(error) if error.is_would_block() => pool.read_at(7, 1, &mut bytes)?,
    ///     result => result?,
    /// }
    /// assert_eq!(&bytes, b"ello");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn read_at(&self, page: u64, offset: usize, buf: &mut [u8]) -> Result<(), Error> {
        copy(&self.engine, page, offset, buf, Access::BLOCKING)
    }

    /// Like [`read_at`](Self::read_at), if the page is resident and no writer has it.
    #[inline]
    pub fn try_read_at(&self, page: u64, offset: usize, buf: &mut [u8]) -> Result<(), Error> {
        copy(&self.engine, page, offset, buf, Access::TRY)
    }

    /// Gives exclusive access to `page`, reading it from the store if need be, and marks it dirty.
    #[inline]
    pub fn write(&self, page: u64) -> Result<PageMut<'_>, Error> {
        PageMut::new(&self.engine, page, Contents::Existing, Access::BLOCKING)
    }

    /// Like [`write`](Self::write), if the page is resident and nobody has it.
    #[inline]
    pub fn try_write(&self, page: u64) -> Result<PageMut<'_>, Error> {
        PageMut::new(&self.engine, page, Contents::Existing, Access::TRY)
    }

    /// Gives exclusive access to `page`, zeroed whatever it held, and marks it dirty. The store is
    /// not read.
    pub fn create(&self, page: u64) -> Result<PageMut<'_>, Error> {
        PageMut::new(&self.engine, page, Contents::Zeros, Access::BLOCKING)
    }

    /// Like [`create`](Self::create), if nobody has the page and no other must be written to make
    /// room for it.
    pub fn try_create(&self, page: u64) -> Result<PageMut<'_>, Error> {
        PageMut::new(&self.engine, page, Contents::Zeros, Access::TRY)
    }

    /// The same ways in, with the hint that the pages are used once.
    #[inline]
    pub fn once(&self) -> Once<'_, S> {
        Once(&self.engine)
    }

    /// Keeps `page` in its frame until the pin is dropped, reading it from the store if need be.
    /// It waits for no guard.
    pub fn pin(&self, page: u64) -> Result<PagePin<'_, S>, Error> {
        let pinned = self.engine.pin(page, Access::BLOCKING)?;
        Ok(PagePin::new(&self.engine, pinned))
    }

    /// Like [`pin`](Self::pin), if the page is resident.
    pub fn try_pin(&self, page: u64) -> Result<PagePin<'_, S>, Error> {
        let pinned = self.engine.pin(page, Access::TRY)?;
        Ok(PagePin::new(&self.engine, pinned))
    }

    /// Turns a shared guard into an exclusive one, once the page's other readers have left. No
    /// writer comes between, so what was read still holds.
    ///
    /// ```
    /// use nearside_slru::{MemoryStore, Pool};
    ///
    /// let pool = Pool::builder().build(MemoryStore::new())?;
    /// pool.create(7)?;
    /// let page = pool.read(7)?;
    /// if page[0] == 0 {
    ///     pool.upgrade(page)?[0] = 1;
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// The guard is dropped. Two upgrades of one page would wait for each other, so the second is
    /// [`Error::UpgradeConflict`]: call [`write`](Self::write), and look at the page again.
    ///
    /// # Panics
    /// If the guard is of another pool.
    pub fn upgrade<'a>(&'a self, guard: PageRef<'a>) -> Result<PageMut<'a>, Error> {
        let upgraded = guard.upgrade(&self.engine, Access::BLOCKING);
        upgraded.map_err(|(_, error)| error)
    }

    /// Like [`upgrade`](Self::upgrade), if this is the page's only guard and the page can be
    /// changed. Otherwise it gives the guard back.
    pub fn try_upgrade<'a>(&'a self, guard: PageRef<'a>) -> Result<PageMut<'a>, PageRef<'a>> {
        let upgraded = guard.upgrade(&self.engine, Access::TRY);
        upgraded.map_err(|(guard, _)| guard)
    }

    /// Whether the page that had `version` still has it: nobody has taken a [`PageMut`] on it
    /// since, and it has not left the pool. This is one load, and takes no latch.
    pub fn is_current(&self, version: PageVersion) -> bool {
        version.is_current(&self.engine)
    }

    /// Gives exclusive access to a poisoned page, to repair or to accept as it is, and ends the
    /// poison. It returns `None` if the page is not poisoned.
    ///
    /// A page is *poisoned* when a panic drops its [`PageMut`]. It may be half changed, so it stays
    /// in its frame and is not written: using it, and every checkpoint, is [`Error::Poisoned`].
    /// [`create`](Self::create) also ends that, and so does [`discard`](Self::discard), which goes
    /// back to what the store has.
    pub fn accept_poisoned(&self, page: u64) -> Result<Option<PageMut<'_>>, Error> {
        PageMut::of_poisoned(&self.engine, page)
    }
}

common_methods!(Pool);
