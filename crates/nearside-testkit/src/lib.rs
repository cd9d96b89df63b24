//! What the tests of nearside's crates share.

#[cfg(feature = "cells")]
mod cells;
mod drops;
mod parked;
mod process;

#[cfg(feature = "cells")]
pub use cells::Cells;
pub use drops::{Census, Counted, OnDrop, on_drop};
pub use parked::{Parked, park_after};
pub use process::in_own_process;
