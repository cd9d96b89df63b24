//! Short pauses, which let the model's other threads run.

use std::sync::atomic::{self, Ordering};
use std::time::Duration;

use super::observer;

const SPIN: Duration = Duration::from_nanos(20);
const FULL_FENCE: Duration = Duration::from_nanos(5);
/// A system call that finds nothing else to run.
const YIELD: Duration = Duration::from_nanos(500);

pub fn spin_loop() {
    observer().map_or_else(std::hint::spin_loop, |model| model.pause(SPIN));
}

pub fn fence(order: Ordering) {
    if let Some(model) = observer().filter(|_| order == Ordering::SeqCst) {
        model.pause(FULL_FENCE);
    }
    atomic::fence(order);
}

pub fn yield_now() {
    observer().map_or_else(std::thread::yield_now, |model| model.pause(YIELD));
}

/// Takes the steps of crossbeam's `Backoff`: seven doubling spins, then four yields.
#[derive(Debug, Default)]
pub(crate) struct Spins(u32);

impl Spins {
    pub(crate) fn is_completed(&self) -> bool {
        self.0 == 11
    }

    pub(crate) fn snooze(&mut self) {
        match self.0 {
            step @ ..7 => (0..1 << step).for_each(|_| spin_loop()),
            _ => yield_now(),
        }
        self.0 += 1;
    }
}
