//! Buffers that are aligned for direct I/O.

use std::ops::{Deref, DerefMut};

/// Buffers given to the store are aligned to the page size, up to this, for direct I/O.
const MOST_ALIGNMENT: usize = 4096;

pub(crate) fn alignment(page_size: usize) -> usize {
    (1 << page_size.trailing_zeros()).min(MOST_ALIGNMENT)
}

#[cfg(unix)]
pub(crate) fn is_aligned(page: &[u8]) -> bool {
    page.as_ptr().addr().is_multiple_of(alignment(page.len()))
}

/// An aligned copy of one page, or of several.
pub(crate) struct Buffer {
    bytes: Vec<u8>,
    start: usize,
}

impl Buffer {
    pub(crate) fn new(page_size: usize) -> Self {
        let align = alignment(page_size);
        let mut bytes = Vec::<u8>::with_capacity(page_size + align - 1);
        let start = bytes.as_ptr().addr().wrapping_neg() % align;
        bytes.resize(start + page_size, 0);
        Self { bytes, start }
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[self.start..]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.bytes[self.start..]
    }
}
