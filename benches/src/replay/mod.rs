//! Replays a trace through several caches, checks every answer, and compares them.
//!
//! A [`Script`] is a trace prepared for that. There are three ways to run one:
//!
//! | Function | Who replays it | What it finds |
//! |---|---|---|
//! | [`hit_ratios`] | One connection, once, at each of several sizes | Hit ratios, beside LRU and the optimum |
//! | [`compare_once`] | One connection, once, into an empty cache | Speed, hit ratio and the memory left |
//! | [`compare()`] | Many connections on all threads, lap after lap | The same, once warm |
//!
//! A wrong answer ends any of them with an [`Error`]. [`sections`] puts the results in a report.

pub mod caches;
mod compare;
mod connection;
mod curve;
mod fleet;
mod policies;
mod script;
pub mod sections;

pub use compare::{Comparison, Entrant, Figures, Settings, compare, compare_once};
pub use connection::{TURN, WrongAnswer};
pub use curve::{Point, default_sizes, hit_ratios};
pub use policies::POLICIES;
pub use script::Script;

use crate::table;

/// Is told what a run is doing, and what share of that stage is done.
///
/// It is never called while anything is being timed or metered.
pub type Progress<'a> = &'a (dyn Fn(&str, f64) + Sync);

/// Why a replay failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// A cache disagreed with the trace.
    #[error("{trace}: wrong answer from {cache} at event {} (key {key}): {answer}", .answer.event + 1)]
    Wrong {
        /// The trace's name.
        trace: String,
        /// The cache's name.
        cache: &'static str,
        /// The key, as the trace has it.
        key: u64,
        /// The disagreement.
        answer: WrongAnswer,
    },
    /// The caches could exhaust memory.
    #[error(
        "{trace}: caches of {} entries could take {}, and only {} of memory can be spared; \
         lower --sizes",
        table::count(*.entries),
        table::bytes(*.bytes),
        table::bytes(*.limit)
    )]
    TooLarge {
        /// The trace's name.
        trace: String,
        /// The size that is too large.
        entries: usize,
        /// The estimate.
        bytes: usize,
        /// What there is.
        limit: usize,
    },
}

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

/// Whose entries a cache holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Those of all connections, within one budget.
    Shared,
    /// Each connection has its own, within a whole budget.
    Private,
    /// Each connection has its own, without limit.
    Unbounded,
}

/// A cache under test.
pub trait Subject: Send + Sync + 'static {
    /// Its name in the table.
    const NAME: &'static str;
    /// Whose entries it holds.
    const SCOPE: Scope = Scope::Shared;
    /// What each connection keeps for itself.
    type Local: Default + Send;

    /// An empty cache.
    fn new(budget: Budget) -> Self;
    /// What the cache holds for `key`, or `None` on a miss.
    fn get(&self, local: &mut Self::Local, key: u64) -> Option<Answer>;
    /// Stores a copy of `row`, or the fact that there is none, in place of what `key` had.
    fn insert(&self, local: &mut Self::Local, key: u64, row: Option<&[u8]>);
    /// Forgets `key`.
    fn invalidate(&self, local: &mut Self::Local, key: u64);
    /// Finishes deferred work, so that memory can be measured.
    fn settle(&self) {}
}
