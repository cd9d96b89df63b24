//! Blocks that can be overwritten in place: the unit of the control file and of the journal.
//!
//! A block is two equal copies of one 512-byte sector: an 8-byte magic, a 32-bit version, 62 words
//! of 64 bits, and a CRC-32 of all that. Numbers are little-endian.
//!
//! A write that is cut short spoils one copy at most, and the other is then the old block or the
//! new. So a block without a good copy has been damaged, even if it was the last to be written.

use std::path::Path;

use super::medium::Medium;
use crate::error::Error;

pub(super) const VERSION: u32 = 2;
pub(super) const WORDS: usize = 62;
const SECTOR: usize = 512;
pub(super) const BYTES: usize = 2 * SECTOR;

pub(super) type Magic = [u8; 8];
pub(super) type Words = [u64; WORDS];

/// Appends the block that begins with `words`, and has zeros after them.
pub(super) fn encode(magic: &Magic, words: impl IntoIterator<Item = u64>, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend(magic);
    out.extend(VERSION.to_le_bytes());
    out.extend(words.into_iter().flat_map(u64::to_le_bytes));
    debug_assert!(out.len() <= start + SECTOR - 4);
    out.resize(start + SECTOR - 4, 0);
    out.extend(crc32fast::hash(&out[start..]).to_le_bytes());
    out.extend_from_within(start..);
}

/// What a block holds.
pub(super) struct Copies {
    /// A good copy, and the other one. They are the same if only one is good.
    pub(super) words: [Words; 2],
    /// Whether both are good and equal.
    pub(super) agree: bool,
}

/// Reads the block that `bytes`, which come from `path`, begin with.
pub(super) fn decode(magic: &Magic, path: &Path, bytes: &[u8]) -> Result<Copies, Error> {
    let copy = |at: usize| decode_sector(magic, bytes.get(at * SECTOR..)?.first_chunk()?);
    let (first, second) = (copy(0), copy(1));
    let agree = first == second;
    match (first.or(second), second.or(first), version(magic, bytes)) {
        (Some(first), Some(second), _) if bytes.len() >= BYTES => Ok(Copies {
            words: [first, second],
            agree,
        }),
        // A later version may be laid out differently from there on.
        (.., Some(found)) if found > VERSION => Err(Error::NewerFormat {
            path: path.to_owned(),
            found,
            supported: VERSION,
        }),
        _ if bytes.len() < BYTES => Err(Error::damaged(path, "it is too short")),
        _ => Err(Error::damaged(path, "a block fails its checksum")),
    }
}

/// Durably overwrites each bad copy in `file` with its good twin, and nothing else. Otherwise a
/// second crash, in the next write of that block, could spoil the only good one.
pub(super) fn mend(magic: &Magic, file: &dyn Medium) -> Result<(), Error> {
    let bytes = file.read_all().map_err(Error::at(file.path()))?;
    let sectors = bytes.as_chunks::<SECTOR>().0;
    let is_good = |at: usize| decode_sector(magic, &sectors[at]).is_some();
    let needs_twin =
        |&at: &usize| sectors[at] != sectors[at ^ 1] && !is_good(at) && is_good(at ^ 1);
    let mut bad = (0..sectors.len() & !1).filter(needs_twin);
    let written = bad.try_for_each(|at| file.write_at(&sectors[at ^ 1], (at * SECTOR) as u64));
    (written.and_then(|()| file.sync())).map_err(Error::at(file.path()))
}

/// The version of a file that begins with `magic`. Every version has it in this place.
pub(super) fn version(magic: &Magic, bytes: &[u8]) -> Option<u32> {
    let rest = bytes.strip_prefix(magic)?;
    rest.first_chunk().copied().map(u32::from_le_bytes)
}

fn decode_sector(magic: &Magic, sector: &[u8; SECTOR]) -> Option<Words> {
    let (body, checksum) = sector.split_last_chunk()?;
    let words = body[12..].as_chunks().0;
    let is_good = version(magic, body) == Some(VERSION)
        && crc32fast::hash(body) == u32::from_le_bytes(*checksum);
    is_good.then(|| std::array::from_fn(|at| u64::from_le_bytes(words[at])))
}
