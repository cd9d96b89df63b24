//! An `Arc` that reports each access to its count.

#![expect(unsafe_code, reason = "it passes on std's unsafe functions")]

use std::mem::{self, ManuallyDrop};
use std::ops::Deref;
use std::{fmt, sync};

use super::{Access, touch};

#[derive(Default)]
#[repr(transparent)]
pub struct Arc<T: ?Sized>(sync::Arc<T>);

impl<T> Arc<T> {
    pub fn new(value: T) -> Self {
        Self(sync::Arc::new(value))
    }

    pub fn try_unwrap(this: Self) -> Result<T, Self> {
        sync::Arc::try_unwrap(this.into_std()).map_err(Self)
    }

    pub fn into_inner(this: Self) -> Option<T> {
        sync::Arc::into_inner(this.into_std())
    }

    /// Reports one write, as `self` is dropped.
    fn into_std(self) -> sync::Arc<T> {
        self.0.clone()
    }
}

impl<T: ?Sized> Arc<T> {
    /// The two counts come first in the block, and the value follows at its own alignment.
    #[track_caller]
    fn touch_count(&self, access: Access) {
        let offset = align_of_val::<T>(self).max(2 * size_of::<usize>());
        let count = Self::as_ptr(self).cast::<u8>().wrapping_sub(offset);
        touch(access, count, size_of::<usize>());
    }

    pub fn as_ptr(this: &Self) -> *const T {
        sync::Arc::as_ptr(&this.0)
    }

    pub fn ptr_eq(this: &Self, other: &Self) -> bool {
        sync::Arc::ptr_eq(&this.0, &other.0)
    }

    #[track_caller]
    pub fn strong_count(this: &Self) -> usize {
        this.touch_count(Access::Read);
        sync::Arc::strong_count(&this.0)
    }

    #[track_caller]
    pub fn get_mut(this: &mut Self) -> Option<&mut T> {
        this.touch_count(Access::Write);
        sync::Arc::get_mut(&mut this.0)
    }

    pub fn into_raw(this: Self) -> *const T {
        Self::as_ptr(&ManuallyDrop::new(this))
    }

    /// # Safety
    /// As for std's.
    pub unsafe fn from_raw(value: *const T) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { sync::Arc::from_raw(value) })
    }

    /// # Safety
    /// As for std's.
    #[track_caller]
    pub unsafe fn increment_strong_count(value: *const T) {
        // SAFETY: the caller keeps a count alive, which this borrows and does not drop.
        let borrowed = ManuallyDrop::new(unsafe { Self::from_raw(value) });
        mem::forget(Self::clone(&borrowed));
    }
}

impl<T: ?Sized> Clone for Arc<T> {
    #[track_caller]
    fn clone(&self) -> Self {
        self.touch_count(Access::Write);
        Self(self.0.clone())
    }
}

impl<T: ?Sized> Drop for Arc<T> {
    /// A destructor cannot know its caller, so the site is this one.
    fn drop(&mut self) {
        self.touch_count(Access::Write);
    }
}

impl<T: ?Sized> Deref for Arc<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> From<T> for Arc<T> {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for Arc<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
