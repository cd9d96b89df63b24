//! Every call of each structure, behind one face for each kind of structure.
//!
//! A test picks a call at random, and learns what it came to. Where a result must be the caller's
//! own argument, that is asserted here.

mod cell;
mod lock_map;
mod map;
mod word_map;

pub use cell::Published;
pub use map::Map;
