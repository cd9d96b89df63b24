//! The seam behind which grace periods are detected: by our epochs, or by seize.
//!
//! Garbage carries a *stamp*, taken after it was unlinked. Stamps start at 1 and only grow.
//! Both engines offer the same few calls:
//!
//! - `Reader::{enter, leave, is_inside}`: a thread's outermost guard.
//! - `Periods::stamp`: a new stamp.
//! - `Periods::start(stamp)`: begins the grace period of that stamp and of all earlier ones.
//!   `is_started` tells whether calling it would add nothing.
//! - `Periods::ended`: the latest stamp whose period has ended, or 0.
//!
//! # Invariant
//! - G1: once `ended` has returned at least `s`, every guard that could reach an object
//!   unlinked before `s` was taken has closed, and its closing happens before that return.

#[cfg(not(nearside_seize))]
mod epoch;
#[cfg(nearside_seize)]
mod seize;

#[cfg(not(nearside_seize))]
pub(crate) use self::epoch::{Periods, Reader};
#[cfg(nearside_seize)]
pub(crate) use self::seize::{Periods, Reader};

#[cfg(all(loom, nearside_seize))]
compile_error!("seize does not run under loom: use `--cfg loom` or `--cfg nearside_seize` alone");

/// The conditions under which a thread opens a guard.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Entry {
    /// The light fence suffices.
    Light,
    /// Readers need a full fence.
    Fenced,
    /// The thread is running its thread-local destructors.
    Exiting,
}
