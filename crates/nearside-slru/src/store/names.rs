//! The names of segment files.

use std::ffi::OsStr;

/// How a segment's number is written in its file's name. Both forms are upper-case hexadecimal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SegmentNames {
    /// From four to six digits, as in `pg_xact`: room for 2<sup>24</sup> segments.
    Short,
    /// Fifteen digits: room for every page number, at 16 or more pages a segment.
    Long,
}

impl SegmentNames {
    /// The highest segment that has a name.
    #[inline]
    pub(super) fn last(self) -> u64 {
        match self {
            Self::Short => (1 << 24) - 1,
            Self::Long => (1 << 60) - 1,
        }
    }

    pub(super) fn format(self, segment: u64) -> String {
        match self {
            Self::Short => format!("{segment:04X}"),
            Self::Long => format!("{segment:015X}"),
        }
    }

    /// The segment that has exactly this name, if any.
    pub(super) fn parse(self, name: &OsStr) -> Option<u64> {
        let name = name.to_str()?;
        let segment = u64::from_str_radix(name, 16).ok()?;
        (segment <= self.last() && self.format(segment) == name).then_some(segment)
    }
}
