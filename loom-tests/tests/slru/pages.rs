//! Reads and writes of pages against eviction, write-back and truncation.

use nearside_loom_tests::{both, model, three};
use nearside_slru::{Error, Pool};

use crate::disk::value;
use crate::pools::{bias, build, get, set};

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
