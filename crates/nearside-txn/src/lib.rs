#![doc = include_str!("../README.md")]

// # The source
//
// This is the visibility half of multi-version concurrency control (MVCC). From the top:
//
// - `builder`, `transactions`, `txn`, `prepared`, `snapshot` and `recovery` are the API.
// - `engine` has what they share. `synced` takes outcomes through the journal, `group` shares its
//   syncs (group commit: DeWitt et al., 1984), and `registry` lists the prepared transactions.
// - `running` orders commits by commit sequence number, so that a snapshot is one word. `holds`
//   keeps it alive with hazard pointers (Michael, 2004), from `nearside-rcu`.
// - `log` is the commit log, in PostgreSQL's format, on a `WordPool`. `ids` reserves its ids.
// - `disk` has its files: a redo journal, a control file, and a doublewrite buffer as in InnoDB.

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
