//! A model of scaling: the cache lines that threads share, and the throughput that follows.
//!
//! Under `--cfg nearside_lines`, which `cargo scaling` sets, it runs the shipped code on a synthetic
//! machine of up to 256 CPUs. An ordinary build times the same workloads on one and two real threads,
//! to calibrate and check the model. The method is in `docs/performance.md`.

#[cfg(nearside_lines)]
pub mod command;
#[cfg(nearside_lines)]
mod model;
#[cfg(nearside_lines)]
mod report;
pub mod timing;
mod workloads;

#[cfg(nearside_lines)]
pub use model::{Conditions, HotLine, Measurement, THREADS, measure};
pub use workloads::{Promise, Workload, workloads};

/// Why a measurement or a report is missing.
pub type Error = Box<dyn std::error::Error + Send + Sync>;
