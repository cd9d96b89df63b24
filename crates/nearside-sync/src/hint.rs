//! Hints to the compiler, and to loom.

/// Marks the branch that calls it as rare, so that the other keeps its registers.
#[cold]
#[inline]
pub fn cold() {}

/// Runs `work`, which a coarse loom model takes as one step. It is for what other models look into.
#[inline(always)]
pub fn one_step<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(loom)]
    let _step = crate::modelled::Step::if_coarse();
    work()
}
