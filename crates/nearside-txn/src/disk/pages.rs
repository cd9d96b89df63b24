//! The pages of a log on disk, kept so that no crash leaves one unreadable.
//!
//! A page is written as soon as it is made, so that a checkpoint needs no more space. The store
//! below detects a torn page; this layer can always say what it should have been.
//!
//! # Invariants
//! - Announced first: the journal names a page before its first write. If such a page cannot be
//!   read after a crash, it is *unfinished*, and counts as absent.
//! - Image first: from before any later write until the store's next sync, the page has a durable
//!   image, and no older one.
//!
//! Progress: writes and syncs share a mutex, which reads do not take.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::mem;

use nearside_slru::PageStore;
use nearside_sync::{Mutex, RwLock};

use super::images::{Images, SLOTS};
use super::journal::Journal;
use super::record::{Fact, Records};
use crate::error::Error;
use crate::status::PAGE_BYTES;

pub(crate) struct Pages {
    store: Box<dyn PageStore>,
    writer: Mutex<Writer>,
    /// Reads hold it shared, so that none meets a page's first write.
    unfinished: RwLock<BTreeSet<u64>>,
}

struct Writer {
    images: Images,
    slots: [Slot; SLOTS],
    /// A store may forget the writes that a failed sync covered, and report that only once.
    failed_sync: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Slot {
    Unused,
    /// The store has taken the page, so its next sync frees the slot.
    Written(u64),
    /// The write is under way or has failed.
    Unwritten(u64),
}

impl Pages {
    /// Restores the pages from `first` on that a crash has torn. `new` are those that the journal
    /// names.
    pub(super) fn recover(
        store: Box<dyn PageStore>,
        images: Images,
        first: u64,
        new: impl Iterator<Item = u64>,
    ) -> Result<Self, Error> {
        let is_unreadable = |page| page >= first && store.read(page, &mut Page::new().0).is_err();
        for (page, contents) in images.load()? {
            if is_unreadable(page) {
                let mut aligned = Page::new();
                aligned.0.copy_from_slice(&contents);
                store.write(page, &aligned.0).map_err(Error::store)?;
            }
        }
        let pages = Self {
            unfinished: RwLock::new(new.filter(|&page| is_unreadable(page)).collect()),
            writer: Mutex::new(Writer {
                images,
                slots: [Slot::Written(first); SLOTS],
                failed_sync: None,
            }),
            store,
        };
        pages.sync().map_err(Error::store)?;
        Ok(pages)
    }

    /// Writes `pages`, which are absent and ascend, with zeros. Calls must not overlap.
    pub(crate) fn create(&self, pages: &[u64], journal: &Journal) -> Result<(), Error> {
        let mut records = Records::default();
        records.push(Fact::NewPages, pages.iter().copied());
        journal.make_room(records.words())?;
        self.unfinished.write().extend(pages);
        journal.append_for_upkeep(&records)?;
        let zeros = Page::new();
        pages.iter().try_for_each(|page| {
            self.store.write(*page, &zeros.0).map_err(Error::store)?;
            self.unfinished.write().remove(page);
            Ok(())
        })
    }

    /// Adds the record that a checkpoint must keep.
    pub(crate) fn carry(&self, records: &mut Records) {
        records.push(Fact::NewPages, self.unfinished.read().iter().copied());
    }

    /// Overwrites up to [`SLOTS`] pages, with one sync of their images.
    fn overwrite(&self, pages: &[(u64, &[u8])]) -> io::Result<()> {
        let mut writer = self.writer.lock();
        let unused = writer.slots.iter().filter(|&&slot| slot == Slot::Unused);
        let has_image = |&(page, _): &(u64, _)| writer.slots.contains(&Slot::Written(page));
        if unused.count() < pages.len() || pages.iter().any(has_image) {
            writer.sync(&*self.store)?;
        }
        let mut slots = Vec::new();
        for &(page, contents) in pages {
            let find = |wanted| writer.slots.iter().position(|&slot| slot == wanted);
            let slot = (find(Slot::Unwritten(page)).or(find(Slot::Unused))).ok_or_else(|| {
                io::Error::other("too many other pages have failed to be written")
            })?;
            writer.slots[slot] = Slot::Unwritten(page);
            writer.images.write(slot, page, contents)?;
            slots.push(slot);
        }
        writer.images.sync()?;
        for (&(page, contents), slot) in pages.iter().zip(slots) {
            self.store.write(page, contents)?;
            writer.slots[slot] = Slot::Written(page);
        }
        Ok(())
    }
}

impl Writer {
    fn sync(&mut self, store: &dyn PageStore) -> io::Result<()> {
        if let Some(cause) = &self.failed_sync {
            return Err(io::Error::other(format!("an earlier sync failed: {cause}")));
        }
        (store.sync()).inspect_err(|error| self.failed_sync = Some(error.to_string()))?;
        for (at, slot) in self.slots.iter_mut().enumerate() {
            // The sync of the next image covers this too.
            if matches!(slot, Slot::Written(_)) && self.images.clear(at).is_ok() {
                *slot = Slot::Unused;
            }
        }
        Ok(())
    }
}

impl PageStore for Pages {
    fn read(&self, page: u64, buf: &mut [u8]) -> io::Result<()> {
        let unfinished = self.unfinished.read();
        if unfinished.contains(&page) {
            let message = "the page's first write has not finished";
            return Err(io::Error::new(ErrorKind::NotFound, message));
        }
        self.store.read(page, buf)
    }

    fn write(&self, page: u64, buf: &[u8]) -> io::Result<()> {
        self.overwrite(&[(page, buf)])
    }

    fn sync(&self) -> io::Result<()> {
        self.writer.lock().sync(&*self.store)
    }

    fn truncate(&self, cutoff: u64) -> io::Result<()> {
        self.store.truncate(cutoff)?;
        let mut unfinished = self.unfinished.write();
        *unfinished = mem::take(&mut *unfinished).split_off(&cutoff);
        drop(unfinished);
        for slot in &mut self.writer.lock().slots {
            if let Slot::Unwritten(page) = *slot
                && page < cutoff
            {
                *slot = Slot::Written(page);
            }
        }
        Ok(())
    }
}

/// A buffer with the alignment that a pool gives its store.
#[cfg_attr(not(loom), repr(align(4096)))]
pub(super) struct Page(pub(super) [u8; PAGE_BYTES]);

impl Page {
    pub(super) fn new() -> Self {
        Self([0; PAGE_BYTES])
    }
}

/// Whether a store of the user's has been used before.
pub(crate) fn has_pages(store: &dyn PageStore) -> Result<bool, Error> {
    match store.pages(PAGE_BYTES) {
        Err(error) if error.kind() == ErrorKind::Unsupported => {}
        listed => return Ok(!listed.map_err(Error::store)?.is_empty()),
    }
    match store.read(0, &mut Page::new().0) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        read => read.map(|()| true).map_err(Error::store),
    }
}
