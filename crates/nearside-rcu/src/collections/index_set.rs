//! Sets of small numbers, as bitmaps.
//!
//! Progress: lock-free, given the allocator. Model: `a_record_passes_from_thread_to_thread`.

use std::iter;

use nearside_sync::atomic::Ordering::{Acquire, Relaxed, Release};
use nearside_sync::atomic::{AtomicU64, AtomicUsize};
use nearside_sync::{const_unless_loom, unmodelled};

use super::segments::Segments;

/// Whoever finds an index missing, or inserts it anew, sees all that came before its removal.
/// Whoever finds it present sees all that came before its insertion.
pub struct IndexSet {
    words: Segments<AtomicU64, 1>,
    /// At least the number of members beyond the first word. Once a burst of threads has ended, this
    /// spares each scan their words.
    high_members: AtomicUsize,
}

/// The positions of the bits that are set in `word`, plus `base`.
#[inline]
pub(crate) fn bits(base: usize, mut word: u64) -> impl Iterator<Item = usize> {
    iter::from_fn(move || {
        let lowest = (word != 0).then(|| base + word.trailing_zeros() as usize);
        word &= word.wrapping_sub(1);
        lowest
    })
}

fn bit(index: usize) -> u64 {
    1 << (index % 64)
}

impl IndexSet {
    const_unless_loom! {
        pub fn new() -> Self {
            Self { words: Segments::new([AtomicU64::new(0)]), high_members: AtomicUsize::new(0) }
        }
    }

    pub fn insert(&self, index: usize) {
        // ORDERING: Release pairs with the Acquire in `each_word`.
        self.add(index, |word| word.fetch_or(bit(index), Release));
    }

    /// Has `set_bit` add `index` to its word, and tells whether it was new.
    fn add(&self, index: usize, set_bit: impl FnOnce(&AtomicU64) -> u64) -> bool {
        let is_high = index >= 64;
        if is_high {
            self.high_members.fetch_add(1, Relaxed);
        }
        let is_new = set_bit(self.words.get_or_grow(index / 64)) & bit(index) == 0;
        if is_high && !is_new {
            self.high_members.fetch_sub(1, Relaxed);
        }
        is_new
    }

    pub fn remove(&self, index: usize) {
        // ORDERING: Release pairs with the Acquires in `each_word` and `Indices::try_take`.
        let before = (self.words.get_or_grow(index / 64)).fetch_and(!bit(index), Release);
        if index >= 64 && before & bit(index) != 0 {
            // ORDERING: Release pairs with the Acquire of this count in `each_word`.
            self.high_members.fetch_sub(1, Release);
        }
    }

    /// Calls `visit` with each word of the bitmap that is not empty, and the index of its first bit.
    #[inline]
    pub(crate) fn each_word(&self, mut visit: impl FnMut(usize, u64)) {
        let mut base = 0;
        for words in self.words.slices() {
            // ORDERING: Acquire pairs with the Release of this count in `remove`.
            if base == 64 && self.high_members.load(Acquire) == 0 {
                return;
            }
            for word in words {
                // ORDERING: Acquire pairs with the Releases in `insert` and `remove`.
                let word = word.load(Acquire);
                if word != 0 {
                    visit(base, word);
                }
                base += 64;
            }
        }
    }

    pub fn for_each(&self, mut visit: impl FnMut(usize)) {
        self.each_word(|base, word| bits(base, word).for_each(&mut visit));
    }
}

/// Hands out small numbers, low ones first. A number's next holder sees all that its last one did.
pub(crate) struct Indices {
    taken: IndexSet,
    /// A hint: the words before this one are full.
    first_with_room: unmodelled::AtomicUsize,
}

impl Indices {
    const_unless_loom! {
        pub fn new() -> Self {
            Self { taken: IndexSet::new(), first_with_room: unmodelled::AtomicUsize::new(0) }
        }
    }

    pub(crate) fn take(&self) -> usize {
        let hint = self.first_with_room.load(Relaxed);
        let (mut base, mut lowest_bit) = (hint * 64, 0);
        loop {
            let free = !self.word(base) & u64::MAX.unbounded_shl(lowest_bit);
            let Some(index) = bits(base, free).next() else {
                (base, lowest_bit) = (base + 64, 0);
                continue;
            };
            if self.try_take(index) {
                _ = (self.first_with_room).compare_exchange(hint, base / 64, Relaxed, Relaxed);
                return index;
            }
            lowest_bit = (index - base) as u32 + 1;
        }
    }

    pub(crate) fn try_take(&self, index: usize) -> bool {
        // ORDERING: Acquire pairs with the Release in `IndexSet::remove`, for `give_back`.
        (self.taken).add(index, |word| word.fetch_or(bit(index), Acquire))
    }

    pub(crate) fn give_back(&self, index: usize) {
        self.taken.remove(index);
        self.first_with_room.fetch_min(index / 64, Relaxed);
    }

    /// Which of the 64 numbers from `base` are taken, as a hint.
    #[inline]
    pub(crate) fn word(&self, base: usize) -> u64 {
        (self.taken.words.get(base / 64)).map_or(0, |word| word.load(Relaxed))
    }

    pub(crate) fn taken(&self) -> &IndexSet {
        &self.taken
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_free_number_comes_first() {
        let indices = Indices::new();
        assert!((0..1000).all(|expected| indices.take() == expected));
        for index in [700, 3, 64] {
            indices.give_back(index);
        }
        assert_eq!([0; 4].map(|_| indices.take()), [3, 64, 700, 1000]);

        (1..1000).for_each(|index| indices.give_back(index));
        let mut left = Vec::new();
        indices.taken().for_each(|index| left.push(index));
        assert_eq!(left, [0, 1000]);
        assert!(!indices.try_take(1000));
        indices.give_back(1000);
        assert_eq!(indices.taken.high_members.load(Relaxed), 0);
    }
}
