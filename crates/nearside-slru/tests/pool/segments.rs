//! `SegmentStore` on real files.

use std::fs;
use std::io::ErrorKind;

use nearside_slru::{Error, PageStore, Pool, SegmentNames, SegmentStore, WordPool};
use tempfile::tempdir;

use crate::files::*;
use crate::support::*;

#[test]
fn segments_hold_pages_in_postgresqls_layout_and_nothing_else() {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut random = |pages: usize| -> Vec<u8> { (0..pages * 8192).map(|_| rng.u8(..)).collect() };
    let source = tempdir().unwrap();
    for (name, pages) in [("0000", 2), ("0FFF", 32)] {
        fs::write(source.path().join(name), random(pages)).unwrap();
    }
    let (by_bytes, by_words) = (tempdir().unwrap(), tempdir().unwrap());
    let bytes = |store| Pool::builder().frames(4).build(store).unwrap();
    let words = |store| WordPool::builder().frames(4).build(store).unwrap();
    let from = bytes(SegmentStore::open_read_only(&source).unwrap());
    let words_from = words(SegmentStore::open_read_only(&source).unwrap());
    let to = bytes(SegmentStore::open(&by_bytes).unwrap());
    let words_to = words(SegmentStore::open(&by_words).unwrap());
    let pages = from.pages().unwrap();
    assert_eq!(pages, [0..=1, 0xFFF * 32..=0xFFF * 32 + 31]);
    for page in pages.into_iter().flatten().rev() {
        let original = from.read(page).unwrap();
        to.create(page).unwrap().copy_from_slice(&original);
        words_to.create(page).unwrap();
        for (index, bytes) in original.as_chunks().0.iter().enumerate() {
            let word = words_from.load(page, index).unwrap();
            assert_eq!(word, u64::from_le_bytes(*bytes));
            let updated = words_to.update(page, index, |_| Some(word));
            updated.unwrap().unwrap();
        }
    }
    to.close().unwrap();
    words_to.close().unwrap();
    assert!(data(&by_bytes) == contents(&source) && data(&by_words) == contents(&source));
}

#[test]
fn short_names_have_four_to_six_digits() {
    let dir = tempdir().unwrap();
    let pool = pool(4, SegmentStore::open(&dir).unwrap());
    for segment in [0, 0xAB, 0xFFFF, 0x1_0000, 0xFF_FFFF] {
        put(&pool, segment * 32 + 31, segment);
    }
    let error = pool.create(0x100_0000 * 32).unwrap_err();
    assert!(matches!(error, Error::NotWritable { .. }));
    assert!(error.to_string().contains("use long names"), "{error}");
    assert!(pool.read(u64::MAX).unwrap_err().is_not_found());
    pool.close().unwrap();
    assert_eq!(
        names(dir.path()),
        ["0000", "00AB", "10000", "FFFF", "FFFFFF"]
    );
}

#[test]
fn long_names_reach_the_last_page_and_are_recognised() {
    let dir = tempdir().unwrap();
    let options = SegmentStore::options().names(SegmentNames::Long);
    let first = pool(4, options.open(&dir).unwrap());
    put(&first, 32, 1);
    put(&first, u64::MAX, 2);
    first.close().unwrap();
    assert_eq!(names(dir.path()), ["000000000000001", "7FFFFFFFFFFFFFF"]);
    let second = pool(4, SegmentStore::open(&dir).unwrap());
    assert_eq!((get(&second, 32), get(&second, u64::MAX)), (1, 2));
    assert_eq!(second.pages().unwrap(), [32..=32, u64::MAX - 31..=u64::MAX]);
}

#[test]
fn only_a_hole_reads_as_zeros() {
    let dir = tempdir().unwrap();
    let store = SegmentStore::open(&dir).unwrap();
    store.write(5, &[1; PAGE]).unwrap();
    fs::write(dir.path().join("0002"), [1; PAGE + 10]).unwrap();
    let pool = pool(4, store);
    assert_eq!(get(&pool, 3), 0);
    for (page, file, cause, is_missing) in [
        (6, "0000", "ends before the page", true),
        (32, "0001", "No such file", true),
        (65, "0002", "10 of 64 bytes", false),
    ] {
        let error = pool.read(page).unwrap_err();
        let (message, path) = (error.to_string(), dir.path().join(file));
        assert!(
            message.contains(&format!("page {page}: {}", path.display())),
            "{message}"
        );
        assert!(message.contains(cause), "{message}");
        assert_eq!(error.is_not_found(), is_missing);
    }
    assert!(pool.create_if_absent(65).is_err());
    assert_eq!(names(dir.path()), ["0000", "0002"]);
}

#[test]
fn a_read_only_store_changes_nothing() {
    let dir = tempdir().unwrap();
    let missing = dir.path().join("missing");
    let error = SegmentStore::open_read_only(&missing).unwrap_err();
    assert!(error.kind() == ErrorKind::NotFound && error.to_string().contains("missing"));

    let writer = SegmentStore::open(&dir).unwrap();
    writer.write(0, &[1; PAGE]).unwrap();
    let before = contents(dir.path());
    let store = SegmentStore::open_read_only(&dir).unwrap();
    assert!(store.write(0, &[2; PAGE]).is_err());
    let (bytes, words) = (pool(4, &store), word_pool(4, &store));
    for result in [
        bytes.write(0).map(drop),
        bytes.create(40).map(drop),
        bytes.create_if_absent(40).map(drop),
        words.update(0, 0, |_| Some(0)).map(drop),
    ] {
        assert!(matches!(result, Err(Error::NotWritable { .. })));
    }
    assert!(matches!(bytes.truncate(64), Err(Error::Truncate { .. })));
    assert_eq!(bytes.read(0).unwrap()[0], 1);
    bytes.close().unwrap();
    assert_eq!(contents(dir.path()), before);
}

#[test]
fn a_second_writer_is_refused_until_the_first_is_gone() {
    let dir = tempdir().unwrap();
    let nested = dir.path().join("made/on/demand");
    let first = SegmentStore::open(&nested).unwrap();
    for _ in 0..2 {
        let error = SegmentStore::open(&nested).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::ResourceBusy);
        assert!(
            error
                .to_string()
                .contains("demand: the directory is locked")
        );
    }
    drop(first);
    SegmentStore::open(&nested).unwrap();
}

#[test]
fn foreign_files_are_left_alone() {
    let dir = tempdir().unwrap();
    let foreign = [
        "+001", ".0001", "00001", "0001.tmp", "000a", "001", "1000000", "README",
    ];
    for name in foreign {
        fs::write(dir.path().join(name), [1; PAGE]).unwrap();
    }
    fs::create_dir(dir.path().join("0003")).unwrap();
    let before = contents(dir.path());
    let pool = pool(4, SegmentStore::open(&dir).unwrap());
    put(&pool, 0, 7);
    pool.checkpoint().unwrap();
    assert_eq!(pool.pages().unwrap(), [0..=0]);
    pool.truncate(u64::MAX).unwrap();
    assert_eq!(data(&dir), before);
}

#[test]
fn bad_options_and_paths_are_refused() {
    let dir = tempdir().unwrap();
    let options = SegmentStore::options;
    for bad in [
        options().pages_per_segment(0),
        options().pages_per_segment(33),
        options().max_open_files(0),
    ] {
        assert_eq!(bad.open(&dir).unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    let file = dir.path().join("file");
    fs::write(&file, "").unwrap();
    assert_eq!(
        SegmentStore::open(&file).unwrap_err().kind(),
        ErrorKind::NotADirectory
    );
    assert!(SegmentStore::open("").is_err());
}

#[cfg(target_os = "linux")]
mod linux {
    use std::os::unix::fs::symlink;
    use std::path::Path;

    use super::*;

    fn open_files_in(dir: &Path) -> usize {
        let descriptors = fs::read_dir("/proc/self/fd").unwrap().flatten();
        let targets = descriptors.flat_map(|entry| fs::read_link(entry.path()));
        targets
            .filter(|target| target.parent() == Some(dir))
            .count()
    }

    #[test]
    fn open_files_are_bounded() {
        for limit in [1, 5, 20] {
            let dir = tempdir().unwrap();
            let options = SegmentStore::options().pages_per_segment(2);
            let pool = pool(4, options.max_open_files(limit).open(&dir).unwrap());
            std::thread::scope(|scope| {
                for first in 0..3 {
                    let pool = &pool;
                    scope.spawn(move || {
                        (first..64)
                            .step_by(3)
                            .for_each(|page| put(pool, page, page))
                    });
                }
            });
            pool.checkpoint().unwrap();
            (0..64).for_each(|page| assert_eq!(get(&pool, page), page));
            let open = open_files_in(&dir.path().canonicalize().unwrap());
            assert!(
                (1..=limit).contains(&open),
                "{open} files for a limit of {limit}"
            );
        }
    }

    #[test]
    fn a_full_disk_is_reported_with_its_file() {
        let dir = tempdir().unwrap();
        symlink("/dev/full", dir.path().join("0001")).unwrap();
        let pool = pool(4, SegmentStore::open(&dir).unwrap());
        put(&pool, 40, 7);
        let message = pool.write_back(1).unwrap_err().to_string();
        assert!(
            ["page 40", "0001", "No space left"]
                .iter()
                .all(|part| message.contains(part))
        );
        assert_eq!((pool.stats().dirty, get(&pool, 40)), (1, 7));
    }

    /// The null device takes writes but refuses to sync.
    #[test]
    fn a_sync_that_fails_while_a_file_is_closed_fails_every_later_sync() {
        let dir = tempdir().unwrap();
        symlink("/dev/null", dir.path().join("0001")).unwrap();
        let store = SegmentStore::options()
            .max_open_files(1)
            .open(&dir)
            .unwrap();
        store.write(32, &[1; PAGE]).unwrap();
        store.write(0, &[1; PAGE]).unwrap();
        for _ in 0..2 {
            assert!(store.sync().unwrap_err().to_string().contains("0001"));
        }
    }
}
