//! Pages in a directory of segment files, laid out as PostgreSQL's SLRU directories are.

use std::fmt;
use std::io::{self, ErrorKind};
use std::ops::RangeInclusive;
use std::path::Path;

use super::core::{FileStore, forward_to_inner};
use super::error::error_at;
use super::files::EVERY_PAGE;
use super::layout::{Layout, Naming, SegmentNames};
use super::options::{Options, common_options};
use crate::store::PageStore;

/// The last segments of PostgreSQL's circular logs: `pg_xact`; `pg_subtrans` and the offsets of
/// multixacts; their members; `pg_serial`; and `pg_commit_ts`.
const LAST_BEFORE_A_WRAP: [u64; 5] = [0xFFF, 0xFFFF, 0x1_4078, 0x1_FFFF, 0x2_8028];

/// How to open a [`SegmentStore`].
#[derive(Clone, Debug)]
#[must_use]
pub struct SegmentOptions {
    common: Options,
    names: Option<SegmentNames>,
    pages_per_segment: Option<u32>,
}

impl SegmentOptions {
    common_options!();

    /// Sets the form of the files' names; files in the other form are then ignored. By default
    /// it is the directory's recorded form, or long if it has a segment with a long name, or else
    /// short. A writer must not differ from the record.
    pub fn names(mut self, names: SegmentNames) -> Self {
        self.names = Some(names);
        self
    }

    /// Sets the pages in a file, a power of two. The default is the directory's recorded number,
    /// or else PostgreSQL's 32. A number that differs from the record is refused.
    pub fn pages_per_segment(mut self, pages: u32) -> Self {
        self.pages_per_segment = Some(pages);
        self
    }

    /// Sets whether to skip two refusals that rest on the look of the files: of a directory
    /// without a geometry file whose segments' lengths speak for another geometry, and of
    /// truncating one whose numbers seem to have wrapped. The default is `false`.
    pub fn trust_layout(mut self, trust: bool) -> Self {
        self.common.trust_layout = trust;
        self
    }

    /// Opens the store in `dir`. Unless it is read-only, this creates the directory if need be,
    /// and fails with [`ErrorKind::ResourceBusy`] if another writer has it open.
    pub fn open(self, dir: impl AsRef<Path>) -> io::Result<SegmentStore> {
        let dir = dir.as_ref();
        let invalid = |problem: &str| Err(error_at(dir, ErrorKind::InvalidInput, problem));
        if (self.pages_per_segment).is_some_and(|pages| !pages.is_power_of_two()) {
            return invalid("the pages in a segment must be a power of two");
        }
        let mut found = self.common.look_at(dir)?;
        let is_long = |name: &String| Naming::Segments(SegmentNames::Long).parse(name).is_some();
        let had = match found.geometry.map(|geometry| geometry.layout.naming) {
            Some(Naming::Relations) => return invalid("it holds relations, not segments"),
            Some(Naming::Segments(names)) => names,
            None if found.names.iter().any(is_long) => SegmentNames::Long,
            None => SegmentNames::Short,
        };
        let names = self.names.unwrap_or(had);
        if names != had && found.geometry.take().is_some() && !self.common.read_only {
            return invalid(&format!("its segments' names are {had:?}, not {names:?}"));
        }
        let recorded = found.geometry.map(|geometry| geometry.layout.bits);
        let bits = match (recorded, self.pages_per_segment) {
            (Some(bits), Some(pages)) if bits != pages.ilog2() => {
                let has = 1_u64 << bits;
                return invalid(&format!("its segments have {has} pages, not {pages}"));
            }
            (Some(bits), _) => bits,
            (None, pages) => pages.unwrap_or(32).ilog2(),
        };
        let naming = Naming::Segments(names);
        let inner = FileStore::open(self.common, found, Layout { naming, bits })?;
        Ok(SegmentStore { inner, names })
    }
}

/// A store of files in PostgreSQL's layout: 32 pages to a file, named by the segment's number in
/// hexadecimal, with no header. It suits a log that grows at one end and is truncated at the other.
///
/// The geometry and the pages' checksums are kept beside the segments, in files whose names start
/// with `nearside.`. Copy or remove them together with the segments. A writer gives them to a
/// directory that has none, unless it is one of a PostgreSQL cluster's. Other files are left alone.
///
/// | Reading a page that | gives |
/// |---|---|
/// | was never written, and is past the end of its file or has none | [`ErrorKind::NotFound`] |
/// | was never written, and is before a later page of its file | zeros |
/// | fails its checksum, or has one and is missing | [`ErrorKind::InvalidData`] |
/// | is cut short by the end of its file | [`ErrorKind::UnexpectedEof`] |
///
/// Pages are overwritten in place. If the machine stops during a write, or before the sync after
/// it, the page may be old, new or *torn*: part of each, which is an error. No other page is
/// harmed, as long as the page size is a multiple of the device's sector size.
///
/// A writer holds an advisory lock on the directory, which ends with the store or its process.
/// The lock does not reach other machines across NFS. PostgreSQL does not take it, so open a
/// running server's directories read-only. A forked child cannot write through its copy of a store.
///
/// Every error names its file. This type is available on Unix.
///
/// ```
/// use nearside_slru::{Pool, SegmentNames, SegmentStore};
///
/// let dir = tempfile::tempdir()?;
/// let store = SegmentStore::options().names(SegmentNames::Long).open(&dir)?;
/// let pool = Pool::builder().build(store)?;
/// pool.create(40)?[0] = 1;
/// pool.close()?;
/// assert!(dir.path().join("000000000000001").exists());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct SegmentStore {
    inner: FileStore,
    names: SegmentNames,
}

impl SegmentStore {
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
    pub fn options() -> SegmentOptions {
        SegmentOptions {
            common: Options::default(),
            names: None,
            pages_per_segment: None,
        }
    }

    /// The directory, as an absolute path.
    pub fn dir(&self) -> &Path {
        self.inner.files.directory.path()
    }

    /// The form of the files' names.
    pub fn names(&self) -> SegmentNames {
        self.names
    }

    /// The bytes in a page, once the directory or a pool has told.
    pub fn page_size(&self) -> Option<usize> {
        self.inner.page_size()
    }

    /// Whether pages are verified. A directory without a geometry file gets its checksums when a
    /// pool is built over it.
    pub fn has_checksums(&self) -> bool {
        self.inner.has_checksums()
    }
}

/// The last segment of the circle that `segments`, which ascend, seem to have gone round: they
/// stand at both of its ends, or near them with most of it empty.
fn wrap_of(segments: &[u64]) -> Option<u64> {
    let (&lowest, &highest) = (segments.first()?, segments.last()?);
    let gap = segments.windows(2).map(|pair| pair[1] - pair[0]).max()?;
    let last = LAST_BEFORE_A_WRAP.into_iter().find(|&it| it >= highest)?;
    let touches_both_ends = lowest == 0 && highest == last && gap > 1;
    (touches_both_ends || (highest >= last - last / 16 && gap > last / 2)).then_some(last)
}

impl PageStore for SegmentStore {
    forward_to_inner!();

    /// Removes, durably and lowest first, the files whose pages are all below `cutoff`. Those
    /// pages must not be read or written during the call, which a pool sees to.
    fn truncate(&self, cutoff: u64) -> io::Result<()> {
        self.check_truncate(cutoff)?;
        let first_kept = cutoff - self.inner.files.layout.index_of(cutoff);
        let Some(doomed) = first_kept.checked_sub(1).map(|last| 0..=last) else {
            return Ok(());
        };
        match self.inner.has_any_of(&doomed)? {
            true => self.inner.remove(doomed),
            false => Ok(()),
        }
    }

    /// Refuses a directory whose numbers have wrapped as PostgreSQL's do, where the lowest
    /// segments are the newest.
    fn check_truncate(&self, cutoff: u64) -> io::Result<()> {
        let files = &self.inner.files;
        files.directory.check_writer()?;
        let first_kept = files.layout.file_of(cutoff);
        if first_kept == 0 || self.names != SegmentNames::Short || self.inner.options.trust_layout {
            return Ok(());
        }
        let segments = files.data_files(&EVERY_PAGE)?;
        let segments: Vec<_> = segments.into_iter().map(|(segment, _)| segment).collect();
        match wrap_of(&segments) {
            Some(last) if first_kept <= last + 1 => {
                let problem = format!(
                    "its numbers seem to have wrapped after segment {last:04X}, so the lowest \
                     segments are the newest; if they have not, open it with `trust_layout`"
                );
                Err(error_at(self.dir(), ErrorKind::InvalidInput, problem))
            }
            _ => Ok(()),
        }
    }
}

impl fmt::Debug for SegmentStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SegmentStore")
            .field("dir", &self.dir())
            .field("names", &self.names)
            .field("read_only", &self.inner.options.read_only)
            .finish_non_exhaustive()
    }
}
