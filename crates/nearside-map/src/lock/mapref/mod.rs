//! The guards of a [`LockMap`](crate::LockMap). Each holds one entry's lock until it is dropped.

mod access;
pub mod entry;
pub mod multiple;
pub mod one;
