//! A trace, prepared so that many connections can replay it at once, in endless laps.
//!
//! Connections start at different places in the trace, so they disagree about which version of
//! a row is current. Sharing such a key would leave no right answer to check against, and would
//! let one connection's invalidations cost a shared cache misses that private caches are spared.
//!
//! # Invariants
//! - A key that the trace never invalidates is common to all connections, and has one answer.
//! - Each connection has its own copy of every other key, as it has its own temporary tables.
//! - A lap ends by invalidating the copies still alive, so the next lap starts afresh.
//!
//! So every lookup has exactly one right answer, however the connections interleave.

use hashbrown::HashMap;

use super::Answer;
use crate::trace::{Action, Trace};

/// A row starts with its stamp, so it is at least this long.
const STAMP_BYTES: u32 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Row,
    NoRow,
    Invalidate,
}

/// One event.
#[derive(Clone, Copy)]
pub(super) struct Step {
    /// The key's rank by first appearance, which leaves room for a connection's number.
    id: u32,
    /// How many times the key has been invalidated.
    version: u32,
    pub(super) bytes: u32,
    pub(super) kind: Kind,
    per_connection: bool,
}

impl Step {
    #[inline]
    pub(super) fn key(&self, connection: u32) -> u64 {
        let owner = if self.per_connection { connection } else { 0 };
        u64::from(owner) << 32 | u64::from(self.id)
    }

    /// The right answer to this lookup of `key`.
    #[inline]
    pub(super) fn answer(&self, key: u64) -> Answer {
        match self.kind {
            Kind::Row => Answer::Row {
                stamp: self.stamp(key),
                bytes: self.bytes as usize,
            },
            Kind::NoRow | Kind::Invalidate => Answer::NoRow,
        }
    }

    /// Tells this version of this key's row from all others, even from those of the same size.
    #[inline]
    pub(super) fn stamp(&self, key: u64) -> u64 {
        key.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ u64::from(self.version)
    }
}

#[derive(Default)]
struct History {
    invalidations: u32,
    /// Looked up since its last invalidation.
    alive: bool,
    largest_row: u32,
}

pub(super) struct Script {
    /// The trace's events at their own indices, then the invalidations that end a lap.
    pub(super) steps: Vec<Step>,
    histories: Vec<History>,
    pub(super) largest_row: usize,
    pub(super) has_negatives: bool,
}

impl Script {
    pub(super) fn new(trace: &Trace) -> Self {
        let mut ids = HashMap::new();
        let mut histories = Vec::new();
        let mut steps = Vec::with_capacity(trace.events.len());
        for event in &trace.events {
            let id = *ids.entry(event.key).or_insert_with(|| {
                histories.push(History::default());
                u32::try_from(histories.len() - 1).expect("a trace has under 2^32 events")
            });
            let (kind, bytes) = match event.action {
                Action::Row(bytes) => (Kind::Row, bytes.max(STAMP_BYTES)),
                Action::NoRow => (Kind::NoRow, 0),
                Action::Invalidate => (Kind::Invalidate, 0),
            };
            let history = &mut histories[id as usize];
            history.alive = kind != Kind::Invalidate;
            history.invalidations += u32::from(!history.alive);
            history.largest_row = history.largest_row.max(bytes);
            let version = history.invalidations;
            steps.push(Step {
                id,
                version,
                bytes,
                kind,
                per_connection: false,
            });
        }
        for (id, history) in (0..).zip(&histories) {
            if history.alive && history.invalidations > 0 {
                let kind = Kind::Invalidate;
                steps.push(Step {
                    id,
                    version: 0,
                    bytes: 0,
                    kind,
                    per_connection: false,
                });
            }
        }
        for step in &mut steps {
            step.per_connection = histories[step.id as usize].invalidations > 0;
        }
        Self {
            largest_row: steps
                .iter()
                .map(|step| step.bytes as usize)
                .max()
                .unwrap_or(0),
            has_negatives: steps.iter().any(|step| step.kind == Kind::NoRow),
            steps,
            histories,
        }
    }

    pub(super) fn distinct_keys(&self) -> usize {
        self.histories.len()
    }

    /// Roughly the most that `connections` could put in caches of `entries` entries in all.
    pub(super) fn footprint(&self, connections: usize, shared: bool, entries: usize) -> u64 {
        const ENTRY_BYTES: u64 = 64;
        let of_key = |history: &History| {
            let copies = if shared && history.invalidations == 0 {
                1
            } else {
                connections
            };
            (u64::from(history.largest_row) + ENTRY_BYTES) * copies as u64
        };
        let everything = self
            .histories
            .iter()
            .map(of_key)
            .fold(0, u64::saturating_add);
        everything.min((entries as u64).saturating_mul(self.largest_row as u64 + ENTRY_BYTES))
    }
}
