//! A store's directory, and the lock on it.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::error::{at, error_at};
use super::sys;
use crate::process::Process;

pub(super) struct Directory {
    file: File,
    path: PathBuf,
    /// The process that holds the lock, unless the directory is only read.
    writer: Option<Process>,
}

impl Directory {
    /// Opens `path`. A writer creates it if need be, and locks it.
    pub(super) fn open(path: &Path, read_only: bool) -> io::Result<Self> {
        // Files are opened later, when the working directory may have changed.
        let open = || {
            let path = std::path::absolute(path)?;
            if !read_only {
                create_durably(&path)?;
            }
            let file = File::open(&path)?;
            if !file.metadata()?.is_dir() {
                return Err(ErrorKind::NotADirectory.into());
            }
            if !read_only {
                file.try_lock().map_err(|error| match error {
                    TryLockError::WouldBlock => io::Error::new(
                        ErrorKind::ResourceBusy,
                        "the directory is locked by another writer",
                    ),
                    TryLockError::Error(error) => error,
                })?;
            }
            let writer = (!read_only).then(Process::current);
            Ok(Self { file, path, writer })
        };
        open().map_err(|error| at(path, error))
    }

    pub(super) fn path(&self) -> &Path {
        &self.path
    }

    #[inline]
    pub(super) fn is_read_only(&self) -> bool {
        self.writer.is_none()
    }

    /// Fails unless this process holds the lock. A forked child shares the descriptor, but what it
    /// knows of the files is as old as the fork.
    pub(super) fn check_writer(&self) -> io::Result<()> {
        let problem = match self.writer {
            Some(writer) if writer.is_current() => return Ok(()),
            Some(_) => "the store was opened before a fork, so only the parent may change it",
            None => "the store is read-only",
        };
        Err(error_at(&self.path, ErrorKind::PermissionDenied, problem))
    }

    /// The names that are text, which all of a store's are.
    pub(super) fn names(&self) -> io::Result<Vec<String>> {
        let entries = fs::read_dir(&self.path)?;
        let names = entries.map(|entry| Ok(entry?.file_name().into_string().ok()));
        names.filter_map(Result::transpose).collect()
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        sys::sync_directory(&self.file)
    }

    /// Whether this is one of a PostgreSQL cluster's directories, which its server changes without
    /// telling us.
    pub(super) fn is_postgresqls(&self) -> bool {
        let path = self.path.canonicalize().unwrap_or_default();
        [&self.path, &path].into_iter().any(|path| {
            path.ancestors().take(2).any(|dir| {
                let name = dir.file_name().unwrap_or_default().as_encoded_bytes();
                name.starts_with(b"pg_") && dir.with_file_name("PG_VERSION").exists()
            })
        })
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        // Closing is not enough while a child process shares the descriptor. If this fails,
        // closing still ends the lock.
        if self.writer.is_some_and(Process::is_current) {
            let _ = self.file.unlock();
        }
    }
}

/// Creates `dir` and its missing ancestors, and syncs the directory above each.
fn create_durably(dir: &Path) -> io::Result<()> {
    let Some(parent) = dir.parent() else {
        return Ok(());
    };
    if dir.exists() {
        // An empty one may be from a process that was killed before this sync. That process could
        // open the parent.
        let is_empty = fs::read_dir(dir).is_ok_and(|mut names| names.next().is_none());
        return match is_empty.then(|| File::open(parent)) {
            Some(Err(error)) if error.kind() != ErrorKind::PermissionDenied => Err(error),
            Some(Ok(parent)) => sys::sync_directory(&parent),
            _ => Ok(()),
        };
    }
    create_durably(parent)?;
    match fs::create_dir(dir) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => sys::sync_directory(&File::open(parent)?),
    }
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn a_file_system_that_cannot_sync_directories_is_no_failure() {
        let proc = Directory::open("/proc".as_ref(), true).unwrap();
        assert!(proc.file.sync_all().is_err());
        proc.sync().unwrap();
    }
}
