//! Transaction managers, with one connection for each thread.
//!
//! A read takes a snapshot and checks a recent id against it. A write begins, takes a snapshot and
//! commits.

use std::hint::black_box;

use nearside_txn::Transactions;

use super::{Batch, Built, Case, Contender, Family, Popularity::Uniform, Site, Subject, Traffic};
use crate::subjects::txn::{Classic, Current, Manager};

/// A read checks one of this many ids before its thread's latest.
const RECENT: u64 = 1024;

struct Running<M>(M);

fn commit_one<M: Manager>(manager: &M, connection: &mut M::Connection) -> u64 {
    let id = manager.begin(connection);
    manager.commit(connection);
    id
}

impl<M: Manager> Subject for Running<M> {
    fn batch(&self, traffic: Traffic, thread: usize, seed: u64) -> Batch<'_> {
        let (manager, mut connection) = (&self.0, self.0.connect(thread));
        let mut latest = commit_one(manager, &mut connection);
        traffic.drive(
            RECENT,
            seed,
            #[inline(always)]
            move |age, is_write| {
                let connection = &mut connection;
                if is_write {
                    latest = manager.begin(connection);
                }
                manager.snapshot(connection);
                let is_seen = !is_write && manager.sees(connection, latest - age);
                manager.release(black_box(&mut *connection));
                manager.commit(connection);
                is_seen.into()
            },
        )
    }
}

fn build<M: Manager + 'static>(site: &Site) -> Built {
    let manager = M::new(site.threads);
    let mut connection = manager.connect(0);
    (0..RECENT).for_each(|_| _ = commit_one(&manager, &mut connection));
    Ok(Box::new(Running(manager)))
}

pub fn family() -> Family {
    let case = |name, writes, about: &str| Case::new(name, Uniform, writes, about.to_owned());
    Family {
        cases: vec![
            case("txn/snapshot", 0.0, "a snapshot and a check of a recent id"),
            case("txn/mixed", 0.1, "snapshots and checks, 10% commits"),
            case("txn/commit", 1.0, "a begin, a snapshot and a commit"),
        ],
        contenders: vec![
            Contender::ours("Transactions", build::<Transactions>),
            Contender::peer("PostgreSQL's classic design", build::<Classic>),
            Contender::peer("PostgreSQL's current design", build::<Current>),
        ],
        ..Family::default()
    }
}
