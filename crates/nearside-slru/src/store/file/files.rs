//! Reading, writing, listing and removing a store's files.

use std::fs::{self, File};
use std::io::{self, ErrorKind, IoSlice, IoSliceMut, Write};
use std::ops::RangeInclusive;
use std::path::PathBuf;

use nearside_sync::Arc;

use super::directory::Directory;
use super::error::{at, if_found};
use super::layout::Layout;
use super::open_files::{FileId, Handle, Limit, OpenFiles};
use super::sys;
use crate::buffer::{Buffer, is_aligned};
use crate::store::{merge_ranges, retriable};

pub(super) const EVERY_PAGE: RangeInclusive<u64> = 0..=u64::MAX;
pub(super) const SUMS_PREFIX: &str = "nearside.sums.";
pub(super) const INTENTS: &str = "nearside.intents";
/// Direct I/O moves multiples of this.
pub(super) const SECTOR: usize = 512;

pub(super) struct Files {
    open: OpenFiles<File>,
    pub(super) directory: Directory,
    pub(super) layout: Layout,
    direct_io: bool,
}

impl Files {
    pub(super) fn new(
        directory: Directory,
        layout: Layout,
        max_open_files: Option<usize>,
        direct_io: bool,
    ) -> Self {
        let shared = || Limit::Shared(sys::descriptor_limit() / 4);
        Self {
            open: OpenFiles::new(max_open_files.map_or_else(shared, Limit::Own)),
            directory,
            layout,
            direct_io,
        }
    }

    pub(super) fn path(&self, id: FileId) -> PathBuf {
        self.directory.path().join(match id {
            FileId::Data(number) => self.layout.naming.format(number),
            FileId::Sums(number) => format!("{SUMS_PREFIX}{number}"),
            FileId::Intents => INTENTS.into(),
        })
    }

    /// Calls `open`, and closes idle files for as long as it lacks a descriptor.
    fn with_descriptor<T>(&self, mut open: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        loop {
            match open() {
                Err(error)
                    if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
                        && self.open.close_idle() => {}
                result => return result,
            }
        }
    }

    fn is_direct(&self, id: FileId) -> bool {
        self.direct_io && matches!(id, FileId::Data(_))
    }

    fn open_file(&self, id: FileId, create: bool) -> io::Result<(File, PathBuf)> {
        let path = self.path(id);
        let mut options = File::options();
        let writable = !self.directory.is_read_only();
        options.read(true).write(writable).create(create);
        let opened = self.with_descriptor(|| match self.is_direct(id) {
            true => sys::open_direct(&mut options, &path),
            false => options.open(&path),
        });
        match opened {
            Ok(file) => Ok((file, path)),
            Err(error) => Err(at(&path, error)),
        }
    }

    #[inline]
    fn get(&self, id: FileId, create: bool) -> io::Result<Arc<Handle<File>>> {
        self.open.get(id, || self.open_file(id, create))
    }

    /// Fills `bufs` from `offset` on, and returns how many bytes the file had for them. A missing
    /// file is an error.
    #[inline]
    pub(super) fn read(
        &self,
        id: FileId,
        offset: u64,
        bufs: &mut [IoSliceMut<'_>],
    ) -> io::Result<usize> {
        let is_direct = self.is_direct(id);
        if is_direct && !bufs.iter().all(|buf| is_aligned(buf)) {
            return self.read_through_copy(id, offset, &mut bufs[0]);
        }
        let handle = self.get(id, false)?;
        let unit = if is_direct { SECTOR } else { 1 };
        sys::read_at(&handle.file, bufs, offset, unit).map_err(|error| at(&handle.path, error))
    }

    #[cold]
    fn read_through_copy(&self, id: FileId, offset: u64, buf: &mut [u8]) -> io::Result<usize> {
        let mut copy = Buffer::new(buf.len());
        let filled = self.read(id, offset, &mut [IoSliceMut::new(&mut copy)])?;
        buf.copy_from_slice(&copy);
        Ok(filled)
    }

    /// Like [`read`](Self::read), but what the file lacks is zeros, even if it is missing.
    pub(super) fn read_padded(&self, id: FileId, offset: u64, buf: &mut [u8]) -> io::Result<usize> {
        let filled = if_found(self.read(id, offset, &mut [IoSliceMut::new(buf)]))?.unwrap_or(0);
        buf[filled..].fill(0);
        Ok(filled)
    }

    /// Writes `bufs` from `offset` on, creating the file if need be. The next sync covers it.
    pub(super) fn write(
        &self,
        id: FileId,
        offset: u64,
        bufs: &mut [IoSlice<'_>],
    ) -> io::Result<()> {
        if self.is_direct(id) && !bufs.iter().all(|buf| is_aligned(buf)) {
            let size = bufs[0].len();
            let mut copy = Buffer::new(size * bufs.len());
            (copy.chunks_mut(size).zip(bufs)).for_each(|(to, from)| to.copy_from_slice(from));
            return self.write(id, offset, &mut [IoSlice::new(&copy)]);
        }
        let handle = self.get(id, true)?;
        let written = sys::write_at(&handle.file, bufs, offset);
        self.open.mark_written(&handle);
        written.map_err(|error| at(&handle.path, error))
    }

    /// Writes each piece at its offset in a file that exists, and syncs that file alone.
    pub(super) fn write_durably(&self, id: FileId, pieces: &[(u64, &[u8])]) -> io::Result<()> {
        let handle = self.get(id, false)?;
        let write =
            |&(offset, bytes): &_| sys::write_at(&handle.file, &mut [IoSlice::new(bytes)], offset);
        (pieces.iter().try_for_each(write))
            .and_then(|()| handle.file.sync_data())
            .map_err(|error| at(&handle.path, error))
    }

    /// Has the next sync cover what another process wrote to the file, if it exists.
    pub(super) fn adopt(&self, id: FileId) -> io::Result<()> {
        if let Some(handle) = if_found(self.get(id, false))? {
            self.open.mark_written(&handle);
        }
        Ok(())
    }

    /// Durably makes `bytes` the contents of `name`. A crash leaves the old contents or the new.
    pub(super) fn replace(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let path = self.directory.path().join(name);
        let draft = path.with_added_extension("new");
        let replace = || {
            let mut file = self.with_descriptor(|| File::create(&draft))?;
            file.write_all(bytes)?;
            file.sync_all()?;
            fs::rename(&draft, &path)?;
            self.directory.sync()
        };
        replace().map_err(|error| at(&path, error))
    }

    /// Syncs the files that were written, and then the directory. Callers take turns.
    pub(super) fn sync(&self) -> io::Result<()> {
        let opened = self.open.sync_files(|id| self.open_file(id, false));
        (self.open).sync_names(self.directory.path(), || self.directory.sync())?;
        opened.map_err(|error| retriable(None, error))
    }

    /// Like [`sync`](Self::sync), and covers the names that another process changed.
    pub(super) fn sync_with_names(&self) -> io::Result<()> {
        self.open.mark_names();
        self.sync()
    }

    pub(super) fn remove(&self, id: FileId) -> io::Result<()> {
        let path = self.path(id);
        if_found(fs::remove_file(&path)).map_err(|error| at(&path, error))?;
        self.open.forget(id);
        Ok(())
    }

    /// Cuts a file to `len` bytes. The next sync covers it.
    pub(super) fn cut(&self, id: FileId, len: u64) -> io::Result<()> {
        let handle = self.get(id, false)?;
        let cut = handle.file.set_len(len);
        self.open.mark_written(&handle);
        cut.map_err(|error| at(&handle.path, error))
    }

    /// The length of a file, unless it is missing or no regular file.
    pub(super) fn len(&self, id: FileId) -> io::Result<Option<u64>> {
        let path = self.path(id);
        match fs::metadata(&path) {
            Ok(metadata) => Ok(metadata.is_file().then_some(metadata.len())),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(at(&path, error)),
        }
    }

    fn numbers(&self, parse: impl Fn(&str) -> Option<u64>) -> io::Result<Vec<u64>> {
        let names = self.with_descriptor(|| self.directory.names());
        let names = names.map_err(|error| at(self.directory.path(), error))?;
        let mut numbers: Vec<_> = names.iter().filter_map(|name| parse(name)).collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// The numbers of the files of checksums.
    pub(super) fn sum_files(&self) -> io::Result<Vec<u64>> {
        self.numbers(|name| name.strip_prefix(SUMS_PREFIX)?.parse().ok())
    }

    /// The data files that have some of `pages`, in order, and the length of each.
    pub(super) fn data_files(&self, pages: &RangeInclusive<u64>) -> io::Result<Vec<(u64, u64)>> {
        let layout = self.layout;
        let wanted = layout.file_of(*pages.start())..=layout.file_of(*pages.end());
        let is_wanted = |file: &u64| layout.has(*file) && wanted.contains(file);
        let numbers = match wanted.start() == wanted.end() {
            true => wanted.clone().filter(is_wanted).collect(),
            false => self.numbers(|name| layout.naming.parse(name).filter(is_wanted))?,
        };
        let with_len = |file| Ok(self.len(FileId::Data(file))?.map(|len| (file, len)));
        (numbers.into_iter().map(with_len))
            .filter_map(Result::transpose)
            .collect()
    }

    /// Every page, whole or not, of the files that have some of `pages`.
    pub(super) fn pages(
        &self,
        pages: &RangeInclusive<u64>,
        page_size: usize,
    ) -> io::Result<Vec<RangeInclusive<u64>>> {
        let ranges = self.data_files(pages)?.into_iter().flat_map(|(file, len)| {
            let count = len.div_ceil(page_size.max(1) as u64);
            let first = *self.layout.pages_of(file).start();
            Some(first..=first + count.min(self.layout.pages_per_file()).checked_sub(1)?)
        });
        Ok(merge_ranges(ranges.collect()))
    }

    /// The file of `page`, and its offset there.
    #[inline]
    pub(super) fn locate(&self, page: u64, page_size: usize) -> (FileId, u64) {
        let offset = self.layout.index_of(page) * page_size as u64;
        (FileId::Data(self.layout.file_of(page)), offset)
    }
}
