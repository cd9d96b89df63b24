//! Dropping the pages below a cutoff, and no others.

use std::io::ErrorKind;
use std::thread::{scope, sleep};

use nearside_slru::Error;

use crate::support::*;

#[test]
fn a_store_that_cannot_truncate_loses_nothing() {
    let pool = pool(4, Numbered);
    put(&pool, 0, 7);
    let error = pool.truncate(1).unwrap_err();
    assert!(error.to_string().contains("does not support truncation"));
    assert_eq!((get(&pool, 0), pool.stats().dirty), (7, 1));
    assert!(matches!(pool.pages(), Err(Error::List { .. })));
}

#[test]
fn a_full_disk_can_be_truncated() {
    let disk = Disk::default();
    let pool = word_pool(4, &disk);
    (0..4).for_each(|page| pool.create(page).unwrap());
    disk.fail(ErrorKind::StorageFull, |call| {
        matches!(call, Call::Write(_))
    });
    pool.truncate(3).unwrap();
    for result in [
        pool.load(2, 0).map(drop),
        pool.try_load(2, 0).map(drop),
        pool.create(2),
    ] {
        assert!(matches!(
            result,
            Err(Error::Truncated {
                page: 2,
                cutoff: 3,
                ..
            })
        ));
    }
    assert_eq!(pool.pages().unwrap(), [3..=3]);
}

#[test]
fn a_truncation_that_failed_can_be_finished() {
    let disk = Disk::with_pages(8);
    let pool = pool(4, &disk);
    disk.fail(ErrorKind::Other, |call| call == Call::Truncate(5));
    assert!(matches!(
        pool.truncate(5),
        Err(Error::Truncate { cutoff: 5, .. })
    ));
    disk.heal();
    pool.truncate(5).unwrap();
    assert_eq!((stored(&disk, 4), stored(&disk, 5)), (None, Some(5)));
}

#[test]
fn no_checkpoint_succeeds_while_the_store_has_older_contents_of_a_truncated_page() {
    let disk = Disk::with_pages(8);
    let pool = pool(4, &disk);
    let is_truncation = |call| matches!(call, Call::Truncate(1..));
    disk.fail(ErrorKind::Other, is_truncation);
    put(&pool, 3, 30);
    put(&pool, 6, 60);
    pool.truncate(5).unwrap_err();
    let error = pool.checkpoint().unwrap_err();
    assert!(
        matches!(error, Error::Truncate { cutoff: 5, .. }),
        "{error}"
    );
    assert_eq!((stored(&disk, 3), stored(&disk, 6)), (Some(3), Some(60)));
    pool.flush(5..).expect("these pages have lost nothing");

    disk.heal();
    pool.checkpoint().unwrap();
    assert_eq!((stored(&disk, 3), stored(&disk, 5)), (None, Some(5)));
    disk.fail(ErrorKind::Other, is_truncation);
    pool.checkpoint().expect("the truncation is over");
}

#[test]
fn truncation_waits_for_writes_and_guards() {
    let disk = Disk::with_pages(8);
    let pool = pool(4, &disk);
    put(&pool, 0, 7);
    let gate = disk.hold(Call::Write(0));
    scope(|scope| {
        let guard = pool.read(1).unwrap();
        scope.spawn(|| pool.write_back(1).unwrap());
        gate.wait_for_arrival();
        scope.spawn(|| pool.truncate(2).unwrap());
        sleep(A_MOMENT);
        assert_eq!(disk.count(Call::Truncate(2)), 0);
        gate.open();
        sleep(A_MOMENT);
        assert_eq!((disk.count(Call::Truncate(2)), stamp_of(&guard)), (0, 1));
    });
    assert_eq!((stored(&disk, 0), pool.stats().resident), (None, 0));
}

#[cfg(unix)]
mod on_files {
    use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

    use nearside_slru::{SegmentNames, SegmentStore};

    use super::*;

    const PAGES: u64 = 128;

    /// Extends a log from `first`, while other threads read it and truncate it at every page.
    fn extend_read_and_truncate(names: SegmentNames, first: u64) {
        let dir = tempfile::tempdir().unwrap();
        let options = SegmentStore::options().names(names);
        let pool = pool(8, options.open(&dir).unwrap());
        // These count pages from `first`: those made, and those that may have been truncated.
        let (made, doomed) = (AtomicU64::new(0), AtomicU64::new(0));
        let check = |nth: u64| match pool.read(first + nth) {
            Ok(bytes) => assert_eq!(stamp_of(&bytes), nth + 1),
            Err(Error::Truncated { .. }) => assert!(nth < doomed.load(SeqCst)),
            Err(error) => panic!("{error}"),
        };
        let truncate = |parity| {
            for nth in (parity..PAGES - 20).step_by(2) {
                while made.load(SeqCst) < nth + 10 {
                    std::thread::yield_now();
                }
                doomed.fetch_max(nth, SeqCst);
                pool.truncate(first + nth).unwrap();
                (nth..nth + 10).for_each(check);
            }
        };
        scope(|scope| {
            let truncators = [0, 1].map(|parity| scope.spawn(move || truncate(parity)));
            scope.spawn(|| {
                for nth in 0..PAGES {
                    put(&pool, first + nth, nth + 1);
                    made.store(nth + 1, SeqCst);
                }
            });
            let mut rng = fastrand::Rng::with_seed(first);
            while !truncators.iter().all(|thread| thread.is_finished()) {
                if let Some(newest) = made.load(SeqCst).checked_sub(1) {
                    check(rng.u64(..=newest));
                }
            }
        });
        pool.close().unwrap();

        let reopened = crate::support::pool(8, SegmentStore::open(&dir).unwrap());
        assert_eq!(
            reopened.pages().unwrap(),
            [first + 96..=first + (PAGES - 1)]
        );
        (PAGES - 21..PAGES).for_each(|nth| assert_eq!(get(&reopened, first + nth), nth + 1));
    }

    #[test]
    fn no_cutoff_loses_a_live_page() {
        // From the start; across the page at which `pg_xact` wraps, the change from four digits to
        // five, and 32 bits; and up to the last page of each form of name.
        for first in [0, 0xFFE * 32, 0xFFFE * 32, (1 << 29) - PAGES] {
            extend_read_and_truncate(SegmentNames::Short, first);
        }
        for first in [(1 << 32) - 64, u64::MAX - (PAGES - 1)] {
            extend_read_and_truncate(SegmentNames::Long, first);
        }
    }
}
