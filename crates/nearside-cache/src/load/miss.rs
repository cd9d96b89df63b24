//! What follows a miss: one caller loads the key, and the others wait for it.
//!
//! Under the shard's lock a caller finds an entry after all, or joins the key's flight, or starts
//! one. Invalidations take the same lock, so whoever begins after one has returned can neither find
//! the old entry nor join the old flight. No lock is held while a loader runs.
//!
//! An invalidated tag cannot keep callers from joining, as a flight's tags are not known yet. So a
//! waiter turns down a stale answer from the first flight that it joins. Any later one began after the
//! waiter did, and is as good as its own.
//!
//! Models: `loom_one_load_for_two_callers`, `loom_load_against_invalidate`.

use std::future::poll_fn;
use std::hash::{BuildHasher, Hash};
use std::mem::ManuallyDrop;
use std::ops::ControlFlow::{self, Break, Continue};
use std::pin::{Pin, pin};
use std::task::Poll;

use equivalent::Equivalent;
use nearside_rcu::Ref;
use nearside_sync::atomic::Ordering::Relaxed;
use nearside_sync::time::Deadline;
use nearside_sync::{Arc, MutexGuard};

use super::leader::{Leader, Refreshing, scope_of};
use crate::cache::Cache;
use crate::entry::{Held, Node, Pending};
use crate::error::LoadError;
use crate::expiry::Age;
use crate::flights::{Standing, Verdict, Waiters, order_start};
use crate::listener::{Listener, Ticket};
use crate::nesting::{self, Nested};
use crate::policy::Policy;
use crate::shard::{Shard, State};
use crate::store::{Outcome, Store};
use crate::write::Deferred;

pub(super) type Loaded<'c, K, V, E> = Result<Held<'c, K, V>, LoadError<E>>;

/// Why a caller does not lead.
enum Detour<'c, K, V> {
    Found(Held<'c, K, V>),
    Flight(Node, Arc<Waiters>),
    /// The listener has yet to hear of an old value.
    Backlog(Ticket),
}

/// What a caller has to wait for, with no lock held.
enum Wait<'c> {
    Flight(Arc<Waiters>),
    Listener(&'c Listener, Ticket),
}

/// A call that has missed, has rejected what it found, or is to refresh that.
pub(super) struct Miss<'c, K, V, S, R> {
    cache: &'c Cache<K, V, S>,
    hash: u64,
    /// With the key. It goes to the flight, if this call starts one.
    entry: Option<Pending<K, V>>,
    /// Whether an answer that this call did not load is no good to it.
    rejects: R,
    /// The entry that it wants to replace.
    old: Option<Held<'c, K, V>>,
    /// Whether `old` will do if it cannot be replaced just now.
    is_refresh: bool,
    has_waited: bool,
    heeds_listener: bool,
    /// Whether it loads for itself alone in the cases that would otherwise be an error of ours.
    never_fails: bool,
    is_mismatch: bool,
}

impl<K: Hash + Eq, V, S: BuildHasher> Cache<K, V, S> {
    /// Looks `key` up, unless it `is_missing` already, and counts the lookup.
    #[inline(always)]
    pub(super) fn begin<Q, R>(
        &self,
        hash: u64,
        key: &Q,
        is_missing: bool,
        make_key: impl FnOnce() -> K,
        mut rejects: R,
    ) -> ControlFlow<Option<Ref<'_, V>>, Miss<'_, K, V, S, R>>
    where
        Q: Equivalent<K> + ?Sized,
        R: FnMut(Option<&V>) -> bool,
    {
        let store = &self.store;
        let is_missing = is_missing
            || match self.search(hash, key, &mut rejects).answer() {
                Ok(answer) => return Break(answer),
                Err(is_missing) => is_missing,
            };
        let (mut old, mut is_refresh) = (None, false);
        if !is_missing && let Some((entry, age)) = self.look_up(hash, key) {
            if !rejects(entry.value()) {
                store.count(Outcome::of(Some(entry.node())));
                is_refresh = age == Age::Ripe && !entry.node().is_refreshing.load(Relaxed);
                if !is_refresh {
                    return Break(entry.into_value());
                }
            }
            old = Some(entry);
        }
        store.shards[store.shard_of(hash)].prefetch();
        if !is_refresh {
            store.count(Outcome::Miss);
        }
        let owned = make_key();
        // An entry under another hash than its key's could never be invalidated.
        let is_mismatch = !key.equivalent(&owned) || self.hash(&owned) != hash;
        Continue(Miss {
            cache: self,
            hash,
            entry: Some(self.pending(hash, owned, self.rules.shape)),
            rejects,
            old,
            is_refresh,
            has_waited: false,
            heeds_listener: true,
            never_fails: false,
            is_mismatch,
        })
    }
}

impl<'c, K: Eq, V, S, R: FnMut(Option<&V>) -> bool> Miss<'c, K, V, S, R> {
    pub(super) fn never_failing(mut self) -> Self {
        self.never_fails = true;
        self
    }

    /// Starts a flight, unless there is a reason not to.
    #[inline(always)]
    fn take_turn(&mut self) -> Option<Detour<'c, K, V>> {
        let store = &self.cache.store;
        let entry = self.entry.as_ref().expect("a call leads once");
        let (index, node) = (store.shard_of(self.hash), entry.node());
        let shard = &store.shards[index];
        let mut state = shard.state.lock();
        store.prefetch_for(&state, index, node.hash);
        let is_it = Cache::<K, V, S>::has_key(entry.key());
        let is_quiet = state.flights.is_empty() && state.holds.is_empty();
        if is_quiet
            && self.old.is_none()
            && store.listener.is_none()
            && state.table.find(node.hash, is_it).is_none()
        {
            state.flights.start(node, Standing::Wanted, false);
            publish_flight(shard, state);
            return None;
        }
        self.take_turn_among_others(state)
    }

    /// `state` is that of the key's shard.
    #[inline(never)]
    fn take_turn_among_others(
        &mut self,
        mut state: MutexGuard<'c, State>,
    ) -> Option<Detour<'c, K, V>> {
        let (cache, hash) = (self.cache, self.hash);
        let (store, entry) = (
            &cache.store,
            self.entry.as_ref().expect("a call leads once"),
        );
        let (index, node) = (store.shard_of(hash), entry.node());
        let is_it = Cache::<K, V, S>::has_key(entry.key());
        let old = self.old.as_ref().map(Held::node);
        let listener = store.listener.as_ref().filter(|_| self.heeds_listener);
        let shard = &store.shards[index];
        let mut _turnstile = None;
        if state.holds.is_closed() {
            drop(state);
            _turnstile = store.turnstile();
            state = shard.state.lock();
        }
        // It goes before the turnstile does.
        let mut state = state;
        let is_closed = state.holds.is_closed();
        let found = state.table.find(node.hash, is_it);
        self.is_refresh &= found == old;
        if let Some(found) = found.filter(|&found| Some(found) != old) {
            // SAFETY: it is in the table, and we have the lock.
            return Some(Detour::Found(unsafe { cache.hold(found) }));
        }
        // Inside our own sweep, a flight could not end before the sweep has.
        if !is_closed && let Some(flight) = state.flights.wanted(node.hash, is_it) {
            return Some(Detour::Flight(flight.node, flight.join()));
        }
        if let Some(backlog) = listener.and_then(|it| it.backlog(index, node.hash)) {
            return Some(Detour::Backlog(backlog));
        }
        let is_wanted = !is_closed && !state.holds.keys.contains(hash);
        // While no flight of the key can be wanted, nothing else would stop a recursive load.
        let is_ours = |other| nesting::is_within(scope_of(other)) && is_it(other);
        if !is_wanted && let Some(flight) = state.flights.any(node.hash, is_ours) {
            return Some(Detour::Flight(flight.node, flight.join()));
        }
        let standing = if is_wanted {
            Standing::Wanted
        } else {
            Standing::Superseded
        };
        state.flights.start(node, standing, found.is_some());
        if self.is_refresh {
            state.events.refreshes += 1;
        }
        publish_flight(shard, state);
        None
    }

    /// Continues if the caller should take another turn, after the wait if there is one.
    #[cold]
    fn follow<E>(
        &mut self,
        detour: Detour<'c, K, V>,
    ) -> ControlFlow<Loaded<'c, K, V, E>, Option<Wait<'c>>> {
        let store: &'c Store = &self.cache.store;
        if let Some(old) = self.old.take_if(|_| self.is_refresh) {
            return Break(Ok(old));
        }
        match detour {
            Detour::Found(entry) if !store.expiry.use_entry(entry.node()).is_live() => {
                let mut deferred = Deferred::hurried(store);
                let index = store.shard_of(self.hash);
                deferred
                    .lock(index, store.expiry.now())
                    .remove_if_expired(entry.node());
            }
            Detour::Found(entry) if (self.rejects)(entry.value()) => self.old = Some(entry),
            Detour::Found(entry) => return Break(Ok(entry)),
            Detour::Flight(flight, _) if nesting::is_within(scope_of(flight)) => {
                return Break(Err(LoadError::Recursive));
            }
            Detour::Flight(_, waiters) => return Continue(Some(Wait::Flight(waiters))),
            Detour::Backlog(ticket) => {
                let listener = store.listener.as_ref().expect("it has a backlog");
                // SAFETY: the listener passes on each entry once, after it was unlinked.
                self.heeds_listener =
                    listener.catch_up(ticket, &|entry| unsafe { store.retire(entry) });
                return Continue(
                    self.heeds_listener
                        .then_some(Wait::Listener(listener, ticket)),
                );
            }
        }
        Continue(None)
    }

    /// The call's result after a wait for a flight, unless it has to take another turn.
    fn accept<E: Send + Sync + 'static>(
        &mut self,
        verdict: &Verdict,
    ) -> Option<Loaded<'c, K, V, E>> {
        let is_first = !std::mem::replace(&mut self.has_waited, true);
        match verdict {
            Verdict::Answer { is_stale: true, .. } if is_first => None,
            Verdict::Answer { entry, .. } => {
                // SAFETY: the flight was one of this cache's, which we borrow for `'c`.
                let entry = unsafe { entry.clone().cast::<K, V>() };
                (!(self.rejects)(entry.value())).then_some(Ok(entry))
            }
            // An error of another type cannot be returned, so our own loader gets its turn.
            Verdict::Failed(error) => Some(Err(LoadError::Failed(error.clone().downcast().ok()?))),
            Verdict::Abandoned => None,
        }
    }

    /// Becomes the leader of the flight that `take_turn` has started.
    #[inline(always)]
    fn lead(&mut self) -> (Leader<'c, K, V, S>, Option<Refreshing<'c, K, V>>) {
        let entry = ManuallyDrop::new(self.entry.take().expect("a call leads once"));
        let leader = Leader {
            cache: self.cache,
            hash: self.hash,
            entry,
        };
        (
            leader,
            self.old
                .take()
                .filter(|_| self.is_refresh)
                .map(Refreshing::new),
        )
    }

    #[inline(always)]
    fn finish<E: Send + Sync + 'static>(
        leader: Leader<'c, K, V, S>,
        refreshing: Option<Refreshing<'c, K, V>>,
        loaded: Result<Option<V>, E>,
    ) -> Loaded<'c, K, V, E> {
        let old = refreshing.as_ref().map(|it| &it.0);
        match loaded {
            Ok(answer) => {
                Ok(leader.finish(answer, old.is_some_and(|it| Policy::is_pinned(it.node()))))
            }
            Err(error) => {
                let (expiry, error) = (&leader.cache.store.expiry, std::sync::Arc::new(error));
                leader.fail(Verdict::Failed(error.clone()));
                let old = old.filter(|old| expiry.is_live(old.node()));
                old.cloned().ok_or(LoadError::Failed(error))
            }
        }
    }

    /// Lends an answer that no flight has loaded.
    #[cold]
    fn lend<E>(mut self, loaded: Result<Option<V>, E>) -> Loaded<'c, K, V, E> {
        let mut entry = self.entry.take().expect("it has not led");
        entry.set_answer(loaded.map_err(|error| LoadError::Failed(error.into()))?);
        Ok(self.cache.lend(entry))
    }

    #[inline(always)]
    pub(super) fn load<E: Send + Sync + 'static>(
        mut self,
        deadline: Deadline,
        loader: impl FnOnce() -> Result<Option<V>, E>,
    ) -> Loaded<'c, K, V, E> {
        let result = loop {
            if self.is_mismatch {
                break Err(LoadError::KeyMismatch);
            }
            let Some(detour) = self.take_turn() else {
                let (leader, refreshing) = self.lead();
                let loaded = nesting::within(leader.scope(), loader);
                return Self::finish(leader, refreshing, loaded);
            };
            let waited = match self.follow(detour) {
                Break(result) => break result,
                Continue(None) => Some(None),
                Continue(Some(Wait::Listener(listener, ticket))) => {
                    listener.wait(ticket, deadline).map(|()| None)
                }
                Continue(Some(Wait::Flight(waiters))) => {
                    waiters.wait(deadline).map(|verdict| self.accept(verdict))
                }
            };
            if let Some(result) = waited.unwrap_or(Some(Err(LoadError::TimedOut))) {
                break result;
            }
        };
        match result {
            Err(_) if self.never_fails => self.lend(loader()),
            result => result,
        }
    }

    pub(super) async fn load_async<E, F>(
        mut self,
        deadline: impl Future,
        loader: impl FnOnce() -> F,
    ) -> Loaded<'c, K, V, E>
    where
        E: Send + Sync + 'static,
        F: Future<Output = Result<Option<V>, E>>,
    {
        let mut deadline = pin!(deadline);
        let result = loop {
            if self.is_mismatch {
                break Err(LoadError::KeyMismatch);
            }
            let Some(detour) = self.take_turn() else {
                let (leader, refreshing) = self.lead();
                let scope = leader.scope();
                let future = pin!(Some(nesting::within(scope, loader)));
                let loaded = Nested { scope, future }.await;
                return Self::finish(leader, refreshing, loaded);
            };
            let waited = match self.follow(detour) {
                Break(result) => break result,
                Continue(None) => Some(None),
                Continue(Some(Wait::Listener(listener, ticket))) => {
                    before(deadline.as_mut(), listener.wait_async(ticket))
                        .await
                        .map(|()| None)
                }
                Continue(Some(Wait::Flight(waiters))) => {
                    let verdict = before(deadline.as_mut(), waiters.wait_async()).await;
                    verdict.map(|verdict| self.accept(verdict))
                }
            };
            if let Some(result) = waited.unwrap_or(Some(Err(LoadError::TimedOut))) {
                break result;
            }
        };
        match result {
            Err(_) if self.never_fails => {
                let loaded = loader().await;
                self.lend(loaded)
            }
            result => result,
        }
    }
}

/// Unlocks a shard in which a flight has been started.
#[inline(always)]
fn publish_flight(shard: &Shard, state: MutexGuard<'_, State>) {
    shard.summary.note_flights(&state.flights);
    drop(state);
    order_start();
}

/// The output of `work`, unless `deadline` is ready first.
async fn before<W: Future>(mut deadline: Pin<&mut impl Future>, work: W) -> Option<W::Output> {
    let mut work = pin!(work);
    poll_fn(|context| match work.as_mut().poll(context) {
        Poll::Ready(output) => Poll::Ready(Some(output)),
        Poll::Pending => deadline.as_mut().poll(context).map(|_| None),
    })
    .await
}
