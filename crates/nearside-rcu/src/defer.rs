//! Dropping a value of the user's after the guards that are open. All such values share one domain.

use std::ptr::NonNull;

use nearside_sync::global;

use crate::domain::Domain;
use crate::garbage::Contents;
use crate::guard::note_lender;
use crate::lasting::Lasting;
use crate::lender::Lender;
use crate::threads::current;

/// The size of a value that weighs as much as any small one.
const LIGHT: u32 = 32 << 10;

global! { static DEFERRED: Lasting<Lender> = Lasting::new(Lender::of(Domain::new(Contents::Values(LIGHT)))); }

/// Drops `value`, on any thread, once every guard that is open now has closed.
///
/// That is at once if there is none, unless calls come fast. A call may drop values that were deferred
/// earlier, and so may the closing of a guard in which one was made.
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

/// Like [`defer_drop`], for a value whose drop frees `bytes` of memory. Large values are dropped in
/// smaller batches.
pub fn defer_drop_with_size<T: Send + 'static>(value: T, bytes: usize) {
    #[repr(align(4))]
    struct Aligned<T>(T);

    unsafe fn drop_box<T>(object: *mut ()) {
        // SAFETY: it was boxed below, and is handed back once.
        drop(unsafe { Box::from_raw(object.cast::<Aligned<T>>()) });
    }

    let (thread, id) = (current(), DEFERRED.id());
    if thread.reader.is_inside() {
        note_lender(&thread, id);
    }
    let value = NonNull::from(Box::leak(Box::new(Aligned(value))));
    let weight = bytes.div_ceil(LIGHT as usize).max(1);
    // SAFETY: nobody else has the box, and its contents are `Send + 'static`.
    unsafe { DEFERRED.retire(value.cast(), drop_box::<T>, weight) };
}

#[cfg(loom)]
pub(crate) fn make_statics() {
    _ = &*DEFERRED;
}
