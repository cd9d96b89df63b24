//! The files of a log, in format version 2.
//!
//! | File | Holds |
//! |---|---|
//! | Segments, or the user's store | The [`pages`] |
//! | `nearside.control` | The bounds of the ids, and the redo point: see [`control`] |
//! | `nearside.journal` | What the pages do not say yet: see [`journal`] |
//! | `nearside.images` | Copies of the pages that are being overwritten: see [`images`] |
//!
//! All are overwritten in place, and get their space before anything depends on it.

#![cfg_attr(not(unix), allow(dead_code, reason = "directories need Unix"))]

mod block;
mod control;
#[cfg(unix)]
pub(crate) mod directory;
#[cfg(not(unix))]
#[path = "no_directory.rs"]
pub(crate) mod directory;
mod images;
mod journal;
mod medium;
mod pages;
mod pg_xact;
mod reader;
mod record;
mod version1;

use std::collections::BTreeSet;
use std::sync::Arc;

use nearside_slru::PageStore;

pub(crate) use control::{Control, Kind};
use images::Images;
pub(crate) use journal::{Failure, Journal};
pub use medium::Medium;
use pages::Pages;
pub(crate) use pages::has_pages;
pub(crate) use record::{Fact, Record, Records, Tree};

use crate::error::Error;
use crate::status::{FIRST_ID, IDS_PER_PAGE};

/// The files of a log, apart from its pages.
#[allow(missing_debug_implementations, reason = "only models name it")]
pub struct Files {
    /// `nearside.control`.
    pub control: Box<dyn Medium>,
    /// `nearside.journal`.
    pub journal: Box<dyn Medium>,
    /// `nearside.images`.
    pub images: Box<dyn Medium>,
}

/// The files of a log that is open for writing.
pub(crate) struct Disk {
    control: Box<dyn Medium>,
    pub(crate) journal: Journal,
    pub(crate) pages: Pages,
    /// The process that opened them. A forked child shares the descriptors, but not the state.
    process: u32,
    /// Locks the directory, if the pages are elsewhere.
    _lock: Option<Box<dyn PageStore>>,
}

/// A log that has been opened for writing, with what its files said.
pub(crate) struct Opened {
    pub(crate) disk: Arc<Disk>,
    pub(crate) control: Control,
    pub(crate) records: Vec<Record>,
}

/// The pages of a log that has been opened read-only.
pub(crate) struct Viewed {
    pub(crate) pages: Box<dyn PageStore>,
    /// `None` for a directory that has only segments.
    pub(crate) control: Option<Control>,
    pub(crate) is_pg_xact: bool,
}

impl Files {
    /// Durably makes empty files those of a log with `control` and `records`.
    pub(crate) fn format(self, control: &Control, records: &Records) -> Result<(), Error> {
        Images(self.images).format()?;
        Journal::format(self.journal, records)?;
        control.write(&*self.control)
    }

    /// Opens them for writing. Whatever is found in them is durable from then on.
    pub(crate) fn open(
        self,
        store: Box<dyn PageStore>,
        lock: Option<Box<dyn PageStore>>,
    ) -> Result<Opened, Error> {
        let path = self.control.path();
        let bytes = self.control.read_all().map_err(Error::at(path))?;
        let (control, copies_agree) = Control::decode(path, &bytes)?;
        let (journal, records) = Journal::load(self.journal)?;
        block::mend(control::MAGIC, &*self.control)?;
        if !copies_agree {
            control.write(&*self.control)?;
        }
        journal.take_over()?;
        let new = new_pages(&control, &records).into_iter();
        let first = control.oldest / IDS_PER_PAGE;
        let disk = Arc::new(Disk {
            pages: Pages::recover(store, Images(self.images), first, new)?,
            control: self.control,
            journal,
            process: std::process::id(),
            _lock: lock,
        });
        Ok(Opened {
            disk,
            control,
            records,
        })
    }

    fn view(self, control: &Control, store: Box<dyn PageStore>) -> Result<reader::Reader, Error> {
        let (_, records) = Journal::load(self.journal)?;
        let (images, new) = (Images(self.images).load()?, new_pages(control, &records));
        Ok(reader::Reader::new(store, images, new, &records))
    }
}

/// The pages whose first write may not have become durable.
fn new_pages(control: &Control, records: &[Record]) -> BTreeSet<u64> {
    let announced = records.iter().filter(|it| it.fact == Fact::NewPages);
    let pages = announced.flat_map(|record| record.numbers.iter().copied());
    pages.filter(|&page| !control.vouches_for(page)).collect()
}

impl Control {
    /// Whether `page` is known to have been durable.
    pub(crate) fn vouches_for(&self, page: u64) -> bool {
        FIRST_ID.max(page.saturating_mul(IDS_PER_PAGE)) < self.paged
    }
}

impl Disk {
    /// Fails in a forked child, which must write nothing.
    pub(crate) fn check_process(&self) -> Result<(), Error> {
        match std::process::id() == self.process {
            true => Ok(()),
            false => Err(Error::Forked),
        }
    }

    pub(crate) fn write_control(&self, control: &Control) -> Result<(), Error> {
        self.check_process()?;
        control.write(&*self.control)
    }
}
