//! A segment that an arena remembers, and so hands from one thread to another.
//!
//! Models: `numa_bookmarks`.

use std::ptr::{self, NonNull};

use nearside_sync::atomic::AtomicPtr;
use nearside_sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::segment::Segment;
use crate::heap::class::Class;

/// Null, or the start of a segment. It lives in a `Bin`, which gives every call the same class.
#[derive(Default)]
pub(super) struct Bookmark(AtomicPtr<u8>);

impl Bookmark {
    fn open(start: *mut u8, class: Class) -> Option<Segment> {
        // SAFETY: bookmarks hold only the starts of segments of their bin's class.
        NonNull::new(start).map(|start| unsafe { Segment::containing(start, class) })
    }

    pub fn get(&self, class: Class) -> Option<Segment> {
        // ORDERING: Acquire pairs with the Release in `replace` and `advance`, and so sees the
        // segment and its chunk set up.
        Self::open(self.0.load(Acquire), class)
    }

    pub fn replace(&self, segment: Segment) -> Option<Segment> {
        // ORDERING: see `get`.
        Self::open(
            self.0.swap(segment.start().as_ptr(), AcqRel),
            segment.class(),
        )
    }

    pub fn advance(&self, from: Option<Segment>, to: Segment) -> bool {
        let from = from.map_or(ptr::null_mut(), |from| from.start().as_ptr());
        let to = to.start().as_ptr();
        // ORDERING: see `get`.
        self.0.compare_exchange(from, to, Release, Relaxed).is_ok()
    }
}
