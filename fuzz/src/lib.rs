//! What the fuzz targets share.

#![forbid(unsafe_code)]
#![warn(missing_docs)]

mod files;
mod hashing;
mod machine;
mod script;
mod tracked;

pub use files::Files;
pub use hashing::Hashing;
pub use machine::Machine;
pub use script::{Script, pick, skewed, take};
pub use tracked::{Tracked, assert_all_dropped};
