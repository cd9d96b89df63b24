//! The process-wide guard, and what happens when a thread's outermost one closes.
//!
//! All that is unusual about closing a guard is folded into the record's `duties` word, so the usual
//! case is one test and one store.
//!
//! Models: `rcu_engine::guards`.

use std::fmt;
use std::marker::PhantomData;

use nearside_sync::atomic::Ordering::Relaxed;

use crate::garbage::{Collector, Revisit, visit};
use crate::lasting::is_failed_model;
use crate::periods;
use crate::threads::{EXITING, Record, current};

/// In `duties`: more than one container has lent the guard a value.
const MANY_LENDERS: usize = 2;
/// The remaining bits count the guards that are open besides the first.
const NESTED: usize = 4;

/// A short section in which no value from [`Rcu::get`] or for [`defer_drop`] is dropped.
///
/// While it is open, [`flush`] waits, and so do the old values of every `Rcu` that is read with `get`.
/// Maps and caches take no notice of it. To keep one value for long, use a [`Ref`]. Closing a guard may
/// drop old values of the `Rcu`s that were read under it.
///
/// A guard stays on its thread: it is neither `Send` nor `Sync`.
///
/// [`Rcu::get`]: crate::Rcu::get
/// [`defer_drop`]: crate::defer_drop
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
/// Opening and closing are wait-free, and write only a cache line of this thread's.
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
    let thread = current();
    let duties = thread.duties.get();
    if thread.reader.is_inside() {
        let duties = duties.checked_add(NESTED);
        (thread.duties).set(duties.expect("too many guards are open on this thread"));
    } else {
        periods::enter(&thread, duties & EXITING != 0);
    }
    Guard {
        record: thread.record(),
        stays_on_thread: PhantomData,
    }
}

impl Guard {
    #[inline]
    pub(crate) fn record(&self) -> &'static Record {
        self.record
    }
}

/// Has the open guard of the thread that owns `record` come back to the store with this id as it closes,
/// if garbage is waiting by then.
#[inline]
pub(crate) fn note_lender(record: &Record, id: u64) {
    let last = record.last_lender.replace(id);
    if last != 0 && last != id {
        note_earlier_lender(record, last);
    }
}

#[cold]
fn note_earlier_lender(record: &Record, id: u64) {
    record.duties.set(record.duties.get() | MANY_LENDERS);
    let mut lenders = record.lenders.take();
    if lenders.len() == lenders.capacity() {
        lenders.sort_unstable();
        lenders.dedup();
        lenders.reserve(lenders.len().max(16));
    }
    lenders.push(id);
    record.lenders.set(lenders);
}

impl Drop for Guard {
    #[inline(always)]
    fn drop(&mut self) {
        let record = self.record;
        if is_failed_model() {
        } else if record.duties.get() != 0 {
            leave_slowly(record);
        } else if let Some(lender) = leave(record) {
            revisit(&[lender]);
        }
    }
}

/// Closes the outermost guard. If garbage may be waiting for that, returns the guard's last lender.
#[inline(always)]
fn leave(record: &Record) -> Option<u64> {
    record.reader.leave();
    let lender = Some(record.last_lender.replace(0)).filter(|&id| id != 0)?;
    periods::reader_fence();
    let is_awaited = record.is_awaited.load(Relaxed);
    if is_awaited {
        record.is_awaited.store(false, Relaxed);
    }
    is_awaited.then_some(lender)
}

#[cold]
fn leave_slowly(record: &Record) {
    let duties = record.duties.get();
    if duties >= NESTED {
        return record.duties.set(duties - NESTED);
    }
    record.duties.set(duties & EXITING);
    // If the thread is exiting, this keeps the record until we are done, and then gives it up.
    let _thread = current();
    let mut lenders = record.lenders.take();
    if let Some(last) = leave(record) {
        lenders.push(last);
        lenders.sort_unstable();
        lenders.dedup();
        revisit(&lenders);
    }
    lenders.clear();
    lenders.append(&mut record.lenders.take());
    record.lenders.set(lenders);
}

#[cold]
fn revisit(lenders: &[u64]) {
    let thread = current();
    let revisit =
        |collector: &Collector<'_>| collector.after_release(|it| it.revisit(Revisit::Assured));
    for &id in lenders {
        visit(id, |store| {
            Collector::new(store, None, &thread).work(revisit)
        });
    }
}

impl fmt::Debug for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Guard").finish_non_exhaustive()
    }
}
