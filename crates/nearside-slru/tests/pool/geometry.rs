//! The geometry file, and directories from before it.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use nearside_slru::{
    BuildError, Error, PageStore, Pool, RelationStore, SegmentNames, SegmentOptions, SegmentStore,
};
use tempfile::tempdir;

use crate::files::*;
use crate::support::*;

fn fixture(name: &str) -> Contents {
    contents(
        Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("tests/data")
            .join(name),
    )
}

fn build(options: SegmentOptions, dir: &Path, size: usize) -> Result<Pool<SegmentStore>, String> {
    let store = options.open(dir).map_err(|error| error.to_string())?;
    let built = Pool::builder().frames(8).page_size(size).build(store);
    built.map_err(|error| error.to_string())
}

#[test]
fn another_geometry_is_refused_and_changes_nothing() {
    let dir = filled(100);
    let before = contents(&dir);
    for read_only in [false, true] {
        let options = || SegmentStore::options().read_only(read_only);
        for (pages, size, expected) in [
            (16, PAGE, "have 32 pages, not 16"),
            (64, PAGE, "have 32 pages, not 64"),
            (32, 2 * PAGE, "have 64 bytes, not 128"),
            (32, PAGE / 2, "have 64 bytes, not 32"),
        ] {
            let error = build(options().pages_per_segment(pages), dir.path(), size).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
        // A store that wraps this one may not pass the pool's page size on.
        let store = options().open(&dir).unwrap();
        assert!(store.read(0, &mut [0; 8]).is_err() && store.write(0, &[0; 8]).is_err());
        assert!(store.pages(8).is_err());
        let error = builder(4).page_size(8).build(store).unwrap_err();
        assert!(matches!(
            error,
            BuildError::Store {
                kind: ErrorKind::InvalidInput,
                ..
            }
        ));
    }
    let long = SegmentStore::options().names(SegmentNames::Long);
    assert!(long.open(&dir).is_err() && RelationStore::open(&dir).is_err());
    assert!(contents(&dir) == before);
}

#[test]
fn a_directory_supplies_the_options_that_are_not_set() {
    let dir = tempdir().unwrap();
    let options = SegmentStore::options().names(SegmentNames::Long);
    drop(build(options.pages_per_segment(2), dir.path(), PAGE).unwrap());
    put(&open(&dir), 5, 1);
    assert_eq!(names(&dir), ["000000000000002"]);
}

#[test]
fn a_geometry_file_that_is_lost_or_newer_is_refused() {
    let dir = filled(1);
    edit(&dir, "nearside.geometry", |file| file[8] = 2);
    let error = SegmentStore::open(&dir).unwrap_err();
    assert!(error.to_string().contains("version 2"), "{error}");
    fs::remove_file(dir.path().join("nearside.geometry")).unwrap();
    let error = SegmentStore::open(&dir).unwrap_err();
    assert!(error.to_string().contains("is lost"), "{error}");
}

/// A fixture's name, pages in a segment, page size, and the pages that were written.
const FIXTURES: [(&str, u32, usize, &[u64]); 2] = [
    ("short", 32, 64, &[0, 1, 2, 5, 31, 32, 33, 4000]),
    ("long", 4, 512, &[0, 1, 2, 3, 4, 6, 1 << 40]),
];

fn assert_whole(pool: &Pool<SegmentStore>, written: &[u64]) {
    let pages: Vec<_> = pool.pages().unwrap().into_iter().flatten().collect();
    assert!(written.iter().all(|page| pages.contains(page)));
    for page in pages {
        let expected = if written.contains(&page) { page + 1 } else { 0 };
        assert_eq!(get(pool, page), expected);
    }
}

#[test]
fn directories_of_the_first_release_open_whole_and_gain_checksums() {
    for (name, pages, size, written) in FIXTURES {
        let original = fixture(&format!("0.1.0/{name}"));
        let dir = directory_of(&original);
        let options = SegmentStore::options().pages_per_segment(pages);
        let reader = build(options.clone().read_only(true), dir.path(), size).unwrap();
        assert_whole(&reader, written);
        assert!(contents(&dir) == original);

        assert_whole(&build(options, dir.path(), size).unwrap(), written);
        assert!(data(&dir) == original);
        edit(&dir, &names(&dir)[0], |file| file[size] ^= 1);
        let pool = build(SegmentStore::options(), dir.path(), size).unwrap();
        assert!(pool.read(1).unwrap_err().is_damaged());
    }
}

#[test]
fn the_current_format_does_not_change() {
    let (_, _, size, written) = FIXTURES[0];
    let mut expected = fixture("0.1.0/short");
    let dir = directory_of(&expected);
    expected.extend(fixture("0.2.0/short"));
    drop(open(&dir));
    // The fixture leaves out the zeros at the ends of the store's own files.
    let mut found = contents(&dir);
    for (name, bytes) in &mut found {
        assert!(bytes.drain(expected[name].len()..).all(|byte| byte == 0));
    }
    assert!(found == expected);
    let dir = directory_of(&expected);
    let pool = build(SegmentStore::options(), dir.path(), size).unwrap();
    assert!(pool.store().has_checksums());
    assert_whole(&pool, written);
}

#[test]
fn an_upgrade_that_stopped_halfway_starts_again() {
    let dir = directory_of(&fixture("0.1.0/short"));
    let obstacle = dir.path().join("nearside.intents.new");
    fs::create_dir(&obstacle).unwrap();
    assert!(build(SegmentStore::options(), dir.path(), PAGE).is_err());
    // A crash may have left anything in the checksums.
    edit(&dir, "nearside.sums.0", |file| file.fill(7));
    assert_whole(&open_read_only(&dir), FIXTURES[0].3);
    fs::remove_dir(obstacle).unwrap();
    let pool = open(&dir);
    assert!(pool.store().has_checksums());
    assert_whole(&pool, FIXTURES[0].3);
}

#[test]
fn a_short_last_page_does_not_stop_an_upgrade() {
    let dir = directory_of(&fixture("0.1.0/short"));
    edit(&dir, "0001", |file| file.truncate(PAGE + 8));
    let pool = open(&dir);
    assert_eq!(get(&pool, 32), 33);
    let error = pool.read(33).unwrap_err();
    assert_eq!(error.io_error().unwrap().kind(), ErrorKind::UnexpectedEof);
}

#[test]
fn the_lengths_of_old_segments_refuse_a_wrong_geometry() {
    let segment = |name: &str, pages: usize| (name.to_owned(), vec![1; pages * 8192]);
    let original = [segment("0000", 32), segment("0001", 32), segment("0002", 3)].into();
    let dir = directory_of(&original);
    for (pages, size) in [(64, 8192), (16, 8192), (32, 4096), (32, 16384)] {
        let options = SegmentStore::options().pages_per_segment(pages);
        for options in [options.clone(), options.clone().read_only(true)] {
            let error = build(options, dir.path(), size).unwrap_err();
            assert!(error.contains("segment 0000 has 262144 bytes"), "{error}");
        }
        build(options.read_only(true).trust_layout(true), dir.path(), size).unwrap();
    }
    assert!(contents(&dir) == original);
    build(SegmentStore::options(), dir.path(), 8192).unwrap();
}

#[test]
fn a_clusters_directory_gets_no_files_of_ours() {
    let cluster = tempdir().unwrap();
    fs::write(cluster.path().join("PG_VERSION"), "15\n").unwrap();
    for name in ["pg_xact", "pg_multixact/offsets"] {
        let dir = cluster.path().join(name);
        put(&open(&dir), 0, 7);
        assert!(contents(&dir).keys().eq(["0000"]));
    }
    assert!(open(cluster.path().join("ours")).store().has_checksums());
}

#[test]
fn a_directory_whose_numbers_have_wrapped_is_not_truncated() {
    for (segments, has_wrapped) in [
        (&[0, 0xFFE, 0xFFF][..], true),
        (&[1, 2, 0xFF0], true),
        (&[0, 0xFFFF], true),
        (&[0, 1, 0x1_4078], true),
        (&[0xFFE, 0xFFF, 0x1000], false),
        (&[0, 1, 0x500], false),
    ] {
        let dir = tempdir().unwrap();
        let pool = open(&dir);
        segments.iter().for_each(|&it| put(&pool, it * 32, 7));
        pool.checkpoint().unwrap();
        let (lowest, cutoff) = (segments[0] * 32, segments[segments.len() - 1] * 32);
        put(&pool, lowest, 8);
        match pool.truncate(cutoff) {
            Ok(()) => assert!(!has_wrapped),
            Err(error) => {
                assert!(has_wrapped && matches!(error, Error::Truncate { .. }));
                assert!(pool.store().truncate(cutoff).is_err());
                assert_eq!((get(&pool, lowest), names(&dir).len()), (8, segments.len()));
            }
        }
        drop(pool);
        let trusting = SegmentStore::options().trust_layout(true);
        trusting.open(&dir).unwrap().truncate(cutoff).unwrap();
        assert_eq!(names(&dir).len(), 1);
        assert!(open(&dir).read(lowest).unwrap_err().is_not_found());
    }
}
