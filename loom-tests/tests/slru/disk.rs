//! A store that checks the order of its calls, and the write-ahead rule.

use std::collections::BTreeMap;
use std::io;
use std::sync::Mutex;

use loom::cell::UnsafeCell;
use loom::sync::atomic::AtomicUsize;
use loom::sync::atomic::Ordering::Relaxed;
use nearside_slru::PageStore;

#[derive(Default)]
pub struct Records {
    pub written: BTreeMap<u64, u64>,
    pub synced: BTreeMap<u64, u64>,
    pub reads: Vec<u64>,
    pub reads_to_fail: usize,
    pub writes_to_fail: usize,
    /// The highest position that the hook was given.
    pub flushed: u64,
}

/// A store of one-word pages, in which a page that was never written holds its number.
///
/// Its records are behind std's mutex, which loom cannot see, so it orders nothing for the pool.
#[derive(Default)]
pub struct Disk {
    records: Mutex<Records>,
    pages: [UnsafeCell<()>; 4],
    calls: AtomicUsize,
}

// SAFETY: the cells hold no data.
unsafe impl Sync for Disk {}

impl Disk {
    /// Lets loom switch threads, as slow I/O would, and opens the records.
    fn call(&self) -> std::sync::MutexGuard<'_, Records> {
        self.calls.fetch_add(1, Relaxed);
        self.records()
    }

    pub fn records(&self) -> std::sync::MutexGuard<'_, Records> {
        self.records.lock().unwrap()
    }

    pub fn touch(&self, page: u64) {
        if let Some(cell) = self.pages.get(page as usize) {
            cell.with_mut(|_| ());
        }
    }
}

fn fail_once(times: &mut usize) -> io::Result<()> {
    match std::mem::take(times) {
        0 => Ok(()),
        _ => Err(io::Error::other("injected")),
    }
}

impl PageStore for Disk {
    fn read(&self, page: u64, buf: &mut [u8]) -> io::Result<()> {
        self.touch(page);
        buf.fill(0xFF);
        let mut records = self.call();
        records.reads.push(page);
        fail_once(&mut records.reads_to_fail)?;
        let value = records.written.get(&page).unwrap_or(&page);
        buf.copy_from_slice(&value.to_le_bytes());
        Ok(())
    }

    fn write(&self, page: u64, buf: &[u8]) -> io::Result<()> {
        self.touch(page);
        let mut records = self.call();
        fail_once(&mut records.writes_to_fail)?;
        assert!(value(buf) <= records.flushed, "written ahead of the log");
        records.written.insert(page, value(buf));
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut records = self.call();
        records.synced = records.written.clone();
        Ok(())
    }

    fn truncate(&self, cutoff: u64) -> io::Result<()> {
        (0..cutoff).for_each(|page| self.touch(page));
        self.call().written.retain(|&page, _| page >= cutoff);
        Ok(())
    }
}

pub fn value(bytes: &[u8]) -> u64 {
    u64::from_le_bytes(bytes.try_into().unwrap())
}
