//! A trace, prepared so that many connections can replay it at once, in endless laps.
//!
//! Connections start at different places in the trace, so they disagree about which version of
//! a row is current. Sharing such a key would leave no right answer to check against, and would
//! let one connection's invalidations cost a shared cache misses that private caches are spared.
//!
//! # Invariants
//! - A key that the trace never writes or invalidates is common to all connections, and has one answer.
//! - Each connection has its own copy of every other key, as it has its own temporary tables.
//! - A lap ends by invalidating the copies still alive, so the next lap starts afresh.
//!
//! So every lookup has exactly one right answer, however the connections interleave.

use hashbrown::HashMap;

use super::{Answer, Budget, Error, WrongAnswer};
use crate::trace::{Action, Trace};

/// A row starts with its stamp, so it is at least this long.
const STAMP_BYTES: u32 = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Row,
    NoRow,
    Invalidate,
    Write,
}

/// One event.
#[derive(Clone, Copy)]
pub(super) struct Step {
    /// The key's rank by first appearance, which leaves room for a connection's number.
    pub(super) id: u32,
    /// How many times the key has been written or invalidated.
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

    /// The right answer to this lookup of `key`, or the row that this write stores.
    #[inline]
    pub(super) fn answer(&self, key: u64) -> Answer {
        match self.kind {
            Kind::Row | Kind::Write => Answer::Row {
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
    /// Its writes and invalidations.
    changes: u32,
    /// Looked up or written since its last invalidation.
    alive: bool,
    is_looked_up: bool,
    ever_absent: bool,
    largest_row: u32,
}

/// A trace in which every lookup has one right answer, whichever connection makes it.
pub struct Script<'t> {
    pub(super) trace: &'t Trace,
    /// The trace's events at their own indices, then the invalidations that end a lap.
    pub(super) steps: Vec<Step>,
    /// The first lookup of each key that never changes.
    pub(super) common: Vec<Step>,
    histories: Vec<History>,
    pub(super) largest_row: usize,
}

impl<'t> Script<'t> {
    /// Prepares `trace`.
    pub fn new(trace: &'t Trace) -> Self {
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
                Action::Write => (Kind::Write, STAMP_BYTES),
            };
            let history = &mut histories[id as usize];
            history.alive = kind != Kind::Invalidate;
            history.ever_absent |= kind == Kind::NoRow;
            history.is_looked_up |= event.action.is_lookup();
            history.changes += u32::from(!event.action.is_lookup());
            history.largest_row = history.largest_row.max(bytes);
            let version = history.changes;
            steps.push(Step {
                id,
                version,
                bytes,
                kind,
                per_connection: false,
            });
        }
        for (id, history) in (0..).zip(&histories) {
            if history.alive && history.changes > 0 {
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
        let (mut common, mut seen) = (Vec::new(), 0);
        for step in &mut steps {
            step.per_connection = histories[step.id as usize].changes > 0;
            let is_first = step.id == seen;
            seen += u32::from(is_first);
            common.extend((is_first && !step.per_connection).then_some(*step));
        }
        let largest_row = histories.iter().map(|key| key.largest_row as usize).max();
        Self {
            trace,
            steps,
            common,
            histories,
            largest_row: largest_row.unwrap_or(0),
        }
    }

    /// The trace's own events.
    pub(super) fn events(&self) -> &[Step] {
        &self.steps[..self.trace.events.len()]
    }

    /// How many keys there are, counting those that are only invalidated.
    pub(super) fn ids(&self) -> usize {
        self.histories.len()
    }

    /// How many distinct keys are looked up.
    pub fn keys(&self) -> usize {
        self.histories.iter().filter(|key| key.is_looked_up).count()
    }

    /// How many distinct keys a cache is given, by a lookup or by a write.
    pub(super) fn stored_keys(&self) -> usize {
        let is_stored = |key: &&History| key.largest_row > 0 || key.ever_absent;
        self.histories.iter().filter(is_stored).count()
    }

    /// A budget of `entries`, split as the keys are between rows and "no such row" answers.
    pub fn budget(&self, entries: usize) -> Budget {
        let count = |has: fn(&&History) -> bool| self.histories.iter().filter(has).count() as u128;
        let (rows, absent) = (count(|it| it.largest_row > 0), count(|it| it.ever_absent));
        let share = (entries as u128 * absent).div_ceil((rows + absent).max(1)) as usize;
        let negative = share.min(entries.saturating_sub(usize::from(rows > 0)));
        Budget { entries, negative }
    }

    /// Roughly the most memory that `connections` could fill in a cache of `entries` entries.
    pub(super) fn footprint(&self, connections: usize, entries: usize) -> usize {
        const ENTRY_BYTES: usize = 64;
        let (mut bytes, mut held) = (0_usize, 0_usize);
        for history in &self.histories {
            let copies = if history.changes == 0 { 1 } else { connections };
            bytes = bytes.saturating_add((history.largest_row as usize + ENTRY_BYTES) * copies);
            held += copies;
        }
        // A cache that cannot hold them all may happen to keep the larger rows.
        let each = (2 * bytes / held.max(1)).min(self.largest_row + ENTRY_BYTES);
        bytes.min(entries.saturating_mul(each))
    }

    pub(super) fn blame(&self, cache: &'static str, answer: WrongAnswer) -> Error {
        Error::Wrong {
            trace: self.trace.name.clone(),
            cache,
            key: self.trace.events[answer.event].key,
            answer,
        }
    }

    /// Fails if caches of `entries` entries, which need `bytes`, do not fit in `limit`.
    pub(super) fn fit(&self, entries: usize, bytes: usize, limit: usize) -> Result<(), Error> {
        let too_large = || Error::TooLarge {
            trace: self.trace.name.clone(),
            entries,
            bytes,
            limit,
        };
        (bytes <= limit).then_some(()).ok_or_else(too_large)
    }
}

impl std::fmt::Debug for Script<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Script").field(&self.trace.name).finish()
    }
}
