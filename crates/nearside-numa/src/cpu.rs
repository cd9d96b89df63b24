//! How many CPUs there are, and which runs the calling thread.

use crate::machine::Machine;
use crate::sys;

/// How many CPUs the process may run on, or the calling thread's synthetic topology has.
///
/// The answer is at least 1, never changes, and does not depend on how any thread is pinned.
#[inline]
pub fn cpu_count() -> usize {
    #[cfg(nearside_lines)]
    if let Some(model) = nearside_sync::lines::observer() {
        return model.cpus();
    }
    Machine::current().cpu_ids.len()
}

/// The position of the calling thread's CPU among those that the process may run on.
///
/// Positions have no gaps, so threads that run at the same time use different entries of a table
/// with [`cpu_count`] entries. It is a hint, and may be out of range: mask it. Where the system
/// cannot tell, each thread keeps a number of its own. Under loom it is 0.
#[inline]
pub fn current_cpu() -> usize {
    #[cfg(nearside_lines)]
    if let Some(model) = nearside_sync::lines::observer() {
        return model.cpu();
    }
    if cfg!(loom) {
        return 0;
    }
    let cpu = sys::current_cpu().unwrap_or(0);
    let found = Machine::real().cpu_ids.binary_search(&cpu);
    found.unwrap_or(cpu as usize)
}
