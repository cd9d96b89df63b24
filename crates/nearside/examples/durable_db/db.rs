//! Opening with recovery, checkpoints, and vacuum with truncation.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::atomic::AtomicU32;
use std::sync::{Arc, Mutex};

use nearside::cache::Cache;
use nearside::txn::{Prepared, Status, Transactions};

use super::error::Error;
use super::heap::{Heap, Relation};
use super::wal::{Record, Wal};

/// The table of tables. Its keys are names, and its values are relations.
pub const CATALOG: Relation = 0;

pub struct Db {
    pub txns: Transactions,
    pub heap: Heap,
    pub wal: Arc<Wal>,
    /// The catalog's latest committed rows, and the names that it lacks, for all sessions.
    pub tables: Cache<u64, Relation>,
    pub next_relation: AtomicU32,
    /// Serialises checkpoints and vacuums. Transactions never take it.
    upkeep: Mutex<()>,
}

impl Db {
    /// Opens or creates the database. A crash in here does no harm: the next call starts again.
    pub fn open(directory: &Path, frames: usize) -> Result<Self, Error> {
        let wal = Arc::new(Wal::open(&directory.join("wal"))?);
        let heap = Heap::open(&directory.join("tables"), frames, wal.clone())?;
        let log = wal.clone();
        let builder = Transactions::builder().write_ahead(move |lsn| log.flush(lsn));

        let recovery = builder.recover(directory.join("xact"))?;
        for record in wal.read_from(recovery.redo_point())? {
            match record {
                Record::Page { page, words } => heap.replay(page, &words)?,
                Record::Commit { ids } => {
                    (ids.iter()).try_for_each(|&id| recovery.replay(id, Status::Committed))?;
                }
            }
        }
        let txns = recovery.finish()?;
        // These were prepared, but their commit records never reached the log.
        txns.in_doubt().into_iter().try_for_each(Prepared::abort)?;

        // However many wrong names are asked for, they cannot push the right ones out.
        let tables = Cache::builder().max_entries(1024).max_negative_entries(64);
        let db = Self {
            txns,
            heap,
            wal,
            tables: tables.build().map_err(Error::storage)?,
            next_relation: AtomicU32::new(0),
            upkeep: Mutex::new(()),
        };
        db.checkpoint()?;
        let mut used = db.relations_in_catalog()?;
        used.extend(db.heap.pool.store().relations()?);
        let next = used.last().unwrap_or(&CATALOG) + 1;
        Ok(Self {
            next_relation: next.into(),
            ..db
        })
    }

    /// Makes the pages and the statuses durable, and discards the log before them.
    pub fn checkpoint(&self) -> Result<(), Error> {
        let _alone = self.upkeep.lock();
        self.checkpoint_alone()
    }

    fn checkpoint_alone(&self) -> Result<(), Error> {
        let end = self.wal.begin_file()?;
        self.heap.pool.checkpoint()?;
        // This stays behind any commit that has logged its record and not yet set its status.
        let redo = self.txns.checkpoint_with_lsn(end)?;
        Ok(self.wal.discard_before(redo)?)
    }

    /// Removes the versions and the tables that no snapshot needs, and truncates the commit log.
    /// Returns how many versions went.
    pub fn vacuum(&self) -> Result<usize, Error> {
        let _alone = self.upkeep.lock();
        let horizon = self.txns.horizon();
        let mut removed = self.heap.vacuum(CATALOG, horizon, &self.txns)?;
        // A table gets its row before its file, so the files are listed first.
        let files = self.heap.pool.store().relations()?;
        let tables = self.relations_in_catalog()?;
        for &relation in &tables {
            removed += self.heap.vacuum(relation, horizon, &self.txns)?;
        }
        // The freezes must be durable before the statuses go: after a crash, a row with an old id
        // could never be read again.
        self.checkpoint_alone()?;
        self.txns.truncate(horizon)?;
        for relation in files {
            if relation != CATALOG && !tables.contains(&relation) {
                self.heap.pool.remove_relation(relation)?;
            }
        }
        Ok(removed)
    }

    /// The relations that any snapshot could still find.
    fn relations_in_catalog(&self) -> Result<BTreeSet<Relation>, Error> {
        let values = self.heap.all_values(CATALOG)?;
        Ok(values.into_iter().map(|it| it as Relation).collect())
    }
}
