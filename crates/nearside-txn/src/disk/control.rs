//! The control file: what a log must know about itself after a restart. It is one block.

use std::path::Path;

use super::block::{self, Magic};
use super::medium::Medium;
use crate::error::Error;
use crate::status::{FIRST_ID, LAST_ID};

pub(super) const MAGIC: &Magic = b"NSXACTCF";

/// Who hands out a log's ids.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// The user of a `CommitLog`.
    Bare = 0,
    Transactions = 1,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Control {
    pub(crate) kind: Kind,
    /// Ids below this have been truncated.
    pub(crate) oldest: u64,
    /// Ids below this had ended when the last checkpoint began.
    pub(crate) settled: u64,
    /// The pages of the ids below this are durable, so one that is missing has been lost. Only
    /// `Transactions` raises it.
    pub(crate) paged: u64,
    /// No id from here up has been handed out.
    pub(crate) reserved: u64,
    /// Where replaying the user's write-ahead log must begin.
    pub(crate) redo: u64,
    /// Whether the pages are in a store of the user's, and not in segments.
    pub(crate) has_own_store: bool,
}

impl Control {
    pub(crate) fn new(kind: Kind) -> Self {
        Self {
            kind,
            oldest: FIRST_ID,
            settled: FIRST_ID,
            paged: FIRST_ID,
            reserved: FIRST_ID,
            redo: 0,
            has_own_store: false,
        }
    }

    /// Also tells whether the block's copies agree.
    pub(super) fn decode(path: &Path, bytes: &[u8]) -> Result<(Self, bool), Error> {
        let copies = block::decode(MAGIC, path, bytes)?;
        if bytes.len() != block::BYTES {
            return Err(Error::damaged(path, "it is too long"));
        }
        let [kind, oldest, settled, paged, reserved, redo, store, ..] = copies.words[0];
        let control = Self {
            redo,
            has_own_store: store != 0,
            ..Self::checked(path, [kind, oldest, settled, paged, reserved])?
        };
        Ok((control, copies.agree))
    }

    /// Takes the fields that every version has.
    pub(super) fn checked(path: &Path, fields: [u64; 5]) -> Result<Self, Error> {
        let [kind, oldest, settled, paged, reserved] = fields;
        let in_range = fields.iter().all(|&field| field <= LAST_ID + 1) && oldest >= FIRST_ID;
        let kind = match kind {
            0 if in_range => Kind::Bare,
            1 if in_range && oldest <= settled && settled <= reserved => Kind::Transactions,
            _ => return Err(Error::damaged(path, "its fields contradict each other")),
        };
        Ok(Self {
            oldest,
            settled,
            paged,
            reserved,
            ..Self::new(kind)
        })
    }

    /// Durably overwrites `file`.
    pub(super) fn write(&self, file: &dyn Medium) -> Result<(), Error> {
        let words = [
            self.kind as u64,
            self.oldest,
            self.settled,
            self.paged,
            self.reserved,
            self.redo,
            self.has_own_store.into(),
        ];
        let mut bytes = Vec::new();
        block::encode(MAGIC, words, &mut bytes);
        let written = file.write_at(&bytes, 0).and_then(|()| file.sync());
        written.map_err(Error::at(file.path()))
    }
}
