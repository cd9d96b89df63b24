#![allow(dead_code, reason = "each test uses a part")]

use std::fs;
use std::path::Path;
use std::time::Duration;

use nearside_txn::Transactions;
use tempfile::TempDir;

pub const PAGE: u64 = 32_768;
pub const SEGMENT: u64 = 32 * PAGE;

/// How long to wait for something that must happen.
pub const PATIENCE: Duration = Duration::from_secs(200);

/// More transactions than a generation of the running set has ids for.
pub const MANY: u64 = 3000;

pub fn commit_one(txns: &Transactions) -> u64 {
    let txn = txns.begin().unwrap();
    let id = txn.id();
    txn.commit().unwrap();
    id
}

pub fn commit_many(txns: &Transactions, count: u64) {
    (0..count).for_each(|_| _ = commit_one(txns));
}

/// What `directory` would hold if the process were killed now.
pub fn crash_image(directory: &Path) -> TempDir {
    let image = tempfile::tempdir().unwrap();
    for entry in fs::read_dir(directory).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), image.path().join(entry.file_name())).unwrap();
    }
    image
}

pub fn file_names(directory: &Path) -> Vec<String> {
    let entries = fs::read_dir(directory).unwrap().map(Result::unwrap);
    let mut names: Vec<_> = entries
        .map(|it| it.file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

/// The names of the segments in `directory`.
pub fn segment_names(directory: &Path) -> Vec<String> {
    let is_segment = |name: &String| name.bytes().all(|it| it.is_ascii_hexdigit());
    file_names(directory)
        .into_iter()
        .filter(is_segment)
        .collect()
}

/// Asserts that a call fails with an error that matches a pattern, and whose message has a text.
#[macro_export]
macro_rules! assert_fails {
    ($result:expr, $pattern:pat, $text:expr) => {{
        let error = $result.unwrap_err();
        assert!(matches!(error, $pattern), "{error:?}");
        assert!(error.to_string().contains($text), "{error}");
    }};
}
