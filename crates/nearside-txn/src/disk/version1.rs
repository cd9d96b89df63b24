//! Reading the files of format version 1, to migrate them.
//!
//! Each begins with a header: an 8-byte magic, a 32-bit version, some 64-bit fields, and a CRC-32
//! of all that. In `nearside.trees` the fields are the length and the CRC-32 of a body, which is a
//! series of records of 64-bit words: a count, and then that many ids that commit together. Bytes
//! past that length are an append that a crash cut short.

use std::path::Path;

use super::block::{self, Magic};
use super::control::{self, Control};
use super::record::{Fact, Records};
use crate::error::Error;

pub(super) const TREES: &str = "nearside.trees";

pub(super) fn is_control(bytes: &[u8]) -> bool {
    block::version(control::MAGIC, bytes) == Some(1) && bytes.len() < block::BYTES
}

pub(super) fn control(path: &Path, bytes: &[u8]) -> Result<Control, Error> {
    match header(control::MAGIC, path, bytes)? {
        (fields, []) => Control::checked(path, fields),
        _ => Err(Error::damaged(path, "it is too long")),
    }
}

pub(super) fn trees(path: &Path, bytes: &[u8]) -> Result<Records, Error> {
    let ([len, checksum], rest) = header(b"NSXACTTR", path, bytes)?;
    let body = usize::try_from(len).ok().and_then(|len| rest.get(..len));
    let body = body.ok_or_else(|| Error::damaged(path, "it is too short"))?;
    if u64::from(crc32fast::hash(body)) != checksum {
        return Err(Error::damaged(path, "its records fail the checksum"));
    }
    let mut words = body.as_chunks().0.iter().map(|&it| u64::from_le_bytes(it));
    let mut records = Records::default();
    while let Some(count) = words.next() {
        if count > words.len() as u64 {
            return Err(Error::damaged(path, "a record is cut short"));
        }
        records.push(Fact::Together, words.by_ref().take(count as usize));
    }
    Ok(records)
}

/// The fields, and what follows the header.
fn header<'a, const N: usize>(
    magic: &Magic,
    path: &Path,
    bytes: &'a [u8],
) -> Result<([u64; N], &'a [u8]), Error> {
    let short = || Error::damaged(path, "it is too short");
    let (checked, rest) = bytes.split_at_checked(12 + 8 * N).ok_or_else(short)?;
    let (checksum, rest) = rest.split_first_chunk().ok_or_else(short)?;
    if block::version(magic, checked) != Some(1)
        || crc32fast::hash(checked) != u32::from_le_bytes(*checksum)
    {
        return Err(Error::damaged(path, "its header fails the checksum"));
    }
    let words = checked[12..].as_chunks().0;
    let fields = std::array::from_fn(|at| u64::from_le_bytes(words[at]));
    Ok((fields, rest))
}
