#![doc = include_str!("../README.md")]

// The source, from the bottom up. `shards` is extendible hashing over bucketed, linearly probed
// tables that are frozen and copied to grow. `table` fills them with pointers to entries, and `word`
// with pairs of words. `shield` protects both by hazard pointers, or under a `guard` by an epoch.
// `map`, `set`, `guarded` and `replicated` are interfaces to `table`, and `shell` is what they
// share. `lock` has a table of its own.

mod builder;
#[cfg(doctest)]
mod compile_fail;
mod error;
mod guard;
pub mod guarded;
mod lock;
pub mod map;
#[cfg(feature = "rayon")]
mod parallel;
mod pipeline;
pub mod replicated;
#[cfg(feature = "serde")]
mod serial;
pub mod set;
mod shards;
mod shell;
mod shield;
mod table;
pub mod word;

pub use builder::Builder;
pub use equivalent::Equivalent;
pub use error::{BuildError, TryReserveError};
pub use guard::{Guard, LocalGuard, OwnedGuard};
pub use lock::*;
pub use map::{Compute, Computed, HashMap, HashMapRef, OccupiedError, Operation, TryInsertError};
pub use nearside_numa::{Binding, Homes, Placement, PlacementError};
pub use nearside_rcu::{FlushError, Ref, flush};
#[doc(inline)]
pub use nearside_sync::hash::{DefaultHasher, RandomState};
pub use replicated::{ReplicatedMap, ReplicatedMapRef};
pub use set::{HashSet, HashSetRef};
pub use word::{Word, WordMap};
