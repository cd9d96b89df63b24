//! What both file stores do.

use std::io::{self, ErrorKind, IoSlice, IoSliceMut};
use std::ops::RangeInclusive;

use nearside_sync::{Mutex, OnceBox};

use super::checksums::{Checksums, Verdict, Writer, refusal};
use super::error::error_at;
use super::files::{EVERY_PAGE, Files, SECTOR};
use super::geometry::Geometry;
use super::layout::{Layout, Naming, SegmentNames};
use super::open_files::FileId;
use super::options::{Found, Options};
use super::queue::Queue;
use super::sys::MOST_BUFFERS;
use super::upgrade::take_up;
use crate::store::{PageStore, merge_ranges, retriable};

/// What depends on the page size, which a new directory learns from its first pool or write.
struct Attached {
    page_size: usize,
    checked: Option<Checked>,
}

struct Checked {
    checksums: Checksums,
    queue: Queue,
}

/// The pages of a write that failed, and why.
type Failure = (RangeInclusive<u64>, io::Error);

pub(super) struct FileStore {
    pub(super) files: Files,
    pub(super) options: Options,
    /// The geometry that the directory had when it was opened.
    recorded: Option<Geometry>,
    /// Whether we are its writer, and it had no geometry and no pages.
    is_new: bool,
    attached: OnceBox<Attached>,
    /// The turn to sync, to remove pages, or to attach.
    syncing: Mutex<()>,
}

impl FileStore {
    pub(super) fn open(options: Options, found: Found, layout: Layout) -> io::Result<Self> {
        let has_pages = (found.names.iter()).any(|name| layout.naming.parse(name).is_some());
        let (limit, direct_io) = (options.max_open_files, options.direct_io);
        let store = Self {
            files: Files::new(found.directory, layout, limit, direct_io),
            recorded: found.geometry,
            is_new: !options.read_only && found.geometry.is_none() && !has_pages,
            options,
            attached: OnceBox::new(),
            syncing: Mutex::new(()),
        };
        if let Some(geometry) = store.recorded {
            store.attached(geometry.page_size)?;
        }
        Ok(store)
    }

    fn invalid(&self, problem: impl std::fmt::Display) -> io::Error {
        error_at(
            self.files.directory.path(),
            ErrorKind::InvalidInput,
            problem,
        )
    }

    #[inline]
    fn attached(&self, page_size: usize) -> io::Result<&Attached> {
        match self.attached.get() {
            Some(attached) if attached.page_size == page_size => Ok(attached),
            _ => self.attach_slowly(page_size),
        }
    }

    #[cold]
    fn attach_slowly(&self, page_size: usize) -> io::Result<&Attached> {
        let _turn = self.syncing.lock();
        match self.attached.get() {
            Some(attached) if attached.page_size == page_size => return Ok(attached),
            Some(Attached { page_size: has, .. }) => {
                return Err(self.invalid(format!("its pages have {has} bytes, not {page_size}")));
            }
            None if !(1..=1 << 30).contains(&page_size) => {
                return Err(self.invalid(format!("a page cannot have {page_size} bytes")));
            }
            None if self.options.direct_io && !page_size.is_multiple_of(SECTOR) => {
                return Err(self.invalid(format!(
                    "direct I/O needs pages of a multiple of {SECTOR} bytes, not {page_size}"
                )));
            }
            None => {}
        }
        let checked =
            take_up(&self.files, &self.options, self.recorded, page_size)?.map(|checksums| {
                Checked {
                    checksums,
                    queue: Queue::new(page_size),
                }
            });
        Ok(self
            .attached
            .get_or_init(|| Attached { page_size, checked }))
    }

    fn checked(&self) -> Option<&Checked> {
        self.attached.get()?.checked.as_ref()
    }

    pub(super) fn page_size(&self) -> Option<usize> {
        self.attached.get().map(|attached| attached.page_size)
    }

    pub(super) fn has_checksums(&self) -> bool {
        self.checked().is_some()
    }

    pub(super) fn unknown_page_size(&self) -> io::Error {
        self.invalid("the size of its pages is not known until a pool is built over it")
    }

    /// Whether any of `pages`, which are those of whole files, has a file or is on its way to one.
    pub(super) fn has_any_of(&self, pages: &RangeInclusive<u64>) -> io::Result<bool> {
        let is_queued = |checked: &Checked| !checked.queue.pages(pages.clone()).is_empty();
        Ok(self.checked().is_some_and(is_queued) || !self.files.data_files(pages)?.is_empty())
    }

    #[cold]
    fn unnamed(&self, kind: ErrorKind) -> io::Error {
        let problem = match self.files.layout.naming {
            Naming::Segments(SegmentNames::Short) => {
                "the page is beyond the last short segment name; use long names"
            }
            _ => "the page is beyond the last segment name",
        };
        error_at(self.files.directory.path(), kind, problem)
    }

    /// Accepts or refuses a page of which the file had `filled` bytes.
    #[inline]
    fn accept(
        &self,
        checked: Option<&Checked>,
        page: u64,
        buf: &mut [u8],
        filled: usize,
    ) -> io::Result<()> {
        buf[filled..].fill(0);
        let (verdict, filled) = match checked {
            Some(checked) => checked.checksums.check(&self.files, page, buf, filled)?,
            None if filled == buf.len() => (Verdict::Whole, filled),
            None if filled == 0 => (Verdict::Absent, 0),
            None => (Verdict::Torn, filled),
        };
        match verdict {
            Verdict::Whole => Ok(()),
            Verdict::Torn if self.options.accept_torn => Ok(()),
            _ => Err(refusal(&self.files, (page, buf.len()), verdict, filled)),
        }
    }

    /// Writes the queued pages, after one sync of the log for them all. Those that fail stay.
    fn write_queued<'a>(&self, checked: &'a Checked, mut writer: Writer<'a>) -> Vec<Failure> {
        let (mut must_settle, mut has_settled) = (writer.is_due(), false);
        let batch = loop {
            if must_settle {
                drop(writer);
                let turn = self.syncing.lock();
                // A failure that matters reaches the next sync, or leaves the log full.
                let _ = checked.checksums.settle(&self.files);
                drop(turn);
                (writer, has_settled) = (checked.checksums.writer(), true);
            }
            let batch = checked.queue.pages(EVERY_PAGE);
            let intents: Vec<_> = batch.iter().map(|(page, it)| (*page, it.sum)).collect();
            let (Some(first), Some(last)) = (intents.first(), intents.last()) else {
                return Vec::new();
            };
            match writer.intend(&self.files, &intents) {
                Ok(()) => break batch,
                // A settled log starts again in the room that it has.
                Err(_) if !has_settled => must_settle = true,
                Err(error) => return vec![(first.0..=last.0, error)],
            }
        };
        let (mut written, mut failures) = (Vec::with_capacity(batch.len()), Vec::new());
        let layout = self.files.layout;
        for run in batch.chunk_by(|a, b| a.0 + 1 == b.0 && layout.index_of(b.0) != 0) {
            let (first, last) = (run[0].0, run[run.len() - 1].0);
            let (id, offset) = self.files.locate(first, run[0].1.bytes.len());
            let mut bufs: Vec<_> = run.iter().map(|it| IoSlice::new(&it.1.bytes)).collect();
            let result = self.files.write(id, offset, &mut bufs);
            for (page, queued) in run {
                writer.record((*page, queued.sum), result.is_ok());
            }
            match result {
                Ok(()) => written.extend_from_slice(run),
                Err(error) => failures.push((first..=last, error)),
            }
        }
        drop(batch);
        checked.queue.remove(written);
        failures
    }

    /// Writes a batch if one is ready, unless another thread is at it and the queue is not long.
    fn make_room(&self, checked: &Checked) -> io::Result<()> {
        let Checked { checksums, queue } = checked;
        let writer = match queue.len() / queue.batch {
            0 => None,
            1 => checksums.try_writer(),
            _ => Some(checksums.writer()),
        };
        let Some(writer) = writer.filter(|_| queue.len() >= queue.batch) else {
            return Ok(());
        };
        match self.write_queued(checked, writer).into_iter().next() {
            Some((_, error)) if queue.len() >= queue.batch => Err(error),
            _ => Ok(()),
        }
    }

    /// Durably removes `pages`, which end where a file does. Nobody may be using them.
    pub(super) fn remove(&self, pages: RangeInclusive<u64>) -> io::Result<()> {
        let files = &self.files;
        files.directory.check_writer()?;
        let _turn = self.syncing.lock();
        let remove = || {
            for (file, len) in files.data_files(&pages)? {
                let first = *files.layout.pages_of(file).start();
                let kept = pages.start().saturating_sub(first);
                match self.page_size().map(|size| kept * size as u64) {
                    _ if kept == 0 => files.remove(FileId::Data(file))?,
                    Some(kept) if kept < len => files.cut(FileId::Data(file), kept)?,
                    Some(_) => {}
                    None => return Err(self.unknown_page_size()),
                }
            }
            Ok(())
        };
        let Some(Checked { checksums, queue }) = self.checked() else {
            return remove().and(files.sync());
        };
        let mut writer = checksums.writer();
        queue.remove(queue.pages(pages.clone()));
        writer.remove(files, pages.clone(), remove)
    }

    /// Every page of the files that have some of `pages`, with those that are on their way there.
    pub(super) fn pages_near(
        &self,
        pages: RangeInclusive<u64>,
        page_size: usize,
    ) -> io::Result<Vec<RangeInclusive<u64>>> {
        if self.page_size().is_some() {
            self.attached(page_size)?;
        }
        let queued = self.checked().map(|it| it.queue.pages(pages.clone()));
        let mut ranges = self.files.pages(&pages, page_size)?;
        let from_its_files_start = |(page, _)| page - self.files.layout.index_of(page)..=page;
        ranges.extend(queued.into_iter().flatten().map(from_its_files_start));
        Ok(merge_ranges(ranges))
    }
}

impl PageStore for FileStore {
    #[inline]
    fn read(&self, page: u64, buf: &mut [u8]) -> io::Result<()> {
        self.read_pages(page, &mut [buf]).map(drop)
    }

    #[inline]
    fn read_pages(&self, first: u64, bufs: &mut [&mut [u8]]) -> io::Result<usize> {
        let Some(size) = bufs.first().map(|buf| buf.len()) else {
            return Ok(0);
        };
        let layout = self.files.layout;
        if !layout.has(layout.file_of(first)) {
            return Err(self.unnamed(ErrorKind::NotFound));
        }
        // Looking into an empty directory does not decide its page size.
        let checked = match self.is_new && self.attached.get().is_none() {
            true => None,
            false => self.attached(size)?.checked.as_ref(),
        };
        let queued = |page| checked.and_then(|checked| checked.queue.get(page));
        if let Some(queued) = queued(first) {
            bufs[0].copy_from_slice(&queued.bytes);
            return Ok(1);
        }
        let run = layout.run(first, bufs.len());
        let joins = |&at: &usize| bufs[at].len() == size && queued(first + at as u64).is_none();
        let run = 1 + (1..run).take_while(joins).count();

        let (id, offset) = self.files.locate(first, size);
        let read = match &mut bufs[..run] {
            [only] => self.files.read(id, offset, &mut [IoSliceMut::new(only)]),
            run => {
                let mut run: Vec<_> = run.iter_mut().map(|buf| IoSliceMut::new(buf)).collect();
                self.files.read(id, offset, &mut run)
            }
        };
        let filled = match read {
            Err(missing) if missing.kind() == ErrorKind::NotFound => {
                return match self.accept(checked, first, bufs[0], 0) {
                    Err(error) if error.kind() == ErrorKind::NotFound => Err(missing),
                    result => result.map(|()| 1),
                };
            }
            read => read?,
        };
        self.accept(checked, first, bufs[0], filled.min(size))?;
        let is_good = |&at: &usize| {
            filled >= (at + 1) * size
                && (self.accept(checked, first + at as u64, bufs[at], size)).is_ok()
        };
        Ok(1 + (1..run).take_while(is_good).count())
    }

    fn write(&self, page: u64, buf: &[u8]) -> io::Result<()> {
        self.write_pages(page, &[buf])?;
        let Some(checked) = self.checked() else {
            return Ok(());
        };
        // Threads that wait here together share a batch.
        let writer = checked.checksums.writer();
        if checked.queue.get(page).is_none() {
            return Ok(());
        }
        let mut failures = self.write_queued(checked, writer).into_iter();
        match failures.find(|(pages, _)| pages.contains(&page)) {
            Some((_, error)) => {
                let _writer = checked.checksums.writer();
                checked.queue.remove(checked.queue.pages(page..=page));
                Err(error)
            }
            None => Ok(()),
        }
    }

    fn write_pages(&self, first: u64, bufs: &[&[u8]]) -> io::Result<usize> {
        let Some(size) = bufs.first().map(|buf| buf.len()) else {
            return Ok(0);
        };
        self.check_writable(first)?;
        self.files.directory.check_writer()?;
        let run = &bufs[..self.files.layout.run(first, bufs.len().min(MOST_BUFFERS))];
        let run = &run[..run.iter().take_while(|buf| buf.len() == size).count()];
        match &self.attached(size)?.checked {
            Some(checked) => {
                self.make_room(checked)?;
                for (at, buf) in run.iter().enumerate() {
                    checked.queue.push(first + at as u64, buf);
                }
            }
            None => {
                let (id, offset) = self.files.locate(first, size);
                let mut bufs: Vec<_> = run.iter().map(|buf| IoSlice::new(buf)).collect();
                self.files.write(id, offset, &mut bufs)?;
            }
        }
        Ok(run.len())
    }

    fn submit(&self) -> io::Result<()> {
        let Some(checked) = self.checked().filter(|checked| checked.queue.len() > 0) else {
            return Ok(());
        };
        self.files.directory.check_writer()?;
        let failures = self.write_queued(checked, checked.checksums.writer());
        match failures.into_iter().next() {
            Some((pages, error)) => Err(retriable(Some(*pages.start()), error)),
            None => Ok(()),
        }
    }

    fn sync(&self) -> io::Result<()> {
        if self.options.read_only {
            return Ok(());
        }
        self.files.directory.check_writer()?;
        let submitted = self.submit();
        let _turn = self.syncing.lock();
        match self.checked() {
            Some(checked) => checked.checksums.settle(&self.files)?,
            None => self.files.sync()?,
        }
        submitted
    }

    fn attach(&self, page_size: usize) -> io::Result<()> {
        self.attached(page_size).map(drop)
    }

    fn pages(&self, page_size: usize) -> io::Result<Vec<RangeInclusive<u64>>> {
        self.pages_near(EVERY_PAGE, page_size)
    }

    #[inline]
    fn check_writable(&self, page: u64) -> io::Result<()> {
        let layout = self.files.layout;
        if self.options.read_only {
            self.files.directory.check_writer()
        } else if !layout.has(layout.file_of(page)) {
            Err(self.unnamed(ErrorKind::InvalidInput))
        } else {
            Ok(())
        }
    }
}

impl Drop for FileStore {
    fn drop(&mut self) {
        // There is nobody to tell of an error. A forked child must not even take a lock, which a
        // thread that it lacks may hold.
        if self.files.directory.check_writer().is_ok() && !crate::model_has_failed() {
            let _ = self.submit();
        }
    }
}

/// Forwards the methods of `PageStore` that both stores have to the field `inner`.
macro_rules! forward_to_inner {
    () => {
        #[inline]
        fn read(&self, page: u64, buf: &mut [u8]) -> io::Result<()> {
            self.inner.read(page, buf)
        }

        /// Reads as far as the end of the first page's file, with one system call.
        fn read_pages(&self, first: u64, bufs: &mut [&mut [u8]]) -> io::Result<usize> {
            self.inner.read_pages(first, bufs)
        }

        /// Writes the page to its file. With checksums that takes a sync of the intent log, which
        /// the pages given to [`write_pages`](Self::write_pages) share.
        fn write(&self, page: u64, buf: &[u8]) -> io::Result<()> {
            self.inner.write(page, buf)
        }

        /// With checksums, holds the pages back until there are 4 MiB of them.
        fn write_pages(&self, first: u64, bufs: &[&[u8]]) -> io::Result<usize> {
            self.inner.write_pages(first, bufs)
        }

        fn submit(&self) -> io::Result<()> {
            self.inner.submit()
        }

        /// Once the system has failed a sync, every later call fails too.
        fn sync(&self) -> io::Result<()> {
            self.inner.sync()
        }

        /// Records the page size in a directory that has none, and refuses any other.
        fn attach(&self, page_size: usize) -> io::Result<()> {
            self.inner.attach(page_size)
        }

        /// Lists holes too, and a last page that is cut short: reading that reports the damage.
        fn pages(&self, page_size: usize) -> io::Result<Vec<RangeInclusive<u64>>> {
            self.inner.pages(page_size)
        }

        #[inline]
        fn check_writable(&self, page: u64) -> io::Result<()> {
            self.inner.check_writable(page)
        }
    };
}

pub(super) use forward_to_inner;
