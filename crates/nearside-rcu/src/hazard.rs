//! Hazard pointers (Michael, 2004): the reads that the library makes for its users.
//!
//! A reader shows an address, runs its fence, and *validates* that the object is still reachable. From
//! then on the object is not freed, and nothing else is held back, however long the reader stalls.

use std::fmt;
use std::mem::ManuallyDrop;
use std::ptr::{self, NonNull};

use nearside_sync::atomic::AtomicPtr;
use nearside_sync::atomic::Ordering::{Acquire, Relaxed};

use crate::claim::Claim;
use crate::domain::Domain;
use crate::garbage::Destructor;
use crate::lasting::is_failed_model;
use crate::reference::Ref;
use crate::slot::{CLAIMED, Slot, key};

/// After this many failed validations, a read that must be wait-free opens a view instead.
pub const ATTEMPTS: usize = if cfg!(loom) { 1 } else { 16 };

/// A hazard slot of a domain, which can protect one table and one value.
///
/// Dropping it may run the domain's destructors.
pub struct Hazard<'d> {
    claim: Claim<'d>,
    /// The same as the claim's, without tags to strip.
    domain: &'d Domain,
}

impl Domain {
    /// Claims a hazard slot, which protects nothing yet.
    #[inline(always)]
    pub fn hazard(&self) -> Hazard<'_> {
        Hazard {
            claim: Claim::new(self, CLAIMED),
            domain: self,
        }
    }

    #[inline(always)]
    fn claim_unvalidated<T>(&self, value: NonNull<T>) -> Claim<'_> {
        let mut claim = Claim::new(self, key(self.address(), value.addr().get()));
        claim.announce(self, false);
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
        let mut slot = None;
        if let Some(claim) = first {
            if claim.announce_lightly(self) {
                // ORDERING: Acquire pairs with the Release that stored the pointer.
                let current = source.load(Acquire);
                if current == seen {
                    // SAFETY: it is not null. It was still linked after the fence, so the scan that
                    // follows its retiring sees the slot.
                    return unsafe { Ref::new(NonNull::new_unchecked(current), claim) };
                }
            }
            slot = Some(claim.into_slot());
        }
        // SAFETY: the caller's promise.
        unsafe { self.load_slowly(source, slot) }
    }

    /// # Safety
    /// As for [`load`](Self::load). `slot` is one of a thread record's that the caller has claimed.
    #[cold]
    #[inline(never)]
    unsafe fn load_slowly<'d, T>(
        &'d self,
        source: &AtomicPtr<T>,
        slot: Option<&'d Slot>,
    ) -> Ref<'d, T> {
        let mut claim = slot.map(|slot| Claim::resume(self, slot));
        for _ in 0..ATTEMPTS {
            // A failed attempt is released, in case a writer has left it something to drop.
            let mut claim = claim.take().unwrap_or_else(|| Claim::new(self, CLAIMED));
            let seen = source.load(Relaxed);
            claim.slot().set_value(key(self.address(), seen.addr()));
            claim.announce(self, true);
            // ORDERING: Acquire pairs with the Release that stored the pointer.
            let current = source.load(Acquire);
            if current == seen {
                // SAFETY: as in `load`.
                return unsafe { Ref::new(NonNull::new_unchecked(current), claim) };
            }
        }
        let _view = self.view();
        // ORDERING: Acquire pairs with the Release that stored the pointer.
        // SAFETY: it is not null, and is found under the view.
        unsafe { self.hold(NonNull::new_unchecked(source.load(Acquire))) }
    }
}

impl<'d> Hazard<'d> {
    /// Protects a table in place of the last one, provided that the caller then validates it.
    #[inline(always)]
    pub fn protect_table<T>(&mut self, table: *const T) {
        self.claim.slot().set_table(table.addr() as u64);
        self.claim.announce(self.domain, true);
    }

    /// Protects a value in place of the last one, provided that the caller then validates it.
    #[inline(always)]
    pub fn protect<T>(&mut self, value: *const T) {
        self.claim
            .slot()
            .set_value(key(self.domain.address(), value.addr()));
        self.claim.announce(self.domain, true);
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
        let shown = key(self.domain.address(), value.addr().get());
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
