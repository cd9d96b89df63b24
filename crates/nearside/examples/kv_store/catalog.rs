//! Table names. They are records in a buffer pool, behind a cache that also remembers misses.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use nearside_cache::Cache;
use nearside_slru::{MemoryStore, Pool};

use super::error::Error;

/// A record is the name's length in one byte, the name, and padding.
const RECORD: usize = 64;
const RECORDS_PER_PAGE: u64 = 8192 / RECORD as u64;

/// The number of a table's record.
pub type TableId = u64;

pub struct Catalog {
    pages: Pool<MemoryStore>,
    tables: AtomicU64,
    creating: Mutex<()>,
    by_name: Cache<String, TableId>,
}

fn record(name: &str) -> Option<[u8; RECORD]> {
    let mut record = [0; RECORD];
    record
        .get_mut(1..=name.len())?
        .copy_from_slice(name.as_bytes());
    record[0] = name.len() as u8;
    (!name.is_empty()).then_some(record)
}

fn place(table: TableId) -> (u64, usize) {
    let offset = (table % RECORDS_PER_PAGE) as usize * RECORD;
    (table / RECORDS_PER_PAGE, offset)
}

impl Catalog {
    pub fn new() -> Result<Self, Error> {
        let pages = Pool::builder().frames(16).build(MemoryStore::new());
        // However many wrong names are asked for, they cannot push the right ones out.
        let by_name = Cache::builder().max_entries(1024).max_negative_entries(64);
        Ok(Self {
            pages: pages.map_err(Error::storage)?,
            tables: AtomicU64::new(0),
            creating: Mutex::new(()),
            by_name: by_name.build().map_err(Error::storage)?,
        })
    }

    pub fn create(&self, name: &str) -> Result<(), Error> {
        let record = record(name).ok_or_else(|| Error::BadName(name.to_owned()))?;
        let _alone = self.creating.lock();
        if self.search(name)?.is_some() {
            return Err(Error::TableExists(name.to_owned()));
        }
        let table = self.tables.load(Ordering::Relaxed);
        let (page, offset) = place(table);
        self.pages.create_if_absent(page)?;
        self.pages.write(page)?[offset..][..RECORD].copy_from_slice(&record);
        // ORDERING: Release pairs with the Acquire in `search`: the record is there.
        self.tables.store(table + 1, Ordering::Release);
        // This also stops a search that began earlier from caching "no such table".
        self.by_name.invalidate(name);
        Ok(())
    }

    pub fn find(&self, name: &str) -> Result<TableId, Error> {
        match self.by_name.get_or_load(name, || self.search(name)) {
            Ok(Some(table)) => Ok(*table),
            Ok(None) => Err(Error::NoSuchTable(name.to_owned())),
            Err(error) => Err(Error::storage(error)),
        }
    }

    fn search(&self, name: &str) -> Result<Option<TableId>, Error> {
        let (wanted, mut found) = (record(name), [0; RECORD]);
        // ORDERING: Acquire pairs with the Release in `create`.
        for table in 0..self.tables.load(Ordering::Acquire) {
            let (page, offset) = place(table);
            self.pages.read_at(page, offset, &mut found)?;
            if wanted == Some(found) {
                return Ok(Some(table));
            }
        }
        Ok(None)
    }
}
