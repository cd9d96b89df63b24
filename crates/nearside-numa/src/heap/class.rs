//! Size classes: steps of 8 bytes up to 128, then eight for each doubling up to 2 MiB, so that at
//! most a ninth of a larger object is waste. A power of two plus a header of 128 bytes, which is
//! the shape of a map's table or of a block with its key, always fits exactly.
//!
//! # Invariants
//! - Fitting class: a layout's class is at least its size, and a multiple of its alignment.

use std::alloc::Layout;

use crate::sys::{HUGE_PAGE, LARGEST_PAGE};

/// Objects of one class share this many bytes, at an address that is a multiple of it.
pub const SEGMENT: usize = HUGE_PAGE;

/// Segments come in chunks, which start at multiples of this and are no longer.
pub(crate) const CHUNK: usize = 32 * SEGMENT;

const LARGEST: usize = SEGMENT;
const LAST_SMALL: usize = (128 << 10) + TABLE_HEADER;
const LAST_FINE: usize = 128;
const FINE: usize = LAST_FINE / 8;
const PER_DOUBLING: usize = 8;
const REGULAR: usize = FINE + PER_DOUBLING * (LARGEST / LAST_FINE).ilog2() as usize;
const TABLE_HEADER: usize = 128;
/// Below this power of two, tables fit the regular classes.
const FIRST_TABLE: u32 = 11;

/// A `WordMap`'s largest shard has a longer header, and a class to itself.
const WORD_TABLE: usize = (16 << 10) + 3 * TABLE_HEADER;
const WORD_TABLE_CLASS: usize = REGULAR + (LARGEST.ilog2() - FIRST_TABLE) as usize;

pub(super) const CLASSES: usize = WORD_TABLE_CLASS + 1;

/// An index below [`CLASSES`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Class(u8);

impl Class {
    /// `None` if the layout is too large for any.
    #[inline]
    pub const fn of(layout: Layout) -> Option<Class> {
        // Rounding a multiple of the alignment up to a power of two keeps it one.
        let size = layout.pad_to_align().size();
        let last = size.saturating_sub(1);
        if size <= LAST_FINE {
            return Some(Class((last / 8) as u8));
        }
        if size > LARGEST {
            return None;
        }
        let power = last.ilog2();
        let excess = last - (1 << power);
        let index = if power >= FIRST_TABLE && excess < TABLE_HEADER {
            REGULAR + (power - FIRST_TABLE) as usize
        } else if power == WORD_TABLE.ilog2()
            && size <= WORD_TABLE
            && layout.align() <= TABLE_HEADER
        {
            WORD_TABLE_CLASS
        } else {
            let doublings = (power - LAST_FINE.ilog2()) as usize;
            FINE + doublings * PER_DOUBLING + ((excess * PER_DOUBLING) >> power)
        };
        Some(Class(index as u8))
    }

    pub const fn from_index(index: usize) -> Option<Class> {
        if index < CLASSES {
            Some(Class(index as u8))
        } else {
            None
        }
    }

    #[inline]
    pub const fn index(self) -> usize {
        self.0 as usize
    }

    /// Whether an object is worth a system call to give its pages back as soon as it is freed.
    #[inline]
    pub const fn is_large(self) -> bool {
        self.size() > LAST_SMALL
    }

    /// The memory that an object takes. Large ones are so few to a segment that each bears a share
    /// of its last page.
    pub const fn footprint(self) -> usize {
        if !self.is_large() {
            return self.size();
        }
        let objects = SEGMENT / self.size();
        (objects * self.size())
            .next_multiple_of(LARGEST_PAGE)
            .div_ceil(objects)
    }

    #[inline]
    pub const fn size(self) -> usize {
        match self.index() {
            fine @ ..FINE => (fine + 1) * 8,
            WORD_TABLE_CLASS => WORD_TABLE,
            table @ REGULAR.. => (1 << (table - REGULAR + FIRST_TABLE as usize)) + TABLE_HEADER,
            regular => {
                let base = LAST_FINE << ((regular - FINE) / PER_DOUBLING);
                base + base / PER_DOUBLING * ((regular - FINE) % PER_DOUBLING + 1)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_layout_gets_the_smallest_class_that_suits_it() {
        let mut sizes: Vec<_> = (0..)
            .map_while(Class::from_index)
            .map(Class::size)
            .collect();
        sizes.sort_unstable();
        assert!(sizes.is_sorted_by(|a, b| a < b));
        let every_size =
            (1..=LARGEST).map(|size| (size, Layout::from_size_align(size, 1).unwrap()));
        for (size, layout) in every_size {
            assert_eq!(
                Class::of(layout).unwrap().size(),
                sizes[sizes.partition_point(|&it| it < size)]
            );
        }
        for align in (0..=22).map(|power| 1 << power) {
            for size in sizes
                .iter()
                .flat_map(|&size| [size / 3, size - 1, size, size + 1])
            {
                let fitting = &sizes[sizes.partition_point(|&class| class < size)..];
                let best = fitting.iter().copied().find(|class| class % align == 0);
                let layout = Layout::from_size_align(size, align).unwrap();
                assert_eq!(Class::of(layout).map(Class::size), best, "{layout:?}");
            }
        }
    }
}
