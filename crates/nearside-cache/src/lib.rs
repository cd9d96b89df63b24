#![doc = include_str!("../README.md")]

// The cache is a sharded hash table whose readers use hazard pointers (Michael, 2004), with a variant
// of S3-FIFO (Yang and others, 2023) for eviction and single flight for loads.
//
// A miss that evicts goes through five files:
//
// 1. `read` looks in the shard's `table` without a lock, and finds nothing.
// 2. `load/miss` allocates a pending entry for the key, locks the shard, and records a flight, or
//    joins one. It unlocks, and runs the loader.
// 3. `load/leader` fills the entry in, locks the shard again, and checks that the flight is still
//    wanted.
// 4. `write/exchange` puts the entry in the place of a victim, which is retired after the unlock.
// 5. The `policy` chooses that victim.
//
// Every other change goes through `write`, the locked type. Its `insert` has `write/room` find room, by
// `evict` if the `budget` has none. After the unlock, `write/deferred` tells the `listener`.
//
// `Cache` has the types, the hasher and the user's functions. Its `store` has all else, and works on
// untyped entries. `insert`, `compute`, `sweep`, `withhold` and `upkeep` are the other users of `write`.

mod budget;
mod builder;
mod cache;
mod clock;
#[cfg(doctest)]
mod compile_fail;
mod deadlines;
mod entry;
mod error;
mod expiry;
mod flights;
mod holds;
mod key;
mod listener;
mod lookup;
#[cfg(feature = "metrics")]
mod metrics;
mod nesting;
mod policy;
mod rules;
mod shard;
mod stats;
mod store;
mod table;
mod write;

// These have the methods of `Cache`, which rustdoc shows in this order.
mod read;

mod load;

mod insert;

mod compute;

mod withhold;

mod sweep;

mod iter;
mod upkeep;

pub use builder::Builder;
pub use cache::Cache;
pub use clock::{Clock, ManualClock};
pub use compute::Change;
pub use equivalent::Equivalent;
pub use error::{BudgetError, BuildError, LoadError};
pub use iter::{EntryRef, Iter};
pub use key::{Part, Parts};
pub use listener::RemovalCause;
pub use load::Request;
pub use lookup::Lookup;
pub use nearside_numa::{Binding, Homes, Placement, PlacementError};
pub use nearside_rcu::{FlushError, Ref, flush};
#[doc(inline)]
pub use nearside_sync::hash::{DefaultHasher, RandomState};
pub use policy::Eviction;
pub use stats::Stats;
pub use withhold::Withheld;
pub use write::Admission;
