//! Read-ahead, joined writes, and checkpoints in steps.

use std::io::ErrorKind;
use std::thread::scope;

use nearside_slru::Error;

use crate::support::*;

fn runs(disk: &Disk) -> Vec<usize> {
    std::mem::take(&mut disk.runs.lock().unwrap())
}

#[test]
fn read_ahead_joins_the_neighbours_that_are_not_resident() {
    let disk = Disk::with_pages(40).with_batches(true);
    let (bytes, words) = (pool(256, &disk), word_pool(256, &disk));
    put(&bytes, 10, 7);
    assert_eq!(bytes.read_ahead(0..30).unwrap(), 29);
    assert_eq!(runs(&disk), [10, 19]);
    for page in 0..30 {
        let expected = if page == 10 { 7 } else { page };
        assert_eq!(stamp_of(&bytes.try_read(page).unwrap()), expected);
    }
    // The store ends within this range.
    assert_eq!(words.read_ahead(30..).unwrap(), 10);
    (30..40).for_each(|page| assert_eq!(words.try_load(page, 7).unwrap(), page));
    assert_eq!(words.stats().resident, 10);
}

#[test]
fn read_ahead_keeps_what_it_got_before_an_error_and_takes_half_the_pool_at_most() {
    for batches in [false, true] {
        let disk = Disk::with_pages(100).with_batches(batches);
        let pool = pool(32, &disk);
        disk.fail(ErrorKind::Other, |call| call == Call::Read(5));
        let error = pool.read_ahead(0..8).unwrap_err();
        assert!(matches!(error, Error::Read { page: 5, .. }));
        assert_eq!(pool.stats().resident, 5);
        disk.heal();
        assert_eq!(pool.read_ahead(..).unwrap(), 11);
        (0..16).for_each(|page| assert_eq!(stamp_of(&pool.try_read(page).unwrap()), page));
    }
}

#[test]
fn read_ahead_makes_do_with_one_free_frame() {
    let pool = pool(16, Numbered);
    let _held: Vec<_> = (100..115).map(|page| pool.read(page).unwrap()).collect();
    assert_eq!(pool.read_ahead(0..4).unwrap(), 4);
}

#[test]
fn write_back_joins_neighbours_in_page_order() {
    let disk = Disk::default().with_batches(true);
    let pool = pool(256, &disk);
    let pages = || (0..5).chain(7..8).chain(20..60);
    let writes: Vec<_> = pages().map(Call::Write).chain([Call::Submit]).collect();
    for value in [1, 2] {
        pages()
            .rev()
            .for_each(|page| put(&pool, page, page + value));
        let before = disk.calls().len();
        match value {
            1 => assert_eq!(pool.write_back(100).unwrap(), 46),
            _ => pool.checkpoint().unwrap(),
        }
        assert_eq!(runs(&disk), [5, 1, 40]);
        assert!(disk.calls()[before..].starts_with(&writes));
        pages().for_each(|page| assert_eq!(stored(&disk, page), Some(page + value)));
    }
}

#[test]
fn pages_stay_dirty_until_the_store_has_submitted_them() {
    let disk = Disk::default().with_batches(true);
    let pool = pool(16, &disk);
    (0..3).for_each(|page| pool.create(page).unwrap().set_lsn(10 + page));
    disk.fail(ErrorKind::StorageFull, |call| call == Call::Submit);
    assert!(matches!(
        pool.write_back(8),
        Err(Error::Write { page: 0, .. })
    ));
    assert_eq!((pool.stats().dirty, pool.oldest_dirty_lsn()), (3, Some(10)));
    disk.heal();
    assert_eq!(pool.write_back(8).unwrap(), 3);
    assert_eq!(pool.oldest_dirty_lsn(), None);
}

#[test]
fn a_checkpoint_in_steps_reports_its_progress_and_the_oldest_dirty_position() {
    let disk = Disk::default();
    let pool = pool(64, &disk);
    (0..10).for_each(|page| pool.create(page).unwrap().set_lsn(100 - page));
    assert_eq!(pool.oldest_dirty_lsn(), Some(91));
    let mut checkpoint = pool.begin_checkpoint();
    assert_eq!((checkpoint.total(), checkpoint.step(4)), (10, 6));
    assert_eq!(disk.calls(), [0, 1, 2, 3].map(Call::Write));
    // Page 9 is still to be written, and the others will not be by this checkpoint.
    for (page, lsn) in [(9, 200), (2, 210), (2, 220), (50, 230)] {
        pool.create(page).unwrap().set_lsn(lsn);
    }
    assert_eq!((checkpoint.step(0), checkpoint.step(5)), (6, 1));
    assert_eq!(checkpoint.finish().unwrap(), Some(210));
    assert!((0..10).all(|page| stored(&disk.durable, page).is_some()));

    drop(pool.begin_checkpoint());
    assert_eq!(pool.begin_checkpoint().finish().unwrap(), None);
    assert_eq!(pool.stats().checkpoints, 2);
}

#[test]
fn a_position_stays_dirty_while_its_page_is_being_written() {
    let disk = Disk::with_pages(1);
    let pool = word_pool(4, &disk);
    let update = |lsn| pool.update_with_lsn(0, 0, lsn, Some).unwrap().unwrap();
    update(10);
    let gate = disk.hold(Call::Write(0));
    scope(|scope| {
        scope.spawn(|| pool.write_back(1).unwrap());
        gate.wait_for_arrival();
        update(20);
        let oldest = pool.oldest_dirty_lsn();
        gate.open();
        assert_eq!(oldest, Some(10));
    });
    assert_eq!(pool.oldest_dirty_lsn(), Some(20));
}

#[cfg(unix)]
#[test]
fn the_file_stores_read_and_write_runs_with_and_without_direct_io() {
    use nearside_slru::{PageStore, SegmentStore};

    for (direct, checksums) in [(false, true), (false, false), (true, true), (true, false)] {
        // The usual place for temporary files may be in memory, which has no direct I/O.
        let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let options = SegmentStore::options()
            .direct_io(direct)
            .checksums(checksums);
        let open = |size| {
            builder(256)
                .page_size(size)
                .build(options.clone().open(&dir).unwrap())
        };
        assert!(!direct || open(PAGE).is_err());
        let pool = open(4096).unwrap();
        (0..100).for_each(|page| put(&pool, page, page));
        pool.close().unwrap();

        let pool = open(4096).unwrap();
        assert_eq!(pool.read_ahead(20..).unwrap(), 80);
        (20..100).for_each(|page| assert_eq!(stamp_of(&pool.try_read(page).unwrap()), page));
        // These buffers are not aligned.
        let mut bytes = vec![0; 1 + 3 * 4096];
        pool.store().write(0, &bytes[1..][..4096]).unwrap();
        let mut bufs: Vec<_> = bytes[1..].chunks_mut(4096).collect();
        let read = pool.store().read_pages(30, &mut bufs).unwrap();
        assert_eq!((read, stamp_of(bufs[0])), (if direct { 1 } else { 2 }, 30));
    }
}
