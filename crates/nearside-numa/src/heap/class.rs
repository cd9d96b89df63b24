//! Size classes: steps of 8 bytes up to 128, then eight for each doubling up to 64 KiB, so that at
//! most a ninth of a larger object is waste. A power of two plus a header of 128 bytes, which is
//! the shape of a map's table, always fits exactly.
//!
//! # Invariants
//! - C1: a layout's class is at least its size, and a multiple of its alignment.

use std::alloc::Layout;

const LARGEST: usize = 64 << 10;
const LAST_FINE: usize = 128;
const FINE: usize = LAST_FINE / 8;
const PER_DOUBLING: usize = 8;
const REGULAR: usize = FINE + PER_DOUBLING * (LARGEST / LAST_FINE).ilog2() as usize;
const TABLE_HEADER: usize = 128;
/// Below this power of two, tables fit the regular classes.
const FIRST_TABLE: u32 = 11;

pub(super) const CLASSES: usize = REGULAR + (LARGEST.ilog2() - FIRST_TABLE) as usize;

/// An index below [`CLASSES`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Class(u8);

impl Class {
    /// `None` if the layout is too large for any.
    #[inline]
    pub const fn of(layout: Layout) -> Option<Class> {
        // Rounding a multiple of the alignment up to a power of two keeps it one (C1).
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

    #[inline]
    pub const fn size(self) -> usize {
        match self.index() {
            fine @ ..FINE => (fine + 1) * 8,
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
        for align in (0..=17).map(|power| 1 << power) {
            for size in (1..=LARGEST + 1).step_by(if align <= 8 { 1 } else { 7 }) {
                let fitting = &sizes[sizes.partition_point(|&class| class < size)..];
                let best = fitting.iter().copied().find(|class| class % align == 0);
                let layout = Layout::from_size_align(size, align).unwrap();
                assert_eq!(Class::of(layout).map(Class::size), best, "{layout:?}");
            }
        }
    }
}
