//! The harness behind nearside's command-line tool and its benchmark targets.
//!
//! | Module | Job |
//! |---|---|
//! | [`rounds`] | Times contenders in interleaved rounds and compares them |
//! | [`report`], [`table`] | Show results as text, JSON and HTML |
//! | [`keys`] | Generates uniform and Zipf keys ahead of the timing |
//! | [`memory`] | Meters the heap |
//! | [`steal`] | Meters the CPU time that a virtual machine's host withholds |
//! | [`subjects`] | Defines the peers and the baselines |
//! | [`sweep`] | Times every structure from one thread to all |
//! | [`trace`] | Reads cache traces |
//! | [`problems`] | Runs the four problems of a database server, which are the default run |
//! | [`replay`] | Replays a trace through several caches, and checks their answers |
//!
//! This library serves the workspace's own benchmarks. It is not part of nearside's stable API.

pub mod keys;
pub mod memory;
pub mod problems;
pub mod replay;
pub mod rounds;
pub mod steal;
pub mod subjects;
pub mod sweep;
pub mod trace;

pub use nearside_report::{self as report, table};
