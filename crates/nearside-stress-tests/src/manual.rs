//! Makes each Rust block of the READMEs and the manual a doctest.

include!(concat!(env!("OUT_DIR"), "/modules.rs"));

/// The path of every page.
pub const PAGES: &[&str] = include!(concat!(env!("OUT_DIR"), "/list.rs"));
