//! Up to 64 MiB of address space, aligned to 64 MiB and bound to one home.
//!
//! ```text
//! 0        64 KiB     128 KiB         2 MiB       4 MiB
//! | Chunk  | bitmap 1 | bitmap 2 | .. | segment 1 | segment 2 | .. |
//! ```
//!
//! The bookkeeping lies outside the segments, so that each can be one huge page and can go back to
//! the system whole. An object's address leads to all of it by masking, and no static is on the way.
//! So a second copy of this crate, as in a plugin, frees an object into the heap that it came from.
//!
//! # Invariants
//! - Lasting chunks: a chunk is never unmapped, and its first 2 MiB are never discarded.
//! - One class: a segment is assigned once, to one class.

use std::ptr::NonNull;

use nearside_sync::CachePadded;
use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

use super::bin::{Bin, Bins};
use crate::heap::class::{CHUNK, CLASSES, Class, SEGMENT};
use crate::heap::listing::Listing;
use crate::heap::pages::Pages;
use crate::machine::Machine;
use crate::sys;

/// In the longest chunk, counting the first, which holds the bookkeeping.
const SEGMENTS: usize = u32::BITS as usize;
const BITMAP: usize = SEGMENT / SEGMENTS;

const _: () = assert!(CHUNK == SEGMENTS * SEGMENT);
const _: () = assert!(size_of::<Chunk>() <= BITMAP && SEGMENT / 8 <= BITMAP * 8);

/// The start of a chunk. Every field but `fixed` starts as zero bytes.
pub(super) struct Chunk {
    fixed: CachePadded<Fixed>,
    assigned: AtomicUsize,
    /// For each class, a bit for each segment that is worth searching.
    lists: [AtomicU32; CLASSES],
    headers: [CachePadded<Header>; SEGMENTS],
}

struct Fixed {
    home: usize,
    /// How many follow the bookkeeping. What lies beyond them is not ours.
    segments: usize,
    bins: &'static Bins,
    /// Unlike a `&Chunk`, it may reach the whole mapping.
    start: NonNull<u8>,
}

// SAFETY: `start` is only an address here. The bitmaps are atomic, and they say who may use which
// of the other bytes.
unsafe impl Sync for Fixed {}

/// A segment's bookkeeping, which starts as zero bytes.
pub(super) struct Header {
    /// One more than the class's index, or zero until the segment is set up.
    pub class: AtomicU32,
    /// What `Tally::gifts` was before the last complete purge.
    pub purged_at: AtomicU32,
    pub tally: AtomicU64,
    pub carved: AtomicUsize,
    /// The word of the bitmap where the next search starts.
    pub cursor: AtomicUsize,
    pub pages: Pages,
}

impl Chunk {
    /// Maps a chunk with as many of these segments as fit.
    pub fn map(bins: &'static Bins, home: usize, segments: usize) -> Option<&'static Chunk> {
        let segments = segments.min(SEGMENTS - 1);
        let len = (1 + segments) * SEGMENT;
        let start = sys::map_tightly(len, CHUNK)?;
        // `locate` picks it up again.
        start.as_ptr().expose_provenance();
        // The homes of a synthetic machine share the real ones' arenas, and the rest stay unbound.
        let machine = Machine::real();
        if let Some(node) = machine.homes.get(home..=home) {
            machine.binder.bind(start, len, node);
        }
        sys::advise_huge(start, len, false);
        let chunk = start.cast::<Chunk>().as_ptr();
        let fixed = Fixed {
            home,
            segments,
            bins,
            start,
        };
        // SAFETY: the mapping is ours, aligned and large enough, and is never unmapped. Zero bytes
        // are valid for the other fields, which are all atomics.
        unsafe {
            (&raw mut (*chunk).fixed).write(CachePadded::new(fixed));
            Some(&*chunk)
        }
    }

    /// The chunk and the segment number of an address.
    ///
    /// # Safety
    /// A chunk starts in the same aligned 64 MiB as `address`.
    #[inline]
    pub unsafe fn locate(address: NonNull<u8>) -> (&'static Chunk, usize) {
        let address = address.addr().get();
        let chunk = std::ptr::with_exposed_provenance::<Chunk>(address & !(CHUNK - 1));
        // SAFETY: chunks are aligned to their size and never unmapped, and `map` exposed this
        // one's provenance.
        (unsafe { &*chunk }, address / SEGMENT % SEGMENTS)
    }

    #[inline]
    pub fn home(&self) -> usize {
        self.fixed.home
    }

    pub fn segments(&self) -> usize {
        self.fixed.segments
    }

    pub fn bin(&self, class: Class) -> &'static Bin {
        &self.fixed.bins[class.index()]
    }

    /// Reserves a segment that nobody has had, and returns its number.
    pub fn assign(&self) -> Option<usize> {
        let next = |last| (last < self.segments()).then_some(last + 1);
        next(self.assigned.fetch_update(Relaxed, Relaxed, next).ok()?)
    }

    /// The numbers of the reserved segments.
    pub fn assigned(&self) -> impl Iterator<Item = usize> + use<> {
        1..=self.assigned.load(Relaxed)
    }

    /// The numbers of the segments of `class` that are worth searching.
    pub fn listed(&self, class: Class) -> impl Iterator<Item = usize> + use<> {
        ones(Listing::all(self.list(class)).into())
    }

    pub fn list(&self, class: Class) -> &AtomicU32 {
        &self.lists[class.index()]
    }

    pub fn header(&self, number: usize) -> &Header {
        &self.headers[number]
    }

    /// The first `words` words of a segment's bitmap.
    pub fn bitmap(&self, number: usize, words: usize) -> &[AtomicU64] {
        assert!((1..SEGMENTS).contains(&number) && words <= BITMAP / 8);
        // SAFETY: the check keeps this inside the first 2 MiB and clear of the `Chunk`. Those
        // bytes start as zero, are never discarded, and are only ever used as these atomics.
        unsafe {
            let first = self.fixed.start.add(number * BITMAP).cast();
            NonNull::slice_from_raw_parts(first, words).as_ref()
        }
    }

    /// The address of a byte of a segment.
    #[inline]
    pub fn address(&self, number: usize, offset: usize) -> NonNull<u8> {
        let offset = number * SEGMENT + offset;
        self.fixed.start.map_addr(|start| start | offset)
    }
}

/// The positions of the set bits, lowest first.
#[inline]
pub(super) fn ones(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then_some(bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        lowest
    })
}
