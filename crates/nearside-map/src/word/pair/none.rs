//! For targets without wide atomics, and for sanitizers, which would not see them.

use nearside_sync::atomic::AtomicU64;

pub(in crate::word) fn detect() {}

#[inline]
pub(in crate::word) fn is_wide() -> bool {
    false
}

pub(super) struct Cell;

impl Cell {
    #[inline]
    pub(super) fn new(_: [u64; 2]) -> Self {
        Self
    }

    #[inline]
    pub(super) fn initialise(&self, _: [u64; 2]) {}

    pub(super) unsafe fn load(&self, _: &[AtomicU64; 2]) -> [u64; 2] {
        unreachable!("there are no wide atomics")
    }

    pub(super) unsafe fn exchange(&self, _: &[AtomicU64; 2], _: [u64; 2], _: [u64; 2]) -> bool {
        unreachable!("there are no wide atomics")
    }
}
