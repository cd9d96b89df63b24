//! Hazard pointers (Michael, 2004): the reads that the library makes for its users.
//!
//! A reader shows an address, runs its fence, and *validates* that the object is still reachable. From
//! then on the object is not freed, and nothing else is held back, however long the reader stalls.

use std::fmt;
use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};

use nearside_sync::atomic::AtomicPtr;
use nearside_sync::atomic::Ordering::{Acquire, Relaxed};

use crate::claim::{Claim, Tagged};
use crate::domain::Domain;
use crate::garbage::Destructor;
use crate::lasting::is_failed_model;
use crate::reference::Ref;
use crate::slot::{CLAIMED, key};

/// After this many failed validations, a read that must be wait-free opens a view instead.
pub const ATTEMPTS: usize = if cfg!(loom) { 1 } else { 16 };

/// A hazard slot of a domain, which can protect one table and one value.
///
/// Dropping it may run the domain's destructors.
pub struct Hazard<'d> {
    claim: Claim<'d>,
}

impl Domain {
    /// Claims a hazard slot, which protects nothing yet.
    #[inline(always)]
    pub fn hazard(&self) -> Hazard<'_> {
        Hazard {
            claim: Claim::new(self, CLAIMED).prepared(),
        }
    }

    /// Like [`hazard`](Self::hazard), where that needs no call: the thread's first slot is free, and the
    /// domain is biased.
    #[inline(always)]
    pub fn try_hazard(&self) -> Option<Hazard<'_>> {
        let claim = Claim::favoured(self, CLAIMED)?;
        Some(Hazard { claim })
    }

    #[inline(always)]
    fn claim_unvalidated<T>(&self, value: NonNull<T>) -> Claim<'_> {
        let mut claim = Claim::new(self, key(self.address(), value.addr().get()));
        claim.announce(false);
        claim
    }

    /// Makes a [`Ref`] to a value that is known not to be retired, without a fence.
    ///
    /// # Safety
    /// The value will be retired in this domain, if at all, and is not changed but through shared
    /// references. Either this call happens before that retiring, as under a lock that the unlinker
    /// takes, or the value was found under a view of this domain that is still open.
    #[inline(always)]
    pub unsafe fn hold<T>(&self, value: NonNull<T>) -> Ref<'_, T> {
        // SAFETY: the scan that may free it finds the slot.
        unsafe { Ref::new(value, self.claim_unvalidated(value)) }
    }

    /// Makes a [`Ref`] to a value that the caller has unlinked, and retires it when that is dropped.
    ///
    /// # Safety
    /// The caller could call [`retire`](Self::retire) with these arguments, and leaves that to this.
    #[inline]
    pub unsafe fn hold_and_retire<T>(
        &self,
        value: NonNull<T>,
        destructor: Destructor,
    ) -> Ref<'_, T> {
        self.check_copy();
        // Nobody can retire the value before the slot is released, so no scan needs to find it.
        let mut claim = Claim::new(self, key(self.address(), value.addr().get()));
        // SAFETY: the caller's promise, and the value lives until it is retired.
        unsafe {
            claim.retire_on_release(value.cast(), destructor);
            Ref::new(value, claim)
        }
    }

    /// Makes a [`Ref`] to what `source` points to. Wait-free.
    ///
    /// # Safety
    /// `source` is never null and is stored with Release. Its values are not changed but through shared
    /// references, and while it is borrowed are freed only by retiring them in this domain.
    #[inline(always)]
    pub(crate) unsafe fn load<T>(&self, source: &AtomicPtr<T>) -> Ref<'_, T> {
        let mut seen = ptr::null_mut();
        let first = Claim::first(self, || {
            seen = source.load(Relaxed);
            key(self.address(), seen.addr())
        });
        let first = match first {
            Some(claim) => {
                if claim.announce_lightly() {
                    // ORDERING: Acquire pairs with the Release that stored the pointer.
                    let current = source.load(Acquire);
                    if current == seen {
                        // SAFETY: it is not null. It was still linked after the fence, so the scan
                        // that follows its retiring sees the slot.
                        return unsafe { Ref::new(NonNull::new_unchecked(current), claim) };
                    }
                }
                Some(claim.suspend())
            }
            None => None,
        };
        // SAFETY: the caller's promise, and each suspended claim is ours and is resumed once.
        unsafe {
            let (value, slot) = self.load_slowly(source, first, seen);
            Ref::new(value, Claim::resume(self, slot))
        }
    }

    /// Returns the value, and a suspended claim that protects it.
    ///
    /// # Safety
    /// As for [`load`](Self::load). `first` is a suspended claim of this domain's, which shows `seen`.
    #[cold]
    #[inline(never)]
    unsafe fn load_slowly<'d, T>(
        &'d self,
        source: &AtomicPtr<T>,
        first: Option<Tagged<'d>>,
        mut seen: *mut T,
    ) -> (NonNull<T>, Tagged<'d>) {
        // SAFETY: the caller's promise.
        let mut claim = first.map(|slot| unsafe { Claim::resume(self, slot) });
        // ORDERING: Acquire pairs with the Release that stored the pointer.
        // SAFETY: it is never null.
        let load = || unsafe { NonNull::new_unchecked(source.load(Acquire)) };
        for _ in 0..ATTEMPTS {
            // A failed attempt is released, in case a writer has left it something to drop.
            let mut claim = claim.take().unwrap_or_else(|| {
                seen = source.load(Relaxed);
                Claim::new(self, key(self.address(), seen.addr()))
            });
            claim.announce(true);
            let current = load();
            if current.as_ptr() == seen {
                return (current, claim.suspend());
            }
        }
        let (_view, current) = (self.view(), load());
        (current, self.claim_unvalidated(current).suspend())
    }
}

impl<'d> Hazard<'d> {
    /// Protects a table in place of the last one, provided that the caller then validates it.
    #[inline(always)]
    pub fn protect_table<T>(&mut self, table: *const T) {
        self.claim.slot().set_table(table.addr() as u64);
        self.claim.announce_again();
    }

    /// Protects a value in place of the last one, provided that the caller then validates it.
    #[inline(always)]
    pub fn protect<T>(&mut self, value: *const T) {
        self.claim
            .slot()
            .set_value(key(self.claim.domain().address(), value.addr()));
        self.claim.announce_again();
    }

    /// Like [`protect_table`](Self::protect_table) where that needs no call. Otherwise it returns
    /// false, and no table is protected.
    #[inline(always)]
    #[must_use]
    pub fn try_protect_table<T>(&mut self, table: *const T) -> bool {
        self.claim.slot().set_table(table.addr() as u64);
        self.claim.announce_again_lightly()
    }

    /// Like [`protect`](Self::protect) where that needs no call. Otherwise it returns false, and no
    /// value is protected.
    #[inline(always)]
    #[must_use]
    pub fn try_protect<T>(&mut self, value: *const T) -> bool {
        let shown = key(self.claim.domain().address(), value.addr());
        self.claim.slot().set_value(shown);
        self.claim.announce_again_lightly()
    }

    /// Lets the table go.
    #[inline(always)]
    fn into_claim(self) -> Claim<'d> {
        let this = ManuallyDrop::new(self);
        this.claim.slot().set_table(0);
        // SAFETY: `this` is not used again.
        unsafe { ptr::read(&this.claim) }
    }

    /// Keeps the value, and lets the table go.
    ///
    /// # Safety
    /// `value` is the one that was last protected, and has been validated. It is not changed but
    /// through shared references, and is freed only by retiring it in this domain.
    #[inline(always)]
    pub unsafe fn into_ref<T>(self, value: NonNull<T>) -> Ref<'d, T> {
        // SAFETY: the caller's promise.
        unsafe { Ref::new(value, self.into_claim()) }
    }

    /// Like [`Domain::hold_and_retire`], in this slot.
    ///
    /// # Safety
    /// As for that.
    #[inline]
    pub unsafe fn into_retiring_ref<T>(
        self,
        value: NonNull<T>,
        destructor: Destructor,
    ) -> Ref<'d, T> {
        let shown = key(self.claim.domain().address(), value.addr().get());
        let mut claim = self.into_claim();
        claim.slot().set_value(shown);
        // SAFETY: the caller's promise, and the value lives until it is retired.
        unsafe {
            claim.retire_on_release(value.cast(), destructor);
            Ref::new(value, claim)
        }
    }
}

impl Drop for Hazard<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if !is_failed_model() {
            self.claim.slot().set_table(0);
        }
    }
}

impl fmt::Debug for Hazard<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hazard").finish_non_exhaustive()
    }
}
