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
    /// It may hold an old image of any page, so no page is overwritten until it has been cleared.
    Stale,
    /// The store has taken the page, so its next sync frees the place.
    Written(u64),
    /// The image is durable, and the write is under way or has failed. The page may be torn.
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
        let is_torn = |page| match (page >= first).then(|| store.read(page, &mut Page::new().0)) {
            Some(Err(error)) if may_be_torn(&error) => Ok(true),
            Some(Err(error)) => Err(Error::store(error)),
            Some(Ok(())) | None => Ok(false),
        };
        for (page, image) in images.load()? {
            if is_torn(page)? {
                restore(&*store, page, &image).map_err(Error::store)?;
            }
        }
        let mut unfinished = BTreeSet::new();
        for page in new {
            if is_torn(page)? {
                unfinished.insert(page);
            }
        }
        let pages = Self {
            unfinished: RwLock::new(unfinished),
            writer: Mutex::new(Writer {
                images,
                places: [Place::Stale; PLACES],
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
        for &(page, _) in pages {
            writer.repair(&*self.store, page)?;
        }
        let has_image = |&(page, _): &(u64, _)| writer.places.contains(&Place::Written(page));
        if writer.unused().count() < pages.len()
            || writer.places.contains(&Place::Stale)
            || pages.iter().any(has_image)
        {
            self.store.sync()?;
            writer.clear()?;
        }
        let places = writer.save_images(pages)?;
        self.write_together(pages)?;
        for (&(page, _), place) in pages.iter().zip(places) {
            writer.places[place] = Place::Written(page);
        }
        Ok(())
    }
}

impl Writer {
    fn unused(&self) -> impl Iterator<Item = usize> {
        (0..PLACES).filter(|&at| self.places[at] == Place::Unused)
    }

    /// If the last write of `page` failed, finishes it from its image. Until then that image may
    /// be the only whole copy, so it cannot be replaced.
    fn repair(&mut self, store: &dyn PageStore, page: u64) -> io::Result<()> {
        let Some(place) = (self.places.iter_mut()).find(|it| **it == Place::Unwritten(page)) else {
            return Ok(());
        };
        let image = self.images.load()?.remove(&page);
        let lost = || Error::damaged(self.images.0.path(), "an image has been lost");
        restore(store, page, &image.ok_or_else(lost)?)?;
        *place = Place::Written(page);
        Ok(())
    }

    /// Durably gives each of `pages` an image, and returns their places.
    fn save_images(&mut self, pages: &[(u64, &[u8])]) -> io::Result<Vec<usize>> {
        let unused = Vec::from_iter(self.unused());
        let places = (unused.get(..pages.len()))
            .ok_or_else(|| io::Error::other("too many other pages have failed to be written"))?;
        let saved = (pages.iter().zip(places))
            .try_for_each(|(&(page, contents), &at)| self.images.write(at, page, contents))
            .and_then(|()| self.images.sync());
        if let Err(error) = saved {
            // A failed sync may also have lost the clearing of the other places.
            unused.iter().for_each(|&at| self.places[at] = Place::Stale);
            return Err(error);
        }
        for (&(page, _), &at) in pages.iter().zip(places) {
            self.places[at] = Place::Unwritten(page);
        }
        Ok(places.to_vec())
    }

    /// Frees the places that a sync of the store has just made needless.
    fn clear(&mut self) -> io::Result<()> {
        for (at, place) in self.places.iter_mut().enumerate() {
            if matches!(place, Place::Written(_) | Place::Stale) {
                // The sync of the next image covers this too.
                self.images.clear(at)?;
                *place = Place::Unused;
            }
        }
        Ok(())
    }
}

/// Whether a read's error is one that an unfinished write can cause. Any other, such as a lack of
/// descriptors, says nothing about the page.
pub(super) fn may_be_torn(error: &io::Error) -> bool {
    use ErrorKind::{InvalidData, NotFound, UnexpectedEof};
    matches!(error.kind(), NotFound | InvalidData | UnexpectedEof)
}

fn restore(store: &dyn PageStore, page: u64, image: &[u8]) -> io::Result<()> {
    let mut aligned = Page::new();
    aligned.0.copy_from_slice(image);
    store.write(page, &aligned.0)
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
        let mut writer = self.writer.lock();
        self.store.sync()?;
        // The pages are durable. An image that stays is cleared before its page's next write.
        _ = writer.clear();
        Ok(())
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
