//! The prepared transactions, and the redo point that they hold back.
//!
//! A transaction is prepared before its commit record is appended, so the record lies at or after
//! any position that the user's log was known to have reached by then. That is its *floor*. Each
//! shard learns positions from the commits and checkpoints that pass through it anyway.
//!
//! # Invariants
//! - One holder: an entry is held by one `Prepared` or one request to the journal, or is in doubt.
//! - Status before removal: an entry goes only after its outcome is in the pool. So a checkpoint
//!   that misses the entry saves the outcome.
//!
//! Progress: each shard has a mutex, which is never held across I/O. Models: `txn_durable`.

use std::collections::BTreeMap;
use std::sync::Arc;

use nearside_sync::{CachePadded, Mutex, MutexGuard};

use crate::disk::{Fact, Records};

const SHARDS: usize = if cfg!(loom) { 2 } else { 16 };

/// The ids of a transaction's open savepoints, in ascending order. Its snapshots share the list.
pub(crate) type Children = Option<Arc<Vec<u64>>>;

#[inline]
pub(crate) fn ids_of(children: &Children) -> &[u64] {
    children.as_deref().map_or(&[], Vec::as_slice)
}

pub(crate) struct Registry {
    shards: Box<[CachePadded<Mutex<Shard>>]>,
}

struct Shard {
    entries: BTreeMap<u64, Entry>,
    /// A position that the user's log has reached.
    reached: u64,
}

struct Entry {
    children: Children,
    floor: u64,
    is_held: bool,
}

impl Registry {
    /// `redo` is a position that the user's log has reached.
    pub(crate) fn new(redo: u64) -> Self {
        let shard = |_| Shard {
            entries: BTreeMap::new(),
            reached: redo,
        };
        let shards = (0..SHARDS).map(shard).map(|it| Mutex::new(it).into());
        Self {
            shards: shards.collect(),
        }
    }

    fn shard(&self, id: u64) -> MutexGuard<'_, Shard> {
        self.shards[id as usize % SHARDS].lock()
    }

    /// Adds an entry, which the caller holds.
    pub(crate) fn insert(&self, id: u64, children: Children) {
        let mut shard = self.shard(id);
        let entry = Entry {
            children,
            floor: shard.reached,
            is_held: true,
        };
        shard.entries.insert(id, entry);
    }

    /// Removes the caller's entry. `lsn` is the position of its commit record, or 0.
    pub(crate) fn remove(&self, id: u64, lsn: u64) {
        let mut shard = self.shard(id);
        shard.reached = shard.reached.max(lsn);
        shard.entries.remove(&id);
    }

    /// Leaves the caller's entry in doubt.
    pub(crate) fn release(&self, id: u64) {
        (self.shard(id).entries.entry(id)).and_modify(|entry| entry.is_held = false);
    }

    /// Takes hold of the entries that are in doubt, in the order of their ids.
    pub(crate) fn claim_all(&self) -> Vec<(u64, Children)> {
        let mut claimed = Vec::new();
        for shard in &self.shards {
            for (&id, entry) in shard.lock().entries.iter_mut().filter(|it| !it.1.is_held) {
                entry.is_held = true;
                claimed.push((id, entry.children.clone()));
            }
        }
        claimed.sort_unstable_by_key(|&(id, _)| id);
        claimed
    }

    /// Given that the user's log has reached `end`, returns a position below which every commit
    /// record of a prepared transaction has its outcome in the pool.
    pub(crate) fn redo_point(&self, end: u64) -> u64 {
        self.shards.iter().fold(end, |lowest, shard| {
            let mut shard = shard.lock();
            shard.reached = shard.reached.max(end);
            let floors = shard.entries.values().map(|entry| entry.floor);
            floors.fold(lowest, u64::min)
        })
    }

    /// Adds the records that a checkpoint must keep.
    pub(crate) fn carry(&self, records: &mut Records) {
        for shard in &self.shards {
            for (&id, entry) in &shard.lock().entries {
                let children = ids_of(&entry.children).iter().copied();
                records.push(Fact::Prepare, [id].into_iter().chain(children));
            }
        }
    }
}
