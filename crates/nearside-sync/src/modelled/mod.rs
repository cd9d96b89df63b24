//! What loom lacks, built from what it has. This module exists only under `--cfg loom`.
//!
//! The easy stand-in for anything that loom cannot see is `fence(SeqCst)`. But loom lets that
//! fence order everything with everything, so it would hide a missing Release or Acquire nearby.
//! These stand-ins order little more than the real thing promises to.

mod asymmetric;
mod seq_cst;
mod step;

pub use asymmetric::AsymmetricFence;
pub use seq_cst::{AtomicU64, AtomicUsize, allow_stale_seq_cst_loads, fence};
pub use step::{Step, set_coarse};
