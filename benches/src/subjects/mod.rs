//! What is measured: nearside's structures, their peers and the baselines, each defined once.
//!
//! Each module puts one kind of structure behind one interface. Everything hashes with foldhash.

// Nothing prints a subject, and several peers have no `Debug`.
#![allow(missing_debug_implementations)]

pub mod caches;
pub mod maps;
pub mod pool;
pub mod txn;

/// Far more shards than the peers' default of four for each CPU: 32 for each, and 256 at least.
pub fn many_shards() -> usize {
    (32 * crate::rounds::available_threads())
        .next_power_of_two()
        .max(256)
}
