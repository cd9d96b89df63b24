//! Transaction managers. Each thread serves its share of the connections in turn.

use std::hint::black_box;
use std::os::unix::fs::FileExt;

use nearside_txn::Transactions;

use crate::rounds::Batch;
use crate::subjects::txn::{Classic, Current, Manager};
use crate::sweep::case::{Built, Case, Contender, Roles, Setup, Site, Suite, Thread, looping};
use crate::sweep::traffic::repeat;
use crate::table::{count, counted};

/// A read checks one of this many ids before its thread's latest.
const RECENT: u64 = 1024;
/// Up to this many short transactions come between two that stay open.
const WIDEST_GAP: usize = 100;
const FEW: usize = 100;

#[derive(Clone, Copy)]
enum Workload {
    /// A read takes a snapshot and checks a recent id. A write begins, takes a snapshot and commits.
    /// With `overlap` each stays open until its connection's next turn, so that all are busy.
    Mix { overlap: bool },
    /// Every connection holds a snapshot of its own. An operation is a begin, a snapshot and a
    /// commit. With `turnover` that snapshot replaces the thread's oldest.
    Held { turnover: bool },
    /// Every connection has a transaction open. An operation is a begin, a snapshot and a commit.
    /// With `turnover` it is a random open one that commits, and the new one takes its place.
    Open { turnover: bool },
    /// A commit replaces the oldest snapshot before each call of `horizon`, so that it advances.
    Horizon,
}

pub fn add(suite: &mut Suite, setup: &Setup) {
    let short = Workload::Mix { overlap: false };
    let mixed = |name| Case::new(name, "snapshots and checks, 10% commits").writes(0.1);
    let cases = [
        Case::new("txn/snapshot", "a snapshot and a check of a recent id").alias("idle/check"),
        mixed("txn/mixed"),
        Case::new("txn/commit", "a begin, a snapshot and a commit").writes(1.0),
    ];
    suite.family(cases, designs(short, 0));
    suite.family([mixed("txn/crowded").crowded()], designs(short, 0));

    for (kind, percent, connections) in [("mixed", 10, 1000), ("writing", 100, 88)] {
        for (state, overlap) in [("busy", true), ("short", false)] {
            let name = format!("txn/{kind}/{connections}/{state}");
            let about = format!(
                "{} {state} connections, {percent}% commits",
                count(connections)
            );
            let case = Case::new(name, about).writes(f64::from(percent) / 100.0);
            let workload = Workload::Mix { overlap };
            suite.family([case.extra()], designs(workload, connections));
        }
    }

    let mut many = |case: Case, workload, connections| {
        let name = format!("Transactions, {}", counted(FEW, "connection"));
        let few = Contender::ours(&name, move |site| {
            build::<Transactions>(site, workload, FEW)
        });
        let contenders = designs(workload, connections).into_iter();
        suite.family(
            [case.extra()],
            contenders.chain([few.against("Transactions")]),
        );
    };
    let [held, open] = [100_000, 10_000].map(|many| setup.size(many) as usize);
    for (state, turnover) in [("still", false), ("turnover", true)] {
        let about = format!("commits beside {} held snapshots", count(held));
        let case = Case::new(format!("txn/held/{state}"), about);
        many(case, Workload::Held { turnover }, held);
        let about = format!("commits beside {} open transactions", count(open));
        let case = Case::new(format!("txn/open/{state}"), about);
        many(case, Workload::Open { turnover }, open);
    }
    let horizon = |name, snapshots| {
        let about = "a commit and `horizon()` in turn, beside threads that compute";
        let about = format!("{about} and {}", counted(snapshots, "held snapshot"));
        Case::new(name, about).roles(Roles::BesideBusyThreads)
    };
    many(horizon("txn/held/horizon", held), Workload::Horizon, held);
    let case = horizon("txn/horizon", 1).extra();
    suite.family([case], designs(Workload::Horizon, 0));

    let case = Case::new("txn/durable", "commits that are on disk when they return");
    let contenders = [
        Contender::ours("Transactions", durable),
        Contender::peer("pwrite and fdatasync", bare_syncs),
    ];
    suite.family([case.threads(&[1, 64]).longer(5)], contenders);
}

/// Each thread has at least one of the `connections`.
fn designs(workload: Workload, connections: usize) -> [Contender; 3] {
    [
        Contender::ours("Transactions", move |site| {
            build::<Transactions>(site, workload, connections)
        }),
        Contender::peer("PostgreSQL's classic design", move |site| {
            build::<Classic>(site, workload, connections)
        }),
        Contender::peer("PostgreSQL's current design", move |site| {
            build::<Current>(site, workload, connections)
        }),
    ]
}

fn build<M: Manager + 'static>(site: &Site, workload: Workload, connections: usize) -> Built {
    let connections = connections.max(site.threads);
    // Every workload but the mix gives each thread one more, for short transactions.
    let spares = if let Workload::Mix { .. } = workload {
        0
    } else {
        site.threads
    };
    let manager = M::new(connections + spares);
    let mut first = manager.connect(0);
    (0..RECENT).for_each(|_| _ = commit_one(&manager, &mut first));
    let state = (manager, workload, connections, site.threads);
    looping(state, |(manager, workload, connections, most), thread| {
        // With one connection for each of the most threads, those of absent threads are idle.
        let served = if connections == most {
            thread.count
        } else {
            *connections
        };
        let share = Share::new(manager, thread, served);
        let spare = || manager.connect(connections + thread.index);
        match *workload {
            Workload::Mix { overlap } => share.mix(thread, overlap),
            Workload::Held { turnover } => share.held(spare(), turnover),
            Workload::Open { turnover } => share.open(spare(), turnover),
            Workload::Horizon => share.horizon(spare()),
        }
    })
}

fn commit_one<M: Manager>(manager: &M, connection: &mut M::Connection) -> u64 {
    let id = manager.begin(connection);
    manager.commit(connection);
    id
}

/// One thread's connections. They are left idle when the race is over.
struct Share<'a, M: Manager> {
    manager: &'a M,
    connections: Vec<M::Connection>,
    turn: usize,
    random: fastrand::Rng,
}

impl<M: Manager> Drop for Share<'_, M> {
    fn drop(&mut self) {
        for connection in &mut self.connections {
            self.manager.release(connection);
            self.manager.commit(connection);
        }
    }
}

impl<'a, M: Manager> Share<'a, M> {
    fn new(manager: &'a M, thread: Thread, connections: usize) -> Self {
        // Neighbours belong to one thread, which is kindest to the baselines' arrays.
        let [start, end] =
            [thread.index, thread.index + 1].map(|it| it * connections / thread.count);
        // The spare room keeps the next thread's connections off the last one's cache line.
        let mut own = Vec::with_capacity(end - start + 4);
        own.extend((start..end).map(|index| manager.connect(index)));
        Self {
            manager,
            connections: own,
            turn: 0,
            random: fastrand::Rng::with_seed(thread.seed),
        }
    }

    #[inline(always)]
    fn next(&mut self) -> &mut M::Connection {
        self.turn += 1;
        if self.turn == self.connections.len() {
            self.turn = 0;
        }
        &mut self.connections[self.turn]
    }

    /// Gives the next connection a snapshot unlike any other.
    fn renew_oldest(&mut self, spare: &mut M::Connection) {
        commit_one(self.manager, spare);
        let (manager, oldest) = (self.manager, self.next());
        manager.release(oldest);
        manager.park_snapshot(oldest);
    }

    fn mix(mut self, thread: Thread, overlap: bool) -> Batch<'a> {
        let manager = self.manager;
        let mut latest = commit_one(manager, self.next());
        thread.drive(
            RECENT,
            #[inline(always)]
            move |age, is_write| {
                let connection = self.next();
                if overlap {
                    manager.release(connection);
                    manager.commit(connection);
                }
                if is_write {
                    latest = manager.begin(connection);
                }
                manager.snapshot(connection);
                let is_seen = !is_write && manager.sees(connection, latest - age);
                if !overlap {
                    manager.release(black_box(&mut *connection));
                    manager.commit(connection);
                }
                is_seen.into()
            },
        )
    }

    fn held(mut self, mut spare: M::Connection, turnover: bool) -> Batch<'a> {
        let manager = self.manager;
        (0..self.connections.len()).for_each(|_| self.renew_oldest(&mut spare));
        repeat(move || {
            let id = manager.begin(&mut spare);
            if turnover {
                let oldest = self.next();
                manager.release(oldest);
                manager.snapshot(oldest);
            } else {
                manager.snapshot(&mut spare);
                manager.release(black_box(&mut spare));
            }
            manager.commit(&mut spare);
            id
        })
    }

    fn open(mut self, mut spare: M::Connection, turnover: bool) -> Batch<'a> {
        let manager = self.manager;
        for _ in 0..self.connections.len() {
            (0..self.random.usize(..WIDEST_GAP)).for_each(|_| _ = commit_one(manager, &mut spare));
            manager.begin(self.next());
        }
        let others = self.connections.len();
        self.connections.push(spare);
        repeat(move || {
            let at = if turnover {
                self.random.usize(..others)
            } else {
                others
            };
            let connection = &mut self.connections[at];
            manager.commit(connection);
            let id = manager.begin(connection);
            manager.snapshot(connection);
            manager.release(black_box(connection));
            id
        })
    }

    fn horizon(mut self, mut spare: M::Connection) -> Batch<'a> {
        (0..self.connections.len()).for_each(|_| self.renew_oldest(&mut spare));
        repeat(move || {
            self.renew_oldest(&mut spare);
            self.manager.horizon()
        })
    }
}

fn durable(site: &Site) -> Built {
    let directory = site.setup.scratch()?;
    looping(
        (Transactions::open(&directory)?, directory),
        |(txns, _), _| {
            let mut session = txns.connect(0);
            repeat(move || commit_one(txns, &mut session))
        },
    )
}

/// Each thread overwrites a block of its own in one file, and syncs the file.
fn bare_syncs(site: &Site) -> Built {
    const BLOCK: usize = 4096;
    let file = tempfile::tempfile_in(&site.setup.directory)?;
    file.write_all_at(&vec![0; BLOCK * site.threads], 0)?;
    file.sync_all()?;
    looping(file, |file, thread| {
        let (mut commits, offset) = (0u64, (thread.index * BLOCK) as u64);
        repeat(move || {
            commits += 1;
            file.write_all_at(&commits.to_le_bytes(), offset).unwrap();
            file.sync_data().unwrap();
            commits
        })
    })
}
