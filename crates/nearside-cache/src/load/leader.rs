//! The caller who runs a key's loader.
//!
//! # Invariants
//! - ENDED: a flight is ended exactly once, and its waiters then get a verdict, whether the loader
//!   returns, panics or is dropped.
//! - STILL_WANTED: an answer is stored in the same hold of the lock that finds its flight wanted.
//!
//! Model: `loom_waiter_takes_over`.

use std::mem::ManuallyDrop;

use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::{Arc, MutexGuard};

use crate::cache::Cache;
use crate::entry::{Held, Node, Pending};
use crate::flights::{Standing, Verdict, Waiters};
use crate::listener::Removed;
use crate::nesting::{self, Scope};
use crate::rules::{Options, Terms};
use crate::shard::State;
use crate::store::Store;
use crate::write::{Blocked, Deferred, Writer};

pub(super) fn scope_of(flight: Node) -> Scope {
    Scope::Load(flight.as_ptr().addr().get())
}

/// Dropping it abandons the flight.
pub(super) struct Leader<'c, K, V, S> {
    pub(super) cache: &'c Cache<K, V, S>,
    pub(super) hash: u64,
    /// The flight lists it, and others may read its key. So it is never dropped, but stored or retired.
    pub(super) entry: ManuallyDrop<Pending<K, V>>,
}

impl<'c, K, V, S> Leader<'c, K, V, S> {
    #[inline]
    pub(super) fn scope(&self) -> Scope {
        scope_of(self.entry.node())
    }

    /// Ends the flight with the loader's answer, which is stored if it is still wanted.
    #[inline(always)]
    pub(super) fn finish(mut self, answer: Option<V>, is_pinned: bool) -> Held<'c, K, V>
    where
        K: Eq,
    {
        let (cache, hash, node) = (self.cache, self.hash, self.entry.node());
        let options = Options {
            time_to_live: None,
            is_pinned: is_pinned && answer.is_some(),
        };
        self.entry.set_answer(answer);
        // The weigher and the like must not wait for us either.
        let apply = || {
            cache
                .rules
                .apply(&mut self.entry, options, &cache.store.expiry)
        };
        let terms = nesting::within(scope_of(node), apply);
        // SAFETY: it has its answer, and nobody else may retire it before it is stored.
        let held = unsafe { cache.hold(node) };

        let (store, index) = (&cache.store, cache.store.shard_of(hash));
        match land_unnoticed(store, index, node, terms) {
            Ok(victim) => {
                std::mem::forget(self);
                // SAFETY: it has just been unlinked, which happens once.
                unsafe { store.retire(victim) };
            }
            Err(state) => self.land(state, terms, &held),
        }
        held
    }

    /// Stores the entry or has it retired, and answers the waiters. `state` is that of its shard.
    #[inline(never)]
    fn land(self, state: MutexGuard<'c, State>, terms: Terms, held: &Held<'c, K, V>)
    where
        K: Eq,
    {
        let (store, hash, node) = (&self.cache.store, self.hash, held.node());
        let mut is_it = Cache::<K, V, S>::has_key(held.key());
        let mut deferred = Deferred::new(store);
        // A panic in the key's `Eq` unlocks the shard before `self` abandons the flight.
        let (waiters, is_stale) =
            deferred.write_locked(store.shard_of(hash), state, terms.now, |writer| {
                land(writer, hash, node, terms, &mut is_it)
            });
        std::mem::forget(self);
        if let Some(waiters) = waiters {
            // SAFETY: only callers that borrow this cache have the `Waiters`, now that the shard has
            // given it up. They cast the entry back.
            let entry = unsafe { held.clone().cast() };
            waiters.announce(Verdict::Answer { entry, is_stale });
        }
    }

    /// Ends the flight without an answer.
    #[cold]
    pub(super) fn fail(self, verdict: Verdict) {
        ManuallyDrop::new(self).give_up(verdict);
    }

    #[cold]
    fn give_up(&self, verdict: Verdict) {
        let (store, node) = (&self.cache.store, self.entry.node());
        let shard = &store.shards[store.shard_of(self.hash)];
        let mut state = shard.state.lock();
        let waiters = state.flights.end(node);
        shard.summary.note_flights(&state.flights);
        state.events.failed_loads += 1;
        drop(state);
        if let Some(waiters) = waiters {
            waiters.announce(verdict);
        }
        // SAFETY: only the flight listed it, and a leader gives up once.
        unsafe { store.retire(Removed { node, heft: 1 }) };
    }
}

impl<K, V, S> Drop for Leader<'_, K, V, S> {
    fn drop(&mut self) {
        self.give_up(Verdict::Abandoned);
    }
}

/// Locks the shard, and ends the flight of `node` if nobody has noticed it and an exchange will do.
/// Returns the victim, or else the lock.
#[inline]
fn land_unnoticed(
    store: &Store,
    index: usize,
    node: Node,
    terms: Terms,
) -> Result<Removed, MutexGuard<'_, State>> {
    let shard = &store.shards[index];
    let mut state = shard.state.lock();
    if state.flights.is_unnoticed(node)
        && let Some(victim) = store.exchange(&mut state, node, terms)
    {
        state.flights.end(node);
        shard.summary.update(&state);
        return Ok(victim);
    }
    Err(state)
}

/// Stores `node` or has it retired, and ends its flight. Returns the waiters, and whether one of its
/// tags has made it stale.
fn land(
    writer: &mut Writer<'_, '_>,
    hash: u64,
    node: Node,
    terms: Terms,
    is_it: &mut dyn FnMut(Node) -> bool,
) -> Result<(Option<Arc<Waiters>>, bool), Blocked> {
    let is_open = writer.is_open()?;
    let state = &mut *writer.state;
    let is_stale = !node.tags().is_empty()
        && (state.holds.withholds_a_tag_of(node) || state.flights.has_invalidated_tag(node));
    let flight = state.flights.of(node);
    let is_kept = if flight.standing == Standing::Wanted && is_open && !is_stale {
        let old = (flight.found_an_entry).then(|| state.table.find(node.hash, is_it));
        (writer.insert(hash, node, old.flatten(), terms.is_pinned)?).is_kept()
    } else {
        state.events.superseded_loads += 1;
        false
    };
    if is_kept {
        writer.note_load(node.hash);
    } else {
        let entry = writer.removed(node);
        // SAFETY: only the flight lists it, which ends next.
        unsafe { writer.deferred.retire(entry) };
    }
    Ok((writer.state.flights.end(node), is_stale))
}

/// Marks an entry as being refreshed while this lives, so that other callers do not lock the shard
/// to find that out.
pub(super) struct Refreshing<'c, K, V>(pub(super) Held<'c, K, V>);

impl<'c, K, V> Refreshing<'c, K, V> {
    pub(super) fn new(entry: Held<'c, K, V>) -> Self {
        entry.node().is_refreshing.store(true, Relaxed);
        Self(entry)
    }
}

impl<K, V> Drop for Refreshing<'_, K, V> {
    fn drop(&mut self) {
        self.0.node().is_refreshing.store(false, Relaxed);
    }
}
