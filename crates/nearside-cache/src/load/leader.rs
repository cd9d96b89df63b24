//! The caller who runs a key's loader.
//!
//! # Invariants
//! - D1: a flight is ended exactly once, and its waiters then get a verdict, whether the loader
//!   returns, panics or is dropped.
//!
//! Model: `loom_waiter_takes_over`.

use std::sync::Arc;
use std::{mem, ptr};

use super::Loaded;
use super::flights::{FlightId, Landing};
use super::waiters::Verdict;
use crate::error::LoadError;
use crate::nesting::{self, Name};
use crate::reference::Ref;
use crate::rules::Wishes;
use crate::shard::Core;
use crate::store::{Held, Shared};
use crate::write::{Aftermath, Newcomer, Origin};

pub(super) struct Leader<'c, K: Shared, V: Shared> {
    pub(super) core: &'c Core<K, V>,
    pub(super) hash: u64,
    pub(super) id: FlightId,
    /// The flight's key, if the settings need to see it.
    pub(super) key: Option<Arc<K>>,
}

pub(super) fn name_of<K: Shared, V: Shared>(core: &Core<K, V>, hash: u64, id: FlightId) -> Name {
    Name(ptr::from_ref(&core.shards[core.shard_of(hash)]).addr(), id)
}

impl<K, V> Landing<K, V> {
    #[inline]
    fn announce(&self, verdict: impl FnOnce() -> Verdict<V>) {
        if let Some(waiters) = &self.waiters {
            waiters.announce(verdict());
        }
    }
}

impl<'c, K: Shared, V: Shared> Leader<'c, K, V> {
    #[inline]
    pub(super) fn name(&self) -> Name {
        name_of(self.core, self.hash, self.id)
    }

    /// Ends the flight without an answer.
    #[cold]
    fn give_up(&mut self, verdict: Verdict<V>) {
        self.key = None;
        let mut state = self.core.shards[self.core.shard_of(self.hash)].state.lock();
        let mut landing = Landing::default();
        state.flights.end(self.hash, self.id, &mut landing);
        state.mishaps.failed_loads += 1;
        drop(state);
        landing.announce(|| verdict);
    }

    /// Hands the loader's answer or error to the waiters, and returns it.
    #[inline(always)]
    pub(super) fn finish<E: Shared>(self, loaded: Result<Option<V>, E>) -> Loaded<'c, V, E>
    where
        K: Eq,
    {
        match loaded {
            Ok(answer) => {
                // Words in registers: copying a whole `Leader` or `Ref` that was just written stalls.
                let mut this = mem::ManuallyDrop::new(self);
                let mut uncached = None;
                let stored = Self::deliver(
                    this.core,
                    this.hash,
                    this.id,
                    this.key.take(),
                    answer,
                    &mut uncached,
                );
                Ok(match stored {
                    Some(entry) => Ref::to_value(entry),
                    None => uncached,
                })
            }
            Err(error) => {
                let error = Arc::new(error);
                mem::ManuallyDrop::new(self).give_up(Verdict::Failed(error.clone()));
                Err(LoadError::Failed(error))
            }
        }
    }

    /// Stores `answer` if it is still wanted. A value that is not stored goes in `uncached`.
    #[inline(never)]
    fn deliver(
        core: &'c Core<K, V>,
        hash: u64,
        id: FlightId,
        key: Option<Arc<K>>,
        answer: Option<V>,
        uncached: &mut Option<Ref<'c, V>>,
    ) -> Option<Held<'c, K, V>>
    where
        K: Eq,
    {
        let mut leader = Self {
            core,
            hash,
            id,
            key,
        };
        // The weigher, and destructors that run while room is made, must not wait for us either.
        let name = leader.name();
        let rules = |key| {
            core.rules
                .terms(key, &answer, Wishes::default(), &core.expiry)
        };
        let terms = match &leader.key {
            Some(key) => nesting::within(name, || rules(Some(key))),
            None => rules(None),
        };
        leader.key = None;
        let mut new = Newcomer::new(hash, Origin::Load(id), terms, answer);
        let mut aftermath = Aftermath::new(core);
        // A panic must end the flight before it drops the answer, whose destructor may ask for it.
        let leader = leader;
        nesting::within(
            name,
            #[inline(always)]
            || aftermath.admit(&mut new),
        );
        mem::forget(leader);

        if let Some(value) = new.answer {
            *uncached = Some(Ref::uncached(value));
        }
        new.landing.announce(|| {
            let answer = new
                .stored
                .clone()
                .map_or_else(|| uncached.clone(), Ref::to_value);
            // SAFETY: only the lifetime changes. The verdict is reached through the `Waiters`
            // alone, which the shard has given up, so that only calls that borrow the cache hold
            // it. They shorten the lifetime to their own borrow before a reference leaves.
            Verdict::Answer(unsafe {
                mem::transmute::<Option<Ref<'c, V>>, Option<Ref<'static, V>>>(answer)
            })
        });
        aftermath.conclude();
        new.stored
    }
}

impl<K: Shared, V: Shared> Drop for Leader<'_, K, V> {
    fn drop(&mut self) {
        self.give_up(Verdict::Abandoned);
    }
}
