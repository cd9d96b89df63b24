//! What follows a miss: one caller loads the key, and the others wait for it.
//!
//! Under the shard's lock a caller finds an entry after all, or joins the key's flight, or starts
//! one. Invalidations take the same lock, so whoever begins after one has returned can neither
//! find the old entry nor join the old flight. No lock and no guard is held while a loader runs.
//!
//! Models: `loom_one_load_for_two_callers`, `loom_load_against_invalidate`.

mod flights;
mod leader;
mod request;
mod waiters;

use std::future::poll_fn;
use std::pin::pin;
use std::ptr;
use std::task::Poll;
use std::time::Instant;

use nearside_sync::Arc;

use self::flights::FlightKey;
pub(crate) use self::flights::{FlightId, Flights, Landing};
use self::leader::{Leader, name_of};
pub use self::request::Request;
use self::waiters::{Verdict, Waiters};
use crate::entry::Entry;
use crate::error::LoadError;
use crate::nesting::{self, Nested};
use crate::reference::Ref;
use crate::shard::Core;
use crate::store::{Held, Shared};

pub(crate) type Loaded<'c, V, E> = Result<Option<Ref<'c, V>>, LoadError<E>>;

/// A call that has missed.
pub(crate) struct Miss<'c, K: Shared, V: Shared, R> {
    pub(crate) core: &'c Core<K, V>,
    pub(crate) hash: u64,
    /// Given to the flight, if this call starts one.
    pub(crate) key: Option<K>,
    /// Whether an answer that this call did not load is no good to it.
    pub(crate) rejects: R,
    /// The entry that it last rejected.
    pub(crate) rejected: Option<Held<'c, K, V>>,
}

enum Turn<'c, K: Shared, V: Shared> {
    Found(Held<'c, K, V>),
    Wait(FlightId, Arc<Waiters<V>>),
    Lead(Leader<'c, K, V>),
}

impl<K: Shared + Eq, V: Shared> Core<K, V> {
    /// Takes `owned` if the turn is to lead.
    #[inline(always)]
    fn take_turn(
        &self,
        hash: u64,
        owned: &mut Option<K>,
        rejected: Option<&Entry<K, V>>,
    ) -> Turn<'_, K, V> {
        let shard = &self.shards[self.shard_of(hash)];
        shard.prefetch();
        let guard = nearside_rcu::pin();
        let mut state = shard.state.lock();
        self.prefetch_victim(&state, hash);

        let key = owned.as_ref().expect("a call leads once");
        let entry = self.store.find(hash, |entry| entry.key == *key, &guard);
        if let Some(entry) = entry
            && !rejected.is_some_and(|rejected| ptr::eq(rejected, entry))
            && self.expiry.try_use(entry).is_some()
        {
            // SAFETY: it was found under this guard.
            return Turn::Found(unsafe { self.store.hold(entry, &guard) });
        }
        if let Some((id, waiters)) = state.flights.join(hash, key) {
            return Turn::Wait(id, waiters);
        }
        let key = owned.take().expect("a call leads once");
        let (recorded, key) = if self.rules.look_at_keys() {
            let key = std::sync::Arc::new(key);
            (FlightKey::Lent(key.clone()), Some(key))
        } else {
            (FlightKey::Own(key), None)
        };
        let id = state.flights.start(hash, recorded, entry.is_some());
        Turn::Lead(Leader {
            core: self,
            hash,
            id,
            key,
        })
    }
}

impl<'c, K: Shared + Eq, V: Shared, R: FnMut(Option<&V>) -> bool> Miss<'c, K, V, R> {
    #[inline(always)]
    fn take_turn(&mut self) -> Turn<'c, K, V> {
        self.core
            .take_turn(self.hash, &mut self.key, self.rejected.as_deref())
    }

    /// The call's result, unless it rejects `entry`.
    fn judge<E>(&mut self, entry: Held<'c, K, V>) -> Option<Loaded<'c, V, E>> {
        if (self.rejects)(entry.value()) {
            self.rejected = Some(entry);
            return None;
        }
        Some(Ok(Ref::to_value(entry)))
    }

    /// The call's result after a wait, unless it has to ask again.
    fn accept<E: Shared>(&mut self, verdict: Option<Verdict<V>>) -> Option<Loaded<'c, V, E>> {
        match verdict {
            None => Some(Err(LoadError::TimedOut)),
            Some(Verdict::Answer(answer)) => {
                (!(self.rejects)(answer.as_deref())).then_some(Ok(answer))
            }
            // An error of another type cannot be returned, so our own loader gets its turn.
            Some(Verdict::Failed(error)) => Some(Err(LoadError::Failed(error.downcast().ok()?))),
            Some(Verdict::Abandoned) => None,
        }
    }

    fn is_inside(&self, flight: FlightId) -> bool {
        nesting::is_within(name_of(self.core, self.hash, flight))
    }

    #[inline]
    pub(crate) fn load<E: Shared>(
        mut self,
        deadline: Option<Instant>,
        loader: impl FnOnce() -> Result<Option<V>, E>,
    ) -> Loaded<'c, V, E> {
        loop {
            let result = match self.take_turn() {
                Turn::Lead(leader) => {
                    let loaded = nesting::within(leader.name(), loader);
                    return leader.finish(loaded);
                }
                Turn::Found(entry) => self.judge(entry),
                Turn::Wait(flight, _) if self.is_inside(flight) => Some(Err(LoadError::Recursive)),
                Turn::Wait(_, waiters) => self.accept(waiters.wait(deadline)),
            };
            if let Some(result) = result {
                return result;
            }
        }
    }

    pub(crate) async fn load_async<E: Shared, F: Future<Output = Result<Option<V>, E>>>(
        mut self,
        deadline: impl Future,
        loader: impl FnOnce() -> F,
    ) -> Loaded<'c, V, E> {
        let mut deadline = pin!(deadline);
        loop {
            let result = match self.take_turn() {
                Turn::Lead(leader) => {
                    let name = leader.name();
                    let future = pin!(Some(nesting::within(name, loader)));
                    let loaded = Nested { name, future }.await;
                    return leader.finish(loaded);
                }
                Turn::Found(entry) => self.judge(entry),
                Turn::Wait(flight, _) if self.is_inside(flight) => Some(Err(LoadError::Recursive)),
                Turn::Wait(_, waiters) => {
                    let mut seat = waiters.seat();
                    let verdict = poll_fn(|cx| match seat.poll(cx.waker()) {
                        Poll::Ready(verdict) => Poll::Ready(Some(verdict)),
                        Poll::Pending => deadline.as_mut().poll(cx).map(|_| None),
                    });
                    let verdict = verdict.await;
                    self.accept(verdict)
                }
            };
            if let Some(result) = result {
                return result;
            }
        }
    }
}
