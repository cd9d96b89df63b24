//! Other systems: pages come from the global allocator, and are not placed. Threads are
//! found and pinned only through hwloc.

use std::alloc::{self, Layout};
use std::io::{self, ErrorKind::Unsupported};
use std::ptr::NonNull;

#[cfg(feature = "hwloc")]
pub use super::hwloc::threads::{current_cpu, set_affinity};

/// Whether pages come straight from the kernel, and can be placed and given back.
pub const NATIVE: bool = false;

pub fn page_size() -> usize {
    4096
}

/// Allocates `len` zeroed bytes. `len` and the power of two `align` are non-zero multiples of the
/// page size.
pub fn map(len: usize, align: usize) -> Option<NonNull<u8>> {
    let layout = Layout::from_size_align(len, align).ok()?;
    // SAFETY: the size is not zero.
    NonNull::new(unsafe { alloc::alloc_zeroed(layout) })
}

pub use map as map_tightly;

/// # Safety
/// `start` came from `map(len, align)`, and the memory is not used again.
pub unsafe fn unmap(start: NonNull<u8>, len: usize, align: usize) {
    // SAFETY: `map` checked this layout and allocated with it.
    unsafe {
        alloc::dealloc(
            start.as_ptr(),
            Layout::from_size_align_unchecked(len, align),
        )
    }
}

/// # Safety
/// There are no conditions here; the signature is Linux's.
pub unsafe fn discard(_start: NonNull<u8>, _len: usize) -> bool {
    false
}

pub fn advise_huge(_start: NonNull<u8>, _len: usize, _huge: bool) {}

pub fn has_huge_pages() -> bool {
    false
}

pub fn prefer(_start: NonNull<u8>, _len: usize, _node: u32) -> io::Result<()> {
    Err(Unsupported.into())
}

pub fn interleave(_start: NonNull<u8>, _len: usize, _nodes: &[u32]) -> io::Result<()> {
    Err(Unsupported.into())
}

pub fn prefer_within(_: NonNull<u8>, _len: usize, _node: u32, _allowed: &[u32]) -> io::Result<()> {
    Err(Unsupported.into())
}

pub fn huge_pages_heed_home_node() -> bool {
    false
}

pub fn is_resident(_address: usize) -> io::Result<bool> {
    Err(Unsupported.into())
}

pub fn node_of_page(_address: usize) -> io::Result<Option<u32>> {
    Err(Unsupported.into())
}

#[cfg(not(feature = "hwloc"))]
pub fn current_cpu() -> Option<u32> {
    None
}

pub fn main_thread_cpus() -> Option<Vec<u32>> {
    None
}

#[cfg(not(feature = "hwloc"))]
pub fn set_affinity(_cpus: &[u32]) -> io::Result<()> {
    Err(Unsupported.into())
}
