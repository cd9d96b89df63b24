//! The harness behind nearside's command-line tool and its benchmark targets.
//!
//! | Module | Job |
//! |---|---|
//! | [`rounds`] | Times contenders in interleaved rounds and compares them |
//! | [`table`] | Prints aligned tables |
//! | [`keys`] | Generates uniform and Zipf keys ahead of the timing |
//! | [`memory`] | Meters the heap |
//! | [`trace`] | Reads cache traces |
//! | [`replay`] | Replays a trace through several caches, and checks their answers |
//!
//! This library serves the workspace's own benchmarks. It is not part of nearside's stable API.

pub mod keys;
pub mod memory;
pub mod replay;
pub mod rounds;
pub mod table;
pub mod trace;
