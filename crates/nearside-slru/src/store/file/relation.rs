//! Pages in one growable file for each relation.

use std::fmt;
use std::io::{self, ErrorKind};
use std::ops::RangeInclusive;
use std::path::Path;

use super::core::{FileStore, forward_to_inner};
use super::error::error_at;
use super::files::EVERY_PAGE;
use super::layout::{Layout, Naming};
use super::options::{Options, common_options};
use crate::store::PageStore;

const LAYOUT: Layout = Layout {
    naming: Naming::Relations,
    bits: 32,
};

/// How to open a [`RelationStore`].
#[derive(Clone, Debug)]
#[must_use]
pub struct RelationOptions {
    common: Options,
}

impl RelationOptions {
    common_options!();

    /// Opens the store in `dir`. Unless it is read-only, this creates the directory if need be,
    /// and fails with [`ErrorKind::ResourceBusy`] if another writer has it open.
    pub fn open(self, dir: impl AsRef<Path>) -> io::Result<RelationStore> {
        let found = self.common.look_at(dir.as_ref())?;
        if found.geometry.is_some_and(|it| it.layout != LAYOUT) {
            let problem = "it holds segments, not relations";
            return Err(error_at(dir.as_ref(), ErrorKind::InvalidInput, problem));
        }
        FileStore::open(self.common, found, LAYOUT).map(|inner| RelationStore { inner })
    }
}

/// A store with one growable file for each *relation*: a table, an index, or whatever else is
/// made and dropped as a whole.
///
/// A page's number is its relation and its *block*, which is its place in the file: see
/// [`page`](Self::page). Relation 7 is the file `7.rel`, which appears with its first write.
/// Checksums, crashes, holes and the lock are as in a [`SegmentStore`](crate::SegmentStore).
///
/// ```
/// use nearside_slru::{Pool, RelationStore};
///
/// let dir = tempfile::tempdir()?;
/// let pool = Pool::builder().build(RelationStore::open(&dir)?)?;
/// for block in 0..10 {
///     pool.create(RelationStore::page(7, block))?[0] = 1;
/// }
/// pool.flush(RelationStore::pages_of(7))?;
/// assert_eq!(pool.blocks(7)?, 10);
///
/// pool.remove_relation(7)?;
/// assert!(!dir.path().join("7.rel").exists());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct RelationStore {
    inner: FileStore,
}

impl RelationStore {
    /// Opens `dir` for reading and writing, creating it if need be, with the default
    /// [`options`](Self::options).
    pub fn open(dir: impl AsRef<Path>) -> io::Result<Self> {
        Self::options().open(dir)
    }

    /// Opens `dir`, which must exist, for reading only.
    pub fn open_read_only(dir: impl AsRef<Path>) -> io::Result<Self> {
        Self::options().read_only(true).open(dir)
    }

    /// Starts choosing how to open a store.
    pub fn options() -> RelationOptions {
        RelationOptions {
            common: Options::default(),
        }
    }

    /// The number of a page: `relation` in the high half, and `block` in the low.
    pub const fn page(relation: u32, block: u32) -> u64 {
        (relation as u64) << 32 | block as u64
    }

    /// The relation and the block of `page`.
    pub const fn split(page: u64) -> (u32, u32) {
        ((page >> 32) as u32, page as u32)
    }

    /// Every page number of `relation`.
    pub const fn pages_of(relation: u32) -> RangeInclusive<u64> {
        Self::page(relation, 0)..=Self::page(relation, u32::MAX)
    }

    /// The directory, as an absolute path.
    pub fn dir(&self) -> &Path {
        self.inner.files.directory.path()
    }

    /// The bytes in a page, once the directory or a pool has told.
    pub fn page_size(&self) -> Option<usize> {
        self.inner.page_size()
    }

    /// Whether pages are verified.
    pub fn has_checksums(&self) -> bool {
        self.inner.has_checksums()
    }

    /// The relations that have pages in the store, in order.
    pub fn relations(&self) -> io::Result<Vec<u32>> {
        let pages = (self.inner).pages_near(EVERY_PAGE, self.page_size().unwrap_or(1))?;
        let relations =
            |it: RangeInclusive<u64>| Self::split(*it.start()).0..=Self::split(*it.end()).0;
        Ok(pages.into_iter().flat_map(relations).collect())
    }

    /// One more than the highest block of `relation` in the store, or 0. A pool may have later
    /// ones, which [`Pool::blocks`](crate::Pool::blocks) counts too.
    pub fn blocks(&self, relation: u32) -> io::Result<u64> {
        let size = self.page_size();
        let pages = (self.inner).pages_near(Self::pages_of(relation), size.unwrap_or(1))?;
        match pages.last() {
            Some(_) if size.is_none() => Err(self.inner.unknown_page_size()),
            last => Ok(last.map_or(0, |it| u64::from(Self::split(*it.end()).1) + 1)),
        }
    }

    /// Durably removes the blocks of `relation` from `blocks` on, and its file if that is 0.
    ///
    /// A pool over this store must have [discarded](crate::Pool::discard) them, as
    /// [`Pool::truncate_relation`](crate::Pool::truncate_relation) does.
    pub fn truncate_relation(&self, relation: u32, blocks: u32) -> io::Result<()> {
        (self.inner).remove(Self::page(relation, blocks)..=Self::page(relation, u32::MAX))
    }

    /// Durably removes `relation`, if it exists. It needs no room on the disk.
    ///
    /// A pool over this store must have [discarded](crate::Pool::discard) its pages, as
    /// [`Pool::remove_relation`](crate::Pool::remove_relation) does.
    pub fn remove_relation(&self, relation: u32) -> io::Result<()> {
        self.truncate_relation(relation, 0)
    }
}

impl PageStore for RelationStore {
    forward_to_inner!();
}

impl fmt::Debug for RelationStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RelationStore")
            .field("dir", &self.dir())
            .field("read_only", &self.inner.options.read_only)
            .finish_non_exhaustive()
    }
}
