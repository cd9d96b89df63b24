//! The child of a `fork`, in which every thread but one has stopped for good.
//!
//! The engine takes no lock, so all that the child must do is stop waiting for those threads.

use std::ptr;

use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::unmodelled::AtomicU32;

use super::record::{Record, records};
use crate::slot::Kind;

static FORKS: AtomicU32 = AtomicU32::new(0);

/// A number that changes in the child of each `fork`, once a thread has had a record.
#[inline]
pub(crate) fn forks() -> u32 {
    FORKS.load(Relaxed)
}

/// Has `handler` run in each child. Threads that race may each register it, which does no harm.
pub(super) fn watch(handler: extern "C" fn()) {
    #[cfg(all(unix, not(loom)))]
    {
        use nearside_sync::unmodelled::AtomicBool;

        static IS_WATCHING: AtomicBool = AtomicBool::new(false);
        if !IS_WATCHING.load(Relaxed) {
            // SAFETY: the handler neither locks nor allocates, so a child may run it.
            let error = unsafe { libc::pthread_atfork(None, None, Some(handler)) };
            IS_WATCHING.store(error == 0, Relaxed);
        }
    }
    _ = handler;
}

/// Closes the guards and views of all threads but the owner of `survivor`. Their `Ref`s stay, since
/// the survivor may have been sent some. Their records are never used again.
pub(super) fn forget_other_threads(survivor: *const Record) {
    FORKS.fetch_add(1, Relaxed);
    records().each_owned(|record| {
        if !ptr::eq(record, survivor) {
            record.set_lost();
            record.reader.forget();
            for slot in &record.slots {
                if matches!(Kind::of(slot.value()), Some((Kind::Local, _))) {
                    slot.empty();
                }
            }
        }
    });
}
