//! The journal file: which ids commit together, for the commits since the last checkpoint.
//!
//! Its header gives the length and the CRC-32 of the body, and is updated only once the body is
//! durable. So bytes past that length are an append that a crash cut short, and a mismatch is
//! damage. The body is a series of records of 64-bit words: a count, and then that many ids.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::format::{self, Header, damaged};
use crate::Error;

const NAME: &str = "nearside.trees";
const HEADER: Header<2> = Header { magic: b"NSXACTTR" };

/// It remembers nothing about the file, so no failure can leave the two at odds.
pub(super) struct Journal {
    path: PathBuf,
}

/// Appends the record of one tree to `records`.
pub(super) fn encode(members: &[u64], records: &mut Vec<u8>) {
    records.extend((members.len() as u64).to_le_bytes());
    records.extend(members.iter().flat_map(|id| id.to_le_bytes()));
}

impl Journal {
    pub(super) fn new(directory: &Path) -> Self {
        Self {
            path: directory.join(NAME),
        }
    }

    pub(super) fn exists(&self) -> bool {
        self.path.exists()
    }

    /// The length of the body.
    pub(super) fn len(&self) -> Result<u64, Error> {
        let file = File::open(&self.path).map_err(Error::at(&self.path))?;
        Ok(self.header(&file)?[0])
    }

    fn header(&self, file: &File) -> Result<[u64; 2], Error> {
        let mut bytes = Vec::new();
        (file.take(HEADER.len() as u64).read_to_end(&mut bytes)).map_err(Error::at(&self.path))?;
        HEADER.decode(&self.path, &bytes)
    }

    /// The body, checked.
    pub(super) fn records(&self) -> Result<Vec<u8>, Error> {
        let mut bytes = fs::read(&self.path).map_err(Error::at(&self.path))?;
        let [len, checksum] = HEADER.decode(&self.path, &bytes)?;
        bytes.drain(..HEADER.len());
        if (bytes.len() as u64) < len {
            return Err(damaged(&self.path, "it is too short"));
        }
        bytes.truncate(len as usize);
        if u64::from(crc32fast::hash(&bytes)) != checksum {
            return Err(damaged(&self.path, "its records fail the checksum"));
        }
        Ok(bytes)
    }

    /// The members of each tree.
    pub(super) fn trees(&self) -> Result<Vec<Vec<u64>>, Error> {
        let records = self.records()?;
        let mut words = records
            .as_chunks()
            .0
            .iter()
            .map(|&it| u64::from_le_bytes(it));
        let mut trees = Vec::new();
        while let Some(count) = words.next() {
            if count > words.len() as u64 {
                return Err(damaged(&self.path, "a record is cut short"));
            }
            trees.push(words.by_ref().take(count as usize).collect());
        }
        Ok(trees)
    }

    /// Durably adds `records`. After an error they may or may not have been added.
    pub(super) fn append(&mut self, records: &[u8]) -> Result<(), Error> {
        let file = File::options().read(true).write(true).open(&self.path);
        let file = file.map_err(Error::at(&self.path))?;
        let [len, checksum] = self.header(&file)?;
        let mut hasher = crc32fast::Hasher::new_with_initial(checksum as u32);
        hasher.update(records);
        let header = HEADER.encode([len + records.len() as u64, hasher.finalize().into()]);
        write_durably(&file, HEADER.len() as u64 + len, records)
            .and_then(|()| write_durably(&file, 0, &header))
            // `rewrite` may have failed after its rename.
            .and_then(|()| format::sync_parent(&self.path))
            .map_err(Error::at(&self.path))
    }

    /// Durably makes `records` the whole body.
    pub(super) fn rewrite(&mut self, records: &[u8]) -> Result<(), Error> {
        let mut bytes = HEADER.encode([records.len() as u64, crc32fast::hash(records).into()]);
        bytes.extend(records);
        format::replace(&self.path, &bytes)
    }
}

fn write_durably(mut file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    file.seek(SeekFrom::Start(offset))?;
    file.write_all(bytes)?;
    file.sync_data()
}
