//! Random histories, against a model that remembers when each transaction ended.

use std::collections::BTreeSet;

use nearside_txn::{Savepoint, Snapshot, Status, Transactions, Txn};

struct Held {
    snapshot: Snapshot,
    time: u64,
    own: Vec<u64>,
    first_open: u64,
}

struct Open {
    txn: Txn,
    savepoints: Vec<Savepoint>,
}

impl Open {
    fn ids(&self) -> Vec<u64> {
        let children = self.savepoints.iter().map(Savepoint::id);
        children.chain([self.txn.id()]).collect()
    }
}

struct World {
    txns: Transactions,
    random: fastrand::Rng,
    open: Vec<Open>,
    held: Vec<Held>,
    time: u64,
    /// By id: when it committed, if it has.
    committed: Vec<Option<u64>>,
    running: BTreeSet<u64>,
}

impl World {
    fn began(&mut self, id: u64) {
        assert_eq!(id, self.committed.len() as u64);
        self.committed.push(None);
        self.running.insert(id);
    }

    fn ended(&mut self, ids: &[u64], committed: bool) {
        self.time += 1;
        for id in ids {
            assert!(self.running.remove(id));
            self.committed[*id as usize] = committed.then_some(self.time);
        }
    }

    fn first_open(&self) -> u64 {
        let next = self.committed.len() as u64;
        self.running.first().copied().unwrap_or(next)
    }

    /// Mostly one of the newest, so that some grow old.
    fn pick(&mut self, len: usize) -> Option<usize> {
        let reach = if self.random.u8(..50) == 0 {
            len
        } else {
            len.min(3)
        };
        (len > 0).then(|| len - 1 - self.random.usize(..reach))
    }

    fn step(&mut self, crowd: usize) {
        match (self.random.u8(..12), self.pick(self.open.len())) {
            (0..=3, _) if self.open.len() < crowd => {
                let txn = self.txns.begin().unwrap();
                self.began(txn.id());
                let savepoints = Vec::new();
                self.open.push(Open { txn, savepoints });
            }
            (choice @ 4..=6, Some(at)) => {
                let open = self.open.remove(at);
                self.ended(&open.ids(), choice != 6);
                match choice {
                    6 => open.txn.abort(),
                    _ => open.txn.commit().unwrap(),
                }
            }
            (7, Some(at)) => {
                let savepoint = self.open[at].txn.savepoint().unwrap();
                self.began(savepoint.id());
                self.open[at].savepoints.push(savepoint);
            }
            (8, Some(at)) if !self.open[at].savepoints.is_empty() => {
                let Open { txn, savepoints } = &mut self.open[at];
                let mut undone = savepoints.split_off(self.random.usize(..savepoints.len()));
                let ids: Vec<_> = undone.iter().map(Savepoint::id).collect();
                txn.rollback_to(undone.remove(0)).unwrap();
                self.ended(&ids, false);
            }
            (9, at) => self.take_snapshot(at),
            _ => self.check(),
        }
    }

    fn take_snapshot(&mut self, from: Option<usize>) {
        let (snapshot, own) = match from.filter(|_| self.random.bool()) {
            Some(at) => (self.open[at].txn.snapshot(), self.open[at].ids()),
            None => (self.txns.snapshot(), Vec::new()),
        };
        assert_eq!(snapshot.lowest_running(), self.first_open());
        self.held.push(Held {
            snapshot: if self.random.bool() {
                snapshot.clone()
            } else {
                snapshot
            },
            time: self.time,
            own,
            first_open: self.first_open(),
        });
        if let Some(at) = self.pick(self.held.len()).filter(|_| self.held.len() > 5) {
            self.held.remove(at);
        }
    }

    fn check(&mut self) {
        let next = self.committed.len() as u64;
        let back = 1 << self.random.u8(..14);
        let id = self.random.u64(next.saturating_sub(back)..next);
        let committed = self.committed[id as usize];
        for held in &self.held {
            let visible = held.own.contains(&id) || committed.is_some_and(|at| at <= held.time);
            assert_eq!(held.snapshot.sees(id).unwrap(), visible, "{id}");
        }
        let status = match committed {
            Some(_) => Status::Committed,
            None if self.running.contains(&id) => Status::InProgress,
            None => Status::Aborted,
        };
        assert_eq!(self.txns.status(id).unwrap(), status, "{id}");
        if self.random.u8(..20) == 0 {
            let oldest = self.held.first().map(|held| held.first_open);
            assert_eq!(self.txns.horizon(), oldest.unwrap_or(self.first_open()));
        }
    }
}

#[test]
fn every_answer_matches_the_model() {
    for (seed, crowd) in [(1, 1), (2, 4), (3, 60), (4, 3000)] {
        let mut world = World {
            txns: Transactions::in_memory(),
            random: fastrand::Rng::with_seed(seed),
            open: Vec::new(),
            held: Vec::new(),
            time: 0,
            committed: vec![None, Some(0), Some(0)],
            running: BTreeSet::new(),
        };
        (0..40_000).for_each(|_| world.step(crowd));
        assert!(world.committed.len() > 5000);
    }
}
