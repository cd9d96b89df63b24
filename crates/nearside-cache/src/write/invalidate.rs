//! Invalidation, and the walk over all entries that it shares with iteration.
//!
//! # Invariants
//! - I1: a shard's loads are superseded no later than its entries are listed. So an answer
//!   loaded before an invalidation is either found in the store, or never gets there.
//!
//! Progress: waits for shard locks, never for a loader.
//! Models: `loom_load_against_invalidate` and its variants.

use std::ptr;

use equivalent::Equivalent;

use super::{Aftermath, RemovalCause};
use crate::entry::Entry;
use crate::shard::Core;
use crate::store::{Held, Shared};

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
        let mut removed = 0;
        let mut entries = Vec::new();
        for (index, shard) in self.shards.iter().enumerate() {
            shard.state.lock().flights.supersede_if(&mut matches);
            for hash in self.hashes_in(index) {
                self.hold_all(hash, &mut entries);
                for entry in entries.drain(..).filter(|entry| matches(&entry.key)) {
                    removed += usize::from(self.invalidate_entry(index, &entry));
                }
            }
        }
        // A load that began meanwhile may have read from an entry that was still to go.
        for shard in &self.shards {
            shard.state.lock().flights.supersede_if(&mut matches);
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

    /// Fills `entries`, which is empty, with those that have this hash now, one for each key.
    pub(crate) fn hold_all<'c>(&'c self, hash: u64, entries: &mut Vec<Held<'c, K, V>>) {
        let guard = nearside_rcu::pin();
        let collect = |entry: &Entry<K, V>| {
            if entry.hash == hash && entries.iter().all(|seen| seen.key != entry.key) {
                // SAFETY: the store shows it to us under this guard.
                entries.push(unsafe { self.store.hold(entry, &guard) });
            }
            false
        };
        self.store.find(hash, collect, &guard);
    }
}
