//! Which record the current thread owns.
//!
//! A thread takes a record on first use, and an exit hook gives it up. Thread-local destructors that
//! run after the hook still work: they borrow a record for each call, or until their guard closes.
//! The pointers here have no destructors, so they can be read at any time.

use std::cell::Cell;
use std::ops::Deref;
use std::ptr;

use nearside_sync::thread_local;

use super::fork;
use super::record::{EXITING, Record, Records, records};
use crate::grace::Reader;
use crate::lasting::{Keep, is_failed_model};
use crate::slot::Slot;

/// What a thread without a record takes for its first slot. It spares every read a test for null.
#[cfg(not(loom))]
const NO_SLOT: Option<&Slot> = {
    static UNAVAILABLE: Slot = Slot::unavailable();
    Some(&UNAVAILABLE)
};
#[cfg(loom)]
const NO_SLOT: Option<&Slot> = None;

/// No table has an item at this index.
const NO_INDEX: usize = usize::MAX;

thread_local! {
    /// The thread's record, its index and its first slot, from first use until the exit hook.
    static OWNED: Cell<*const Record> = const { Cell::new(ptr::null()) };
    static INDEX: Cell<usize> = const { Cell::new(NO_INDEX) };
    static FIRST_SLOT: Cell<Option<&'static Slot>> = const { Cell::new(NO_SLOT) };
    /// The record that the thread has on loan after the hook.
    static BORROWED: Cell<*const Record> = const { Cell::new(ptr::null()) };
    static IS_EXITING: Cell<bool> = const { Cell::new(false) };
    static HOOK: ExitHook = const { ExitHook(Cell::new(None)) };
}

/// The thread's first slot, if it has one and that is empty.
#[inline(always)]
pub(crate) fn first_slot() -> Option<&'static Slot> {
    let slot = FIRST_SLOT.with(Cell::get);
    // SAFETY: it is `NO_SLOT` or a record's slot, and only loom's `NO_SLOT` is `None`.
    unsafe { std::hint::assert_unchecked(cfg!(loom) || slot.is_some()) };
    slot.filter(|slot| slot.is_empty())
}

/// The index of the record that the thread owns, or else one that no table has.
#[inline(always)]
pub(super) fn owned_index() -> usize {
    INDEX.with(Cell::get)
}

/// The calling thread's record, which it owns at least until this is dropped.
pub(crate) struct Current {
    record: &'static Record,
    is_borrowed: bool,
    stays_on_thread: std::marker::PhantomData<*const ()>,
}

/// The thread's record, between its first use and its exit hook.
#[inline(always)]
fn owned() -> Option<&'static Record> {
    // SAFETY: it is null or a record, and records are never freed.
    unsafe { OWNED.with(Cell::get).as_ref() }
}

#[inline(always)]
pub(crate) fn current() -> Current {
    let (record, is_borrowed) = match owned() {
        Some(record) => (record, false),
        None => attach(),
    };
    Current {
        record,
        is_borrowed,
        stays_on_thread: std::marker::PhantomData,
    }
}

impl Current {
    /// Keeps the record even past the thread's exit hook, for something that may be stored anywhere.
    #[inline]
    pub(crate) fn lasting(mut self) -> Self {
        if !std::mem::replace(&mut self.is_borrowed, true) {
            self.borrowers.set(self.borrowers.get() + 1);
        }
        self
    }

    /// The record, for a guard. While that is open, the thread goes on owning it.
    #[inline(always)]
    pub(crate) fn record(&self) -> &'static Record {
        self.record
    }
}

impl Deref for Current {
    type Target = Record;

    #[inline(always)]
    fn deref(&self) -> &Record {
        self.record
    }
}

impl Drop for Current {
    #[inline(always)]
    fn drop(&mut self) {
        if self.is_borrowed {
            end_loan(self.record);
        }
    }
}

extern "C" fn after_fork() {
    // At most one of the two is not null.
    fork::forget_other_threads(OWNED.with(Cell::get).max(BORROWED.with(Cell::get)));
}

/// Finds the thread a record, and tells whether that is only on loan.
#[cold]
fn attach() -> (&'static Record, bool) {
    // SAFETY: it is null or a record, and records are never freed.
    if let Some(record) = unsafe { BORROWED.with(Cell::get).as_ref() } {
        record.borrowers.set(record.borrowers.get() + 1);
        return (record, true);
    }
    let record = records().own();
    if !OWNED.with(Cell::get).is_null() || !BORROWED.with(Cell::get).is_null() {
        // The global allocator has used the library meanwhile.
        records().disown(record);
        return owned().map_or_else(attach, |record| (record, false));
    }
    // What follows may allocate too, and then borrows this record.
    BORROWED.with(|borrowed| borrowed.set(record));
    record.borrowers.set(1);
    record.duties.set(EXITING);
    fork::watch(after_fork);
    let is_hooked = !IS_EXITING.with(Cell::get)
        && Reader::thread_starts()
        && (HOOK.try_with(|hook| hook.0.set(Some((record, records().keep()))))).is_ok();
    if is_hooked {
        BORROWED.with(|borrowed| borrowed.set(ptr::null()));
        record.borrowers.set(0);
        record.duties.set(record.duties.get() & !EXITING);
        OWNED.with(|owned| owned.set(record));
        INDEX.with(|index| index.set(record.index));
        FIRST_SLOT.with(|slot| slot.set(Some(&record.slots[0])));
    } else {
        IS_EXITING.with(|is_exiting| is_exiting.set(true));
    }
    (record, !is_hooked)
}

#[cold]
fn end_loan(record: &Record) {
    record.borrowers.set(record.borrowers.get() - 1);
    if record.duties.get() & EXITING != 0 {
        give_up_unless_used(record, records());
    }
}

fn give_up_unless_used(record: &Record, records: &Records) {
    if record.borrowers.get() == 0 && !record.reader.is_inside() {
        // Under loom the thread's locals are gone already.
        _ = BORROWED.try_with(|borrowed| borrowed.set(ptr::null()));
        records.disown(record);
    }
}

struct ExitHook(Cell<Option<(&'static Record, Keep<Records>)>>);

impl Drop for ExitHook {
    fn drop(&mut self) {
        let Some((record, _records)) = self.0.take().filter(|_| !is_failed_model()) else {
            return;
        };
        _ = OWNED.try_with(|owned| owned.set(ptr::null()));
        _ = INDEX.try_with(|index| index.set(NO_INDEX));
        _ = FIRST_SLOT.try_with(|slot| slot.set(NO_SLOT));
        _ = BORROWED.try_with(|borrowed| borrowed.set(record));
        _ = IS_EXITING.try_with(|is_exiting| is_exiting.set(true));
        record.reader.thread_exits();
        // A guard in another thread-local may still be open. Closing it then does the rest.
        record.duties.set(record.duties.get() | EXITING);
        #[cfg(loom)]
        give_up_unless_used(record, &_records);
        #[cfg(not(loom))]
        give_up_unless_used(record, records());
    }
}
