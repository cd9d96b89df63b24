//! The ways into a page, their limits, and building a pool.

use std::thread::scope;
use std::time::Duration;

use nearside_slru::{
    BuildError, Checkpoint, Error, Homes, MemoryStore, PageMut, PagePin, PageRef, PageStore,
    PageVersion, Placement, Pool, WordPool,
};

use crate::support::*;

#[test]
fn a_pool_has_the_size_it_was_given() {
    let pool = Pool::builder().build(MemoryStore::new()).unwrap();
    assert_eq!((pool.frames(), pool.page_size()), (1024, 8192));
    for (frames, page_size) in [(4, 8), (5, 1000), (4, 1 << 20), (2_000_000, 8)] {
        let pool = builder(frames)
            .page_size(page_size)
            .build(Numbered)
            .unwrap();
        for page in [0, 1, 1 << 40, u64::MAX, 2] {
            let bytes = pool.read(page).unwrap();
            assert_eq!((bytes.page(), bytes.len()), (page, page_size));
            assert_eq!(stamp_of(&bytes), page);
        }
    }
}

#[test]
fn impossible_sizes_are_refused() {
    for frames in [0, 3, (1 << 28) + 1, usize::MAX] {
        let error = builder(frames).build(Numbered).unwrap_err();
        assert!(matches!(error, BuildError::Frames(n) if n == frames));
    }
    for bytes in [0, 7, 12, usize::MAX - 7] {
        let error = builder(4).page_size(bytes).build(Numbered).unwrap_err();
        assert!(matches!(error, BuildError::PageSize(n) if n == bytes));
    }
    let vast = builder(1 << 28).page_size(1 << 30).build(Numbered);
    assert!(matches!(vast, Err(BuildError::OutOfMemory { .. })));
}

#[test]
fn a_pool_reports_its_placement() {
    assert_eq!(pool(4, Numbered).homes(), Homes::default());
    for node in Homes::default().nodes() {
        let placed = builder(4096).placement(Placement::Node(node));
        let pool = placed.build(Numbered).unwrap();
        assert!(pool.homes().nodes().eq([node]));
        let found = nearside_numa::node_of_address(pool.read(0).unwrap().as_ptr());
        // Some sandboxes refuse to say.
        assert!(found.ok().is_none_or(|found| found == Some(node)));
    }
    let nowhere = builder(4).placement(Placement::Node(5000)).build(Numbered);
    assert!(matches!(nowhere, Err(BuildError::Placement(_))));
}

#[test]
fn the_store_gets_aligned_buffers() {
    struct Direct;
    impl PageStore for Direct {
        fn read(&self, page: u64, buf: &mut [u8]) -> std::io::Result<()> {
            self.write(page, buf)
        }
        fn write(&self, _: u64, buf: &[u8]) -> std::io::Result<()> {
            assert_eq!((buf.as_ptr().addr() % 4096, buf.len()), (0, 8192));
            Ok(())
        }
        fn sync(&self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let bytes = Pool::builder().frames(4).build(Direct).unwrap();
    let words = WordPool::builder().frames(4).build(Direct).unwrap();
    for page in 0..8 {
        bytes.write(page).unwrap();
        words.update(page, 0, Some).unwrap().unwrap();
    }
    assert_eq!((bytes.stats().writes, words.stats().writes), (4, 4));
}

#[test]
fn create_zeroes_a_page_without_reading_it() {
    let disk = Disk::with_pages(8);
    let (bytes, words) = (pool(4, &disk), word_pool(4, &disk));
    assert_eq!((get(&bytes, 5), words.load(5, 7).unwrap()), (5, 5));
    for page in [5, 6] {
        assert_eq!(stamp_of(&bytes.create(page).unwrap()), 0);
        words.create(page).unwrap();
        assert_eq!(words.load(page, 7).unwrap(), 0);
    }
    assert_eq!(disk.calls(), [Call::Read(5); 2]);
}

#[test]
fn an_offset_outside_the_page_is_an_error() {
    let pool = pool(4, MemoryStore::new());
    pool.create(0).unwrap()[PAGE - 2..].copy_from_slice(b"ok");
    let mut buf = [0; PAGE + 1];
    for (offset, len) in [
        (PAGE - 1, 2),
        (PAGE, 1),
        (PAGE + 1, 0),
        (0, PAGE + 1),
        (usize::MAX, 2),
    ] {
        let result = pool.read_at(0, offset, &mut buf[..len]);
        assert!(matches!(result, Err(Error::OutOfBounds { page: 0, .. })));
    }
    assert_eq!(buf, [0; PAGE + 1]);
    pool.read_at(0, PAGE, &mut []).unwrap();
    pool.read_at(0, PAGE - 2, &mut buf[..2]).unwrap();
    assert_eq!(&buf[..2], b"ok");

    let words = word_pool(4, Numbered);
    for index in [words.words_per_page(), usize::MAX] {
        assert!(matches!(
            words.load(0, index),
            Err(Error::WordOutOfBounds { .. })
        ));
        assert!(matches!(
            words.update(0, index, Some),
            Err(Error::WordOutOfBounds { .. })
        ));
    }
}

#[test]
fn an_update_that_declines_or_panics_changes_nothing() {
    let pool = word_pool(4, Numbered);
    assert_eq!(pool.update(9, 0, |_| None).unwrap(), Err(9));
    let panics = || pool.update(9, 0, |_| std::panic::resume_unwind(Box::new(())));
    assert!(scope(|scope| scope.spawn(panics).join()).is_err());
    assert_eq!((pool.load(9, 0).unwrap(), pool.stats().dirty), (9, 0));
    pool.try_create(9).unwrap();
}

fn blocks<T>(result: Result<T, Error>) -> bool {
    result.is_err_and(|error| error.is_would_block())
}

#[test]
fn try_calls_take_hits_and_never_touch_the_store() {
    let disk = Disk::with_pages(8);
    let (pool, words) = (pool(4, &disk), word_pool(4, &disk));
    assert!(blocks(pool.try_read(1)) && blocks(pool.try_write(1)));
    assert!(blocks(pool.try_read_at(1, 0, &mut [0])));
    assert!(blocks(words.try_load(1, 0)) && blocks(words.try_update(1, 0, Some)));
    assert!(blocks(words.try_update_with_lsn(1, 0, 5, Some)));
    for page in 0..4 {
        stamp(&mut pool.try_create(page).unwrap(), 7);
        words.try_create(page).unwrap();
    }
    assert!(blocks(pool.try_create(4)) && blocks(words.try_create(4)));
    assert_eq!(words.try_update(1, 0, |_| Some(3)).unwrap(), Ok(0));
    assert_eq!(words.try_load(1, 0).unwrap(), 3);

    // The first readers are counted in the frame, and the later ones announce themselves.
    for _ in 0..300 {
        let shared = pool.try_read(1).unwrap();
        assert_eq!(stamp_of(&shared), 7);
        assert!(blocks(pool.try_write(1)) && blocks(pool.try_create(1)));
    }
    let exclusive = pool.try_write(1).unwrap();
    assert!(blocks(pool.try_read(1)) && blocks(pool.try_write(1)));
    let _shared = exclusive.downgrade();
    assert!(pool.try_read(1).is_ok() && blocks(pool.try_write(1)));
    assert_eq!(disk.calls(), []);
}

#[test]
fn with_every_frame_pinned_a_miss_is_an_error() {
    // The larger pool has several shards, and can still pin every frame.
    for frames in [4, 3000] {
        let pool = builder(frames)
            .frame_timeout(A_MOMENT)
            .build(Numbered)
            .unwrap();
        pool.keep_resident(0).unwrap();
        let _exclusive = pool.write(1).unwrap();
        (0..300).for_each(|_| assert_eq!(get(&pool, 2), 2));
        let _announced = pool.read(2).unwrap();
        let pin = |page: u64| pool.read(page << 20).unwrap();
        let mut counted: Vec<_> = (3..frames as u64).map(pin).collect();
        let error = pool.read(7).unwrap_err();
        assert!(
            matches!(error, Error::NoFreeFrame { page: 7, .. }),
            "{error}"
        );
        counted.pop();
        (10..100).for_each(|page| assert_eq!(get(&pool, page), page));
    }
}

#[test]
fn a_thread_that_would_wait_for_itself_gets_an_error() {
    let pool = builder(4)
        .guard_timeout(A_MOMENT)
        .build(MemoryStore::new())
        .unwrap();
    put(&pool, 2, 2);
    let exclusive = pool.create(1).unwrap();
    for result in [
        pool.read(1).map(drop),
        pool.write(1).map(drop),
        pool.checkpoint(),
    ] {
        assert!(matches!(result, Err(Error::Deadlock { page: 1, .. })));
    }
    assert_eq!(stored(pool.store(), 2), Some(2));
    let elsewhere = scope(|scope| scope.spawn(|| pool.read(1).map(drop)).join());
    assert!(matches!(
        elsewhere.unwrap(),
        Err(Error::TimedOut { page: 1, .. })
    ));

    let shared = exclusive.downgrade();
    assert!(matches!(
        pool.write(1),
        Err(Error::Deadlock { page: 1, .. })
    ));
    let shared = shared.detach();
    assert!(matches!(
        pool.write(1),
        Err(Error::TimedOut { page: 1, .. })
    ));
    pool.checkpoint().unwrap();
    drop(shared);
    put(&pool, 1, 1);
}

#[test]
fn a_leaked_guard_does_not_hang_close() {
    let pool = builder(4)
        .guard_timeout(Duration::MAX)
        .build(Numbered)
        .unwrap();
    scope(|scope| drop(scope.spawn(|| std::mem::forget(pool.write(1).unwrap()))));
    assert!(matches!(
        pool.close(),
        Err(Error::TimedOut { page: 1, .. } | Error::Deadlock { page: 1, .. })
    ));
}

#[test]
fn statistics_count_each_event_once() {
    let pool = pool(4, Disk::with_pages(8));
    (0..6).for_each(|page| assert_eq!(get(&pool, page), page));
    // This is more than the counter in a frame can hold.
    (0..70_000).for_each(|_| drop(pool.write(5).unwrap()));
    (0..1000).for_each(|_| assert_eq!(get(&pool, 5), 5));
    let stats = pool.stats();
    assert_eq!((stats.hits, stats.misses, stats.evictions), (71_000, 6, 2));
    assert_eq!(stats.hit_ratio(), 71_000.0 / 71_006.0);
    assert_eq!((stats.resident, stats.dirty, stats.writes), (4, 1, 0));
    pool.checkpoint().unwrap();
    let stats = pool.stats();
    assert_eq!((stats.dirty, stats.writes, stats.checkpoints), (0, 1, 1));
}

#[test]
fn types_cross_threads_as_documented() {
    fn shareable<T: Send + Sync>() {}
    fn only_sync<T: Sync>() {}
    shareable::<(
        Pool<Box<dyn PageStore>>,
        WordPool<MemoryStore>,
        PageRef<'_>,
        PagePin<'_, MemoryStore>,
        Checkpoint<'_>,
        PageVersion,
        Error,
        BuildError,
    )>();
    only_sync::<PageMut<'_>>();
    fn unwind_safe<T: std::panic::UnwindSafe + std::panic::RefUnwindSafe>() {}
    unwind_safe::<(Pool<MemoryStore>, WordPool<MemoryStore>)>();
    #[cfg(unix)]
    unwind_safe::<(
        Pool<nearside_slru::SegmentStore>,
        Pool<nearside_slru::RelationStore>,
    )>();
}
