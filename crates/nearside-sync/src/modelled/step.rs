//! Stretches of a model that loom does not explore.

use std::cell::Cell;

// All of a model's threads run on one real thread, and share these. Loom's statics would order them.
std::thread_local! {
    static IS_COARSE: Cell<bool> = const { Cell::new(false) };
    static OPEN: Cell<usize> = const { Cell::new(0) };
}

/// Sets whether each [`one_step`](crate::one_step) is a [`Step`] in the models that this thread runs.
pub fn set_coarse(is_coarse: bool) {
    IS_COARSE.set(is_coarse);
}

/// While one lives, loom tries no preemption, and one value for each load. The stretch as a whole still
/// races with every step of the other threads.
#[derive(Debug)]
pub struct Step(());

impl Step {
    /// Opens a step. They may nest.
    pub fn open() -> Self {
        if OPEN.replace(OPEN.get() + 1) == 0 {
            loom::stop_exploring();
        }
        Self(())
    }

    pub(crate) fn if_coarse() -> Option<Self> {
        IS_COARSE.get().then(Self::open)
    }
}

impl Drop for Step {
    fn drop(&mut self) {
        if OPEN.replace(OPEN.get() - 1) == 1 && !std::thread::panicking() {
            loom::explore();
        }
    }
}
