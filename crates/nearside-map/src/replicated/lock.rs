//! The writers' locks, and the copies that are stored under them.
//!
//! # Invariants
//! - Locked writes: a copy enters or leaves a replica only under the lock of its hash.
//! - Equal replicas: while a lock is free, all replicas hold copies of the same writes of its hashes.
//! - Quiet locks: no user code runs under a lock, and no thread holds two.

use nearside_rcu::raw::Domain;
use nearside_sync::{CachePadded, Mutex};

/// Between these, there are two locks for each CPU.
const FEWEST_LOCKS: usize = if cfg!(loom) { 2 } else { 16 };
const MOST_LOCKS: usize = if cfg!(loom) { 2 } else { 512 };

/// One replica's copy of an entry. With the two numbers it can be found without user code.
pub(super) struct Copied<T> {
    entry: T,
    hash: u64,
    /// The same in all copies of one write, and different in every other write of the hash.
    pub(super) serial: u64,
}

impl<T> Copied<T> {
    pub(super) fn new(entry: T, hash: u64) -> Self {
        Self {
            entry,
            hash,
            serial: 0,
        }
    }

    #[inline(always)]
    pub(super) fn entry(&self) -> &T {
        &self.entry
    }

    #[inline]
    pub(super) fn hash(&self) -> u64 {
        self.hash
    }

    pub(super) fn into_entry(self) -> T {
        self.entry
    }
}

/// Their number is a power of two. Each guards the last serial number of its hashes.
pub(super) struct Locks(Box<[CachePadded<Mutex<u64>>]>);

impl Locks {
    pub(super) fn new() -> Self {
        let cpus = if cfg!(loom) {
            1
        } else {
            nearside_numa::raw::cpu_count()
        };
        let locks = 0..(2 * cpus)
            .clamp(FEWEST_LOCKS, MOST_LOCKS)
            .next_power_of_two();
        Self(locks.map(|_| CachePadded::default()).collect())
    }

    /// The top bits also choose the shard, so in a large map other locks mean other shards.
    fn of(&self, hash: u64) -> &Mutex<u64> {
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

    /// Runs `write` under the lock of `hash`, and gives it a new serial number.
    pub(super) fn with<R>(&self, domain: &Domain, hash: u64, write: impl FnOnce(u64) -> R) -> R {
        // Working on a table could otherwise run destructors.
        let _pause = domain.defer_collection();
        let mut serial = self.of(hash).lock();
        *serial += 1;
        write(*serial)
    }
}
