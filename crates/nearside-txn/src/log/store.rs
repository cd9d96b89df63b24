//! Where a log's pages are kept.

use std::io;
use std::path::Path;
use std::sync::Arc;

use nearside_slru::PageStore;

use super::trees::Trees;
use crate::Error;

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
    /// Only reads, and takes the form of the names from the files that are there.
    ReadAny,
    /// Only reads, with long names.
    Read,
    /// Creates the directory if need be, locks it, and uses long names.
    Write,
}

/// Opens the segments in `directory`, and tells whether their names are short.
#[cfg(unix)]
pub(super) fn segments(
    directory: &Path,
    access: Access,
) -> Result<(Box<dyn PageStore>, bool), Error> {
    use nearside_slru::{SegmentNames, SegmentStore};

    let options = match access {
        Access::ReadAny => SegmentStore::options(),
        Access::Read | Access::Write => SegmentStore::options().names(SegmentNames::Long),
    };
    let opened = options.read_only(access != Access::Write).open(directory);
    let store = opened.map_err(Error::at(directory))?;
    let short = store.names() == SegmentNames::Short;
    Ok((Box::new(store), short))
}

#[cfg(not(unix))]
pub(super) fn segments(directory: &Path, _: Access) -> Result<(Box<dyn PageStore>, bool), Error> {
    Err(Error::at(directory)(io::ErrorKind::Unsupported.into()))
}
