//! One connection's walk through a script. This is the loop that is timed.

use std::fmt;
use std::ops::AddAssign;

use super::script::{Kind, Script, Step};
use super::{Answer, Subject};

/// Events that a connection replays before the next one on its thread takes over.
pub const TURN: usize = 100;

#[derive(Clone, Copy, Default)]
pub(super) struct Tally {
    pub(super) lookups: u64,
    pub(super) misses: u64,
}

impl Tally {
    pub(super) fn hit_ratio(self) -> f64 {
        (self.lookups - self.misses) as f64 / self.lookups.max(1) as f64
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.lookups += other.lookups;
        self.misses += other.misses;
    }
}

/// A hit that disagreed with the trace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WrongAnswer {
    /// The index of the lookup among the trace's events.
    pub event: usize,
    /// What the trace says.
    pub expected: Answer,
    /// What the cache said.
    pub found: Answer,
}

impl Answer {
    /// Fails unless `found`, a cache's answer to the lookup at `event`, is this one.
    #[inline(always)]
    pub(super) fn check(self, found: Self, event: usize) -> Result<(), WrongAnswer> {
        (found == self).then_some(()).ok_or(WrongAnswer {
            event,
            expected: self,
            found,
        })
    }
}

impl fmt::Display for WrongAnswer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |answer| match answer {
            Answer::Row { bytes, .. } => format!("a row of {bytes} bytes"),
            Answer::NoRow => "\"no such row\"".to_owned(),
        };
        let (expected, found) = (describe(self.expected), describe(self.found));
        if expected == found {
            write!(f, "it gave {found} that is stale or belongs to another key")
        } else {
            write!(f, "it gave {found} instead of {expected}")
        }
    }
}

/// Stands in for the storage behind a cache: a miss costs only the copy of a row from here.
pub(super) struct Storage(Box<[u8]>);

impl Storage {
    pub(super) fn new(script: &Script) -> Self {
        Self(vec![0xab; script.largest_row].into())
    }

    fn fetch(&mut self, step: &Step, key: u64) -> Option<&[u8]> {
        (step.kind != Kind::NoRow).then(|| {
            let stamp = step.stamp(key).to_le_bytes();
            self.0[..stamp.len()].copy_from_slice(&stamp);
            &self.0[..step.bytes as usize]
        })
    }
}

pub(super) struct Connection<S: Subject> {
    number: u32,
    /// The index of its next step.
    position: usize,
    local: S::Local,
}

impl<S: Subject> Connection<S> {
    pub(super) fn new(number: u32, position: usize) -> Self {
        Self {
            number,
            position,
            local: S::Local::default(),
        }
    }

    /// Stores the answer of every key that connections have in common, as a long run would.
    pub(super) fn fill(&mut self, script: &Script, cache: &S, storage: &mut Storage) {
        for step in &script.common {
            let key = step.key(self.number);
            cache.insert(&mut self.local, key, storage.fetch(step, key));
        }
    }

    /// Replays `limit` steps, or fewer if the lap ends first.
    #[inline]
    pub(super) fn advance(
        &mut self,
        limit: usize,
        script: &Script,
        cache: &S,
        storage: &mut Storage,
    ) -> Result<Tally, WrongAnswer> {
        let (number, start) = (self.number, self.position);
        let end = script.steps.len().min(start + limit);
        self.position = if end == script.steps.len() { 0 } else { end };
        let mut tally = Tally::default();
        for (event, step) in (start..).zip(&script.steps[start..end]) {
            let key = step.key(number);
            if step.kind == Kind::Invalidate {
                cache.invalidate(&mut self.local, key);
                continue;
            } else if step.kind == Kind::Write {
                cache.insert(&mut self.local, key, storage.fetch(step, key));
                continue;
            }
            tally.lookups += 1;
            let expected = step.answer(key);
            match cache.get(&mut self.local, key) {
                Some(found) => expected.check(found, event)?,
                None => {
                    tally.misses += 1;
                    cache.insert(&mut self.local, key, storage.fetch(step, key));
                }
            }
        }
        Ok(tally)
    }
}
