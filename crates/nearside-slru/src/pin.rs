//! Keeping a page in its frame without latching it.

use std::fmt;

use crate::engine::Engine;
use crate::frames::Pinned;
use crate::memory::Bytes;
use crate::{Error, Once, PageMut, PageRef, PageStore};

/// Keeps a page in its frame, and keeps out no reader or writer. It comes from
/// [`Pool::pin`](crate::Pool::pin).
///
/// A cursor holds one between its steps, and latches the page only during each: that never needs
/// I/O. [`PageVersion`](crate::PageVersion) tells whether the page has changed meanwhile.
///
/// ```
/// use nearside_slru::{MemoryStore, Pool};
///
/// let pool = Pool::builder().build(MemoryStore::new())?;
/// pool.create(7)?[0] = 1;
///
/// let cursor = pool.pin(7)?;
/// let seen = cursor.read()?.version();
/// assert!(pool.is_current(seen));
///
/// pool.write(7)?[0] = 2; // The pin is not in the way.
/// assert_ne!(cursor.read()?.version(), seen);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct PagePin<'a, S: PageStore> {
    pool: Once<'a, S>,
    pinned: Pinned<'a>,
}

impl<'a, S: PageStore> PagePin<'a, S> {
    pub(crate) fn new(engine: &'a Engine<S, Bytes>, pinned: Pinned<'a>) -> Self {
        let pool = Once(engine);
        Self { pool, pinned }
    }

    /// The page's number.
    pub fn page(&self) -> u64 {
        self.pinned.frame().page()
    }

    /// Gives shared access to the page. This counts as no further use of it.
    pub fn read(&self) -> Result<PageRef<'a>, Error> {
        self.pool.read(self.page())
    }

    /// Gives exclusive access to the page, and marks it dirty. This counts as no further use of it.
    pub fn write(&self) -> Result<PageMut<'a>, Error> {
        self.pool.write(self.page())
    }
}

impl<S: PageStore> fmt::Debug for PagePin<'_, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("PagePin").field(&self.page()).finish()
    }
}
