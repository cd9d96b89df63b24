//! Discarding, flushing and reading ahead.

use nearside_loom_tests::{both, model};
use nearside_slru::models::oldest_dirty_lsn;
use nearside_slru::{PageStore, Pool, WordPool};

use crate::disk::value;
use crate::pools::{build, get, set, set_word};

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
fn loom_a_position_stops_being_dirty_only_after_its_write() {
    model(3, || {
        let pool = &build!(Pool, 4);
        set(pool, 0, 5);
        let sync = || {
            oldest_dirty_lsn(pool)
                .is_none()
                .then(|| pool.store().touch(0))
        };
        both(sync, || pool.write_back(1).unwrap());
    });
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
