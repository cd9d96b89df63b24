//! The modelled machine's shape, and what each thing that a thread does costs.

use serde::{Deserialize, Serialize};

/// What an access to a line in the CPU's own cache takes, unless it has been timed.
const ACCESS_PICOS: u64 = 2000;
/// What moving a line between two caches of one node takes, unless it has been timed.
pub(crate) const MOVE_NANOS: u64 = 100;
/// What a move between nodes takes beyond that.
pub(crate) const REMOTE_NANOS: u64 = 100;
/// For how long a line is busy with each reader that fetches it.
pub(crate) const SERVE_NANOS: u64 = 5;
/// From the release of a lock until a waiter tries again.
pub(crate) const WAKE_NANOS: u64 = 200;

/// For how long `membarrier` holds the kernel's mutex, and for how much longer for each CPU that it
/// interrupts.
pub(crate) const BARRIER_NANOS: u64 = 5000;
pub(crate) const BARRIER_NANOS_PER_CPU: u64 = 100;
/// What each of those CPUs loses.
pub(crate) const INTERRUPT_NANOS: u64 = 2000;

/// A real time slice is longer, and so is the wait for one: a run could not span many of those.
pub(crate) const PREEMPTED_EVERY_NANOS: u64 = 1_000_000;
pub(crate) const PREEMPTED_FOR_NANOS: u64 = 100_000;

/// A machine with one thread on each CPU, and how those threads run.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Conditions {
    /// From 1 to 256.
    pub threads: usize,
    /// Whether threads do no work of their own between operations.
    pub is_back_to_back: bool,
    /// Whether each thread loses its CPU for a tenth of the time, at any access.
    pub is_preempted: bool,
    pub(crate) access_picos: u64,
    pub(crate) move_nanos: u64,
}

impl Conditions {
    /// This many threads, with the assumed costs.
    pub fn of(threads: usize) -> Self {
        Self {
            threads,
            is_back_to_back: false,
            is_preempted: false,
            access_picos: ACCESS_PICOS,
            move_nanos: MOVE_NANOS,
        }
    }

    /// The conditions of a point on a curve.
    pub fn back_to_back(threads: usize) -> Self {
        Self {
            is_back_to_back: true,
            ..Self::of(threads)
        }
    }

    /// A node for each 16 CPUs, up to eight.
    pub(crate) fn nodes(&self) -> usize {
        (self.threads / 16).clamp(1, 8)
    }

    pub(crate) fn node_of(&self, cpu: usize) -> usize {
        cpu * self.nodes() / self.threads
    }
}
