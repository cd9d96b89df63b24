//! Blocks that have pages of their own, placed on their homes.

use std::alloc::Layout;
use std::ptr::NonNull;

use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::unmodelled::AtomicUsize;

use crate::homes::Homes;
use crate::sys::{self, HUGE_PAGE};

/// Interleaving deals whole pages, so huge ones are even only if each node gets about this many.
const HUGE_PAGES_PER_NODE: usize = 8;

/// It wraps below zero if this copy of the crate frees what another has mapped.
static MAPPED: AtomicUsize = AtomicUsize::new(0);

/// The bytes in all live mappings, touched or not.
pub(crate) fn bytes() -> usize {
    MAPPED.load(Relaxed).cast_signed().max(0).cast_unsigned()
}

/// The length and the alignment of the mapping for `layout`.
fn extent(layout: Layout) -> (usize, usize) {
    let page = sys::page_size();
    let len = layout.size().max(1).next_multiple_of(page);
    let huge = sys::NATIVE && len >= HUGE_PAGE;
    (len, layout.align().max(if huge { HUGE_PAGE } else { page }))
}

/// Maps zeroed pages for `layout`.
pub(crate) fn map(layout: Layout, homes: Homes) -> Option<NonNull<u8>> {
    let (len, align) = extent(layout);
    let start = sys::map(len, align)?;
    let (binder, nodes) = (&homes.machine().binder, homes.ids());
    binder.bind(start, len, nodes);
    if nodes.len() > 1 || len >= HUGE_PAGE {
        let deals_evenly = nodes.len() == 1 || len / HUGE_PAGE >= nodes.len() * HUGE_PAGES_PER_NODE;
        sys::advise_huge(start, len, deals_evenly && binder.places_huge_pages());
    }
    if sys::NATIVE {
        MAPPED.fetch_add(len, Relaxed);
    }
    Some(start)
}

/// # Safety
/// `start` came from [`map`] with this layout, and the memory is not used again.
pub(crate) unsafe fn unmap(start: NonNull<u8>, layout: Layout) {
    let (len, align) = extent(layout);
    // SAFETY: `map` derived the same extent from the same layout.
    unsafe { sys::unmap(start, len, align) };
    if sys::NATIVE {
        MAPPED.fetch_sub(len, Relaxed);
    }
}
