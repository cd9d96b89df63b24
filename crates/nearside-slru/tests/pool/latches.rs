//! Nested guards, upgrades, pins and versions.

use std::panic::catch_unwind;
use std::sync::Barrier;
use std::thread::{scope, sleep, yield_now};
use std::time::Duration;

use nearside_slru::{Error, MemoryStore, PageRef, PageStore, Pool};

use crate::support::*;

/// The first guards on a page are counted in its frame, and later ones are announced.
const WARM_UPS: [usize; 2] = [0, 300];

fn read_after<S: PageStore>(pool: &Pool<S>, page: u64, warm_up: usize) -> PageRef<'_> {
    (0..warm_up).for_each(|_| drop(pool.read(page).unwrap()));
    pool.read(page).unwrap()
}

/// Returns once a thread that has no guard on `page` would have to wait for a writer.
fn await_writer<S: PageStore>(pool: &Pool<S>, page: u64) {
    let poll = || {
        while pool.try_read(page).is_ok() {
            yield_now();
        }
    };
    scope(|scope| drop(scope.spawn(poll)));
}

#[test]
fn a_second_shared_guard_never_waits_for_writers() {
    for warm_up in WARM_UPS {
        let pool = pool(4, Numbered);
        scope(|scope| {
            let first = read_after(&pool, 1, warm_up);
            (0..8).for_each(|_| drop(scope.spawn(|| put(&pool, 1, 100))));
            await_writer(&pool, 1);
            // These calls fail sooner than wait.
            let second = pool.try_read(1).unwrap();
            drop(first);
            (0..1000).for_each(|_| pool.try_read_at(1, 0, &mut [0]).unwrap());
            assert_eq!((get(&pool, 1), stamp_of(&second)), (1, 1));
            pool.checkpoint().unwrap();
        });
        assert_eq!(get(&pool, 1), 100);
    }
}

#[test]
fn a_thread_with_another_threads_guard_still_gets_a_second() {
    let pool = pool(4, Numbered);
    scope(|scope| {
        let first = scope.spawn(|| pool.read(1).unwrap()).join().unwrap();
        (0..8).for_each(|_| drop(scope.spawn(|| put(&pool, 1, 100))));
        await_writer(&pool, 1);
        assert_eq!((get(&pool, 1), stamp_of(&first)), (1, 1));
    });
}

#[test]
fn writing_under_ones_own_read_is_a_deadlock_at_once() {
    for warm_up in WARM_UPS {
        let builder = builder(64).guard_timeout(Duration::MAX);
        let pool = builder.build(Disk::with_pages(64)).unwrap();
        let _others: Vec<_> = (20..40).map(|page| pool.read(page).unwrap()).collect();
        scope(|scope| {
            let own = read_after(&pool, 1, warm_up);
            for has_a_rival in [false, true] {
                if has_a_rival {
                    scope.spawn(|| put(&pool, 1, 100));
                    await_writer(&pool, 1);
                }
                for result in [
                    pool.write(1).map(drop),
                    pool.create(1).map(drop),
                    pool.upgrade(pool.read(1).unwrap()).map(drop),
                    pool.discard(1..2).map(drop),
                ] {
                    assert!(matches!(result, Err(Error::Deadlock { page: 1, .. })));
                }
            }
            drop(own);
        });
        put(&pool, 1, 7);
    }
}

#[test]
fn a_thread_waits_for_a_guard_that_it_has_detached_and_sent_away() {
    for warm_up in WARM_UPS {
        let pool = pool(4, Numbered);
        scope(|scope| {
            let guard = read_after(&pool, 1, warm_up).detach();
            scope.spawn(move || {
                sleep(A_MOMENT);
                assert_eq!(stamp_of(&guard), 1);
            });
            put(&pool, 1, 7);
        });
    }
}

#[test]
fn an_upgrade_goes_before_a_writer_that_waits() {
    for warm_up in WARM_UPS {
        let pool = pool(4, Disk::with_pages(2));
        scope(|scope| {
            let shared = read_after(&pool, 1, warm_up);
            scope.spawn(|| assert_eq!(stamp_of(&pool.write(1).unwrap()), 7));
            await_writer(&pool, 1);
            let mut exclusive = pool.upgrade(shared).unwrap();
            assert_eq!((stamp_of(&exclusive), pool.stats().dirty), (1, 1));
            stamp(&mut exclusive, 7);
        });
    }
}

#[test]
fn of_two_upgrades_one_wins_and_no_increment_is_lost() {
    let pool = pool(4, Numbered);
    let both_read = Barrier::new(2);
    let increments = || {
        let won = (0..50).filter(|_| {
            both_read.wait();
            let shared = pool.read(0).unwrap();
            let seen = stamp_of(&shared);
            both_read.wait();
            match pool.upgrade(shared) {
                Ok(mut bytes) => stamp(&mut bytes, seen + 1),
                Err(Error::UpgradeConflict { page: 0, .. }) => return false,
                Err(error) => panic!("{error}"),
            }
            true
        });
        won.count()
    };
    let won = scope(|scope| [scope.spawn(increments), scope.spawn(increments)].map(|it| it.join()));
    assert_eq!(won.into_iter().flatten().sum::<usize>(), 50);
    assert_eq!(get(&pool, 0), 50);
}

#[test]
fn an_upgrade_that_cannot_be_made_gives_the_guard_back() {
    for warm_up in WARM_UPS {
        let pool = pool(4, Numbered);
        let other = pool.read(1).unwrap().detach();
        let own = pool.try_upgrade(read_after(&pool, 1, warm_up)).unwrap_err();
        drop(other);
        assert!(matches!(pool.write(1), Err(Error::Deadlock { .. })));
        assert_eq!(pool.stats().dirty, 0);
        pool.try_upgrade(own).unwrap();
    }
}

#[test]
fn a_guard_of_another_pool_cannot_be_upgraded() {
    let [first, second] = [(); 2].map(|()| pool(4, Numbered));
    assert!(catch_unwind(|| drop(first.upgrade(second.read(0).unwrap()))).is_err());
    second.try_write(0).unwrap();
}

#[test]
fn a_pin_keeps_the_page_in_and_nobody_out() {
    let builder = builder(4).frame_timeout(Duration::ZERO);
    let pool = builder.guard_timeout(A_MOMENT).build(Numbered).unwrap();
    assert!(pool.try_pin(0).unwrap_err().is_would_block());
    let first = pool.pin(0).unwrap();
    let mut exclusive = pool.try_write(0).unwrap();
    let second = pool.try_pin(0).unwrap();
    stamp(&mut exclusive, 7);
    drop((exclusive, first));
    pool.checkpoint().unwrap();

    let others = [1, 2, 3].map(|page| pool.pin(page).unwrap());
    assert!(matches!(pool.read(4), Err(Error::NoFreeFrame { .. })));
    assert!(matches!(pool.discard(..1), Err(Error::TimedOut { .. })));
    assert_eq!((second.page(), stamp_of(&second.read().unwrap())), (0, 7));
    drop(second);
    assert_eq!(get(&pool, 4), 4);
    assert!(!pool.is_resident(0));
    drop(others);
}

#[test]
fn a_version_lasts_until_the_page_is_written_or_leaves() {
    let [pool, other] = [(); 2].map(|()| pool(4, MemoryStore::new()));
    put(&other, 0, 1);
    let mut version = pool.create(0).unwrap().version();
    assert!(!other.is_current(version));
    let changes: [&dyn Fn(); 4] = [
        &|| drop(pool.write(0).unwrap()),
        &|| drop(pool.create(0).unwrap()),
        &|| drop(pool.upgrade(pool.read(0).unwrap()).unwrap()),
        &|| assert_eq!(pool.discard(..).unwrap(), 1),
    ];
    for change in changes {
        pool.checkpoint().unwrap();
        assert_eq!(read_after(&pool, 0, 300).version(), version);
        assert!(pool.is_current(version));
        change();
        assert!(!pool.is_current(version));
        let next = pool.read(0).unwrap().version();
        assert!(next != version && !pool.is_current(version));
        version = next;
    }
}
