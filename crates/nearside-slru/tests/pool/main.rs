//! The pools and stores, through their public API.

mod access;
mod batches;
mod concurrency;
#[cfg(unix)]
mod crash;
#[cfg(unix)]
mod damage;
mod durability;
mod faults;
#[cfg(unix)]
mod files;
#[cfg(unix)]
mod geometry;
mod latches;
mod model;
mod nodes;
mod panics;
#[cfg(unix)]
mod processes;
mod ranges;
#[cfg(unix)]
mod relations;
mod replacement;
#[cfg(unix)]
mod segments;
mod support;
mod truncation;
