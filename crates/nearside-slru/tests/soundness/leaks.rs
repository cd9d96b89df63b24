//! `mem::forget` on guards, and then moving or dropping the pool.

use std::mem::forget;
use std::thread;
use std::time::Duration;

use nearside_slru::{Error, MemoryStore, Pool};

use crate::support::{builder, get, put, stamp, stored};

fn impatient(store: &MemoryStore) -> Pool<&MemoryStore> {
    let builder = builder(4).frame_timeout(Duration::ZERO);
    builder.guard_timeout(Duration::ZERO).build(store).unwrap()
}

#[test]
fn a_forgotten_shared_guard_keeps_its_page_unchanged_and_saved() {
    // After many reads a guard is announced in a slot, instead of counted in its frame.
    for reads in [0, 300] {
        let store = MemoryStore::new();
        let pool = impatient(&store);
        put(&pool, 1, 7);
        (0..reads).for_each(|_| _ = get(&pool, 1));
        forget(pool.read(1).unwrap().detach());

        let pool = Box::new(pool);
        assert!(matches!(pool.write(1), Err(Error::TimedOut { .. })));
        assert!(matches!(pool.create(1), Err(Error::TimedOut { .. })));
        (2..40).for_each(|page| put(&pool, page, page));
        assert!(pool.is_resident(1));
        assert_eq!(get(&pool, 1), 7);
        drop(pool);
        assert_eq!(
            [1, 39].map(|page| stored(&store, page)),
            [Some(7), Some(39)]
        );
    }
}

#[test]
fn a_forgotten_exclusive_guard_costs_only_its_own_change() {
    let store = MemoryStore::new();
    let pool = impatient(&store);
    put(&pool, 1, 7);
    pool.checkpoint().unwrap();
    let leak = || {
        let mut page = pool.write(1).unwrap();
        stamp(&mut page, 8);
        forget(page);
    };
    thread::scope(|scope| scope.spawn(leak).join().unwrap());
    assert!(pool.read(1).is_err() && pool.write(1).is_err() && pool.truncate(2).is_err());
    put(&pool, 2, 9);
    drop(pool);
    assert_eq!([1, 2].map(|page| stored(&store, page)), [Some(7), Some(9)]);
}

#[test]
fn with_every_guard_forgotten_a_miss_is_an_error() {
    let store = MemoryStore::new();
    let pool = impatient(&store);
    (0..4).for_each(|page| forget(pool.create(page).unwrap().downgrade()));
    assert!(matches!(pool.create(4), Err(Error::NoFreeFrame { .. })));
    pool.close().unwrap();
    assert_eq!(stored(&store, 3), Some(0));
}
