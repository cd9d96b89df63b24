//! The file that says how a directory's pages are laid out.
//!
//! | Bytes | Field, little-endian |
//! |---|---|
//! | 8 | `NSPAGEGM` |
//! | 4 | The format's version: 1 |
//! | 4 | The bytes in a page |
//! | 1 | Names: 0 short, 1 long, 2 relations |
//! | 1 | The base-2 logarithm of the pages in a file |
//! | 1 | Checksums: 0 none, 1 kept, 2 being computed |
//! | 1 | 0 |
//! | 4 | The CRC-32 of all that |

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use super::error::{at, error_at, if_found};
use super::layout::{Layout, Naming, SegmentNames};

pub(super) const GEOMETRY: &str = "nearside.geometry";
const MAGIC: &[u8; 8] = b"NSPAGEGM";
const VERSION: u32 = 1;
const NAMINGS: [Naming; 3] = [
    Naming::Segments(SegmentNames::Short),
    Naming::Segments(SegmentNames::Long),
    Naming::Relations,
];

/// Whether a directory has checksums.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sums {
    None,
    Kept,
    /// They were being computed. If a crash cut that short, the next writer starts again.
    Incomplete,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Geometry {
    pub(super) page_size: usize,
    pub(super) layout: Layout,
    pub(super) sums: Sums,
}

impl Geometry {
    pub(super) fn encode(self) -> Vec<u8> {
        let naming = NAMINGS.iter().take_while(|&&n| n != self.layout.naming);
        let mut bytes = MAGIC.to_vec();
        bytes.extend(VERSION.to_le_bytes());
        bytes.extend((self.page_size as u32).to_le_bytes());
        let bits = self.layout.bits as u8;
        bytes.extend([naming.count() as u8, bits, self.sums as u8, 0]);
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let [_, _, _, page_size, [naming, bits, sums, _], _] = *bytes.as_chunks().0 else {
            return None;
        };
        let geometry = Self {
            page_size: u32::from_le_bytes(page_size) as usize,
            layout: Layout {
                naming: *NAMINGS.get(usize::from(naming))?,
                bits: bits.into(),
            },
            sums: *[Sums::None, Sums::Kept, Sums::Incomplete].get(usize::from(sums))?,
        };
        let is_possible = bits <= 32 && (1..=1 << 30).contains(&geometry.page_size);
        (is_possible && geometry.encode() == bytes).then_some(geometry)
    }

    /// Reads the geometry of `dir`, if it has one.
    pub(super) fn read(dir: &Path) -> io::Result<Option<Self>> {
        let path = dir.join(GEOMETRY);
        let Some(bytes) = if_found(fs::read(&path)).map_err(|error| at(&path, error))? else {
            return Ok(None);
        };
        // A later version may be laid out differently from here on.
        let version = bytes.strip_prefix(MAGIC).and_then(<[u8]>::first_chunk);
        if let Some(found) = version.map(|it| u32::from_le_bytes(*it))
            && found > VERSION
        {
            let problem = format!("its format has version {found}, and we know only {VERSION}");
            return Err(error_at(&path, ErrorKind::Unsupported, problem));
        }
        let damaged = || error_at(&path, ErrorKind::InvalidData, "the file is damaged");
        Self::decode(&bytes).map(Some).ok_or_else(damaged)
    }
}

/// Says why data files of these lengths cannot have been written with this geometry, as far as
/// lengths can tell.
pub(super) fn contradiction(
    files: &[(u64, u64)],
    layout: Layout,
    page_size: usize,
) -> Option<String> {
    const USUAL: u64 = 32 * 8192;
    let pages = layout.pages_per_file();
    let full = pages * page_size as u64;
    // Full segments of the usual size, and then one that is no longer.
    let seem_usual = files.split_last().is_some_and(|(last, others)| {
        !others.is_empty() && last.1 <= USUAL && others.iter().all(|other| other.1 == USUAL)
    });
    let &(file, len) = match layout.naming {
        Naming::Segments(_) if seem_usual && full > USUAL => files.first(),
        _ => files.iter().find(|file| file.1 > full),
    }?;
    let name = layout.naming.format(file);
    Some(format!(
        "segment {name} has {len} bytes, so it does not seem to be made for {pages} pages of \
         {page_size} bytes; if it is, open the store with `trust_layout`"
    ))
}
