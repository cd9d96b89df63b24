//! Copies of the pages that are being overwritten, as in InnoDB's doublewrite buffer.
//!
//! The file has a fixed number of places, each with a CRC-32 of the rest, a page's number and that
//! page. A place that fails its checksum is unused.

use std::collections::BTreeMap;
use std::io;

use super::medium::Medium;
use crate::error::Error;
use crate::status::PAGE_BYTES;

pub(super) const PLACES: usize = if cfg!(loom) { 2 } else { 16 };
const IMAGE: usize = 4 + 8 + PAGE_BYTES;
const STRIDE: usize = IMAGE.next_multiple_of(512);

pub(super) struct Images(pub(super) Box<dyn Medium>);

/// The contents of each page that has an image.
pub(super) type Found = BTreeMap<u64, Vec<u8>>;

impl Images {
    /// Durably gives the empty file its space.
    pub(super) fn format(&self) -> Result<(), Error> {
        let written = (self.0.write_at(&vec![0; PLACES * STRIDE], 0)).and_then(|()| self.0.sync());
        written.map_err(Error::at(self.0.path()))
    }

    pub(super) fn load(&self) -> Result<Found, Error> {
        let bytes = self.0.read_all().map_err(Error::at(self.0.path()))?;
        if bytes.len() != PLACES * STRIDE {
            return Err(Error::damaged(self.0.path(), "it has the wrong length"));
        }
        let decode = |bytes: &[u8]| {
            let (checksum, rest) = bytes[..IMAGE].split_first_chunk()?;
            let (page, contents) = rest.split_first_chunk()?;
            (crc32fast::hash(rest) == u32::from_le_bytes(*checksum))
                .then(|| (u64::from_le_bytes(*page), contents.to_vec()))
        };
        Ok(bytes.chunks(STRIDE).filter_map(decode).collect())
    }

    pub(super) fn write(&self, place: usize, page: u64, contents: &[u8]) -> io::Result<()> {
        let mut bytes = [&[0; 4][..], &page.to_le_bytes(), contents].concat();
        let checksum = crc32fast::hash(&bytes[4..]);
        bytes[..4].copy_from_slice(&checksum.to_le_bytes());
        self.put(place, &bytes)
    }

    pub(super) fn clear(&self, place: usize) -> io::Result<()> {
        self.put(place, &[0; 12])
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        self.0.sync().map_err(|error| self.named(error))
    }

    fn put(&self, place: usize, bytes: &[u8]) -> io::Result<()> {
        let written = self.0.write_at(bytes, (place * STRIDE) as u64);
        written.map_err(|error| self.named(error))
    }

    fn named(&self, error: io::Error) -> io::Error {
        Error::at(self.0.path())(error).into()
    }
}
