//! One attempt, under the shard's lock, to make room for an answer and to store it.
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

use super::section::NoSlack;
use super::{Admission, Newcomer, Origin, RemovalCause, Section};
use crate::budget::Purse;
use crate::entry::{Entry, Kind};
use crate::policy::Policy;
use crate::store::Shared;

/// How many expired entries, and how many entries over a lowered budget, an admission removes
/// beyond its need. More than one, so that both backlogs shrink.
const CHORES: usize = 2;
/// How many entries one visit to another shard evicts at most.
const VISIT: usize = 32;

/// Why an attempt did not store the answer.
pub(super) enum Obstacle {
    Superseded,
    TooLarge,
    NoSlack,
    /// The pool has just run out, but shards may have spare leases.
    LeasesAreOut,
    /// This shard should give up entries, while it has more than `floor`.
    EvictFrom {
        shard: u16,
        floor: u32,
    },
    /// All room that is not pinned is in other writers' purses.
    RoomIsCarried,
}

impl From<NoSlack> for Obstacle {
    fn from(_: NoSlack) -> Self {
        Self::NoSlack
    }
}

impl<'c: 'g, 'g, K: Shared + Eq, V: Shared> Section<'c, 'g, K, V> {
    /// The first attempt. It takes a short cut if there is nothing to replace and no chore to do.
    #[inline(always)]
    pub(super) fn attempt(
        &mut self,
        new: &mut Newcomer<'c, K, V>,
        kind: Kind,
    ) -> Result<(), Obstacle> {
        let just_cleared = &mut false;
        self.claim_key(new)?;
        let (budget, weight) = (self.budget(kind), new.terms.weight.get());
        let is_routine = self.outgoing.is_none()
            && !new.terms.pinned
            && self.part(kind).alarms.is_empty()
            && !budget.is_overdrawn();
        if !is_routine {
            return self.attempt_in_full(new, kind, just_cleared);
        }
        self.check_limits(kind, weight, 0)?;
        while self.part(kind).spare < weight {
            self.find_room(kind, weight, just_cleared)?;
        }
        let entry = self.publish(new, None);
        self.enrol(entry, kind, false);
        self.book(new, entry, kind, weight);
        Ok(())
    }

    pub(super) fn attempt_again(
        &mut self,
        new: &mut Newcomer<'c, K, V>,
        kind: Kind,
        just_cleared: &mut bool,
    ) -> Result<(), Obstacle> {
        self.claim_key(new)?;
        self.attempt_in_full(new, kind, just_cleared)
    }

    #[inline(never)]
    fn attempt_in_full(
        &mut self,
        new: &mut Newcomer<'c, K, V>,
        kind: Kind,
        just_cleared: &mut bool,
    ) -> Result<(), Obstacle> {
        let weight = new.terms.weight.get();
        let of_kind = |old: &&Entry<K, V>| old.kind() == kind;
        let pinned = self
            .outgoing
            .filter(of_kind)
            .filter(|old| Policy::is_pinned(old));
        self.check_limits(kind, weight, pinned.map_or(0, Entry::weight))?;
        let budget = self.budget(kind);
        if budget.is_overdrawn() && !budget.is_dry() {
            // Leases from before the limit was lowered may be all that is over it.
            return Err(Obstacle::LeasesAreOut);
        }
        self.do_chores(kind);
        loop {
            // The outgoing entry pays its part, unless it has been evicted or has expired.
            let need =
                weight.saturating_sub(self.outgoing.filter(of_kind).map_or(0, Entry::weight));
            if self.part(kind).spare >= need {
                break;
            }
            if !self.expire(kind, just_cleared)? {
                self.find_room(kind, need, just_cleared)?;
            }
        }
        self.replace(new, kind, just_cleared)
    }

    /// Keeps A1 for `new`, and notes the entry that it is to replace.
    #[inline(always)]
    fn claim_key(&mut self, new: &Newcomer<'c, K, V>) -> Result<(), Obstacle> {
        let key = match &new.origin {
            Origin::Insert(key) => {
                let key = key.as_ref().expect("the entry has not been made");
                self.core.prefetch_victim(self.state, new.hash);
                self.state.flights.supersede(new.hash, key);
                key
            }
            Origin::Load(id) => match self.state.flights.if_wanted(new.hash, *id) {
                None => return Err(Obstacle::Superseded),
                // Whatever has stored an entry since the load began has also superseded it.
                Some(flight) if !flight.found_an_entry => return Ok(()),
                Some(flight) => flight.key(),
            },
        };
        self.outgoing = self.find(new.hash, |entry| entry.key == *key);
        Ok(())
    }

    #[inline(always)]
    fn check_limits(&mut self, kind: Kind, weight: u64, unpinned: u64) -> Result<(), Obstacle> {
        let budget = self.budget(kind);
        if !budget.could_hold(weight, unpinned) || self.part(kind).policy.is_exhausted() {
            Err(Obstacle::TooLarge)
        } else if budget.slack.is_exceeded() {
            Err(Obstacle::NoSlack)
        } else {
            Ok(())
        }
    }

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

    /// Brings the spare lease, which is less than `need`, a step nearer to it.
    #[inline(always)]
    fn find_room(
        &mut self,
        kind: Kind,
        need: u64,
        just_cleared: &mut bool,
    ) -> Result<(), Obstacle> {
        let budget = self.budget(kind);
        let spare = &mut self.part(kind).spare;
        let leased = budget.take(need - *spare);
        if leased > 0 {
            *spare += leased;
            return Ok(());
        }
        if !budget.is_dry() {
            return Err(Obstacle::LeasesAreOut);
        }
        self.check_share(kind)?;
        let evicted = self.evict_inline(kind, just_cleared)?;
        evicted.then_some(()).ok_or(Obstacle::RoomIsCarried)
    }

    /// Fails if another shard should give up entries before this one does. Each eviction compares
    /// with one shard, in turn; only a shard that has nothing to give looks at them all.
    #[inline(always)]
    fn check_share(&mut self, kind: Kind) -> Result<(), Obstacle> {
        let (core, index) = (self.core, self.index);
        let part = self.part(kind);
        let (shard, floor) = match part.policy.evictable() {
            0 => (core.fullest_shard(kind), 0),
            own => (
                part.evictions as usize & (core.shards.len() - 1),
                own + own / 8 + 2,
            ),
        };
        if core.shards[shard].evictable(kind) > floor && shard != index {
            let (shard, floor) = (shard as u16, floor as u32);
            return Err(Obstacle::EvictFrom { shard, floor });
        }
        Ok(())
    }

    /// Moves spare lease into `purse`, until that holds `need`.
    #[inline(always)]
    pub(super) fn fill(&mut self, purse: &mut Purse<'_>, kind: Kind, need: u64) {
        let spare = &mut self.part(kind).spare;
        let moved = (need - purse.amount).min(*spare);
        *spare -= moved;
        purse.amount += moved;
    }

    /// Makes room here for another shard's entry.
    pub(super) fn give_up(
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

    /// Stores `new`, for which there is room, in the place of the outgoing entry if there is one.
    fn replace(
        &mut self,
        new: &mut Newcomer<'c, K, V>,
        kind: Kind,
        just_cleared: &mut bool,
    ) -> Result<(), Obstacle> {
        let (old, pinned) = (self.outgoing, new.terms.pinned);
        let cause = old.map(|old| self.cause_for(old, RemovalCause::Replaced));
        match old {
            Some(old) if old.kind() == kind => self.try_charge(old.into(), just_cleared)?,
            // One budget's trouble must not keep out the other's entries.
            Some(old) => self.charge(old.into()),
            None => {}
        }
        let was_pinned = old.is_some_and(Policy::is_pinned);
        let unpinned = old.filter(|_| was_pinned).map_or(0, Entry::weight);
        if pinned
            && !self
                .budget(Kind::Found)
                .repin(unpinned, new.terms.weight.get())
        {
            return Err(Obstacle::TooLarge);
        } else if was_pinned && !pinned {
            self.budget(Kind::Found).unpin(unpinned);
        }

        let entry = self.publish(new, old);
        if let Some((old, cause)) = old.zip(cause) {
            self.write_off(old.into(), cause);
        }
        match old {
            Some(old) if old.kind() == kind && was_pinned == pinned => {
                entry.reference();
                // SAFETY: a section takes an entry from the policy when it retires it (W1).
                unsafe { self.part(kind).policy.replace(old, entry) };
            }
            _ => {
                old.inspect(|old| self.part(old.kind()).policy.remove(old));
                self.enrol(entry, kind, pinned);
            }
        }
        self.book(new, entry, kind, entry.weight());
        Ok(())
    }

    /// Ends the load of `new`, if it has one, and puts its entry in the store.
    #[inline(always)]
    fn publish(
        &mut self,
        new: &mut Newcomer<'c, K, V>,
        old: Option<&Entry<K, V>>,
    ) -> &'g Entry<K, V> {
        let key = match &mut new.origin {
            Origin::Insert(key) => key.take(),
            Origin::Load(id) => {
                self.state.flights.end(new.hash, *id, &mut new.landing);
                self.state.watches.note(new.hash);
                new.landing.key.take()
            }
        };
        let key = key.expect("the entry is made once");
        let entry = Entry::new(new.hash, key, new.answer.take(), new.terms);
        let bytes = old.map_or(0, |old| self.bytes_of(old.into()));
        self.core.store.put(entry, old, bytes, self.guard)
    }

    /// Tells the policy of an entry that has just been published.
    #[inline(always)]
    fn enrol(&mut self, entry: &'g Entry<K, V>, kind: Kind, pinned: bool) {
        let has_plenty = !self.budget(kind).is_dry();
        let policy = &mut self.part(kind).policy;
        // SAFETY: a section takes an entry from the policy when it retires it (W1).
        unsafe { policy.admit(entry, pinned) };
        if has_plenty {
            policy.warm_up();
        }
    }

    /// Does the rest of the books for an entry that has just been published.
    #[inline(always)]
    fn book(
        &mut self,
        new: &mut Newcomer<'c, K, V>,
        entry: &'g Entry<K, V>,
        kind: Kind,
        weight: u64,
    ) {
        let expiry = &self.core.expiry;
        let part = self.part(kind);
        part.spare -= weight;
        part.used += weight;
        if entry.is_timed() {
            part.alarms.set(expiry.deadline(entry), entry.hash);
        }
        if let (Kind::Found, Origin::Load(_)) = (kind, &new.origin) {
            // SAFETY: it was stored in this section.
            new.stored = Some(unsafe { self.hold(entry) });
        }
    }

    /// Ends an admission that failed. The key's old answer is out of date, and goes.
    pub(super) fn refuse(
        &mut self,
        new: &mut Newcomer<'c, K, V>,
        refusal: Option<Admission>,
    ) -> Option<Admission> {
        let refusal = refusal.filter(|_| self.claim_key(new).is_ok());
        if let Some(old) = self.outgoing {
            self.remove(old, RemovalCause::Replaced);
        }
        let mishaps = &mut self.state.mishaps;
        match refusal {
            None => mishaps.superseded_loads += 1,
            Some(Admission::TooLarge) => mishaps.too_large += 1,
            Some(_) => mishaps.stalled += 1,
        }
        if let Origin::Load(id) = new.origin {
            self.state.flights.end(new.hash, id, &mut new.landing);
        }
        refusal
    }
}
