//! Which record the current thread owns.
//!
//! A thread takes a record on first use, and an exit hook gives it up. Thread-local destructors
//! that run after the hook still work: they borrow a record until their outermost guard closes.
//! The two pointers here have no destructors, so they can be read at any time.

use std::cell::Cell;
use std::ptr;

use nearside_sync::thread_local;

use crate::barrier;
use crate::domain::{KeepAlive, domain};
use crate::grace::{Entry, Reader};
use crate::guard::{DISOWN, settle};
use crate::record::Record;

thread_local! {
    /// The thread's record, or null.
    static OWNED: Cell<*const Record> = const { Cell::new(ptr::null()) };
    /// The same, but null unless guards may use the light fence. One test then covers both.
    static FAST: Cell<*const Record> = const { Cell::new(ptr::null()) };
    static EXITING: Cell<bool> = const { Cell::new(false) };
    static HOOK: ExitHook = const { ExitHook(Cell::new(None)) };
}

/// The thread's record, if it has one and its guards may use the light fence.
#[inline(always)]
pub(crate) fn fast() -> Option<&'static Record> {
    // SAFETY: it is null or a record, and those are never freed (R2).
    unsafe { FAST.with(Cell::get).as_ref() }
}

/// The thread's record, which it takes now if need be. Unless the caller opens a guard, it must
/// call `settle` when it is done.
pub(crate) fn record() -> &'static Record {
    // SAFETY: it is null or a record, and those are never freed (R2).
    unsafe { OWNED.with(Cell::get).as_ref() }.unwrap_or_else(attach)
}

/// How the thread that owns `record` opens a guard.
pub(crate) fn entry(record: &Record) -> Entry {
    if record.duties.get() & DISOWN != 0 {
        Entry::Exiting
    } else if fast().is_some() {
        Entry::Light
    } else {
        Entry::Fenced
    }
}

#[cold]
fn attach() -> &'static Record {
    let light = barrier::light_suffices();
    let record = domain().records.own();
    OWNED.with(|owned| owned.set(record));
    let hooked = !EXITING.with(Cell::get) && Reader::thread_starts() && {
        HOOK.try_with(|hook| hook.0.set(Some((record, KeepAlive::new()))))
            .is_ok()
    };
    if !hooked {
        EXITING.with(|exiting| exiting.set(true));
        record.duties.set(DISOWN);
    } else if light {
        FAST.with(|fast| fast.set(record));
    }
    record
}

/// Gives up the thread's record, which has no guard open.
pub(crate) fn detach(record: &Record) {
    // Under loom the locals are gone already.
    _ = OWNED.try_with(|owned| owned.set(ptr::null()));
    record.duties.set(0);
    record.disown();
}

struct ExitHook(Cell<Option<(&'static Record, KeepAlive)>>);

impl Drop for ExitHook {
    fn drop(&mut self) {
        let Some((record, _domain)) = self.0.take() else {
            return;
        };
        if cfg!(loom) && std::thread::panicking() {
            // A failed model drops its threads when its atomics can no longer be used.
            return;
        }
        _ = FAST.try_with(|fast| fast.set(ptr::null()));
        _ = EXITING.try_with(|exiting| exiting.set(true));
        record.reader.thread_exits();
        // A guard in another thread-local may still be open. Closing it then does the rest.
        record.duties.set(record.duties.get() | DISOWN);
        settle(record);
    }
}
