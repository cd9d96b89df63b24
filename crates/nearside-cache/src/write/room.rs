//! Finding room in the budget for a new entry.
//!
//! Keys hash evenly, so one policy for the whole cache would leave about as many entries in each
//! shard, whatever they weigh. A writer therefore evicts from its own shard unless another has
//! clearly more entries, or clearly idler ones, as when the keys in use have changed.
//!
//! Room is only ever in the pool or in a shard, never on its way between two locks. So a writer that
//! has the turnstile, and may wait for every shard, always finds it: no insertion fails for a race.
//!
//! Model: `loom_budget_holds_across_shards`.

use std::mem;

use super::{Blocked, Writer};
use crate::entry::Kind;
use crate::policy::Policy;
use crate::shard::Part;
use crate::store::Store;

/// How many buckets of expired entries, and how many entries over a lowered budget, an insertion
/// removes beyond its need. More than one, so that both backlogs shrink.
const CHORES: usize = 2;
/// A shard compares itself with another once in this many evictions, while it finds none fuller.
const COMPARE_EVERY: u64 = 16;

/// What a shard stands to lose by evicting.
#[derive(Clone, Copy)]
pub(super) struct Wealth {
    entries: usize,
    /// How long its next victim has been left alone, if that is a value and not long.
    idleness: Option<u32>,
}

impl Wealth {
    #[inline]
    fn has_fewer_than(self, entries: usize) -> bool {
        entries > self.entries + self.entries / 4 + 2
    }

    /// Whether a shard with these `entries` has clearly more, or a value that has been idle clearly longer.
    #[inline]
    fn is_poorer_than(self, entries: usize, idleness: impl FnOnce() -> u32) -> bool {
        let is_idler = |ours| idleness() > ours + ours / 2 && entries + entries / 4 > self.entries;
        self.has_fewer_than(entries) || self.idleness.is_some_and(is_idler)
    }
}

/// Compares `part` with the next shard in turn, if that is due, and returns that shard if it is richer.
#[inline(always)]
pub(super) fn richer_shard(
    store: &Store,
    part: &mut Part,
    kind: Kind,
    is_large: bool,
) -> Option<(usize, Wealth)> {
    let entries = part.policy.evictable();
    let is_young = |&idleness: &u32| kind == Kind::Found && (idleness as usize) < 2 * entries;
    let idleness = part.policy.idleness_if_next().filter(is_young);
    let is_few = entries < 2 * COMPARE_EVERY as usize;
    let is_due =
        part.is_short || is_large || is_few || part.evictions.is_multiple_of(COMPARE_EVERY);
    if !is_due && idleness.is_none() {
        return None;
    }
    let index = usize::from(part.turn) & (store.shards.len() - 1);
    let (own, other) = (Wealth { entries, idleness }, &store.shards[index].summary);
    let theirs = other.evictable(kind);
    part.is_short = own.has_fewer_than(theirs);
    if own.is_poorer_than(theirs, || other.idleness()) {
        return Some((index, own));
    }
    part.turn = part.turn.wrapping_add(1);
    None
}

impl Writer<'_, '_> {
    /// Raises the spare lease to `weight - credit`. Returns false if the budget could not hold
    /// `weight` even once `unpinned` is no longer pinned.
    #[inline]
    pub(super) fn make_room(
        &mut self,
        kind: Kind,
        weight: u64,
        credit: u64,
        unpinned: u64,
    ) -> Result<bool, Blocked> {
        let budget = self.store.budget(kind);
        if !budget.could_hold(weight, unpinned) || self.is_exhausted() {
            return Ok(false);
        }
        if self.state.deadlines.earliest() <= self.now || budget.is_overdrawn() {
            self.do_chores(kind);
        }
        let need = weight.saturating_sub(credit);
        let mut evicted = 0;
        while self.part(kind).spare < need {
            let missing = need - self.part(kind).spare;
            let leased = budget.take(missing);
            if leased > 0 {
                self.part(kind).spare += leased;
            } else if !budget.is_dry() {
                self.run_dry(kind);
            } else if self.expire() {
            } else if self.take_from_richer(kind, missing, evicted > 1) || self.evict(kind) {
                evicted += 1;
            } else if budget.could_hold(weight, unpinned) {
                self.take_from_any(kind, missing)?;
            } else {
                return Ok(false);
            }
        }
        Ok(true)
    }

    #[cold]
    fn do_chores(&mut self, kind: Kind) {
        for _ in 0..CHORES {
            self.expire();
        }
        let budget = self.store.budget(kind);
        if budget.is_overdrawn() && !budget.is_dry() {
            // Leases from before the limit was lowered may be all that is over it.
            self.run_dry(kind);
        }
        self.pay_off(kind, CHORES);
    }

    /// Evicts up to `most` entries while a lowered budget is overdrawn. Says whether it evicted any.
    pub(crate) fn pay_off(&mut self, kind: Kind, most: usize) -> bool {
        let (budget, mut evicted) = (self.store.budget(kind), 0);
        while budget.is_overdrawn() {
            budget.give(mem::take(&mut self.part(kind).spare));
            if evicted == most || !budget.is_overdrawn() || !self.evict(kind) {
                break;
            }
            evicted += 1;
        }
        evicted > 0
    }

    /// Does `work` in another shard, unless that is locked and we may not wait (ONE_LOCK).
    fn visit<R>(&mut self, index: usize, work: impl FnOnce(&mut Writer<'_, '_>) -> R) -> Option<R> {
        match self.has_turnstile {
            _ if index == self.index => None,
            true => Some(work(&mut self.deferred.lock(index, self.now))),
            false => Some(work(&mut self.deferred.try_lock(index, self.now)?)),
        }
    }

    #[cold]
    fn run_dry(&mut self, kind: Kind) {
        self.store.budget(kind).declare_dry();
        self.recall_leases(kind);
    }

    /// Moves the other shards' spare leases to the pool.
    fn recall_leases(&mut self, kind: Kind) {
        let budget = self.store.budget(kind);
        for index in 0..self.store.shards.len() {
            self.visit(index, |other| {
                budget.give(mem::take(&mut other.part(kind).spare))
            });
        }
    }

    /// Takes up to `missing` from another shard, which evicts while it `can_spare` an entry.
    fn take_from(
        &mut self,
        index: usize,
        kind: Kind,
        missing: u64,
        can_spare: impl Fn(&Policy) -> bool,
    ) -> bool {
        let taken = self.visit(index, |other| {
            while other.part(kind).spare < missing
                && can_spare(&other.part(kind).policy)
                && (other.expire() || other.evict(kind))
            {}
            let spare = &mut other.part(kind).spare;
            let taken = missing.min(*spare);
            *spare -= taken;
            taken
        });
        self.part(kind).spare += taken.unwrap_or(0);
        taken > Some(0)
    }

    /// Takes room from the next shard in turn, if that is richer.
    #[inline]
    fn take_from_richer(&mut self, kind: Kind, missing: u64, is_large: bool) -> bool {
        let (store, part) = (self.store, self.part(kind));
        let Some((index, own)) = richer_shard(store, part, kind, is_large) else {
            return false;
        };
        part.turn = part.turn.wrapping_add(1);
        self.take_from(index, kind, missing, |other| {
            own.is_poorer_than(other.evictable(), || other.idleness())
        })
    }

    /// Takes a step towards `missing` for a shard that has nothing to evict.
    #[cold]
    fn take_from_any(&mut self, kind: Kind, missing: u64) -> Result<(), Blocked> {
        let (fullest, entries) = self.store.fullest_shard(kind, Some(self.index));
        let floor = entries - entries.div_ceil(16);
        if entries > 0 && self.take_from(fullest, kind, missing, |other| other.evictable() > floor)
        {
            return Ok(());
        }
        self.recall_leases(kind);
        let can_go_on = self.has_turnstile || self.store.budget(kind).has_room();
        can_go_on.then_some(()).ok_or(Blocked)
    }
}
