//! Replays a trace through several caches, checks every answer, and compares them.
//!
//! [`compare()`] takes each cache through three stages:
//!
//! 1. One connection replays the trace once, in order, into an empty cache. That gives the cold
//!    hit ratio.
//! 2. Many connections warm a second cache on all threads. That gives the memory.
//! 3. The same connections carry on in timed, interleaved rounds. That gives the speed and the
//!    warm hit ratio.
//!
//! A wrong answer in any stage ends the comparison with an [`Error`].

pub mod caches;
mod compare;
mod connection;
mod fleet;
mod report;
mod script;

pub use compare::{Comparison, Entrant, Error, Figures, Progress, Settings, compare};
pub use connection::WrongAnswer;
pub use report::Report;

/// How many entries a shared cache may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    /// All entries together.
    pub entries: usize,
    /// How many of them a cache with a separate negative budget sets aside for it.
    pub negative: usize,
}

/// What a cache holds for a key, in a form that is cheap to compare with the trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// A row.
    Row {
        /// Its first eight bytes, which differ for each key and each version of its row.
        stamp: u64,
        /// Its length.
        bytes: usize,
    },
    /// There is no such row.
    NoRow,
}

impl Answer {
    /// The answer that a cached row, or its absence, stands for.
    #[inline]
    pub fn of(row: Option<&[u8]>) -> Self {
        row.map_or(Self::NoRow, |row| Self::Row {
            stamp: row
                .first_chunk()
                .map_or(0, |stamp| u64::from_le_bytes(*stamp)),
            bytes: row.len(),
        })
    }
}

/// A cache under test.
pub trait Subject: Sync + 'static {
    /// Its name in the table.
    const NAME: &'static str;
    /// Whether connections share their entries.
    const SHARED: bool = true;
    /// What each connection keeps for itself.
    type Local: Default + Send;

    /// An empty cache.
    fn new(budget: Budget) -> Self;
    /// What the cache holds for `key`, or `None` on a miss.
    fn get(&self, local: &Self::Local, key: u64) -> Option<Answer>;
    /// Stores a copy of `row`, or the fact that there is none.
    fn insert(&self, local: &mut Self::Local, key: u64, row: Option<&[u8]>);
    /// Forgets `key`.
    fn invalidate(&self, local: &mut Self::Local, key: u64);
    /// Finishes deferred work, so that memory can be measured.
    fn settle(&self) {}
}
