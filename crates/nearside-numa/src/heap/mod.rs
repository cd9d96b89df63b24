//! The process-wide object heap.

use std::alloc::Layout;
use std::ptr::NonNull;

use crate::placement::Home;
use crate::{mapping, region};

const MAP_ABOVE: usize = 64 << 10;

const fn is_mapped(layout: Layout) -> bool {
    layout.size() > MAP_ABOVE && !cfg!(any(loom, nearside_sanitize))
}

/// Allocates uninitialised memory, or returns `None` if the system has none.
#[inline]
pub fn alloc(layout: Layout, home: Home) -> Option<NonNull<u8>> {
    match layout.size() {
        0 => Some(region::dangling(layout)),
        _ if is_mapped(layout) => mapping::map(layout, home.into()),
        // SAFETY: the size is not zero.
        _ => NonNull::new(unsafe { std::alloc::alloc(layout) }),
    }
}

/// Frees an object, from any thread.
///
/// # Safety
/// `object` came from [`alloc`] with this layout, and is not used again.
#[inline]
pub unsafe fn free(object: NonNull<u8>, layout: Layout) {
    // SAFETY: the layout chooses the same source as it did in `alloc`.
    unsafe {
        match layout.size() {
            0 => {}
            _ if is_mapped(layout) => mapping::unmap(object, layout),
            _ => std::alloc::dealloc(object.as_ptr(), layout),
        }
    }
}

/// The bytes that an object with this layout really takes.
pub const fn usable_size(layout: Layout) -> usize {
    layout
        .size()
        .next_multiple_of(if is_mapped(layout) { 4096 } else { 8 })
}

/// Gives free memory back to the operating system. Mappings go back when they are freed.
pub fn trim() {}

/// The memory that the heap and regions hold outside the global allocator.
pub fn heap_bytes() -> usize {
    mapping::bytes()
}
