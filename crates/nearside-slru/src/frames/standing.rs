//! The part of a frame's descriptor that the replacement policy keeps.

use nearside_sync::atomic::{AtomicU16, AtomicU32};
use nearside_sync::unmodelled::AtomicU8;

/// All but `uses` is guarded by the lock of the page's shard, or of the free list.
#[derive(Default)]
pub(crate) struct Standing {
    /// The neighbours in its queue, plus one, or 0.
    pub(crate) previous: AtomicU32,
    pub(crate) next: AtomicU32,
    /// When the page came in, by its shard's clock of admissions.
    pub(crate) admitted: AtomicU16,
    /// Its segment, and how it came in.
    pub(crate) segment: AtomicU8,
    pub(crate) uses: AtomicU8,
}
