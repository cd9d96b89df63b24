//! The options that both file stores have, and the first look at a directory.

use std::io::{self, ErrorKind};

use super::directory::Directory;
use super::error::{at, error_at};
use super::files::{INTENTS, SUMS_PREFIX};
use super::geometry::{GEOMETRY, Geometry};

/// The options that both stores have.
#[derive(Clone, Debug, Default)]
pub(super) struct Options {
    pub(super) read_only: bool,
    pub(super) checksums: Option<bool>,
    pub(super) accept_torn: bool,
    pub(super) direct_io: bool,
    pub(super) trust_layout: bool,
    pub(super) max_open_files: Option<usize>,
}

/// What a directory holds before a store has chosen its layout.
pub(super) struct Found {
    pub(super) directory: Directory,
    pub(super) geometry: Option<Geometry>,
    pub(super) names: Vec<String>,
}

impl Options {
    pub(super) fn look_at(&self, dir: &std::path::Path) -> io::Result<Found> {
        if self.max_open_files == Some(0) {
            let problem = "at least one file must be allowed to stay open";
            return Err(error_at(dir, ErrorKind::InvalidInput, problem));
        }
        let directory = Directory::open(dir, self.read_only)?;
        // A writer makes the geometry file before the others.
        let names = directory.names().map_err(|error| at(dir, error))?;
        let geometry = Geometry::read(directory.path())?;
        let is_ours = |name: &String| name.starts_with(SUMS_PREFIX) || name == INTENTS;
        if geometry.is_none() && names.iter().any(is_ours) {
            let problem = format!(
                "the file is lost; to accept the pages as they are, remove {INTENTS} and \
                 {SUMS_PREFIX}* too"
            );
            let path = directory.path().join(GEOMETRY);
            return Err(error_at(&path, ErrorKind::InvalidData, problem));
        }
        Ok(Found {
            directory,
            geometry,
            names,
        })
    }
}

/// Gives the options type, which has the field `common`, the setters that both stores have.
macro_rules! common_options {
    () => {
        /// Sets whether to refuse every change. A read-only store creates and writes nothing and
        /// takes no lock, so it can be opened beside a writer. The default is `false`.
        pub fn read_only(mut self, read_only: bool) -> Self {
            self.common.read_only = read_only;
            self
        }

        /// Sets whether to keep and verify checksums. By default a directory stays as it is, and
        /// one without a geometry file gets them.
        ///
        /// Switching them on reads every page once, and trusts it. Switching them off removes
        /// them, unless the store is read-only: that is the way to look at a damaged page.
        pub fn checksums(mut self, checksums: bool) -> Self {
            self.common.checksums = Some(checksums);
            self
        }

        /// Sets whether to serve a page that a crash or an error tore while it was being written,
        /// with zeros for any part that its file lacks. The default is `false`.
        ///
        /// It suits pages of which any mixture of old and new sectors is usable, such as those of
        /// a commit log. Damage to other pages is still an error, as is further damage to this
        /// one after the next sync.
        pub fn accept_torn(mut self, accept: bool) -> Self {
            self.common.accept_torn = accept;
            self
        }

        /// Sets whether pages bypass the system's cache. The page size must then be a multiple of
        /// the device's sector size. The default is `false`.
        pub fn direct_io(mut self, direct: bool) -> Self {
            self.common.direct_io = direct;
            self
        }

        /// Sets how many files stay open. Each thread that is inside a call can have one more.
        ///
        /// By default each store may keep 128, and more while all stores together have under a
        /// quarter of the descriptors that the process is allowed.
        pub fn max_open_files(mut self, files: usize) -> Self {
            self.common.max_open_files = Some(files);
            self
        }
    };
}

pub(super) use common_options;
