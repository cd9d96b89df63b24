//! The four problems of a many-connection database server, each with nearside beside its baselines.
//!
//! | Problem | File |
//! |---|---|
//! | 1. A catalog cache for each connection | `catalog.rs` |
//! | 2. Negative entries without limit, and a limit that is too low | `catalog.rs` |
//! | 3. Snapshots that scan every connection | `snapshots.rs` |
//! | 4. Very many connections | `connections.rs` |
//!
//! Every answer is checked, and a wrong one is an [`Error`].

mod catalog;
mod connections;
mod findings;
mod servers;
mod snapshots;

use std::time::Duration;

use nearside::kv_store;

use crate::replay::{self, Progress};
pub use findings::Findings;

/// One of the problems.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Problem {
    /// A shared catalog cache against one for each connection
    #[value(name = "1")]
    Catalog,
    /// Negative entries, and a budget that is too small
    #[value(name = "2")]
    Budgets,
    /// Snapshots and commits
    #[value(name = "3")]
    Snapshots,
    /// The example store, serving up to 100,000 connections
    #[value(name = "4")]
    Connections,
}

/// How the problems are run.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    /// The most worker threads. A cell never has more than it has connections.
    pub threads: usize,
    /// Timed rounds for each cell.
    pub rounds: usize,
    /// How long each design runs in a round.
    pub turn: Duration,
    /// The most memory that one cell may be expected to take.
    pub memory: usize,
    /// Cuts the traces short, and gives the store a tenth of its connections. The answers are still
    /// checked, but the figures mean nothing.
    pub quick: bool,
}

/// Why a problem could not be run to its end.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A cache gave a wrong answer, or would not fit in memory.
    #[error(transparent)]
    Replay(#[from] replay::Error),
    /// A transaction manager or a store gave a wrong answer, or failed.
    #[error("{design} at {connections} connections: {fault}")]
    Wrong {
        /// Its name in the table.
        design: &'static str,
        /// The cell.
        connections: usize,
        /// What it did.
        fault: String,
    },
}

impl Problem {
    /// Runs it, and adds its rows and notes to `findings`.
    pub fn run(
        self,
        plan: &Plan,
        findings: &mut Findings,
        progress: Progress,
    ) -> Result<(), Error> {
        match self {
            Self::Catalog => catalog::sharing(plan, findings, progress),
            Self::Budgets => catalog::temporary_tables(plan, findings, progress)
                .and_then(|()| catalog::small_budget(plan, findings, progress)),
            Self::Snapshots => snapshots::run(plan, findings, progress),
            Self::Connections => connections::run(plan, findings, progress),
        }
    }
}
