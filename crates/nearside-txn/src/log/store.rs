//! Where a log's pages are kept.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::Arc;

use nearside_slru::PageStore;

use super::trees::Trees;
use crate::Error;

/// The digits in the name of one of our segments.
const LONG_NAME: usize = 15;

/// Segments or memory, behind the rule that the journal goes first (T2).
pub(super) struct Store {
    pub(super) pages: Box<dyn PageStore>,
    pub(super) trees: Arc<Trees>,
}

impl PageStore for Store {
    fn read(&self, page: u64, buf: &mut [u8]) -> io::Result<()> {
        self.pages.read(page, buf)
    }

    fn write(&self, page: u64, buf: &[u8]) -> io::Result<()> {
        self.trees.save().map_err(io::Error::other)?;
        self.pages.write(page, buf)
    }

    fn sync(&self) -> io::Result<()> {
        self.pages.sync()
    }

    fn truncate(&self, cutoff: u64) -> io::Result<()> {
        self.pages.truncate(cutoff)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    /// Only reads, with the short names of `pg_xact`.
    ReadShort,
    /// Only reads, with long names.
    ReadLong,
    /// Creates the directory if need be, locks it, and uses long names.
    Write,
}

/// Makes durable the segments and names that a killed process may have left unsynced (L4). A
/// checkpoint syncs only what this one has written, and replaying a status that is there already
/// writes nothing.
pub(super) fn sync_segments(directory: &Path) -> Result<(), Error> {
    let sync = |path: &Path| {
        let synced = File::open(path).and_then(|file| file.sync_all());
        synced.map_err(Error::at(path))
    };
    for entry in fs::read_dir(directory).map_err(Error::at(directory))? {
        let name = entry.map_err(Error::at(directory))?.file_name();
        let digits = name.as_encoded_bytes();
        if digits.len() == LONG_NAME && digits.iter().all(u8::is_ascii_hexdigit) {
            sync(&directory.join(name))?;
        }
    }
    sync(directory)
}

/// Opens the segments in `directory`.
#[cfg(unix)]
pub(super) fn segments(directory: &Path, access: Access) -> Result<Box<dyn PageStore>, Error> {
    use nearside_slru::{SegmentNames, SegmentStore};

    let options = SegmentStore::options().names(match access {
        Access::ReadShort => SegmentNames::Short,
        Access::ReadLong | Access::Write => SegmentNames::Long,
    });
    let opened = options.read_only(access != Access::Write).open(directory);
    Ok(Box::new(opened.map_err(Error::at(directory))?))
}

#[cfg(not(unix))]
pub(super) fn segments(directory: &Path, _: Access) -> Result<Box<dyn PageStore>, Error> {
    Err(Error::at(directory)(io::ErrorKind::Unsupported.into()))
}
