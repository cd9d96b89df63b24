//! Tests that need a disk which fails, fills up, or loses its power.

mod disk;
mod failures;
mod power_cuts;
mod reads;
