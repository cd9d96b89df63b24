//! Handing an object over to be dropped later.

use nearside_sync::atomic::Ordering;

use crate::domain::domain;
use crate::garbage::{Garbage, Retired};
use crate::guard::{Guard, ROUTINE_PASS, pin};
use crate::record::Record;

/// Calls `destructor(object)` once every guard that is open now has closed and no `Ref` holds
/// that address. `bytes` is what doing so will free, as far as the caller knows.
///
/// This runs no destructor. Closing the thread's outermost guard may.
///
/// # Safety
/// No guard opened from now on can reach the object, and the call is sound once, on any thread,
/// at any later time. If the same address and destructor are retired several times, as for a
/// reference count, any one of those calls that is still to come keeps the object alive.
#[inline(always)]
pub unsafe fn retire(guard: &Guard, object: *mut (), destructor: unsafe fn(*mut ()), bytes: usize) {
    let record = guard.record();
    // SAFETY: the guard shows that we own the record, and `spill` empties the ring (Q1).
    if unsafe { record.ring.push(Retired { object, destructor }) } {
        spill(record);
    }
    if record.pace.count(bytes) {
        request(record, ROUTINE_PASS);
    }
}

#[cold]
fn spill(record: &Record) {
    record.at_work(|| {
        let mut garbage = Garbage::default();
        record.ring.take(&mut garbage);
        record.shelf.put(garbage);
    });
    if record.pace.is_old() {
        request(record, ROUTINE_PASS);
    }
}

/// Asks for a pass when the thread's outermost guard closes.
#[inline]
pub(crate) fn request(record: &Record, pass: usize) {
    record.duties.set(record.duties.get() | pass);
}

/// Drops `value`, on any thread, some time after every guard that is open now has closed.
///
/// Like any write, this may run other deferred destructors.
///
/// ```
/// use std::sync::Arc;
///
/// let shared = Arc::new(());
/// let guard = nearside_rcu::pin();
/// nearside_rcu::defer_drop(shared.clone());
/// assert_eq!(Arc::strong_count(&shared), 2);
///
/// drop(guard);
/// nearside_rcu::flush()?;
/// assert_eq!(Arc::strong_count(&shared), 1);
/// # Ok::<(), nearside_rcu::FlushError>(())
/// ```
pub fn defer_drop<T: Send + 'static>(value: T) {
    defer_drop_with_size(value, size_of::<T>());
}

/// Like [`defer_drop`], for a value whose drop frees `bytes` of memory. Large values are
/// reclaimed in smaller batches.
pub fn defer_drop_with_size<T: Send + 'static>(value: T, bytes: usize) {
    unsafe fn drop_box<T>(object: *mut ()) {
        // SAFETY: it was boxed below, and is handed back once.
        drop(unsafe { Box::from_raw(object.cast::<T>()) });
    }
    // SAFETY: nobody else has the box, and its contents are `Send + 'static`.
    unsafe {
        retire(
            &pin(),
            Box::into_raw(Box::new(value)).cast(),
            drop_box::<T>,
            bytes,
        )
    };
}

/// How many objects have been retired, by any thread, and not dropped yet.
///
/// It is exact when no other thread is writing or reclaiming. A count that keeps growing means
/// that a guard has been left open, that a [`Reclaimer`](crate::Reclaimer) is falling behind, or
/// that [`flush`](crate::flush) would report an error.
pub fn pending() -> usize {
    let balance = domain().records.iter().fold(0usize, |balance, record| {
        let dropped = record.dropped.load(Ordering::Relaxed);
        balance
            .wrapping_add(record.ring.pushed())
            .wrapping_sub(dropped)
    });
    balance.cast_signed().max(0).cast_unsigned()
}
