//! The table under `HashMap`, `HashSet` and `ReplicatedMap`: shards of pointers to entries that are
//! never changed or moved. A write swaps one pointer and retires the entry that it replaced.
//!
//! # Invariants
//! - One slot: an entry is in one unfrozen slot, and whoever takes it out retires it. So an entry
//!   that is seen in an unfrozen slot has not been retired.
//! - Static entries: a table is written only if its entries are `'static`, since `flush` may drop
//!   the garbage of a map that has been forgotten. Each map asks for that where it is written, and
//!   those of `guarded` where they are made.
//!
//! Progress: `find` is wait-free, and writes and walks are lock-free.
//! Models: `map_writes`, `map_resize`.

mod access;
mod bucket;
mod change;
mod find;
mod iter;
mod walk;
mod write;

pub(crate) use access::{Access, Table};
pub use change::Operation;
pub(crate) use change::{Change, Keyed};
pub(crate) use iter::Iter;
pub(crate) use walk::Walk;
