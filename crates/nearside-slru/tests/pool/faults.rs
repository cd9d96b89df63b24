//! Stores and hooks that fail or panic.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread::{scope, sleep};

use nearside_slru::{Error, Pool, WordPool};

use crate::support::*;

/// Either kind of pool, as a map from pages to stamps.
trait Subject<'a> {
    fn over(disk: &'a Disk) -> Self;
    fn set(&self, page: u64, value: u64) -> Result<(), Error>;
    fn value(&self, page: u64) -> Result<u64, Error>;
    fn upkeep(&self, which: u8, page: u64) -> Result<(), Error>;
}

const CHECKPOINT: u8 = 0;
const FLUSH: u8 = 4;

macro_rules! upkeep {
    () => {
        fn upkeep(&self, which: u8, page: u64) -> Result<(), Error> {
            match which {
                CHECKPOINT if page % 2 == 0 => self.checkpoint(),
                CHECKPOINT => {
                    let mut checkpoint = self.begin_checkpoint();
                    while checkpoint.step(1) > 1 {}
                    checkpoint.finish().map(drop)
                }
                1 => self.write_back(2).map(drop),
                2 => self.prefetch(page),
                3 => self.read_ahead(page..page + 2).map(drop),
                FLUSH => self.flush(page..page + 3).map(drop),
                // What was just flushed is still there after a discard.
                5 => (self.flush(page..=page)).and_then(|_| self.discard(page..=page).map(drop)),
                _ => self.truncate(1),
            }
        }
    };
}

impl<'a> Subject<'a> for Pool<&'a Disk> {
    fn over(disk: &'a Disk) -> Self {
        pool(4, disk)
    }

    fn set(&self, page: u64, value: u64) -> Result<(), Error> {
        self.write(page).map(|mut bytes| stamp(&mut bytes, value))
    }

    fn value(&self, page: u64) -> Result<u64, Error> {
        self.read(page).map(|bytes| stamp_of(&bytes))
    }

    upkeep!();
}

impl<'a> Subject<'a> for WordPool<&'a Disk> {
    fn over(disk: &'a Disk) -> Self {
        word_pool(4, disk)
    }

    fn set(&self, page: u64, value: u64) -> Result<(), Error> {
        (0..PAGE / 8).try_for_each(|index| self.update(page, index, |_| Some(value)).map(drop))
    }

    fn value(&self, page: u64) -> Result<u64, Error> {
        self.load(page, 0)
    }

    upkeep!();
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    Once(ErrorKind),
    FromThenOn(ErrorKind),
    Panic,
}

/// Runs one fixed workload, with `fault` at the store's call number `at`. Returns whether the
/// workload got that far.
fn survives<'a, P: Subject<'a>>(disk: &'a Disk, fault: Fault, at: usize) -> bool {
    let (calls, sync_failed) = (AtomicUsize::new(0), Arc::new(AtomicBool::new(false)));
    let failed = sync_failed.clone();
    disk.script(move |call| {
        let number = calls.fetch_add(1, SeqCst);
        if number < at || (number > at && !matches!(fault, Fault::FromThenOn(_))) {
            return Ok(());
        }
        failed.fetch_or(call == Call::Sync, SeqCst);
        match fault {
            Fault::Once(kind) | Fault::FromThenOn(kind) => Err(kind.into()),
            // This spares the test's output a message for each.
            Fault::Panic => std::panic::resume_unwind(Box::new(())),
        }
    });
    let pool = P::over(disk);
    let mut expected: BTreeMap<_, _> = (1..10).map(|page| (page, page)).collect();
    let is_durable = |expected: &BTreeMap<u64, u64>| {
        let mut pages = expected.iter();
        pages.all(|(&page, &value)| stored(&disk.durable, page) == Some(value))
    };
    let mut rng = fastrand::Rng::with_seed(3);
    for value in 100..180 {
        let (page, action) = (rng.u64(1..10), rng.u8(..22));
        let outcome = catch_unwind(AssertUnwindSafe(|| match action {
            0..7 => pool.upkeep(action, page).map(|()| None),
            7..16 => pool.set(page, value).map(|()| None),
            _ => pool.value(page).map(Some),
        }));
        match (action, outcome) {
            (CHECKPOINT, Ok(Ok(_))) => assert!(!sync_failed.load(SeqCst) && is_durable(&expected)),
            (FLUSH, Ok(Ok(_))) => {
                let flushed = expected
                    .range(page..page + 3)
                    .map(|(&page, &it)| (page, it));
                assert!(!sync_failed.load(SeqCst) && is_durable(&flushed.collect()));
            }
            (7..16, Ok(Ok(_))) => _ = expected.insert(page, value),
            (_, Ok(Ok(Some(found)))) if !sync_failed.load(SeqCst) => {
                assert_eq!(found, expected[&page], "{fault:?} at call {at}");
            }
            (_, Ok(Ok(_))) => {}
            _ => assert!(disk.calls().len() > at, "an error without a fault"),
        }
    }
    let reached = disk.calls().len() > at;
    disk.heal();
    match pool.upkeep(CHECKPOINT, 0) {
        Ok(()) => assert!(!sync_failed.load(SeqCst) && is_durable(&expected)),
        Err(error) => assert!(sync_failed.load(SeqCst), "{fault:?} at call {at}: {error}"),
    }
    reached
}

#[test]
fn no_fault_at_any_call_loses_a_page_unreported() {
    let kinds = [
        ErrorKind::StorageFull,
        ErrorKind::Other,
        ErrorKind::NotFound,
    ];
    let faults = kinds
        .into_iter()
        .flat_map(|kind| [Fault::Once(kind), Fault::FromThenOn(kind)]);
    for fault in faults.chain([Fault::Panic]) {
        let beyond = (0..).find(|&at| {
            let reached = [false, true].map(|batches| {
                let disk = || Disk::with_pages(10).with_batches(batches);
                survives::<Pool<_>>(&disk(), fault, at)
                    | survives::<WordPool<_>>(&disk(), fault, at)
            });
            reached == [false; 2]
        });
        assert!(beyond.unwrap() > 50, "the workload makes too few calls");
    }
}

#[test]
fn a_failed_read_caches_nothing() {
    let disk = Disk::with_pages(8);
    let pool = pool(4, &disk);
    disk.fail(ErrorKind::Other, |call| call == Call::Read(3));
    for _ in 0..10 {
        assert!(matches!(pool.read(3), Err(Error::Read { page: 3, .. })));
    }
    // Only a page that is missing may be replaced with zeros.
    assert!(!pool.create_if_absent(3).unwrap_err().is_not_found());
    let stats = pool.stats();
    assert_eq!((stats.resident, stats.failed_reads), (0, 11));
    disk.heal();
    let held = [3, 4, 5, 6].map(|page| pool.read(page).unwrap());
    assert_eq!(stamp_of(&held[0]), 3);
}

#[test]
fn threads_that_waited_for_a_failed_read_try_for_themselves() {
    let disk = Disk::with_pages(8);
    let pool = pool(4, &disk);
    let (gate, is_first) = (Arc::new(Gate::default()), AtomicBool::new(true));
    let inside = gate.clone();
    disk.script(move |_| match is_first.swap(false, SeqCst) {
        true => Err((inside.pass(), io::Error::other("bad sector")).1),
        false => Ok(()),
    });
    scope(|scope| {
        scope.spawn(|| assert!(pool.read(3).is_err()));
        gate.wait_for_arrival();
        for _ in 0..8 {
            scope.spawn(|| assert_eq!(get(&pool, 3), 3));
        }
        sleep(A_MOMENT);
        gate.open();
    });
    assert_eq!(disk.count(Call::Read(3)), 2);
}

#[test]
fn a_full_disk_stops_reads_only_when_every_frame_is_dirty() {
    let disk = Disk::with_pages(100);
    let pool = pool(8, &disk);
    disk.fail(ErrorKind::StorageFull, |call| {
        matches!(call, Call::Write(_))
    });
    (0..7).for_each(|page| put(&pool, page, page + 1000));
    (10..100).for_each(|page| assert_eq!(get(&pool, page), page));
    put(&pool, 7, 1007);
    for error in [pool.read(10).unwrap_err(), pool.checkpoint().unwrap_err()] {
        assert!(matches!(error, Error::Write { page: 0..8, .. }), "{error}");
        assert_eq!(io::Error::from(error).kind(), ErrorKind::StorageFull);
    }
    assert!(pool.write_back(1).is_err());
    assert_eq!(pool.stats().dirty, 8);
    disk.heal();
    pool.checkpoint().unwrap();
    (0..8).for_each(|page| assert_eq!(stored(&disk.durable, page), Some(page + 1000)));
}

#[test]
fn one_unwritable_page_does_not_hold_up_the_others() {
    // The first pages are protected, and the later ones on probation.
    for bad in [0, 3, 20] {
        let disk = Disk::default();
        let pool = pool(4, &disk);
        disk.fail(ErrorKind::Other, move |call| call == Call::Write(bad));
        (0..50).for_each(|page| put(&pool, page, page));
        assert!(matches!(pool.checkpoint(), Err(Error::Write { page, .. }) if page == bad));
        for page in (0..50).filter(|&page| page != bad) {
            assert_eq!(stored(&disk.durable, page), Some(page));
        }
        assert!(matches!(pool.close(), Err(Error::Write { page, .. }) if page == bad));
    }
}

#[test]
fn no_checkpoint_succeeds_after_a_failed_sync() {
    let disk = Disk::default();
    let pool = pool(4, &disk);
    put(&pool, 0, 7);
    let (gate, is_first) = (Arc::new(Gate::default()), AtomicBool::new(true));
    let inside = gate.clone();
    disk.script(move |call| {
        if call == Call::Sync && is_first.swap(false, SeqCst) {
            inside.pass();
            return Err(io::Error::other("the cable fell out"));
        }
        Ok(())
    });
    scope(|scope| {
        scope.spawn(|| assert!(matches!(pool.checkpoint(), Err(Error::Sync { .. }))));
        gate.wait_for_arrival();
        // This one's own sync would succeed.
        scope.spawn(|| assert!(pool.checkpoint().is_err()));
        sleep(A_MOMENT);
        gate.open();
    });
    let error = pool.close().unwrap_err();
    assert!(matches!(error, Error::SyncFailedEarlier { .. }));
    assert!(error.to_string().contains("the cable fell out"));
}

#[test]
fn a_page_is_not_written_until_its_hook_succeeds() {
    let (disk, log_works) = (Disk::default(), Arc::new(AtomicBool::new(false)));
    let works = log_works.clone();
    let hook = move |_, _| match works.load(SeqCst) {
        true => Ok(()),
        false => Err(io::Error::other("the log is full")),
    };
    let pool = builder(4).before_write(hook).build(&disk).unwrap();
    pool.create(2).unwrap().set_lsn(90);
    let error = pool.checkpoint().unwrap_err();
    assert!(matches!(
        error,
        Error::Hook {
            page: 2,
            lsn: 90,
            ..
        }
    ));
    assert_eq!(disk.count(Call::Write(2)), 0);
    log_works.store(true, SeqCst);
    pool.checkpoint().unwrap();
    assert_eq!(stored(&disk.durable, 2), Some(0));
}
