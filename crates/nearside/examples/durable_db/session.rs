//! A transaction with snapshot isolation, whose CREATE and DROP commit or roll back with its rows.
//!
//! As in PostgreSQL, names follow the latest commit, while rows follow the snapshot.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use nearside::txn::{Snapshot, Txn};

use super::db::{CATALOG, Db};
use super::error::Error;
use super::heap::Relation;
use super::page::Version;
use super::wal::Record;

/// Dropping it rolls it back.
pub struct Session<'a> {
    db: &'a Db,
    txn: Txn,
    snapshot: Snapshot,
    /// The tables that it has created or dropped. The shared cache must not learn of them yet.
    own_tables: BTreeMap<u64, Option<Relation>>,
}

/// The catalog's key for `name`.
fn key_of(name: &str) -> Result<u64, Error> {
    match name.len() {
        1..=8 if !name.contains('\0') => {
            Ok(name.bytes().fold(0, |key, it| key << 8 | u64::from(it)))
        }
        _ => Err(Error::BadName(name.to_owned())),
    }
}

impl<'a> Session<'a> {
    pub fn begin(db: &'a Db) -> Result<Self, Error> {
        let txn = db.txns.begin()?;
        Ok(Self {
            db,
            snapshot: txn.snapshot(),
            txn,
            own_tables: BTreeMap::new(),
        })
    }

    pub fn create_table(&mut self, name: &str) -> Result<(), Error> {
        if self.lookup(key_of(name)?)?.is_some() {
            return Err(Error::TableExists(name.to_owned()));
        }
        let relation = self.db.next_relation.fetch_add(1, Ordering::Relaxed);
        self.change_catalog(key_of(name)?, Some(relation))
    }

    /// The table's file stays until a vacuum finds that no snapshot needs it.
    pub fn drop_table(&mut self, name: &str) -> Result<(), Error> {
        self.relation(name)?;
        self.change_catalog(key_of(name)?, None)
    }

    pub fn get(&self, table: &str, key: u64) -> Result<Option<i64>, Error> {
        self.db.heap.get(self.relation(table)?, key, &self.snapshot)
    }

    pub fn scan(&self, table: &str) -> Result<BTreeMap<u64, i64>, Error> {
        self.db.heap.scan(self.relation(table)?, &self.snapshot)
    }

    /// Sets a key's value, or with `None` deletes it.
    pub fn set(&mut self, table: &str, key: u64, value: Option<i64>) -> Result<(), Error> {
        self.write(self.relation(table)?, key, value)
    }

    /// When this returns, the transaction is durable and every new session sees it.
    pub fn commit(self) -> Result<(), Error> {
        // From here on an error or a panic leaves the outcome to the log, and aborts nothing.
        let prepared = self.txn.prepare()?;
        let ids = prepared.ids().collect();
        let lsn = self.db.wal.append(&Record::Commit { ids });
        self.db.wal.flush(lsn)?;
        // While this lives those names miss, so nobody who sees the commit finds an old table.
        let mut withheld = self.db.tables.withholding();
        for key in self.own_tables.keys() {
            withheld.add(key);
        }
        Ok(prepared.commit_with_lsn(lsn)?)
    }

    fn change_catalog(&mut self, key: u64, relation: Option<Relation>) -> Result<(), Error> {
        self.write(CATALOG, key, relation.map(i64::from))?;
        self.own_tables.insert(key, relation);
        Ok(())
    }

    fn write(&self, relation: Relation, key: u64, value: Option<i64>) -> Result<(), Error> {
        let writer = self.txn.id();
        let version = Version { key, writer, value };
        (self.db.heap).write(relation, version, &self.snapshot, &self.db.txns)
    }

    fn relation(&self, name: &str) -> Result<Relation, Error> {
        (self.lookup(key_of(name)?)?).ok_or_else(|| Error::NoSuchTable(name.to_owned()))
    }

    /// Our snapshot is older than the answer, so it keeps the relation from being removed.
    fn lookup(&self, key: u64) -> Result<Option<Relation>, Error> {
        if let Some(&own) = self.own_tables.get(&key) {
            return Ok(own);
        }
        let Db {
            heap, txns, tables, ..
        } = self.db;
        let load = || {
            Ok::<_, Error>(
                heap.get(CATALOG, key, &txns.snapshot())?
                    .map(|it| it as Relation),
            )
        };
        let found = tables.get_or_load(&key, load).map_err(Error::storage)?;
        Ok(found.map(|relation| *relation))
    }
}
