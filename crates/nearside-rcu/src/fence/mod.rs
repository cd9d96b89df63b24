//! Who pays for the fence between a reader's announcement and a writer's scan.
//!
//! A reader stores what it uses and then loads the source again; a writer unlinks and then loads the
//! slots. One of them must see the other, which takes a full fence on both sides. With an
//! *asymmetric fence* the reader's is free: the writer runs a *barrier*, Linux's `membarrier`, which
//! makes every core that runs one of our threads execute a fence.
//!
//! | File | Decides |
//! |---|---|
//! | `bias` | Whether one container's readers rely on barriers |
//! | `barrier` | How many barriers the process can afford, and when no container may rely on them |
//! | `membarrier` | Whether the system call can be used at all |

mod barrier;
mod bias;
mod membarrier;

#[cfg(loom)]
pub use barrier::generation;
#[cfg(loom)]
pub(crate) use barrier::make_statics;
pub use barrier::{Ticket, UseFencesError, for_any_container, use_fences};
pub use bias::Bias;
pub(crate) use membarrier::light;
pub use membarrier::uses_membarrier;
