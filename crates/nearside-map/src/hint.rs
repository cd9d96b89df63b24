//! Hints to the processor and the compiler. None changes what a program does.

pub(crate) use nearside_numa::raw::{prefetch, prefetch_to_write};

/// Marks the branch that calls it as rare.
#[cold]
#[inline]
pub(crate) fn cold() {}
