//! Getting an answer into the cache.
//!
//! A writer makes attempts, each in one section. An attempt either stores the answer or names
//! what it lacks, which the writer then fetches with the shard unlocked.
//!
//! Models: `loom_load_against_insert`, `loom_budget_holds_across_shards`.

use std::mem;

use nearside_sync::Backoff;

use super::attempt::Obstacle;
use super::{Admission, Aftermath};
use crate::budget::Purse;
use crate::entry::{Kind, Terms};
use crate::load::{FlightId, Landing};
use crate::rules::Wishes;
use crate::shard::Core;
use crate::slack::PATIENCE;
use crate::store::{Held, Shared};

/// Where an answer's key is.
pub(crate) enum Origin<K> {
    /// Here, until the entry is made.
    Insert(Option<K>),
    /// In the shard's record of this load.
    Load(FlightId),
}

/// An answer on its way in, and what became of it.
pub(crate) struct Newcomer<'c, K, V: 'static> {
    pub(super) hash: u64,
    pub(super) origin: Origin<K>,
    pub(super) terms: Terms,
    /// Moved into the entry, if one is made.
    pub(crate) answer: Option<V>,
    /// The entry, if it was made for a value that was loaded.
    pub(crate) stored: Option<Held<'c, K, V>>,
    pub(crate) landing: Landing<K, V>,
}

impl<K, V> Newcomer<'_, K, V> {
    #[inline(always)]
    pub(crate) fn new(hash: u64, origin: Origin<K>, terms: Terms, answer: Option<V>) -> Self {
        Self {
            hash,
            origin,
            terms,
            answer,
            stored: None,
            landing: Landing::default(),
        }
    }
}

impl<K: Shared + Eq, V: Shared> Core<K, V> {
    pub(crate) fn insert(&self, hash: u64, key: K, answer: Option<V>, wishes: Wishes) -> Admission {
        self.shards[self.shard_of(hash)].prefetch();
        let terms = self.rules.terms(Some(&key), &answer, wishes, &self.expiry);
        let mut new = Newcomer::new(hash, Origin::Insert(Some(key)), terms, answer);
        let mut aftermath = Aftermath::new(self);
        let admission = aftermath.admit(&mut new);
        aftermath.conclude();
        admission.expect("only a load can be superseded")
    }
}

impl<'c, K: Shared + Eq, V: Shared> Aftermath<'c, K, V> {
    /// Stores `new`, or else leaves its answer where it is. Either way, its load ends. Returns
    /// `None` for a load that was superseded.
    #[inline(always)]
    pub(crate) fn admit(&mut self, new: &mut Newcomer<'c, K, V>) -> Option<Admission> {
        let (home, kind) = (self.core.shard_of(new.hash), Kind::of(&new.answer));
        let mut purse = Purse::new(self.core.budget(kind));
        let attempt = self.locked(
            home,
            #[inline(always)]
            |section| {
                // Naming the kind lets each arm address its part of the shard directly.
                let attempt = match kind {
                    Kind::Found => section.attempt(new, Kind::Found),
                    Kind::Absent => section.attempt_again(new, Kind::Absent, &mut false),
                };
                attempt.inspect_err(|_| section.fill(&mut purse, kind, new.terms.weight.get()))
            },
        );
        match attempt {
            Ok(()) => Some(Admission::Kept),
            Err(obstacle) => self.persist(new, purse, obstacle),
        }
    }

    /// Deals with one obstacle after another.
    #[cold]
    fn persist(
        &mut self,
        new: &mut Newcomer<'c, K, V>,
        mut purse: Purse<'_>,
        mut obstacle: Obstacle,
    ) -> Option<Admission> {
        let (home, kind) = (self.core.shard_of(new.hash), Kind::of(&new.answer));
        let need = new.terms.weight.get();
        let (mut backoff, mut pauses, mut just_cleared) = (Backoff::new(), 0, false);
        let refusal = loop {
            match obstacle {
                Obstacle::Superseded => break None,
                Obstacle::TooLarge => break Some(Admission::TooLarge),
                Obstacle::NoSlack => {
                    if just_cleared {
                        // What fills the slack is in another writer's section: let that finish.
                        nearside_sync::thread::yield_now();
                    }
                    just_cleared = self
                        .core
                        .budget(kind)
                        .slack
                        .clear(|| self.core.store.trim());
                    if !just_cleared {
                        break Some(Admission::Stalled);
                    }
                    self.core.store.compact();
                }
                Obstacle::LeasesAreOut => self.core.recall_leases(kind),
                Obstacle::EvictFrom { shard, floor } => {
                    let visit = self.locked(shard as usize, |section| {
                        section.give_up(&mut purse, kind, need, floor as usize, &mut just_cleared)
                    });
                    if let Err(no_slack) = visit {
                        obstacle = no_slack.into();
                        continue;
                    }
                }
                Obstacle::RoomIsCarried if pauses == PATIENCE => break Some(Admission::Stalled),
                Obstacle::RoomIsCarried => {
                    purse.give_back();
                    self.core.recall_leases(kind);
                    backoff.wait();
                    pauses += 1;
                }
            }
            let attempt = self.locked(home, |section| {
                section.part(kind).spare += mem::take(&mut purse.amount);
                let attempt = section.attempt_again(new, kind, &mut just_cleared);
                attempt.inspect_err(|_| section.fill(&mut purse, kind, need))
            });
            match attempt {
                Ok(()) => return Some(Admission::Kept),
                Err(next) => obstacle = next,
            }
        };
        drop(purse);
        self.locked(home, |section| section.refuse(new, refusal))
    }
}

impl<K: Shared, V: Shared> Core<K, V> {
    /// Returns every shard's spare lease to the pool.
    #[cold]
    pub(crate) fn recall_leases(&self, kind: Kind) {
        let budget = self.budget(kind);
        budget.declare_dry();
        for shard in &self.shards {
            let mut state = shard.state.lock();
            budget.give(mem::take(&mut state.parts[kind as usize].spare));
        }
    }
}
