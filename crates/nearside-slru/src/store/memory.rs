//! Pages on the heap.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::{fmt, io};

use nearside_sync::RwLock;

use super::{PageStore, merge_ranges};

/// A store that keeps its pages in memory, for tests and for data that need not last.
///
/// It supports truncation, to the exact page, and listing. To use it from one pool after another,
/// give the pools a reference or an `Arc`.
#[derive(Default)]
pub struct MemoryStore {
    pages: RwLock<BTreeMap<u64, Box<[u8]>>>,
}

impl MemoryStore {
    /// Makes a store without pages.
    pub fn new() -> Self {
        Self::default()
    }
}

impl PageStore for MemoryStore {
    fn read(&self, page: u64, buf: &mut [u8]) -> io::Result<()> {
        match self.pages.read().get(&page) {
            Some(stored) if stored.len() == buf.len() => {
                buf.copy_from_slice(stored);
                Ok(())
            }
            Some(stored) => Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                format!("the page has {} bytes, not {}", stored.len(), buf.len()),
            )),
            None => Err(io::Error::new(
                io::ErrorKind::NotFound,
                "the store has no such page",
            )),
        }
    }

    fn write(&self, page: u64, buf: &[u8]) -> io::Result<()> {
        let copy = buf.into();
        let _replaced = self.pages.write().insert(page, copy);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        Ok(())
    }

    fn truncate(&self, cutoff: u64) -> io::Result<()> {
        let mut pages = self.pages.write();
        *pages = pages.split_off(&cutoff);
        Ok(())
    }

    fn pages(&self, _page_size: usize) -> io::Result<Vec<RangeInclusive<u64>>> {
        let pages = self.pages.read().keys().map(|&page| page..=page).collect();
        Ok(merge_ranges(pages))
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MemoryStore")
            .field("pages", &self.pages.read().len())
            .finish()
    }
}
