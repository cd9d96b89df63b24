//! Hints to the compiler.

/// Marks the branch that calls it as rare, so that the other keeps its registers.
#[cold]
#[inline]
pub fn cold() {}
