//! An array of words in which neighbours are on different cache lines.
//!
//! Neighbouring ids tend to belong to different cores at the same moment. Apart, each core can
//! fetch its word's line ahead of time, and still have it when the transaction ends.

use std::iter;
use std::ops::Index;

use nearside_sync::atomic::AtomicU32;

/// The words in a cache line. Each square of this many lines is stored transposed.
const SIDE: usize = if cfg!(loom) { 1 } else { 16 };
const SQUARE: usize = SIDE * SIDE;

pub(super) struct Slots {
    words: Box<[AtomicU32]>,
    len: usize,
}

impl Slots {
    /// They hold zeros.
    pub(super) fn new(len: usize) -> Self {
        let words = iter::repeat_with(AtomicU32::default).take(len.next_multiple_of(SQUARE));
        Self {
            words: words.collect(),
            len,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn bytes(&self) -> usize {
        size_of_val(&*self.words)
    }

    /// Asks for the line of `slot`, to write it later.
    #[inline]
    pub(super) fn prefetch(&self, slot: usize) {
        nearside_numa::raw::prefetch_to_write(&self[slot]);
    }
}

impl Index<usize> for Slots {
    type Output = AtomicU32;

    #[inline]
    #[allow(clippy::modulo_one, reason = "under loom nothing is transposed")]
    fn index(&self, slot: usize) -> &AtomicU32 {
        let (row, column) = (slot % SQUARE / SIDE, slot % SIDE);
        &self.words[slot - slot % SQUARE + column * SIDE + row]
    }
}
