//! What the workloads ask of a transaction manager, and nearside's way of doing it.

use nearside_txn::{Snapshot, Transactions, Txn};

/// A connection has at most one transaction and one snapshot.
pub trait Manager: Sync {
    type Connection;

    /// A manager with this many connections.
    fn new(connections: usize) -> Self;
    fn connect(&self, index: usize) -> Self::Connection;

    fn begin(&self, connection: &mut Self::Connection) -> u64;
    /// Commits the connection's transaction, if it has one.
    fn commit(&self, connection: &mut Self::Connection);

    fn snapshot(&self, connection: &mut Self::Connection);
    fn sees(&self, connection: &mut Self::Connection, id: u64) -> bool;
    /// Drops the connection's snapshot, if it has one.
    fn release(&self, connection: &mut Self::Connection);

    /// Sets up a snapshot that will only ever be released, by any means.
    fn park_snapshot(&self, connection: &mut Self::Connection) {
        self.snapshot(connection);
    }

    fn horizon(&self) -> u64;
}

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
