#![doc = include_str!("../README.md")]
// The README's "How it works" names the techniques. From the bottom up, the source has `frames`
// (descriptors and latches), `table` (from pages to frames), `policy` (replacement), `memory` (the
// frames' contents), `store`, `engine` (misses, write-back and discards), and the two pools.

mod buffer;
mod builder;
mod checkpoint;
mod common;
#[cfg(doctest)]
mod compile_fail;
mod engine;
mod error;
mod frames;
mod guard;
mod hash;
mod memory;
mod once;
mod partitions;
mod patience;
mod pin;
mod policy;
mod pool;
mod process;
mod queue;
#[cfg(unix)]
mod relations;
mod settings;
mod slab;
mod stats;
mod store;
mod table;
mod word_pool;

pub use builder::Builder;
pub use checkpoint::Checkpoint;
pub use error::{BuildError, Error};
pub use guard::{PageMut, PageRef, PageVersion};
pub use nearside_numa::{Binding, Homes, Placement, PlacementError};
pub use once::Once;
pub use pin::PagePin;
pub use pool::Pool;
pub use stats::Stats;
pub use store::{MemoryStore, PageStore};
#[cfg(unix)]
pub use store::{RelationOptions, RelationStore, SegmentNames, SegmentOptions, SegmentStore};
pub use word_pool::WordPool;

/// The private parts that the models use.
#[cfg(all(loom, unix))]
#[doc(hidden)]
pub mod models {
    pub use crate::store::file::open_files::{Descriptor, FileId, Handle, Limit, OpenFiles};
    pub use crate::store::file::queue::Queue;

    /// What a checkpoint asks before it syncs.
    pub fn oldest_dirty_lsn<S: crate::PageStore>(pool: &crate::Pool<S>) -> Option<u64> {
        pool.engine.oldest_dirty_lsn()
    }

    /// The shard of `page`.
    pub fn shard_of<S: crate::PageStore>(pool: &crate::Pool<S>, page: u64) -> usize {
        pool.engine.shard_index(page)
    }
}

/// Whether a loom model is unwinding. Its atomics may be gone, and touching one from a destructor
/// would abort the test program.
#[inline]
fn model_has_failed() -> bool {
    cfg!(loom) && std::thread::panicking()
}
