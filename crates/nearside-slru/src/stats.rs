//! Counters.

/// What a pool has done since it was built, and what it holds now.
///
/// The figures are gathered one after another, so under traffic they need not add up exactly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Accesses that found their page resident. [`WordPool::load`](crate::WordPool::load) counts
    /// without synchronisation, so threads that share a CPU can lose some of its hits.
    pub hits: u64,
    /// Frames given to a page that was not resident, whether to read, prefetch or create it.
    pub misses: u64,
    /// Pages that gave up their frame to another.
    pub evictions: u64,
    /// Reads that the store refused.
    pub failed_reads: u64,
    /// Pages written to the store.
    pub writes: u64,
    /// Writes that the store or the hook refused.
    pub failed_writes: u64,
    /// Checkpoints that succeeded.
    pub checkpoints: u64,
    /// Pages in the pool.
    pub resident: usize,
    /// Pages with changes that the store has not taken yet.
    pub dirty: usize,
}

impl Stats {
    /// The share of accesses that found their page resident. It is 0 before the first.
    pub fn hit_ratio(&self) -> f64 {
        self.hits as f64 / (self.hits + self.misses).max(1) as f64
    }
}
