//! Transaction managers behind one interface: nearside's, and PostgreSQL's two designs.

mod clog;
mod group;
mod postgres;

use nearside_txn::{Snapshot, Transactions, Txn};

pub use clog::{Clog, IDS_PER_PAGE};
pub use postgres::{Backend, Classic, Current, Postgres};

/// A connection has at most one transaction and one snapshot.
pub trait Manager: Sync {
    /// What one connection keeps between calls.
    type Connection;

    /// A manager with this many connections.
    fn new(connections: usize) -> Self;
    /// The connection with this index, which is below their number and used once.
    fn connect(&self, index: usize) -> Self::Connection;

    /// Begins a transaction, and returns its id.
    fn begin(&self, connection: &mut Self::Connection) -> u64;
    /// Commits the connection's transaction, if it has one.
    fn commit(&self, connection: &mut Self::Connection);

    /// Gives the connection a snapshot.
    fn snapshot(&self, connection: &mut Self::Connection);
    /// Whether the connection's snapshot sees the transaction `id`.
    fn sees(&self, connection: &mut Self::Connection, id: u64) -> bool;
    /// Drops the connection's snapshot, if it has one.
    fn release(&self, connection: &mut Self::Connection);

    /// Sets up a snapshot that will only ever be released, by any means.
    fn park_snapshot(&self, connection: &mut Self::Connection) {
        self.snapshot(connection);
    }

    /// The id below which every snapshot agrees.
    fn horizon(&self) -> u64;
}

/// A connection to nearside's manager.
#[derive(Default)]
pub struct Session {
    txn: Option<Txn>,
    snapshot: Option<Snapshot>,
}

impl Manager for Transactions {
    type Connection = Session;

    fn new(_: usize) -> Self {
        Self::in_memory()
    }

    fn connect(&self, _: usize) -> Session {
        Session::default()
    }

    #[inline(always)]
    fn begin(&self, session: &mut Session) -> u64 {
        session.txn.insert(self.begin().unwrap()).id()
    }

    #[inline(always)]
    fn commit(&self, session: &mut Session) {
        if let Some(txn) = session.txn.take() {
            txn.commit().unwrap();
        }
    }

    #[inline(always)]
    fn snapshot(&self, session: &mut Session) {
        session.snapshot = Some(match &session.txn {
            Some(txn) => txn.snapshot(),
            None => self.snapshot(),
        });
    }

    #[inline(always)]
    fn sees(&self, session: &mut Session, id: u64) -> bool {
        session.snapshot.as_ref().unwrap().sees(id).unwrap()
    }

    #[inline(always)]
    fn release(&self, session: &mut Session) {
        session.snapshot = None;
    }

    fn horizon(&self) -> u64 {
        self.horizon()
    }
}
