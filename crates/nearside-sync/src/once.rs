//! A cell that is set once, by a race that nobody waits for.
//!
//! # Invariants
//! - Owned pointer: the pointer is null or came from `Box::into_raw`. Once it is not null it stays,
//!   and the box lives, until the cell is borrowed exclusively.
//!
//! Progress: wait-free, given the allocator. Model: `racing_makers_agree_on_one_value`.

#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::{fmt, ptr};

use crate::atomic::AtomicPtr;
use crate::atomic::Ordering::{Acquire, Relaxed, Release};
use crate::const_unless_loom;

/// A boxed value that is set at most once. The cell takes one word.
///
/// Unlike a [`OnceLock`](std::sync::OnceLock) it never makes a thread wait: threads that race each
/// make a value, and all but one drop theirs. So a thread that is stopped while it makes the value,
/// or that `fork` has left behind, holds nobody up.
///
/// ```
/// static NAME: nearside_sync::OnceBox<String> = nearside_sync::OnceBox::new();
///
/// assert_eq!(NAME.get_or_init(|| "first".to_owned()), "first");
/// assert_eq!(NAME.get_or_init(|| "second".to_owned()), "first");
/// ```
pub struct OnceBox<T>(AtomicPtr<T>, PhantomData<*mut T>);

// SAFETY: the cell owns its value, as a box does.
unsafe impl<T: Send> Send for OnceBox<T> {}
// SAFETY: threads share the value, and one may set what another drops.
unsafe impl<T: Send + Sync> Sync for OnceBox<T> {}

impl<T> OnceBox<T> {
    const_unless_loom! {
        /// Makes an empty cell.
        pub fn new() -> Self {
            Self(AtomicPtr::new(ptr::null_mut()), PhantomData)
        }
    }

    /// The value, if it is set.
    #[inline]
    #[cfg_attr(nearside_lines, track_caller)]
    pub fn get(&self) -> Option<&T> {
        // ORDERING: Acquire pairs with the Release in `install`.
        // SAFETY: a pointer that is not null is to a box that lives while `self` is borrowed.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    /// The value, which `make` supplies if there is none. If `make` panics the cell stays empty.
    #[inline]
    #[cfg_attr(nearside_lines, track_caller)]
    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        match self.get() {
            Some(value) => value,
            None => self.init(make),
        }
    }

    #[cold]
    fn init(&self, make: impl FnOnce() -> T) -> &T {
        self.install(Box::new(make())).0
    }

    /// Sets the value.
    ///
    /// # Errors
    /// Gives `value` back if the cell is set already.
    pub fn set(&self, value: T) -> Result<(), T> {
        match self.install(Box::new(value)).1 {
            None => Ok(()),
            Some(refused) => Err(*refused),
        }
    }

    /// Returns the cell's value, and `value` too if another came first.
    fn install(&self, value: Box<T>) -> (&T, Option<Box<T>>) {
        let ours = Box::into_raw(value);
        // ORDERING: Release publishes the value to the Acquire in `get`, and to a loser's here.
        match (self.0).compare_exchange(ptr::null_mut(), ours, Release, Acquire) {
            // SAFETY: the cell now owns the box, and keeps it while `self` is borrowed.
            Ok(_) => (unsafe { &*ours }, None),
            // SAFETY: the cell owns the winner's box, and nobody else has seen ours.
            Err(theirs) => unsafe { (&*theirs, Some(Box::from_raw(ours))) },
        }
    }

    /// The value, if it is set, for changing.
    pub fn get_mut(&mut self) -> Option<&mut T> {
        // SAFETY: the cell owns the box, and is borrowed exclusively.
        unsafe { self.0.load(Relaxed).as_mut() }
    }
}

impl<T> Drop for OnceBox<T> {
    fn drop(&mut self) {
        let value = self.0.load(Relaxed);
        if !value.is_null() {
            // SAFETY: it came from `Box::into_raw`, and no borrow of it is left.
            drop(unsafe { Box::from_raw(value) });
        }
    }
}

impl<T> Default for OnceBox<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: fmt::Debug> fmt::Debug for OnceBox<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("OnceBox").field(&self.get()).finish()
    }
}
