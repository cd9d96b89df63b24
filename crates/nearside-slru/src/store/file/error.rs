//! Errors that name their file.

use std::io::{self, ErrorKind};
use std::path::Path;

/// Adds `path` to an error, and keeps its kind.
pub(super) fn at(path: &Path, cause: io::Error) -> io::Error {
    error_at(path, cause.kind(), cause)
}

#[cold]
pub(super) fn error_at(path: &Path, kind: ErrorKind, problem: impl std::fmt::Display) -> io::Error {
    io::Error::new(kind, format!("{}: {problem}", path.display()))
}

/// `None` in place of the error that something does not exist.
pub(super) fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}
