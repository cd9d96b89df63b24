//! Reclaiming on request, and on a thread of the program's choosing.

use nearside_sync::atomic::Ordering;

use crate::domain::domain;
use crate::guard::settle;
use crate::local;
use crate::pass::{self, Pass};

/// Drops what is ready, whichever thread retired it, without waiting for anyone.
///
/// Writers do this by themselves from time to time; a call is worth its few microseconds when a
/// program has gone quiet. It does nothing while a [`Reclaimer`] exists, or inside a deferred
/// destructor.
pub fn reclaim() {
    let record = local::record();
    pass::unless_delegated(record, Pass::Full);
    settle(record);
}

/// Takes the job of running deferred destructors away from writers, for as long as it lives.
///
/// Garbage then waits for [`Reclaimer::reclaim`] or for a [`flush`](crate::flush). Nothing slows
/// the writers down if those fall behind; [`pending`](crate::pending) shows it. Several
/// reclaimers may share the work.
///
/// ```
/// use std::sync::mpsc::{RecvTimeoutError, channel};
/// use std::time::Duration;
///
/// let reclaimer = nearside_rcu::Reclaimer::new();
/// let (stop, stopped) = channel::<()>();
/// let thread = std::thread::spawn(move || {
///     while stopped.recv_timeout(Duration::from_millis(5)) == Err(RecvTimeoutError::Timeout) {
///         reclaimer.reclaim();
///     }
/// });
///
/// // Writes run no deferred destructor here.
///
/// drop(stop);
/// thread.join().unwrap();
/// ```
#[derive(Debug)]
#[must_use = "writers go back to reclaiming when this is dropped"]
pub struct Reclaimer(());

impl Reclaimer {
    /// Stops writers from reclaiming. One that has already begun finishes its batch.
    #[expect(clippy::new_without_default, reason = "it changes the whole process")]
    pub fn new() -> Self {
        domain().reclaimers.fetch_add(1, Ordering::Relaxed);
        Self(())
    }

    /// Drops what is ready, on this thread and without waiting. Returns how many objects it
    /// dropped. With no garbage it makes no system call.
    pub fn reclaim(&self) -> usize {
        let record = local::record();
        let dropped = pass::run(record, Pass::Full);
        settle(record);
        dropped
    }
}

impl Drop for Reclaimer {
    fn drop(&mut self) {
        domain().reclaimers.fetch_sub(1, Ordering::Relaxed);
    }
}
