//! `RelationStore`, and dropping relations from a pool.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::scope;

use nearside_slru::{Error, Pool, RelationStore, SegmentStore};
use tempfile::{TempDir, tempdir};

use crate::files::{contents, directory_of, edit, names};
use crate::support::*;

const fn page(relation: u32, block: u32) -> u64 {
    RelationStore::page(relation, block)
}

fn open(dir: &TempDir) -> Pool<RelationStore> {
    pool(8, RelationStore::open(dir).unwrap())
}

fn fill(pool: &Pool<RelationStore>, relation: u32, blocks: u32) {
    (0..blocks).for_each(|block| put(pool, page(relation, block), u64::from(block) + 1));
}

#[test]
fn each_relation_is_one_file_that_grows() {
    let dir = tempdir().unwrap();
    let pool = open(&dir);
    for (relation, blocks) in [(0, 3), (7, 100), (u32::MAX, 1)] {
        assert_eq!(pool.blocks(relation).unwrap(), 0);
        fill(&pool, relation, blocks);
        assert_eq!(pool.blocks(relation).unwrap(), blocks.into());
    }
    pool.close().unwrap();
    assert_eq!(names(&dir), ["0.rel", "4294967295.rel", "7.rel"]);
    assert_eq!(contents(&dir)["7.rel"].len(), 100 * PAGE);
    assert!(SegmentStore::open(&dir).is_err());

    edit(&dir, "7.rel", |file| file[5 * PAGE] ^= 1);
    let pool = open(&dir);
    assert_eq!(pool.store().relations().unwrap(), [0, 7, u32::MAX]);
    assert_eq!(get(&pool, page(7, 99)), 100);
    assert!(pool.read(page(7, 100)).unwrap_err().is_not_found());
    let error = pool.read(page(7, 5)).unwrap_err();
    assert!(error.is_damaged() && error.to_string().contains("7.rel"));
}

#[test]
fn a_removed_relation_leaves_nothing_and_can_be_made_again() {
    for checksums in [true, false] {
        let dir = tempdir().unwrap();
        let options = RelationStore::options().checksums(checksums);
        let pool = pool(8, options.open(&dir).unwrap());
        fill(&pool, 1, 3);
        pool.checkpoint().unwrap();
        let before = contents(&dir);
        fill(&pool, 2, 30);
        pool.checkpoint().unwrap();
        // Some of these are dirty in the pool, and some on their way to the file.
        fill(&pool, 2, 40);
        pool.remove_relation(2).unwrap();
        pool.remove_relation(3).unwrap();
        pool.checkpoint().unwrap();
        assert!(contents(&dir).keys().eq(before.keys()));

        put(&pool, page(2, 2), 7);
        pool.close().unwrap();
        let pool = open(&dir);
        assert_eq!([0, 2].map(|block| get(&pool, page(2, block))), [0, 7]);
        assert!(pool.read(page(2, 3)).unwrap_err().is_not_found());
        assert_eq!(get(&pool, page(1, 2)), 3);
    }
}

#[test]
fn a_relation_can_be_cut_short() {
    let dir = tempdir().unwrap();
    let pool = open(&dir);
    fill(&pool, 1, 600);
    pool.checkpoint().unwrap();
    fill(&pool, 1, 700);
    pool.truncate_relation(1, 900).unwrap();
    assert_eq!(pool.blocks(1).unwrap(), 700);
    pool.truncate_relation(1, 10).unwrap();
    assert_eq!(pool.blocks(1).unwrap(), 10);
    put(&pool, page(1, 12), 7);
    pool.close().unwrap();
    let pool = open(&dir);
    assert_eq!([9, 10, 12].map(|it| get(&pool, page(1, it))), [10, 0, 7]);
    assert!(pool.read(page(1, 550)).unwrap_err().is_not_found());
}

#[test]
fn a_removal_that_a_crash_cut_short_is_no_damage() {
    let dir = tempdir().unwrap();
    let pool = open(&dir);
    fill(&pool, 1, 3);
    pool.checkpoint().unwrap();
    let before = contents(&dir);
    // The removal stops when it comes to the checksums.
    let obstacle = dir.path().join("nearside.sums.32769");
    let sums = "nearside.sums.32768";
    fs::create_dir(&obstacle).unwrap();
    assert!(matches!(pool.remove_relation(1), Err(Error::Remove { .. })));
    fs::remove_dir(obstacle).unwrap();
    let mut crashed = contents(&dir);
    crashed.insert(sums.into(), before[sums].clone());
    for has_its_file in [false, true] {
        if has_its_file {
            crashed.insert("1.rel".into(), before["1.rel"].clone());
        }
        let dir = directory_of(&crashed);
        for read_only in [true, false, true] {
            let store = RelationStore::options().read_only(read_only).open(&dir);
            match crate::support::pool(8, store.unwrap()).read(page(1, 2)) {
                Ok(bytes) => assert!(has_its_file && stamp_of(&bytes) == 3),
                Err(error) => assert!(!has_its_file && error.is_not_found(), "{error}"),
            }
        }
    }
}

#[test]
fn a_file_that_is_removed_after_a_discard_fails_no_checkpoint_and_stays_gone() {
    let dir = tempdir().unwrap();
    let options = RelationStore::options().max_open_files(1);
    let pool = pool(8, options.open(&dir).unwrap());
    fill(&pool, 1, 30);
    assert!(pool.discard(RelationStore::pages_of(1)).unwrap() > 0);
    fill(&pool, 2, 1);
    pool.write_back(8).unwrap();
    fs::remove_file(dir.path().join("1.rel")).unwrap();
    pool.close().unwrap();
    assert_eq!(names(&dir), ["2.rel"]);
}

#[test]
fn removal_is_safe_beside_readers_and_checkpoints() {
    let dir = tempdir().unwrap();
    let (pool, done) = (open(&dir), Arc::new(AtomicBool::new(false)));
    fill(&pool, 2, 20);
    scope(|scope| {
        scope.spawn(|| {
            while !done.load(SeqCst) {
                pool.checkpoint().unwrap();
                std::thread::sleep(A_MOMENT / 10);
            }
        });
        scope.spawn(|| {
            let mut rng = fastrand::Rng::with_seed(1);
            while !done.load(SeqCst) {
                let block = rng.u32(..20);
                assert_eq!(get(&pool, page(2, block)), u64::from(block) + 1);
                match pool.read(page(1, block)) {
                    Ok(bytes) => assert!([0, u64::from(block) + 1].contains(&stamp_of(&bytes))),
                    Err(error) => assert!(error.is_not_found(), "{error}"),
                }
            }
        });
        let done = done.clone();
        let _stop = nearside_testkit::on_drop(move || done.store(true, SeqCst));
        for _ in 0..15 {
            fill(&pool, 1, 20);
            pool.remove_relation(1).unwrap();
            assert!(!dir.path().join("1.rel").exists());
            assert!((0..20).all(|block| pool.read(page(1, block)).is_err()));
        }
    });
}

/// Four blocks are stored, and block 1 has been changed since.
fn with_a_changed_block(dir: &TempDir) -> Pool<RelationStore> {
    let pool = open(dir);
    fill(&pool, 1, 4);
    pool.checkpoint().unwrap();
    put(&pool, page(1, 1), 70);
    pool
}

#[test]
fn a_checkpoint_waits_for_a_removal_that_has_dropped_a_change() {
    let dir = tempdir().unwrap();
    let pool = with_a_changed_block(&dir);
    let pin = pool.pin(page(1, 3)).unwrap();
    scope(|scope| {
        let remover = scope.spawn(|| pool.truncate_relation(1, 1).unwrap());
        while pool.is_resident(page(1, 1)) && !remover.is_finished() {
            std::thread::yield_now();
        }
        scope.spawn(|| {
            pool.checkpoint().unwrap();
            assert_eq!(pool.store().blocks(1).unwrap(), 1);
        });
        std::thread::sleep(A_MOMENT);
        drop(pin);
    });
}

#[test]
fn a_failed_removal_brings_back_no_old_contents() {
    let dir = tempdir().unwrap();
    let pool = with_a_changed_block(&dir);
    let guard = pool.read(page(1, 3)).unwrap();
    let failed = pool.truncate_relation(1, 1);
    assert!(matches!(failed, Err(Error::Deadlock { .. })));
    drop(guard);
    let check_unfinished = || {
        assert!(pool.read(page(1, 1)).unwrap_err().is_not_found());
        assert!(matches!(pool.checkpoint(), Err(Error::Remove { .. })));
        pool.flush(RelationStore::pages_of(2)).unwrap();
    };
    check_unfinished();
    pool.remove_relation(2).unwrap();
    check_unfinished();
    pool.truncate_relation(1, 2).unwrap();
    put(&pool, page(1, 2), 8);
    check_unfinished();

    pool.truncate_relation(1, 1).unwrap();
    put(&pool, page(1, 1), 9);
    pool.close().unwrap();
    assert_eq!([0, 1].map(|it| get(&open(&dir), page(1, it))), [1, 9]);
}
