//! `Ref`: a reference that keeps one object from being dropped.

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::ops::Deref;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::ptr::NonNull;

use crate::claim::Claim;

/// A reference to a value in a nearside structure that stays valid when the value is replaced or
/// removed.
///
/// It keeps that one value alive and delays nothing else, so it may be held across I/O or an
/// `.await`, and sent to other threads. It blocks no writer. The last `Ref` to a value that has left its
/// container drops that value, and dropping any `Ref` may run destructors of the same container. A `Ref`
/// that is forgotten may leak its value.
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
    /// Valid for as long as the claim is held.
    value: NonNull<T>,
    claim: Claim<'a>,
    lends: PhantomData<&'a T>,
}

// SAFETY: a `Ref` lends only `&T`. Its drop may run the container's destructors, but a container
// retires only what may be dropped on any thread.
unsafe impl<T: ?Sized + Sync> Send for Ref<'_, T> {}
// SAFETY: as above.
unsafe impl<T: ?Sized + Sync> Sync for Ref<'_, T> {}

impl<T: ?Sized + RefUnwindSafe> UnwindSafe for Ref<'_, T> {}
impl<T: ?Sized + RefUnwindSafe> RefUnwindSafe for Ref<'_, T> {}

impl<'a, T: ?Sized> Ref<'a, T> {
    /// # Safety
    /// `value` stays valid, and unchanged but through shared references, while `claim` or a clone lives.
    #[inline(always)]
    pub(crate) unsafe fn new(value: NonNull<T>, claim: Claim<'a>) -> Self {
        let lends = PhantomData;
        Self {
            value,
            claim,
            lends,
        }
    }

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

    /// Moves the claim to a reference to `value`, which was borrowed from this one.
    #[inline(always)]
    fn redirect<U: ?Sized>(self, value: NonNull<U>) -> Ref<'a, U> {
        // SAFETY: what was borrowed from the value lives as long as that.
        unsafe { Ref::new(value, self.claim) }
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
        // SAFETY: we hold the claim, which borrows the container.
        unsafe { self.value.as_ref() }
    }
}

impl<T: ?Sized> Clone for Ref<'_, T> {
    #[inline]
    fn clone(&self) -> Self {
        // SAFETY: the clone of a claim protects the same value.
        unsafe { Self::new(self.value, self.claim.clone()) }
    }
}

impl<T: ?Sized> Borrow<T> for Ref<'_, T> {
    fn borrow(&self) -> &T {
        self
    }
}

impl<T: ?Sized + Hash> Hash for Ref<'_, T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

impl<T: ?Sized + PartialOrd> PartialOrd for Ref<'_, T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (**self).partial_cmp(other)
    }
}

impl<T: ?Sized + Ord> Ord for Ref<'_, T> {
    fn cmp(&self, other: &Self) -> Ordering {
        (**self).cmp(other)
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
