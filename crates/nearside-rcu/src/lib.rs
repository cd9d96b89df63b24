#![doc = include_str!("../README.md")]
// Models are given private parts.
#![cfg_attr(
    loom,
    allow(
        missing_docs,
        missing_debug_implementations,
        clippy::new_without_default,
        clippy::len_without_is_empty
    )
)]

// # The source, from the bottom up
//
// Readers protect what they use with hazard pointers, and users' views with epochs. Each container is a
// `Domain`: it owns its garbage, and decides who pays for the fence.
//
// | Module | Has |
// |---|---|
// | `slot` | The hazard slot, and what its words mean |
// | `threads` | A record for each thread, with six slots; values by thread; `fork` |
// | `fence` | Asymmetric fences: each container's revocable bias, and the process's budget of barriers |
// | `grace`, `periods` | Grace periods of the process-wide guard |
// | `garbage` | A container's rings and waiting list; scans, collection and batching |
// | `domain`, `pause` | Retiring |
// | `claim`, `hazard`, `view`, `reference` | Reading, and the release that may finish a drop |
// | `guard`, `lender`, `defer` | `pin`, and what can be lent under it |
// | `reclaimer`, `flush` | Collecting everywhere |
// | `rcu`, `replicated` | The published values |

#[cfg(all(feature = "arc-swap", not(loom)))]
mod access;
mod claim;
mod collections;
#[cfg(doctest)]
mod compile_fail;
mod defer;
mod delegation;
mod domain;
mod fence;
mod flush;
mod garbage;
mod grace;
mod guard;
mod hazard;
mod lasting;
mod lender;
#[cfg(loom)]
mod model;
mod pace;
mod pause;
mod periods;
mod projection;
#[cfg(loom)]
mod quarantine;
mod rcu;
mod reclaimer;
mod reference;
mod replicated;
#[cfg(feature = "serde")]
mod serial;
mod slot;
mod threads;
mod view;

pub use defer::{defer_drop, defer_drop_with_size};
pub use fence::{UseFencesError, use_fences, uses_membarrier};
pub use flush::{FlushError, flush, flush_timeout};
pub use guard::{Guard, pin};
pub use nearside_numa::{Binding, Homes, Placement, PlacementError};
pub use projection::Projection;
#[cfg(loom)]
pub use quarantine::Quarantine;
pub use rcu::Rcu;
pub use reclaimer::{Reclaimer, pending, reclaim};
pub use reference::Ref;
pub use replicated::ReplicatedRcu;

/// What the other nearside crates build on. It is not part of the stable API.
#[doc(hidden)]
pub mod raw {
    pub use crate::domain::Domain;
    pub use crate::garbage::Destructor;
    pub use crate::hazard::{ATTEMPTS, Hazard};
    pub use crate::pause::Pause;
    pub use crate::threads::PerThread;
    pub use crate::view::{Announcement, OwnedView, View};

    /// What loom models need besides.
    #[cfg(loom)]
    pub mod model {
        pub use crate::collections::IndexSet;
        pub use crate::fence::{Bias, Ticket, for_any_container, generation};
        pub use crate::garbage::{Batch, Listed, Overflow, Pile, Retired, Ring, Store, Waiting};
        pub use crate::grace::{Periods, Reader, seize};
        pub use crate::model::{Budget, batch, set_budget, start_biased};
        pub use crate::slot::Slot;

        /// Makes the engine's statics. Loom orders all that a thread has done before it makes one with
        /// every later use of it, so one that is made during a race would hide a missing Release.
        pub fn make_statics() {
            _ = (crate::threads::records(), crate::delegation::is_delegated());
            crate::fence::make_statics();
            crate::garbage::make_statics();
            crate::periods::make_statics();
            crate::defer::make_statics();
        }

        pub fn bias_of(domain: &super::Domain) -> &Bias {
            &domain.bias
        }

        pub fn store_of(domain: &super::Domain) -> &Store {
            domain.store()
        }

        /// Makes the process-wide guards rely on the stand-in for `membarrier`.
        pub fn bias_guards() {
            crate::periods::bias().grant();
        }
    }
}
