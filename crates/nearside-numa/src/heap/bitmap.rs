//! Which objects of a segment are free: one bit each, set while nobody owns the object.
//!
//! # Invariants
//! - Claimed bit: whoever clears a set bit owns that object, until somebody it hands the object to sets the
//!   bit again.
//! - Ordered owners: all that one owner did to an object happens before the next owner gets it.
//!
//! Progress: lock-free. A thread that stops keeps only the objects that it owns.
//! Models: `an_object_has_one_owner_at_a_time`, `a_page_is_never_discarded_under_its_owner`.

use std::ops::Range;

use nearside_sync::atomic::AtomicU64;
use nearside_sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// The bits of one segment.
#[derive(Clone, Copy, Debug)]
pub struct Bitmap<'a>(pub &'a [AtomicU64]);

impl Bitmap<'_> {
    /// Frees the objects `bits` of one word, which the caller owns.
    #[inline]
    pub fn give(self, word: usize, bits: u64) {
        // ORDERING: Release pairs with the Acquire in `claim`. Every change to a word is a
        // read-modify-write, so later ones do not cut the release sequence.
        let before = self.0[word].fetch_or(bits, Release);
        debug_assert_eq!(before & bits, 0, "an object was freed twice");
    }

    /// Frees a range of objects, which the caller owns.
    pub fn give_range(self, objects: Range<usize>) {
        masks(objects).for_each(|(word, bits)| self.give(word, bits));
    }

    /// Takes up to `most` objects of one word, lowest first, and returns their bits.
    #[inline]
    pub fn take(self, word: usize, most: usize) -> u64 {
        let free = self.0[word].load(Relaxed);
        if free == 0 {
            return 0;
        }
        let mut unwanted = 0;
        if free.count_ones() as usize > most {
            unwanted = (0..most).fold(free, |rest, _| rest & (rest - 1));
        }
        self.claim(word, free & !unwanted)
    }

    /// Takes those of `bits` that are free.
    #[inline]
    fn claim(self, word: usize, bits: u64) -> u64 {
        // ORDERING: Acquire pairs with the Release in `give`.
        self.0[word].fetch_and(!bits, Acquire) & bits
    }

    /// Whether all of `objects` seem free. It may change at once.
    pub fn looks_free(self, objects: Range<usize>) -> bool {
        masks(objects).all(|(word, bits)| self.0[word].load(Relaxed) & bits == bits)
    }

    /// Runs `work` while owning all of `objects`, and frees them again. If any is in use, it
    /// returns `None` instead.
    pub fn borrow<R>(self, objects: Range<usize>, work: impl FnOnce() -> R) -> Option<R> {
        for (word, bits) in masks(objects.clone()) {
            let got = self.claim(word, bits);
            if got != bits {
                self.give(word, got);
                self.give_range(objects.start..word * 64);
                return None;
            }
        }
        let result = work();
        self.give_range(objects);
        Some(result)
    }
}

/// The words that a range of bits touches, each with its share of them.
pub(super) fn masks(bits: Range<usize>) -> impl Iterator<Item = (usize, u64)> {
    let end = if bits.is_empty() { 0 } else { bits.end };
    (bits.start / 64..end.div_ceil(64)).map(move |word| {
        let below = bits.start.saturating_sub(word * 64);
        let above = (word * 64 + 64).saturating_sub(end);
        (word, (u64::MAX << below) & (u64::MAX >> above))
    })
}
