//! What the log's pool reads from and writes to.

use std::io;
use std::ops::RangeInclusive;
use std::sync::Arc;

use nearside_slru::PageStore;
use nearside_sync::Mutex;

use super::trees::Trees;
use crate::disk::Disk;

pub(super) enum Backing {
    /// The log is in memory or read-only.
    Plain(Box<dyn PageStore>),
    Disk(Arc<Disk>),
}

/// The pages, behind the rules that the journal goes first and that a forked child writes nothing.
pub(super) struct Store {
    pub(super) backing: Backing,
    pub(super) trees: Trees,
}

impl Store {
    pub(super) fn disk(&self) -> Option<&Disk> {
        match &self.backing {
            Backing::Plain(_) => None,
            Backing::Disk(disk) => Some(disk),
        }
    }

    fn to_read(&self) -> &dyn PageStore {
        match &self.backing {
            Backing::Plain(pages) => pages,
            Backing::Disk(disk) => &disk.pages,
        }
    }

    fn to_change(&self) -> io::Result<&dyn PageStore> {
        self.disk().map_or(Ok(()), Disk::check_process)?;
        Ok(self.to_read())
    }
}

impl PageStore for Store {
    fn read(&self, page: u64, buf: &mut [u8]) -> io::Result<()> {
        self.to_read().read(page, buf)
    }

    fn write(&self, page: u64, buf: &[u8]) -> io::Result<()> {
        let pages = self.to_change()?;
        self.trees.save()?;
        pages.write(page, buf)
    }

    fn write_pages(&self, first: u64, bufs: &[&[u8]]) -> io::Result<usize> {
        let pages = self.to_change()?;
        self.trees.save()?;
        pages.write_pages(first, bufs)
    }

    fn submit(&self) -> io::Result<()> {
        self.to_change()?.submit()
    }

    fn attach(&self, page_size: usize) -> io::Result<()> {
        self.to_read().attach(page_size)
    }

    fn check_truncate(&self, cutoff: u64) -> io::Result<()> {
        self.to_change()?.check_truncate(cutoff)
    }

    fn sync(&self) -> io::Result<()> {
        self.to_change()?.sync()
    }

    fn truncate(&self, cutoff: u64) -> io::Result<()> {
        self.to_change()?.truncate(cutoff)
    }
}

/// A store of the user's, whose panics become errors.
pub(super) struct Contained {
    store: Box<dyn PageStore>,
    /// It may forget the writes that a failed sync covered, and report that only once.
    failed_sync: Mutex<Option<String>>,
}

impl Contained {
    pub(super) fn new(store: Box<dyn PageStore>) -> Self {
        let failed_sync = Mutex::new(None);
        Self { store, failed_sync }
    }
}

/// Runs the user's code. Unwinding could leave a commit decided in the log and aborted in memory,
/// or those who share its sync waiting for ever.
pub(super) fn contain<T>(what: &str, call: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    let mut result = None;
    nearside_sync::contain(|| result = Some(call()));
    result.unwrap_or_else(|| Err(io::Error::other(format!("{what} panicked"))))
}

impl PageStore for Contained {
    fn read(&self, page: u64, buf: &mut [u8]) -> io::Result<()> {
        contain("the store", || self.store.read(page, buf))
    }

    fn write(&self, page: u64, buf: &[u8]) -> io::Result<()> {
        contain("the store", || self.store.write(page, buf))
    }

    fn sync(&self) -> io::Result<()> {
        let mut failed = self.failed_sync.lock();
        if let Some(cause) = &*failed {
            return Err(io::Error::other(format!("an earlier sync failed: {cause}")));
        }
        let synced = contain("the store", || self.store.sync());
        synced.inspect_err(|error| *failed = Some(error.to_string()))
    }

    fn write_pages(&self, first: u64, bufs: &[&[u8]]) -> io::Result<usize> {
        contain("the store", || self.store.write_pages(first, bufs))
    }

    fn submit(&self) -> io::Result<()> {
        contain("the store", || self.store.submit())
    }

    fn attach(&self, page_size: usize) -> io::Result<()> {
        contain("the store", || self.store.attach(page_size))
    }

    fn check_truncate(&self, cutoff: u64) -> io::Result<()> {
        contain("the store", || self.store.check_truncate(cutoff))
    }

    fn truncate(&self, cutoff: u64) -> io::Result<()> {
        contain("the store", || self.store.truncate(cutoff))
    }

    fn pages(&self, page_size: usize) -> io::Result<Vec<RangeInclusive<u64>>> {
        contain("the store", || self.store.pages(page_size))
    }
}
