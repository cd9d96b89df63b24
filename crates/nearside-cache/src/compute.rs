//! Changes to one key that depend on its answer.
//!
//! The new answer is made with no lock held, and stored only if the key still has the entry that it was
//! made from. It has a flight meanwhile, so that it hears of invalidations as a load does.
//!
//! Models: `loom_upserts_lose_no_update`, `loom_compute_against_invalidate`.

use std::hash::{BuildHasher, Hash};
use std::mem;

use nearside_rcu::Ref;

use crate::cache::Cache;
use crate::entry::{Held, Node, Pending};
use crate::flights::{Standing, order_start};
use crate::listener::{RemovalCause, Removed};
use crate::lookup::Lookup;
use crate::policy::Policy;
use crate::rules::Options;
use crate::shard::State;
use crate::store::Store;
use crate::write::Deferred;

/// What [`Cache::compute`] is to do with a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Change<V> {
    /// Leave it as it is.
    Keep,
    /// Give it this value.
    Insert(V),
    /// Record that it has no value.
    InsertAbsent,
    /// Forget it.
    Invalidate,
}

/// How often an answer is made again for invalidations alone, before it is returned and not stored.
const RERUNS: usize = 3;

/// The entry that a computation fills in, until it is stored or lent.
struct Draft<'s, K, V> {
    store: &'s Store,
    entry: Option<Pending<K, V>>,
    /// A flight has listed it, so a sweep may be holding it.
    was_listed: bool,
}

impl<K, V> Drop for Draft<'_, K, V> {
    fn drop(&mut self) {
        if let Some(entry) = self.entry.take_if(|_| self.was_listed) {
            let node = entry.into_node();
            // SAFETY: its flights have ended, since a `Computing` goes first, and we owned it.
            unsafe { self.store.retire(Removed { node, heft: 1 }) };
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Refusal {
    Withheld,
    InSweep,
}

/// The flight of a computation. Dropping it ends that, so it must go before its draft does.
struct Computing<'s> {
    store: &'s Store,
    index: usize,
    node: Node,
}

impl<'s> Computing<'s> {
    /// Starts the flight, unless what is computed now must not be stored.
    fn start(store: &'s Store, hash: u64, node: Node) -> Result<Self, Refusal> {
        let index = store.shard_of(hash);
        let started = Deferred::hurried(store).write(index, 0, |writer| {
            if writer.state.holds.keys.contains(hash) {
                return Ok(Err(Refusal::Withheld));
            } else if !writer.is_open()? {
                return Ok(Err(Refusal::InSweep));
            }
            writer.state.flights.start(node, Standing::Computing, false);
            writer.state.computations += 1;
            Ok(Ok(()))
        });
        order_start();
        started.map(|()| Self { store, index, node })
    }

    /// Whether the key, or one of the entry's tags, has been written or invalidated.
    fn is_overtaken(&self, state: &mut State) -> bool {
        state.flights.of(self.node).standing == Standing::Superseded
            || state.flights.has_invalidated_tag(self.node)
    }

    /// Ends the flight under the lock, for an entry that others may now evict.
    fn end(self, state: &mut State) {
        state.flights.end(self.node);
        mem::forget(self);
    }
}

impl Drop for Computing<'_> {
    fn drop(&mut self) {
        let shard = &self.store.shards[self.index];
        let mut state = shard.state.lock();
        state.flights.end(self.node);
        shard.summary.note_flights(&state.flights);
    }
}

/// Changing an answer atomically.
impl<K: Hash + Eq, V, S: BuildHasher> Cache<K, V, S> {
    /// Changes `key` according to its current answer, in one atomic step, and returns the value that
    /// it has then. A value that is refused is returned all the same.
    ///
    /// `decide` runs with no lock held, and again if the key has been written or invalidated meanwhile. A
    /// new value starts a new life, as an inserted one does, and is pinned if the old one was.
    ///
    /// To [`invalidate_if`](Self::invalidate_if) and its like, a change counts as a load. One that
    /// invalidations overtake several times, or that is made from their predicate, forgets the key instead.
    ///
    /// ```
    /// use nearside_cache::{Cache, Change, Lookup};
    ///
    /// let versions = Cache::<&str, u64>::builder().max_entries(100).build()?;
    /// let advance = |to| move |current: Lookup<&u64>| match current {
    ///     Lookup::Found(&version) if version >= to => Change::Keep,
    ///     _ => Change::Insert(to),
    /// };
    /// assert_eq!(versions.compute("schema", advance(2)).as_deref(), Some(&2));
    /// assert_eq!(versions.compute("schema", advance(1)).as_deref(), Some(&2));
    /// # Ok::<(), nearside_cache::BuildError>(())
    /// ```
    pub fn compute(
        &self,
        key: K,
        mut decide: impl FnMut(Lookup<&V>) -> Change<V>,
    ) -> Option<Ref<'_, V>> {
        let (store, hash) = (&self.store, self.hash(&key));
        let mut draft = Draft {
            store,
            entry: Some(self.pending(hash, key, self.rules.shape)),
            was_listed: false,
        };
        let (entry, mut reruns) = (&mut draft.entry, 0);
        loop {
            let new = entry.as_mut().expect("it is stored once");
            let seen = self.find(store.originals(), hash, new.key());
            let expected = seen.as_ref().map(Held::node);
            let live = seen
                .as_ref()
                .filter(|seen| store.expiry.use_entry(seen.node()).is_live());
            let current = live.map_or(Lookup::Unknown, |it| {
                it.value().map_or(Lookup::Absent, Lookup::Found)
            });
            let started = Computing::start(store, hash, new.node());
            let refusal = started.as_ref().err().copied();
            let mut computing = started.ok();
            draft.was_listed |= computing.is_some();
            let (answer, is_stored) = match decide(current) {
                Change::Keep if live.is_some() => return seen?.into_value(),
                Change::Keep => return None,
                Change::Insert(value) => (Some(value), true),
                Change::InsertAbsent => (None, true),
                Change::Invalidate => (None, false),
            };
            let is_pinned = answer.is_some() && live.is_some_and(|it| Policy::is_pinned(it.node()));
            new.set_answer(answer);
            let options = Options {
                time_to_live: None,
                is_pinned,
            };
            let terms = is_stored.then(|| self.rules.apply(new, options, &store.expiry));
            let now = terms.map_or_else(|| store.expiry.now(), |terms| terms.now);

            let mut deferred = Deferred::new(store);
            let mut stored = None;
            let is_done = deferred.write(store.shard_of(hash), now, |writer| {
                let new = entry.as_ref().expect("it is stored once");
                // We hold the entry that we saw, so no other has its address.
                let state = &mut *writer.state;
                if state.table.find(hash as u32, Self::has_key(new.key())) != expected {
                    return Ok(false);
                }
                let is_overtaken = computing.as_ref().is_some_and(|it| it.is_overtaken(state));
                if is_overtaken && reruns < RERUNS {
                    reruns += 1;
                    return Ok(false);
                }
                // A sweep may be about to remove what the answer was made of, so it counts as loaded
                // (WATCHED, CLOSED).
                let is_refused = is_overtaken || refusal.is_some() || !writer.is_open()?;
                if is_stored && refusal == Some(Refusal::Withheld) {
                    writer.state.events.refused_withheld += 1;
                }
                let is_other = |node| node != new.node() && Self::has_key(new.key())(node);
                writer.state.flights.supersede(hash as u32, is_other);
                let Some(terms) = terms.filter(|_| !is_refused) else {
                    expected.map(|old| writer.remove(old, RemovalCause::Invalidated));
                    return Ok(true);
                };
                if writer
                    .insert(hash, new.node(), expected, terms.is_pinned)?
                    .is_kept()
                {
                    writer.note_load(hash as u32);
                    if let Some(computing) = computing.take() {
                        computing.end(&mut writer.state);
                    }
                    // SAFETY: it has just been stored, and we have the lock.
                    stored = entry
                        .take()
                        .map(|new| unsafe { self.hold(new.into_node()) });
                }
                Ok(true)
            });
            drop((computing, seen));
            drop(deferred);
            if is_done {
                let refused = || Some(self.lend(entry.take_if(|it| it.value().is_some())?));
                return stored.or_else(refused)?.into_value();
            }
        }
    }

    /// Gives `key` the value that `make` makes of its current one, in one atomic step, and returns
    /// it. See [`compute`](Self::compute).
    ///
    /// ```
    /// let requests = nearside_cache::Cache::<&str, u32>::builder().max_entries(100).build()?;
    /// let count = |client| *requests.upsert(client, |count| count.map_or(1, |count| count + 1));
    /// assert_eq!([count("a"), count("a"), count("b")], [1, 2, 1]);
    /// # Ok::<(), nearside_cache::BuildError>(())
    /// ```
    pub fn upsert(&self, key: K, mut make: impl FnMut(Option<&V>) -> V) -> Ref<'_, V> {
        let value = self.compute(key, |current| Change::Insert(make(current.found())));
        value.expect("it was given a value")
    }
}
