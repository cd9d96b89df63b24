//! Which file a page is in, and what files are called.

use std::ops::RangeInclusive;

/// How a segment's number is written in its file's name. Both forms are upper-case hexadecimal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SegmentNames {
    /// From four to six digits, as in `pg_xact`: room for 2<sup>24</sup> segments.
    Short,
    /// Fifteen digits: room for every page number, at 16 or more pages a segment.
    Long,
}

/// How data files are named.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Naming {
    Segments(SegmentNames),
    Relations,
}

impl Naming {
    /// The highest file that has a name.
    #[inline]
    fn last(self) -> u64 {
        match self {
            Self::Segments(SegmentNames::Short) => (1 << 24) - 1,
            Self::Segments(SegmentNames::Long) => (1 << 60) - 1,
            Self::Relations => u32::MAX.into(),
        }
    }

    pub(super) fn format(self, file: u64) -> String {
        match self {
            Self::Segments(SegmentNames::Short) => format!("{file:04X}"),
            Self::Segments(SegmentNames::Long) => format!("{file:015X}"),
            Self::Relations => format!("{file}.rel"),
        }
    }

    /// The file that has exactly this name, if any.
    pub(super) fn parse(self, name: &str) -> Option<u64> {
        let file = match self {
            Self::Segments(_) => u64::from_str_radix(name, 16).ok()?,
            Self::Relations => name.strip_suffix(".rel")?.parse().ok()?,
        };
        (file <= self.last() && self.format(file) == name).then_some(file)
    }
}

/// Page numbers are cut into files of `2^bits`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Layout {
    pub(super) naming: Naming,
    pub(super) bits: u32,
}

impl Layout {
    #[inline]
    pub(super) fn file_of(self, page: u64) -> u64 {
        page >> self.bits
    }

    /// How many pages come before `page` in its file.
    #[inline]
    pub(super) fn index_of(self, page: u64) -> u64 {
        page & (self.pages_per_file() - 1)
    }

    #[inline]
    pub(super) fn pages_per_file(self) -> u64 {
        1 << self.bits
    }

    /// How many of `wanted` pages from `first` on are in its file.
    #[inline]
    pub(super) fn run(self, first: u64, wanted: usize) -> usize {
        (self.pages_per_file() - self.index_of(first)).min(wanted as u64) as usize
    }

    pub(super) fn pages_of(self, file: u64) -> RangeInclusive<u64> {
        let first = file << self.bits;
        first..=first + (self.pages_per_file() - 1)
    }

    /// Whether `file` has a name and page numbers.
    #[inline]
    pub(super) fn has(self, file: u64) -> bool {
        file <= self.naming.last().min(u64::MAX >> self.bits)
    }
}
