//! Why a call on the store failed.

use std::fmt;

#[derive(Debug)]
pub enum Error {
    /// Another transaction wrote the row first. Drop this one, and try again from the start.
    Conflict,
    NoSuchTable(String),
    TableExists(String),
    /// A table's name has from 1 to 63 bytes.
    BadName(String),
    /// One of the structures underneath failed.
    Storage(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    pub fn storage(error: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::Storage(Box::new(error))
    }
}

impl From<nearside_txn::Error> for Error {
    fn from(error: nearside_txn::Error) -> Self {
        Self::storage(error)
    }
}

impl From<nearside_slru::Error> for Error {
    fn from(error: nearside_slru::Error) -> Self {
        Self::storage(error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Conflict => f.write_str("another transaction wrote the row first"),
            Self::NoSuchTable(name) => write!(f, "there is no table {name:?}"),
            Self::TableExists(name) => write!(f, "table {name:?} exists already"),
            Self::BadName(name) => write!(f, "{name:?} is empty or too long for a table's name"),
            Self::Storage(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for Error {}
