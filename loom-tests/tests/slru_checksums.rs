//! A file store's queue and checksums, over real files: a read never takes a page that is being
//! written or settled for a damaged one, or for an older one.

#![cfg(all(loom, unix))]

use std::fs;
use std::path::{Path, PathBuf};

use nearside_loom_tests::{both, model};
use nearside_slru::{PageStore, SegmentStore};

/// An empty store in the directory `name`, which is in memory where that is to be had.
fn store(name: &str) -> SegmentStore {
    let memory = Some(Path::new("/dev/shm")).filter(|it| it.is_dir());
    let parent = memory.map_or_else(std::env::temp_dir, PathBuf::from);
    let dir = parent.join(format!("nearside-{name}-{}", std::process::id()));
    SegmentStore::options().max_open_files(8).open(dir).unwrap()
}

fn remove(store: SegmentStore) {
    let dir = store.dir().to_owned();
    drop(store);
    fs::remove_dir_all(dir).unwrap();
}

fn get(store: &SegmentStore, page: u64) -> u8 {
    let mut byte = [0];
    store.read(page, &mut byte).unwrap();
    byte[0]
}

#[test]
fn loom_a_read_against_a_queued_write() {
    model(2, || {
        let store = store("queued");
        store.write(0, &[1]).unwrap();
        store.write_pages(0, &[&[2]]).unwrap();
        both(|| assert_eq!(get(&store, 0), 2), || store.submit().unwrap());
        remove(store);
    });
}

#[test]
fn loom_a_newer_copy_stays_queued() {
    model(2, || {
        let store = store("newer");
        store.write_pages(0, &[&[1]]).unwrap();
        both(
            || store.write_pages(0, &[&[2]]).unwrap(),
            || store.submit().unwrap(),
        );
        assert_eq!(get(&store, 0), 2);
        remove(store);
    });
}

/// The read of page 1 fetches the block of checksums that the sync is changing for page 0.
#[test]
fn loom_a_read_against_settling() {
    model(1, || {
        let store = store("settling");
        store.write_pages(0, &[&[1], &[1]]).unwrap();
        store.sync().unwrap();
        store.write(0, &[2]).unwrap();
        both(|| assert_eq!(get(&store, 1), 1), || store.sync().unwrap());
        assert_eq!(get(&store, 0), 2);
        remove(store);
    });
}

#[test]
fn loom_a_write_against_settling() {
    model(1, || {
        let store = store("overtaken");
        store.write(0, &[1]).unwrap();
        both(|| store.write(0, &[2]).unwrap(), || store.sync().unwrap());
        assert_eq!(get(&store, 0), 2);
        assert_eq!(
            get(&SegmentStore::open_read_only(store.dir()).unwrap(), 0),
            2
        );
        remove(store);
    });
}
