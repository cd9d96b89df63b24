//! The process-wide object heap.
//!
//! An object's layout alone decides where it comes from, so `free` needs no look-up:
//!
//! | Size, padded to the alignment | Source |
//! |---|---|
//! | 0 | A dangling pointer |
//! | Up to 2 MiB | A size class of its home, in `slabs` |
//! | More | A mapping of its own |
//!
//! Under loom and sanitizers everything comes from the global allocator instead, so that models
//! stay small and a use after free is seen. So it does on systems other than Linux, where there
//! is nothing to place and slabs could not give their pages back.
//!
//! Progress: lock-free, given the kernel and the global allocator. The latter is called for a
//! thread's own bookkeeping, while that grows.

pub(crate) mod bitmap;
pub(crate) mod bookmark;
pub(crate) mod class;
pub(crate) mod depot;
pub(crate) mod listing;
pub(crate) mod pages;
#[cfg(not(loom))]
mod slabs;

use std::alloc::Layout;
use std::ptr::NonNull;

use class::Class;
pub(crate) use slabs::contains;

use crate::homes::Home;
use crate::{mapping, region, sys};

pub(crate) const OWN_MEMORY: bool = sys::NATIVE && !cfg!(any(loom, nearside_sanitize));

enum Source {
    Nothing,
    Global,
    Slab(Class),
    Mapping,
}

#[inline]
const fn source(layout: Layout) -> Source {
    match Class::of(layout) {
        _ if layout.size() == 0 => Source::Nothing,
        _ if !OWN_MEMORY => Source::Global,
        Some(class) => Source::Slab(class),
        None => Source::Mapping,
    }
}

/// Whether objects of this layout come from a segment.
#[inline]
pub(crate) const fn is_in_slab(layout: Layout) -> bool {
    matches!(source(layout), Source::Slab(_))
}

/// Allocates uninitialised memory on `home`, or returns `None` if the system has none.
///
/// Any layout works. On Linux the address has no bit set above bit 55, unless the size is zero and
/// the alignment is that large.
#[inline]
pub fn alloc(layout: Layout, home: Home) -> Option<NonNull<u8>> {
    match source(layout) {
        Source::Nothing => Some(region::dangling(layout)),
        // SAFETY: the size is not zero.
        Source::Global => NonNull::new(unsafe { std::alloc::alloc(layout) }),
        #[cfg(not(nearside_lines))]
        Source::Slab(class) => slabs::alloc(class, home.index()),
        // The caller fills the object with plain writes, which the scaling model would miss.
        #[cfg(nearside_lines)]
        Source::Slab(class) => slabs::alloc(class, home.index()).inspect(|object| {
            use nearside_sync::lines::{Access, touch};
            touch(Access::Write, object.as_ptr(), layout.size());
        }),
        Source::Mapping => mapping::map(layout, home.into()),
    }
}

/// Frees an object, from any thread and also from the destructor of a thread-local.
///
/// # Safety
/// `object` came from [`alloc`] with this layout, and is not used again.
#[inline]
pub unsafe fn free(object: NonNull<u8>, layout: Layout) {
    // SAFETY: the layout chooses the same source as it did in `alloc`.
    unsafe {
        match source(layout) {
            Source::Nothing => {}
            Source::Global => std::alloc::dealloc(object.as_ptr(), layout),
            Source::Slab(class) => slabs::free(object, class),
            Source::Mapping => mapping::unmap(object, layout),
        }
    }
}

/// The bytes that an object with this layout takes: its size class, or whole pages of the largest size
/// that the architecture has.
///
/// It is the same in every build, so that budgets do not depend on where objects come from.
#[inline]
pub const fn usable_size(layout: Layout) -> usize {
    match Class::of(layout) {
        _ if layout.size() == 0 => 0,
        Some(class) => class.footprint(),
        None => layout.size().next_multiple_of(sys::LARGEST_PAGE),
    }
}

/// Gives free pages back to the operating system.
///
/// It reaches all free objects but the 64 or fewer of each size and home that each other thread has
/// at hand.
/// It leaves a huge page whole unless a quarter of it can go. When nothing was freed since the last
/// call, it costs a load or two for each 2 MiB of the heap.
pub fn trim() {
    if OWN_MEMORY {
        slabs::trim();
    }
}

/// The memory that the heap and regions hold outside the global allocator.
///
/// Slabs count the pages that they have handed out and not given back, and their bookkeeping.
/// Mappings count in full, written or not.
pub fn heap_bytes() -> usize {
    mapping::bytes() + slabs::bytes()
}

/// Slabs keep their atomics in zeroed pages, which loom's cannot be made from.
#[cfg(loom)]
mod slabs {
    use super::{Class, NonNull};

    pub fn alloc(_: Class, _: usize) -> Option<NonNull<u8>> {
        unreachable!("models use the global allocator")
    }

    pub unsafe fn free(_: NonNull<u8>, _: Class) {
        unreachable!("models use the global allocator")
    }

    pub unsafe fn contains(_: NonNull<u8>) -> bool {
        unreachable!("models use the global allocator")
    }

    pub fn trim() {}

    pub fn bytes() -> usize {
        0
    }
}
