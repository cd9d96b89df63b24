//! Invalidation, and the walk over all entries that it shares with iteration.
//!
//! # Invariants
//! - I1: a shard's loads are superseded no later than its entries are listed. So an answer
//!   loaded before an invalidation is either found in the store, or never gets there.
//! - I2: a load that runs during `invalidate_if` may read an entry that is still to go. So shards
//!   note what is loaded behind the walk, and the last of that goes with all of them locked, when
//!   no load can begin or be stored.
//!
//! Progress: waits for shard locks, never for a loader.
//! Models: `loom_load_against_invalidate` and its variants,
//! `loom_load_from_another_entry_against_invalidate_all`.

use std::ptr;

use equivalent::Equivalent;

use super::watch::WatchId;
use super::{Aftermath, RemovalCause};
use crate::entry::Entry;
use crate::nesting::{self, LOCKED_PREDICATE};
use crate::shard::Core;
use crate::store::{Held, Shared};

/// Ends the watches of an invalidation that unwinds.
struct Sweep<'c, K: Shared, V: Shared> {
    core: &'c Core<K, V>,
    /// One for each shard that has been reached.
    watches: Vec<WatchId>,
}

impl<K: Shared, V: Shared> Drop for Sweep<'_, K, V> {
    fn drop(&mut self) {
        for (&watch, shard) in self.watches.iter().zip(&self.core.shards) {
            shard.state.lock().watches.end(watch);
        }
    }
}

/// Marks the calls of a predicate, so that its lookups run no clone and no destructor.
fn under_lock<K>(mut matches: impl FnMut(&K) -> bool) -> impl FnMut(&K) -> bool {
    move |key| nesting::within(LOCKED_PREDICATE, || matches(key))
}

impl<K: Shared + Eq, V: Shared> Core<K, V> {
    pub(crate) fn invalidate<Q: Equivalent<K> + ?Sized>(&self, hash: u64, key: &Q) -> bool {
        let mut aftermath = Aftermath::new(self);
        let was_there = aftermath.locked(self.shard_of(hash), |section| {
            section.state.flights.supersede(hash, key);
            let entry = section.find(hash, |entry| key.equivalent(&entry.key));
            entry.is_some_and(|entry| section.remove(entry, RemovalCause::Invalidated))
        });
        aftermath.conclude();
        was_there
    }

    pub(crate) fn invalidate_if(&self, mut matches: impl FnMut(&K) -> bool) -> usize {
        let mut sweep = Sweep {
            core: self,
            watches: Vec::with_capacity(self.shards.len()),
        };
        let mut removed = 0;
        for index in 0..self.shards.len() {
            Aftermath::new(self).locked(index, |section| {
                section.state.flights.supersede_if(under_lock(&mut matches));
                sweep.watches.push(section.state.watches.begin());
            });
            removed += self.invalidate_among(index, self.hashes_in(index), &mut matches);
        }
        // Catching up first leaves little to do while all shards are locked.
        for (index, &watch) in sweep.watches.iter().enumerate() {
            let loaded = self.shards[index].state.lock().watches.take(watch);
            self.invalidate_among(index, loaded, &mut matches);
        }
        let mut aftermath = Aftermath::new(self);
        let mut matches = under_lock(&mut matches);
        aftermath.all_locked(|section| {
            section.state.flights.supersede_if(&mut matches);
            for hash in section.state.watches.end(sweep.watches[section.index]) {
                while let Some(entry) = section.find(hash, |entry| matches(&entry.key)) {
                    section.remove(entry, RemovalCause::Invalidated);
                }
            }
        });
        sweep.watches.clear();
        aftermath.conclude();
        removed
    }

    /// Removes the entries of shard `index` that have one of `hashes` and whose key `matches`,
    /// which runs with no lock held. Returns how many had not expired.
    fn invalidate_among(
        &self,
        index: usize,
        hashes: Vec<u64>,
        matches: &mut impl FnMut(&K) -> bool,
    ) -> usize {
        let (mut removed, mut entries) = (0, Vec::new());
        for hash in hashes {
            self.hold_all(hash, &mut entries);
            for entry in entries.drain(..).filter(|entry| matches(&entry.key)) {
                removed += usize::from(self.invalidate_entry(index, &entry));
            }
        }
        removed
    }

    /// Removes `entry`, unless it has gone already: whatever replaced it is newer than our call.
    fn invalidate_entry(&self, index: usize, entry: &Entry<K, V>) -> bool {
        let mut aftermath = Aftermath::new(self);
        let was_there = aftermath.locked(index, |section| {
            let entry = section.find(entry.hash, |other| ptr::eq(entry, other));
            entry.is_some_and(|entry| section.remove(entry, RemovalCause::Invalidated))
        });
        aftermath.conclude();
        was_there
    }

    /// The distinct hashes of a shard's entries. Unlike entries, they can be kept without a guard.
    pub(crate) fn hashes_in(&self, index: usize) -> Vec<u64> {
        let mut hashes: Vec<_> = Aftermath::new(self).locked(index, |section| {
            let parts = section.state.parts.iter();
            let entries = parts.flat_map(|part| part.policy.iter(section.guard));
            entries.map(|entry| entry.hash).collect()
        });
        hashes.sort_unstable();
        hashes.dedup();
        hashes
    }

    /// Adds to `entries` those that have this hash now. A key that is being written may come twice.
    pub(crate) fn hold_all<'c>(&'c self, hash: u64, entries: &mut Vec<Held<'c, K, V>>) {
        let guard = nearside_rcu::pin();
        let collect = |entry: &Entry<K, V>| {
            if entry.hash == hash {
                // SAFETY: the store shows it to us under this guard.
                entries.push(unsafe { self.store.hold(entry, &guard) });
            }
            false
        };
        self.store.find(hash, collect, &guard);
    }
}
