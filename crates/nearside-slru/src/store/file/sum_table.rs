//! The files that hold each page's checksum as of the last sync.
//!
//! `nearside.sums.N` has an entry of 8 bytes for each of the 2^17 pages from `N * 2^17` on, and
//! may have holes. An entry is all zeros for a page that was never written. Otherwise it is the
//! page's checksum, little-endian, and then `PAGE` or `TORN`.

use std::io::{self, IoSlice};
use std::ops::RangeInclusive;

use super::files::Files;
use super::open_files::FileId;

/// The entries that are read and written together.
pub(super) const BLOCK: u64 = 512;
const FILE: u64 = 1 << 17;

/// The CRC-32 of a page. It starts from the page's number, so a page in the wrong place fails.
#[inline]
pub(super) fn checksum(page: u64, bytes: &[u8]) -> u32 {
    let seed = page as u32 ^ ((page >> 32) as u32).reverse_bits();
    let mut hasher = crc32fast::Hasher::new_with_initial(seed);
    hasher.update(bytes);
    hasher.finalize()
}

/// What a page holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Entry([u8; 8]);

impl Entry {
    /// Nothing, or zeros.
    pub(super) const UNWRITTEN: Self = Self([0; 8]);

    #[inline]
    pub(super) fn whole(sum: u32) -> Self {
        let [a, b, c, d] = sum.to_le_bytes();
        Self([a, b, c, d, b'P', b'A', b'G', b'E'])
    }

    /// What an unfinished write left, which has this checksum when it is padded with zeros.
    pub(super) fn torn(sum: u32) -> Self {
        let [a, b, c, d] = sum.to_le_bytes();
        Self([a, b, c, d, b'T', b'O', b'R', b'N'])
    }
}

pub(super) struct Block([[u8; 8]; BLOCK as usize]);

impl Block {
    fn locate(number: u64) -> (FileId, u64) {
        let first = number * BLOCK;
        (FileId::Sums(first / FILE), first % FILE * 8)
    }

    /// Reads the block that has the entry of `page`.
    pub(super) fn read(files: &Files, page: u64) -> io::Result<Box<Self>> {
        let mut block = Box::new(Self([[0; 8]; BLOCK as usize]));
        let (id, offset) = Self::locate(page / BLOCK);
        files.read_padded(id, offset, block.0.as_flattened_mut())?;
        Ok(block)
    }

    #[inline]
    pub(super) fn get(&self, page: u64) -> Entry {
        Entry(self.0[(page % BLOCK) as usize])
    }

    fn write(&self, files: &Files, page: u64) -> io::Result<()> {
        let (id, offset) = Self::locate(page / BLOCK);
        files.write(id, offset, &mut [IoSlice::new(self.0.as_flattened())])
    }
}

/// Stores entries, which are in page order. The next sync covers them.
pub(super) fn store(files: &Files, entries: &[(u64, Entry)]) -> io::Result<()> {
    for entries in entries.chunk_by(|a, b| a.0 / BLOCK == b.0 / BLOCK) {
        let mut block = Block::read(files, entries[0].0)?;
        for &(page, entry) in entries {
            block.0[(page % BLOCK) as usize] = entry.0;
        }
        block.write(files, entries[0].0)?;
    }
    Ok(())
}

/// Makes `ranges` unwritten, without needing room on the disk. The next sync covers it.
pub(super) fn clear(files: &Files, ranges: &[RangeInclusive<u64>]) -> io::Result<()> {
    let numbers = files.sum_files()?.into_iter();
    for number in numbers.filter(|&number| number <= u64::MAX / FILE) {
        let (first, last) = (number * FILE, number * FILE + (FILE - 1));
        for range in ranges {
            let part = first.max(*range.start())..=last.min(*range.end());
            if part == (first..=last) {
                files.remove(FileId::Sums(number))?;
            } else if !part.is_empty() {
                // A killed process may have cleared the entries, and not synced them.
                files.adopt(FileId::Sums(number))?;
                clear_part(files, &part)?;
            }
        }
    }
    Ok(())
}

fn clear_part(files: &Files, pages: &RangeInclusive<u64>) -> io::Result<()> {
    for first in (pages.start() / BLOCK..=pages.end() / BLOCK).map(|block| block * BLOCK) {
        let mut block = Block::read(files, first)?;
        let from = pages.start().saturating_sub(first) as usize;
        let entries = &mut block.0[from..=(pages.end() - first).min(BLOCK - 1) as usize];
        if entries.iter().any(|entry| *entry != [0; 8]) {
            entries.fill([0; 8]);
            block.write(files, first)?;
        }
    }
    Ok(())
}
