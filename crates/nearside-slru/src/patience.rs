//! Time limits for waiting loops.

use std::time::{Duration, Instant};

/// The most that one pause counts for, so that a process which was stopped and continued does
/// not take that time for a lock held too long.
pub(crate) const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// Adds up the time that a call has spent waiting. It reads no clock until it is asked, and under
/// loom no time passes.
#[derive(Debug, Default)]
pub(crate) struct Patience {
    last: Option<Instant>,
    waited: Duration,
}

impl Patience {
    /// The time since the first call. Call it once for each pause.
    pub(crate) fn waited(&mut self) -> Duration {
        if !cfg!(loom) {
            let now = nearside_sync::host::now();
            if let Some(last) = self.last.replace(now) {
                self.waited += (now - last).min(LONGEST_PAUSE);
            }
        }
        self.waited
    }
}
