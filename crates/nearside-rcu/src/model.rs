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
    is_coarse: AtomicBool,
    /// How many `Step`s are open.
    steps: AtomicU8,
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

/// Each collection is one [`Step`]. It still races with every step of the other threads.
pub fn coarsen() {
    SETTINGS.is_coarse.store(true, Relaxed);
}

/// While one lives, loom tries no preemption, and one value for each load.
#[derive(Debug)]
pub struct Step(());

impl Step {
    /// Opens a step. They may nest.
    pub fn open() -> Self {
        if SETTINGS.steps.fetch_add(1, Relaxed) == 0 {
            nearside_sync::imp::stop_exploring();
        }
        Self(())
    }

    pub(crate) fn if_coarse() -> Option<Self> {
        SETTINGS.is_coarse.load(Relaxed).then(Self::open)
    }
}

impl Drop for Step {
    fn drop(&mut self) {
        if !std::thread::panicking() && SETTINGS.steps.fetch_sub(1, Relaxed) == 1 {
            nearside_sync::imp::explore();
        }
    }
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
