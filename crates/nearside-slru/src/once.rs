//! The hint that pages are used once.

use std::fmt;

use crate::engine::{Access, Contents, Engine};
use crate::guard::copy;
use crate::memory::Bytes;
use crate::{Error, PageMut, PageRef, PageStore};

/// A pool's ways into a page, for pages that are not expected to be used again: those of a large
/// scan, a bulk load or a backup. It comes from [`Pool::once`](crate::Pool::once).
///
/// These calls do not count as uses. A page that they bring in stays for a short while only, unless
/// an ordinary call uses it, and its eviction is not remembered. So any number of such scans, however
/// far apart, leave the other pages where they are.
///
/// ```
/// use nearside_slru::{MemoryStore, Pool};
///
/// let pool = Pool::builder().frames(100).build(MemoryStore::new())?;
/// pool.create(0)?[0] = 1;
/// for page in 1000..2000 {
///     pool.once().create(page)?.fill(7);
/// }
/// assert!(pool.is_resident(0));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Once<'a, S: PageStore>(pub(crate) &'a Engine<S, Bytes>);

impl<'a, S: PageStore> Once<'a, S> {
    /// As [`Pool::read`](crate::Pool::read).
    #[inline]
    pub fn read(self, page: u64) -> Result<PageRef<'a>, Error> {
        PageRef::new(self.0, page, Access::BLOCKING.once())
    }

    /// As [`Pool::try_read`](crate::Pool::try_read).
    #[inline]
    pub fn try_read(self, page: u64) -> Result<PageRef<'a>, Error> {
        PageRef::new(self.0, page, Access::TRY.once())
    }

    /// As [`Pool::read_at`](crate::Pool::read_at).
    #[inline]
    pub fn read_at(self, page: u64, offset: usize, buf: &mut [u8]) -> Result<(), Error> {
        copy(self.0, page, offset, buf, Access::BLOCKING.once())
    }

    /// As [`Pool::try_read_at`](crate::Pool::try_read_at).
    #[inline]
    pub fn try_read_at(self, page: u64, offset: usize, buf: &mut [u8]) -> Result<(), Error> {
        copy(self.0, page, offset, buf, Access::TRY.once())
    }

    /// As [`Pool::write`](crate::Pool::write).
    #[inline]
    pub fn write(self, page: u64) -> Result<PageMut<'a>, Error> {
        PageMut::new(self.0, page, Contents::Existing, Access::BLOCKING.once())
    }

    /// As [`Pool::try_write`](crate::Pool::try_write).
    #[inline]
    pub fn try_write(self, page: u64) -> Result<PageMut<'a>, Error> {
        PageMut::new(self.0, page, Contents::Existing, Access::TRY.once())
    }

    /// As [`Pool::create`](crate::Pool::create).
    pub fn create(self, page: u64) -> Result<PageMut<'a>, Error> {
        PageMut::new(self.0, page, Contents::Zeros, Access::BLOCKING.once())
    }

    /// As [`Pool::try_create`](crate::Pool::try_create).
    pub fn try_create(self, page: u64) -> Result<PageMut<'a>, Error> {
        PageMut::new(self.0, page, Contents::Zeros, Access::TRY.once())
    }
}

impl<S: PageStore> Clone for Once<'_, S> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<S: PageStore> Copy for Once<'_, S> {}

impl<S: PageStore> fmt::Debug for Once<'_, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Once").finish_non_exhaustive()
    }
}
