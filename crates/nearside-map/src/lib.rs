//! Hash maps whose reads write no shared memory and whose writes are lock-free.
//!
//! | Type | For |
//! |---|---|
//! | [`HashMap`] | Any `Send + Sync + 'static` keys and values |
//! | [`HashSet`] | The same without values |
//! | [`WordMap`] | Keys and values that fit 64 bits, stored inline and updated in place |
//! | [`ReplicatedMap`] | Read-mostly data, with a copy on each NUMA node. Its writers take a lock |
//!
//! ```
//! use nearside_map::HashMap;
//!
//! let ports = HashMap::new();
//! std::thread::scope(|scope| {
//!     scope.spawn(|| ports.insert("http".to_owned(), 80));
//!     scope.spawn(|| ports.insert("https".to_owned(), 443));
//! });
//!
//! // A `Ref` keeps one entry alive, for as long as you like, and blocks nobody.
//! let http = ports.get("http").unwrap();
//! ports.remove("http");
//! assert_eq!(*http, 80);
//!
//! // A pinned view lends plain references for a short section.
//! assert_eq!(ports.pin().get("https"), Some(&443));
//! ```
//!
//! # Guarantees
//!
//! - Reads never wait. Given the allocator, writes are lock-free: a thread that is stopped
//!   anywhere, in your code or in the middle of a resize, blocks no other.
//! - Operations on one key are linearizable, and whoever sees a write also sees what its thread
//!   did before. As with acquire and release atomics, there is no one order across different keys
//!   without a `fence(SeqCst)`. Calls that visit many keys are not atomic.
//! - A map is made of shards of up to about 1,300 entries that grow and split on their own, so no
//!   operation pays for a whole large table.
//! - An iterator yields each key that stays in the map exactly once, whatever else is going on.
//! - A `Hash`, `Eq` or [`Word`] that contradicts itself gets wrong answers, and nothing unsafe.
//! - A panic in `Hash`, `Eq`, `Drop` or a closure leaves the map whole. But growing hashes the
//!   stored keys again, so one whose `Hash` always panics makes writes to its shard panic too.
//!
//! Replaced and removed entries are dropped later, on any thread: see [`nearside_rcu`]. [`flush`]
//! drops them now.

mod builder;
#[cfg(doctest)]
mod compile_fail;
mod count;
mod error;
mod hash;
mod hint;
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
mod table;
pub mod word;

pub use builder::Builder;
pub use equivalent::Equivalent;
pub use error::{BuildError, TryReserveError};
pub use hash::{DefaultHasher, RandomState};
#[allow(unused_imports, unreachable_pub)]
pub use lock::*;
pub use map::{Compute, HashMap, HashMapRef, OccupiedError, Operation};
pub use nearside_numa::{Binding, Homes, Placement, PlacementError};
pub use nearside_rcu::{FlushError, Ref, flush};
pub use replicated::{ReplicatedMap, ReplicatedMapRef};
pub use set::{HashSet, HashSetRef};
pub use word::{Word, WordMap};

/// What the other nearside crates build on. It is not part of the stable API.
#[doc(hidden)]
pub mod raw {
    pub use crate::hash::spread;
    pub use crate::table::{RawTable, Spot};
}
