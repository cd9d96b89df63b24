//! Problem 3: snapshots and commits, while every connection is inside a transaction.

use std::sync::OnceLock;

use nearside_txn::Transactions;

use super::{Error, Findings, Plan};
use crate::replay::Progress;
use crate::rounds::{Length, Race};
use crate::subjects::txn::{Classic, Current, Manager};

const CONNECTIONS: [usize; 4] = [64, 88, 128, 256];
/// Each with the share of its transactions that write, in percent.
const WORKLOADS: [(&str, u8); 2] = [("3 snapshots", 10), ("3 commits", 100)];
const DESIGNS: [&str; 3] = ["nearside", "classic", "current"];

pub(super) fn run(plan: &Plan, findings: &mut Findings, progress: Progress) -> Result<(), Error> {
    findings.note(
        "3: transactions, each with a snapshot and two checks of what it sees. A tenth of them \
         write in `snapshots`, and all in `commits`. `classic` and `current` are PostgreSQL's \
         designs: the second reuses snapshots, and has a commit log in banks."
            .to_owned(),
    );
    for (problem, write_percent) in WORKLOADS {
        for connections in CONNECTIONS {
            let cell = Cell {
                connections,
                threads: plan.threads.min(connections),
                write_percent,
                wrong: OnceLock::new(),
            };
            let ours = <Transactions as Manager>::new(connections);
            let (classic, current) = (Classic::new(connections), Current::new(connections));
            let mut race = Race::new(cell.threads);
            race.rounds(plan.rounds).length(Length::Time(plan.turn));
            cell.enter(&mut race, DESIGNS[0], &ours);
            cell.enter(&mut race, DESIGNS[1], &classic);
            cell.enter(&mut race, DESIGNS[2], &current);
            let stage = format!("{connections} connections, {write_percent}% writing");
            let outcome = race.run_with_progress(|share| progress(&stage, share));
            drop(race);
            cell.wrong.into_inner().map_or(Ok(()), Err)?;
            for design in DESIGNS {
                let names = [DESIGNS[0], design];
                findings.design((problem, connections), design, &outcome, names, None);
            }
        }
    }
    Ok(())
}

struct Cell {
    connections: usize,
    threads: usize,
    write_percent: u8,
    wrong: OnceLock<Error>,
}

impl Cell {
    fn enter<'a, M: Manager>(&'a self, race: &mut Race<'a>, design: &'static str, manager: &'a M) {
        race.add(design, move |thread| {
            let indices = (thread..self.connections).step_by(self.threads);
            let mut worker = Worker::new(manager, indices, self.write_percent);
            move || {
                if let Err(fault) = worker.serve() {
                    self.wrong.get_or_init(|| Error::Wrong {
                        design,
                        connections: self.connections,
                        fault,
                    });
                }
            }
        });
    }
}

/// One thread's connections, which it serves in turn.
struct Worker<'a, M: Manager> {
    manager: &'a M,
    /// Each with the id of its open transaction, if that writes.
    connections: Vec<(M::Connection, Option<u64>)>,
    turn: usize,
    write_percent: u8,
    random: fastrand::Rng,
    /// The transaction that this thread last committed.
    committed: Option<u64>,
    /// The one that it last began, while that is open.
    open: Option<u64>,
}

impl<'a, M: Manager> Worker<'a, M> {
    fn new(manager: &'a M, indices: impl Iterator<Item = usize>, write_percent: u8) -> Self {
        let mut indices = indices.peekable();
        Self {
            manager,
            random: fastrand::Rng::with_seed(indices.peek().map_or(0, |&it| it as u64)),
            connections: indices.map(|it| (manager.connect(it), None)).collect(),
            turn: 0,
            write_percent,
            committed: None,
            open: None,
        }
    }

    /// Ends the next connection's transaction, and starts another.
    #[inline]
    fn serve(&mut self) -> Result<(), String> {
        self.turn += 1;
        if self.turn == self.connections.len() {
            self.turn = 0;
        }
        let (manager, (connection, id)) = (self.manager, &mut self.connections[self.turn]);
        manager.release(connection);
        if let Some(ended) = id.take() {
            manager.commit(connection);
            self.committed = Some(ended);
            self.open.take_if(|open| *open == ended);
        }
        if self.random.u8(..100) < self.write_percent {
            *id = Some(manager.begin(connection));
        }
        manager.snapshot(connection);
        if let Some(id) = self.committed.filter(|&id| !manager.sees(connection, id)) {
            return Err(format!(
                "a snapshot misses transaction {id}, which had committed"
            ));
        }
        if let Some(id) = self.open.filter(|&id| manager.sees(connection, id)) {
            return Err(format!(
                "a snapshot sees transaction {id}, which is still open"
            ));
        }
        self.open = id.or(self.open);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gives the same answer about every transaction.
    struct Stubborn<const SEES: bool>(Classic);

    impl<const SEES: bool> Manager for Stubborn<SEES> {
        type Connection = <Classic as Manager>::Connection;

        fn new(connections: usize) -> Self {
            Self(Classic::new(connections))
        }
        fn connect(&self, index: usize) -> Self::Connection {
            self.0.connect(index)
        }
        fn begin(&self, connection: &mut Self::Connection) -> u64 {
            self.0.begin(connection)
        }
        fn commit(&self, _: &mut Self::Connection) {}
        fn snapshot(&self, _: &mut Self::Connection) {}
        fn sees(&self, _: &mut Self::Connection, _: u64) -> bool {
            SEES
        }
        fn release(&self, _: &mut Self::Connection) {}
        fn horizon(&self) -> u64 {
            0
        }
    }

    fn serve<M: Manager>(connections: usize) -> Result<(), String> {
        let manager = M::new(connections);
        let mut worker = Worker::new(&manager, 0..connections, 50);
        (0..100).try_for_each(|_| worker.serve())
    }

    #[test]
    fn a_snapshot_that_sees_too_much_or_too_little_fails() {
        assert_eq!(serve::<Transactions>(1), Ok(()));
        assert_eq!(serve::<Transactions>(4), Ok(()));
        assert!(
            serve::<Stubborn<true>>(4)
                .unwrap_err()
                .contains("still open")
        );
        assert!(
            serve::<Stubborn<false>>(4)
                .unwrap_err()
                .contains("had committed")
        );
    }
}
