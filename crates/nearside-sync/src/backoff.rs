//! Waiting for a thread that will not signal.

use std::time::Duration;

#[cfg(not(nearside_lines))]
use crossbeam_utils::Backoff as Spins;

#[cfg(nearside_lines)]
use crate::lines::Spins;

const FIRST_NAP: Duration = Duration::from_micros(20);
const LONGEST_NAP: Duration = Duration::from_millis(1);

/// Paces a polling loop: it spins, then yields, then sleeps for up to a millisecond at a time.
#[derive(Debug, Default)]
pub struct Backoff {
    spins: Spins,
    nap: Duration,
}

impl Backoff {
    /// Starts with the shortest pause.
    pub fn new() -> Self {
        Self::default()
    }

    /// Pauses, for longer each time.
    pub fn wait(&mut self) {
        if cfg!(loom) {
            crate::thread::yield_now();
        } else if self.spins.is_completed() {
            self.nap = (self.nap * 2).clamp(FIRST_NAP, LONGEST_NAP);
            crate::time::sleep(self.nap);
        } else {
            self.spins.snooze();
        }
    }
}
