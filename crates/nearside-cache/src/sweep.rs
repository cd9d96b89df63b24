//! Invalidation by a predicate. A *sweep* walks every table without a lock, and removes what matches.
//!
//! # Invariants
//! - WATCHED: a shard notes what is loaded from before the sweep walks it. So an answer that was
//!   loaded before the sweep is found by the walk, or among the notes, or is still in flight.
//! - CLOSED: a loader may read an entry that is still to go. So the last notes and the flights are
//!   judged with all shards closed, when no load can begin or be stored. The sweep has the turnstile
//!   then, at which loads wait. It holds no shard's lock while the predicate runs.
//!
//! Progress: waits for shard locks, never for a loader.
//! Models: `loom_load_against_invalidate_if`, `loom_load_from_another_entry_against_invalidate_all`.

use std::hash::{BuildHasher, Hash};
use std::{mem, ptr};

use nearside_rcu::Ref;

use crate::cache::Cache;
use crate::clock::Time;
use crate::entry::{Header, Node};
use crate::flights::Standing;
use crate::holds::Watch;
use crate::listener::RemovalCause;
use crate::nesting;
use crate::shard::State;
use crate::store::Store;
use crate::write::Deferred;

/// Invalidating many keys. These calls take time in proportion to the size of the cache, and never
/// wait for a loader. What is loaded for the keys while they run is forgotten too, because a loader
/// may have read an entry that was still to go. Their counts may leave those out.
impl<K: Hash + Eq, V, S: BuildHasher> Cache<K, V, S> {
    /// Forgets every key that `matches`, and returns how many of them had an answer.
    ///
    /// `matches` may see a key more than once, and sees the keys that are being loaded. Loads wait
    /// while it sees the last of those, so it should not wait for another thread's.
    ///
    /// ```
    /// let rows = nearside_cache::Cache::<(u32, u64), u8>::builder().max_entries(100).build()?;
    /// (0..10).for_each(|row| _ = rows.insert((row as u32 % 2, row), 0));
    /// assert_eq!(rows.invalidate_if(|&(table, _)| table == 1), 5);
    /// # Ok::<(), nearside_cache::BuildError>(())
    /// ```
    pub fn invalidate_if(&self, mut matches: impl FnMut(&K) -> bool) -> usize {
        sweep(&self.store, Reach::Keys, |node| {
            // SAFETY: the sweep holds the entry, which has our types (TYPED).
            matches(unsafe { node.key::<K, V>() })
        })
    }

    /// Like [`invalidate_if`](Self::invalidate_if), for a predicate that also sees the value, which
    /// is `None` for a negative entry.
    ///
    /// It cannot judge the loads that are under way when it ends, so none of them is stored.
    pub fn invalidate_entries_if(&self, mut matches: impl FnMut(&K, Option<&V>) -> bool) -> usize {
        // SAFETY: as above, and it is shown only entries that are published.
        sweep(&self.store, Reach::Entries, |node| unsafe {
            matches(node.key::<K, V>(), node.value::<K, V>())
        })
    }

    /// Forgets every key.
    pub fn invalidate_all(&self) {
        sweep(&self.store, Reach::All, |_| true);
    }
}

type HeldNodes<'s> = Vec<(Node, Ref<'s, Header>)>;

/// Ends its watches when it is dropped, whatever happens.
struct Sweep<'s> {
    store: &'s Store,
    name: usize,
    now: Time,
    /// How many shards it is watching.
    watched: usize,
    removed: usize,
}

/// What a sweep's predicate looks at. Only one of keys is shown pending entries; the others supersede
/// every flight.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    Keys,
    Entries,
    All,
}

fn sweep(store: &Store, reach: Reach, mut matches: impl FnMut(Node) -> bool) -> usize {
    let mut deferred = Deferred::new(store);
    // No other sweep's is at this address meanwhile.
    let name = ptr::from_ref(&deferred).addr();
    let now = store.expiry.now();
    let mut sweep = Sweep {
        store,
        name,
        now,
        watched: 0,
        removed: 0,
    };
    store.domain.check_copy();
    for (index, shard) in store.shards.iter().enumerate() {
        let watch = Watch {
            sweep: name,
            loaded: Vec::new(),
            is_closed: false,
        };
        shard.state.lock().holds.watches.push(watch);
        sweep.watched += 1;
        if reach == Reach::All {
            deferred.lock(index, now).clear();
            deferred.run();
            continue;
        }
        store
            .originals()
            .of_shard(index)
            .walk(&store.domain, |node| {
                if matches(node) {
                    // The walk has let go of the entry that was removed before.
                    deferred.run();
                    sweep.removed += usize::from(sweep.remove(&mut deferred, index, node));
                }
            });
    }
    let removed = sweep.finish(&mut deferred, reach == Reach::Keys, &mut matches);
    drop(deferred);
    store.domain.collect();
    store.trim();
    removed
}

impl<'s> Sweep<'s> {
    /// Removes an entry that the caller holds, unless it has gone: whatever replaced it is newer than
    /// the sweep, or was loaded or computed and is among the notes.
    /// Says whether it was there and live.
    fn remove(&self, deferred: &mut Deferred<'s>, index: usize, node: Node) -> bool {
        let mut writer = deferred.lock(index, self.now);
        writer.state.table.contains(node) && writer.remove(node, RemovalCause::Invalidated)
    }

    /// Takes the hashes that a shard has noted.
    fn take_notes(&self, state: &mut State, closes: bool) -> Vec<u32> {
        let mut watches = state.holds.watches.iter_mut();
        let watch = watches.find(|watch| watch.sweep == self.name);
        let watch = watch.expect("the sweep is watching");
        watch.is_closed = closes;
        let mut hashes = mem::take(&mut watch.loaded);
        hashes.sort_unstable();
        hashes.dedup();
        hashes
    }

    /// Holds the entries that have one of `hashes`.
    fn hold_noted(&self, state: &State, hashes: &[u32]) -> HeldNodes<'s> {
        let mut held = Vec::new();
        for &hash in hashes {
            state.table.find(hash, |node| {
                // SAFETY: the shard lists the entry, and we have its lock.
                held.push(unsafe { self.hold(node) });
                false
            });
        }
        held
    }

    /// # Safety
    /// The entry is in a shard's table or among its flights, and the caller has that shard's lock.
    unsafe fn hold(&self, node: Node) -> (Node, Ref<'s, Header>) {
        // SAFETY: so it has not been retired.
        (node, unsafe { self.store.domain.hold(node.as_ptr()) })
    }

    /// Closes a shard, and holds the entries that it has noted, and its flights.
    fn close(&self, index: usize) -> [HeldNodes<'s>; 2] {
        let mut state = self.store.shards[index].state.lock();
        let hashes = self.take_notes(&mut state, true);
        let flights = state.flights.iter();
        let flights = flights.filter(|it| it.standing != Standing::Superseded);
        // SAFETY: the shard lists the flight, and we have its lock.
        let in_flight = flights.map(|it| unsafe { self.hold(it.node) }).collect();
        [self.hold_noted(&state, &hashes), in_flight]
    }

    fn finish(
        mut self,
        deferred: &mut Deferred<'s>,
        judges_flights: bool,
        matches: &mut dyn FnMut(Node) -> bool,
    ) -> usize {
        let (store, removed) = (self.store, self.removed);
        // Catching up first leaves little to do while the shards are closed.
        for (index, shard) in store.shards[..self.watched].iter().enumerate() {
            let hashes = self.take_notes(&mut shard.state.lock(), false);
            // One at a time, because the predicate may stall.
            for hash in hashes {
                deferred.run();
                let loaded = self.hold_noted(&shard.state.lock(), &[hash]);
                for (node, _) in loaded.iter().filter(|(node, _)| matches(*node)) {
                    self.remove(deferred, index, *node);
                }
            }
        }
        deferred.run();

        // Letting go of these may run destructors, so it waits until the shards are open.
        let mut held = Vec::new();
        let turnstile = store.turnstile();
        let closed = Sweep {
            watched: mem::take(&mut self.watched),
            ..self
        };
        nesting::within(store.sweep_scope(), || {
            for index in 0..closed.watched {
                held.push(closed.close(index));
                let [loaded, in_flight] = &held[index];
                for &(node, _) in loaded.iter().filter(|(node, _)| matches(*node)) {
                    closed.remove(deferred, index, node);
                }
                for &(node, _) in in_flight
                    .iter()
                    .filter(|(node, _)| !judges_flights || matches(*node))
                {
                    let mut state = store.shards[index].state.lock();
                    state.flights.supersede(node.hash, |other| other == node);
                }
            }
        });
        drop((closed, turnstile));
        if removed > 0 {
            // A writer shrinks a sparse table as it leaves, now that nobody is walking it.
            (0..store.shards.len()).for_each(|index| drop(deferred.lock(index, self.now)));
        }
        removed
    }
}

impl Drop for Sweep<'_> {
    fn drop(&mut self) {
        for shard in &self.store.shards[..self.watched] {
            (shard.state.lock().holds.watches).retain(|watch| watch.sweep != self.name);
        }
    }
}
