//! A checkpoint that is taken in steps.

use std::fmt;

use crate::Error;
use crate::engine::{Checkpointer, Plan};

/// A checkpoint under way, from [`Pool::begin_checkpoint`](crate::Pool::begin_checkpoint).
///
/// It has listed the pages that were dirty when it began, and writes them in page order. Between
/// steps it holds nothing, so the caller can pause for as long as it likes. Dropping it gives up:
/// the pages that it has not written stay dirty.
///
/// ```
/// use nearside_slru::{MemoryStore, Pool};
///
/// let pool = Pool::builder().build(MemoryStore::new())?;
/// for page in 0..100 {
///     pool.create(page)?.set_lsn(page + 1);
/// }
/// let mut checkpoint = pool.begin_checkpoint();
/// while checkpoint.step(32) > 0 {
///     // Sleep here, to spread the writes out. Other work goes on.
///     pool.write(0)?.set_lsn(500);
/// }
/// assert_eq!(checkpoint.finish()?, Some(500));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "nothing is durable until `finish`"]
pub struct Checkpoint<'a> {
    pool: &'a dyn Checkpointer,
    plan: Plan,
}

impl<'a> Checkpoint<'a> {
    pub(crate) fn new(pool: &'a dyn Checkpointer, plan: Plan) -> Self {
        Self { pool, plan }
    }

    /// Deals with up to `pages` more pages, and returns how many remain. A page that has been
    /// written meanwhile needs nothing. Errors are kept for [`finish`](Self::finish).
    pub fn step(&mut self, pages: usize) -> usize {
        self.pool.step(&mut self.plan, pages);
        self.remaining()
    }

    /// How many pages were dirty at the beginning.
    pub fn total(&self) -> usize {
        self.plan.total()
    }

    /// How many of them it has not reached yet.
    pub fn remaining(&self) -> usize {
        self.plan.remaining()
    }

    /// Writes the remaining pages and syncs the store. Every change from before the beginning is
    /// then durable.
    ///
    /// It returns the oldest log position that is still dirty, if any: a change whose position had
    /// been [set](crate::PageMut::set_lsn) before this call is durable if that is lower. A
    /// record may be in the log before its position is set, so keep the log from the lower of this
    /// and where the log ended before the checkpoint began.
    ///
    /// # Errors
    /// As for [`Pool::checkpoint`](crate::Pool::checkpoint), in any step.
    pub fn finish(self) -> Result<Option<u64>, Error> {
        self.pool.finish(self.plan)
    }
}

impl fmt::Debug for Checkpoint<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Checkpoint")
            .field("total", &self.total())
            .field("remaining", &self.remaining())
            .finish()
    }
}
