//! Waiting for a latch, upgrades and pins.

use nearside_loom_tests::{both, hands_over, model};
use nearside_slru::{Error, Pool};

use crate::disk::value;
use crate::pools::{Bytes, bias, build, get, set};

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
fn loom_a_new_version_follows_its_writer() {
    let read = || {
        let pool = build!(Pool, 4);
        let version = pool.read(0).unwrap().version();
        (pool, version)
    };
    hands_over(
        read,
        |(pool, _)| set(pool, 0, 5),
        |(pool, version)| !pool.is_current(*version),
    );
}
