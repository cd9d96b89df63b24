//! The pools and stores, through their public API.

mod access;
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
mod model;
#[cfg(unix)]
mod processes;
#[cfg(unix)]
mod relations;
mod replacement;
#[cfg(unix)]
mod segments;
mod support;
mod truncation;
