//! Making room for an answer, and storing it.
//!
//! An attempt is one section. It either stores the answer or names what it lacks, which the
//! writer then fetches with the shard unlocked.
//!
//! # Invariants
//! - A1: an answer is stored in the same section that checks that its load is still wanted, or
//!   that supersedes the key's loads.
//! - A2: room is found before the entry is published, so the budget is never exceeded.
//!
//! Keys hash evenly, so one policy for the whole cache would leave about as many entries in each
//! shard, whatever they weigh. A writer therefore evicts from its own shard unless another has
//! clearly more entries.
//!
//! Models: `loom_load_against_insert`, `loom_budget_holds_across_shards`.

use std::mem;

use nearside_sync::Backoff;

use super::section::NoSlack;
use super::{Admission, Aftermath, RemovalCause, Section};
use crate::budget::Purse;
use crate::entry::{Entry, Kind, Terms};
use crate::load::{FlightId, Landing};
use crate::policy::Policy;
use crate::reference::Ref;
use crate::rules::Wishes;
use crate::shard::Core;
use crate::slack::PATIENCE;
use crate::store::Shared;

/// How many expired entries, and how many entries over a lowered budget, an admission removes
/// beyond its need. More than one, so that both backlogs shrink.
const CHORES: usize = 2;
/// How many entries one visit to another shard evicts at most.
const VISIT: usize = 32;

/// Where an answer's key is.
pub(crate) enum Origin<K> {
    /// Here, until the entry is made.
    Insert(Option<K>),
    /// In the shard's record of this load.
    Load(FlightId),
}

pub(crate) struct Newcomer<K, V> {
    pub(crate) hash: u64,
    pub(crate) origin: Origin<K>,
    /// Moved into the entry, if one is made.
    pub(crate) answer: Option<V>,
    pub(crate) terms: Terms,
}

/// How an admission ended.
pub(crate) struct Placed<'c, K, V: 'static> {
    /// `None` for a load that was superseded.
    pub(crate) admission: Option<Admission>,
    /// For a load, the value if it was stored.
    pub(crate) value: Option<Ref<'c, V>>,
    pub(crate) landing: Landing<K, V>,
}

/// Why an attempt did not store the answer.
enum Obstacle {
    Superseded,
    TooLarge,
    NoSlack,
    /// The pool has just run out, but shards may have spare leases.
    LeasesAreOut,
    /// This shard should give up entries, while it has more than `floor`.
    EvictFrom {
        shard: usize,
        floor: usize,
    },
    /// All room that is not pinned is in other writers' purses.
    RoomIsCarried,
}

impl From<NoSlack> for Obstacle {
    fn from(_: NoSlack) -> Self {
        Self::NoSlack
    }
}

impl<K: Shared + Eq, V: Shared> Core<K, V> {
    pub(crate) fn insert(&self, hash: u64, key: K, answer: Option<V>, wishes: Wishes) -> Admission {
        let mut new = Newcomer {
            hash,
            terms: self.rules.terms(Some(&key), &answer, wishes, &self.expiry),
            origin: Origin::Insert(Some(key)),
            answer,
        };
        let mut aftermath = Aftermath::new(self);
        let admission = aftermath.admit(&mut new).admission;
        aftermath.conclude();
        admission.expect("only a load can be superseded")
    }
}

impl<'c, K: Shared + Eq, V: Shared> Aftermath<'c, K, V> {
    /// Stores `new`, or else leaves its answer where it is. Either way, its load ends.
    #[inline]
    pub(crate) fn admit(&mut self, new: &mut Newcomer<K, V>) -> Placed<'c, K, V> {
        let home = self.core.shard_of(new.hash);
        let kind = Kind::of(&new.answer);
        let budget = self.core.budget(kind);
        let mut purse = Purse::new(budget);
        let mut just_cleared = false;
        let (mut backoff, mut pauses) = (Backoff::new(), 0);
        let refusal = loop {
            let attempt = self.locked(home, |section| {
                section.part(kind).spare += mem::take(&mut purse.amount);
                let attempt = section.try_admit(new, kind, &mut just_cleared);
                if attempt.is_err() {
                    section.fill(&mut purse, kind, new.terms.weight.get());
                }
                attempt
            });
            let has_slack = match attempt {
                Ok(placed) => return placed,
                Err(Obstacle::Superseded) => break None,
                Err(Obstacle::TooLarge) => break Some(Admission::TooLarge),
                Err(Obstacle::NoSlack) => false,
                Err(Obstacle::LeasesAreOut) => {
                    self.recall_leases(kind);
                    true
                }
                Err(Obstacle::EvictFrom { shard, floor }) => {
                    let need = new.terms.weight.get();
                    let evict = |it: &mut Section<'c, '_, K, V>| {
                        it.give_up(&mut purse, kind, need, floor, &mut just_cleared)
                    };
                    self.locked(shard, evict).is_ok()
                }
                Err(Obstacle::RoomIsCarried) if pauses == PATIENCE => {
                    break Some(Admission::Stalled);
                }
                Err(Obstacle::RoomIsCarried) => {
                    purse.give_back();
                    self.recall_leases(kind);
                    backoff.wait();
                    pauses += 1;
                    true
                }
            };
            if !has_slack {
                if just_cleared {
                    // What fills the slack is in another writer's section, so let that finish.
                    nearside_sync::thread::yield_now();
                }
                just_cleared = budget.slack.clear();
                if !just_cleared {
                    break Some(Admission::Stalled);
                }
                self.core.store.compact();
            }
        };
        drop(purse);
        self.locked(home, |section| section.refuse(new, refusal))
    }

    /// Returns every shard's spare lease to the pool.
    #[cold]
    pub(super) fn recall_leases(&mut self, kind: Kind) {
        let budget = self.core.budget(kind);
        budget.declare_dry();
        for shard in &self.core.shards {
            budget.give(mem::take(
                &mut shard.state.lock().parts[kind as usize].spare,
            ));
        }
    }
}

impl<'c: 'g, 'g, K: Shared + Eq, V: Shared> Section<'c, 'g, K, V> {
    /// Keeps A1 for `new`, and notes the entry that it is to replace.
    #[inline]
    fn claim_key(&mut self, new: &Newcomer<K, V>) -> Result<(), Obstacle> {
        let key = match &new.origin {
            Origin::Insert(key) => {
                let key = key.as_ref().expect("the entry has not been made");
                self.state.flights.supersede(new.hash, key);
                key
            }
            Origin::Load(id) => (self.state.flights)
                .key_if_wanted(new.hash, *id)
                .ok_or(Obstacle::Superseded)?,
        };
        self.outgoing = self.find(new.hash, |entry| entry.key == *key);
        Ok(())
    }

    /// The weight of the outgoing entry if it is of `kind`, and how much of that is pinned.
    #[inline]
    fn outgoing_weight(&self, kind: Kind) -> (u64, u64) {
        match self.outgoing.filter(|old| old.kind() == kind) {
            Some(old) if Policy::is_pinned(old) => (old.weight(), old.weight()),
            Some(old) => (old.weight(), 0),
            None => (0, 0),
        }
    }

    #[inline]
    fn try_admit(
        &mut self,
        new: &mut Newcomer<K, V>,
        kind: Kind,
        just_cleared: &mut bool,
    ) -> Result<Placed<'c, K, V>, Obstacle> {
        self.claim_key(new)?;
        let (budget, weight) = (self.budget(kind), new.terms.weight.get());
        let (_, unpinned) = self.outgoing_weight(kind);
        if !budget.could_hold(weight, unpinned) || self.part(kind).policy.is_exhausted() {
            return Err(Obstacle::TooLarge);
        }
        if budget.slack.is_exceeded() {
            return Err(Obstacle::NoSlack);
        }
        self.do_chores(kind);
        self.make_room(kind, weight, just_cleared)?;
        self.store(new, kind, just_cleared)
    }

    #[inline]
    fn do_chores(&mut self, kind: Kind) {
        let budget = self.budget(kind);
        for _ in 0..CHORES {
            if !matches!(self.expire(kind, &mut false), Ok(true)) {
                break;
            }
        }
        for _ in 0..CHORES {
            let spare = self.part(kind).spare;
            if !budget.is_overdrawn() || !matches!(self.evict(kind, &mut false), Ok(true)) {
                break;
            }
            budget.give(mem::replace(&mut self.part(kind).spare, spare) - spare);
        }
    }

    /// Raises the spare lease until, with the outgoing entry's weight, it covers `weight`.
    #[inline]
    fn make_room(
        &mut self,
        kind: Kind,
        weight: u64,
        just_cleared: &mut bool,
    ) -> Result<(), Obstacle> {
        let budget = self.budget(kind);
        loop {
            let room = self.part(kind).spare + self.outgoing_weight(kind).0;
            if room >= weight {
                return Ok(());
            }
            let leased = budget.take(weight - room);
            self.part(kind).spare += leased;
            if leased > 0 || self.expire(kind, just_cleared)? {
                continue;
            }
            if !budget.is_dry() {
                return Err(Obstacle::LeasesAreOut);
            }
            if let Some(obstacle) = self.fuller_shard(kind) {
                return Err(obstacle);
            }
            if !self.evict(kind, just_cleared)? {
                return Err(Obstacle::RoomIsCarried);
            }
        }
    }

    /// Another shard that should give up entries before this one does. Each eviction compares
    /// with one shard, in turn; only a shard that has nothing to give looks at them all.
    #[inline]
    fn fuller_shard(&mut self, kind: Kind) -> Option<Obstacle> {
        let (shards, index) = (&self.core.shards, self.index);
        let part = self.part(kind);
        let own = part.policy.evictable();
        let (shard, floor) = if own == 0 {
            let others = (0..shards.len()).filter(|&shard| shard != index);
            (others.max_by_key(|&it| shards[it].evictable(kind))?, 0)
        } else {
            let turn = part.evictions as usize & (shards.len() - 1);
            (turn, own + own / 8 + 2)
        };
        let is_fuller = shard != index && shards[shard].evictable(kind) > floor;
        is_fuller.then_some(Obstacle::EvictFrom { shard, floor })
    }

    /// Moves spare lease into `purse`, until that holds `need`.
    #[inline]
    fn fill(&mut self, purse: &mut Purse<'_>, kind: Kind, need: u64) {
        let spare = &mut self.part(kind).spare;
        let moved = (need - purse.amount).min(*spare);
        *spare -= moved;
        purse.amount += moved;
    }

    /// Makes room here for another shard's entry.
    #[cold]
    fn give_up(
        &mut self,
        purse: &mut Purse<'_>,
        kind: Kind,
        need: u64,
        floor: usize,
        just_cleared: &mut bool,
    ) -> Result<(), NoSlack> {
        for _ in 0..VISIT {
            self.fill(purse, kind, need);
            if purse.amount == need || self.part(kind).policy.evictable() <= floor {
                break;
            }
            if !self.expire(kind, just_cleared)? {
                self.evict(kind, just_cleared)?;
            }
        }
        self.fill(purse, kind, need);
        Ok(())
    }

    /// Publishes the entry, for which there is room.
    #[inline]
    fn store(
        &mut self,
        new: &mut Newcomer<K, V>,
        kind: Kind,
        just_cleared: &mut bool,
    ) -> Result<Placed<'c, K, V>, Obstacle> {
        let (core, guard, terms) = (self.core, self.guard, new.terms);
        let weight = terms.weight.get();
        let old = self.outgoing;
        let cause = old.map(|old| self.cause_for(old, RemovalCause::Replaced));
        match old {
            Some(old) if old.kind() == kind => self.try_charge(old, just_cleared)?,
            // One budget's trouble must not keep out the other's entries.
            Some(old) => self.charge(old),
            None => {}
        }
        let was_pinned = old.is_some_and(Policy::is_pinned);
        let unpinned = old.filter(|_| was_pinned).map_or(0, Entry::weight);
        if terms.pinned && !core.budget(Kind::Found).repin(unpinned, weight) {
            return Err(Obstacle::TooLarge);
        } else if !terms.pinned && was_pinned {
            core.budget(Kind::Found).unpin(unpinned);
        }

        let (key, landing) = match &mut new.origin {
            Origin::Insert(key) => (key.take(), Landing::default()),
            Origin::Load(id) => {
                let mut landing = self.state.flights.end(new.hash, *id);
                (landing.key.take(), landing)
            }
        };
        let key = key.expect("the entry is made once");
        let entry = Entry::new(new.hash, key, new.answer.take(), terms);
        let bytes = old.map_or(0, |old| self.bytes_of(old));
        let entry = core.store.put(entry, old, bytes, guard);

        if let (Some(old), Some(cause)) = (old, cause) {
            self.write_off(old, cause);
        }
        if let Some(old) = old.filter(|old| old.kind() == kind && was_pinned == terms.pinned) {
            entry.reference();
            // SAFETY: a section takes an entry from the policy when it retires it (W1).
            unsafe { self.part(kind).policy.replace(old, entry) };
        } else {
            if let Some(old) = old {
                self.part(old.kind()).policy.remove(old);
            }
            let policy = &mut self.part(kind).policy;
            // SAFETY: as above.
            unsafe { policy.admit(entry, terms.pinned) };
            if !core.budget(kind).is_dry() {
                policy.warm_up(guard);
            }
        }
        let part = self.part(kind);
        part.spare -= weight;
        part.used += weight;
        if entry.is_timed() {
            part.alarms.set(core.expiry.deadline(entry), new.hash);
        }

        let is_wanted = kind == Kind::Found && matches!(new.origin, Origin::Load(_));
        // SAFETY: it was stored just now.
        let held = is_wanted.then(|| unsafe { self.hold(entry) });
        Ok(Placed {
            admission: Some(Admission::Kept),
            value: held.and_then(Ref::to_value),
            landing,
        })
    }

    /// Ends an admission that failed. The key's old answer is out of date, and goes.
    #[cold]
    fn refuse(&mut self, new: &Newcomer<K, V>, refusal: Option<Admission>) -> Placed<'c, K, V> {
        let admission = refusal.filter(|_| self.claim_key(new).is_ok());
        if let Some(old) = self.outgoing {
            self.remove(old, RemovalCause::Replaced);
        }
        let mishaps = &mut self.state.mishaps;
        match admission {
            None => mishaps.superseded_loads += 1,
            Some(Admission::TooLarge) => mishaps.too_large += 1,
            Some(_) => mishaps.stalled += 1,
        }
        let landing = match new.origin {
            Origin::Insert(_) => Landing::default(),
            Origin::Load(id) => self.state.flights.end(new.hash, id),
        };
        Placed {
            admission,
            value: None,
            landing,
        }
    }
}
