//! The pools and stores, through their public API.

mod access;
mod concurrency;
#[cfg(unix)]
mod crash;
mod durability;
mod faults;
mod model;
mod replacement;
#[cfg(unix)]
mod segments;
mod support;
mod truncation;
