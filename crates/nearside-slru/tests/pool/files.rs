//! Looking at a store's directory, and harming it.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use nearside_slru::{Pool, SegmentStore};
use tempfile::{TempDir, tempdir};

use crate::support::{pool, put};

pub type Contents = BTreeMap<String, Vec<u8>>;

pub fn contents(dir: impl AsRef<Path>) -> Contents {
    let entries = fs::read_dir(dir).unwrap().map(Result::unwrap);
    let file = |entry: fs::DirEntry| {
        let bytes = fs::read(entry.path()).unwrap_or_default();
        (entry.file_name().into_string().unwrap(), bytes)
    };
    entries.map(file).collect()
}

/// The files that are not the store's own records.
pub fn data(dir: impl AsRef<Path>) -> Contents {
    let mut files = contents(dir);
    files.retain(|name, _| !name.starts_with("nearside."));
    files
}

pub fn names(dir: impl AsRef<Path>) -> Vec<String> {
    data(dir).into_keys().collect()
}

pub fn directory_of(files: &Contents) -> TempDir {
    let dir = tempdir().unwrap();
    for (name, bytes) in files {
        fs::write(dir.path().join(name), bytes).unwrap();
    }
    dir
}

pub fn edit(dir: impl AsRef<Path>, name: &str, edit: impl FnOnce(&mut Vec<u8>)) {
    let path = dir.as_ref().join(name);
    let mut bytes = fs::read(&path).unwrap();
    edit(&mut bytes);
    fs::write(path, bytes).unwrap();
}

pub fn open(dir: impl AsRef<Path>) -> Pool<SegmentStore> {
    pool(8, SegmentStore::open(dir).unwrap())
}

pub fn open_read_only(dir: impl AsRef<Path>) -> Pool<SegmentStore> {
    pool(8, SegmentStore::open_read_only(dir).unwrap())
}

/// A closed directory of `pages` pages, each stamped with one more than its number.
pub fn filled(pages: u64) -> TempDir {
    let dir = tempdir().unwrap();
    let pool = open(&dir);
    (0..pages).for_each(|page| put(&pool, page, page + 1));
    pool.close().unwrap();
    dir
}
