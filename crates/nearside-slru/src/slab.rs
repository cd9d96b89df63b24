//! Fixed arrays in placed memory.

use std::alloc::Layout;
use std::ops::Deref;
use std::ptr::{self, NonNull};

use nearside_numa::Homes;
use nearside_numa::raw::Region;

const CACHE_LINE: usize = 64;

/// A `Box<[T]>` that lives on chosen NUMA nodes.
pub(crate) struct Slab<T> {
    start: NonNull<T>,
    len: usize,
    _region: Region,
}

// SAFETY: a slab owns its items, as a box does.
unsafe impl<T: Send> Send for Slab<T> {}
// SAFETY: a shared slab lends only `&T`.
unsafe impl<T: Sync> Sync for Slab<T> {}

impl<T> Slab<T> {
    /// Makes `len` items with `make`, from the start of a cache line, or returns `None` for lack of memory.
    pub(crate) fn new(len: usize, homes: Homes, mut make: impl FnMut() -> T) -> Option<Self> {
        let mut slab = Self::allocate(len, CACHE_LINE, homes)?;
        while slab.len < len {
            // SAFETY: the region has room for `len` items, and nothing else refers to it.
            unsafe { slab.start.add(slab.len).write(make()) };
            slab.len += 1;
        }
        Some(slab)
    }

    /// Makes `len` items, starting at a multiple of `align`, without touching their memory.
    ///
    /// # Safety
    /// Zero bytes must be a valid `T`.
    pub(crate) unsafe fn zeroed(len: usize, align: usize, homes: Homes) -> Option<Self> {
        let mut slab = Self::allocate(len, align, homes)?;
        slab.len = len;
        Some(slab)
    }

    fn allocate(capacity: usize, align: usize, homes: Homes) -> Option<Self> {
        let layout = Layout::array::<T>(capacity).ok()?.align_to(align).ok()?;
        let region = Region::zeroed(layout, homes).ok()?;
        Some(Self {
            start: region.as_ptr().cast(),
            len: 0,
            _region: region,
        })
    }
}

impl<T> Deref for Slab<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the first `len` items are initialised, and the region lives as long as `self`.
        unsafe { std::slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl<T> Drop for Slab<T> {
    fn drop(&mut self) {
        // SAFETY: the first `len` items are initialised and never used again. The region is a
        // field, so it is freed after this.
        unsafe { ptr::slice_from_raw_parts_mut(self.start.as_ptr(), self.len).drop_in_place() };
    }
}
