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

use super::images::{Images, PLACES};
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
    places: [Place; PLACES],
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Unused,
    /// The store has taken the page, so its next sync frees the place.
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
        store.attach(PAGE_BYTES).map_err(Error::store)?;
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
                places: [Place::Written(first); PLACES],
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
        let contents = Vec::from_iter(pages.iter().map(|&page| (page, &zeros.0[..])));
        self.write_together(&contents).map_err(Error::store)?;
        self.unfinished
            .write()
            .retain(|it| pages.binary_search(it).is_err());
        Ok(())
    }

    /// Writes `pages`, and leaves none of them held back in the store.
    fn write_together(&self, pages: &[(u64, &[u8])]) -> io::Result<()> {
        let hand_over =
            |&(page, contents): &(u64, &[u8])| self.store.write_pages(page, &[contents]).map(drop);
        if pages
            .iter()
            .try_for_each(hand_over)
            .and_then(|()| self.store.submit())
            .is_ok()
        {
            return Ok(());
        }
        // Those would fail every later sync, whereas a page whose own write fails is dropped.
        let results = pages
            .iter()
            .map(|&(page, contents)| self.store.write(page, contents));
        results.fold(Ok(()), Result::and)
    }

    /// Adds the record that a checkpoint must keep.
    pub(crate) fn carry(&self, records: &mut Records) {
        records.push(Fact::NewPages, self.unfinished.read().iter().copied());
    }

    /// Overwrites up to [`PLACES`] pages, with one sync of their images.
    fn overwrite(&self, pages: &[(u64, &[u8])]) -> io::Result<()> {
        let mut writer = self.writer.lock();
        let unused = writer
            .places
            .iter()
            .filter(|&&place| place == Place::Unused);
        let has_image = |&(page, _): &(u64, _)| writer.places.contains(&Place::Written(page));
        if unused.count() < pages.len() || pages.iter().any(has_image) {
            writer.sync(&*self.store)?;
        }
        let mut places = Vec::new();
        for &(page, contents) in pages {
            let find = |wanted| writer.places.iter().position(|&place| place == wanted);
            let place =
                (find(Place::Unwritten(page)).or(find(Place::Unused))).ok_or_else(|| {
                    io::Error::other("too many other pages have failed to be written")
                })?;
            writer.places[place] = Place::Unwritten(page);
            writer.images.write(place, page, contents)?;
            places.push(place);
        }
        writer.images.sync()?;
        self.write_together(pages)?;
        for (&(page, _), place) in pages.iter().zip(places) {
            writer.places[place] = Place::Written(page);
        }
        Ok(())
    }
}

impl Writer {
    fn sync(&mut self, store: &dyn PageStore) -> io::Result<()> {
        store.sync()?;
        for (at, place) in self.places.iter_mut().enumerate() {
            // The sync of the next image covers this too.
            if matches!(place, Place::Written(_)) && self.images.clear(at).is_ok() {
                *place = Place::Unused;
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

    fn write_pages(&self, first: u64, bufs: &[&[u8]]) -> io::Result<usize> {
        let pages = Vec::from_iter((first..).zip(bufs.iter().copied()).take(PLACES));
        self.overwrite(&pages).map(|()| pages.len())
    }

    fn sync(&self) -> io::Result<()> {
        self.writer.lock().sync(&*self.store)
    }

    fn check_truncate(&self, cutoff: u64) -> io::Result<()> {
        self.store.check_truncate(cutoff)
    }

    fn truncate(&self, cutoff: u64) -> io::Result<()> {
        self.store.truncate(cutoff)?;
        let mut unfinished = self.unfinished.write();
        *unfinished = mem::take(&mut *unfinished).split_off(&cutoff);
        drop(unfinished);
        for place in &mut self.writer.lock().places {
            if let Place::Unwritten(page) = *place
                && page < cutoff
            {
                *place = Place::Written(page);
            }
        }
        Ok(())
    }
}

/// A buffer with the alignment that a pool gives its store.
#[cfg_attr(not(loom), repr(align(4096)))]
struct Page([u8; PAGE_BYTES]);

impl Page {
    fn new() -> Self {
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
