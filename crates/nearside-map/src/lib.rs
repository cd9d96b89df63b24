//! Hash maps whose reads write no shared memory and whose writes are lock-free.

#![allow(dead_code)]

mod count;
mod error;
mod hash;
mod hint;
mod shards;
mod table;

pub use equivalent::Equivalent;
pub use error::{BuildError, TryReserveError};
pub use hash::{DefaultHasher, RandomState};
pub use nearside_numa::{Homes, Placement};
pub use nearside_rcu::Ref;

/// What the other nearside crates build on. It is not part of the stable API.
#[doc(hidden)]
pub mod raw {
    pub use crate::hash::spread;
    pub use crate::table::{Fresh, Iter, Occupied, RawTable, Spot, Vacant};
}
