//! What each thread does. A thread serves its share of the connections in turn.

use std::hint::black_box;

use nearside_bench::rounds::Race;
use nearside_bench::subjects::txn::Manager;

pub const THREADS: usize = 2;

/// Each thread commits this many transactions before an idle cell, to have ids to ask about.
const HISTORY: usize = 8192;
/// Up to this many short transactions come between two that stay open.
const WIDEST_GAP: usize = 100;

#[derive(Clone, Copy)]
pub enum Workload {
    /// Nothing commits. An operation is a snapshot, with or without a check of a committed id.
    Idle { check: bool },
    /// An operation is a transaction: perhaps a begin, a snapshot, and a commit if it began. One
    /// that only reads makes a check. With `overlap` it stays open until its connection's next
    /// turn, so that every connection is busy.
    Mix { write_percent: u8, overlap: bool },
    /// Every connection holds a snapshot of its own. An operation is a begin, a snapshot and a
    /// commit. With `turnover` that snapshot replaces the thread's oldest.
    Held { turnover: bool },
    /// Every connection has a transaction open. An operation is a begin, a snapshot and a commit.
    /// With `turnover` it is a random open one that commits, and the new one takes its place.
    Open { turnover: bool },
    /// One thread has every connection, and replaces the oldest snapshot before each call of
    /// `horizon`, so that each call advances it. The other thread only keeps its core busy.
    Horizon,
}

/// One thread's connections.
struct Share<'a, M: Manager> {
    manager: &'a M,
    connections: Vec<M::Connection>,
    turn: usize,
    random: fastrand::Rng,
}

impl<'a, M: Manager> Share<'a, M> {
    /// The share of `thread`, and one more connection for short transactions.
    fn new(manager: &'a M, connections: usize, thread: usize) -> (Self, M::Connection) {
        let each = connections / THREADS + 1;
        let indices = thread * each..(thread + 1) * each;
        let mut connections: Vec<_> = indices.map(|index| manager.connect(index)).collect();
        let extra = connections.pop().unwrap();
        let share = Self {
            manager,
            connections,
            turn: 0,
            random: fastrand::Rng::with_seed(thread as u64),
        };
        (share, extra)
    }

    #[inline(always)]
    fn next(&mut self) -> &mut M::Connection {
        self.turn += 1;
        if self.turn == self.connections.len() {
            self.turn = 0;
        }
        &mut self.connections[self.turn]
    }

    #[inline(always)]
    fn any(&mut self) -> &mut M::Connection {
        let at = self.random.usize(..self.connections.len());
        &mut self.connections[at]
    }

    fn short(&self, connection: &mut M::Connection) -> u64 {
        let id = self.manager.begin(connection);
        self.manager.commit(connection);
        id
    }

    /// Gives the next connection a snapshot unlike any other.
    fn renew_oldest(&mut self, extra: &mut M::Connection) {
        self.short(extra);
        let (manager, oldest) = (self.manager, self.next());
        manager.release(oldest);
        manager.park_snapshot(oldest);
    }
}

/// A manager for `connections`, with each thread's extra one.
pub fn manager<M: Manager>(connections: usize) -> M {
    M::new(connections + THREADS)
}

impl Workload {
    pub fn enter<'a, M: Manager>(self, race: &mut Race<'a>, name: &str, m: &'a M, count: usize) {
        let share = move |thread| Share::new(m, count, thread);
        match self {
            Self::Idle { check } => race.add(name, move |t| idle(share(t), check)),
            Self::Mix {
                write_percent,
                overlap,
            } => race.add(name, move |t| mix(share(t), write_percent, overlap)),
            Self::Held { turnover } => race.add(name, move |t| held(share(t), turnover)),
            Self::Open { turnover } => race.add(name, move |t| open(share(t), turnover)),
            Self::Horizon => race.add_batched(name, move |thread| {
                let mut operate = (thread == 0).then(|| horizon(Share::new(m, count * THREADS, 0)));
                move || operate.as_mut().map_or(0, |operate| operate())
            }),
        };
    }
}

type Setup<'a, M> = (Share<'a, M>, <M as Manager>::Connection);

fn idle<M: Manager>((mut share, mut extra): Setup<'_, M>, check: bool) -> impl FnMut() {
    let mut ids: Vec<_> = (0..HISTORY).map(|_| share.short(&mut extra)).collect();
    share.random.shuffle(&mut ids);
    let (manager, mut at) = (share.manager, 0);
    move || {
        let connection = share.next();
        manager.snapshot(connection);
        if check {
            at = (at + 1) % HISTORY;
            assert!(manager.sees(connection, ids[at]));
        }
        manager.release(black_box(connection));
    }
}

fn mix<M: Manager>(setup: Setup<'_, M>, write_percent: u8, overlap: bool) -> impl FnMut() {
    let (mut share, mut extra) = setup;
    let (manager, mut latest) = (share.manager, share.short(&mut extra));
    move || {
        let writes = share.random.u8(..100) < write_percent;
        let connection = share.next();
        if overlap {
            manager.release(connection);
            manager.commit(connection);
        }
        if writes {
            latest = manager.begin(connection);
        }
        manager.snapshot(connection);
        if !writes {
            black_box(manager.sees(connection, latest));
        }
        if !overlap {
            manager.release(black_box(&mut *connection));
            manager.commit(connection);
        }
    }
}

fn held<M: Manager>((mut share, mut extra): Setup<'_, M>, turnover: bool) -> impl FnMut() {
    let manager = share.manager;
    (0..share.connections.len()).for_each(|_| share.renew_oldest(&mut extra));
    move || {
        manager.begin(&mut extra);
        if turnover {
            let oldest = share.next();
            manager.release(oldest);
            manager.snapshot(oldest);
        } else {
            manager.snapshot(&mut extra);
            manager.release(black_box(&mut extra));
        }
        manager.commit(&mut extra);
    }
}

fn horizon<M: Manager>((mut share, mut extra): Setup<'_, M>) -> impl FnMut() -> u64 {
    (0..share.connections.len()).for_each(|_| share.renew_oldest(&mut extra));
    let mut latest = 0;
    move || {
        share.renew_oldest(&mut extra);
        let horizon = share.manager.horizon();
        assert!(horizon > std::mem::replace(&mut latest, horizon));
        1
    }
}

fn open<M: Manager>((mut share, mut extra): Setup<'_, M>, turnover: bool) -> impl FnMut() {
    let manager = share.manager;
    for _ in 0..share.connections.len() {
        for _ in 0..share.random.usize(..WIDEST_GAP) {
            share.short(&mut extra);
        }
        manager.begin(share.next());
    }
    move || {
        let connection = if turnover { share.any() } else { &mut extra };
        manager.commit(connection);
        manager.begin(connection);
        manager.snapshot(connection);
        manager.release(black_box(connection));
    }
}
