//! The control file: what a log must know about itself after a restart.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::format::{self, Header, damaged};
use super::status::{FIRST_ID, LAST_ID};
use crate::Error;

const NAME: &str = "nearside.control";
const HEADER: Header<5> = Header { magic: b"NSXACTCF" };

/// Who hands out a log's ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// The user of a `CommitLog`.
    Bare = 0,
    Transactions = 1,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Control {
    pub(super) kind: Kind,
    /// Ids below this have been truncated.
    pub(crate) oldest: u64,
    /// Ids below this had ended when the last checkpoint began.
    pub(crate) settled: u64,
    /// The pages of the ids below this were made durable by a checkpoint, so one that is missing
    /// has been lost. Only `Transactions` raises it.
    pub(crate) paged: u64,
    /// No id from here up has been handed out.
    pub(crate) reserved: u64,
}

fn path(directory: &Path) -> PathBuf {
    directory.join(NAME)
}

impl Control {
    pub(super) fn new(kind: Kind) -> Self {
        Self {
            kind,
            oldest: FIRST_ID,
            settled: FIRST_ID,
            paged: FIRST_ID,
            reserved: FIRST_ID,
        }
    }

    /// Reads the control file of `directory`, if it has one.
    pub(super) fn read(directory: &Path) -> Result<Option<Self>, Error> {
        let path = path(directory);
        let bytes = match std::fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            other => other.map_err(Error::at(&path))?,
        };
        let fields @ [kind, oldest, settled, paged, reserved] = HEADER.decode(&path, &bytes)?;
        if bytes.len() != HEADER.len() {
            return Err(damaged(&path, "it is too long"));
        }
        let in_range = fields.iter().all(|&field| field <= LAST_ID + 1) && oldest >= FIRST_ID;
        let kind = match kind {
            0 if in_range => Kind::Bare,
            1 if in_range && oldest <= settled && settled <= reserved => Kind::Transactions,
            _ => return Err(damaged(&path, "its fields contradict each other")),
        };
        Ok(Some(Self {
            kind,
            oldest,
            settled,
            paged,
            reserved,
        }))
    }

    pub(super) fn write(&self, directory: &Path) -> Result<(), Error> {
        let kind = self.kind as u64;
        let fields = [kind, self.oldest, self.settled, self.paged, self.reserved];
        format::replace(&path(directory), &HEADER.encode(fields))
    }
}
