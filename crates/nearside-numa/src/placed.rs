//! A box on a chosen node, on cache lines of its own.

use std::alloc::{Layout, handle_alloc_error};
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use nearside_sync::CachePadded;

use crate::heap;
use crate::homes::Home;

/// A box on a home. The pointer is to an initialised value that nothing else owns.
#[derive(Debug)]
pub struct Placed<T>(NonNull<CachePadded<T>>, PhantomData<T>);

// SAFETY: it owns its value as a `Box` does, and any thread may free heap memory.
unsafe impl<T: Send> Send for Placed<T> {}
// SAFETY: `&Placed<T>` gives only `&T`.
unsafe impl<T: Sync> Sync for Placed<T> {}

impl<T> Placed<T> {
    const LAYOUT: Layout = Layout::new::<CachePadded<T>>();

    /// Moves `value` to `home`.
    pub fn new(value: T, home: Home) -> Self {
        let Some(memory) = heap::alloc(Self::LAYOUT, home) else {
            handle_alloc_error(Self::LAYOUT)
        };
        // SAFETY: the memory is fresh and has this type's layout.
        unsafe { memory.cast().write(CachePadded::new(value)) };
        Self(memory.cast(), PhantomData)
    }

    /// Gives up the box for the value's address.
    pub fn into_raw(self) -> *mut CachePadded<T> {
        ManuallyDrop::new(self).0.as_ptr()
    }

    /// Takes the box back.
    ///
    /// # Safety
    /// `raw` came from [`into_raw`](Self::into_raw), and nothing else uses it any more.
    pub unsafe fn from_raw(raw: *mut CachePadded<T>) -> Self {
        // SAFETY: `into_raw` never returns null.
        Self(unsafe { NonNull::new_unchecked(raw) }, PhantomData)
    }

    /// The value.
    pub fn get_mut(&mut self) -> &mut T {
        // SAFETY: the value is initialised, and borrowed exclusively with its owner.
        unsafe { self.0.as_mut() }
    }
}

impl<T> Drop for Placed<T> {
    fn drop(&mut self) {
        /// Frees the memory even if the value's destructor panics.
        struct Free(NonNull<u8>, Layout);
        impl Drop for Free {
            fn drop(&mut self) {
                // SAFETY: `Placed::new` allocated it with this layout, and the value is gone.
                unsafe { heap::free(self.0, self.1) };
            }
        }
        let _memory = Free(self.0.cast(), Self::LAYOUT);
        // SAFETY: the value is initialised, and this is its last use.
        unsafe { self.0.drop_in_place() };
    }
}
