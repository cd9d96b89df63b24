//! One hold of a shard's lock, and the ways in which an entry leaves.
//!
//! # Invariants
//! - W1: whenever a shard is unlocked, its policies hold exactly its entries that are in the
//!   store, `used` is their weight, and each timed entry has an alarm.
//! - W2: the user's code that runs under the lock (`Eq`, the clock, a predicate) runs only where
//!   W1 holds, so a panic there harms nothing.
//! - W3: the guard is opened before the lock is taken and closed after it is released, so an
//!   entry seen under the lock stays valid, and no destructor runs under it.
//!
//! Model: `loom_hit_against_evict`.

use std::ptr;

use nearside_rcu::Guard;

use super::{Aftermath, RemovalCause};
use crate::budget::{Budget, Unit};
use crate::entry::{Entry, Kind};
use crate::policy::Policy;
use crate::shard::{Core, Part, State};
use crate::store::{Held, Shared};

pub(super) struct Section<'c, 'g, K: Shared, V: Shared> {
    pub(super) core: &'c Core<K, V>,
    pub(super) guard: &'g Guard,
    pub(super) index: usize,
    pub(super) state: &'g mut State<K, V>,
    /// The entry that is about to be replaced, until something else removes it.
    pub(super) outgoing: Option<&'g Entry<K, V>>,
    /// Which parts have been borrowed for writing.
    touched: [bool; 2],
    aftermath: &'g mut Aftermath<'c, K, V>,
}

/// An entry that is leaving, with what every step of that needs to know, read once.
pub(super) struct Going<'g, K, V> {
    entry: &'g Entry<K, V>,
    kind: Kind,
    weight: u64,
}

impl<K, V> Copy for Going<'_, K, V> {}

impl<K, V> Clone for Going<'_, K, V> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<'g, K, V> From<&'g Entry<K, V>> for Going<'g, K, V> {
    #[inline(always)]
    fn from(entry: &'g Entry<K, V>) -> Self {
        Self {
            entry,
            kind: entry.kind(),
            weight: entry.weight(),
        }
    }
}

/// The slack is gone.
pub(super) struct NoSlack;

impl<'c, K: Shared, V: Shared> Aftermath<'c, K, V> {
    /// Runs `work` with shard `index` locked.
    #[inline(always)]
    pub(super) fn locked<R>(
        &mut self,
        index: usize,
        work: impl for<'g> FnOnce(&mut Section<'c, 'g, K, V>) -> R,
    ) -> R {
        let guard = nearside_rcu::pin();
        let mut state = self.core.shards[index].state.lock();
        self.in_section(index, &mut state, &guard, work)
    }

    /// Runs `work` on each shard in turn, with all of them locked throughout.
    pub(super) fn all_locked(&mut self, mut work: impl for<'g> FnMut(&mut Section<'c, 'g, K, V>)) {
        let guard = nearside_rcu::pin();
        for (index, state) in self.core.lock_all().iter_mut().enumerate() {
            self.in_section(index, state, &guard, &mut work);
        }
    }

    #[inline(always)]
    fn in_section<R>(
        &mut self,
        index: usize,
        state: &mut State<K, V>,
        guard: &Guard,
        work: impl for<'g> FnOnce(&mut Section<'c, 'g, K, V>) -> R,
    ) -> R {
        let mut section = Section {
            core: self.core,
            guard,
            index,
            state,
            outgoing: None,
            touched: [false; 2],
            aftermath: self,
        };
        work(&mut section)
    }
}

impl<'c: 'g, 'g, K: Shared, V: Shared> Section<'c, 'g, K, V> {
    #[inline(always)]
    pub(super) fn part(&mut self, kind: Kind) -> &mut Part<K, V> {
        self.touched[kind as usize] = true;
        &mut self.state.parts[kind as usize]
    }

    #[inline(always)]
    pub(super) fn budget(&self, kind: Kind) -> &'c Budget {
        self.core.budget(kind)
    }

    /// An entry of this shard whose hash is `hash`, whether or not it has expired.
    #[inline(always)]
    pub(super) fn find(
        &self,
        hash: u64,
        mut is_it: impl FnMut(&Entry<K, V>) -> bool,
    ) -> Option<&'g Entry<K, V>> {
        let is_it = |entry: &Entry<K, V>| entry.hash == hash && is_it(entry);
        self.core.store.find(hash, is_it, self.guard)
    }

    /// # Safety
    /// `entry` was found or stored in this section.
    #[inline(always)]
    pub(super) unsafe fn hold(&self, entry: &Entry<K, V>) -> Held<'c, K, V> {
        // SAFETY: then it was in the store after our guard was opened.
        unsafe { self.core.store.hold(entry, self.guard) }
    }

    /// What freeing an entry is known to give back.
    #[inline(always)]
    pub(super) fn bytes_of(&self, going: Going<'_, K, V>) -> usize {
        match self.budget(going.kind).unit {
            Unit::Bytes => going.weight.try_into().unwrap_or(usize::MAX),
            Unit::Entries => size_of::<Entry<K, V>>(),
        }
    }

    /// `cause`, unless `entry` has expired.
    #[inline(always)]
    pub(super) fn cause_for(&self, entry: &Entry<K, V>, cause: RemovalCause) -> RemovalCause {
        if self.core.expiry.is_live(entry) {
            cause
        } else {
            RemovalCause::Expired
        }
    }

    /// Charges the slack for an entry, if it has room.
    #[inline(always)]
    pub(super) fn try_charge(
        &mut self,
        going: Going<'_, K, V>,
        just_cleared: &mut bool,
    ) -> Result<(), NoSlack> {
        let slack = &self.budget(going.kind).slack;
        let fits = slack.try_charge(&mut self.part(going.kind).tab, going.weight, just_cleared);
        fits.then_some(()).ok_or(NoSlack)
    }

    /// Charges the slack for an entry, whether or not it has room.
    #[inline(always)]
    pub(super) fn charge(&mut self, going: Going<'_, K, V>) {
        let slack = &self.budget(going.kind).slack;
        slack.charge(&mut self.part(going.kind).tab, going.weight);
    }

    /// Does the books for an entry that leaves, all but those of the policy and of pinning.
    #[inline(always)]
    pub(super) fn write_off(&mut self, going: Going<'g, K, V>, cause: RemovalCause) {
        let Going {
            entry,
            kind,
            weight,
        } = going;
        let part = self.part(kind);
        part.used -= weight;
        part.spare += weight;
        match cause {
            RemovalCause::Evicted => part.evictions += 1,
            RemovalCause::Expired => self.state.mishaps.expirations += 1,
            RemovalCause::Replaced | RemovalCause::Invalidated => {}
        }
        self.outgoing.take_if(|outgoing| ptr::eq(*outgoing, entry));
        if self.core.listener.is_some() && kind == Kind::Found {
            // SAFETY: only entries found in this section are written off.
            let entry = unsafe { self.hold(entry) };
            self.aftermath.removed.push((entry, cause));
        }
    }

    /// Removes an entry of this shard that has been charged for.
    #[inline(always)]
    fn unlink(&mut self, going: Going<'g, K, V>, cause: RemovalCause) {
        let Going {
            entry,
            kind,
            weight,
        } = going;
        if cause == RemovalCause::Evicted {
            self.part(kind).policy.evict(entry);
        } else {
            if Policy::is_pinned(entry) {
                self.budget(kind).unpin(weight);
            }
            self.part(kind).policy.remove(entry);
        }
        self.write_off(going, cause);
        self.core
            .store
            .remove(entry, self.bytes_of(going), self.guard);
    }

    /// Removes an entry that must go, and says whether it had not expired.
    pub(super) fn remove(&mut self, entry: &'g Entry<K, V>, cause: RemovalCause) -> bool {
        let cause = self.cause_for(entry, cause);
        self.charge(entry.into());
        self.unlink(entry.into(), cause);
        cause != RemovalCause::Expired
    }

    /// Evicts one entry, and says whether there was one to evict.
    #[inline(never)]
    pub(super) fn evict(&mut self, kind: Kind, just_cleared: &mut bool) -> Result<bool, NoSlack> {
        self.evict_inline(kind, just_cleared)
    }

    #[inline(always)]
    pub(super) fn evict_inline(
        &mut self,
        kind: Kind,
        just_cleared: &mut bool,
    ) -> Result<bool, NoSlack> {
        let (store, guard) = (&self.core.store, self.guard);
        let was_hit = |entry: &Entry<K, V>| store.take_reference(entry, guard);
        let Some(entry) = self.part(kind).policy.victim(guard, was_hit) else {
            return Ok(false);
        };
        let going = Going {
            kind,
            ..entry.into()
        };
        self.try_charge(going, just_cleared)?;
        self.unlink(going, RemovalCause::Evicted);
        Ok(true)
    }

    /// Answers one alarm, and says whether one was due.
    #[inline(always)]
    pub(super) fn expire(&mut self, kind: Kind, just_cleared: &mut bool) -> Result<bool, NoSlack> {
        if self.state.parts[kind as usize].alarms.is_empty() {
            return Ok(false);
        }
        self.answer_alarm(kind, just_cleared)
    }

    fn answer_alarm(&mut self, kind: Kind, just_cleared: &mut bool) -> Result<bool, NoSlack> {
        let expiry = &self.core.expiry;
        let now = expiry.now();
        let Some(hash) = self.part(kind).alarms.due(now) else {
            return Ok(false);
        };
        let mut next = None;
        let expired = self.find(hash, |entry| {
            if entry.kind() != kind || !entry.is_timed() {
                return false;
            }
            let deadline = expiry.deadline(entry);
            next = Some(next.map_or(deadline, |next| deadline.min(next)));
            deadline <= now
        });
        if let Some(entry) = expired {
            self.try_charge(entry.into(), just_cleared)?;
            self.unlink(entry.into(), RemovalCause::Expired);
        }
        let alarms = &mut self.part(kind).alarms;
        alarms.dismiss();
        if let (None, Some(next)) = (expired, next) {
            alarms.set(next, hash);
        }
        Ok(true)
    }
}

impl<K: Shared, V: Shared> Section<'_, '_, K, V> {
    /// Squares a part that has changed with the rest of the cache.
    #[inline(always)]
    fn close(&mut self, kind: Kind) {
        let (core, budget) = (self.core, self.core.budget(kind));
        let part = &mut self.state.parts[kind as usize];
        if part.spare > 0 {
            budget.take_back_surplus(&mut part.spare);
        }
        if part.alarms.is_bloated(part.policy.len()) {
            let timed = part.policy.iter(self.guard).filter(|it| it.is_timed());
            part.alarms
                .reset(timed.map(|it| (core.expiry.deadline(it), it.hash)));
        }
        core.shards[self.index].advertise(kind, part.policy.evictable());
        if budget.slack.settle(&mut part.tab) {
            self.aftermath.slack_is_low[kind as usize] = true;
        }
    }
}

impl<K: Shared, V: Shared> Drop for Section<'_, '_, K, V> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.touched[Kind::Found as usize] {
            self.close(Kind::Found);
        }
        if self.touched[Kind::Absent as usize] {
            self.close(Kind::Absent);
        }
    }
}
