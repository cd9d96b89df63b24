//! What can go wrong.

use std::{fmt, io};

#[derive(Debug)]
pub enum Error {
    /// Another transaction has written the row. Begin again.
    Conflict,
    NoSuchTable(String),
    TableExists(String),
    /// A table's name has from 1 to 8 bytes, none of them 0.
    BadName(String),
    /// The row's page has no room until a vacuum has made some.
    PageFull,
    Storage(Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    pub fn storage(cause: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self::Storage(Box::new(cause))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Conflict => write!(f, "another transaction has written the row"),
            Self::NoSuchTable(name) => write!(f, "there is no table {name:?}"),
            Self::TableExists(name) => write!(f, "the table {name:?} exists"),
            Self::BadName(name) => write!(f, "{name:?} does not have from 1 to 8 bytes"),
            Self::PageFull => write!(f, "the row's page is full"),
            Self::Storage(cause) => cause.fmt(f),
        }
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(cause: io::Error) -> Self {
        Self::storage(cause)
    }
}

impl From<nearside::slru::Error> for Error {
    fn from(cause: nearside::slru::Error) -> Self {
        Self::storage(cause)
    }
}

impl From<nearside::txn::Error> for Error {
    fn from(cause: nearside::txn::Error) -> Self {
        Self::storage(cause)
    }
}
