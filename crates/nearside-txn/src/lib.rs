//! Transaction snapshots and a commit log, whose cost does not grow with connections.
//!
//! ```
//! use nearside_txn::Transactions;
//!
//! let txns = Transactions::in_memory();
//! let txn = txns.begin()?;
//! let id = txn.id();
//!
//! let before = txns.snapshot();
//! txn.commit()?;
//! assert!(!before.sees(id)?);
//! assert!(txns.snapshot().sees(id)?);
//!
//! assert_eq!(txns.horizon(), id);
//! drop(before);
//! assert_eq!(txns.horizon(), id + 1);
//! # Ok::<(), nearside_txn::Error>(())
//! ```
//!
//! [`Transactions`] decides whose work is visible to whom. You keep the data, and mark each
//! version with the id that wrote it. [`CommitLog`] is the log on its own, for an engine that
//! hands out its own ids, or for reading PostgreSQL's `pg_xact`.
//!
//! Beginning and ending a transaction, and asking for the horizon, count as writes to a nearside
//! structure: they may run [deferred destructors](nearside_rcu#where-destructors-run).

mod builder;
#[cfg(doctest)]
mod compile_fail;
mod disk;
mod engine;
mod error;
#[cfg(all(test, not(loom)))]
mod faults;
mod group;
mod holds;
mod ids;
mod log;
#[cfg(loom)]
#[doc(hidden)]
pub mod model;
#[cfg(all(test, not(loom)))]
mod model;
mod prepared;
mod recovery;
mod registry;
mod running;
mod snapshot;
mod status;
mod synced;
mod transactions;
mod txn;

pub use builder::Builder;
pub use error::Error;
pub use log::CommitLog;
pub use nearside_numa::{Homes, Placement};
pub use nearside_slru::{BuildError as PoolBuildError, Error as PoolError, PageStore};
pub use prepared::Prepared;
pub use recovery::Recovery;
pub use snapshot::Snapshot;
pub use status::Status;
pub use transactions::Transactions;
pub use txn::{Savepoint, Txn};
