//! The write-ahead hook, the background writer, and what closing does.

use std::io;
use std::sync::{Arc, Mutex};

use nearside_slru::WordPool;

use crate::support::*;

type Seen = Arc<Mutex<Vec<(u64, u64)>>>;

/// A hook that records its arguments, and checks that each call comes before its write.
fn recording_hook(disk: &Arc<Disk>, seen: &Seen) -> impl Fn(u64, u64) -> io::Result<()> + use<> {
    let (disk, seen) = (disk.clone(), seen.clone());
    move |page, lsn| {
        let mut seen = seen.lock().unwrap();
        let earlier = seen.iter().filter(|call| call.0 == page).count();
        assert_eq!(disk.count(Call::Write(page)), earlier);
        seen.push((page, lsn));
        Ok(())
    }
}

#[test]
fn the_hook_gets_the_highest_position_before_every_write() {
    let (disk, seen) = (Arc::new(Disk::default()), Seen::default());
    let hook = recording_hook(&disk, &seen);
    let pool = builder(4).before_write(hook).build(disk).unwrap();
    let take = |count: usize| {
        let seen = seen.lock().unwrap();
        seen[seen.len() - count..].to_vec()
    };
    pool.create(1).unwrap().set_lsn(30);
    pool.write(1).unwrap().set_lsn(20);
    pool.create(0).unwrap();
    pool.checkpoint().unwrap();
    assert_eq!(take(2), [(0, 0), (1, 30)]);
    pool.write(1).unwrap().set_lsn(40);
    assert_eq!(pool.write_back(8).unwrap(), 1);
    assert_eq!(take(1), [(1, 40)]);

    // An eviction calls it too, and the frame's next page does not inherit the position.
    pool.write(1).unwrap().set_lsn(50);
    let held = [pool.read(0).unwrap(), pool.create(2).unwrap().downgrade()];
    let also_held = pool.create(3).unwrap();
    pool.create(4).unwrap();
    assert_eq!(take(1), [(1, 50)]);
    drop((held, also_held));
    pool.close().unwrap();
    assert_eq!(take(3), [(2, 0), (3, 0), (4, 0)]);
}

#[test]
fn only_a_word_update_that_is_made_raises_the_position() {
    let (disk, seen) = (Arc::new(Disk::with_pages(1)), Seen::default());
    let builder = WordPool::builder().page_size(PAGE);
    let pool = builder
        .before_write(recording_hook(&disk, &seen))
        .build(disk)
        .unwrap();
    pool.update_with_lsn(0, 0, 30, Some).unwrap().unwrap();
    pool.try_update_with_lsn(0, 1, 20, Some).unwrap().unwrap();
    pool.update_with_lsn(0, 2, 99, |_| None)
        .unwrap()
        .unwrap_err();
    pool.close().unwrap();
    assert_eq!(*seen.lock().unwrap(), [(0, 30)]);
}

#[test]
fn a_checkpoint_writes_in_page_order_and_covers_evicted_pages() {
    let disk = Disk::default();
    let pool = pool(4, &disk);
    (0..20).rev().for_each(|page| put(&pool, page, page));
    let resident = (0..20).filter(|&page| pool.is_resident(page));
    let expected: Vec<_> = resident.map(Call::Write).chain([Call::Sync]).collect();
    pool.checkpoint().unwrap();
    assert_eq!(disk.calls()[16..], expected);
    disk.lose_power();
    (0..20).for_each(|page| assert_eq!(stored(&disk, page), Some(page)));
}

#[test]
fn the_background_writer_spares_misses_their_writes() {
    let disk = Disk::default();
    let pool = pool(100, &disk);
    (0..100).for_each(|page| put(&pool, page, page));
    for page in 100..150 {
        assert_eq!(pool.write_back(2).unwrap(), 2);
        stamp(&mut pool.try_create(page).unwrap(), page);
    }
    assert_eq!(disk.count(Call::Sync), 0);
}

#[test]
fn the_background_writer_reaches_every_page_and_skips_busy_ones() {
    let disk = Disk::default();
    let pool = pool(8, &disk);
    for _ in 0..2 {
        (0..8).for_each(|page| put(&pool, page, page));
    }
    let _busy = pool.write(7).unwrap();
    for _ in 0..7 {
        put(&pool, 0, 0);
        assert_eq!(pool.write_back(1).unwrap(), 1);
    }
    (0..7).for_each(|page| assert_eq!(disk.count(Call::Write(page)), 1));
    assert_eq!(pool.write_back(8).unwrap(), 1);
    assert_eq!(pool.write_back(8).unwrap(), 0);
}

#[test]
fn drop_takes_a_checkpoint() {
    let disk = Disk::default();
    put(&pool(4, &disk), 0, 7);
    assert_eq!(stored(&disk.durable, 0), Some(7));
}
