//! A discrete-event simulation of threads on a cache-coherent machine.

mod allocator;
mod conditions;
mod ledger;
mod machine;
mod run;
mod schedule;
mod tally;

pub use conditions::Conditions;
pub(crate) use conditions::{MOVE_NANOS, PREEMPTED_EVERY_NANOS, PREEMPTED_FOR_NANOS, REMOTE_NANOS};
pub(crate) use run::measure_here;
pub use run::{THREADS, measure};
pub use tally::{HotLine, Measurement};
