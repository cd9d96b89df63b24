//! Stores, hooks and closures that panic, lie or call back into their pool.

use std::io;
use std::ops::RangeInclusive;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use nearside_slru::{Error, PageStore, Pool, WordPool};

use crate::support::{Call, Disk, Numbered, PAGE, builder, get, pool, put, stored};

#[test]
fn whichever_call_of_the_store_or_the_hook_panics_no_change_or_frame_is_lost() {
    let panics_at = |&fuse: &usize| {
        let calls = Arc::new(AtomicUsize::new(0));
        let tick = move || match calls.fetch_add(1, SeqCst) == fuse {
            true => resume_unwind(Box::new(())),
            false => Ok(()),
        };
        let (disk, hook) = (Disk::with_pages(8), tick.clone());
        // A panic in a sync is final, as an error there is.
        disk.script(move |call| if call == Call::Sync { Ok(()) } else { tick() });
        let builder = builder(4).before_write(move |_, _| hook());
        let pool = builder.guard_timeout(Duration::ZERO).build(&disk).unwrap();
        let mut panicked = false;
        let mut persist = |step: &dyn Fn()| {
            if let Err(payload) = catch_unwind(AssertUnwindSafe(step)) {
                assert!(payload.is::<()>());
                panicked = true;
                step();
            }
        };
        for page in 0..8 {
            persist(&|| assert_eq!(get(&pool, page), page));
            persist(&|| put(&pool, page, page + 100));
        }
        persist(&|| _ = pool.write_back(1).unwrap());
        persist(&|| pool.truncate(2).unwrap());
        persist(&|| pool.checkpoint().unwrap());
        (2..8).for_each(|page| assert_eq!(stored(&disk.durable, page), Some(page + 100)));
        if panicked {
            drop([2, 3, 4, 5].map(|page| pool.read(page).unwrap()));
        }
        panicked
    };
    assert!((0..).take_while(panics_at).count() > 20);
}

#[test]
fn no_checkpoint_succeeds_after_a_sync_has_panicked() {
    let pool = pool(4, Disk::default());
    pool.store().script(|_| resume_unwind(Box::new(())));
    assert!(catch_unwind(AssertUnwindSafe(|| pool.checkpoint())).is_err());
    pool.store().heal();
    let later = pool.checkpoint();
    assert!(matches!(later, Err(Error::SyncFailedEarlier { .. })));
}

#[test]
fn a_store_that_fills_nothing_and_lists_nonsense_shows_only_initialised_bytes() {
    struct Idle;
    impl PageStore for Idle {
        fn read(&self, _: u64, _: &mut [u8]) -> io::Result<()> {
            Ok(())
        }
        fn write(&self, _: u64, _: &[u8]) -> io::Result<()> {
            Ok(())
        }
        fn sync(&self) -> io::Result<()> {
            Ok(())
        }
        fn pages(&self, _: usize) -> io::Result<Vec<RangeInclusive<u64>>> {
            Ok(vec![9..=u64::MAX, RangeInclusive::new(7, 2), 9..=9, 0..=0])
        }
    }
    let pool = pool(4, Idle);
    (0..9).for_each(|page| assert_eq!(get(&pool, page), 0));
    assert_eq!(pool.pages().unwrap(), [0..=0, 9..=u64::MAX]);
}

#[test]
fn a_store_may_use_other_pages_but_gets_no_guard_on_the_one_that_it_fills() {
    let pool = Arc::new(pool(8, Disk::with_pages(4)));
    let (weak, seen) = (Arc::downgrade(&pool), Arc::new(Mutex::new(Vec::new())));
    let record = seen.clone();
    pool.store().script(move |call| {
        match (weak.upgrade(), call) {
            (Some(pool), Call::Read(1)) => {
                assert!(matches!(pool.read(1), Err(Error::Deadlock { .. })));
                assert!(matches!(pool.create(1), Err(Error::Deadlock { .. })));
                record.lock().unwrap().push(get(&pool, 2));
            }
            // A write works from a copy, so the page itself is free.
            (Some(pool), Call::Write(3)) => {
                record.lock().unwrap().push(get(&pool, 3));
                put(&pool, 3, 31);
            }
            _ => {}
        }
        Ok(())
    });
    assert_eq!(get(&pool, 1), 1);
    put(&pool, 3, 30);
    pool.checkpoint().unwrap();
    assert_eq!(*seen.lock().unwrap(), [2, 30]);
    assert_eq!((stored(pool.store(), 3), pool.stats().dirty), (Some(30), 1));
}

#[test]
fn an_update_may_use_the_pool_but_not_replace_its_own_page() {
    let builder = WordPool::builder().frames(4).page_size(PAGE);
    let builder = builder.guard_timeout(Duration::ZERO);
    let pool = builder.build(Numbered).unwrap();
    let updated = pool.update(1, 0, |word| {
        assert!(matches!(pool.create(1), Err(Error::TimedOut { .. })));
        (2..20).for_each(|page| assert_eq!(pool.load(page, 0).unwrap(), page));
        pool.checkpoint().unwrap();
        // The first time round, this makes the outer swap fail.
        _ = pool.update(1, 0, |word| (word == 1).then_some(10)).unwrap();
        Some(word + 1)
    });
    assert_eq!((updated.unwrap(), pool.load(1, 0).unwrap()), (Ok(10), 11));
}

#[test]
fn thread_local_destructors_may_use_a_pool() {
    struct Last(Arc<Pool<Numbered>>);
    impl Drop for Last {
        fn drop(&mut self) {
            put(&self.0, 1, get(&self.0, 1) + 1);
        }
    }
    thread_local! {
        static LAST: Mutex<Option<Last>> = const { Mutex::new(None) };
    }
    let pool = Arc::new(pool(4, Numbered));
    let last = Last(pool.clone());
    let work = || LAST.with(|it| *it.lock().unwrap() = Some(last));
    thread::spawn(work).join().unwrap();
    assert_eq!(get(&pool, 1), 2);
}
