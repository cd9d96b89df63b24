//! The pools and stores, through their public API.

mod concurrency;
mod faults;
mod model;
#[cfg(unix)]
mod segments;
mod support;
