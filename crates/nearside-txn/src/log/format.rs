//! What the log's own files share: a checked header, and being replaced whole.
//!
//! A header is an 8-byte magic, a 32-bit version, some 64-bit fields, and a CRC-32 of all that.
//! Numbers are little-endian.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use crate::Error;

const VERSION: u32 = 1;

/// The header of one kind of file, which has `N` fields.
pub(super) struct Header<const N: usize> {
    pub(super) magic: &'static [u8; 8],
}

impl<const N: usize> Header<N> {
    pub(super) const fn len(&self) -> usize {
        8 + 4 + 8 * N + 4
    }

    pub(super) fn encode(&self, fields: [u64; N]) -> Vec<u8> {
        let mut bytes = self.magic.to_vec();
        bytes.extend(VERSION.to_le_bytes());
        bytes.extend(fields.iter().flat_map(|field| field.to_le_bytes()));
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// Checks the header that `bytes`, read from `path`, begin with.
    pub(super) fn decode(&self, path: &Path, bytes: &[u8]) -> Result<[u64; N], Error> {
        let short = || damaged(path, "it is too short");
        let (magic, rest) = bytes.split_first_chunk::<8>().ok_or_else(short)?;
        if magic != self.magic {
            return Err(damaged(path, "it does not begin with the right magic"));
        }
        // The version comes first, since a later one may be laid out differently from here on.
        let (version, rest) = rest.split_first_chunk().ok_or_else(short)?;
        let found = u32::from_le_bytes(*version);
        if found > VERSION {
            return Err(Error::NewerFormat {
                path: path.to_owned(),
                found,
                supported: VERSION,
            });
        }
        let header = bytes.get(..self.len()).ok_or_else(short)?;
        let words = rest.as_chunks().0;
        let fields = std::array::from_fn(|at| u64::from_le_bytes(words[at]));
        if self.encode(fields) != header {
            return Err(damaged(path, "its header fails the checksum"));
        }
        Ok(fields)
    }
}

pub(super) fn damaged(path: &Path, problem: &'static str) -> Error {
    Error::Damaged {
        path: path.to_owned(),
        problem,
    }
}

/// Durably makes `bytes` the contents of `path`. A crash leaves the old contents or the new.
pub(super) fn replace(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    let draft = path.with_added_extension("new");
    let write = || {
        let mut file = File::create(&draft)?;
        file.write_all(bytes)?;
        file.sync_all()
    };
    write().map_err(Error::at(&draft))?;
    fs::rename(&draft, path)
        .and_then(|()| sync_parent(path))
        .map_err(Error::at(path))
}

/// Makes the name of `path` durable, where the system has a way to.
pub(super) fn sync_parent(path: &Path) -> io::Result<()> {
    match path.parent() {
        Some(directory) if cfg!(unix) => File::open(directory)?.sync_all(),
        _ => Ok(()),
    }
}
