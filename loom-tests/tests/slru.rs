//! Models of the buffer pool. Page bytes, and the store's pages, are guarded by loom's cells, so
//! any access that is not ordered with a conflicting one fails the model.

#![cfg(loom)]

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};

use loom::cell::UnsafeCell;
use loom::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use loom::thread;
use nearside_loom_tests::model;
use nearside_slru::{Error, PageStore, Pool, WordPool};

/// Pages that are kept resident, to leave the others fewer frames. They are never written.
const BALLAST: [u64; 3] = [100, 101, 102];

#[derive(Default)]
struct Records {
    written: BTreeMap<u64, u64>,
    synced: BTreeMap<u64, u64>,
    reads: Vec<u64>,
    reads_to_fail: usize,
    writes_to_fail: usize,
    /// The highest position that the hook was given.
    flushed: u64,
}

/// A store of one-word pages, in which a page that was never written holds its number.
///
/// Its records are behind std's mutex, which loom cannot see, so it orders nothing for the pool.
#[derive(Default)]
struct Disk {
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

    fn records(&self) -> std::sync::MutexGuard<'_, Records> {
        self.records.lock().unwrap()
    }

    fn touch(&self, page: u64) {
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

fn value(bytes: &[u8]) -> u64 {
    u64::from_le_bytes(bytes.try_into().unwrap())
}

/// Builds a pool of the given kind in which `$free` frames are not ballast.
macro_rules! build {
    ($kind:ident, $free:expr) => {{
        let disk = Arc::new(Disk::default());
        let log = disk.clone();
        let builder = $kind::builder().frames(4).page_size(8);
        let builder = builder.before_write(move |_, lsn| {
            let mut records = log.records();
            records.flushed = records.flushed.max(lsn);
            Ok(())
        });
        let pool = builder.build(disk).unwrap();
        for &page in &BALLAST[..4 - $free] {
            pool.keep_resident(page).unwrap();
        }
        pool.store().records().reads.clear();
        Arc::new(pool)
    }};
}

type Bytes = Pool<Arc<Disk>>;
type Words = WordPool<Arc<Disk>>;

fn get(pool: &Bytes, page: u64) -> u64 {
    let mut bytes = [0; 8];
    pool.read_at(page, 0, &mut bytes).unwrap();
    value(&bytes)
}

/// Each value is its own log position, which the store checks.
fn set(pool: &Bytes, page: u64, value: u64) {
    let mut bytes = pool.write(page).unwrap();
    bytes.copy_from_slice(&value.to_le_bytes());
    bytes.set_lsn(value);
}

fn set_word(pool: &Words, page: u64, value: u64) {
    let updated = pool.update_with_lsn(page, 0, value, |_| Some(value));
    updated.unwrap().unwrap();
}

/// Makes `page` resident, and has later readers announce themselves instead of being counted.
fn bias(pool: &Bytes, page: u64) {
    (0..4).for_each(|_| drop(pool.read(page).unwrap()));
}

/// Runs `other` on a new thread beside `own`.
fn race<P: Send + Sync + 'static>(pool: &Arc<P>, own: impl FnOnce(&P), other: fn(&P)) {
    let shared = pool.clone();
    let thread = thread::spawn(move || other(&shared));
    own(pool);
    thread.join().unwrap();
}

#[test]
fn loom_hit_against_evict() {
    for biased in [false, true] {
        model(3, move || {
            let pool = build!(Pool, 1);
            pool.prefetch(0).unwrap();
            if biased {
                bias(&pool, 0);
            }
            let hit = |pool: &Bytes| match pool.try_read(0) {
                Ok(bytes) => assert_eq!(value(&bytes), 0),
                Err(error) => assert!(error.is_would_block()),
            };
            race(&pool, hit, |pool| {
                // The frame becomes biased again, for its new page.
                bias(pool, 1);
            });
        });
    }
}

#[test]
fn loom_announced_reader_against_writer() {
    model(3, || {
        let pool = build!(Pool, 4);
        bias(&pool, 0);
        let read_twice = |pool: &Bytes| {
            let (first, second) = (get(pool, 0), get(pool, 0));
            assert!(matches!((first, second), (0, 0 | 7) | (7, 7)));
        };
        race(&pool, read_twice, |pool| set(pool, 0, 7));
        assert_eq!(get(&pool, 0), 7);
    });
}

#[test]
fn loom_counted_reader_against_writer() {
    model(3, || {
        let pool = build!(Pool, 4);
        pool.prefetch(0).unwrap();
        let read = |pool: &Bytes| assert!(matches!(get(pool, 0), 0 | 7));
        race(&pool, read, |pool| set(pool, 0, 7));
    });
}

/// One reader gets the slot and the other is counted.
#[test]
fn loom_two_readers_against_writer() {
    model(2, || {
        let pool = build!(Pool, 4);
        bias(&pool, 0);
        let read = |pool: &Bytes| assert!(matches!(get(pool, 0), 0 | 7));
        let write = |pool: &Bytes| {
            if let Ok(mut bytes) = pool.try_write(0) {
                bytes[0] = 7;
                bytes.set_lsn(7);
            }
        };
        race(&pool, |_| race(&pool, write, read), read);
    });
}

#[test]
fn loom_two_writers_lose_nothing() {
    model(3, || {
        let pool = build!(Pool, 4);
        let add_one = |pool: &Bytes| {
            let mut bytes = pool.write(0).unwrap();
            bytes[0] += 1;
            bytes.set_lsn(2);
        };
        race(&pool, add_one, add_one);
        assert_eq!(get(&pool, 0), 2);
    });
}

#[test]
fn loom_two_misses_read_once() {
    model(3, || {
        let pool = build!(Pool, 1);
        pool.prefetch(0).unwrap();
        let miss = |pool: &Bytes| assert_eq!(get(pool, 1), 1);
        race(&pool, miss, miss);
        assert_eq!(pool.store().records().reads, [0, 1]);
    });
}

#[test]
fn loom_failed_read_caches_nothing() {
    model(3, || {
        let pool = build!(Pool, 2);
        pool.store().records().reads_to_fail = 1;
        let miss = |pool: &Bytes| match pool.read(1) {
            Ok(bytes) => assert_eq!(value(&bytes), 1),
            Err(error) => assert!(matches!(error, Error::Read { page: 1, .. })),
        };
        race(&pool, miss, miss);
        assert_eq!(pool.store().records().reads, [1, 1]);
        assert_eq!(pool.stats().resident, 3);
    });
}

#[test]
fn loom_dirtying_against_write_back() {
    for writes_to_fail in [0, 1] {
        model(3, move || {
            let pool = build!(Pool, 4);
            set(&pool, 0, 5);
            pool.store().records().writes_to_fail = writes_to_fail;
            race(&pool, |pool| set(pool, 0, 7), |pool| _ = pool.checkpoint());
            pool.checkpoint().unwrap();
            assert_eq!(pool.store().records().synced[&0], 7);
        });
    }
}

#[test]
fn loom_dirtying_against_eviction() {
    model(2, || {
        let pool = build!(Pool, 1);
        set(&pool, 0, 5);
        let evict = |pool: &Bytes| assert_eq!(get(pool, 1), 1);
        race(&pool, |pool| set(pool, 0, 7), evict);
        assert_eq!(get(&pool, 0), 7);
    });
}

#[test]
fn loom_checkpoint_against_eviction() {
    let checkpoint: fn(&Bytes) = |pool| {
        pool.checkpoint().unwrap();
        assert_eq!(pool.store().records().synced.get(&0), Some(&5));
    };
    let evict: fn(&Bytes) = |pool| assert_eq!(get(pool, 1), 1);
    // Within the bound on preemptions, loom reaches different orders from each start.
    for (own, other) in [(checkpoint, evict), (evict, checkpoint)] {
        model(3, move || {
            let pool = build!(Pool, 1);
            set(&pool, 0, 5);
            race(&pool, own, other);
        });
    }
}

#[test]
fn loom_keep_resident_against_evict() {
    model(3, || {
        let pool = build!(Pool, 1);
        bias(&pool, 0);
        let keep = |pool: &Bytes| {
            pool.keep_resident(0).unwrap();
            assert!(pool.is_resident(0));
        };
        race(&pool, keep, |pool| _ = pool.try_create(1));
        assert!(pool.allow_eviction(0));
    });
}

#[test]
fn loom_truncate_against_write_back() {
    model(2, || {
        let pool = build!(Pool, 4);
        set(&pool, 0, 5);
        set(&pool, 1, 6);
        let truncate = |pool: &Bytes| pool.truncate(1).unwrap();
        race(&pool, truncate, |pool| pool.checkpoint().unwrap());
        assert_eq!(pool.store().records().written, [(1, 6)].into());
    });
}

#[test]
fn loom_truncate_against_miss() {
    model(3, || {
        let pool = build!(Pool, 4);
        let truncate = |pool: &Bytes| pool.truncate(1).unwrap();
        race(&pool, truncate, |pool| {
            assert!(matches!(
                pool.write(0),
                Ok(_) | Err(Error::Truncated { .. })
            ));
        });
        assert!(!pool.is_resident(0));
    });
}

#[test]
fn loom_word_load_against_refill() {
    model(3, || {
        let pool = build!(WordPool, 1);
        pool.prefetch(1).unwrap();
        let load = |pool: &Words| {
            for page in [1, 2] {
                match pool.try_load(page, 0) {
                    Ok(word) => assert_eq!(word, page),
                    Err(error) => assert!(error.is_would_block()),
                }
            }
        };
        race(&pool, load, |pool| pool.prefetch(2).unwrap());
    });
}

#[test]
fn loom_word_update_against_evict() {
    model(3, || {
        let pool = build!(WordPool, 1);
        // An update that changes nothing leaves the frame biased and clean.
        (0..4).for_each(|_| _ = pool.update(0, 0, |_| None).unwrap());
        let evict = |pool: &Words| pool.prefetch(1).unwrap();
        race(&pool, |pool| set_word(pool, 0, 7), evict);
        assert_eq!(pool.load(0, 0).unwrap(), 7);
    });
}

#[test]
fn loom_word_update_against_write_back() {
    model(3, || {
        let pool = build!(WordPool, 4);
        (2..6).for_each(|value| set_word(&pool, 0, value));
        let checkpoint = |pool: &Words| pool.checkpoint().unwrap();
        race(&pool, |pool| set_word(pool, 0, 7), checkpoint);
        checkpoint(&pool);
        assert_eq!(pool.store().records().synced[&0], 7);
    });
}

/// The call that made the change may not have returned, but whoever has seen it relies on it.
#[test]
fn loom_checkpoint_covers_a_word_that_was_seen() {
    let update: fn(&Words) = |pool| set_word(pool, 1, 0);
    let create: fn(&Words) = |pool| pool.create(1).unwrap();
    for (change, biased) in [(update, false), (update, true), (create, false)] {
        model(2, move || {
            let pool = build!(WordPool, 4);
            pool.prefetch(1).unwrap();
            if biased {
                (0..4).for_each(|_| _ = pool.update(1, 0, |_| None).unwrap());
            }
            race(&pool, change, |pool| {
                if pool.load(1, 0).unwrap() == 0 {
                    pool.checkpoint().unwrap();
                    assert_eq!(pool.store().records().synced.get(&1), Some(&0));
                }
            });
        });
    }
}
