//! The pool that lends pages as bytes.

use crate::common::common_methods;
use crate::engine::{Contents, Engine};
use crate::memory::Bytes;
use crate::{Error, PageMut, PageRef, PageStore};

/// A fixed number of frames that cache the pages of a [`PageStore`].
///
/// Each page has a reader-writer latch, held by its guards. As with any locks, threads that hold
/// several guards must take them in one order; a wait that outlasts the
/// [`guard_timeout`](crate::Builder::guard_timeout) is an error. A thread may hold any number of
/// shared guards on one page.
///
/// The `try_` methods never do I/O or sleep until a guard is dropped. They fail with
/// [`Error::WouldBlock`] instead, so async code can take hits inline and send the rest to a
/// blocking thread.
///
/// Dropping the pool takes a last [`checkpoint`](Self::checkpoint), unless the thread is
/// panicking, and ignores its errors. [`close`](Self::close) reports them.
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
/// Any call that may read a page fails if the store cannot read it, if it has been truncated, if
/// no frame can be freed for it, or if a conflicting guard is not dropped in time. A call that
/// changes a page also fails if the store would never accept it. See [`Error`].
pub struct Pool<S: PageStore> {
    pub(crate) engine: Engine<S, Bytes>,
}

impl<S: PageStore> Pool<S> {
    /// Gives shared access to `page`, reading it from the store if need be.
    #[inline]
    pub fn read(&self, page: u64) -> Result<PageRef<'_>, Error> {
        PageRef::new(&self.engine, page, true)
    }

    /// Like [`read`](Self::read), if the page is resident and no writer has it.
    #[inline]
    pub fn try_read(&self, page: u64) -> Result<PageRef<'_>, Error> {
        PageRef::new(&self.engine, page, false)
    }

    /// Fills `buf` from `page`, starting at `offset`. The copy is consistent: it has all of a
    /// [`PageMut`]'s changes or none.
    ///
    /// Once a page has been read some tens of times since it last changed or came in, this writes
    /// no cache line that another CPU uses.
    #[inline]
    pub fn read_at(&self, page: u64, offset: usize, buf: &mut [u8]) -> Result<(), Error> {
        self.copy(page, offset, buf, true)
    }

    /// Like [`read_at`](Self::read_at), if the page is resident and no writer has it.
    #[inline]
    pub fn try_read_at(&self, page: u64, offset: usize, buf: &mut [u8]) -> Result<(), Error> {
        self.copy(page, offset, buf, false)
    }

    /// Gives exclusive access to `page`, reading it from the store if need be, and marks it dirty.
    #[inline]
    pub fn write(&self, page: u64) -> Result<PageMut<'_>, Error> {
        PageMut::new(&self.engine, page, Contents::Existing, true)
    }

    /// Like [`write`](Self::write), if the page is resident and nobody has it.
    #[inline]
    pub fn try_write(&self, page: u64) -> Result<PageMut<'_>, Error> {
        PageMut::new(&self.engine, page, Contents::Existing, false)
    }

    /// Gives exclusive access to `page`, zeroed whatever it held, and marks it dirty. The store is
    /// not read.
    pub fn create(&self, page: u64) -> Result<PageMut<'_>, Error> {
        PageMut::new(&self.engine, page, Contents::Zeros, true)
    }

    /// Like [`create`](Self::create), if nobody has the page and no other must be written to make
    /// room for it.
    pub fn try_create(&self, page: u64) -> Result<PageMut<'_>, Error> {
        PageMut::new(&self.engine, page, Contents::Zeros, false)
    }

    #[inline(always)]
    fn copy(&self, page: u64, offset: usize, buf: &mut [u8], may_block: bool) -> Result<(), Error> {
        let (len, page_size) = (buf.len(), self.engine.page_size);
        if len > page_size || offset > page_size - len {
            return Err(Error::OutOfBounds {
                page,
                offset,
                len,
                page_size,
            });
        }
        let bytes = PageRef::new(&self.engine, page, may_block)?;
        buf.copy_from_slice(&bytes[offset..][..len]);
        Ok(())
    }
}

common_methods!(Pool);
