//! A model of scaling that counts the cache lines which threads share.
//!
//! It runs the shipped code on a made-up machine of up to 256 CPUs, and times nothing. The method
//! is in `docs/scaling.md`. Without `--cfg nearside_lines`, which `cargo scaling` sets, this
//! library is empty.

#![cfg(nearside_lines)]

mod allocator;
pub mod command;
mod ledger;
mod machine;
mod names;
mod report;
mod run;
mod schedule;
mod tally;
mod workloads;

pub use run::{Error, THREADS, measure};
pub use tally::{HotLine, Measurement};
pub use workloads::{Promise, Workload, workloads};
