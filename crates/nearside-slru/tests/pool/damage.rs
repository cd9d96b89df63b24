//! Checksums: a damaged page is an error, and a whole one never is.

use std::error::Error as _;
use std::fs;
use std::io::ErrorKind;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::scope;

use nearside_slru::{Error, PageStore, Pool, SegmentStore};

use crate::files::*;
use crate::support::*;

fn damaged_pages(pool: &Pool<SegmentStore>, pages: u64) -> Vec<u64> {
    let is_damaged = |&page: &u64| match pool.read(page) {
        Ok(bytes) => {
            assert_eq!(stamp_of(&bytes), page + 1);
            false
        }
        Err(error) => {
            assert!(error.is_damaged() && !error.is_not_found(), "{error}");
            true
        }
    };
    (0..pages).filter(is_damaged).collect()
}

#[test]
fn each_kind_of_damage_is_reported_and_create_repairs_it() {
    type Harm = fn(&mut Vec<u8>);
    let harms: [(Harm, &[u64]); 6] = [
        (|file| file[2 * PAGE + 9] ^= 0x10, &[34]),
        (|file| file[PAGE..3 * PAGE].fill(0), &[33, 34]),
        (|file| file.copy_within(..PAGE, 2 * PAGE), &[34]),
        (|file| file.truncate(3 * PAGE + 1), &[35]),
        (|file| file.truncate(3 * PAGE), &[35]),
        (|file| file.clear(), &[32, 33, 34, 35]),
    ];
    for (harm, expected) in harms {
        let dir = filled(36);
        edit(&dir, "0001", harm);
        assert_eq!(damaged_pages(&open_read_only(&dir), 36), expected);
        let pool = open(&dir);
        assert_eq!(damaged_pages(&pool, 36), expected);
        for &page in expected {
            let message = pool.write(page).unwrap_err().to_string();
            let file = dir.path().join("0001");
            let place = format!("page {page}: {}", file.display());
            assert!(message.contains(&place), "{message}");
            assert!(pool.create_if_absent(page).unwrap_err().is_damaged());
            assert!(pool.read_ahead(page..=page).unwrap_err().is_damaged());
            put(&pool, page, page + 1);
        }
        pool.close().unwrap();
        assert_eq!(damaged_pages(&open(&dir), 36), []);
    }
}

#[test]
fn a_lost_file_stays_lost_when_a_later_page_brings_it_back() {
    let dir = filled(35);
    fs::remove_file(dir.path().join("0001")).unwrap();
    assert_eq!(damaged_pages(&open(&dir), 35), [32, 33, 34]);
    put(&open(&dir), 34, 35);
    assert_eq!(damaged_pages(&open(&dir), 35), [32, 33]);
}

#[test]
fn a_write_that_the_disk_dropped_and_a_dirty_hole_are_reported() {
    let dir = filled(2);
    let old = contents(&dir)["0000"].clone();
    let pool = open(&dir);
    put(&pool, 0, 9);
    put(&pool, 3, 4);
    pool.close().unwrap();
    edit(&dir, "0000", |file| {
        file[..old.len()].copy_from_slice(&old);
        file[2 * PAGE] = 1;
    });
    assert_eq!(damaged_pages(&open(&dir), 4), [0, 2]);
}

#[test]
fn no_flipped_bit_in_any_file_gives_a_wrong_page() {
    let intact = contents(filled(3));
    for (name, bytes) in &intact {
        for at in 0..bytes.len().min(3 * PAGE) {
            let mut files = intact.clone();
            files.get_mut(name).unwrap()[at] ^= 1 << (at % 8);
            let dir = directory_of(&files);
            match SegmentStore::open_read_only(&dir) {
                Err(_) => assert_eq!(name, "nearside.geometry"),
                Ok(_) => assert_ne!(name, "nearside.geometry"),
            }
            if name != "nearside.geometry" {
                let found = damaged_pages(&open_read_only(&dir), 3).len();
                let hits_a_page = name == "0000" || (name.contains("sums") && at < 3 * 8);
                assert_eq!(found, usize::from(hits_a_page), "{name} at {at}");
            }
        }
    }
}

/// The directory after pages 1 and 3 were written with each of `values`, and never synced. Page 3
/// is new. It comes with each version of the segment, the checkpointed one first.
fn unsynced(values: &[u64]) -> (Contents, Vec<Vec<u8>>) {
    let dir = filled(3);
    let pool = open(&dir);
    let mut versions = vec![contents(&dir)["0000"].clone()];
    for &value in values {
        [1, 3].into_iter().for_each(|page| put(&pool, page, value));
        assert_eq!(pool.write_back(8).unwrap(), 2);
        versions.push(contents(&dir)["0000"].clone());
    }
    (contents(&dir), versions)
}

#[test]
fn after_a_crash_every_whole_version_reads() {
    let (mut files, versions) = unsynced(&[70, 80, 90]);
    for (segment, value) in versions.into_iter().zip([2, 70, 80, 90]) {
        files.insert("0000".into(), segment);
        let dir = directory_of(&files);
        // The first writer's checkpoint settles what the second finds.
        for open in [open_read_only, open, open] {
            let pool = open(&dir);
            assert_eq!((get(&pool, 0), get(&pool, 1)), (1, value));
            match pool.read(3) {
                Ok(bytes) => assert_eq!(stamp_of(&bytes), value),
                Err(error) => assert!(error.is_not_found() && value == 2),
            }
        }
    }
}

#[test]
fn a_torn_page_is_an_error_unless_torn_pages_are_accepted() {
    let (mut files, versions) = unsynced(&[70]);
    let segment = files.get_mut("0000").unwrap();
    segment[PAGE..][..PAGE / 2].copy_from_slice(&versions[0][PAGE..][..PAGE / 2]);
    segment.truncate(3 * PAGE + 8);
    segment[2 * PAGE] ^= 1;
    let dir = directory_of(&files);
    let lenient = || {
        SegmentStore::options()
            .accept_torn(true)
            .open(&dir)
            .unwrap()
    };
    let check_lenient = || {
        let pool = pool(8, lenient());
        let (mixed, short) = (pool.read(1).unwrap(), pool.read(3).unwrap());
        assert_eq!(
            [mixed[0], mixed[PAGE - 8], short[0], short[8]],
            [2, 70, 70, 0]
        );
        assert!(pool.read(2).unwrap_err().is_damaged());
    };
    for _before_and_after_a_sync in 0..2 {
        let strict = open_read_only(&dir);
        assert_eq!(damaged_pages(&strict, 4), [1, 2, 3]);
        assert!(strict.read(1).unwrap_err().to_string().contains("torn"));
        check_lenient();
    }
    assert_eq!(damaged_pages(&open(&dir), 4), [1, 2, 3]);
    edit(&dir, "0000", |file| file[PAGE] ^= 1);
    assert!(pool(8, lenient()).read(1).unwrap_err().is_damaged());
}

#[test]
fn a_reader_beside_a_writer_sees_no_damage() {
    let dir = filled(16);
    let (writer, done) = (open(&dir), AtomicBool::new(false));
    let reader = SegmentStore::open_read_only(&dir).unwrap();
    scope(|scope| {
        scope.spawn(|| {
            for round in 1..=30 {
                (0..16).for_each(|page| put(&writer, page, round * 100));
                writer.write_back(8).unwrap();
                if round % 3 == 0 {
                    writer.checkpoint().unwrap();
                }
            }
            done.store(true, SeqCst);
        });
        let mut bytes = [0; PAGE];
        while !done.load(SeqCst) {
            (0..16).for_each(|page| reader.read(page, &mut bytes).unwrap());
        }
    });
    (0..16).for_each(|page| assert_eq!(stored(&reader, page), Some(3000)));
}

#[test]
fn checksums_can_be_switched_off_and_on() {
    let dir = filled(3);
    let with = |on| pool(8, SegmentStore::options().checksums(on).open(&dir).unwrap());
    edit(&dir, "0000", |file| stamp(&mut file[..PAGE], 7));
    let options = SegmentStore::options().read_only(true).checksums(false);
    assert_eq!(stored(&options.open(&dir).unwrap(), 0), Some(7));
    assert!(open(&dir).read(0).unwrap_err().is_damaged());

    put(&with(false), 1, 8);
    assert!(contents(&dir).keys().eq(["0000", "nearside.geometry"]));
    assert!(!open(&dir).store().has_checksums());
    let pool = with(true);
    assert_eq!([0, 1, 2].map(|page| get(&pool, page)), [7, 8, 3]);
    drop(pool);
    edit(&dir, "0000", |file| file[0] ^= 1);
    assert!(open(&dir).read(0).unwrap_err().is_damaged());
}

#[test]
fn a_victim_that_cannot_be_written_is_kept_and_fails_no_later_checkpoint() {
    let dir = filled(1);
    let obstacle = dir.path().join("0001");
    fs::create_dir(&obstacle).unwrap();
    let pool = open(&dir);
    let pages = || (32..48).chain(64..80);
    pages().for_each(|page| put(&pool, page, page));
    for _ in 0..2 {
        let error = pool.checkpoint().unwrap_err();
        assert!(
            matches!(error, Error::Write { page: 32..48, .. }),
            "{error}"
        );
    }
    assert_eq!(get(&open_read_only(&dir), 79), 79);
    fs::remove_dir(obstacle).unwrap();
    pool.close().unwrap();
    let pool = open(&dir);
    pages().for_each(|page| assert_eq!(get(&pool, page), page));
}

#[test]
fn an_error_gives_its_cause_once() {
    let dir = filled(1);
    let error = open(&dir).read(40).unwrap_err();
    assert_eq!(error.io_error().unwrap().kind(), ErrorKind::NotFound);
    assert!(error.source().is_none());
    let error = std::io::Error::from(error);
    assert!(error.source().is_none());
    assert_eq!(error.to_string().matches("No such file").count(), 1);
}
