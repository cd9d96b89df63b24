//! A table on each node, for a replicated cache.
//!
//! A key's *master* entry is in the table of the node that its hash selects, and is all that the
//! policy, the loads and the listener know of. A reader on another node clones the master on its
//! first hit, so that the *copy*, with whatever its key and value own, is allocated from that
//! node. The master is charged for all copies in advance.
//!
//! # Invariants
//! - R1: a copy is added only under its shard's lock, and only while its master is in the store.
//! - R2: a master is replaced or removed only after all its copies have been, in the same hold of
//!   the lock. So no node gives an answer older than one that another has given.
//! - R3: a master's time of last use is, to within the grain, no earlier than its copies'.
//!
//! Progress: a reader never waits. If the shard is locked, it leaves the copying to a later hit.
//! Model: `loom_replicated_write_against_reads_on_two_nodes`.

use std::convert::Infallible;
use std::ptr;

use equivalent::Equivalent;
use nearside_numa::{Homes, PerNode};
use nearside_rcu::Guard;

use crate::entry::Entry;
use crate::nesting::{self, LOCKED_PREDICATE};
use crate::shard::Core;
use crate::store::{self, Held, Shared, Table};

/// Makes a copy of an entry. Only a replicated cache needs keys and values that can be cloned.
pub(crate) type Copier<K, V> = fn(&Entry<K, V>) -> Entry<K, V>;

pub(crate) struct Replicas<K, V> {
    tables: PerNode<Table<K, V>>,
    copier: Copier<K, V>,
}

impl<K: Shared, V: Shared> Replicas<K, V> {
    pub(crate) fn new(copier: Copier<K, V>) -> Self {
        let Ok(tables) = PerNode::on(Homes::default(), |home| {
            Ok::<_, Infallible>(Table::new(home.into()))
        });
        Self { tables, copier }
    }

    pub(crate) fn tables(&self) -> impl Iterator<Item = &Table<K, V>> {
        self.tables.values()
    }

    pub(crate) fn local(&self) -> &Table<K, V> {
        self.tables.local()
    }

    pub(crate) fn masters(&self, hash: u64) -> &Table<K, V> {
        let homes = self.tables.homes();
        let home = homes.of_hash(hash);
        let table = homes
            .iter()
            .zip(self.tables())
            .find(|(other, _)| *other == home);
        table.expect("each home has a table").1
    }

    /// The tables in which an entry with this hash is a copy.
    fn others(&self, hash: u64) -> impl Iterator<Item = &Table<K, V>> {
        let masters = self.masters(hash);
        self.tables().filter(move |table| !ptr::eq(*table, masters))
    }

    /// Keeps R2. It goes by the hash alone, so that none of the user's code runs: the copy of a
    /// key that collides is made again.
    pub(crate) fn remove_copies(&self, hash: u64, guard: &Guard) {
        for table in self.others(hash) {
            while let Some(copy) = table.find(hash, |entry| entry.hash == hash, guard) {
                store::unlink(table, copy, 0, guard);
            }
        }
    }

    /// Whether any copy has had a hit since the last call.
    pub(crate) fn take_references(&self, hash: u64, guard: &Guard) -> bool {
        let copy = |table| Table::find(table, hash, |entry| entry.hash == hash, guard);
        let copies = self.others(hash).filter_map(copy);
        copies.fold(false, |any, copy| copy.take_reference() | any)
    }
}

impl<K: Shared, V: Shared> Core<K, V> {
    /// The key's entry on this thread's node, or else its master, with the use recorded.
    #[inline(never)]
    pub(crate) fn use_replica<Q>(
        &self,
        replicas: &Replicas<K, V>,
        hash: u64,
        key: &Q,
    ) -> Option<Held<'_, K, V>>
    where
        Q: Equivalent<K> + ?Sized,
    {
        let is_it = |entry: &Entry<K, V>| key.equivalent(&entry.key);
        let (local, guard) = (replicas.local(), nearside_rcu::pin());
        let use_master = || {
            let master = replicas.masters(hash).find(hash, is_it, &guard);
            master.filter(|master| self.expiry.try_use(master).is_some())
        };
        // SAFETY: it is given only what the store has shown under this guard.
        let hold = |entry| unsafe { self.store.hold(entry, &guard) };

        if let Some(entry) = local.find(hash, is_it, &guard) {
            let last_used = entry.last_used();
            if self.expiry.try_use(entry).is_none() {
                // It may only have been idle here, while other nodes used the key.
                let master = use_master()?;
                entry.reference_at(master.last_used(), 0);
                return Some(hold(master));
            }
            if entry.last_used() != last_used {
                use_master();
            }
            return Some(hold(entry));
        }
        let master = hold(use_master()?);
        drop(guard);
        // Making or dropping a copy runs the user's code, which may write to a cache.
        if !ptr::eq(local, replicas.masters(hash)) && !nesting::is_within(LOCKED_PREDICATE) {
            self.add_copy(local, (replicas.copier)(&master), &master, key);
        }
        Some(master)
    }

    /// Keeps R1. A copy that is not added is dropped last, with no lock held.
    fn add_copy<Q>(&self, table: &Table<K, V>, copy: Entry<K, V>, master: &Entry<K, V>, key: &Q)
    where
        Q: Equivalent<K> + ?Sized,
    {
        let (hash, guard) = (master.hash, nearside_rcu::pin());
        let Some(_state) = self.shards[self.shard_of(hash)].state.try_lock() else {
            return;
        };
        let is_current = self
            .store
            .find(hash, |entry| ptr::eq(entry, master), &guard);
        let rival = table.find(hash, |entry| key.equivalent(&entry.key), &guard);
        if is_current.is_some() && rival.is_none() {
            store::link(table, copy, None, 0, &guard);
        }
    }
}
