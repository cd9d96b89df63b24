//! [`LockMap`] and [`LockSet`], under the names and module paths of dashmap 6.
//!
//! Everything here is safe code over `raw`, which has the overview of the design.

pub mod iter;
pub mod iter_set;
mod map;
pub mod mapref;
mod raw;
#[cfg(feature = "rayon")]
pub mod rayon;
mod read_only;
#[cfg(feature = "serde")]
mod serial;
mod set;
pub mod setref;
mod traits;
pub mod try_result;

#[cfg(doctest)]
mod compile_fail;

pub use map::LockMap;
pub use mapref::entry::{Entry, OccupiedEntry, VacantEntry};
pub use read_only::ReadOnlyView;
pub use set::LockSet;
