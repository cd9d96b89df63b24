//! A bounded concurrent cache with negative entries and loading.
//!
//! ```
//! use nearside_cache::{Cache, Lookup};
//!
//! let tables = Cache::<String, u32>::builder()
//!     .max_entries(10_000)
//!     .max_negative_entries(1_000)
//!     .build()?;
//! let find = |name: &str| Ok::<_, std::io::Error>((name == "users").then_some(16384));
//!
//! let oid = tables.get_or_load("users", || find("users"))?;
//! assert_eq!(oid.as_deref(), Some(&16384));
//!
//! assert!(tables.get_or_load("orders", || find("orders"))?.is_none());
//! assert_eq!(tables.get("orders"), Lookup::Absent);
//!
//! tables.invalidate("orders");
//! assert_eq!(tables.get("orders"), Lookup::Unknown);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Promises
//!
//! - **Hits share nothing.** A hit takes no lock and performs no atomic read-modify-write. Once
//!   the entry is warm it writes only the calling thread's own memory.
//! - **Negative entries are exact** and have their own budget, so they never displace a value.
//! - **No stale answers.** Once an insertion or an invalidation has returned, no earlier load of
//!   that key is stored, or handed to a caller who begins later.
//! - **One load a key**, for blocking and async callers together.
//! - **A hard bound.** What is resident never exceeds the budget. What has left the cache but is
//!   not yet freed, besides what callers hold, stays within a *slack* of a quarter of the budget
//!   (at least 4,096 entries, or one entry of a byte budget). If a reader stalls inside a guard
//!   and the slack runs out, answers are served but not cached. Two things come on top of the
//!   bound: a batch of garbage for each thread that is preempted while moving or dropping one,
//!   and the partly used pages that are left after many small entries have gone.
//!
//! Keys and values are dropped later, on any thread: see [`nearside_rcu`]. A key's `Eq` may run
//! while a shard is locked, and must not use the cache.
//!
//! The feature `metrics` adds `Stats::record_metrics`.

mod budget;
mod builder;
mod cache;
mod clock;
#[cfg(doctest)]
mod compile_fail;
mod counters;
mod entry;
mod error;
mod expiry;
mod iter;
mod key;
mod load;
mod lookup;
#[cfg(feature = "metrics")]
mod metrics;
mod nesting;
mod per_thread;
mod policy;
mod read;
mod reference;
mod replicas;
mod rules;
mod shard;
mod slack;
mod stats;
mod store;
mod write;

pub use builder::Builder;
pub use cache::Cache;
pub use clock::{Clock, ManualClock};
pub use equivalent::Equivalent;
pub use error::{BudgetError, BuildError, LoadError};
pub use iter::{EntryRef, Iter};
pub use key::{Part, Parts};
pub use load::Request;
pub use lookup::Lookup;
pub use nearside_map::{DefaultHasher, RandomState};
pub use nearside_numa::{Binding, Homes, Placement, PlacementError};
pub use nearside_rcu::{FlushError, flush};
pub use reference::Ref;
pub use stats::Stats;
pub use write::{Admission, RemovalCause};
