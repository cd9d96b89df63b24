//! What the tests of nearside's crates share.

mod drops;
mod parked;
mod process;

pub use drops::{Census, Counted, OnDrop, on_drop};
pub use parked::{Parked, park_after};
pub use process::in_own_process;
