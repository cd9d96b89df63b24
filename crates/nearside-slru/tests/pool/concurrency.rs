//! Many threads at once: nothing is lost or torn, and I/O delays only its own page.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::thread::{scope, sleep};
use std::time::Duration;

use nearside_slru::{Error, MemoryStore};

use crate::support::*;

/// Runs `work` on several threads, and `chore` over and over until they are done.
fn with_chore(threads: u64, work: impl Fn(&mut fastrand::Rng) + Sync, chore: impl Fn()) {
    scope(|scope| {
        let work = &work;
        let workers: Vec<_> = (0..threads)
            .map(|seed| scope.spawn(move || work(&mut fastrand::Rng::with_seed(seed))))
            .collect();
        while !workers.iter().all(|worker| worker.is_finished()) {
            chore();
            std::thread::yield_now();
        }
    });
}

#[test]
fn guards_lose_no_increment_and_show_no_torn_page() {
    const PAGES: u64 = 12;
    let store = MemoryStore::new();
    let pool = pool(6, &store);
    // The page is in the high half of its stamp, and a counter in the low half.
    (0..PAGES).for_each(|page| put(&pool, page, page << 32));
    let done: [AtomicU64; PAGES as usize] = Default::default();
    let work = |rng: &mut fastrand::Rng| {
        for _ in 0..10_000 {
            let page = rng.u64(..PAGES).min(rng.u64(..PAGES));
            let before = done[page as usize].load(SeqCst);
            let mut copy = [0; PAGE];
            match rng.u8(..8) {
                0 | 1 => {
                    let mut bytes = pool.write(page).unwrap();
                    copy.copy_from_slice(&bytes);
                    stamp(&mut bytes, stamp_of(&copy) + 1);
                    done[page as usize].fetch_add(1, SeqCst);
                }
                2 | 3 => copy.copy_from_slice(&pool.read(page).unwrap()),
                _ => pool.read_at(page, 0, &mut copy).unwrap(),
            }
            assert_eq!(stamp_of(&copy) >> 32, page);
            assert!(stamp_of(&copy) >= (page << 32) + before);
        }
    };
    with_chore(8, work, || {
        pool.write_back(2).unwrap();
        let before = done[0].load(SeqCst);
        pool.checkpoint().unwrap();
        assert!(stored(&store, 0).unwrap() >= before);
    });
    let stats = pool.stats();
    assert_eq!(stats.hits + stats.misses, PAGES + 8 * 10_000);
    pool.close().unwrap();
    for (page, done) in (0..).zip(done) {
        assert_eq!(stored(&store, page), Some((page << 32) + done.into_inner()));
    }
}

#[test]
fn word_updates_survive_eviction_and_write_back() {
    const PAGES: u64 = 8;
    let store = MemoryStore::new();
    let pool = word_pool(4, &store);
    for page in 0..PAGES {
        pool.create(page).unwrap();
        pool.update(page, 3, |_| Some(page << 32)).unwrap().unwrap();
    }
    let done: [AtomicU64; PAGES as usize] = Default::default();
    let work = |rng: &mut fastrand::Rng| {
        for _ in 0..15_000 {
            let page = rng.u64(..PAGES).min(rng.u64(..PAGES));
            let before = done[page as usize].load(SeqCst);
            let word = pool.load(page, 3).unwrap();
            assert!(word >> 32 == page && word >= (page << 32) + before);
            if rng.bool() {
                pool.update(page, 3, |word| Some(word + 1))
                    .unwrap()
                    .unwrap();
                done[page as usize].fetch_add(1, SeqCst);
            }
        }
    };
    with_chore(6, work, || pool.checkpoint().unwrap());
    pool.close().unwrap();
    let pool = word_pool(4, &store);
    for (page, done) in (0..).zip(done) {
        assert_eq!(
            pool.load(page, 3).unwrap(),
            (page << 32) + done.into_inner()
        );
    }
}

#[test]
fn a_sharded_pool_keeps_pages_apart() {
    let pool = pool(4096, Numbered);
    let work = |rng: &mut fastrand::Rng| {
        for _ in 0..15_000 {
            let page = rng.u64(..8192) << rng.choice([0, 13, 40]).unwrap();
            if rng.u8(..8) == 0 {
                assert_eq!(stamp_of(&pool.write(page).unwrap()), page);
            }
            assert_eq!(get(&pool, page), page);
        }
    };
    with_chore(4, work, || assert!(pool.write_back(16).unwrap() <= 16));
    assert_eq!(pool.stats().resident, 4096);
}

#[test]
fn one_of_many_creators_wins_and_none_wipes_the_page() {
    let pool = word_pool(4, MemoryStore::new());
    let created = AtomicU64::new(0);
    let work = |_: &mut fastrand::Rng| {
        for page in 0..500 {
            created.fetch_add(pool.create_if_absent(page).unwrap().into(), SeqCst);
            pool.update(page, 0, |word| Some(word + 1))
                .unwrap()
                .unwrap();
        }
    };
    with_chore(4, work, || ());
    assert_eq!(created.into_inner(), 500);
    assert!((0..500).all(|page| pool.load(page, 0).unwrap() == 4));
}

#[test]
fn many_misses_on_one_page_cause_one_read() {
    let disk = Disk::with_pages(8);
    let pool = pool(4, &disk);
    let gate = disk.hold(Call::Read(5));
    scope(|scope| {
        for _ in 0..32 {
            scope.spawn(|| assert_eq!(get(&pool, 5), 5));
        }
        gate.wait_for_arrival();
        sleep(A_MOMENT);
        gate.open();
    });
    assert_eq!(disk.calls(), [Call::Read(5)]);
}

#[test]
fn a_slow_read_delays_only_its_page() {
    for frames in [16, 16_384] {
        let disk = Disk::with_pages(100);
        let pool = pool(frames, &disk);
        (1..8).for_each(|page| assert_eq!(get(&pool, page), page));
        let gate = disk.hold(Call::Read(0));
        scope(|scope| {
            scope.spawn(|| assert_eq!(get(&pool, 0), 0));
            gate.wait_for_arrival();
            // Hits, misses, evictions, changes and a checkpoint all go on.
            for page in 1..100 {
                assert_eq!(get(&pool, page), page);
                put(&pool, page, page + 1);
            }
            pool.checkpoint().unwrap();
            assert!(pool.try_read(0).unwrap_err().is_would_block());
            gate.open();
        });
    }
}

#[test]
fn a_page_changed_during_its_slow_write_stays_dirty() {
    for frames in [16, 16_384] {
        let disk = Disk::with_pages(100);
        let pool = pool(frames, &disk);
        put(&pool, 0, 1000);
        let gate = disk.hold(Call::Write(0));
        scope(|scope| {
            scope.spawn(|| pool.checkpoint().unwrap());
            gate.wait_for_arrival();
            assert_eq!(get(&pool, 0), 1000);
            put(&pool, 0, 2000);
            (1..100).for_each(|page| assert_eq!(get(&pool, page), page));
            assert_eq!(pool.write_back(8).unwrap(), 0);
            gate.open();
        });
        assert_eq!((stored(&disk, 0), pool.stats().dirty), (Some(1000), 1));
        pool.checkpoint().unwrap();
        assert_eq!(stored(&disk.durable, 0), Some(2000));
    }
}

#[test]
fn a_checkpoint_waits_for_a_write_that_another_thread_began() {
    let disk = Disk::default();
    let pool = pool(4, &disk);
    put(&pool, 0, 7);
    let gate = disk.hold(Call::Write(0));
    scope(|scope| {
        scope.spawn(|| pool.write_back(1).unwrap());
        gate.wait_for_arrival();
        scope.spawn(|| pool.checkpoint().unwrap());
        sleep(A_MOMENT);
        gate.open();
    });
    assert_eq!(disk.calls(), [Call::Write(0), Call::Sync]);
    assert_eq!(stored(&disk.durable, 0), Some(7));
}

#[test]
fn a_checkpoint_waits_for_a_change_under_way() {
    let disk = Disk::with_pages(1);
    let pool = pool(4, &disk);
    scope(|scope| {
        let mut bytes = pool.write(0).unwrap();
        scope.spawn(|| pool.checkpoint().unwrap());
        sleep(A_MOMENT);
        stamp(&mut bytes, 7);
    });
    assert_eq!(stored(&disk.durable, 0), Some(7));
}

#[test]
fn a_miss_outwaits_frames_that_are_busy_with_io() {
    let disk = Disk::with_pages(8);
    let pool = builder(4)
        .frame_timeout(Duration::ZERO)
        .build(&disk)
        .unwrap();
    let _held = [1, 2, 3].map(|page| pool.read(page).unwrap());
    let gate = disk.hold(Call::Write(0));
    put(&pool, 0, 0);
    scope(|scope| {
        scope.spawn(|| pool.write_back(1).unwrap());
        gate.wait_for_arrival();
        scope.spawn(|| assert_eq!(get(&pool, 4), 4));
        sleep(A_MOMENT);
        gate.open();
    });
}

#[test]
fn neither_readers_nor_writers_starve_the_other() {
    let pool = pool(4, Numbered);
    for hogs_write in [false, true] {
        let (stop, started) = (AtomicBool::new(false), Barrier::new(4));
        let hog = || {
            started.wait();
            while !stop.load(SeqCst) {
                let _write = hogs_write.then(|| pool.write(1).unwrap());
                let _read = (!hogs_write).then(|| pool.read(1).unwrap());
                sleep(Duration::from_millis(2));
            }
        };
        scope(|scope| {
            (0..3).for_each(|_| drop(scope.spawn(hog)));
            started.wait();
            let served: Result<(), Error> = (0..5).try_for_each(|_| {
                sleep(Duration::from_millis(3));
                pool.write(1).map(drop)?;
                pool.read(1).map(drop)?;
                pool.checkpoint()
            });
            stop.store(true, SeqCst);
            served.unwrap();
        });
    }
}

#[test]
fn a_shared_guard_can_be_dropped_on_another_thread() {
    let pool = pool(4, Numbered);
    let guards: Vec<_> = (0..100).map(|_| pool.read(1).unwrap()).collect();
    assert!(pool.try_write(1).unwrap_err().is_would_block());
    scope(|scope| drop(scope.spawn(move || drop(guards))));
    pool.try_write(1).unwrap();
}
