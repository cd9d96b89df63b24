//! Locking one key in all replicas, without running user code under the lock.
//!
//! A writer first compares keys in every replica, unlocked, and notes the addresses of the entries
//! that matched and of those that did not. Under the lock it checks, by hash and address alone,
//! that this still holds, and otherwise unlocks and compares again. Its guard keeps those
//! addresses from being reused. From then on nothing can panic or call back.
//!
//! # Invariants
//! - L1: an entry enters or leaves a replica only under the lock of its hash.
//! - L2: while a lock is free, all replicas hold copies of the same entries for its hashes.
//! - L3: no user code runs under a lock, and no thread holds two. A guard is open around it, so no
//!   deferred destructor runs either.
//!
//! Progress: writers wait for those who hold their lock, and compare again only if a write of the
//! same hash has succeeded. Models: `replicated`.

use std::ptr;

use nearside_rcu::Guard;
use nearside_sync::{CachePadded, Mutex, MutexGuard};

use super::tables::{Hashed, Replicas};
use crate::count::cpus;
use crate::table::{RawTable, Spot};

/// Between these, there are two locks for each CPU.
const FEWEST_LOCKS: usize = if cfg!(loom) { 2 } else { 16 };
const MOST_LOCKS: usize = if cfg!(loom) { 2 } else { 512 };

/// Their number is a power of two.
pub(super) struct Locks(Box<[CachePadded<Mutex<()>>]>);

impl Locks {
    pub(super) fn new() -> Self {
        let locks = (2 * cpus()).clamp(FEWEST_LOCKS, MOST_LOCKS);
        let locks = 0..locks.next_power_of_two();
        Self(locks.map(|_| CachePadded::default()).collect())
    }

    /// The top bits also choose the shard, so in a large map other locks mean other shards.
    fn of(&self, hash: u64) -> &Mutex<()> {
        &self.0[(hash >> (64 - self.0.len().ilog2())) as usize]
    }

    /// Returns once each write of this hash that any replica has shown is in all of them.
    pub(super) fn wait_for(&self, hash: u64) {
        drop(self.of(hash).lock());
    }

    /// The same for every hash.
    pub(super) fn wait_for_all(&self) {
        self.0.iter().for_each(|lock| drop(lock.lock()));
    }

    /// Locks the key that has this hash and for which `eq` holds.
    pub(super) fn lock<'g, T>(
        &'g self,
        replicas: &'g Replicas<T>,
        hash: u64,
        eq: impl Fn(&T) -> bool,
        guard: &'g Guard,
    ) -> Locked<'g, T> {
        let mut places = Vec::with_capacity(replicas.homes().iter().len());
        // The entries of other keys with the very same hash, of which there are rarely any.
        let mut others = Vec::new();
        loop {
            places.clear();
            others.clear();
            for table in replicas.values() {
                let is_ours = |it: &Hashed<T>| {
                    let (has_hash, address) = (it.hash == hash, ptr::from_ref(it));
                    let matches = has_hash && eq(&it.entry);
                    others.extend((has_hash && !matches).then_some(address));
                    matches
                };
                places.push(Place {
                    table,
                    found: table.find(hash, is_ours, guard),
                    hash,
                    guard,
                });
            }
            others.sort_unstable();
            let lock = self.of(hash).lock();
            if places.iter().all(|place| place.is_current(&others)) {
                return Locked {
                    _lock: lock,
                    places,
                };
            }
        }
    }
}

/// A key's place in each replica, in their order. No other thread can write that key.
pub(super) struct Locked<'g, T> {
    _lock: MutexGuard<'g, ()>,
    pub(super) places: Vec<Place<'g, T>>,
}

/// What one replica holds for a key.
pub(super) struct Place<'g, T> {
    pub(super) table: &'g RawTable<Hashed<T>>,
    pub(super) found: Option<&'g Hashed<T>>,
    hash: u64,
    guard: &'g Guard,
}

impl<'g, T> Place<'g, T> {
    fn is_found(&self, entry: &Hashed<T>) -> bool {
        self.found.is_some_and(|found| ptr::eq(found, entry))
    }

    /// Whether what was found is still there or, if nothing was, no entry has come that could be
    /// the key's.
    fn is_current(&self, others: &[*const Hashed<T>]) -> bool {
        let (table, hash, guard) = (self.table, self.hash, self.guard);
        if self.found.is_some() {
            return table.find(hash, |it| self.is_found(it), guard).is_some();
        }
        let is_new =
            |it: &Hashed<T>| it.hash == hash && others.binary_search(&ptr::from_ref(it)).is_err();
        table.find(hash, is_new, guard).is_none()
    }

    /// The spot for one attempt to write, which fails if a neighbour or a rebuild comes first.
    pub(super) fn locate(&self) -> Spot<'g, Hashed<T>>
    where
        T: Send + Sync + 'static,
    {
        let is_ours = |it: &Hashed<T>| self.is_found(it);
        self.table
            .locate(self.hash, is_ours, &Hashed::hash, self.guard)
    }
}
