//! Rows with their versions. Each table is a relation, and all share one pool.
//!
//! A key decides its block, so one latch covers all the versions of a row. Writers are looked up
//! only under that latch: once vacuum has been through a page, nobody asks about its old ids.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use nearside::slru::{PageMut, Pool, RelationStore};
use nearside::txn::{Snapshot, Status, Transactions};

use super::error::Error;
use super::page::{self, Version};
use super::wal::{Record, Wal};

pub type Relation = u32;

const KEYS_IN_A_ROW: u64 = 4;
const BLOCKS: u64 = 64;
/// Every snapshot sees this id, and the commit log is never asked about it.
const FROZEN: u64 = 2;

pub struct Heap {
    pub pool: Pool<RelationStore>,
    wal: Arc<Wal>,
}

fn page_of(relation: Relation, key: u64) -> u64 {
    RelationStore::page(relation, (key / KEYS_IN_A_ROW % BLOCKS) as u32)
}

impl Heap {
    pub fn open(directory: &Path, frames: usize, wal: Arc<Wal>) -> Result<Self, Error> {
        let log = wal.clone();
        let builder = Pool::builder()
            .page_size(4096)
            .frames(frames)
            .before_write(move |_, lsn| log.flush(lsn));
        let pool = builder
            .build(RelationStore::open(directory)?)
            .map_err(Error::storage)?;
        Ok(Self { pool, wal })
    }

    /// `create` does not read the page, so this also replaces a torn one.
    pub fn replay(&self, page: u64, words: &[u64]) -> Result<(), Error> {
        page::fill(&mut self.pool.create(page)?, words)
    }

    pub fn get(
        &self,
        relation: Relation,
        key: u64,
        snapshot: &Snapshot,
    ) -> Result<Option<i64>, Error> {
        match self.pool.read(page_of(relation, key)) {
            Err(error) if error.is_not_found() => Ok(None),
            page => Ok(visible(&page?, snapshot)?.remove(&key)),
        }
    }

    pub fn scan(
        &self,
        relation: Relation,
        snapshot: &Snapshot,
    ) -> Result<BTreeMap<u64, i64>, Error> {
        let mut rows = BTreeMap::new();
        self.for_each_page(relation, |page| {
            // The hint keeps a scan from pushing other pages out.
            rows.append(&mut visible(&self.pool.once().read(page)?, snapshot)?);
            Ok(())
        })?;
        Ok(rows)
    }

    /// The value of every version, whoever sees it.
    pub fn all_values(&self, relation: Relation) -> Result<Vec<i64>, Error> {
        let mut values = Vec::new();
        self.for_each_page(relation, |page| {
            let versions = page::versions(&self.pool.read(page)?);
            values.extend(versions.iter().filter_map(|version| version.value));
            Ok(())
        })?;
        Ok(values)
    }

    /// Adds a version. The first writer wins: `snapshot` must see the row's newest version that
    /// has not aborted.
    pub fn write(
        &self,
        relation: Relation,
        new: Version,
        snapshot: &Snapshot,
        txns: &Transactions,
    ) -> Result<(), Error> {
        let number = page_of(relation, new.key);
        self.pool.create_if_absent(number)?;
        let mut page = self.pool.write(number)?;
        let mut versions = page::versions(&page);
        for old in versions.iter().rev().filter(|old| old.key == new.key) {
            if snapshot.sees(old.writer)? {
                break;
            } else if txns.status(old.writer)? != Status::Aborted {
                return Err(Error::Conflict);
            }
        }
        versions.push(new);
        self.store(number, &mut page, &versions)
    }

    /// Removes or freezes every version from below `horizon`. Returns how many it removed.
    pub fn vacuum(
        &self,
        relation: Relation,
        horizon: u64,
        txns: &Transactions,
    ) -> Result<usize, Error> {
        let mut removed = 0;
        self.for_each_page(relation, |number| {
            let page = self.pool.read(number)?;
            let old = page::versions(&page);
            let mut kept: Vec<Version> = Vec::new();
            for &version in &old {
                if version.writer >= horizon {
                    kept.push(version);
                } else if txns.status(version.writer)? == Status::Committed {
                    // Every snapshot sees this version, so none needs an earlier one.
                    kept.retain(|earlier| earlier.key != version.key);
                    kept.extend(version.value.map(|_| Version {
                        writer: FROZEN,
                        ..version
                    }));
                }
            }
            removed += old.len() - kept.len();
            match kept == old {
                true => Ok(()),
                false => self.store(number, &mut self.pool.upgrade(page)?, &kept),
            }
        })?;
        Ok(removed)
    }

    /// Changes a page and logs that. The pool will flush the log before it writes the page.
    fn store(&self, number: u64, page: &mut PageMut, versions: &[Version]) -> Result<(), Error> {
        let words = page::words(versions);
        page::fill(page, &words)?;
        page.set_lsn(self.wal.append(&Record::Page {
            page: number,
            words,
        }));
        Ok(())
    }

    /// Skips the blocks that no key has needed.
    fn for_each_page(
        &self,
        relation: Relation,
        mut visit: impl FnMut(u64) -> Result<(), Error>,
    ) -> Result<(), Error> {
        for block in 0..self.pool.blocks(relation)? {
            let page = RelationStore::page(relation, block as u32);
            match self.pool.prefetch(page) {
                Err(error) if error.is_not_found() => {}
                fetched => fetched.map_err(Error::from).and_then(|()| visit(page))?,
            }
        }
        Ok(())
    }
}

/// The rows of a page as `snapshot` sees them.
fn visible(page: &[u8], snapshot: &Snapshot) -> Result<BTreeMap<u64, i64>, Error> {
    let mut rows = BTreeMap::new();
    for Version { key, writer, value } in page::versions(page) {
        match (snapshot.sees(writer)?, value) {
            (true, Some(value)) => _ = rows.insert(key, value),
            (true, None) => _ = rows.remove(&key),
            (false, _) => {}
        }
    }
    Ok(rows)
}
