//! Models of the buffer pool. Page bytes, and the store's pages, are guarded by loom's cells, so
//! any access that is not ordered with a conflicting one fails the model.

#![cfg(loom)]

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};

use loom::cell::UnsafeCell;
use loom::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use nearside_loom_tests::{both, model, three};
use nearside_slru::models::shard_of;
use nearside_slru::{Error, PageStore, Pool, WordPool};
use nearside_sync::modelled::allow_stale_seq_cst_loads;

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
    ($kind:ident, $free:expr) => {
        build!($kind, $free, 1)
    };
    ($kind:ident, $free:expr, $shards:expr) => {{
        let disk = Arc::new(Disk::default());
        let log = disk.clone();
        let builder = $kind::builder().frames(4).page_size(8).shards($shards);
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
        pool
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

#[test]
fn loom_hit_against_evict() {
    for biased in [false, true] {
        model(3, move || {
            let pool = &build!(Pool, 1);
            pool.prefetch(0).unwrap();
            if biased {
                bias(pool, 0);
            }
            let hit = || match pool.try_read(0) {
                Ok(bytes) => assert_eq!(value(&bytes), 0),
                Err(error) => assert!(error.is_would_block()),
            };
            both(hit, || {
                // The frame becomes biased again, for its new page.
                bias(pool, 1);
            });
        });
    }
}

#[test]
fn loom_announced_reader_against_writer() {
    model(3, || {
        let pool = &build!(Pool, 4);
        bias(pool, 0);
        let read_twice = || {
            let (first, second) = (get(pool, 0), get(pool, 0));
            assert!(matches!((first, second), (0, 0 | 7) | (7, 7)));
        };
        both(read_twice, || set(pool, 0, 7));
        assert_eq!(get(pool, 0), 7);
    });
}

#[test]
fn loom_counted_reader_against_writer() {
    model(3, || {
        let pool = &build!(Pool, 4);
        pool.prefetch(0).unwrap();
        let read = || assert!(matches!(get(pool, 0), 0 | 7));
        both(read, || set(pool, 0, 7));
    });
}

/// One reader gets the slot and the other is counted.
#[test]
fn loom_two_readers_against_writer() {
    model(1, || {
        let pool = &build!(Pool, 4);
        bias(pool, 0);
        let read = || assert!(matches!(get(pool, 0), 0 | 7));
        let write = || {
            if let Ok(mut bytes) = pool.try_write(0) {
                bytes[0] = 7;
                bytes.set_lsn(7);
            }
        };
        three(read, read, write);
    });
}

#[test]
fn loom_two_writers_lose_nothing() {
    model(3, || {
        let pool = &build!(Pool, 4);
        let add_one = || {
            let mut bytes = pool.write(0).unwrap();
            bytes[0] += 1;
            bytes.set_lsn(2);
        };
        both(add_one, add_one);
        assert_eq!(get(pool, 0), 2);
    });
}

#[test]
fn loom_two_misses_read_once() {
    model(3, || {
        let pool = &build!(Pool, 1);
        pool.prefetch(0).unwrap();
        let miss = || assert_eq!(get(pool, 1), 1);
        both(miss, miss);
        assert_eq!(pool.store().records().reads, [0, 1]);
    });
}

#[test]
fn loom_failed_read_caches_nothing() {
    model(3, || {
        let pool = &build!(Pool, 2);
        pool.store().records().reads_to_fail = 1;
        let miss = || match pool.read(1) {
            Ok(bytes) => assert_eq!(value(&bytes), 1),
            Err(error) => assert!(matches!(error, Error::Read { page: 1, .. })),
        };
        both(miss, miss);
        assert_eq!(pool.store().records().reads, [1, 1]);
        assert_eq!(pool.stats().resident, 3);
    });
}

#[test]
fn loom_dirtying_against_write_back() {
    for writes_to_fail in [0, 1] {
        model(3, move || {
            let pool = &build!(Pool, 4);
            set(pool, 0, 5);
            pool.store().records().writes_to_fail = writes_to_fail;
            both(|| set(pool, 0, 7), || _ = pool.checkpoint());
            pool.checkpoint().unwrap();
            assert_eq!(pool.store().records().synced[&0], 7);
        });
    }
}

#[test]
fn loom_dirtying_against_eviction() {
    model(2, || {
        let pool = &build!(Pool, 1);
        set(pool, 0, 5);
        let evict = || assert_eq!(get(pool, 1), 1);
        both(|| set(pool, 0, 7), evict);
        assert_eq!(get(pool, 0), 7);
    });
}

#[test]
fn loom_checkpoint_against_eviction() {
    model(3, || {
        let pool = &build!(Pool, 1);
        set(pool, 0, 5);
        let checkpoint = || {
            pool.checkpoint().unwrap();
            assert_eq!(pool.store().records().synced.get(&0), Some(&5));
            // The page's write is over, whichever thread made it.
            pool.store().touch(0);
        };
        both(checkpoint, || assert_eq!(get(pool, 1), 1));
    });
}

#[test]
fn loom_keep_resident_against_evict() {
    model(2, || {
        let pool = &build!(Pool, 1);
        bias(pool, 0);
        let keep = || {
            pool.keep_resident(0).unwrap();
            assert!(pool.is_resident(0));
        };
        both(keep, || _ = pool.try_create(1));
        assert!(pool.allow_eviction(0));
    });
}

#[test]
fn loom_truncate_against_write_back() {
    model(2, || {
        let pool = &build!(Pool, 4);
        set(pool, 0, 5);
        set(pool, 1, 6);
        let truncate = || pool.truncate(1).unwrap();
        both(truncate, || pool.checkpoint().unwrap());
        assert_eq!(pool.store().records().written, [(1, 6)].into());
    });
}

#[test]
fn loom_truncate_against_miss() {
    model(3, || {
        let pool = &build!(Pool, 4);
        let truncate = || pool.truncate(1).unwrap();
        both(truncate, || {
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
        allow_stale_seq_cst_loads();
        let pool = &build!(WordPool, 1);
        pool.prefetch(1).unwrap();
        let load = || {
            for page in [1, 2] {
                match pool.try_load(page, 0) {
                    Ok(word) => assert_eq!(word, page),
                    Err(error) => assert!(error.is_would_block()),
                }
            }
        };
        both(load, || pool.prefetch(2).unwrap());
    });
}

#[test]
fn loom_word_update_against_evict() {
    model(3, || {
        let pool = &build!(WordPool, 1);
        // An update that changes nothing leaves the frame biased and clean.
        (0..4).for_each(|_| _ = pool.update(0, 0, |_| None).unwrap());
        let evict = || pool.prefetch(1).unwrap();
        both(|| set_word(pool, 0, 7), evict);
        assert_eq!(pool.load(0, 0).unwrap(), 7);
    });
}

#[test]
fn loom_word_update_against_write_back() {
    model(3, || {
        let pool = &build!(WordPool, 4);
        (2..6).for_each(|value| set_word(pool, 0, value));
        let checkpoint = || pool.checkpoint().unwrap();
        both(|| set_word(pool, 0, 7), checkpoint);
        checkpoint();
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
            let pool = &build!(WordPool, 4);
            pool.prefetch(1).unwrap();
            if biased {
                (0..4).for_each(|_| _ = pool.update(1, 0, |_| None).unwrap());
            }
            both(
                || change(pool),
                || {
                    if pool.load(1, 0).unwrap() == 0 {
                        pool.checkpoint().unwrap();
                        assert_eq!(pool.store().records().synced.get(&1), Some(&0));
                    }
                },
            );
        });
    }
}

/// Each side changes its page's word and then reads the other's, by a load or by a refused update.
#[test]
fn loom_words_are_sequentially_consistent() {
    let load: fn(&Words, u64) -> u64 = |pool, page| pool.load(page, 0).unwrap();
    let refuse: fn(&Words, u64) -> u64 = |pool, page| {
        let refused = pool.update(page, 0, |_| None).unwrap();
        refused.unwrap_err()
    };
    for read in [load, refuse] {
        model(1, move || {
            let pool = &build!(WordPool, 4);
            (0..2).for_each(|page| pool.prefetch(page).unwrap());
            let side = |own: u64| {
                set_word(pool, own, 7);
                read(pool, 1 - own)
            };
            assert!(matches!(both(|| side(0), || side(1)), (7, _) | (_, 7)));
        });
    }
}

/// The same, while one page moves to another frame. The old frame still has the old word, and
/// only its version keeps a load from returning that.
#[test]
fn loom_words_are_sequentially_consistent_across_frames() {
    model(1, || {
        let pool = &build!(WordPool, 3);
        pool.keep_resident(0).unwrap();
        pool.prefetch(1).unwrap();
        pool.keep_resident(2).unwrap();
        let stay = || {
            set_word(pool, 0, 7);
            pool.try_load(1, 0).unwrap_or(7)
        };
        let move_page = || {
            pool.keep_resident(3).unwrap();
            pool.allow_eviction(2);
            set_word(pool, 1, 7);
            pool.load(0, 0).unwrap()
        };
        assert!(matches!(both(stay, move_page), (7, _) | (_, 7)));
    });
}

/// A reader meets the page while it is being read in, and so takes the slow path. Between its look
/// at the frame and its latch, the frame passes to another page and back to the same state.
#[test]
fn loom_a_waiting_reader_looks_at_the_page_again() {
    let read: fn(&Bytes) -> Result<u64, Error> = |pool| pool.try_read(0).map(|it| value(&it));
    let pin: fn(&Bytes) -> Result<u64, Error> = |pool| pool.try_pin(0).map(|it| it.page());
    for enter in [read, pin] {
        model(3, move || {
            let pool = &build!(Pool, 1);
            let reader = || match enter(pool) {
                Ok(found) => assert_eq!(found, 0),
                Err(error) => assert!(error.is_would_block()),
            };
            both(reader, || {
                (0..2).for_each(|page| pool.prefetch(page).unwrap())
            });
        });
    }
}

/// The same for a writer.
#[test]
fn loom_a_waiting_writer_looks_at_the_page_again() {
    model(3, || {
        let pool = &build!(Pool, 1);
        let writer = || match pool.try_write(0) {
            Ok(bytes) => assert_eq!(bytes.page(), 0),
            Err(error) => assert!(error.is_would_block()),
        };
        both(writer, || {
            (0..2).for_each(|page| pool.prefetch(page).unwrap())
        });
    });
}

/// No time passes in a model, so a reader that waited for the writer would wait for ever.
#[test]
fn loom_a_second_guard_passes_a_waiting_writer() {
    for biased in [false, true] {
        model(3, move || {
            let pool = &build!(Pool, 4);
            pool.prefetch(0).unwrap();
            if biased {
                bias(pool, 0);
            }
            let read_twice = || {
                let first = pool.read(0).unwrap();
                let (seen, second) = (value(&first), pool.read(0).unwrap());
                drop(first);
                assert!(matches!(pool.write(0), Err(Error::Deadlock { .. })));
                assert_eq!(value(&second), seen);
            };
            both(read_twice, || set(pool, 0, 7));
        });
    }
}

/// Adds one to page 0 through an upgrade, and tells whether it could.
fn add_by_upgrade(pool: &Bytes) -> bool {
    let shared = pool.read(0).unwrap();
    let seen = shared[0];
    match pool.upgrade(shared) {
        Ok(mut bytes) => {
            bytes[0] = seen + 1;
            bytes.set_lsn(2);
            true
        }
        Err(Error::UpgradeConflict { .. }) => false,
        Err(error) => panic!("{error}"),
    }
}

#[test]
fn loom_upgrade_against_a_writer() {
    let write: fn(&Bytes) -> bool = |pool| pool.write(0).map(|mut it| it[0] += 1).is_ok();
    for (rival, biased) in [(write, false), (write, true), (add_by_upgrade, true)] {
        model(2, move || {
            let pool = &build!(Pool, 4);
            pool.store().records().flushed = 2;
            pool.prefetch(0).unwrap();
            if biased {
                bias(pool, 0);
            }
            let (first, second) = both(|| add_by_upgrade(pool), || rival(pool));
            assert!(first || second);
            assert_eq!(get(pool, 0), u64::from(first) + u64::from(second));
        });
    }
}

#[test]
fn loom_upgrade_against_evict() {
    model(1, || {
        let pool = &build!(Pool, 1);
        bias(pool, 0);
        both(|| assert!(add_by_upgrade(pool)), || _ = pool.try_create(1));
        assert_eq!(get(pool, 0), 1);
    });
}

#[test]
fn loom_pin_against_evict() {
    model(3, || {
        let pool = &build!(Pool, 1);
        pool.prefetch(0).unwrap();
        let cursor = || {
            if let Ok(pin) = pool.try_pin(0) {
                assert!(pin.page() == 0 && pool.is_resident(0));
            }
        };
        both(cursor, || _ = pool.try_create(1));
    });
}

#[test]
fn loom_discard_against_a_pin() {
    model(2, || {
        let pool = &build!(Pool, 4);
        set(pool, 0, 5);
        let cursor = || {
            if let Ok(pin) = pool.try_pin(0) {
                assert_eq!(value(&pin.read().unwrap()), 5);
            }
        };
        both(cursor, || pool.discard(0..1).unwrap());
        assert!(!pool.is_resident(0));
    });
}

#[test]
fn loom_discard_against_a_reader() {
    model(2, || {
        let pool = &build!(Pool, 4);
        set(pool, 0, 5);
        let read = || assert!(matches!(get(pool, 0), 0 | 5));
        both(read, || pool.discard(0..1).unwrap());
        assert_eq!(get(pool, 0), 0);
    });
}

#[test]
fn loom_discard_against_write_back() {
    model(3, || {
        let pool = &build!(Pool, 4);
        set(pool, 0, 5);
        let remove = || {
            pool.discard(0..1).unwrap();
            pool.store().truncate(1).unwrap();
        };
        both(remove, || pool.checkpoint().unwrap());
        assert!(pool.store().records().written.is_empty());
    });
}

#[test]
fn loom_flush_against_eviction() {
    model(3, || {
        let pool = &build!(Pool, 1);
        set(pool, 0, 5);
        let flush = || {
            pool.flush(0..1).unwrap();
            assert_eq!(pool.store().records().synced.get(&0), Some(&5));
            pool.store().touch(0);
        };
        both(flush, || assert_eq!(get(pool, 1), 1));
    });
}

/// One flush has page 0 in its batch and wants page 1, whose writer flushes page 0.
#[test]
fn loom_two_flushes_and_a_writer_never_deadlock() {
    model(2, || {
        let pool = &build!(Pool, 4);
        set(pool, 0, 5);
        set(pool, 1, 6);
        let writer = || {
            let _held = pool.write(1).unwrap();
            pool.flush(0..1).unwrap();
        };
        both(writer, || pool.flush(0..2).unwrap());
        assert_eq!(pool.store().records().synced, [(0, 5), (1, 6)].into());
    });
}

#[test]
fn loom_the_oldest_position_covers_what_is_not_durable() {
    for writes_to_fail in [0, 1] {
        model(3, move || {
            let pool = &build!(Pool, 4);
            let checkpoint = pool.begin_checkpoint();
            set(pool, 0, 5);
            pool.store().records().writes_to_fail = writes_to_fail;
            let finish = || match checkpoint.finish().unwrap() {
                Some(oldest) => assert_eq!(oldest, 5),
                None => {
                    assert_eq!(pool.store().records().synced.get(&0), Some(&5));
                    pool.store().touch(0);
                }
            };
            both(finish, || _ = pool.write_back(1));
        });
    }
}

#[test]
fn loom_a_words_position_is_dirty_until_the_word_is_written() {
    model(3, || {
        let pool = &build!(WordPool, 4);
        set_word(pool, 0, 5);
        both(|| set_word(pool, 0, 7), || pool.write_back(1).unwrap());
        let is_written = pool.store().records().written.get(&0) == Some(&7);
        assert!(is_written || pool.oldest_dirty_lsn().is_some_and(|lsn| lsn <= 7));
    });
}

#[test]
fn loom_read_ahead_against_a_miss() {
    for reads_to_fail in [0, 1] {
        model(2, move || {
            let pool = &build!(Pool, 2);
            pool.store().records().reads_to_fail = reads_to_fail;
            let miss = || pool.read(1).map(|bytes| assert_eq!(value(&bytes), 1));
            let (ahead, missed) = both(|| pool.read_ahead(0..2), miss);
            let failures = usize::from(ahead.is_err()) + usize::from(missed.is_err());
            assert_eq!(failures, reads_to_fail);
            assert_eq!([0, 1].map(|page| get(pool, page)), [0, 1]);
        });
    }
}

/// A page of each of two shards. Only page 0 is written.
fn one_of_each_shard(pool: &Bytes) -> [u64; 2] {
    let other = (200..300).find(|&page| shard_of(pool, page) != shard_of(pool, 0));
    [0, other.unwrap()]
}

/// The one free frame holds a dirty page of one shard, and a page of the other wants it.
#[test]
fn loom_a_miss_takes_a_frame_from_another_shard() {
    model(1, || {
        let pool = &build!(Pool, 1, 2);
        let [own, other] = one_of_each_shard(pool);
        set(pool, own, 5);
        let flush = || {
            pool.flush(own..=own).unwrap();
            assert_eq!(pool.store().records().synced.get(&own), Some(&5));
        };
        both(flush, || assert_eq!(get(pool, other), other));
        assert_eq!((get(pool, own), pool.stats().resident), (5, 4));
    });
}

#[test]
fn loom_misses_in_two_shards_share_the_last_frames() {
    model(2, || {
        let pool = &build!(Pool, 2, 2);
        let [own, other] = one_of_each_shard(pool);
        pool.prefetch(1).unwrap();
        let miss = |page| assert_eq!(get(pool, page), page);
        both(|| miss(own), || miss(other));
        assert_eq!(pool.stats().resident, 4);
    });
}

#[test]
fn loom_truncate_against_a_miss_in_either_shard() {
    for shard in 0..2 {
        model(2, move || {
            let pool = &build!(Pool, 4, 2);
            let page = one_of_each_shard(pool)[shard];
            let miss = || {
                assert!(matches!(
                    pool.read(page),
                    Ok(_) | Err(Error::Truncated { .. })
                ))
            };
            both(|| pool.truncate(page + 1).unwrap(), miss);
            assert!(!pool.is_resident(page));
        });
    }
}
