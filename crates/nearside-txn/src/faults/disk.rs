//! A simulated disk with a log's three files, and a fourth for checksummed pages.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use fastrand::Rng;
use nearside_slru::PageStore;

use crate::disk::{Control, Kind, Records};
use crate::model::{self, Files, Medium};
use crate::status::PAGE_BYTES;
use crate::{Builder, CommitLog, Error, Recovery, Transactions};

const NAMES: [&str; 4] = ["control", "journal", "images", "pages"];
const SECTOR: usize = 512;
/// A page is followed by a sector with its checksum, which is not 0 for a page of zeros.
const STRIDE: usize = PAGE_BYTES + SECTOR;

#[derive(Clone, Default)]
pub struct Disk(Arc<Mutex<State>>);

/// Called before each write and sync, with the file's name and whether it is a sync.
type Watcher = Box<dyn FnMut(&State, &str, bool) -> io::Result<()> + Send>;

/// Given a write's file, offset and length, says after how many bytes it fails, if it does.
type WriteFault = fn(&str, usize, usize) -> Option<usize>;

#[derive(Default)]
pub struct State {
    files: [File; 4],
    pub is_full: bool,
    pub watcher: Option<Watcher>,
    pub write_fault: Option<WriteFault>,
    /// How many of the next reads of a page fail.
    pub failing_reads: usize,
    pub syncs: usize,
}

#[derive(Default)]
struct File {
    current: Vec<u8>,
    durable: Vec<u8>,
    unsynced: Vec<(usize, Vec<u8>)>,
}

fn put(file: &mut Vec<u8>, offset: usize, bytes: &[u8]) {
    file.resize(file.len().max(offset + bytes.len()), 0);
    file[offset..][..bytes.len()].copy_from_slice(bytes);
}

impl State {
    /// What a power cut could leave: of each unsynced write, some sectors or the first bytes.
    pub fn after_power_cut(&self, random: &mut Rng) -> Disk {
        let files = self.files.each_ref().map(|file| {
            let mut durable = file.durable.clone();
            for (offset, bytes) in &file.unsynced {
                if random.bool() {
                    put(
                        &mut durable,
                        *offset,
                        &bytes[..random.usize(..=bytes.len())],
                    );
                    continue;
                }
                for (at, sector) in bytes.chunks(SECTOR).enumerate().filter(|_| random.bool()) {
                    put(&mut durable, offset + at * SECTOR, sector);
                }
            }
            File {
                current: durable.clone(),
                durable,
                unsynced: Vec::new(),
            }
        });
        Disk(Arc::new(Mutex::new(Self {
            files,
            ..Self::default()
        })))
    }

    fn watch(&mut self, file: usize, is_sync: bool) -> io::Result<()> {
        let mut watcher = self.watcher.take();
        let result = (watcher.as_mut()).map_or(Ok(()), |it| it(self, NAMES[file], is_sync));
        self.watcher = watcher;
        result
    }
}

impl Disk {
    pub fn for_transactions() -> Self {
        let disk = Self::default();
        model::format(disk.files()).unwrap();
        disk
    }

    pub fn for_bare_log() -> Self {
        let (disk, control) = (Self::default(), Control::new(Kind::Bare));
        disk.files().format(&control, &Records::default()).unwrap();
        disk
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    pub fn after_power_cut(&self, seed: u64) -> Self {
        self.state().after_power_cut(&mut Rng::with_seed(seed))
    }

    pub fn journal_len(&self) -> usize {
        self.state().files[1].current.len()
    }

    pub fn recover(&self, builder: Builder<Transactions>) -> Result<Recovery, Error> {
        model::recover(builder, self.files(), Handle(self.clone(), 3))
    }

    pub fn open(&self) -> Transactions {
        let recovery = self.recover(Transactions::builder().frames(4));
        recovery.unwrap().finish().unwrap()
    }

    pub fn open_bare(&self, builder: Builder<CommitLog>) -> CommitLog {
        self.try_open_bare(builder).unwrap()
    }

    pub fn try_open_bare(&self, builder: Builder<CommitLog>) -> Result<CommitLog, Error> {
        let opened = self.files().open(Box::new(Handle(self.clone(), 3)), None)?;
        Ok(builder.settings.resume(opened)?.0)
    }

    fn files(&self) -> Files {
        Files {
            control: Box::new(Handle(self.clone(), 0)),
            journal: Box::new(Handle(self.clone(), 1)),
            images: Box::new(Handle(self.clone(), 2)),
        }
    }
}

struct Handle(Disk, usize);

impl Medium for Handle {
    fn path(&self) -> &Path {
        Path::new(NAMES[self.1])
    }

    fn read_all(&self) -> io::Result<Vec<u8>> {
        Ok(self.0.state().files[self.1].current.clone())
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let (mut state, offset) = (self.0.state(), offset as usize);
        state.watch(self.1, false)?;
        let fits = !state.is_full || offset + bytes.len() <= state.files[self.1].current.len();
        if !fits && offset > state.files[self.1].current.len() {
            return Err(ErrorKind::StorageFull.into());
        }
        let bytes = &bytes[..if fits { bytes.len() } else { 100 }];
        let failure = (state.write_fault).and_then(|it| it(NAMES[self.1], offset, bytes.len()));
        let bytes = &bytes[..failure.unwrap_or(bytes.len())];
        let file = &mut state.files[self.1];
        put(&mut file.current, offset, bytes);
        file.unsynced.push((offset, bytes.to_vec()));
        if failure.is_some() {
            return Err(io::Error::other("injected"));
        }
        fits.then_some(()).ok_or(ErrorKind::StorageFull.into())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.0.state();
        state.watch(self.1, true)?;
        state.syncs += 1;
        let file = &mut state.files[self.1];
        for (offset, bytes) in file.unsynced.drain(..) {
            put(&mut file.durable, offset, &bytes);
        }
        Ok(())
    }

    fn cut(&self, len: u64) -> io::Result<()> {
        self.0.state().files[self.1].current.truncate(len as usize);
        Ok(())
    }
}

impl PageStore for Handle {
    fn read(&self, page: u64, buf: &mut [u8]) -> io::Result<()> {
        let mut state = self.0.state();
        if state.failing_reads > 0 {
            state.failing_reads -= 1;
            return Err(io::Error::other("injected"));
        }
        let rest = state.files[self.1].current.get(page as usize * STRIDE..);
        let rest = (rest.filter(|it| !it.is_empty())).ok_or(ErrorKind::NotFound)?;
        let stored = rest.get(..STRIDE).ok_or(ErrorKind::UnexpectedEof)?;
        buf.copy_from_slice(&stored[..PAGE_BYTES]);
        match stored[PAGE_BYTES..].starts_with(&crc32fast::hash(buf).to_le_bytes()) {
            true => Ok(()),
            false => Err(ErrorKind::InvalidData.into()),
        }
    }

    fn write(&self, page: u64, buf: &[u8]) -> io::Result<()> {
        let mut bytes = [buf, &crc32fast::hash(buf).to_le_bytes()].concat();
        bytes.resize(STRIDE, 0);
        self.write_at(&bytes, page * STRIDE as u64)
    }

    fn sync(&self) -> io::Result<()> {
        Medium::sync(self)
    }

    fn truncate(&self, _: u64) -> io::Result<()> {
        Ok(())
    }
}
