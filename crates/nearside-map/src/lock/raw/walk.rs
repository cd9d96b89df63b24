//! Iteration by shard and then by position, a batch at a time.
//!
//! A place in that order means the same in a table of any size, so a key that stays in the map is
//! met exactly once however the map grows or shrinks. Between steps, a walk holds nothing.

use super::guard::{Guard, ReadGuard};
use super::index::Digest;
use super::map::{Claim, RawMap};
use super::shard::Name;
use super::waiter::Patience;
use crate::lock::try_result::TryResult;

/// The `nth` of `2^bits` equal parts of a map. `bits` is at most 32.
#[derive(Clone, Copy)]
pub(crate) struct Part {
    pub(crate) nth: u64,
    pub(crate) bits: u32,
}

impl Part {
    pub(crate) const WHOLE: Self = Self { nth: 0, bits: 0 };
}

pub(crate) struct Walk<'a, K, V> {
    map: &'a RawMap<K, V>,
    /// The places that are not listed yet. Each is a shard, above a position.
    unlisted: std::ops::Range<u64>,
    /// The rest of the last batch, and its shard.
    listed: Vec<Name>,
    shard: u16,
}

impl<K, V> Clone for Walk<'_, K, V> {
    fn clone(&self) -> Self {
        Self {
            map: self.map,
            unlisted: self.unlisted.clone(),
            listed: self.listed.clone(),
            shard: self.shard,
        }
    }
}

impl<'a, K, V> Walk<'a, K, V> {
    pub(crate) fn new(map: &'a RawMap<K, V>, part: Part) -> Self {
        let length = (map.index.shards() as u64) << (32 - part.bits);
        Self {
            map,
            unlisted: part.nth * length..(part.nth + 1) * length,
            listed: Vec::new(),
            shard: 0,
        }
    }

    /// Lists the next batch that is not empty, if there is one.
    fn list(&mut self) {
        while self.listed.is_empty() && !self.unlisted.is_empty() {
            let first = self.unlisted.start;
            let last = (first | u64::from(u32::MAX)).min(self.unlisted.end - 1);
            self.shard = (first >> 32) as u16;
            let shard = self.map.index.lock(self.shard);
            let listed_to = shard.list(first as u32, last as u32, &mut self.listed);
            self.unlisted.start += u64::from(listed_to - first as u32) + 1;
        }
    }

    #[inline]
    fn lock_next<G: Guard<'a, K, V>>(&mut self, patience: Patience) -> TryResult<(G, u64)> {
        loop {
            if self.listed.is_empty() {
                self.list();
            }
            let Some(&name) = self.listed.last() else {
                return TryResult::Absent;
            };
            let (shard, probe, identity) = (self.shard, name.probe(), name.identity);
            let hash = self.map.index.hash_of(Digest { shard, probe });
            let is_entry = |guard: &G| guard.header().identity() == identity;
            if let (Some(guard), _) = self.map.lock_at_once(hash, is_entry) {
                self.listed.pop();
                return TryResult::Present((guard, hash));
            }
            let outcome = self.map.search(hash, |found, serial| {
                let is_entry = serial == identity.serial;
                (is_entry.then(|| G::lock(found, serial, patience))).transpose()
            });
            if !outcome.is_locked() {
                self.listed.pop();
            }
            if !outcome.is_absent() {
                return outcome.map(|guard| (guard, hash));
            }
        }
    }

    /// Locks the next entry. It is `Absent` at the end, and stays at an entry that is `Locked`.
    #[inline]
    pub(crate) fn try_next<G: Guard<'a, K, V>>(&mut self, patience: Patience) -> TryResult<G> {
        self.lock_next(patience).map(|(guard, _)| guard)
    }

    /// Waits for the next entry's lock.
    #[inline]
    pub(crate) fn next<G: Guard<'a, K, V>>(&mut self) -> Option<G> {
        self.try_next(Patience::Park).try_unwrap()
    }
}

impl<K: Clone + Eq, V: Clone> Clone for RawMap<K, V> {
    fn clone(&self) -> Self {
        let copy = Self::new(self.index.shards(), self.homes());
        for (nth, (mut shard, home)) in copy.index.each_shard().enumerate() {
            let capacity = self.index.lock(nth as u16).capacity();
            (shard.reserve(capacity, home)).unwrap_or_else(|error| error.abort());
        }
        let mut walk = Walk::new(self, Part::WHOLE);
        let mut next = || walk.lock_next::<ReadGuard<'_, K, V>>(Patience::Park);
        while let TryResult::Present((entry, hash)) = next() {
            let (key, value) = entry.pair();
            if let Some(Claim::Vacant(vacancy)) = copy.claim(hash, key.clone(), Patience::Park) {
                vacancy.fill(value.clone());
            }
        }
        copy
    }
}
