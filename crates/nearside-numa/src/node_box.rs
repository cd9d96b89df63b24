//! A box on a chosen node.

use std::alloc::{Layout, handle_alloc_error};
use std::fmt;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use crate::heap;
use crate::homes::Home;

/// A `Box` in a node's memory.
///
/// Its address is a multiple of 8 and its own, even if `T` has no size. Wrap the value in
/// `CachePadded` to give it cache lines of its own.
pub struct NodeBox<T>(NonNull<T>, PhantomData<T>);

// SAFETY: it owns its value as a `Box` does, and any thread may free heap memory.
unsafe impl<T: Send> Send for NodeBox<T> {}
// SAFETY: `&NodeBox<T>` gives only `&T`.
unsafe impl<T: Sync> Sync for NodeBox<T> {}

/// A box's memory without its value. It is freed even if dropping the value panics.
struct Allocation<T>(NonNull<T>);

impl<T> Drop for Allocation<T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: it comes from a box that is being consumed, which was allocated with this layout.
        unsafe { heap::free(self.0.cast(), NodeBox::<T>::LAYOUT) };
    }
}

impl<T> NodeBox<T> {
    const LAYOUT: Layout = {
        let size = if size_of::<T>() == 0 {
            1
        } else {
            size_of::<T>()
        };
        let align = if align_of::<T>() < 8 {
            8
        } else {
            align_of::<T>()
        };
        match Layout::from_size_align(size, align) {
            Ok(layout) => layout.pad_to_align(),
            Err(_) => panic!("the type is too large for a box"),
        }
    };

    /// What one box takes from the heap.
    pub const BYTES: usize = heap::usable_size(Self::LAYOUT);

    /// Moves `value` to `home`.
    #[inline]
    pub fn new(value: T, home: Home) -> Self {
        let Some(memory) = heap::alloc(Self::LAYOUT, home) else {
            handle_alloc_error(Self::LAYOUT)
        };
        // SAFETY: the memory is fresh, and at least as large and as aligned as a `T`.
        unsafe { memory.cast().write(value) };
        Self(memory.cast(), PhantomData)
    }

    /// Gives up the box for the value's address.
    #[inline]
    pub fn into_raw(self) -> NonNull<T> {
        ManuallyDrop::new(self).0
    }

    /// Takes the box back.
    ///
    /// # Safety
    /// `raw` came from [`into_raw`](Self::into_raw), and nothing else uses it any more.
    #[inline]
    pub unsafe fn from_raw(raw: NonNull<T>) -> Self {
        Self(raw, PhantomData)
    }

    /// Frees the box and returns its value.
    #[inline]
    pub fn into_inner(self) -> T {
        let memory = Allocation(self.into_raw());
        // SAFETY: the box owned the value, and has not dropped it.
        unsafe { memory.0.read() }
    }
}

impl<T> Drop for NodeBox<T> {
    #[inline]
    fn drop(&mut self) {
        let memory = Allocation(self.0);
        // SAFETY: the box owns the value, and this is its last use.
        unsafe { memory.0.drop_in_place() };
    }
}

impl<T> Deref for NodeBox<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the value is initialised, and borrowed with its owner.
        unsafe { self.0.as_ref() }
    }
}

impl<T> DerefMut for NodeBox<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the value is initialised, and borrowed exclusively with its owner.
        unsafe { self.0.as_mut() }
    }
}

impl<T: fmt::Debug> fmt::Debug for NodeBox<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}
