//! A segment that an arena remembers, and so hands from one thread to another.
//!
//! Models: `one_of_two_fresh_segments_is_carved_and_is_seen_set_up`,
//! `a_replaced_segment_goes_to_one_thread_which_sees_it_set_up`.

use std::ptr::{self, NonNull};

use nearside_sync::atomic::AtomicPtr;
use nearside_sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

/// Nothing, or the start of a segment. Whoever reads it sees the segment and its chunk set up.
#[derive(Debug, Default)]
pub struct Bookmark(AtomicPtr<u8>);

impl Bookmark {
    /// The segment.
    pub fn get(&self) -> Option<NonNull<u8>> {
        // ORDERING: Acquire pairs with the Release in `replace` and `advance`.
        NonNull::new(self.0.load(Acquire))
    }

    /// Marks `segment`, and returns the one before it.
    pub fn replace(&self, segment: NonNull<u8>) -> Option<NonNull<u8>> {
        // ORDERING: Release pairs with the Acquire here and in `get`.
        NonNull::new(self.0.swap(segment.as_ptr(), AcqRel))
    }

    /// Marks `to` if `from` is still marked, and tells whether it was.
    pub fn advance(&self, from: Option<NonNull<u8>>, to: NonNull<u8>) -> bool {
        let from = from.map_or(ptr::null_mut(), NonNull::as_ptr);
        // ORDERING: Release pairs with the Acquire in `get`.
        (self.0.compare_exchange(from, to.as_ptr(), Release, Relaxed)).is_ok()
    }
}
