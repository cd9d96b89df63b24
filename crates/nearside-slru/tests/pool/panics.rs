//! What a panic costs: the page that it interrupted, and nothing else.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;

use nearside_slru::{Error, PageStore, Pool};
use nearside_testkit::on_drop;

use crate::support::*;

/// Runs `work`, and panics while its result is alive.
fn panic_holding<T>(work: impl FnOnce() -> T) {
    let panics = || {
        let _held = work();
        resume_unwind(Box::new(()))
    };
    assert!(catch_unwind(AssertUnwindSafe(panics)).is_err());
}

fn interrupt<S: PageStore>(pool: &Pool<S>, page: u64) {
    panic_holding(|| pool.write(page).map(|mut bytes| (bytes[0] = 99, bytes)));
}

#[test]
fn a_panic_that_drops_the_pool_saves_every_finished_write() {
    let disk = Disk::with_pages(2);
    panic_holding(|| {
        let pool = pool(4, &disk);
        put(&pool, 0, 8);
        interrupt(&pool, 1);
        pool
    });
    assert_eq!(
        [0, 1].map(|it| stored(&disk.durable, it)),
        [Some(8), Some(1)]
    );
}

#[test]
fn a_store_that_panics_during_that_drop_does_not_abort() {
    let disk = Disk::default();
    disk.script(|_| resume_unwind(Box::new(())));
    panic_holding(|| {
        let pool = pool(4, &disk);
        put(&pool, 0, 8);
        pool
    });
    assert_eq!(disk.calls(), [Call::Write(0)]);
}

#[test]
fn a_poisoned_page_is_neither_used_nor_written_until_somebody_decides() {
    type Decision = fn(&Pool<&Disk>);
    let decisions: [(Decision, u64); 3] = [
        (|pool| put(pool, 1, 7), 7),
        (|pool| assert_eq!(pool.discard(1..2).unwrap(), 1), 1),
        (
            |pool| {
                let mut bytes = pool.accept_poisoned(1).unwrap().unwrap();
                assert_eq!((bytes[0], bytes[8]), (99, 1));
                stamp(&mut bytes, 99);
            },
            99,
        ),
    ];
    for (decide, value) in decisions {
        let disk = Disk::with_pages(50);
        let pool = pool(4, &disk);
        interrupt(&pool, 1);
        // A page that is read often is handed out another way.
        for _ in 0..300 {
            for result in [
                pool.read(1).map(drop),
                pool.try_read_at(1, 0, &mut [0]),
                pool.create_if_absent(1)
                    .map(drop)
                    .and(pool.keep_resident(1)),
            ] {
                assert!(matches!(result, Err(Error::Poisoned { page: 1, .. })));
            }
        }
        (2..50).for_each(|page| put(&pool, page, 5));
        for result in [
            pool.write(1).map(drop),
            pool.checkpoint(),
            pool.flush(..2).map(drop),
        ] {
            assert!(matches!(result, Err(Error::Poisoned { page: 1, .. })));
        }
        assert_eq!(
            (pool.write_back(4).unwrap(), disk.count(Call::Write(1))),
            (0, 0)
        );
        assert_eq!(stored(&disk.durable, 49), Some(5));
        assert!(pool.accept_poisoned(49).unwrap().is_none());

        decide(&pool);
        pool.checkpoint().unwrap();
        assert_eq!(
            (get(&pool, 1), stored(&disk.durable, 1)),
            (value, Some(value))
        );
    }
}

#[test]
fn only_a_change_that_the_panic_interrupted_poisons() {
    let pool = Arc::new(pool(4, Numbered));
    panic_holding(|| pool.read(0).unwrap());
    panic_holding(|| pool.write(1).unwrap().downgrade());
    let own = pool.clone();
    panic_holding(|| on_drop(move || put(&own, 2, 7)));
    assert_eq!([0, 1, 2].map(|page| get(&pool, page)), [0, 1, 7]);
    panic_holding(|| pool.upgrade(pool.read(0).unwrap()));
    assert!(matches!(pool.read(0), Err(Error::Poisoned { .. })));
}
