//! The memory of one entry.

use std::alloc::{Layout, handle_alloc_error};
use std::fmt;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::NonNull;

use nearside_numa::raw;

use super::RawTable;
use super::bucket::ENTRY_ALIGN;

/// An entry that is allocated and not in any table: a `Box` on the NUMA heap.
pub struct Fresh<T>(NonNull<T>, PhantomData<T>);

// SAFETY: it owns its value, as a `Box` does.
unsafe impl<T: Send> Send for Fresh<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Sync for Fresh<T> {}

/// Frees an entry's memory, even if dropping its value panics.
struct Memory<T>(NonNull<T>);

impl<T> Drop for Memory<T> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: made only from a `Fresh` that is being consumed.
        unsafe { raw::free(self.0.cast(), Fresh::<T>::LAYOUT) };
    }
}

impl<T> RawTable<T> {
    /// Allocates an entry on the node that `hash` belongs to.
    #[inline(always)]
    pub fn allocate(&self, hash: u64, value: T) -> Fresh<T> {
        let layout = Fresh::<T>::LAYOUT;
        let memory = raw::alloc(layout, self.shards.homes.of_hash(hash));
        let entry = memory
            .unwrap_or_else(|| handle_alloc_error(layout))
            .cast::<T>();
        // SAFETY: the layout is at least as large and as aligned as `T`.
        unsafe { entry.write(value) };
        Fresh(entry, PhantomData)
    }
}

impl<T> Fresh<T> {
    /// Never empty, because a `Ref` knows an entry by its address.
    const LAYOUT: Layout = {
        let align = if align_of::<T>() > ENTRY_ALIGN {
            align_of::<T>()
        } else {
            ENTRY_ALIGN
        };
        let size = if size_of::<T>() == 0 {
            1
        } else {
            size_of::<T>()
        };
        match Layout::from_size_align(size, align) {
            Ok(layout) => layout.pad_to_align(),
            Err(_) => panic!("the entry type is too large"),
        }
    };

    /// What an entry takes from the heap.
    pub(crate) const BYTES: usize = raw::usable_size(Self::LAYOUT);

    /// # Safety
    /// `entry` came from `into_raw`, and the caller owns it.
    #[inline(always)]
    pub(super) unsafe fn from_raw(entry: NonNull<T>) -> Self {
        Self(entry, PhantomData)
    }

    #[inline(always)]
    pub(super) fn into_raw(self) -> NonNull<T> {
        ManuallyDrop::new(self).0
    }

    /// Frees the entry and returns its value.
    #[inline]
    pub(crate) fn into_inner(self) -> T {
        let memory = Memory(self.into_raw());
        // SAFETY: we own the value, and it is not dropped in place.
        unsafe { memory.0.read() }
    }
}

impl<T> Drop for Fresh<T> {
    #[inline(always)]
    fn drop(&mut self) {
        let memory = Memory(self.0);
        // SAFETY: we own the value.
        unsafe { memory.0.drop_in_place() };
    }
}

impl<T> Deref for Fresh<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: we own the value.
        unsafe { self.0.as_ref() }
    }
}

impl<T> fmt::Debug for Fresh<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Fresh").finish_non_exhaustive()
    }
}
