//! A key-value store with snapshot isolation. Readers never wait, and the first writer wins.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use nearside_numa::PerNode;
use nearside_rcu::Rcu;
use nearside_txn::{Snapshot, Status, Transactions, Txn};

use super::catalog::Catalog;
use super::error::Error;
use super::rows::{RowId, Rows, Version};

/// Read by every writer that has to wait, and replaced whole while the store runs.
pub struct Settings {
    /// How long a writer waits for another to finish with a row.
    pub patience: Duration,
}

pub struct Store {
    txns: Transactions,
    catalog: Catalog,
    rows: Rows,
    pub settings: Rcu<Settings>,
    conflicts: PerNode<AtomicU64>,
    /// Serialises vacuums, and holds the truncation that an earlier one has prepared.
    truncation: Mutex<Option<Truncation>>,
}

/// The rows have no id below `before`, but a reader may still hold a list of versions that does.
/// Once the horizon has passed `marker`, every reader began after those lists were replaced.
struct Truncation {
    before: u64,
    marker: u64,
}

/// The store as it was at one moment.
pub struct Reader<'a> {
    store: &'a Store,
    snapshot: Snapshot,
}

/// A transaction. It reads as a [`Reader`] that sees its own writes. Dropping it undoes them.
pub struct Writer<'a> {
    reader: Reader<'a>,
    txn: Txn,
}

impl Store {
    pub fn new() -> Result<Self, Error> {
        Ok(Self {
            txns: Transactions::in_memory(),
            catalog: Catalog::new()?,
            rows: Rows::default(),
            settings: Rcu::new(Settings {
                patience: Duration::from_secs(1),
            }),
            conflicts: PerNode::new(|_| AtomicU64::new(0)),
            truncation: Mutex::new(None),
        })
    }

    /// Creates a table, at once and for everyone.
    pub fn create_table(&self, name: &str) -> Result<(), Error> {
        self.catalog.create(name)
    }

    pub fn read(&self) -> Reader<'_> {
        self.reader(self.txns.snapshot())
    }

    pub fn write(&self) -> Result<Writer<'_>, Error> {
        let txn = self.txns.begin()?;
        let reader = self.reader(txn.snapshot());
        Ok(Writer { reader, txn })
    }

    fn reader(&self, snapshot: Snapshot) -> Reader<'_> {
        Reader {
            store: self,
            snapshot,
        }
    }

    /// Drops the versions that no snapshot needs, and returns how many. It also truncates the
    /// commit log to where an earlier vacuum got.
    pub fn vacuum(&self) -> Result<usize, Error> {
        let mut truncation = self.truncation.lock().expect("no vacuum has panicked");
        let horizon = self.txns.horizon();
        if let Some(due) = truncation.take_if(|it| it.marker < horizon) {
            self.txns.truncate(due.before)?;
        }
        let dropped = self.rows.prune(&self.txns, horizon)?;
        if truncation.is_none() {
            let (before, marker) = (horizon, self.txns.begin()?.id());
            *truncation = Some(Truncation { before, marker });
        }
        Ok(dropped)
    }

    pub fn stats(&self) -> Stats {
        let counts = self.conflicts.iter().map(|(_, count)| count);
        Stats {
            versions: self.rows.count_versions(),
            conflicts: counts.map(|count| count.load(Ordering::Relaxed)).sum(),
            statuses: self.txns.next_id() - self.txns.oldest(),
        }
    }
}

#[derive(Debug)]
pub struct Stats {
    pub versions: usize,
    pub conflicts: u64,
    /// How many ids the commit log covers.
    pub statuses: u64,
}

impl Reader<'_> {
    pub fn get(&self, table: &str, key: u64) -> Result<Option<i64>, Error> {
        let row = (self.store.catalog.find(table)?, key);
        self.store.rows.read(row, &self.snapshot)
    }

    /// Every key and value, in the order of the keys.
    pub fn scan(&self, table: &str) -> Result<Vec<(u64, i64)>, Error> {
        (self.store.rows).scan(self.store.catalog.find(table)?, &self.snapshot)
    }
}

impl<'a> std::ops::Deref for Writer<'a> {
    type Target = Reader<'a>;

    fn deref(&self) -> &Reader<'a> {
        &self.reader
    }
}

impl Writer<'_> {
    /// Sets a key's value, or with `None` deletes it.
    pub fn set(&mut self, table: &str, key: u64, value: Option<i64>) -> Result<(), Error> {
        let row: RowId = (self.store.catalog.find(table)?, key);
        let writer = self.txn.id();
        loop {
            let old = self.store.rows.versions(row);
            if !self.may_follow(&old)? {
                self.store.conflicts.local().fetch_add(1, Ordering::Relaxed);
                return Err(Error::Conflict);
            }
            let new = [&old[..], &[Version { writer, value }]].concat();
            if self.store.rows.replace(row, &old, &new) {
                return Ok(());
            }
        }
    }

    /// Whether we see the newest version that has not aborted.
    fn may_follow(&self, versions: &[Version]) -> Result<bool, Error> {
        let Store { txns, settings, .. } = self.store;
        for &Version { writer, .. } in versions.iter().rev() {
            if self.snapshot.sees(writer)? {
                break;
            }
            // Only an older transaction waits for a younger, so there is no deadlock.
            let patience = match self.txn.id() < writer {
                true => settings.load().patience,
                false => Duration::ZERO,
            };
            match txns.wait_timeout(writer, patience) {
                Ok(Status::Aborted) => {}
                Ok(_) | Err(nearside_txn::Error::TimedOut { .. }) => return Ok(false),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(true)
    }

    pub fn commit(self) -> Result<(), Error> {
        Ok(self.txn.commit()?)
    }
}
