//! The pool whose pages are arrays of atomic words.
//!
//! A load takes no latch: it reads the word and then checks that the frame was not refilled. An
//! update holds the frame's shared latch, which keeps out only eviction, truncation and `create`.
//!
//! Progress: while no page is being brought in, evicted, created or truncated, loads of a resident
//! page are wait-free and updates are lock-free. A hit that races with one of those may wait for it.
//! Models: `loom_word_load_against_refill`, `loom_word_update_against_evict`,
//! `loom_word_update_against_write_back`.

use nearside_sync::atomic::Ordering;

use crate::common::common_methods;
use crate::engine::{Access, Contents, Engine};
use crate::memory::Words;
use crate::{Error, PageStore};

/// A pool whose pages are arrays of 64-bit words, each loaded and updated atomically.
///
/// It suits status logs and bitmaps, where many threads change one page at once: they wait neither
/// for each other nor for the page's write-back. It lends no slices. Word `index` is stored
/// little-endian at byte `8 * index` of its page. Loads and updates are sequentially consistent
/// with each other; a write-back copies each word atomically, but not all at one moment.
///
/// The `try_` methods, and dropping the pool, work as they do for [`Pool`](crate::Pool).
///
/// ```
/// use nearside_slru::{MemoryStore, WordPool};
///
/// let pool = WordPool::builder().frames(16).build(MemoryStore::new())?;
/// pool.create_if_absent(0)?;
/// assert_eq!(pool.update(0, 5, |word| Some(word | 0b10))?, Ok(0));
/// assert_eq!(pool.load(0, 5)?, 0b10);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct WordPool<S: PageStore> {
    pub(crate) engine: Engine<S, Words>,
}

impl<S: PageStore> WordPool<S> {
    /// The words in a page.
    #[inline]
    pub fn words_per_page(&self) -> usize {
        self.engine.memory.per_page()
    }

    /// Loads word `index` of `page`, reading the page from the store if need be.
    #[inline]
    pub fn load(&self, page: u64, index: usize) -> Result<u64, Error> {
        self.fetch(page, index, Access::BLOCKING)
    }

    /// Like [`load`](Self::load), if the page is resident.
    #[inline]
    pub fn try_load(&self, page: u64, index: usize) -> Result<u64, Error> {
        self.fetch(page, index, Access::TRY)
    }

    /// Replaces word `index` of `page` with what `change` makes of it, and marks the page dirty.
    ///
    /// As with [`AtomicU64::fetch_update`](std::sync::atomic::AtomicU64::fetch_update), `change`
    /// may run several times, and the inner result is `Ok(previous)` if it returned a new value
    /// and `Err(current)` if it returned `None`. It runs with the page latched: it may use the
    /// pool, but creating or truncating that page is an error.
    #[inline]
    pub fn update(
        &self,
        page: u64,
        index: usize,
        change: impl FnMut(u64) -> Option<u64>,
    ) -> Result<Result<u64, u64>, Error> {
        self.apply(page, index, 0, change, Access::BLOCKING)
    }

    /// Like [`update`](Self::update), and the new value is not written to the store before the
    /// [`before_write`](crate::Builder::before_write) hook has been given `lsn` or more.
    #[inline]
    pub fn update_with_lsn(
        &self,
        page: u64,
        index: usize,
        lsn: u64,
        change: impl FnMut(u64) -> Option<u64>,
    ) -> Result<Result<u64, u64>, Error> {
        self.apply(page, index, lsn, change, Access::BLOCKING)
    }

    /// Like [`update`](Self::update), if the page is resident.
    #[inline]
    pub fn try_update(
        &self,
        page: u64,
        index: usize,
        change: impl FnMut(u64) -> Option<u64>,
    ) -> Result<Result<u64, u64>, Error> {
        self.apply(page, index, 0, change, Access::TRY)
    }

    /// Like [`update_with_lsn`](Self::update_with_lsn), if the page is resident.
    #[inline]
    pub fn try_update_with_lsn(
        &self,
        page: u64,
        index: usize,
        lsn: u64,
        change: impl FnMut(u64) -> Option<u64>,
    ) -> Result<Result<u64, u64>, Error> {
        self.apply(page, index, lsn, change, Access::TRY)
    }

    /// Makes `page` a page of zeros, whatever it held, and marks it dirty. The store is not read.
    pub fn create(&self, page: u64) -> Result<(), Error> {
        self.engine
            .lock(page, Contents::Zeros, Access::BLOCKING)
            .map(drop)
    }

    /// Like [`create`](Self::create), if nobody is updating the page and no other must be written
    /// to make room for it.
    pub fn try_create(&self, page: u64) -> Result<(), Error> {
        self.engine
            .lock(page, Contents::Zeros, Access::TRY)
            .map(drop)
    }

    #[inline]
    fn check_index(&self, page: u64, index: usize) -> Result<(), Error> {
        match self.words_per_page() {
            words if index >= words => Err(Error::WordOutOfBounds { page, index, words }),
            _ => Ok(()),
        }
    }

    #[inline]
    fn fetch(&self, page: u64, index: usize, access: Access) -> Result<u64, Error> {
        self.check_index(page, index)?;
        // ORDERING: SeqCst pairs with the swap in `apply`.
        let load = |id| self.engine.memory.word(id, index).load(Ordering::SeqCst);
        match self.engine.peek(page, load) {
            Some(word) => Ok(word),
            None => {
                let latch = self.engine.share_slowly(page, access)?;
                Ok(load(latch.id()))
            }
        }
    }

    #[inline]
    fn apply(
        &self,
        page: u64,
        index: usize,
        lsn: u64,
        mut change: impl FnMut(u64) -> Option<u64>,
        access: Access,
    ) -> Result<Result<u64, u64>, Error> {
        self.check_index(page, index)?;
        self.engine.check_writable(page)?;
        let latch = self.engine.share(page, access, false)?;
        let word = self.engine.memory.word(latch.id(), index);
        // ORDERING: SeqCst pairs with the loads in `fetch` and in `Words::copy_out`, which then
        // see the log position, and orders the swap before the check in `mark_dirty`.
        // UNCAUGHT(failure): it puts a refused update in the single order. Under loom the latch's
        // read-modify-writes do that too, since they always see the newest value.
        let result = word.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |old| {
            change(old).inspect(|_| latch.begin_update(lsn))
        });
        if result.is_ok() {
            latch.mark_dirty(lsn);
        }
        Ok(result)
    }
}

common_methods!(WordPool);
