//! Guards, and what happens when the outermost one closes.
//!
//! All that is unusual about closing a guard is folded into the record's `duties` word, so the
//! usual case is one test and one store.

use std::fmt;
use std::marker::PhantomData;

use crate::domain::domain;
use crate::grace::Entry;
use crate::local;
use crate::pass::{self, Pass};
use crate::record::Record;

/// Enough has been retired for a routine pass.
pub(crate) const ROUTINE_PASS: usize = 1;
/// Something was retired that should be dropped at once.
pub(crate) const PROMPT_PASS: usize = 2;
/// The thread is exiting and must give up its record.
pub(crate) const DISOWN: usize = 4;
/// The remaining bits count the guards that are open besides the first.
const NESTED: usize = 8;

/// A short section in which nothing that this thread reads from a nearside structure is dropped.
///
/// While it is open, nothing that any thread retires can be reclaimed, and [`flush`] waits. To
/// keep one value for long, use a [`Ref`]. A guard that is forgotten stops reclaiming for good.
///
/// A guard stays on its thread: it is neither `Send` nor `Sync`.
///
/// [`flush`]: crate::flush
/// [`Ref`]: crate::Ref
#[must_use = "a guard protects nothing once it is dropped"]
pub struct Guard {
    /// This thread owns it for as long as the guard lives.
    record: &'static Record,
    stays_on_thread: PhantomData<*const ()>,
}

/// Opens a [`Guard`]. Guards nest, and may be dropped in any order.
///
/// Opening and closing are wait-free: one plain store each, to a cache line of this thread's.
///
/// ```
/// let limit = nearside_rcu::Rcu::new(100);
/// let guard = nearside_rcu::pin();
/// let seen = limit.get(&guard);
/// limit.store(200);
/// assert_eq!((*seen, *limit.get(&guard)), (100, 200));
/// ```
#[inline(always)]
pub fn pin() -> Guard {
    let record = match local::fast() {
        Some(record) if !record.reader.is_inside() => {
            record.reader.enter(&domain().periods, Entry::Light);
            record
        }
        _ => enter_slowly(),
    };
    Guard {
        record,
        stays_on_thread: PhantomData,
    }
}

#[cold]
fn enter_slowly() -> &'static Record {
    let record = local::record();
    if record.reader.is_inside() {
        let duties = record.duties.get().checked_add(NESTED);
        record
            .duties
            .set(duties.expect("too many guards are open on this thread"));
    } else {
        record.reader.enter(&domain().periods, local::entry(record));
    }
    record
}

impl Guard {
    #[inline(always)]
    pub(crate) fn record(&self) -> &'static Record {
        self.record
    }
}

impl Drop for Guard {
    #[inline(always)]
    fn drop(&mut self) {
        if self.record.duties.get() == 0 {
            self.record.reader.leave();
        } else {
            leave_slowly(self.record);
        }
    }
}

#[cold]
fn leave_slowly(record: &'static Record) {
    let duties = record.duties.get();
    if duties >= NESTED {
        record.duties.set(duties - NESTED);
        return;
    }
    record.reader.leave();
    record.duties.set(duties & DISOWN);
    if duties & PROMPT_PASS != 0 {
        pass::unless_delegated(record, Pass::Prompt);
    } else if duties & ROUTINE_PASS != 0 {
        pass::unless_delegated(record, Pass::Routine);
    }
    settle(record);
}

/// Gives the record up if its thread is exiting and has no more use for it.
pub(crate) fn settle(record: &Record) {
    if record.duties.get() & DISOWN != 0 && !record.reader.is_inside() && !record.reclaiming.get() {
        local::detach(record);
    }
}

/// A small number that no other thread has while `guard` lives. Its next user sees everything
/// that this one wrote, so it can select a counter that is updated with a plain load and store.
#[inline(always)]
pub fn index(guard: &Guard) -> usize {
    guard.record.index
}

impl fmt::Debug for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Guard").finish_non_exhaustive()
    }
}
