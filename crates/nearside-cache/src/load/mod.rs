//! What follows a miss: one caller loads the key, and the others wait for it.
//!
//! Under the shard's lock a caller finds an entry after all, or joins the key's flight, or starts
//! one. Invalidations take the same lock, so whoever begins after one has returned can neither
//! find the old entry nor join the old flight. No lock and no guard is held while a loader runs.
//!
//! Models: `loom_one_load_for_two_callers`, `loom_load_against_invalidate`.

mod flights;
mod leader;
mod nesting;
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
use crate::error::LoadError;
use crate::reference::Ref;
use crate::shard::Core;
use crate::store::{Held, Shared};
use crate::write::Aftermath;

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

impl<'c, K: Shared + Eq, V: Shared, R: FnMut(Option<&V>) -> bool> Miss<'c, K, V, R> {
    #[inline]
    fn take_turn(&mut self) -> Turn<'c, K, V> {
        let (core, hash) = (self.core, self.hash);
        Aftermath::new(core).locked(core.shard_of(hash), |section| {
            let key = self.key.as_ref().expect("a call leads once");
            if let Some(entry) = section.find(hash, |entry| entry.key == *key)
                && !self
                    .rejected
                    .as_deref()
                    .is_some_and(|it| ptr::eq(it, entry))
                && core.expiry.try_use(entry)
            {
                // SAFETY: it was found in this section.
                return Turn::Found(unsafe { section.hold(entry) });
            }
            if let Some((id, waiters)) = section.state.flights.join(hash, key) {
                return Turn::Wait(id, waiters);
            }
            let key = self.key.take().expect("a call leads once");
            let (recorded, key) = if core.rules.look_at_keys() {
                let key = std::sync::Arc::new(key);
                (FlightKey::Lent(key.clone()), Some(key))
            } else {
                (FlightKey::Own(key), None)
            };
            let id = section.state.flights.start(hash, recorded);
            Turn::Lead(Leader {
                core,
                hash,
                id,
                key,
            })
        })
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
                    let mut load = pin!(nesting::within(name, loader));
                    let loaded =
                        poll_fn(|cx| nesting::within(name, || load.as_mut().poll(cx))).await;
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
