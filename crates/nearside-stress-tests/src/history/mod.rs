//! Recording what threads did and saw, and checking it against a specification.
//!
//! # Time
//!
//! Calls are stamped from one counter, with a read-modify-write that acquires and releases. So if
//! one call's end has a lower stamp than another's start, the first *happens before* the second,
//! which is the order that the guarantees speak of. A clock of the machine's would not do: a call
//! can return while its store is still in its core's buffer, and a correct structure would be
//! blamed. The price is a fence between calls, so no history shows a reordering of two calls.
//!
//! # Interleaving
//!
//! A signal puts each thread to sleep at random instructions. So calls overlap, and the narrow
//! windows inside them are hit, even if the threads share one busy core.

mod check;
mod register;
mod rounds;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Barrier;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;

pub use check::{Spec, Violation};
use nearside::numa::current_node;
pub use register::{Access, Content};
pub use rounds::{Evidence, holds, rejects};

use crate::interrupt::{doze, interrupted};
use crate::{Machine, Rng, rng};

/// How many threads take part.
pub const THREADS: usize = 4;

/// One call, as far as it concerns one key.
#[derive(Clone, Debug)]
pub struct Event<Op> {
    /// Histories of different keys are checked apart.
    pub key: u64,
    /// The node that the thread was on.
    pub node: u32,
    /// The stamps before and after the call.
    pub time: Range<u64>,
    /// What it did and saw.
    pub op: Op,
}

/// One thread's part in a [`History`].
#[derive(Debug)]
pub struct Recorder<'h, Op> {
    /// Which thread it is, from 0.
    pub thread: usize,
    /// For its choices.
    pub rng: Rng,
    machine: Machine,
    clock: &'h AtomicU64,
    events: Vec<Event<Op>>,
    evidence: Evidence,
}

impl<Op> Recorder<'_, Op> {
    /// The next stamp. No two are equal, and none is 0.
    pub fn now(&self) -> u64 {
        // ORDERING: pairs with every earlier stamp, so that their order is happens-before.
        self.clock.fetch_add(1, Ordering::AcqRel) + 1
    }

    /// Makes one call on `key`, and records it unless it returns `None`. `call` gets a number that
    /// nobody else writes.
    pub fn call<R: Into<Option<Op>>>(&mut self, key: u64, call: impl FnOnce(u64, &mut Rng) -> R) {
        self.wander();
        let start = self.now();
        let op = call(start, &mut self.rng);
        let end = self.now();
        if let Some(op) = op.into() {
            self.push(key, start..end, op);
        }
    }

    /// Records a call that the caller has stamped, on the thread's present node.
    pub fn push(&mut self, key: u64, time: Range<u64>, op: Op) {
        let node = current_node();
        self.events.push(Event {
            key,
            node,
            time,
            op,
        });
    }

    /// Now and then moves the thread to another node.
    pub fn wander(&mut self) {
        self.machine.wander(&mut self.rng);
    }

    /// Counts a piece of evidence.
    pub fn note(&mut self, what: &'static str) {
        self.evidence.add(what, 1);
    }
}

/// What all threads did to one structure.
#[derive(Debug)]
pub struct History<Op> {
    machine: Machine,
    clock: AtomicU64,
    /// Each key's events, by their start.
    keys: BTreeMap<u64, Vec<Event<Op>>>,
    evidence: Evidence,
}

impl<Op: Send> History<Op> {
    /// An empty history of threads on `machine`.
    pub fn new(machine: Machine) -> Self {
        Self {
            machine,
            clock: AtomicU64::new(0),
            keys: BTreeMap::new(),
            evidence: Evidence::default(),
        }
    }

    /// Runs `work` on [`THREADS`] threads, and adds what they record.
    ///
    /// # Errors
    /// If one of them has seen a violation for itself.
    pub fn record(
        &mut self,
        work: impl Fn(&mut Recorder<'_, Op>) -> Result<(), Violation> + Sync,
    ) -> Result<(), Violation> {
        let ready = Barrier::new(THREADS);
        let run = |thread| {
            let _seat = self.machine.enter(thread);
            let mut recorder = Recorder {
                thread,
                rng: rng(),
                machine: self.machine,
                clock: &self.clock,
                events: Vec::new(),
                evidence: Evidence::default(),
            };
            ready.wait();
            interrupted(&|_| doze(), || work(&mut recorder))?;
            Ok((recorder.events, recorder.evidence))
        };
        let parts: Result<Vec<_>, Violation> = thread::scope(|scope| {
            let run = &run;
            let threads: [_; THREADS] = std::array::from_fn(|nth| scope.spawn(move || run(nth)));
            threads.into_iter().map(|it| it.join().unwrap()).collect()
        });
        for (events, evidence) in parts? {
            self.evidence.merge(&evidence);
            for event in events {
                self.keys.entry(event.key).or_default().push(event);
            }
        }
        for events in self.keys.values_mut() {
            events.sort_by_key(|event| event.time.start);
        }
        Ok(())
    }

    /// Each key's events, by their start, for adding what is known only afterwards.
    pub fn keys_mut(&mut self) -> impl Iterator<Item = &mut [Event<Op>]> {
        self.keys.values_mut().map(Vec::as_mut_slice)
    }

    /// Adds to the evidence.
    pub fn note(&mut self, what: &'static str, count: u64) {
        self.evidence.add(what, count);
    }

    /// Checks that each key's calls are linearizable under `S`.
    ///
    /// # Errors
    /// If they are not.
    pub fn check<S: Spec<Op = Op>>(self) -> Result<Evidence, Violation> {
        self.check_each(check::linearizable::<S>)
    }

    fn check_each(
        mut self,
        check: impl Fn(&[Event<Op>]) -> Result<(), Violation>,
    ) -> Result<Evidence, Violation> {
        for events in self.keys.values() {
            check(events)?;
            self.evidence.add("calls", events.len() as u64);
            self.evidence.add("overlaps", overlaps(events));
        }
        Ok(self.evidence)
    }
}

/// How many calls began while another on the same key was under way.
fn overlaps<Op>(events: &[Event<Op>]) -> u64 {
    let (mut count, mut previous_start, mut latest_end) = (0, 0, 0);
    for Event { time, .. } in events {
        // Events with one start are parts of one call.
        count += u64::from(previous_start < time.start && time.start < latest_end);
        (previous_start, latest_end) = (time.start, latest_end.max(time.end));
    }
    count
}
