//! Settings for loom models, which have no clock to steer the engine by. Each lasts for one
//! execution, and applies to the containers that are made after it.

use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};

/// What a writer of a biased container finds in the budget of barriers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Budget {
    /// It runs a barrier, and the container stays biased.
    Ample,
    /// It revokes its container's bias.
    Low,
    /// It revokes every bias.
    Spent,
}

#[derive(Default)]
struct Settings {
    starts_biased: AtomicBool,
    batches: AtomicBool,
    budget: AtomicU8,
}

nearside_sync::global! { static SETTINGS: Settings = Settings::default(); }

/// New containers are biased: their readers rely on the stand-in for `membarrier`.
pub fn start_biased() {
    SETTINGS.starts_biased.store(true, Relaxed);
}

/// Maps and caches count as busy, and collect their garbage in batches of one or two.
pub fn batch() {
    SETTINGS.batches.store(true, Relaxed);
}

/// Sets what writers find in the budget. It starts ample.
pub fn set_budget(budget: Budget) {
    SETTINGS.budget.store(budget as u8, Relaxed);
}

pub(crate) fn starts_biased() -> bool {
    SETTINGS.starts_biased.load(Relaxed)
}

pub(crate) fn batches() -> bool {
    SETTINGS.batches.load(Relaxed)
}

pub(crate) fn budget() -> Budget {
    [Budget::Ample, Budget::Low, Budget::Spent][usize::from(SETTINGS.budget.load(Relaxed))]
}
