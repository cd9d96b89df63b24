//! Grace periods made of plain stores, and [`Rcu<T>`], a value that is published whole.
//!
//! ```
//! use nearside_rcu::Rcu;
//!
//! let routes = Rcu::new(vec!["a"]);
//! let before = routes.load();
//! routes.update(|old| [old.as_slice(), &["b"]].concat());
//!
//! assert_eq!(*before, ["a"]);
//! assert_eq!(*routes.load(), ["a", "b"]);
//! ```
//!
//! # Two kinds of protection
//!
//! A [`Guard`] protects everything that is read while it is open, and so delays all reclaiming
//! in the process: keep it for a short section. A [`Ref`] protects one object, and may be held
//! across I/O or an `.await`. Neither writes memory that another core uses.
//!
//! # Where destructors run
//!
//! An object that is replaced or removed is *retired*, and dropped once no reader can reach it.
//! By default the threads that retire objects also drop them, in batches, so **a write to any
//! nearside structure may run the destructors of unrelated values**, other threads' included.
//! That happens when the writer's outermost guard closes. A thread that only reads runs none.
//!
//! Do not write while holding a lock that such a destructor takes, or else give all destructors
//! to one thread with a [`Reclaimer`]. A panic in a deferred destructor is reported by the panic
//! hook and goes no further.

#[cfg(all(feature = "arc-swap", not(loom)))]
mod access;
mod barrier;
#[cfg(doctest)]
mod compile_fail;
mod contain;
mod domain;
mod flush;
mod garbage;
mod grace;
mod guard;
mod hazard;
mod local;
mod pace;
mod pass;
mod projection;
#[cfg(loom)]
mod quarantine;
mod rcu;
mod reclaimer;
mod record;
mod reference;
mod replicated;
mod retire;

pub use barrier::{UseFencesError, use_fences, uses_membarrier};
pub use flush::{FlushError, flush, flush_timeout};
pub use guard::{Guard, pin};
pub use nearside_numa::{Binding, Homes, Placement, PlacementError};
pub use projection::Projection;
#[cfg(loom)]
pub use quarantine::Quarantine;
pub use rcu::Rcu;
pub use reclaimer::{Reclaimer, reclaim};
pub use reference::Ref;
pub use replicated::ReplicatedRcu;
pub use retire::{defer_drop, defer_drop_with_size, pending};

/// What the other nearside crates build on. It is not part of the stable API.
#[doc(hidden)]
pub mod raw {
    pub use crate::barrier::Barrier;
    pub use crate::contain::contain;
    pub use crate::guard::index;
    pub use crate::reference::hold;
    pub use crate::retire::retire;
}
