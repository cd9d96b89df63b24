//! Grace periods of the process-wide guard, detected by our epochs or by seize.
//!
//! Garbage carries a *period*, taken after it was unlinked. Periods start at 1 and only grow. Both
//! engines offer the same few calls, and leave the fences to their caller:
//!
//! - `Reader::{enter, leave, is_inside}`: a thread's outermost guard. The reader's fence follows `enter`.
//! - `Periods::next`: a new period.
//! - `Periods::start(period, ..)`: runs the writer's fence, and begins that period and all earlier ones.
//! - `Periods::ended`: the latest period that has ended, or 0.
//!
//! # Invariant
//! - Ended means unseen: once `ended` has returned at least `p`, every guard that could reach an
//!   object unlinked before `p` was taken has closed, and its closing happens before that return.

#[cfg(not(nearside_seize))]
mod epoch;
#[cfg(any(nearside_seize, loom))]
pub mod seize;
#[cfg(loom)]
mod seize_stand_in;

#[cfg(not(nearside_seize))]
pub use self::epoch::{Periods, Reader};
#[cfg(nearside_seize)]
pub(crate) use self::seize::{Periods, Reader};

#[cfg(all(loom, nearside_seize))]
compile_error!("seize does not run under loom: use `--cfg loom` or `--cfg nearside_seize` alone");
