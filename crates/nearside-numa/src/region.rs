//! One zeroed block that frees itself.

use std::alloc::{self, Layout};
use std::ptr::NonNull;

use crate::homes::Homes;
use crate::placement::Binding;
use crate::{mapping, sys};

/// Smaller blocks are not worth a system call, unless it puts them on the right node.
const MAP_FROM: usize = 64 << 10;

/// The system has no memory for a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot allocate {bytes} bytes")]
pub struct AllocError {
    bytes: usize,
}

/// One zeroed block on the given homes.
///
/// From 64 KiB it has pages of its own, so it is aligned to at least 4,096; where binding is
/// active, it has them from one page. Below that, and under loom and sanitizers, it comes from the
/// global allocator and is not placed. Huge pages start at 2 MiB, or at 16 MiB a node if it is
/// interleaved.
#[derive(Debug)]
pub struct Region {
    start: NonNull<u8>,
    layout: Layout,
    mapped: bool,
}

// SAFETY: a region owns its bytes and lends only a raw pointer. Any thread may free them.
unsafe impl Send for Region {}
// SAFETY: `&Region` gives no access to the bytes.
unsafe impl Sync for Region {}

impl Region {
    /// Allocates the block. A size of zero takes no memory.
    ///
    /// # Errors
    /// If the system has no memory for it.
    pub fn zeroed(layout: Layout, homes: Homes) -> Result<Region, AllocError> {
        let bytes = layout.size();
        let large =
            bytes >= MAP_FROM || bytes >= sys::page_size() && homes.binding() == Binding::Active;
        if large && !cfg!(any(loom, nearside_sanitize)) {
            return Self::mapped(layout, homes);
        }
        let layout = layout.align_to(if large { 4096 } else { 1 });
        let layout = layout.map_err(|_| AllocError { bytes })?;
        let start = match bytes {
            0 => Some(dangling(layout)),
            // SAFETY: the size is not zero.
            _ => NonNull::new(unsafe { alloc::alloc_zeroed(layout) }),
        };
        Self::own(start, layout, false)
    }

    /// Gives the block pages of its own, however small it is.
    pub(crate) fn mapped(layout: Layout, homes: Homes) -> Result<Region, AllocError> {
        Self::own(mapping::map(layout, homes), layout, true)
    }

    fn own(start: Option<NonNull<u8>>, layout: Layout, mapped: bool) -> Result<Self, AllocError> {
        let bytes = layout.size();
        Ok(Self {
            start: start.ok_or(AllocError { bytes })?,
            layout,
            mapped,
        })
    }

    /// The first byte. The block stays put when the region moves.
    #[inline]
    pub fn as_ptr(&self) -> NonNull<u8> {
        self.start
    }

    /// The size that was asked for.
    #[inline]
    pub fn size(&self) -> usize {
        self.layout.size()
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: the block came from this source with this layout, and the region owns it.
        unsafe {
            if self.mapped {
                mapping::unmap(self.start, self.layout);
            } else if self.layout.size() > 0 {
                alloc::dealloc(self.start.as_ptr(), self.layout);
            }
        }
    }
}

/// An aligned address for a block of no bytes.
#[inline]
pub(crate) fn dangling(layout: Layout) -> NonNull<u8> {
    NonNull::new(std::ptr::without_provenance_mut(layout.align())).expect("alignments are not 0")
}
