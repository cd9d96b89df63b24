//! A store that fails on demand, knows what is durable, and checks the write-ahead rule.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::sync::{Arc, Mutex, MutexGuard};

use arbitrary::Arbitrary;
use nearside::slru::PageStore;

pub const WORDS: usize = 4;

/// Each word is the log position of the change that set it.
pub type Page = [u64; WORDS];
pub type Pages = BTreeMap<u64, Page>;

pub fn decode(bytes: &[u8]) -> Page {
    std::array::from_fn(|at| u64::from_le_bytes(bytes.as_chunks().0[at]))
}

#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Fault {
    Read,
    Write,
    Hook,
    Sync,
    Truncate,
}

#[derive(Default)]
pub struct Disk {
    pub cached: Pages,
    pub durable: Pages,
    /// The highest position that the hook has accepted for each page.
    flushed: BTreeMap<u64, u64>,
    /// For each kind of call, a bit for each of the next ones that is to fail.
    pub plan: [u64; 5],
    /// Which kinds have failed since this was cleared.
    pub failed: [bool; 5],
}

impl Disk {
    fn attempt(&mut self, kind: Fault) -> io::Result<()> {
        let fails = self.plan[kind as usize] & 1 == 1;
        self.plan[kind as usize] >>= 1;
        self.failed[kind as usize] |= fails;
        if fails {
            Err(io::Error::other("a planned fault"))
        } else {
            Ok(())
        }
    }
}

#[derive(Clone, Default)]
pub struct Store(Arc<Mutex<Disk>>);

impl Store {
    pub fn disk(&self) -> MutexGuard<'_, Disk> {
        self.0.lock().unwrap()
    }

    pub fn flush_log(&self, page: u64, lsn: u64) -> io::Result<()> {
        let mut disk = self.disk();
        disk.attempt(Fault::Hook)?;
        let flushed = disk.flushed.entry(page).or_default();
        *flushed = lsn.max(*flushed);
        Ok(())
    }
}

impl PageStore for Store {
    fn read(&self, page: u64, buf: &mut [u8]) -> io::Result<()> {
        let mut disk = self.disk();
        // A failed read leaves rubbish in the frame.
        buf.fill(0xEE);
        disk.attempt(Fault::Read)?;
        let words = disk.cached.get(&page).ok_or(ErrorKind::NotFound)?;
        buf.copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
        Ok(())
    }

    fn write(&self, page: u64, buf: &[u8]) -> io::Result<()> {
        let (mut disk, mut words) = (self.disk(), decode(buf));
        assert!(
            words.iter().all(|&lsn| lsn <= disk.flushed[&page]),
            "ahead of the log"
        );
        // A failed write tears the page.
        let result = disk
            .attempt(Fault::Write)
            .inspect_err(|_| words[WORDS / 2..].fill(0));
        disk.cached.insert(page, words);
        result
    }

    /// Takes up to three pages, and stops before one that fails.
    fn read_pages(&self, first: u64, bufs: &mut [&mut [u8]]) -> io::Result<usize> {
        self.read(first, bufs[0])?;
        let others = 1..bufs.len().min(3);
        let is_read = |&at: &usize| self.read(first + at as u64, bufs[at]).is_ok();
        Ok(1 + others.take_while(is_read).count())
    }

    fn write_pages(&self, first: u64, bufs: &[&[u8]]) -> io::Result<usize> {
        self.write(first, bufs[0])?;
        let is_written = |&at: &usize| self.write(first + at as u64, bufs[at]).is_ok();
        Ok(1 + (1..bufs.len().min(3)).take_while(is_written).count())
    }

    fn sync(&self) -> io::Result<()> {
        let mut disk = self.disk();
        disk.attempt(Fault::Sync)?;
        disk.durable = disk.cached.clone();
        Ok(())
    }

    /// Removes whole groups of four pages, as if they were files.
    fn truncate(&self, cutoff: u64) -> io::Result<()> {
        let mut disk = self.disk();
        if cutoff > 0 {
            disk.attempt(Fault::Truncate)?;
        }
        disk.cached.retain(|page, _| page / 4 >= cutoff / 4);
        disk.durable.retain(|page, _| page / 4 >= cutoff / 4);
        Ok(())
    }
}
