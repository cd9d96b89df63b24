//! What the engine keeps for each thread.

mod current;
mod fork;
mod per_thread;
mod record;

pub(crate) use current::{Current, current, first_slot};
pub(crate) use fork::forks;
pub use per_thread::PerThread;
pub(crate) use record::{EXITING, Record, Records, records, this_copy};
