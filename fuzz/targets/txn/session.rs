//! Transactions and snapshots between two restarts.

use std::collections::BTreeMap;
use std::time::Duration;

use arbitrary::Arbitrary;
use nearside::txn::{Error, Savepoint, Snapshot, Status, Transactions, Txn};
use nearside_fuzz::{pick, skewed, take};

use crate::restart::{Restart, Wal};

#[derive(Arbitrary, Clone, Copy, Debug)]
pub enum Step {
    Begin,
    /// Runs that many transactions, to reach other words, generations and pages.
    Burn {
        count: u16,
        commit: bool,
    },
    Savepoint(u8),
    Rollback {
        txn: u8,
        savepoint: u8,
    },
    Commit(u8),
    Abort(u8),
    Snapshot {
        of: Option<u8>,
    },
    DropSnapshot(u8),
    Horizon,
    /// Asks every snapshot about every id.
    Audit,
    Checkpoint,
    Truncate {
        at: u8,
        past_horizon: bool,
    },
    /// Makes the write-ahead hook fail, or work again.
    ToggleHook,
    Restart(Restart),
    /// Prepares a transaction and leaves it in doubt.
    Prepare(u8),
    Decide {
        txn: u8,
        commit: bool,
    },
    CloneSnapshot(u8),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    Running,
    Aborted,
    /// With the commit's place in the order, which is also its log position.
    Committed(u64),
}

/// What outlives a restart.
#[derive(Default)]
pub struct History {
    /// Of a run of burned ids, only the first and the last are here.
    pub fates: BTreeMap<u64, Fate>,
    pub commits: u64,
    /// How many commits the last checkpoint covered.
    pub durable: u64,
    pub oldest: u64,
    /// The ids of each transaction that has been prepared, and whether a checkpoint has seen that.
    pub prepared: BTreeMap<Vec<u64>, bool>,
    burned: usize,
}

impl History {
    pub fn note_checkpoint(&mut self) {
        self.durable = self.commits;
        self.prepared
            .retain(|ids, _| self.fates[&ids[0]] == Fate::Running);
        self.prepared.values_mut().for_each(|saved| *saved = true);
    }

    fn in_doubt(&self) -> Vec<&Vec<u64>> {
        let all = self.prepared.keys();
        all.filter(|ids| self.fates[&ids[0]] == Fate::Running)
            .collect()
    }
}

struct Open {
    txn: Txn,
    savepoints: Vec<Savepoint>,
}

impl Open {
    fn ids(&self) -> Vec<u64> {
        self.savepoints
            .iter()
            .map(Savepoint::id)
            .chain([self.txn.id()])
            .collect()
    }
}

#[derive(Clone)]
struct View {
    snapshot: Snapshot,
    commits: u64,
    own: Vec<u64>,
    lowest_running: u64,
}

pub struct Session<'a> {
    txns: Transactions,
    history: &'a mut History,
    wal: &'a Wal,
    open: Vec<Open>,
    views: Vec<View>,
}

/// A call may fail only while the hook does.
fn allow<T>(wal: &Wal, result: Result<T, Error>) -> Option<T> {
    result
        .inspect_err(|error| assert!(wal.is_failing(), "{error}"))
        .ok()
}

impl<'a> Session<'a> {
    pub fn new(txns: Transactions, history: &'a mut History, wal: &'a Wal) -> Self {
        Self {
            txns,
            history,
            wal,
            open: Vec::new(),
            views: Vec::new(),
        }
    }

    fn note_begun(&mut self, id: u64) {
        assert!(
            self.history
                .fates
                .last_key_value()
                .is_none_or(|(&last, _)| id > last),
            "{id} is reused"
        );
        self.history.fates.insert(id, Fate::Running);
    }

    fn begin(&mut self) -> Option<Open> {
        let txn = allow(self.wal, self.txns.begin())?;
        self.note_begun(txn.id());
        Some(Open {
            txn,
            savepoints: Vec::new(),
        })
    }

    fn end(&mut self, open: Option<Open>, commit: bool) {
        let Some(open) = open else { return };
        let (ids, lsn, mut fate) = (open.ids(), self.history.commits + 1, Fate::Aborted);
        if !commit {
            open.txn.abort();
        } else if allow(self.wal, open.txn.commit_with_lsn(lsn)).is_some() {
            (self.history.commits, fate) = (lsn, Fate::Committed(lsn));
        }
        self.history
            .fates
            .extend(ids.into_iter().map(|id| (id, fate)));
    }

    fn decide(&mut self, choice: u8, commit: bool) {
        let Some(prepared) = take(&mut self.txns.in_doubt(), choice) else {
            return;
        };
        let (ids, lsn) = (Vec::from_iter(prepared.ids()), self.history.commits + 1);
        let (result, fate) = match commit {
            true => (prepared.commit_with_lsn(lsn), Fate::Committed(lsn)),
            false => (prepared.abort(), Fate::Aborted),
        };
        if allow(self.wal, result).is_some() {
            self.history.commits += u64::from(commit);
            self.history
                .fates
                .extend(ids.into_iter().map(|id| (id, fate)));
        }
    }

    fn burn(&mut self, count: usize, commit: bool) {
        let count = count.min(34_000 - self.history.burned);
        self.history.burned += count;
        for at in 0..count {
            if at == 0 || at == count - 1 {
                let open = self.begin();
                self.end(open, commit);
            } else if let Some(txn) = allow(self.wal, self.txns.begin()).filter(|_| commit) {
                allow(self.wal, txn.commit());
            }
        }
    }

    fn lowest_running(&self) -> u64 {
        self.open
            .iter()
            .map(|it| it.txn.id())
            .chain(self.history.in_doubt().into_iter().map(|ids| ids[0]))
            .fold(self.txns.next_id(), u64::min)
    }

    fn horizon(&self) -> u64 {
        let expected = self
            .views
            .iter()
            .map(|it| it.lowest_running)
            .fold(self.lowest_running(), u64::min);
        assert_eq!(self.txns.horizon(), expected);
        expected
    }

    fn view(&self, of: Option<&Open>) -> View {
        View {
            snapshot: of.map_or_else(|| self.txns.snapshot(), |it| it.txn.snapshot()),
            commits: self.history.commits,
            own: of.map(Open::ids).unwrap_or_default(),
            lowest_running: self.lowest_running(),
        }
    }

    pub fn audit(&self) {
        let fresh = self.view(None);
        assert_eq!(fresh.snapshot.lowest_running(), fresh.lowest_running);
        let in_doubt = Vec::from_iter(
            self.txns
                .in_doubt()
                .iter()
                .map(|it| Vec::from_iter(it.ids())),
        );
        assert_eq!(Vec::from_iter(&in_doubt), self.history.in_doubt());
        assert!(!fresh.snapshot.sees(self.txns.next_id()).unwrap());
        for (&id, &fate) in &self.history.fates {
            if id < self.history.oldest {
                assert!(matches!(self.txns.status(id), Err(Error::Truncated { .. })));
                assert!(matches!(
                    fresh.snapshot.sees(id),
                    Err(Error::Truncated { .. })
                ));
                continue;
            }
            let status = match self.txns.wait_timeout(id, Duration::ZERO) {
                Err(Error::TimedOut { .. }) => Some(Status::InProgress),
                other => allow(self.wal, other),
            };
            let expected = match fate {
                Fate::Running => Status::InProgress,
                Fate::Aborted => Status::Aborted,
                Fate::Committed(_) => Status::Committed,
            };
            assert!(
                status.is_none_or(|it| it == expected),
                "{id} is {status:?}, not {fate:?}"
            );
            for view in self.views.iter().chain([&fresh]) {
                let expected = view.own.contains(&id)
                    || matches!(fate, Fate::Committed(at) if at <= view.commits);
                let seen = allow(self.wal, view.snapshot.sees(id));
                assert!(
                    seen.is_none_or(|it| it == expected),
                    "{id}, {fate:?}, is seen: {seen:?}"
                );
            }
        }
    }

    fn truncate(&mut self, at: u8, past_horizon: bool) {
        let horizon = self.horizon();
        if past_horizon {
            return assert!(matches!(
                self.txns.truncate(horizon + 1),
                Err(Error::PastHorizon { .. })
            ));
        }
        let below = self.history.fates.range(..horizon).map(|(&id, _)| id);
        let before = *pick(&Vec::from_iter(below.chain([horizon])), at).unwrap();
        if allow(self.wal, self.txns.truncate(before)).is_some() {
            self.history.oldest = self.history.oldest.max(before);
            self.history.note_checkpoint();
        }
        assert_eq!(self.txns.oldest(), self.history.oldest.max(3));
    }

    pub fn step(&mut self, step: Step) {
        match step {
            Step::Begin => {
                let open = self.begin();
                self.open.extend(open);
            }
            Step::Burn { count, commit } => self.burn(skewed(count), commit),
            Step::Savepoint(choice) => {
                let Some(mut open) = take(&mut self.open, choice) else {
                    return;
                };
                if let Some(savepoint) = allow(self.wal, open.txn.savepoint()) {
                    self.note_begun(savepoint.id());
                    open.savepoints.push(savepoint);
                }
                self.open.push(open);
            }
            Step::Rollback { txn, savepoint } => {
                let Some(mut open) = take(&mut self.open, txn) else {
                    return;
                };
                if let Some(at) = usize::from(savepoint).checked_rem(open.savepoints.len()) {
                    let undone = open.savepoints.split_off(at);
                    self.history
                        .fates
                        .extend(undone.iter().map(|it| (it.id(), Fate::Aborted)));
                    for (later, savepoint) in undone.into_iter().enumerate() {
                        assert_eq!(open.txn.rollback_to(savepoint).is_ok(), later == 0);
                    }
                }
                assert_eq!(Some(open.txn.current_id()), open.ids().into_iter().max());
                self.open.push(open);
            }
            Step::Commit(choice) | Step::Abort(choice) => {
                let open = take(&mut self.open, choice);
                self.end(open, matches!(step, Step::Commit(_)));
            }
            Step::Snapshot { of } => self
                .views
                .push(self.view(of.and_then(|it| pick(&self.open, it)))),
            Step::DropSnapshot(choice) => drop(take(&mut self.views, choice)),
            Step::Horizon => _ = self.horizon(),
            Step::Audit => self.audit(),
            Step::Checkpoint => {
                if allow(self.wal, self.txns.checkpoint()).is_some() {
                    self.history.note_checkpoint();
                }
            }
            Step::Truncate { at, past_horizon } => self.truncate(at, past_horizon),
            Step::ToggleHook => self.wal.set_failing(!self.wal.is_failing()),
            Step::Restart(_) => {}
            Step::Prepare(choice) => {
                if let Some(open) = take(&mut self.open, choice) {
                    let ids = open.txn.prepare().unwrap().ids().collect();
                    self.history.prepared.insert(ids, false);
                }
            }
            Step::Decide { txn, commit } => self.decide(txn, commit),
            Step::CloneSnapshot(choice) => self.views.extend(pick(&self.views, choice).cloned()),
        }
    }
}
