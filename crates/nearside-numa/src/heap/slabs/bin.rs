//! What an arena knows about each size class.

use nearside_sync::CachePadded;
use nearside_sync::atomic::{AtomicIsize, AtomicUsize};

use crate::heap::bookmark::Bookmark;
use crate::heap::class::CLASSES;

pub(super) type Bins = [CachePadded<Bin>; CLASSES];

/// Its bookmarks hold only segments of its class.
#[derive(Default)]
pub(super) struct Bin {
    /// How many segments are worth searching.
    pub listed: AtomicIsize,
    /// How many have been carved.
    pub segments: AtomicUsize,
    /// The one that was last searched with success.
    pub reusing: Bookmark,
    /// The one that may still have objects that were never used.
    pub carving: Bookmark,
    /// The last one to drain, which keeps its pages until another does.
    pub drained: Bookmark,
}
