//! 64 MiB of address space, aligned to that and bound to one home.
//!
//! ```text
//! 0        64 KiB     128 KiB         2 MiB       4 MiB            64 MiB
//! | Chunk  | bitmap 1 | bitmap 2 | .. | segment 1 | segment 2 | .. |
//! ```
//!
//! The bookkeeping lies outside the segments, so that each can be one huge page and can go back to
//! the system whole. An object's address leads to all of it by masking.
//!
//! # Invariants
//! - K1: a chunk that `map` returned is never unmapped, and its first 2 MiB are never discarded.
//! - K2: a segment is assigned once, to one class.

use std::ptr::NonNull;

use nearside_sync::CachePadded;
use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

use super::arena::Arena;
use super::segment::Header;
use crate::heap::CHUNK;
use crate::heap::class::{CLASSES, Class};
use crate::heap::listing::Listing;
use crate::link::Link;
use crate::machine::Machine;
use crate::sys;

pub(super) const SEGMENT: usize = sys::HUGE_PAGE;
/// Counting the first, which holds the bookkeeping.
const SEGMENTS: usize = u32::BITS as usize;
const BITMAP: usize = SEGMENT / SEGMENTS;

const _: () = assert!(CHUNK == SEGMENTS * SEGMENT);
const _: () = assert!(size_of::<Chunk>() <= BITMAP && SEGMENT / 8 <= BITMAP * 8);

/// The start of a chunk. Every field but `fixed` starts as zero bytes.
pub(super) struct Chunk {
    fixed: CachePadded<Fixed>,
    pub next: Link<Chunk>,
    assigned: AtomicUsize,
    /// For each class, a bit for each segment that is worth searching.
    lists: [AtomicU32; CLASSES],
    headers: [CachePadded<Header>; SEGMENTS],
}

struct Fixed {
    home: usize,
    arena: &'static Arena,
    /// Unlike a `&Chunk`, it may reach the whole mapping.
    start: NonNull<u8>,
}

// SAFETY: `start` is only an address here. The bitmaps are atomic, and they say who may use which
// of the other bytes.
unsafe impl Sync for Fixed {}

impl Chunk {
    pub fn map(arena: &'static Arena, home: usize) -> Option<&'static Chunk> {
        let start = sys::map(CHUNK, CHUNK)?;
        // The homes of a made-up machine share the real ones' arenas, and the rest stay unbound.
        Machine::real().bind(start, CHUNK, home..home + 1);
        sys::advise_huge(start, CHUNK, false);
        let chunk = start.cast::<Chunk>().as_ptr();
        // SAFETY: the mapping is ours, aligned and large enough, and lasts for ever (K1). Zero
        // bytes are valid for the other fields, which are all atomics.
        unsafe {
            (&raw mut (*chunk).fixed).write(CachePadded::new(Fixed { home, arena, start }));
            Some(&*chunk)
        }
    }

    /// The chunk and the segment number of an address.
    ///
    /// # Safety
    /// `address` is inside a segment.
    #[inline]
    pub unsafe fn locate(address: NonNull<u8>) -> (&'static Chunk, usize) {
        let address = address.addr().get();
        let chunk = std::ptr::with_exposed_provenance::<Chunk>(address & !(CHUNK - 1));
        // SAFETY: chunks are aligned to their size and last for ever (K1). The kernel made the
        // mapping, so its provenance counts as exposed.
        (unsafe { &*chunk }, address / SEGMENT % SEGMENTS)
    }

    #[inline]
    pub fn home(&self) -> usize {
        self.fixed.home
    }

    pub fn arena(&self) -> &'static Arena {
        self.fixed.arena
    }

    /// Reserves a segment that nobody has had (K2), and returns its number.
    pub fn assign(&self) -> Option<usize> {
        let next = |last| (last + 1 < SEGMENTS).then_some(last + 1);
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
        // bytes start as zero, last for ever (K1), and are only ever used as these atomics.
        unsafe {
            let first = self.fixed.start.add(number * BITMAP).cast();
            NonNull::slice_from_raw_parts(first, words).as_ref()
        }
    }

    /// The address of a byte of a segment.
    #[inline]
    pub fn address(&self, number: usize, offset: usize) -> NonNull<u8> {
        // SAFETY: the remainder keeps it inside the mapping.
        unsafe { self.fixed.start.add((number * SEGMENT + offset) % CHUNK) }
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
