//! Where a container keeps its garbage, and how that is collected.
//!
//! ```text
//! retire ─► scan at once ───────────────► drop
//!    │           │ held                    ▲
//!    ▼ busy      ▼                         │ the holder lets go
//!  ring ─► scan in a batch ─► held ─► waiting list
//! ```
//!
//! | File | Has |
//! |---|---|
//! | `retired` | One piece of garbage |
//! | `ring`, `bag` | One thread's garbage of one container, which any thread may take |
//! | `overflow` | One thread's hazard slots for one container, beyond those of its record |
//! | `waiting` | Garbage that a scan has found held |
//! | `pile` | Much garbage that has been let go of at once, which collectors share |
//! | `store` | All of these for one container |
//! | `registry` | Every store, for `flush` and `reclaim` |
//! | `scan` | Reading the hazard slots |
//! | `collect` | Dropping what nobody holds |
//! | `batch` | How much garbage may wait, and when to collect it |

mod bag;
mod batch;
mod collect;
mod overflow;
mod pile;
mod registry;
mod retired;
mod ring;
mod scan;
mod store;
mod waiting;

pub(crate) use batch::DEEPEST;
pub(crate) use collect::{Collector, Revisit, Seal};
#[cfg(loom)]
pub(crate) use registry::make_statics;
pub(crate) use registry::{Registered, each_store, visit};
pub use retired::Destructor;
pub use retired::Retired;
pub(crate) use scan::{each_slot, is_held};
pub(crate) use store::Contents;
pub use store::Store;
#[cfg(loom)]
pub use {
    overflow::Overflow, pile::Pile, ring::Ring, waiting::Batch, waiting::Listed, waiting::Waiting,
};
