//! `Ref`: a reference that keeps one object from being dropped.

use std::fmt;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::NonNull;

use nearside_sync::atomic::{AtomicPtr, Ordering};

use crate::guard::{Guard, pin};
use crate::hazard::Slot;
use crate::{barrier, local};

/// A reference to a value in a nearside structure that stays valid when the value is replaced or
/// removed.
///
/// It keeps that one value alive and delays nothing else, so it may be held across I/O or an
/// `.await`, and sent to other threads. It blocks no writer. Making and dropping one takes no
/// atomic read-modify-write; cloning does. Dropping it never runs the value's destructor: that is
/// left to the next writer or [`flush`](crate::flush). A `Ref` that is forgotten leaks its value,
/// and may leak a later one that gets the same address.
///
/// It borrows the structure and, like `&T`, crosses threads only if `T` is `Sync`.
///
/// ```
/// let name = nearside_rcu::Rcu::new(String::from("old"));
/// let held = name.load();
/// name.store(String::from("new"));
/// std::thread::scope(|scope| {
///     scope.spawn(move || assert_eq!(*held, "old"));
/// });
/// ```
pub struct Ref<'a, T: ?Sized> {
    /// Valid for as long as `slot` is held and the container is borrowed.
    value: NonNull<T>,
    slot: &'static Slot,
    container: PhantomData<&'a T>,
}

// SAFETY: a `Ref` lends only `&T` and never drops the value, and any thread may release a slot.
unsafe impl<T: ?Sized + Sync> Send for Ref<'_, T> {}
// SAFETY: as above; sharing a slot is atomic.
unsafe impl<T: ?Sized + Sync> Sync for Ref<'_, T> {}

/// Makes a [`Ref`] to an object that `guard` protects.
///
/// # Safety
/// `object` was reachable at some time since `guard` was opened. During `'a` it is not changed
/// through anything but shared references, and is freed only by retiring that same address.
#[inline(always)]
pub unsafe fn hold<'a, T>(guard: &Guard, object: NonNull<T>) -> Ref<'a, T> {
    // SAFETY: the guard shows that we own the record.
    let slot = unsafe { guard.record().slots.fill(object.addr().get()) };
    Ref {
        value: object,
        slot,
        container: PhantomData,
    }
}

/// Makes a [`Ref`] to what `source` points to. Wait-free.
///
/// # Safety
/// `source` is never null and is stored with Release. Its objects are not changed through
/// anything but shared references, and while it is borrowed are freed only by retiring them.
#[inline(always)]
pub(crate) unsafe fn hold_current<T>(source: &AtomicPtr<T>) -> Ref<'_, T> {
    // Without a guard there is less to do, and no writer's garbage is delayed.
    if let Some(record) = local::fast()
        && let Some(slot) = record.slots.first_if_empty()
    {
        let seen = source.load(Ordering::Relaxed).addr();
        slot.fill(seen);
        barrier::light();
        // ORDERING: Acquire pairs with the Release that stored the pointer.
        let current = source.load(Ordering::Acquire);
        if current.addr() == seen {
            // SAFETY: it is not null. It was still linked after the fence, so the scan that
            // follows its retirement sees the slot.
            let value = unsafe { NonNull::new_unchecked(current) };
            return Ref {
                value,
                slot,
                container: PhantomData,
            };
        }
        slot.release();
    }
    // SAFETY: the caller's promise.
    unsafe { hold_current_in_guard(source) }
}

/// # Safety
/// As for [`hold_current`].
#[cold]
unsafe fn hold_current_in_guard<T>(source: &AtomicPtr<T>) -> Ref<'_, T> {
    let guard = pin();
    // ORDERING: Acquire pairs with the Release that stored the pointer.
    let current = source.load(Ordering::Acquire);
    // SAFETY: it is not null and was loaded inside the guard; the rest is the caller's promise.
    unsafe { hold(&guard, NonNull::new_unchecked(current)) }
}

impl<'a, T: ?Sized> Ref<'a, T> {
    /// Narrows the reference to a part of the value. The whole value stays alive.
    ///
    /// ```
    /// use nearside_rcu::{Rcu, Ref};
    ///
    /// let server = Rcu::new((String::from("db1"), 5432));
    /// let host: Ref<'_, str> = Ref::map(server.load(), |server| server.0.as_str());
    /// assert_eq!(&*host, "db1");
    /// ```
    #[inline(always)]
    pub fn map<U: ?Sized>(this: Self, part: impl FnOnce(&T) -> &U) -> Ref<'a, U> {
        let value = NonNull::from(part(&this));
        this.redirect(value)
    }

    /// Like [`map`](Self::map), for a part that may be missing.
    ///
    /// # Errors
    ///
    /// Gives the reference back if `part` returns `None`.
    #[inline(always)]
    pub fn filter_map<U: ?Sized>(
        this: Self,
        part: impl FnOnce(&T) -> Option<&U>,
    ) -> Result<Ref<'a, U>, Self> {
        match part(&this).map(NonNull::from) {
            Some(value) => Ok(this.redirect(value)),
            None => Err(this),
        }
    }

    /// Moves the slot to a reference to `value`, which was borrowed from this one.
    #[inline(always)]
    fn redirect<U: ?Sized>(self, value: NonNull<U>) -> Ref<'a, U> {
        Ref {
            value,
            slot: ManuallyDrop::new(self).slot,
            container: PhantomData,
        }
    }

    /// The pointer that this was made from, with its provenance.
    pub(crate) fn as_ptr(this: &Self) -> *mut T {
        this.value.as_ptr()
    }
}

impl<T: ?Sized> Deref for Ref<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: we hold the slot and borrow the container.
        unsafe { self.value.as_ref() }
    }
}

impl<T: ?Sized> Clone for Ref<'_, T> {
    #[inline]
    fn clone(&self) -> Self {
        // Filling a second slot could race with a scan (H2).
        self.slot.share();
        Self { ..*self }
    }
}

impl<T: ?Sized> Drop for Ref<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.slot.release();
    }
}

impl<T: ?Sized + PartialEq> PartialEq for Ref<'_, T> {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl<T: ?Sized + Eq> Eq for Ref<'_, T> {}

impl<T: ?Sized + fmt::Debug> fmt::Debug for Ref<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl<T: ?Sized + fmt::Display> fmt::Display for Ref<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}
