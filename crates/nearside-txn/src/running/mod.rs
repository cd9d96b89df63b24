//! The running set: which transactions have ended, and in what order.
//!
//! It is a series of [`Generation`]s. When one has no ids left it is closed, and its successor
//! takes over the transactions that are still running. A snapshot is one reading of one
//! generation's clock, so it keeps that generation and no other.
//!
//! # Invariants
//! - One open generation: `current` points to the only generation that can be open.
//! - Everyone carried: every running transaction has a slot in the current generation.
//! - Logged before ended: a transaction's status is in the commit log before it ends here.
//! - Shown, then checked: a generation is used only by a hold that has shown its address and then
//!   found it still current, as with any hazard pointer, or under the lock of the scans.
//!
//! Progress: lock-free, apart from reserving ids. Whoever finds a generation closed waits briefly
//! for its successor, and then makes it too. Models: `txn_commit`.

mod generation;
mod horizon;
mod slots;
mod state;
mod update;
mod view;

#[cfg(loom)]
pub use generation::Generation;
pub use generation::Outcome;
pub(crate) use state::{HasRunning, Running};
pub(crate) use view::View;
