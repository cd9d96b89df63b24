//! A section in which the thread runs no destructor, for a container that retires under a lock.

use std::fmt;

use crate::domain::Domain;
use crate::garbage::{Collector, DEEPEST};
use crate::lasting::is_failed_model;
use crate::threads::{Current, current};

/// While it lives, its thread runs no destructor of any domain. Dropping it catches up on its own.
///
/// Pauses must end in the reverse of the order in which they began.
#[must_use = "the pause ends when this is dropped"]
pub struct Pause<'d> {
    domain: &'d Domain,
    thread: Current,
    depth: usize,
}

impl Domain {
    /// Begins a [`Pause`]. Declare it before the lock's guard, so that it ends after that.
    #[inline]
    pub fn defer_collection(&self) -> Pause<'_> {
        let thread = current().lasting();
        // Collections that are nested this deeply put their garbage off.
        let depth = thread.depth.replace(DEEPEST);
        Pause {
            domain: self,
            thread,
            depth,
        }
    }
}

impl Drop for Pause<'_> {
    #[inline]
    fn drop(&mut self) {
        if is_failed_model() {
            return;
        }
        self.thread.depth.set(self.depth);
        if self.thread.has_put_off.replace(false) {
            self.domain.collector(&self.thread).work(Collector::resume);
        }
    }
}

impl fmt::Debug for Pause<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pause").finish_non_exhaustive()
    }
}
