//! Commits, snapshots and statuses are linearizable together, and the horizon passes no snapshot.
//!
//! The state is the set of committed ids, and a snapshot is a read of all of it. So a snapshot sees
//! every commit that had returned, any two agree on the order of commits, savepoints appear with
//! their transaction or never, and answers do not change.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use nearside::txn::{Snapshot, Status, Transactions, Txn};
use nearside_stress_tests::history::{
    Evidence, History, Recorder, Spec, THREADS, Violation, holds, rejects,
};
use nearside_stress_tests::{Machine, doze};

use crate::NO_ORDER;

/// A set of a round's ids, each by its place in the roll.
type Ids = u128;
const IDS_OF_A_THREAD: usize = Ids::BITS as usize / THREADS;

#[derive(Clone, Copy, Debug)]
struct Answers {
    asked: Ids,
    committed: Ids,
}

#[derive(Clone, Debug)]
enum Op {
    Commit(Ids),
    /// All these answers were true at one moment.
    Saw(Vec<Answers>),
}

impl Spec for Op {
    type State = Ids;
    type Op = Self;

    fn step(&committed: &Ids, op: &Self) -> Option<Ids> {
        let is_true = |it: &Answers| it.committed == committed & it.asked;
        match op {
            Self::Commit(ids) => Some(committed | ids),
            Self::Saw(answers) => answers.iter().all(is_true).then_some(committed),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Fault {
    None,
    /// A snapshot answers from the statuses as they are when it is asked.
    LiveAnswers,
    /// A snapshot is taken a moment before it is asked for.
    StaleSnapshot,
    /// A savepoint is a transaction of its own, which commits just before its parent.
    LooseSavepoint,
    /// The horizon is the lowest id that is running, whatever snapshots there are.
    HeedlessHorizon,
}

struct Round<'a> {
    txns: &'a Transactions,
    fault: Fault,
    /// The ids that have begun, and 0 in the other places.
    roll: [AtomicU64; Ids::BITS as usize],
    /// The highest horizon that a call has returned.
    horizon: Mutex<u64>,
}

struct Open {
    txn: Txn,
    loose: Option<Txn>,
    /// Its own id and those of its savepoints that were not rolled back.
    ids: Ids,
}

struct Held {
    snapshot: Snapshot,
    time: Range<u64>,
    /// The ids that it sees because it was taken from their transaction.
    own: Ids,
    first_answers: Answers,
}

impl Round<'_> {
    fn begun(&self) -> impl Iterator<Item = (Ids, u64)> {
        let places = self.roll.iter().enumerate();
        // ORDERING: pairs with the store in `begin`.
        let ids = places.map(|(place, id)| (1 << place, id.load(Acquire)));
        ids.filter(|&(_, id)| id != 0)
    }

    fn is_committed(&self, id: u64) -> bool {
        self.txns.status(id).unwrap() == Status::Committed
    }

    fn begin(&self, places: &mut Range<usize>) -> Option<Open> {
        let mut enrol = |id| {
            let place = places.next()?;
            // ORDERING: pairs with `begun`, so that nobody asks about an id before it has begun.
            self.roll[place].store(id, Release);
            Some(1 << place)
        };
        let mut txn = self.txns.begin().unwrap();
        let (mut ids, mut loose) = (enrol(txn.id())?, None);
        if txn.id().is_multiple_of(2) {
            // The savepoint is then often in another word of the log, or another generation.
            (0..txn.id() % 48).for_each(|_| self.txns.begin().unwrap().abort());
            ids |= enrol(match self.fault {
                Fault::LooseSavepoint => loose.insert(self.txns.begin().unwrap()).id(),
                _ => txn.savepoint().unwrap().id(),
            })?;
        }
        if txn.id().is_multiple_of(3) {
            let undone = txn.savepoint().unwrap();
            enrol(undone.id())?;
            txn.rollback_to(undone).unwrap();
        }
        Some(Open { txn, loose, ids })
    }

    fn ask(&self, snapshot: &Snapshot, own: Ids) -> Result<Answers, Violation> {
        let (mut asked, mut seen) = (0, 0);
        for (bit, id) in self.begun() {
            let sees = match self.fault {
                Fault::LiveAnswers => own & bit != 0 || self.is_committed(id),
                _ => snapshot.sees(id).unwrap(),
            };
            asked |= bit;
            seen |= if sees { bit } else { 0 };
        }
        let sees_own = seen & own == own;
        Violation::unless(sees_own, format_args!("a snapshot misses its own work"))?;
        Ok(Answers {
            asked,
            committed: seen & !own,
        })
    }

    fn hold(&self, open: Option<&Open>, log: &mut Recorder<Op>) -> Result<Held, Violation> {
        let stale = (self.fault == Fault::StaleSnapshot).then(|| self.txns.snapshot());
        stale.iter().for_each(|_| doze());
        let open = open.filter(|open| stale.is_none() && open.loose.is_none());
        let start = log.now();
        let snapshot = open.map_or_else(|| self.txns.snapshot(), |open| open.txn.snapshot());
        let time = start..log.now();
        let snapshot = if log.rng.bool() {
            snapshot.clone()
        } else {
            snapshot
        };
        let (snapshot, own) = (stale.unwrap_or(snapshot), open.map_or(0, |open| open.ids));
        Ok(Held {
            first_answers: self.ask(&snapshot, own)?,
            snapshot,
            time,
            own,
        })
    }

    fn horizon(&self) -> u64 {
        if self.fault != Fault::HeedlessHorizon {
            return self.txns.horizon();
        }
        let is_running = |&id: &u64| self.txns.status(id).unwrap() == Status::InProgress;
        let (next, floor) = (self.txns.next_id(), self.txns.horizon());
        (floor..next).find(is_running).unwrap_or(next)
    }

    /// Checks the horizon against a snapshot that is still held, and then records the snapshot.
    fn release(&self, held: Held, log: &mut Recorder<Op>) -> Result<(), Violation> {
        let earlier = *self.horizon.lock().unwrap();
        let horizon = self.horizon();
        Violation::unless(horizon >= earlier, format_args!("the horizon went back"))?;
        let answers = self.ask(&held.snapshot, held.own)?;
        for (bit, id) in self.begun().filter(|&(_, id)| id < horizon) {
            let status = self.txns.status(id).unwrap();
            let is_seen = answers.committed & bit != 0;
            let agrees = status.is_final() && is_seen == (status == Status::Committed);
            let message = format_args!("the horizon {horizon} passed {id}, which is {status}");
            Violation::unless(agrees || answers.asked & bit == 0, message)?;
        }
        let mut highest = self.horizon.lock().unwrap();
        if horizon > *highest {
            *highest = horizon;
            log.note("horizons");
        }
        log.push(0, held.time, Op::Saw(vec![held.first_answers, answers]));
        Ok(())
    }

    fn status(&self, log: &mut Recorder<Op>) {
        let begun: Vec<_> = self.begun().collect();
        log.call(0, |_, rng| {
            let (asked, id) = rng.choice(begun)?;
            let committed = if self.is_committed(id) { asked } else { 0 };
            Some(Op::Saw(vec![Answers { asked, committed }]))
        });
    }

    fn work(&self, log: &mut Recorder<Op>) -> Result<(), Violation> {
        let mut places = log.thread * IDS_OF_A_THREAD..(log.thread + 1) * IDS_OF_A_THREAD;
        let (mut open, mut held) = (Vec::new(), VecDeque::new());
        while !places.is_empty() || !open.is_empty() {
            match log.rng.u8(..8) {
                0 | 1 => open.extend(self.begin(&mut places)),
                2..5 if !open.is_empty() => {
                    let Open { txn, loose, ids } = open.swap_remove(log.rng.usize(..open.len()));
                    log.call(0, |_, rng| {
                        (rng.u8(..5) != 0).then(|| {
                            let commit = |txn: Txn| match rng.bool() {
                                true => txn.commit(),
                                false => txn.prepare()?.commit(),
                            };
                            loose.into_iter().chain([txn]).try_for_each(commit).unwrap();
                            Op::Commit(ids)
                        })
                    });
                }
                5 | 6 => held.push_back(self.hold(log.rng.choice(&open), log)?),
                _ => self.status(log),
            }
            if held.len() > 2 {
                self.release(held.pop_front().unwrap(), log)?;
            }
        }
        held.into_iter().try_for_each(|it| self.release(it, log))
    }
}

fn round(txns: &Transactions, fault: Fault) -> Result<Evidence, Violation> {
    let round = Round {
        txns,
        fault,
        roll: [const { AtomicU64::new(0) }; _],
        horizon: Mutex::new(txns.horizon()),
    };
    let (first, mut history) = (txns.next_id(), History::new(Machine::Real));
    history.record(|log| round.work(log))?;
    history.note("ids", txns.next_id() - first);
    history.check::<Op>()
}

/// The ids fill more than a page of the log, and dozens of generations.
#[test]
fn snapshots_and_commits_are_linearizable() {
    let quota = [("ids", 40_000), ("overlaps", 500), ("horizons", 200)];
    let txns = Transactions::in_memory();
    holds(&quota, || round(&txns, Fault::None));
}

fn rejects_fault(expected: &str, fault: Fault) {
    rejects(expected, || round(&Transactions::in_memory(), fault));
}

#[test]
fn rejects_answers_that_change() {
    rejects_fault(NO_ORDER, Fault::LiveAnswers);
}

#[test]
fn rejects_a_snapshot_that_misses_a_commit() {
    rejects_fault(NO_ORDER, Fault::StaleSnapshot);
}

#[test]
fn rejects_a_savepoint_that_commits_on_its_own() {
    rejects_fault(NO_ORDER, Fault::LooseSavepoint);
}

#[test]
fn rejects_a_horizon_that_passes_a_snapshot() {
    rejects_fault("the horizon", Fault::HeedlessHorizon);
}
