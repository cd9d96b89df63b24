//! Time limits for waiting loops.

use std::time::Duration;

use nearside_sync::time::{HAS_CLOCK, Instant};

use crate::Error;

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
        if !HAS_CLOCK {
            self.waited += LONGEST_PAUSE;
        } else if !cfg!(loom) {
            let now = Instant::now();
            if let Some(last) = self.last.replace(now) {
                self.waited += (now - last).min(LONGEST_PAUSE);
            }
        }
        self.waited
    }
}

/// Whether a call may wait or do I/O, and how long it has waited for guards.
#[derive(Debug)]
pub(crate) struct Wait(Option<Patience>);

impl Wait {
    #[inline]
    pub(crate) fn new(allowed: bool) -> Self {
        Self(allowed.then(Patience::default))
    }

    #[inline]
    pub(crate) fn is_allowed(&self) -> bool {
        self.0.is_some()
    }

    /// Asks to do I/O for `page`, or to wait for another thread's. That has no time limit.
    pub(crate) fn for_io(&mut self, page: u64) -> Result<(), Error> {
        *self.0.as_mut().ok_or(Error::WouldBlock { page })? = Patience::default();
        Ok(())
    }

    /// Asks to wait for a guard on `page`, and returns the time waited so far.
    pub(crate) fn for_guard(&mut self, page: u64, limit: Duration) -> Result<Duration, Error> {
        match self.0.as_mut().ok_or(Error::WouldBlock { page })?.waited() {
            waited if waited >= limit => Err(Error::TimedOut { page }),
            waited => Ok(waited),
        }
    }
}
