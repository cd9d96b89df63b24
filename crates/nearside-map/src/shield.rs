//! The two ways to keep shards and entries allocated while they are in use.
//!
//! The maps' own calls use a hazard pointer (Michael, 2004), so that a thread that stops holds back
//! one shard and one entry. Calls under a user's guard need nothing more. The table's algorithms
//! are written once, over either.

use std::ops::Deref;
use std::ptr::NonNull;

use nearside_rcu::Ref;
use nearside_rcu::raw::{Destructor, Domain, Hazard};

/// An inlined fast path gives up on a protection that needs a fence, and starts again out of line. A
/// call that came back to it would cost it its registers.
pub(crate) const QUICKLY: bool = true;
pub(crate) const SURELY: bool = false;

/// Protects one table and one value of a domain at a time.
pub(crate) trait Shield<'a>: Sized {
    /// Whether an object is safe only once it has been found again, after it was protected.
    const VALIDATES: bool;

    /// How an entry is handed to the user.
    type Held<T: 'a>: Deref<Target = T>;

    /// # Safety
    /// For [`Viewed`], a view of `domain` is open for `'a`.
    unsafe fn open(domain: &'a Domain) -> Self;

    /// Like [`open`](Self::open), unless that would take a call.
    ///
    /// # Safety
    /// The same.
    unsafe fn open_quickly(domain: &'a Domain) -> Option<Self>;

    /// Tells whether it is protected, which it always is unless `MAY_GIVE_UP`.
    fn protect_table<const MAY_GIVE_UP: bool>(&mut self, table: *const ()) -> bool;

    /// Tells whether it is protected, which it always is unless `MAY_GIVE_UP`.
    fn protect<const MAY_GIVE_UP: bool>(&mut self, value: *const ()) -> bool;

    /// # Safety
    /// `value` is the one that is protected, and has been validated.
    unsafe fn keep<T: 'a>(self, value: NonNull<T>) -> Self::Held<T>;

    /// Like [`keep`](Self::keep), and has the value retired.
    ///
    /// # Safety
    /// Also, the caller has unlinked it, and `destructor` may drop it on any thread.
    unsafe fn keep_and_retire<T: 'a>(self, value: NonNull<T>, drop: Destructor) -> Self::Held<T>;

    /// # Safety
    /// As for [`open`](Self::open), and `value` cannot be freed during the call.
    unsafe fn hold<T: 'a>(domain: &'a Domain, value: NonNull<T>) -> Self::Held<T>;
}

impl<'a> Shield<'a> for Hazard<'a> {
    const VALIDATES: bool = true;

    type Held<T: 'a> = Ref<'a, T>;

    #[inline(always)]
    unsafe fn open(domain: &'a Domain) -> Self {
        domain.hazard()
    }

    #[inline(always)]
    unsafe fn open_quickly(domain: &'a Domain) -> Option<Self> {
        domain.try_hazard()
    }

    #[inline(always)]
    fn protect_table<const MAY_GIVE_UP: bool>(&mut self, table: *const ()) -> bool {
        if MAY_GIVE_UP {
            return self.try_protect_table(table);
        }
        Hazard::protect_table(self, table);
        true
    }

    #[inline(always)]
    fn protect<const MAY_GIVE_UP: bool>(&mut self, value: *const ()) -> bool {
        if MAY_GIVE_UP {
            return self.try_protect(value);
        }
        Hazard::protect(self, value);
        true
    }

    #[inline(always)]
    unsafe fn keep<T: 'a>(self, value: NonNull<T>) -> Ref<'a, T> {
        // SAFETY: the caller has protected and validated it.
        unsafe { self.into_ref(value) }
    }

    #[inline(always)]
    unsafe fn keep_and_retire<T: 'a>(self, value: NonNull<T>, drop: Destructor) -> Ref<'a, T> {
        // SAFETY: the caller has protected and unlinked it.
        unsafe { self.into_retiring_ref(value, drop) }
    }

    #[inline]
    unsafe fn hold<T: 'a>(domain: &'a Domain, value: NonNull<T>) -> Ref<'a, T> {
        // SAFETY: the caller keeps it allocated meanwhile.
        unsafe { domain.hold(value) }
    }
}

/// Stands for a view of the domain that is open for `'a`.
pub(crate) struct Viewed<'a>(&'a Domain);

impl<'a> Shield<'a> for Viewed<'a> {
    const VALIDATES: bool = false;

    type Held<T: 'a> = &'a T;

    #[inline]
    unsafe fn open(domain: &'a Domain) -> Self {
        Self(domain)
    }

    #[inline]
    unsafe fn open_quickly(domain: &'a Domain) -> Option<Self> {
        Some(Self(domain))
    }

    #[inline]
    fn protect_table<const MAY_GIVE_UP: bool>(&mut self, _: *const ()) -> bool {
        true
    }

    #[inline]
    fn protect<const MAY_GIVE_UP: bool>(&mut self, _: *const ()) -> bool {
        true
    }

    #[inline]
    unsafe fn keep<T: 'a>(self, value: NonNull<T>) -> &'a T {
        // SAFETY: the view keeps whatever was found under it.
        unsafe { value.as_ref() }
    }

    #[inline(always)]
    unsafe fn keep_and_retire<T: 'a>(self, value: NonNull<T>, drop: Destructor) -> &'a T {
        // SAFETY: the caller has unlinked it, and the view, which opened before, keeps it.
        unsafe {
            self.0.retire(value.cast(), drop, 1);
            value.as_ref()
        }
    }

    #[inline]
    unsafe fn hold<T: 'a>(_: &'a Domain, value: NonNull<T>) -> &'a T {
        // SAFETY: it is not retired yet, so the view that is open keeps it.
        unsafe { value.as_ref() }
    }
}

impl<'a> Viewed<'a> {
    pub(crate) fn domain(&self) -> &'a Domain {
        self.0
    }
}
