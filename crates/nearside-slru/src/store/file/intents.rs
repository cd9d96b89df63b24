//! The intent log: what is about to be done to the data files.
//!
//! It is a ring of records after a header, overwritten in place so that a sync of it need not
//! change the file's size. Numbers are little-endian.
//!
//! | Part | At | Fields |
//! |---|---|---|
//! | Header | 0 | The sequence number of the oldest live record (8 bytes); the first and last page of a removal under way, or 1 and 0 (8 each); the CRC-32 of those (4) |
//! | Record `n` | `4096 + 16 * (n % 2^19)` | A page (8); the checksum of its next contents (4); the CRC-32 of `n` and those (4) |
//!
//! The log ends at the first record that fails its CRC, which every record of an earlier lap does.

use std::io;
use std::ops::RangeInclusive;

use super::files::{Files, INTENTS};
use super::open_files::FileId;

const CAPACITY: u64 = 1 << 19;
const RECORD: usize = 16;
const FIRST_RECORD: u64 = 4096;
/// A new log is this long, so that short ones need no more room on the disk.
const FIRST_LEN: usize = 64 << 10;

/// A page, and the checksum of what is about to be written to it.
pub(super) type Intent = (u64, u32);

fn encode_record(sequence: u64, (page, sum): Intent) -> [u8; RECORD] {
    let mut bytes = [0; 8 + RECORD];
    bytes[..8].copy_from_slice(&sequence.to_le_bytes());
    bytes[8..16].copy_from_slice(&page.to_le_bytes());
    bytes[16..20].copy_from_slice(&sum.to_le_bytes());
    let crc = crc32fast::hash(&bytes[..20]);
    bytes[20..].copy_from_slice(&crc.to_le_bytes());
    std::array::from_fn(|at| bytes[8 + at])
}

fn decode_record(sequence: u64, bytes: &[u8; RECORD]) -> Option<Intent> {
    let record = u128::from_le_bytes(*bytes);
    let intent = (record as u64, (record >> 64) as u32);
    (encode_record(sequence, intent) == *bytes).then_some(intent)
}

fn offset(sequence: u64) -> u64 {
    FIRST_RECORD + sequence % CAPACITY * RECORD as u64
}

#[derive(Default)]
pub(super) struct Intents {
    /// The sequence numbers of the live records are `start..end`.
    start: u64,
    end: u64,
    removal: Option<RangeInclusive<u64>>,
    /// Whether the file's header may differ from these fields.
    header_is_stale: bool,
}

impl Intents {
    /// Makes an empty log, in place of any other.
    pub(super) fn create(files: &Files) -> io::Result<Self> {
        let log = Self::default();
        let mut bytes = log.header();
        bytes.resize(FIRST_LEN, 0);
        files.remove(FileId::Intents)?;
        files.replace(INTENTS, &bytes)?;
        // This leaves the file open, so the store has a descriptor to give up if it needs one.
        files.read_padded(FileId::Intents, 0, &mut [0])?;
        Ok(log)
    }

    /// Reads the log and its live records. It is `None` if the file is missing or its header is
    /// damaged: then pages that were being written may be refused, but none is served wrongly.
    pub(super) fn read(files: &Files) -> io::Result<Option<(Self, Vec<Intent>)>> {
        let mut header = [0; 28];
        files.read_padded(FileId::Intents, 0, &mut header)?;
        let [start, first, last] = [0, 1, 2].map(|at| u64::from_le_bytes(header.as_chunks().0[at]));
        let mut log = Self {
            start,
            end: start,
            removal: (first <= last).then_some(first..=last),
            header_is_stale: false,
        };
        if log.header() != header || start > u64::MAX / 2 {
            return Ok(None);
        }
        let (mut intents, mut chunk) = (Vec::new(), [0; 512 * RECORD]);
        loop {
            let before_the_wrap = (CAPACITY - log.end % CAPACITY).min(512) as usize;
            let chunk = &mut chunk[..before_the_wrap * RECORD];
            files.read_padded(FileId::Intents, offset(log.end), chunk)?;
            for record in chunk.as_chunks().0 {
                match decode_record(log.end, record) {
                    Some(intent) => intents.push(intent),
                    None => return Ok(Some((log, intents))),
                }
                log.end += 1;
            }
        }
    }

    fn header(&self) -> Vec<u8> {
        let (first, last) = self.removal.clone().map_or((1, 0), |it| it.into_inner());
        let mut bytes = [self.start, first, last].map(u64::to_le_bytes).concat();
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    fn save_header(&mut self, files: &Files) -> io::Result<()> {
        self.header_is_stale = true;
        files.write_durably(FileId::Intents, &[(0, &self.header())])?;
        self.header_is_stale = false;
        Ok(())
    }

    /// The sequence number of the next record.
    pub(super) fn end(&self) -> u64 {
        self.end
    }

    pub(super) fn is_half_full(&self) -> bool {
        self.end - self.start > CAPACITY / 2
    }

    /// Adds records, durably.
    pub(super) fn append(&mut self, files: &Files, intents: &[Intent]) -> io::Result<()> {
        let end = self.end + intents.len() as u64;
        if end - self.start > CAPACITY {
            return Err(io::Error::other("too many writes are waiting for a sync"));
        }
        if self.header_is_stale {
            self.save_header(files)?;
        }
        let records = (self.end..).zip(intents);
        let bytes: Vec<_> = records.flat_map(|(n, &it)| encode_record(n, it)).collect();
        let before_the_wrap = (CAPACITY - self.end % CAPACITY) as usize * RECORD;
        let (head, tail) = bytes.split_at(before_the_wrap.min(bytes.len()));
        let pieces = [(offset(self.end), head), (FIRST_RECORD, tail)];
        files.write_durably(FileId::Intents, &pieces[..2 - usize::from(tail.is_empty())])?;
        self.end = end;
        Ok(())
    }

    /// Durably drops the records before `sequence`.
    pub(super) fn drop_before(&mut self, files: &Files, sequence: u64) -> io::Result<()> {
        if sequence == self.start && !self.header_is_stale {
            return Ok(());
        }
        self.start = sequence;
        if self.start == self.end {
            // Starting the next lap keeps the file short.
            self.end = self.end.next_multiple_of(CAPACITY);
            self.start = self.end;
        }
        self.save_header(files)
    }

    /// The pages that may have been removed although they still have checksums.
    pub(super) fn removal(&self) -> Option<RangeInclusive<u64>> {
        self.removal.clone()
    }

    pub(super) fn set_removal(
        &mut self,
        files: &Files,
        pages: Option<RangeInclusive<u64>>,
    ) -> io::Result<()> {
        self.removal = pages;
        self.save_header(files)
    }
}

#[cfg(test)]
mod tests {
    use super::super::directory::Directory;
    use super::super::layout::{Layout, Naming};
    use super::*;

    #[test]
    fn records_go_round_the_ring_and_never_overwrite_live_ones() {
        let dir = tempfile::tempdir().unwrap();
        let naming = Naming::Relations;
        let directory = Directory::open(dir.path(), false).unwrap();
        let files = Files::new(directory, Layout { naming, bits: 32 }, None, false);
        let mut log = Intents::create(&files).unwrap();
        (log.start, log.end) = (CAPACITY - 3, CAPACITY - 3);
        log.header_is_stale = true;
        let intents: Vec<_> = (0..8).map(|page| (page, 7)).collect();
        let live = || Intents::read(&files).unwrap().unwrap().1;

        log.append(&files, &intents).unwrap();
        assert_eq!(live(), intents);
        let too_many = vec![(0, 0); CAPACITY as usize - 7];
        assert!(log.append(&files, &too_many).is_err());
        log.drop_before(&files, CAPACITY + 2).unwrap();
        assert_eq!(live(), intents[5..]);
        log.drop_before(&files, log.end()).unwrap();
        assert_eq!((live(), offset(log.end())), (vec![], FIRST_RECORD));
    }
}
