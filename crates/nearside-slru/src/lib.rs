//! A buffer pool of fixed-size pages with segmented replacement.
//!
//! [`Pool`] lends pages as byte slices, and [`WordPool`] gives atomic access to their 64-bit
//! words. Both keep pages in a [`PageStore`]: [`SegmentStore`] for files in PostgreSQL's layout,
//! [`MemoryStore`] for tests, or your own.
//!
//! ```
//! use nearside_slru::{Pool, SegmentStore};
//!
//! # let dir = tempfile::tempdir()?;
//! let pool = Pool::builder().frames(1024).build(SegmentStore::open(&dir)?)?;
//! pool.create(7)?[..5].copy_from_slice(b"hello");
//!
//! let mut greeting = [0; 5];
//! pool.read_at(7, 0, &mut greeting)?;
//! assert_eq!(&greeting, b"hello");
//!
//! pool.checkpoint()?; // Page 7 is now durable.
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Hits on a page that is mostly read write only a cache line of the caller's own CPU. All I/O
//! happens on the calling thread and outside every shared lock; the pool starts no thread.

mod builder;
mod common;
#[cfg(doctest)]
mod compile_fail;
mod engine;
mod error;
mod frames;
mod guard;
mod hash;
mod memory;
mod patience;
mod policy;
mod pool;
mod slab;
mod stats;
mod store;
mod table;
mod word_pool;

pub use builder::Builder;
pub use error::{BuildError, Error};
pub use guard::{PageMut, PageRef};
pub use nearside_numa::{Binding, Homes, Placement, PlacementError};
pub use pool::Pool;
pub use stats::Stats;
pub use store::{MemoryStore, PageStore};
#[cfg(unix)]
pub use store::{SegmentNames, SegmentOptions, SegmentStore};
pub use word_pool::WordPool;
