//! The layout of a page: a count, and then that many versions of rows, oldest first.

use super::error::Error;

/// What one transaction made of a row.
#[derive(Clone, Copy, PartialEq)]
pub struct Version {
    pub key: u64,
    pub writer: u64,
    /// `None` if it deleted the row.
    pub value: Option<i64>,
}

pub fn versions(page: &[u8]) -> Vec<Version> {
    let mut words = page.as_chunks().0.iter().map(|&it| u64::from_le_bytes(it));
    let count = words.next().unwrap_or(0) as usize;
    let words = Vec::from_iter(words.take(4 * count));
    let version = |&[key, writer, has_value, value]: &[u64; 4]| Version {
        key,
        writer,
        value: (has_value != 0).then_some(value as i64),
    };
    words.as_chunks().0.iter().map(version).collect()
}

/// The words that a page with these versions begins with.
pub fn words(versions: &[Version]) -> Vec<u64> {
    let fields = |it: &Version| {
        [
            it.key,
            it.writer,
            it.value.is_some().into(),
            it.value.unwrap_or(0) as u64,
        ]
    };
    [versions.len() as u64]
        .into_iter()
        .chain(versions.iter().flat_map(fields))
        .collect()
}

/// Changes nothing if the words do not fit.
pub fn fill(page: &mut [u8], words: &[u64]) -> Result<(), Error> {
    let front = (page.as_chunks_mut().0.get_mut(..words.len())).ok_or(Error::PageFull)?;
    for (bytes, word) in front.iter_mut().zip(words) {
        *bytes = word.to_le_bytes();
    }
    Ok(())
}
