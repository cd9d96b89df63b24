use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::path::Path;

use tempfile::TempDir;

/// The regular files of a directory at one moment, as killing its writer would leave them.
#[derive(Clone, Default, PartialEq)]
pub struct Files(pub BTreeMap<OsString, Vec<u8>>);

impl Files {
    /// Reads `directory`.
    pub fn of(directory: impl AsRef<Path>) -> Self {
        let entries = fs::read_dir(directory).unwrap().map(Result::unwrap);
        let files = entries.filter(|entry| entry.file_type().unwrap().is_file());
        Self(
            files
                .map(|it| (it.file_name(), fs::read(it.path()).unwrap()))
                .collect(),
        )
    }

    /// Writes them to a new directory.
    pub fn restore(&self) -> TempDir {
        let directory = TempDir::new().unwrap();
        for (name, bytes) in &self.0 {
            fs::write(directory.path().join(name), bytes).unwrap();
        }
        directory
    }
}
