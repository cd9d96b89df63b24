//! Pages in a directory of segment files, laid out as PostgreSQL's SLRU directories are.

use std::ffi::OsString;
use std::fmt;
use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::ops::RangeInclusive;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use nearside_sync::Arc;

use super::open_files::{Handle, OpenFiles, at};
use super::{PageStore, SegmentNames, merge_ranges};

/// How to open a [`SegmentStore`].
#[derive(Clone, Debug)]
#[must_use]
pub struct SegmentOptions {
    read_only: bool,
    names: Option<SegmentNames>,
    pages_per_segment: u32,
    max_open_files: usize,
}

impl SegmentOptions {
    /// Sets whether to refuse every change. A read-only store creates and writes nothing and takes
    /// no lock, so it can be opened beside a writer. The default is `false`.
    pub fn read_only(mut self, read_only: bool) -> Self {
        self.read_only = read_only;
        self
    }

    /// Sets the form of the files' names; files in the other form are then ignored. By default
    /// names are long if the directory has a segment with a long name, and short otherwise.
    pub fn names(mut self, names: SegmentNames) -> Self {
        self.names = Some(names);
        self
    }

    /// Sets the pages in a file, a power of two. The default is PostgreSQL's 32. Like the page
    /// size, it is not recorded, and must be the same whenever the directory is opened.
    pub fn pages_per_segment(mut self, pages: u32) -> Self {
        self.pages_per_segment = pages;
        self
    }

    /// Sets how many segment files stay open. The default is 128. Each thread that is inside a
    /// call can have one more.
    ///
    /// A file is synced before it is closed, so scattered writes to many more segments than this
    /// are slow. Raise this or [`pages_per_segment`](Self::pages_per_segment) for them.
    pub fn max_open_files(mut self, files: usize) -> Self {
        self.max_open_files = files;
        self
    }

    /// Opens the store in `dir`. Unless it is read-only, this creates the directory if need be,
    /// and fails with [`ErrorKind::ResourceBusy`] if another writer has it open.
    pub fn open(self, dir: impl AsRef<Path>) -> io::Result<SegmentStore> {
        let dir = dir.as_ref();
        self.open_directory(dir).map_err(|error| at(dir, error))
    }

    fn open_directory(self, dir: &Path) -> io::Result<SegmentStore> {
        let invalid = |message| Err(io::Error::new(ErrorKind::InvalidInput, message));
        if !self.pages_per_segment.is_power_of_two() {
            return invalid("the pages in a segment must be a power of two");
        }
        if self.max_open_files == 0 {
            return invalid("at least one file must be allowed to stay open");
        }
        // Files are opened later, when the working directory may have changed.
        let dir = std::path::absolute(dir)?;
        if !self.read_only {
            create_durably(&dir)?;
        }
        let is_long = |name: &OsString| SegmentNames::Long.parse(name).is_some();
        let found = if file_names(&dir)?.iter().any(is_long) {
            SegmentNames::Long
        } else {
            SegmentNames::Short
        };
        let directory = Handle::new(File::open(&dir)?, dir);
        if !self.read_only {
            directory.file.try_lock().map_err(|error| match error {
                TryLockError::WouldBlock => io::Error::new(
                    ErrorKind::ResourceBusy,
                    "the directory is locked by another writer",
                ),
                TryLockError::Error(error) => error,
            })?;
        }
        Ok(SegmentStore {
            directory,
            files: OpenFiles::new(self.max_open_files),
            names: self.names.unwrap_or(found),
            segment_bits: self.pages_per_segment.ilog2(),
            read_only: self.read_only,
        })
    }
}

/// Creates `dir` and its missing ancestors, and syncs the directory above each.
fn create_durably(dir: &Path) -> io::Result<()> {
    let Some(parent) = dir.parent().filter(|_| !dir.exists()) else {
        return Ok(());
    };
    create_durably(parent)?;
    match fs::create_dir(dir) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => File::open(parent)?.sync_all(),
    }
}

fn file_names(dir: &Path) -> io::Result<Vec<OsString>> {
    fs::read_dir(dir)?
        .map(|entry| Ok(entry?.file_name()))
        .collect()
}

/// A store of files in PostgreSQL's layout: 32 pages to a file, named by the segment's number in
/// hexadecimal, with no header or checksum. Other files in the directory are left alone.
///
/// | Reading a page that is | gives |
/// |---|---|
/// | in a missing file, or past the end of its file | [`ErrorKind::NotFound`] |
/// | cut short by the end of its file | [`ErrorKind::UnexpectedEof`] |
/// | in a hole before a later page of its file | zeros |
///
/// Pages are overwritten in place. If the machine stops during a write, or before the sync after
/// it, the page may be *torn*: part old and part new, or cut short. No other page is harmed, as
/// long as the page size is a multiple of the device's sector size.
///
/// A writer holds an advisory lock on the directory, which ends with the store or its process.
/// PostgreSQL does not take that lock, so open a running server's directories read-only.
///
/// Every error names its file. This type is available on Unix.
///
/// ```
/// use nearside_slru::{Pool, SegmentNames, SegmentStore};
///
/// # let dir = tempfile::tempdir()?;
/// let store = SegmentStore::options().names(SegmentNames::Long).open(&dir)?;
/// let pool = Pool::builder().build(store)?;
/// pool.create(40)?[0] = 1;
/// pool.close()?;
/// assert!(dir.path().join("000000000000001").exists());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct SegmentStore {
    directory: Handle,
    files: OpenFiles,
    names: SegmentNames,
    /// A segment has `2^segment_bits` pages.
    segment_bits: u32,
    read_only: bool,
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
            read_only: false,
            names: None,
            pages_per_segment: 32,
            max_open_files: 128,
        }
    }

    /// The directory, as an absolute path.
    pub fn dir(&self) -> &Path {
        &self.directory.path
    }

    /// The form of the files' names.
    pub fn names(&self) -> SegmentNames {
        self.names
    }

    fn path(&self, segment: u64) -> PathBuf {
        self.dir().join(self.names.format(segment))
    }

    /// Opens the file of `page`, and returns it with the page's offset.
    #[inline]
    fn locate(&self, page: u64, page_size: usize, create: bool) -> io::Result<(Arc<Handle>, u64)> {
        let segment = page >> self.segment_bits;
        let offset = (page - (segment << self.segment_bits)) * page_size as u64;
        let handle = self.files.get(segment, || {
            if segment > self.names.last() {
                return Err(self.unnamed(ErrorKind::NotFound));
            }
            let path = self.path(segment);
            let opened = File::options()
                .read(true)
                .write(!self.read_only)
                .create(create)
                .truncate(false)
                .open(&path);
            match opened {
                Ok(file) => Ok(Handle::new(file, path)),
                Err(error) => Err(at(&path, error)),
            }
        })?;
        Ok((handle, offset))
    }

    /// The segments that have a file, in order, and the length of each.
    fn segments(&self) -> io::Result<Vec<(u64, u64)>> {
        let mut segments = Vec::new();
        for name in file_names(self.dir()).map_err(|error| at(self.dir(), error))? {
            let last = u64::MAX >> self.segment_bits;
            let Some(segment) = self.names.parse(&name).filter(|&segment| segment <= last) else {
                continue;
            };
            let path = self.path(segment);
            match fs::metadata(&path) {
                Ok(metadata) if metadata.is_file() => segments.push((segment, metadata.len())),
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(at(&path, error)),
                _ => {}
            }
        }
        segments.sort_unstable();
        Ok(segments)
    }

    #[cold]
    fn unnamed(&self, kind: ErrorKind) -> io::Error {
        let message = match self.names {
            SegmentNames::Short => "the page is beyond the last short segment name; use long names",
            SegmentNames::Long => "the page is beyond the last segment name",
        };
        at(self.dir(), io::Error::new(kind, message))
    }

    #[cold]
    fn refusal(&self) -> io::Error {
        let error = io::Error::new(ErrorKind::PermissionDenied, "the store is read-only");
        at(self.dir(), error)
    }
}

#[inline]
fn read_page(file: &File, buf: &mut [u8], offset: u64) -> io::Result<()> {
    let mut filled = 0;
    while filled < buf.len() {
        match file.read_at(&mut buf[filled..], offset + filled as u64) {
            Ok(0) if filled == 0 => {
                let message = format!("the file ends before the page at offset {offset}");
                return Err(io::Error::new(ErrorKind::NotFound, message));
            }
            Ok(0) => {
                let len = buf.len();
                let message = format!("short page at offset {offset}: {filled} of {len} bytes");
                return Err(io::Error::new(ErrorKind::UnexpectedEof, message));
            }
            Ok(read) => filled += read,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

impl PageStore for SegmentStore {
    #[inline]
    fn read(&self, page: u64, buf: &mut [u8]) -> io::Result<()> {
        let (handle, offset) = self.locate(page, buf.len(), false)?;
        read_page(&handle.file, buf, offset).map_err(|error| at(&handle.path, error))
    }

    fn write(&self, page: u64, buf: &[u8]) -> io::Result<()> {
        self.check_writable(page)?;
        let (handle, offset) = self.locate(page, buf.len(), true)?;
        let written = handle.file.write_all_at(buf, offset);
        handle.mark_written(&self.directory);
        written.map_err(|error| at(&handle.path, error))
    }

    /// Syncs the files that were written, and then the directory. Once a sync has
    /// failed, so does every later one.
    fn sync(&self) -> io::Result<()> {
        self.files.sync_all(&self.directory)
    }

    /// Removes, durably and lowest first, the files whose pages are all below `cutoff`. Those
    /// pages must not be read or written during the call, which a pool sees to.
    fn truncate(&self, cutoff: u64) -> io::Result<()> {
        self.check_writable(0)?;
        let first_kept = cutoff >> self.segment_bits;
        if first_kept == 0 {
            return Ok(());
        }
        let doomed = self.segments()?.into_iter().map(|(segment, _)| segment);
        for segment in doomed.take_while(|&segment| segment < first_kept) {
            let path = self.path(segment);
            fs::remove_file(&path).map_err(|error| at(&path, error))?;
            self.directory.mark_unsynced();
            self.files.close(segment);
        }
        self.files.sync_directory(&self.directory)
    }

    /// Lists holes too, and a last page that is cut short: reading that one reports the damage.
    fn pages(&self, page_size: usize) -> io::Result<Vec<RangeInclusive<u64>>> {
        let ranges = self.segments()?.into_iter().filter_map(|(segment, len)| {
            let pages = len.div_ceil(page_size.max(1) as u64);
            let first = segment << self.segment_bits;
            Some(first..=first + pages.min(1 << self.segment_bits).checked_sub(1)?)
        });
        Ok(merge_ranges(ranges.collect()))
    }

    #[inline]
    fn check_writable(&self, page: u64) -> io::Result<()> {
        if self.read_only {
            Err(self.refusal())
        } else if page >> self.segment_bits > self.names.last() {
            Err(self.unnamed(ErrorKind::InvalidInput))
        } else {
            Ok(())
        }
    }
}

impl Drop for SegmentStore {
    fn drop(&mut self) {
        // Closing is not enough while a child process that is being spawned shares the descriptor.
        // If this fails, closing still ends the lock.
        let _ = self.directory.file.unlock();
    }
}

impl fmt::Debug for SegmentStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SegmentStore")
            .field("dir", &self.dir())
            .field("names", &self.names)
            .field("read_only", &self.read_only)
            .finish_non_exhaustive()
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    /// The null device refuses to sync, so an error shows that the directory's sync was tried.
    #[test]
    fn the_directory_is_synced_after_a_file_is_made_or_removed() {
        let dir = tempfile::tempdir().unwrap();
        let open = || {
            let mut store = SegmentStore::open(&dir).unwrap();
            store.directory.file = File::open("/dev/null").unwrap();
            store.sync().unwrap();
            store
        };
        let store = open();
        store.write(0, &[1; 8]).unwrap();
        assert_eq!(store.sync().unwrap_err().kind(), ErrorKind::InvalidInput);
        assert_eq!(
            open().truncate(32).unwrap_err().kind(),
            ErrorKind::InvalidInput
        );
    }
}
