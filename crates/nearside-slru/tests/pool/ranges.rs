//! Flushing and discarding ranges of pages.

use std::ops::Bound::{Excluded, Unbounded};
use std::thread::{scope, sleep};

use crate::support::*;

#[test]
fn only_the_range_is_flushed_or_discarded_whether_it_is_looked_up_or_scanned_for() {
    for end in [13, 1 << 40] {
        let disk = Disk::default();
        let pool = pool(256, &disk);
        let pages = [9, 10, 11, 12, end, u64::MAX];
        pages.into_iter().for_each(|page| put(&pool, page, 1));
        assert_eq!(pool.flush(10..end).unwrap(), 3);
        let writes = [10, 11, 12].map(Call::Write);
        assert_eq!(disk.calls(), [&writes[..], &[Call::Sync]].concat());

        pages.into_iter().for_each(|page| put(&pool, page, 2));
        pool.keep_resident(11).unwrap();
        assert_eq!(pool.discard(10..end).unwrap(), 3);
        assert_eq!(pages.map(|page| get(&pool, page)), [2, 1, 1, 1, 2, 2]);
    }
}

#[test]
fn ranges_may_be_empty_or_reach_the_last_page() {
    let pool = word_pool(4, Disk::default());
    [0, u64::MAX]
        .into_iter()
        .for_each(|it| pool.create(it).unwrap());
    let (after_the_last, five) = ((Excluded(u64::MAX), Unbounded), 5);
    let none = [
        pool.flush(..0),
        pool.flush(five..2),
        pool.discard(after_the_last),
    ];
    assert_eq!(none.map(Result::unwrap), [0; 3]);
    assert_eq!(pool.flush(u64::MAX..).unwrap(), 1);
    assert_eq!(pool.discard(..).unwrap(), 2);
    assert_eq!(pool.read_ahead(u64::MAX..).unwrap(), 1);
}

#[test]
fn a_discard_waits_for_writes_guards_and_pins_and_leaves_nothing_held_back() {
    let disk = Disk::with_pages(8).with_batches(true);
    let pool = pool(4, &disk);
    put(&pool, 0, 7);
    let gate = disk.hold(Call::Write(0));
    scope(|scope| {
        let (guard, pin) = (pool.read(1).unwrap(), pool.pin(2).unwrap());
        scope.spawn(|| pool.write_back(1).unwrap());
        gate.wait_for_arrival();
        let discard = scope.spawn(|| pool.discard(..).unwrap());
        let assert_waiting = |page| {
            sleep(A_MOMENT);
            assert!(!discard.is_finished() && pool.is_resident(page));
        };
        assert_waiting(0);
        gate.open();
        assert_waiting(1);
        drop(guard);
        assert_waiting(2);
        pin.write().unwrap();
        drop(pin);
    });
    assert_eq!(pool.stats().resident, 0);
    assert_eq!(disk.count(Call::Submit), 2);
    assert_eq!(disk.count(Call::Write(2)), 0);
}
